"""The collective that gives every rank the rows of all ranks."""
