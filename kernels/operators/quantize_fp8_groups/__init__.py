"""FP8 quantisation with a scale for each 128 elements."""
