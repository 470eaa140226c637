"""Random regression problems, each with an answer and standard errors that owe nothing to symgd."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog, minimize
from scipy.special import expit

from symgd import DivergenceError, Model, SymgdWarning

METHODS = ("auto", "batch", "sgd", "minibatch", "momentum", "adam", "newton")
# Each loss is its text, its link, and a row's value, slope and curvature at z.
LOSSES = {
    "mse": ("(h - y)^2", "", lambda z, y: ((z - y) ** 2, 2 * (z - y), 2 + 0 * z)),
    "mae": ("abs(h - y)", "", None),
    "huber": (None, "", lambda z, y: huber(z - y)),
    "soft": (
        "sqrt(1 + (h - y)^2)",
        "",
        lambda z, y: (size := np.hypot(1, z - y), (z - y) / size, size**-3),
    ),
    "cauchy": (
        "log(1 + (h - y)^2)",
        "",
        lambda z, y: (np.log(s := 1 + (z - y) ** 2), 2 * (z - y) / s, 2 * (2 - s) / s**2),
    ),
    "logistic": (
        None,
        "sigmoid",
        lambda z, y: (np.logaddexp(0, z) - y * z, expit(z) - y, expit(z) * expit(-z)),
    ),
    "poisson": (None, "exp", lambda z, y: (np.exp(z) - y * z, np.exp(z) - y, np.exp(z))),
}
CHOICES = {
    "method": METHODS,
    "loss": tuple(LOSSES),
    "rows": (15, 61, 301),
    "columns": (1, 2, 4),
    "has_rate": (False, False, True),
    "column_scale": (1.0, 1.0, 1e-6, 1e5),
    "column_offset": (0.0, 0.0, 3.0, 1e4),
    "noise": (1e-3, 0.3, 1.0, 5.0),
    "target_offset": (0.0, 0.0, 50.0, 1.7e9),
    "loss_offset": (0, 0, 1000, -(10**9)),
    "outlier": (0.0, 0.0, 1e3, -1e10),
}


def huber(r):
    pull = np.clip(r, -1, 1)
    return pull * (r - pull / 2), pull, 1.0 * (np.abs(r) <= 1)


class Result(NamedTuple):
    converged: bool
    errors: float  # the worst parameter's distance from the minimum, in standard errors
    has_minimum: bool
    message: str


def attempt(seed, method, loss, rows, columns, has_rate, **shape):
    """Fits a problem in awkward units, and solves it again in the plain ones that made it."""
    random, (text, link, row) = np.random.default_rng(seed), LOSSES[loss]
    plain = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    z = plain @ random.normal(size=columns) / (2 * columns if link else 1)
    noise, offset = shape["noise"], 0.0 if link else shape["target_offset"]
    if link:
        y = 1.0 * (
            random.random(rows) < expit(z) if link == "sigmoid" else random.poisson(np.exp(z))
        )
    else:
        y = z + noise * random.normal(size=rows) + offset
        y[0] += shape["outlier"]
    scale, centre = shape["column_scale"], shape["column_offset"]
    x = scale * (plain + centre)
    if (method, loss) == ("newton", "mae"):
        method = "auto"
    if text and shape["loss_offset"]:
        text += f" + ({shape['loss_offset']})"
    model = Model(f"y = {link}(dot(w, x) + b)", loss=f"mean({text})" if text else loss)
    options = {}
    if has_rate and method not in ("auto", "newton"):
        rate = 10 ** random.uniform(-2, 0) / (1 + np.mean(x**2) * columns)
        # A callback ends a crawl without changing the tolerance, as `epochs` would.
        most = 10_000 // rows if method == "sgd" else 600
        options = {"learning_rate": rate, "callback": lambda epoch, *_: epoch >= most}
    if method in ("momentum", "adam") and random.integers(2):
        options["batch_size"] = 16
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SymgdWarning)
        try:
            fit = model.fit({"x": x, "y": y}, method=method, **options)
        except DivergenceError as error:
            return Result(False, np.inf, True, str(error))
    # In plain units: θ = change·u, but for the target's offset.
    a = np.column_stack([x / scale - centre, np.ones(rows)])
    change = np.diag([*[1 / scale] * columns, 1])
    change[-1, :-1] = -centre
    found = np.linalg.solve(change, [*fit.params["w"], fit.params["b"] - offset])
    best, covariance = (
        _median_fit(a, y - offset, noise)
        if row is None
        else _smooth_fit(a, y - offset, row, found if loss == "cauchy" else z, bool(link))
    )
    if best is None:
        return Result(fit.converged, np.inf, False, fit.message)
    errors = np.sqrt(np.diag(change @ covariance @ change.T))
    return Result(
        fit.converged, np.max(np.abs(change @ (found - best)) / errors), True, fit.message
    )


def _median_fit(a, y, noise):
    """By linear programming. Drawing an outlier in does not move the solution."""
    rows, size = a.shape
    costs = np.r_[np.zeros(size), np.ones(2 * rows)]
    bounds = [(None, None)] * size + [(0, None)] * (2 * rows)
    equations = np.hstack([a, np.eye(rows), -np.eye(rows)])
    theta = linprog(costs, A_eq=equations, b_eq=np.clip(y, -5e3, 5e3), bounds=bounds).x[:size]
    return theta, np.pi / 2 * noise**2 * np.linalg.inv(a.T @ a)


def _smooth_fit(a, y, row, guess, is_likelihood):
    """By SciPy's trust region, then Newton's steps, which need no digits of the loss."""
    start = guess if len(guess) == a.shape[1] else np.linalg.lstsq(a, guess)[0]
    near = np.clip(y, -5e3, 5e3)

    def hessian(theta, y):
        return a.T * row(a @ theta, y)[2] @ a + 1e-12 * np.eye(len(theta))

    theta = minimize(
        lambda t, y: (row(a @ t, y)[0].sum(), row(a @ t, y)[1] @ a),
        start,
        near,
        "trust-exact",
        jac=True,
        hess=hessian,
    ).x
    for _ in range(4):
        step = np.linalg.solve(hessian(theta, y), row(a @ theta, y)[1] @ a)
        theta = theta - step
    if is_likelihood and np.abs(step).max() > 1e-3:
        return None, None
    _, slope, curvature = row(a @ theta, y)
    dispersion = 1 if is_likelihood else np.mean(slope**2) / np.mean(np.abs(curvature))
    return theta, dispersion * np.linalg.inv(hessian(theta, y))
