"""Runs broken and honest versions of an operator through the rungs' own checks."""
