"""Every lasso and ridge solver on one problem, with the objective that each reaches and the work it takes."""

import numpy as np

import fastlasso as fl

rng = np.random.default_rng(0)
X = rng.standard_normal((200, 50)) + rng.standard_normal((200, 1))
y = X[:, :5] @ [3, -2, 2, -1, 1] + rng.standard_normal(200)


def print_table(title, fits, compute_objective):
    print(f"\n{title:<28}{'Objective':>16}{'Iterations':>12}")
    for name, fit in fits.items():
        print(f"{name:<28}{compute_objective(y - fit.predict(X), fit.coef):>16.9f}{fit.n_iter:>12}")


fits = {solver: fl.lasso(X, y, 0.05, solver=solver) for solver in ("auto", "lars", "fista", "ista")}
for selection in ("cyclic", "random", "greedy"):
    fits[f"cd, {selection}"] = fl.lasso(X, y, 0.05, solver="cd", selection=selection)
print_table("Lasso, alpha = 0.05", fits, lambda r, w: r @ r / (2 * len(r)) + 0.05 * np.abs(w).sum())

fits = {solver: fl.ridge(X, y, 10, solver=solver) for solver in ("direct", "krylov")}
for step in (0.01, "exact", "fibonacci", "golden", "quadratic", "wolfe"):
    fits[f"gradient descent, {step}"] = fl.gradient_descent(X, y, 10, step=step)
print_table("Ridge, alpha = 10", fits, lambda r, w: r @ r + 10 * w @ w)
