"""The public functions: check the input, call a solver, wrap the result."""
