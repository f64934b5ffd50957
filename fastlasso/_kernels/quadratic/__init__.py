"""The steps of the quadratic solvers."""
