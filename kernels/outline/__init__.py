"""Writes the files that a new submission starts from: its manifest, and a Triton outline or an adapter."""
