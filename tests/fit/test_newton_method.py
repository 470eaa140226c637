"""The textbook's Newton's method: its iterates, and its ways of failing."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

import symgd
from symgd import DivergenceError, Model, SymgdError, SymgdWarning

X = np.arange(8.0)
A = np.column_stack([X, np.ones(8)])
LABELS = np.array([0, 0, 1, 0, 1, 0, 1, 1.0])
LINE = Model("y = w*x + b")
LOGISTIC = Model("y = sigmoid(w*x + b)", loss="logistic")


def test_least_squares_takes_one_step():
    fit = LINE.fit({"x": X, "y": X**2}, method="newton")
    np.testing.assert_allclose(fit.history.path[1], np.polyfit(X, X**2, 1))
    assert fit.message == "Converged to the minimum in 1 epoch."


@pytest.mark.parametrize("rate", [None, 0.5])
def test_logistic_iterates(rate):
    path = [np.zeros(2)]
    for _ in range(4):
        h = expit(A @ path[-1])
        step = np.linalg.solve(A.T * h * (1 - h) @ A, A.T @ (h - LABELS))
        path.append(path[-1] - (rate or 1) * step)
    fit = LOGISTIC.fit({"x": X, "y": LABELS}, method="newton", learning_rate=rate)
    np.testing.assert_allclose(fit.history.path[:5], path, rtol=1e-10)
    np.testing.assert_allclose(fit.history.path[-1], sm.Logit(LABELS, A).fit().params, rtol=1e-6)


def test_a_curve_uses_the_whole_hessian():
    y, path = 5 * np.exp(-0.4 * X) + 0.3 * np.cos(3 * X), [np.array([4.5, -0.35])]
    for _ in range(3):
        a, k = path[-1]
        e = np.exp(k * X)
        r, jacobian = a * e - y, np.column_stack([e, a * X * e])
        bend = np.array([[0, r @ (X * e)], [r @ (X * e), r @ (a * X**2 * e)]])
        path.append(path[-1] - np.linalg.solve(jacobian.T @ jacobian + bend, r @ jacobian))
    fit = Model("y = a*exp(k*x)").fit({"x": X, "y": y}, method="newton", start=path[0])
    np.testing.assert_allclose(fit.history.path[:4], path, rtol=1e-8)


def test_a_plain_function():
    fit = symgd.minimize("x - log(x)", {"x": 0.5}, method="newton")
    np.testing.assert_allclose(fit.history.params["x"][:4], [0.5, 0.75, 0.9375, 0.99609375])
    assert fit.params["x"] == pytest.approx(1)


def test_fixed_and_bounded_parameters():
    data = {"x": X, "y": 2 * X + 1}
    assert LINE.fit(data, method="newton", fixed={"w": 1}).params["b"] == pytest.approx(4.5)
    assert LINE.fit(data, method="newton", bounds={"w": (0, 1)}).params["b"] == pytest.approx(4.5)


@pytest.mark.parametrize(
    ("formula", "start", "says"),
    [
        ("cos(x)", [0.3], "not a minimum"),
        ("x^2 - y^2", [1, 2], "not a minimum"),
        ("x^3 - 3*x", [0], "singular"),
        ("x^4/4 - x^2 + 2*x", [0], "stopped short"),  # it cycles between 0 and 1
    ],
)
def test_failures_are_named(formula, start, says):
    with pytest.warns(SymgdWarning, match=says):
        assert not symgd.minimize(formula, start, method="newton").converged


def test_overshooting_diverges():
    with pytest.raises(DivergenceError, match="start nearer"):
        symgd.minimize("sqrt(1 + x^2)", [2], method="newton")


def test_separated_classes():
    with pytest.warns(SymgdWarning, match="separate"):
        LOGISTIC.fit({"x": X, "y": X > 3}, method="newton")


def test_kinks_are_refused():
    with pytest.raises(SymgdError, match="second derivatives"):
        Model("y = w*x", loss="mae").fit({"x": X, "y": X}, method="newton")
