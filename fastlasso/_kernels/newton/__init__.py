"""The steps of proximal Newton."""
