"""Checks and conversions of the caller's arguments."""
