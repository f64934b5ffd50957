"""The losses: a file per family."""
