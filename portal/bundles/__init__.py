"""Bundles, which carry reviews in a file for another portal to show."""
