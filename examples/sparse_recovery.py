"""Recover a signal with 15 non-zeros among 1,000 from 150 random measurements."""

import numpy as np

import fastlasso as fl

rng = np.random.default_rng(0)
signal = np.zeros(1000)
signal[rng.choice(len(signal), 15, replace=False)] = rng.choice([-1, 1], 15) * rng.uniform(1, 2, 15)
sensing_matrix = rng.standard_normal((150, len(signal)))
measurements = sensing_matrix @ signal

fits = {
    "basis pursuit": fl.basis_pursuit(sensing_matrix, measurements),
    "orthogonal matching pursuit": fl.forward_path(sensing_matrix, measurements, "omp", fit_intercept=False)[-1],
    "minimum-norm least squares": fl.ols(sensing_matrix, measurements, fit_intercept=False),
}

print(f"{'Method':<30}{'Non-zeros':>10}{'Largest error':>15}")
for name, fit in fits.items():
    print(f"{name:<30}{len(fit.support):>10}{np.abs(fit.coef - signal).max():>15.1e}")
