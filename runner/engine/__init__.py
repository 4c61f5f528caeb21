"""Installs and drives engines, one folder each. `runner.ladder.engines` judges kernels in them."""
