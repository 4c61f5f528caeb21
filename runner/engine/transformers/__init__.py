"""Serves transformers' own models under its continuous batching, with kernels seated by a head's wheel."""
