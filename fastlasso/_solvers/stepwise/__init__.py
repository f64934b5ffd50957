"""Engines for least-angle knots, forward selection and stagewise."""
