import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastlasso as fl
from tests.memory import measure_peak_bytes


def create_problem(n=60, p=6, target_count=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    Y = (X[:, :3] @ [3.0, -2.0, 1.0])[:, None] + 5 + rng.normal(size=(n, target_count or 1))
    return X, Y if target_count else Y[:, 0]


def parse_row(text, name):
    """Return the numbers on the line that starts with `name`."""
    (line,) = (line for line in text.splitlines() if line.split()[:1] == [name])
    return [float(cell) for cell in line.split()[1:]]


def test_fit_lists_its_selected_features_only():
    fit = fl.lasso(*create_problem(), 0.5)
    text = repr(fit)
    assert "lasso, alpha = 0.5" in text
    assert "3 of 6 features" in text
    assert "x4" not in text
    shown = [parse_row(text, name)[0] for name in ("(intercept)", "x0", "x1", "x2")]
    assert shown == pytest.approx([fit.intercept, *fit.coef[:3]], rel=1e-4)


def test_least_squares_shows_standard_errors_and_t_values():
    X, y = create_problem()
    text = repr(fl.ols(X[:, :1], y))
    expected = stats.linregress(X[:, 0], y)
    assert parse_row(text, "x0") == pytest.approx(
        [expected.slope, expected.stderr, expected.slope / expected.stderr], rel=1e-3
    )
    assert parse_row(text, "(intercept)")[1] == pytest.approx(expected.intercept_stderr, rel=1e-4)


def test_long_table_keeps_the_largest_coefficients():
    fit = fl.ridge(*create_problem(p=500), 1.0)
    text = repr(fit)
    shown = {int(line.split()[0][1:]) for line in text.splitlines() if line.startswith("x")}
    assert shown == set(np.argsort(-np.abs(fit.coef))[:20])
    assert "480 features of smaller |coef|" in text


@pytest.mark.parametrize("target_count", [None, 30])
def test_every_table_is_short(target_count):
    path = fl.lasso_path(*create_problem(p=300, target_count=target_count), 40)
    for result in (
        path,
        path[0],
        path[-1],
        path.select("bic", 1.0),
        fl.ridge_gcv(*create_problem(p=300, target_count=target_count)),
    ):
        lines = repr(result).splitlines()
        assert len(lines) < 32
        assert max(map(len, lines)) < 100


def test_path_repr_allocates_little():
    path = fl.lasso_path(*create_problem(p=5000), 1000, l1_ratio=0.9)
    text, peak = measure_peak_bytes(lambda: repr(path))
    assert peak < 500_000
    assert not {"df", "coefs"} & set(vars(path))
    assert parse_row(text, "999") == pytest.approx([path.alphas[-1], path.n_nonzero[-1], path.r2[-1]], rel=1e-3)


def test_ridge_path_shows_its_degrees_of_freedom():
    path = fl.ridge_path(*create_problem(), [100.0, 10.0])
    assert parse_row(repr(path), "0")[2] == pytest.approx(path.df[0], abs=0.006)


def test_short_step_path_lists_each_move():
    lines = repr(fl.forward_path(*create_problem(), max_features=3)).splitlines()
    assert [line.split()[-1] for line in lines[-3:]] == ["+x0", "+x1", "+x2"]


def test_cross_validation_shows_best_and_best_1se():
    cv = fl.lasso_cv(*create_problem(), cv=4)
    for name, index in (("best", cv.best_index), ("best_1se", cv.best_1se_index)):
        statistics = cv.path.alphas, cv.path.n_nonzero, cv.errors, cv.standard_errors
        assert parse_row(repr(cv), name) == pytest.approx([index, *(values[index] for values in statistics)], rel=1e-4)


def test_control_characters_and_long_names_are_escaped_and_truncated():
    X, y = create_problem(p=3)
    text = repr(fl.ols(pd.DataFrame(X, columns=["a\nb", "\x1b[2J{0}%s", "w" * 10_000]), y))
    assert len(text.splitlines()) == 7
    assert len(text) < 600
    assert "\x1b" not in text
    assert "a\\nb" in text
    assert "\\x1b[2J{0}%s" in text


def test_classifier_names_its_classes():
    X, y = create_problem()
    text = repr(fl.lasso(X, np.where(y > 5, "sick", "well"), 0.05, family="binomial"))
    assert "binomial" in text
    assert "well against sick" in text
    assert "deviance explained" in text


def test_unconverged_result_is_marked():
    with pytest.warns(fl.ConvergenceWarning):
        path = fl.lasso_path(*create_problem(p=50), [1e-3], solver="cd", max_iter=2)
    assert "Not converged" in repr(path)
    assert "Not converged" in repr(path[0])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_empty_model_has_a_repr(fit_intercept):
    X, y = create_problem()
    for fit in (fl.lasso(X, 0 * y, 1.0, fit_intercept=fit_intercept), fl.ols(X, 0 * y, fit_intercept=fit_intercept)):
        assert "0 of 6 features" in repr(fit)
        assert parse_row(repr(fit), "(intercept)") == [0.0]
