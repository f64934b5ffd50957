"""Select features from 5,000 correlated columns and 150 rows, by the plain and the relaxed lasso."""

import numpy as np

import fastlasso as fl

rng = np.random.default_rng(1)
X = rng.standard_normal((1150, 5000)) + 0.5 * rng.standard_normal((1150, 1))
true_support = [10, 200, 1500, 3000, 4999]
y = X[:, true_support] @ [2, -2, 1.5, -1.5, 1] + rng.standard_normal(len(X))
train = slice(150)
test = slice(150, None)

plain = fl.lasso_cv(X[train], y[train], standardize=True)
relaxed = fl.lasso_cv(X[train], y[train], standardize=True, relax=True)

print(f"{'Model':<22}{'Selected':>9}{'True':>6}{'Test MSE':>10}")
for name, fit in {"lowest CV error": plain.best, "one standard error": plain.best_1se, "relaxed": relaxed.best}.items():
    error = np.mean((y[test] - fit.predict(X[test])) ** 2)
    print(f"{name:<22}{len(fit.support):>9}{np.isin(fit.support, true_support).sum():>6}{error:>10.2f}")
print(f"\n{relaxed.best}")
