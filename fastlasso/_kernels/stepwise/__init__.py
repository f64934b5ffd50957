"""Least-angle, forward and stagewise steps."""
