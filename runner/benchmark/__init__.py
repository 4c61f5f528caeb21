"""Timing: operators alone, and requests served by an engine."""
