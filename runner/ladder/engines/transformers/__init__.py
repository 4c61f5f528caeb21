"""Judges kernels in transformers' continuous batching, which runs inside two children, the arms."""
