"""The machine and its GPUs."""
