"""Compiled loops on contiguous float64 arrays, a file per algorithm."""
