"""Benchmarks: problems and cases defined once, run by pytest-benchmark, asv and the peer comparison."""
