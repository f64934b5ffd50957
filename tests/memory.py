"""Measurement of the memory that a call allocates."""

import tracemalloc


def measure_peak_bytes(call):
    """Return the result of `call()` and the peak of its allocations in bytes."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
