"""Builds a kernel's C, C++, CUDA and PTX. The ladder and a head's wheel both run this code."""
