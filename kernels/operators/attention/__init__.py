"""Paged attention for a mixed batch."""
