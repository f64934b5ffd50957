"""A GLM's loss, gradient and Hessian on a working set, for each form of the data."""
