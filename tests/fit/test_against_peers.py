"""Default fits against statsmodels, scikit-learn and SciPy, on data that they ship."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize
from sklearn import datasets, linear_model

from symgd import Model

LINE = "y = b + dot(w, x)"
LOGISTIC = "y = sigmoid(b + dot(w, x))"
POISSON = "y = exp(b + dot(w, x))"


def shipped(name):
    if name == "diabetes":
        return datasets.load_diabetes(return_X_y=True, scaled=False)
    data = getattr(sm.datasets, name).load()
    return np.array(data.exog, float), np.array(data.endog, float)


def theta(formula, x, y, **options):
    fit = Model(formula, **options).fit({"x": x, "y": y})
    assert fit.converged
    return fit.history.path[-1]


@pytest.mark.parametrize(
    ("name", "formula", "loss", "peer"),
    [
        ("diabetes", LINE, "mse", sm.OLS),
        ("stackloss", LINE, "half_sse", sm.OLS),
        ("scotland", LINE, "sse", sm.OLS),
        ("spector", LOGISTIC, "logistic", sm.Logit),
        ("randhie", POISSON, "poisson", sm.Poisson),
        ("cpunish", POISSON, "poisson", lambda y, x: sm.GLM(y, x, sm.families.Poisson())),
    ],
)
def test_estimates_errors_and_intervals(name, formula, loss, peer):
    x, y = shipped(name)
    fit = Model(formula, loss=loss).fit({"x": x, "y": y})
    expected = peer(y, sm.add_constant(x)).fit(
        **({} if peer is sm.OLS else {"tol": 1e-12, "disp": 0})
    )
    np.testing.assert_allclose(fit.history.path[-1], expected.params, rtol=1e-6)
    np.testing.assert_allclose(np.r_[fit.stderr["b"], fit.stderr["w"]], expected.bse, rtol=1e-5)
    low, high = expected.conf_int()[0]
    assert fit.summary().splitlines()[4].split()[-2:] == [f"{low:.6g}", f"{high:.6g}"]
    assert (f"R² {expected.rsquared:.6f}" if peer is sm.OLS else "rows") in fit.summary()


def test_a_count_of_two_counts_as_two_rows():
    x, y = shipped("stackloss")
    v = np.arange(len(y)) % 4
    fit = Model(LINE, counts="v").fit({"x": x, "y": y, "v": v})
    repeated = sm.OLS(y.repeat(v), sm.add_constant(x.repeat(v, axis=0))).fit()
    np.testing.assert_allclose(fit.history.path[-1], sm.WLS(y, sm.add_constant(x), v).fit().params)
    np.testing.assert_allclose(fit.stderr["w"], repeated.bse[1:])
    assert fit.loss == pytest.approx(np.mean(repeated.resid**2))


@pytest.mark.parametrize(
    ("loss", "penalty", "peer"),
    [
        ("sse", "30*dot(w, w)", linear_model.Ridge(30)),
        ("half_mse", "0.1*sum(abs(w))", linear_model.Lasso(0.1, tol=1e-14, max_iter=10**6)),
        ("half_mse", "20*sum(abs(w))", linear_model.Lasso(20, tol=1e-14, max_iter=10**6)),
        ("half_mse", "sum(5*abs(w) + 2.5*w^2)", linear_model.ElasticNet(10, tol=1e-14)),
    ],
)
def test_penalties(loss, penalty, peer):
    x, y = shipped("diabetes")
    peer.fit(x, y)
    # No absolute tolerance, so zeros must be exact.
    found = theta(LINE, x, y, loss=loss, penalty=penalty)
    np.testing.assert_allclose(found, np.r_[peer.intercept_, peer.coef_], rtol=1e-6, atol=0)


def test_lasso_with_more_features_than_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(40, 150))
    y = x[:, :5] @ [3, -2, 1, 4, 2] + random.normal(size=40)
    peer = linear_model.Lasso(0.02, tol=1e-14, max_iter=10**6).fit(x, y)
    found = theta(LINE, x, y, loss="half_mse", penalty="0.02*sum(abs(w))")
    np.testing.assert_allclose(found[1:], peer.coef_, rtol=1e-5, atol=0)


def test_penalised_logistic_on_unscaled_columns():
    x, y = datasets.load_breast_cancer(return_X_y=True)
    peer = linear_model.LogisticRegression(
        C=1 / (0.02 * len(y)), solver="newton-cholesky", tol=1e-13
    )
    found = theta(LOGISTIC, x, y, loss="logistic", penalty="0.01*dot(w, w)")
    np.testing.assert_allclose(found[1:], peer.fit(x, y).coef_[0], rtol=1e-6)


@pytest.mark.parametrize("name", ["diabetes", "stackloss", "engel", "longley"])
@pytest.mark.parametrize(
    ("loss", "over", "under"), [("mae", 1, 1), ("mean(max(0.1*(h - y), 0.9*(y - h)))", 0.1, 0.9)]
)
def test_kinked_losses_reach_the_linear_programme(name, loss, over, under):
    x, y = shipped(name)
    a, eye = sm.add_constant(x), np.eye(len(y))
    costs = np.r_[np.zeros(a.shape[1]), np.full(len(y), over), np.full(len(y), under)] / len(y)
    limits = [(None, None)] * a.shape[1] + [(0, None)] * (2 * len(y))
    best = optimize.linprog(costs, A_eq=np.hstack([a, -eye, eye]), b_eq=y, bounds=limits)
    fit = Model(LINE, loss=loss).fit({"x": x, "y": y})
    assert fit.converged
    assert fit.loss == pytest.approx(best.fun, rel=1e-8)


@pytest.mark.parametrize("delta", [0.01, 1, 50])
def test_huber_has_no_slope_at_its_solution(delta):
    x, y = shipped("diabetes")
    a = sm.add_constant(x)
    pull = np.clip(
        a @ theta(LINE, x, y, loss="huber", constants={"delta": delta}) - y, -delta, delta
    )
    assert np.abs(pull @ a / (delta * np.abs(a).sum(axis=0))).max() < 1e-9


def test_bounded_least_squares():
    x, y = shipped("diabetes")
    lower, upper = np.r_[-np.inf, np.zeros(10)], np.r_[np.inf, np.full(10, 6)]
    expected = optimize.lsq_linear(sm.add_constant(x), y, (lower, upper), method="bvls").x
    fit = Model(LINE).fit({"x": x, "y": y}, bounds={"w": (0, 6)})
    np.testing.assert_allclose(fit.history.path[-1], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (LINE, {"loss": "mean(log(cosh(h - y)))"}),
        (LINE, {"loss": "sum((h - y)^4)"}),
        (LINE, {"loss": "mae", "penalty": "0.1*sum(abs(w))"}),
        (LINE, {"loss": "poisson"}),
        (LINE, {"penalty": "2*sqrt(dot(w, w))"}),
        (POISSON, {"loss": "huber"}),
        (POISSON, {"loss": "poisson", "penalty": "0.5*sum(abs(w))"}),
        ("y = b + dot(w, x) + 0.1*dot(w, x)^2", {}),
        ("y = b + w1*p + w2*q", {"penalty": "3*abs(w1 - w2) + (w1 - 1)^2"}),
        ("y = b + w*max(p - c, 0)", {}),
    ],
)
def test_scipy_cannot_improve_on_the_fit(formula, options):
    random = np.random.default_rng(3)
    x = random.uniform(0, 2, (80, 2))
    data = {"x": x, "p": x[:, 0], "q": x[:, 1], "y": random.poisson(2 + 4 * x[:, 0] ** 2 + x[:, 1])}
    model = Model(formula, **options)
    fit = model.fit(data)
    polished = optimize.minimize(
        model.bind(data).loss, fit.history.path[-1], method="Nelder-Mead", options={"fatol": 1e-13}
    )
    assert fit.converged
    assert fit.loss <= polished.fun + 1e-9 * abs(polished.fun)


@pytest.mark.parametrize("method", ["batch", "sgd", "minibatch", "momentum", "adam"])
@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("longley", LINE, {}),
        ("diabetes", LINE, {"loss": "sse", "penalty": "1000*dot(w, w)"}),
        ("stackloss", LINE, {"loss": "half_mse", "penalty": "2*sum(abs(w))"}),
        ("stackloss", LINE, {"loss": "mae"}),
        ("engel", LINE, {"loss": "huber"}),
        ("spector", LOGISTIC, {"loss": "logistic"}),
        ("cpunish", POISSON, {"loss": "poisson"}),
        ("stackloss", POISSON, {}),
    ],
)
def test_methods_without_a_rate_on_unscaled_data(method, name, formula, options):
    model, data = Model(formula, **options), dict(zip("xy", shipped(name), strict=True))
    best, fit = model.fit(data), model.fit(data, method=method)
    assert fit.converged
    assert fit.loss - best.loss <= 1e-3 * abs(best.loss)
    assert fit.loss == pytest.approx(model.bind(data).loss(fit.params))
