"""Patches to an engine that a runner's owner has defined. They climb the same ladder, and serve the same scenario."""
