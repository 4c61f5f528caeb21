"""Judges a patch to an engine, by building and serving the engine with and without it."""
