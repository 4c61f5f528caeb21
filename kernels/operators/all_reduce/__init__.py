"""The collective that gives every rank the sum over all ranks."""
