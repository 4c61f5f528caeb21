"""Judges kernels in two stock vLLM servers, each with a head's wheel installed."""
