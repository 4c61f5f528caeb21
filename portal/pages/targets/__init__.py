"""The pages of targets and their heads."""
