"""A long lasso path on generated data: what it selects, how exact it is, and how long it takes."""

import time

import numpy as np

import fastlasso as fl

rng = np.random.default_rng(0)
X = rng.standard_normal((300, 10_000))
true_support = np.sort(rng.choice(X.shape[1], 8, replace=False))
y = X[:, true_support] @ np.linspace(1, 3, len(true_support)) + rng.standard_normal(len(X))

print("Warming up. The first run compiles the solver; later runs load it from disk.", flush=True)
fl.lasso_path(X, y, alphas=1000)

start = time.perf_counter()
path = fl.lasso_path(X, y, alphas=1000)
seconds = time.perf_counter() - start

best_fit = path.select("ebic", noise_variance=1.0).best
print(f"{len(path):,} models on {X.shape[0]} rows and {X.shape[1]:,} columns in {1000 * seconds:.0f} ms")
print(f"Largest gap: {path.gaps.max():.1e} of the empty model's objective")
print("True columns:    ", true_support)
print("Selected by EBIC:", best_fit.support, f"at alpha = {best_fit.alpha:.3f}")
