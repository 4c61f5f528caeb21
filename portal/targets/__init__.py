"""Targets, built in or made in the portal."""
