import numpy as np
import pandas as pd
import pytest

import fastlasso as fl
from tests.memory import measure_peak_bytes

pytest.importorskip("matplotlib")
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """Axes that must also render once the test is done."""
    figure = Figure(figsize=(5, 4), dpi=60)
    yield figure.subplots()
    FigureCanvasAgg(figure).draw()


def create_problem(n=60, p=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, X[:, :2] @ [3.0, -2.0] + rng.normal(size=n)


def get_curves_by_name(ax):
    return {text.get_text(): line for text, line in zip(ax.texts, ax.lines[-len(ax.texts) :], strict=True)}


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("function", [fl.lasso_path, fl.ridge_path])
@pytest.mark.parametrize("x", ["alpha", "l1", "step"])
def test_curve_labels_match_their_columns(ax, function, x):
    path = function(*create_problem(), 20)
    assert path.plot(x, ax) is ax
    positions = {"alpha": path.alphas, "l1": np.abs(path.coefs).sum(axis=1), "step": np.arange(20)}[x]
    assert len(ax.texts) == 6
    for name, line in get_curves_by_name(ax).items():
        np.testing.assert_allclose(line.get_xydata(), np.c_[positions, path.coefs[:, int(name[1:])]])


@pytest.mark.parametrize("function", [fl.lasso_path, fl.ridge_path])
@pytest.mark.parametrize("target", [None, 1])
def test_multiple_targets_plot_one_target_or_the_norm(ax, function, target):
    X, y = create_problem()
    path = function(X, np.c_[y, X[:, 4] - y], 10)
    expected = np.linalg.norm(path.coefs, axis=1) if target is None else path.coefs[:, target]
    np.testing.assert_allclose(get_curves_by_name(path.plot(ax=ax, target=target))["x4"].get_ydata(), expected[:, 4])


def test_names_are_literal_and_do_not_overlap(ax):
    names = ["$\\nonsense{$", "_hidden", "a_b^c", "back\\slash", "<b>&", "$5 to $9"]
    X, _ = create_problem()
    fl.ridge_path(pd.DataFrame(X, columns=names), X.sum(axis=1), 5).plot(ax=ax)
    assert sorted(get_curves_by_name(ax)) == sorted(names)
    heights = np.sort([text.get_transform().transform(text.get_position())[1] for text in ax.texts])
    assert np.diff(heights).min() * 72 / ax.figure.dpi > ax.texts[0].get_fontsize()


def test_long_wide_path_is_never_made_dense(ax):
    path = fl.lasso_path(*create_problem(30, 20_000), 4000)
    path.plot(ax=Figure().subplots())  # imports are not counted
    _, peak = measure_peak_bytes(lambda: path.plot(ax=ax))
    assert peak < 20e6  # the dense coefficients take 640 MB
    curve = get_curves_by_name(ax)["x0"].get_xydata()
    exact = path.sparse_coefs[:, [0]].toarray()[:, 0]
    assert len(curve) < 2100
    np.testing.assert_allclose(np.interp(-path.alphas, -curve[:, 0], curve[:, 1]), exact, atol=5e-3)


def test_wide_ridge_trace_draws_a_bounded_number_of_curves(ax):
    fl.ridge_path(*create_problem(20, 3000), 10).plot(ax=ax)
    assert len(ax.lines) == 301
    assert len(ax.collections) == 1


def test_alpha_zero_is_on_the_axis(ax):
    fl.lasso_path(*create_problem(), [1.0, 0.01, 0.0]).plot(ax=ax)
    assert ax.get_xlim() == pytest.approx((1.0, 0.0))


def test_knots_are_drawn_on_linear_axes_and_steps_have_no_alpha(ax):
    knots = fl.lars_path(*create_problem())
    steps = fl.forward_path(*create_problem())
    assert knots.plot("alpha", ax).get_xscale() == "linear"
    assert ax.get_xlim() == (knots.alphas[0], 0)
    assert knots.plot(ax=Figure().subplots()).get_xlabel().startswith("L1")
    assert steps.plot(ax=Figure().subplots()).get_xlabel() == "step"
    with pytest.raises(ValueError, match="indexed by step"):
        steps.plot("alpha", ax)


def test_cross_validation_plot_shows_error_bars_best_alphas_and_other_candidates(ax):
    cv = fl.lasso_cv(*create_problem(), cv=4, alphas=20, l1_ratio=[0.1, 1.0])
    _, best, best_1se, _ = cv.plot(ax).lines
    assert (best.get_xdata()[0], best_1se.get_xdata()[0]) == (cv.best.alpha, cv.best_1se.alpha)
    bars = np.array(ax.collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(bars, cv.errors[:, None] + np.outer(cv.standard_errors, [-1, 1]))
    assert get_legend_labels(ax)[-1] == "elastic net, l1_ratio = 0.1"


def test_empty_path_draws_no_curve(ax):
    X, y = create_problem()
    assert not fl.lasso_path(X, 0 * y).plot(ax=ax).texts


def test_gcv_marks_its_minimum(ax):
    selection = fl.ridge_gcv(*create_problem())
    curve, mark = selection.plot(ax).lines
    np.testing.assert_array_equal(curve.get_xydata(), np.c_[selection.path.alphas, selection.errors])
    assert mark.get_xdata()[0] == selection.best.alpha
    assert ax.get_ylabel() == "gcv"


def test_highlighted_contour_is_tangent_to_the_constraint(ax):
    fits = [fl.gradient_descent(*create_problem(), step=step) for step in ("exact", 0.1)]
    fl.plot.history(*fits, labels=["_exact", "$\\rate$"], ax=ax)
    min_objective = min(fit.history.min() for fit in fits)
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), fits[1].history - min_objective)
    assert get_legend_labels(ax) == ["_exact", "$\\rate$"]


@pytest.mark.parametrize("norm", [1, 2])
def test_bold_contour_touches_the_constraint(ax, norm):
    X, y = create_problem(p=2)
    fl.plot.contours(X, y, 1.5, norm, ax=ax)
    unconstrained, constrained = (line.get_xydata()[0] for line in ax.lines[-2:])
    np.testing.assert_allclose(unconstrained, np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)[0][:2])
    assert np.linalg.norm(constrained, norm) == pytest.approx(1.5)
    bold = ax.collections[0].get_paths()[2].vertices
    assert np.linalg.norm(bold, norm, axis=1).min() == pytest.approx(1.5, abs=0.01)


def test_invalid_plot_arguments_are_rejected(ax):
    X, y = create_problem()
    path = fl.lasso_path(X, y, 3)
    for call, message in [
        (lambda: path.plot("lambda", ax), "x must be one of"),
        (lambda: path.plot(ax=ax, target=1), "target must be below 1"),
        (lambda: path.plot(ax=ax.figure), "ax must be"),
        (lambda: fl.plot.history(fl.ols(X, y), ax=ax), "Fit 1 has no history"),
        (lambda: fl.plot.history(path, ax=ax), "is a Path"),
        (lambda: fl.plot.contours(X, y, 1.0, ax=ax), "needs 2 features"),
        (lambda: fl.plot.contours(X[:, :2], y, 1.0, 3, ax=ax), "norm must be"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
