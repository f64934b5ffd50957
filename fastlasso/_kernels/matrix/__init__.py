"""Products with dense and sparse X."""
