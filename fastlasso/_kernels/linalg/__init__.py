"""Vector operations, an updated Cholesky factor and conjugate gradients."""
