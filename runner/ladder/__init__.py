"""The rungs in order, and what they share in one run."""
