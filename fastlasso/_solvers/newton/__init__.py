"""Proximal Newton: a likelihood loss on a working set."""
