"""The parts of cross-validation that each form of data implements, or sends to Dask workers."""
