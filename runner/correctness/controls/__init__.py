"""Deliberately broken kernels, and the stand-in that runs them in this process."""
