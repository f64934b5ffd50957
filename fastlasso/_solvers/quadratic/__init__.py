"""Solvers for a quadratic loss plus a penalty, on a working set."""
