"""Algorithms in plain Python. They know Design and the kernels, never a matrix format."""
