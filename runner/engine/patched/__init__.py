"""Builds an engine from its repository, with patches applied."""
