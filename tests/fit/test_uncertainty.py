"""Likelihoods, standard errors and bands, against statsmodels and SciPy."""

import re
import sys

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from scipy.special import expit

import symgd
from symgd import Model, SymgdError

PLANE = "y = b + dot(w, x)"
RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(200, 2)), RANDOM.normal(size=(5, 2))
DESIGN, NEW_DESIGN, SCORE = sm.add_constant(X), sm.add_constant(NEW), 0.5 + X @ [0.7, -0.4]
PRECISION = RANDOM.uniform(0.2, 5, 200)
Y = SCORE + RANDOM.normal(size=200) / np.sqrt(PRECISION)
LABELS = 1.0 * (RANDOM.random(200) < expit(SCORE))
COUNTS = RANDOM.negative_binomial(2, 2 / (2 + np.exp(SCORE)))
POSITIVE = RANDOM.gamma(4, np.exp(SCORE) / 4)
NEWTON = {"method": "newton", "tol": 1e-13, "disp": 0, "maxiter": 200}


def flat(by_name):
    return np.hstack([np.ravel(value) for value in by_name.values()])


def close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-12)


def agree(fit, peer):
    close(flat(fit.params), peer.params)
    close(fit.covariance, peer.cov_params())
    close(flat(fit.stderr), peer.bse)
    close(flat(fit.pvalues), peer.pvalues, 1e-5)
    ends = [
        flat({name: pair[side] for name, pair in fit.intervals(0.9).items()}) for side in (0, 1)
    ]
    close(np.transpose(ends), peer.conf_int(0.1))
    close([fit.log_likelihood, fit.aic], [peer.llf, peer.aic])


@pytest.mark.parametrize("loss", ["mse", "half_sse", "3*mean((y - h)^2)"])
@pytest.mark.parametrize(("errors", "kind"), [(None, "nonrobust"), ("robust", "HC0")])
@pytest.mark.parametrize("scale", [None, 1, 1000])
def test_least_squares(loss, errors, kind, scale):
    weights = PRECISION * scale if scale else np.ones(200)
    model = Model(PLANE, loss=loss, weights=scale and "1/s^2")
    fit = model.fit({"x": X, "y": Y, "s": weights**-0.5}, errors=errors)
    agree(fit, peer := sm.WLS(Y, DESIGN, weights).fit(cov_type=kind))
    close(fit.r_squared, peer.rsquared)
    close(fit.residuals, peer.resid)
    table = peer.get_prediction(NEW_DESIGN, weights=weights[:5]).summary_frame(0.2)
    new = {"x": NEW, "s": weights[:5] ** -0.5}
    close(fit.band({"x": NEW}, 0.8), table[["mean_ci_lower", "mean_ci_upper"]].T)
    close(fit.band(new, 0.8, "new"), table[["obs_ci_lower", "obs_ci_upper"]].T)


def test_weights_are_precisions():
    data = {"x": [1, 2, 3, 4, 5], "y": [2.1, 3.9, 6.2, 7.8, 10.3], "v": [100, 100, 25, 25, 100]}
    fit = Model("y = w*x + b", weights="v").fit(data)
    assert fit.stderr["w"] == pytest.approx(0.0525, abs=1e-4)
    with pytest.raises(SymgdError, match="'v'"):
        fit.band({"x": [1]}, kind="new")


@pytest.mark.parametrize(
    ("formula", "options", "target"),
    [
        (PLANE, {}, Y),
        (PLANE, {"loss": "huber"}, Y),
        (PLANE, {"likelihood": "normal"}, Y),
        (PLANE, {"weights": "v"}, Y),
        ("y = exp(b + dot(w, x))", {"loss": "poisson"}, COUNTS),
    ],
)
@pytest.mark.parametrize("errors", [None, "robust"])
def test_a_count_stands_for_repeated_rows(formula, options, target, errors):
    data, counts = {"x": X, "y": target, "v": PRECISION}, np.arange(200) % 4
    fit = Model(formula, counts="n", **options).fit(data | {"n": counts}, errors=errors)
    repeated = {name: np.repeat(value, counts, axis=0) for name, value in data.items()}
    whole = Model(formula, **options).fit(repeated, errors=errors)
    close(fit.covariance + 1e-3, whole.covariance + 1e-3)
    assert (fit.aic, fit.r_squared) == pytest.approx((whole.aic, whole.r_squared))


@pytest.mark.parametrize(
    ("scale", "density"), [(1, "normal"), (100, "exp(-((y - h)/sigma)^2/2)/(sigma*sqrt(2*pi))")]
)
def test_weights_in_a_normal_likelihood_are_precisions(scale, density):
    data, peer = {"x": X, "y": Y, "p": scale * PRECISION}, sm.WLS(Y, DESIGN, PRECISION).fit()
    fit = Model(PLANE, likelihood=density, params="b w sigma", weights="p").fit(data)
    close(fit.log_likelihood, peer.llf)
    close(fit.params["sigma"] ** 2, peer.ssr / 200 / PRECISION.mean())
    gamma = Model("y = exp(b + dot(w, x))", likelihood="gamma", weights="p")
    assert gamma.fit(data | {"y": POSITIVE}).log_likelihood is None


def test_absolute_errors_give_the_likelihood_at_the_known_scatter():
    data = {"x": X, "y": Y, "s": 0.3 / np.sqrt(PRECISION)}
    fit = Model(PLANE, weights="1/s^2").fit(data, errors="absolute")
    close(fit.log_likelihood, stats.norm.logpdf(Y, fit.predict(data), data["s"]).sum())
    assert f"reduced χ² {np.sum((fit.residuals / data['s']) ** 2) / 197:.4g}" in fit.summary()


def test_the_summary_names_the_columns_that_x_leaves_out():
    data = {"age": X[:, 0], "income": PRECISION, "y": Y}
    model = Model(PLANE, weights="1/income")
    assert "x leaves out income," in model.fit(data).summary()
    assert "leaves out" not in model.fit(data, features=["age", "income"]).summary()


@pytest.mark.parametrize(
    ("formula", "is_centred"),
    [("y = w*x", False), ("y = x*(w + b*x)", False), ("y = exp(w*x)", True), ("y = x + b", True)],
)
def test_r_squared_of_one_column(formula, is_centred):
    fit = Model(formula).fit({"x": X[:, 0], "y": Y})
    total = np.sum((Y - is_centred * Y.mean()) ** 2)
    close(fit.r_squared, 1 - np.sum(fit.residuals**2) / total)


def test_r_squared_is_about_zero_only_with_no_constant():
    fit = Model("y = dot(w, x)").fit({"x": X, "y": Y})
    close(fit.r_squared, sm.OLS(Y, X).fit().rsquared)
    assert "uncentred R²" in fit.summary()
    close(
        Model("y = dot(w, x)").fit({"x": DESIGN, "y": Y}).r_squared,
        sm.OLS(Y, DESIGN).fit().rsquared,
    )


BERNOULLI = "h^y*(1 - h)^(1 - y)"


@pytest.mark.parametrize(
    ("link", "options", "peer", "target"),
    [
        ("sigmoid", {"loss": "logistic"}, sm.Logit, LABELS),
        ("sigmoid", {"loss": "-2*sum(y*log(h) + (1 - y)*log(1 - h))"}, sm.Logit, LABELS),
        ("sigmoid", {"likelihood": BERNOULLI}, sm.Logit, LABELS),
        ("normal_cdf", {"loss": "logistic"}, sm.Probit, LABELS),
        ("normal_cdf", {"likelihood": "bernoulli"}, sm.Probit, LABELS),
        ("exp", {"loss": "poisson"}, sm.Poisson, COUNTS),
        ("exp", {"likelihood": "poisson"}, sm.Poisson, COUNTS),
    ],
)
@pytest.mark.parametrize(("errors", "kind"), [(None, "nonrobust"), ("robust", "HC0")])
def test_generalised_linear_models(link, options, peer, target, errors, kind):
    fit = Model(f"y = {link}(b + dot(w, x))", **options).fit({"x": X, "y": target}, errors=errors)
    agree(fit, peer := peer(target, DESIGN).fit(cov_type=kind, **NEWTON))
    inverse = {"sigmoid": expit, "normal_cdf": stats.norm.cdf, "exp": np.exp}[link]
    linear = peer.get_prediction(NEW_DESIGN, which="linear").conf_int()
    close(fit.band({"x": NEW}), inverse(linear.T))
    assert fit.band({"x": NEW}, kind="new") is None and fit.r_squared is None


def test_poisson_shows_its_dispersion():
    fit = Model("y = exp(b + dot(w, x))", loss="poisson").fit({"x": X, "y": COUNTS})
    peer = sm.GLM(COUNTS, DESIGN, sm.families.Poisson()).fit()
    assert f"dispersion {peer.pearson_chi2 / peer.df_resid:.4g}" in fit.summary()


def test_negative_binomial():
    fit = Model("y = exp(b + dot(w, x))", likelihood="negative_binomial").fit({"x": X, "y": COUNTS})
    peer = sm.NegativeBinomial(COUNTS, DESIGN)
    agree(fit, peer.fit(peer.fit(disp=0).params, **NEWTON))
    assert fit.loss == pytest.approx(-fit.log_likelihood)


def test_counts_that_scatter_less_than_poisson_ones_leave_alpha_at_its_bound():
    counts = np.round(np.exp(SCORE + 1))
    fit = Model("y = exp(b + dot(w, x))", likelihood="negative_binomial").fit({"x": X, "y": counts})
    assert fit.converged and fit.stderr["alpha"] is None
    close(flat(fit.params)[:3], sm.Poisson(counts, DESIGN).fit(**NEWTON).params, 1e-4)


@pytest.mark.parametrize("unit", [1, 1e6, 1e-6])
def test_gamma(unit):
    data = {"x": X, "y": POSITIVE * unit}
    fit = Model("y = exp(b + dot(w, x))", likelihood="gamma").fit(data)
    peer = sm.GLM(data["y"], DESIGN, sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-14)
    close(flat(fit.params)[:3], peer.params)
    shape = stats.gamma.fit(data["y"] / peer.mu, floc=0)[0]
    close(fit.params["alpha"], 1 / shape)
    close(fit.log_likelihood, stats.gamma.logpdf(data["y"], shape, scale=peer.mu / shape).sum())


@pytest.mark.parametrize("unit", [1, 1e7, 1e-7])
@pytest.mark.parametrize(
    "options",
    [
        {"likelihood": "normal"},
        {"likelihood": "exp(-(y - h)^2/(2*s^2))/sqrt(2*pi*s^2)", "params": "b w s"},
    ],
)
def test_a_normal_likelihood_finds_its_scale(options, unit):
    fit, peer = Model(PLANE, **options).fit({"x": X, "y": Y * unit}), sm.OLS(Y * unit, DESIGN).fit()
    sigma = np.sqrt(peer.ssr / 200)
    close(flat(fit.params) / unit, np.array([*peer.params, sigma]) / unit)
    close(flat(fit.stderr) / unit, np.array([*peer.bse * np.sqrt(197 / 200), sigma / 20]) / unit)
    close(fit.log_likelihood, peer.llf)


@pytest.mark.parametrize("method", ["batch", "momentum", "adam", "minibatch", "sgd"])
def test_every_method_climbs_a_likelihood(method):
    model, data = Model(PLANE, likelihood="normal"), {"x": X, "y": 50 * Y}
    fit, best = model.fit(data, method=method), model.fit(data)
    assert (
        fit.converged and (abs(flat(fit.params) - flat(best.params)) < flat(best.stderr) / 10).all()
    )


def test_ascent_takes_the_textbook_step_but_keeps_the_scale_positive():
    model, data = Model("y = w*x", likelihood="normal"), {"x": [1, 2], "y": [1, 3]}
    # At w = 0 and σ = 1 the score is (Σxy, Σy² − m) = (7, 8).
    assert model.fit(data, learning_rate=0.1, epochs=1).params == pytest.approx(
        {"w": 0.7, "sigma": 1.8}
    )
    fit = model.fit(data, learning_rate=1, epochs=1, start={"w": 1.4, "sigma": 1})
    assert fit.params["sigma"] == 0.5


def test_a_loss_may_hold_columns_and_parameters():
    data = {"x": X, "y": Y, "s": PRECISION**-0.5}
    fit = Model(PLANE, loss="mean(((h - y)/s)^2)").fit(data)
    close(flat(fit.params), sm.WLS(Y, DESIGN, PRECISION).fit().params)
    trials = 1 + np.arange(200) % 7
    wins = np.random.default_rng(1).binomial(trials, expit(SCORE))
    model = Model("y = sigmoid(b + dot(w, x))", likelihood="h^y*(1 - h)^(n - y)")
    fit = model.fit({"x": X, "y": wins, "n": trials})
    peer = sm.GLM(np.column_stack([wins, trials - wins]), DESIGN, sm.families.Binomial()).fit()
    close(flat(fit.stderr), peer.bse)
    with pytest.raises(SymgdError, match="n - y ≥ 0"):
        model.fit({"x": X, "y": wins + 1, "n": trials})
    laplace = Model(PLANE, likelihood="exp(-abs(y - h)/c)/(2*c)", params="b w c").fit(data)
    median = Model(PLANE, loss="mae").fit(data)
    close(flat(laplace.params), [*flat(median.params), median.loss], 1e-5)


def test_weights_may_be_an_expression():
    x, y = np.linspace(0, 6, 50), np.sin(np.linspace(0, 6, 50))
    weights = "exp(-(x - x0)^2/(2*tau^2))"
    model = Model("y = w*x + b", weights=weights, constants={"x0": 2, "tau": 0.5})
    expected = np.polyfit(x, y, 1, w=np.exp(-((x - 2) ** 2)))
    close(flat(model.fit({"x": x, "y": y}).params), expected)


def test_the_quantile_loss():
    fit = Model(PLANE, loss="quantile", constants={"tau": 0.8}).fit({"x": X, "y": Y})
    close(
        flat(fit.params), sm.QuantReg(Y, DESIGN).fit(0.8, p_tol=1e-12, max_iter=10**5).params, 1e-4
    )
    assert fit.stderr is None and "the loss has a kink" in fit.summary()


def test_multinomial_contrasts():
    labels = (np.outer(SCORE, [0, 1, -1]) + np.random.default_rng(1).gumbel(size=(200, 3))).argmax(
        1
    )
    fit = Model("y = softmax(dot(W, x))", loss="cross_entropy").fit({"x": DESIGN, "y": labels})
    peer = sm.MNLogit(labels, DESIGN).fit(**NEWTON)
    contrasts = np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(3))
    close(contrasts @ flat(fit.params), peer.params.T.ravel())
    close(contrasts @ fit.covariance @ contrasts.T, peer.cov_params())
    close([fit.log_likelihood, fit.aic], [peer.llf, peer.aic])
    lower, upper = fit.band(far := {"x": 3 * NEW_DESIGN})
    assert (lower > 0).all() and (lower < fit.predict(far)).all() and (upper < 1).all()


def test_each_output_has_its_own_scatter():
    targets = {"u": Y, "v": 100 * POSITIVE}
    fit = Model("(u, v) = dot(W, x)", weights="p").fit({"x": DESIGN, "p": PRECISION} | targets)
    bands = np.array(fit.band({"x": NEW_DESIGN, "p": np.ones(5)}, kind="new"))
    for k, target in enumerate(targets.values()):
        peer = sm.WLS(target, DESIGN, PRECISION).fit()
        close(fit.stderr["W"][k], peer.bse)
        close(bands[:, :, k], peer.get_prediction(NEW_DESIGN, weights=1.0).conf_int(obs=True).T)


@pytest.mark.parametrize("errors", ["model", "absolute"])
def test_error_bars_as_curve_fit_takes_them(errors):
    t, sigma = np.linspace(0, 5, 30), np.linspace(0.05, 0.2, 30)
    y = 3 * np.exp(-0.8 * t) + 2 * sigma * np.random.default_rng(1).normal(size=30)
    fit = Model("y = a*exp(-k*t)", weights="1/s^2").fit({"t": t, "y": y, "s": sigma}, errors=errors)
    values, covariance = optimize.curve_fit(
        lambda t, a, k: a * np.exp(-k * t),
        *(t, y, [3, 1], sigma, errors == "absolute"),
        jac=lambda t, a, k: np.column_stack([np.exp(-k * t), -a * t * np.exp(-k * t)]),
        xtol=1e-14,
        ftol=1e-14,
    )
    close(flat(fit.params), values)
    close(fit.covariance, covariance)


def test_a_nonlinear_likelihood_takes_the_observed_information():
    x = np.linspace(0.5, 10, 60)
    y = np.random.default_rng(1).poisson(20 * x / (2 + x))
    fit = Model("y = a*x/(k + x)", loss="poisson").fit({"x": x, "y": y})
    hessian = sm.tools.numdiff.approx_hess(
        flat(fit.params), lambda p: -stats.poisson.logpmf(y, p[0] * x / (p[1] + x)).sum()
    )
    close(fit.covariance, np.linalg.inv(hessian), 1e-5)


T = np.linspace(0, 4, 250)
COVERED = {
    "line": ("y = w*t + b", {}, [2, 1], lambda h, r: h + r.normal(size=250)),
    "decay": ("y = a*exp(-k*t)", {}, [5, 0.7], lambda h, r: h + 0.3 * r.normal(size=250)),
    "logistic": (
        "y = sigmoid(w*t + b)",
        {"loss": "logistic"},
        [1, -2],
        lambda h, r: r.binomial(1, h),
    ),
    "huber": ("y = w*t + b", {"loss": "huber"}, [2, 1], lambda h, r: h + r.standard_t(4, 250)),
    "by hand": (
        "y = exp(w*t + b)",
        {"likelihood": "exp(-y/h)/h"},
        [0.5, 1],
        lambda h, r: r.exponential(h),
    ),
}


@pytest.mark.parametrize("name", COVERED)
def test_intervals_and_bands_cover_95_per_cent(name):
    formula, options, truth, draw = COVERED[name]
    model, random, hits = Model(formula, **options), np.random.default_rng(0), []
    mean = model.fit({"t": T, "y": 0 * T + 1}, start=truth, learning_rate=1, epochs=0).predict(
        {"t": T}
    )
    for _ in range(600):
        fit = model.fit({"t": T, "y": draw(mean, random)}, start=truth)
        pairs = [(np.transpose(list(fit.intervals().values())), truth), (fit.band({"t": T}), mean)]
        if (new := fit.band({"t": T}, kind="new")) is not None:
            pairs.append((new, draw(mean, random)))
        hits.append([np.mean((low < value) & (value < high)) for (low, high), value in pairs])
    assert (abs(np.mean(hits, axis=0) - 0.95) < 0.02).all()


def test_a_band_keeps_its_digits_far_from_zero():
    t = np.arange(30.0)
    near, far = (Model("y = w*t + b").fit({"t": t + shift, "y": Y[:30]}) for shift in (0, 1.7e9))
    close(far.band({"t": t + 1.7e9}), near.band({"t": t}), 1e-5)


def test_no_errors_where_they_have_no_meaning():
    data = {"x": X, "y": Y}
    for fit, why in [
        (Model(PLANE).fit(data, learning_rate=0.01, epochs=2), "has not converged"),
        (Model(PLANE, penalty="dot(w, w)").fit(data), "a penalty"),
        (Model(PLANE, loss="mae").fit(data), "kink"),
        (Model(PLANE).fit({"x": X[:3], "y": Y[:3]}), "no more rows"),
    ]:
        assert [fit.stderr, fit.covariance, fit.pvalues, fit.intervals(), fit.band(data)] == [
            None
        ] * 5
        assert why in fit.summary()
    for loss, errors in [("huber", "model"), ("huber", "absolute"), ("mse", "HC3")]:
        with pytest.raises(SymgdError, match="errors"):
            Model(PLANE, loss=loss).fit(data, errors=errors)
    with pytest.raises(SymgdError, match="between 0 and 1"):
        Model(PLANE).fit(data).intervals(95)


def test_the_figures_wait_until_asked_for_and_survive_saving(tmp_path):
    fit = Model(PLANE, weights="v").fit(data := {"x": X, "y": Y, "v": PRECISION}, errors="robust")
    assert fit.record.statistics is None
    fit.save(tmp_path / "fit.json")
    loaded = symgd.load(tmp_path / "fit.json")
    assert loaded.as_dict() == fit.as_dict() and loaded.summary() == fit.summary()
    assert "robust" in loaded.summary() and "Weights: v, as precisions" in loaded.summary()
    np.testing.assert_array_equal(loaded.band(data, kind="new"), fit.band(data, kind="new"))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y = dot(w, x) + b", {}),
        ("y = dot(a, kind)*exp(-k*Length)", {}),
        ("kind = softmax(dot(W, x) + b)", {"loss": "cross_entropy"}),
    ],
)
def test_a_fitted_module_takes_columns_by_name(formula, options):
    kinds = np.array(["ant", "b'ee", "cow"])[np.arange(200) % 3]
    frame = pd.DataFrame({"length": X[:, 0], "data": X[:, 1], "kind": kinds, "y": POSITIVE})
    fit, module = Model(formula, **options).fit(frame), {}
    exec(fit.code(), module)
    assert set(re.findall(r"import (\w+)", fit.code())) - sys.stdlib_module_names == {"numpy"}
    close(module["predict"](frame[frame.columns[::-1]]), fit.predict(frame), 1e-12)
    for wrong in (frame.drop(columns="length"), frame.to_numpy(), frame.assign(length=np.nan)):
        with pytest.raises(ValueError, match=r"length|no column"):
            module["predict"](wrong)


def test_a_derived_module_refuses_named_columns():
    module = {}
    exec(Model(PLANE).code(), module)
    with pytest.raises(ValueError, match="by position"):
        module["predict"](0, [1, 2], pd.DataFrame(X, columns=["p", "q"]))


@pytest.mark.parametrize("x", [np.arange(10.0), 3 + np.arange(10.0) / 7])
def test_a_minimum_on_the_edge_of_the_domain_has_no_errors(x):
    fit = Model("y = exp(w*x + b)", loss="logistic").fit(
        {"x": x, "y": [0, 0, 1, 0, 0, 1, 0, 1, 1, 1]}
    )
    assert fit.converged and fit.stderr is None and "edge" in fit.summary()


def test_an_error_may_be_too_small_to_square():
    years, y = np.arange(2015.0, 2023), [120, 151, 186, 240, 295, 371, 470, 583]
    far = Model("y = a*exp(k*x)").fit({"x": years, "y": y})
    logged = Model("y = exp(b + k*x)").fit({"x": years, "y": y})
    close(far.stderr["a"] / far.params["a"], logged.stderr["b"], 1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e-4, 1e3])
def test_log_cosh_keeps_its_digits(unit):
    model, x = Model("y = b + w*x", loss="mean(log(cosh(h - y)))"), np.arange(4.0)
    y = unit * np.array([1.0, 3, 2, 5])
    exact = np.mean([float(mpmath.log1p(2 * mpmath.sinh(value / 2) ** 2)) for value in y])
    assert model.bind({"x": x, "y": y}).loss([0, 0]) == pytest.approx(exact, rel=1e-13, abs=0)
    if unit < 1:
        close(flat(model.fit({"x": x, "y": y}).params) / unit, [1.1, 1.1])
