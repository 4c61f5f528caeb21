"""Gathers what the portal knows about each operator."""
