"""Recording and screening for the path engines."""
