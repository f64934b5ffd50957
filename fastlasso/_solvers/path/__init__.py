"""The engine for a grid of alphas, its null model and its unpenalised refits."""
