"""Losses and residuals, row by row."""
