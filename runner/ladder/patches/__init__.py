"""The rungs for a patch to an engine."""
