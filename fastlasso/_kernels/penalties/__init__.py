"""Proximal operators, KKT checks and duality gaps."""
