"""The pages of uploaded profiles."""
