"""Solving again, on a QR factor of X, the models for which a Gram has too few digits."""
