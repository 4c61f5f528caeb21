"""Composes a run of neighbouring operators into one, which a single kernel may compute."""
