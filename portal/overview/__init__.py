"""Queries over all reviews at once, for the home page and the insights page."""
