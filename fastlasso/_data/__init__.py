"""Design: the interface between the solvers and X, y and the weights, in each of its forms."""
