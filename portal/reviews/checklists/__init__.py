"""The questions that reviewers answer before a revision can be accepted."""
