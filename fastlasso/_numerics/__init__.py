"""Memory, threads, factorisations and the cost model, with no knowledge of X or y."""
