"""Softmax, several outputs, networks and sparse data, against scikit-learn and plain NumPy."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

import symgd
from symgd import Model, SymgdError, SymgdWarning

SOFTMAX = "y = softmax(dot(W, x) + b)"
HIDDEN = "a = tanh(dot(W1, x) + b1); y = softmax(dot(W2, a) + b2)"


def ridged(lam, formula=SOFTMAX, **options):
    options = {"loss": "cross_entropy", "penalty": "lam*sum(W^2)"} | options
    return Model(formula, constants={"lam": lam}, **options)


def noisy_classes(rows=300, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 2))
    scores = x @ [[1, -1, 0], [0, 1, -1]] + random.gumbel(size=(rows, 3))
    return {"x": x, "y": scores.argmax(axis=1)}


def peer(x, y, strength=np.inf, weights=None):
    solver = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-13, max_iter=500)
    return solver.fit(x, y, sample_weight=weights)


@pytest.mark.parametrize("load", [load_iris, load_digits])
def test_penalised_softmax_matches_scikit_learn_on_unscaled_data(load):
    x, y = load(return_X_y=True)
    fit, expected = ridged(0.5 / len(y)).fit({"x": x, "y": y}), peer(x, y, 1.0)
    assert fit.converged and "the minimum" in fit.message
    np.testing.assert_allclose(fit.params["W"], expected.coef_, atol=1e-6)
    centred = expected.intercept_ - expected.intercept_.mean()
    np.testing.assert_allclose(fit.params["b"], centred, atol=1e-6)
    np.testing.assert_allclose(fit.predict({"x": x}), expected.predict_proba(x), atol=1e-6)


@pytest.mark.parametrize("method", ["auto", "batch", "momentum", "adam", "minibatch", "sgd"])
def test_every_method_finds_the_solution_that_sums_to_zero(method):
    data = noisy_classes(120)
    fit, expected = Model(SOFTMAX, loss="cross_entropy").fit(data, method=method), peer(**data)
    assert fit.converged and "collinear" not in fit.message
    np.testing.assert_allclose(fit.params["W"], expected.coef_ - expected.coef_.mean(0), atol=0.03)
    np.testing.assert_allclose([*fit.params["W"].sum(0), fit.params["b"].sum()], 0, atol=1e-12)


def test_a_learning_rate_gives_the_textbook_iterates():
    data, weights, bias = noisy_classes(20), np.ones((3, 2)), np.arange(3.0)
    model = Model(SOFTMAX, loss="cross_entropy")
    fit = model.fit(data, learning_rate=0.5, epochs=3, start={"W": weights, "b": bias})
    for _ in range(3):
        error = softmax(data["x"] @ weights.T + bias, axis=1) - np.eye(3)[data["y"]]
        weights, bias = weights - 0.5 * error.T @ data["x"] / 20, bias - 0.5 * error.mean(axis=0)
    np.testing.assert_allclose(fit.params["W"], weights)
    np.testing.assert_allclose(fit.history.params["b"][-1], bias)


def test_labels_may_be_text_numbers_or_one_hot(tmp_path):
    data, names = noisy_classes(), np.array(["cat", "dog", "eel"])
    frame = pd.DataFrame({"p": data["x"][:, 0], "q": data["x"][:, 1], "y": names[data["y"]]})
    model, expected = Model(SOFTMAX, loss="cross_entropy"), peer(**data)
    for given, classes in [
        (data | {"y": 5 * data["y"] + 1}, [1, 6, 11]),
        (data | {"y": np.eye(3)[data["y"]]}, [0, 1, 2]),
        (dd.from_pandas(frame, 3), list(names)),
        (frame, list(names)),
    ]:
        fit = model.fit(given)
        assert fit.classes == classes
        np.testing.assert_allclose(fit.predict(given), expected.predict_proba(data["x"]), atol=1e-7)
    fit.save(tmp_path / "fit.json")
    for copy in (symgd.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert list(copy.classify(frame)) == list(names[expected.predict(data["x"])])
    assert "W[dog, q]" in fit.summary()
    gappy = frame.head(2).assign(p=[np.nan, 9.0])
    assert list(fit.classify(gappy, missing="drop")) == [None, "cat"]


def test_softmax_takes_weights_fixed_values_and_columns_far_from_zero():
    data, counts = noisy_classes(), np.arange(300) % 3
    expected = peer(**data, weights=counts)
    model = Model(SOFTMAX, loss="cross_entropy", counts="n")
    fit = model.fit(data | {"n": counts}, fixed={"b[0]": 0})
    np.testing.assert_allclose(fit.params["b"], expected.intercept_ - expected.intercept_[0], 1e-6)
    far = model.fit(data | {"n": counts, "x": data["x"] + [1e8, 0]})
    np.testing.assert_allclose(far.params["W"], fit.params["W"], atol=1e-6)


def test_an_l1_penalty_on_softmax_gives_exact_zeros():
    data = noisy_classes()
    data["x"] = np.column_stack([data["x"], np.random.default_rng(1).normal(size=300)])
    fit = ridged(0.05, penalty="lam*sum(abs(W))").fit(data)
    expected = LogisticRegression(C=1 / 15, l1_ratio=1, solver="saga", tol=1e-12, max_iter=10**5)
    if expected.get_params().get("penalty") == "l2":  # before scikit-learn 1.8
        expected.set_params(penalty="elasticnet")
    np.testing.assert_allclose(fit.params["W"], expected.fit(*data.values()).coef_, atol=1e-6)
    assert not fit.params["W"][:, 2].any()


def test_separated_classes_have_no_minimum():
    with pytest.warns(SymgdWarning, match="no minimum"):
        fit = Model(SOFTMAX, loss="cross_entropy").fit(
            dict(zip("xy", load_iris(return_X_y=True), strict=True))
        )
    assert not fit.converged and fit.stderr is None


def test_two_labels_suit_the_logistic_and_the_hinge_loss():
    data = noisy_classes()
    labels = np.where(data["y"] == 0, "no", "yes")
    logistic = Model("y = sigmoid(dot(w, x) + b)", loss="logistic").fit(data | {"y": labels})
    assert logistic.classes == ["no", "yes"]
    np.testing.assert_allclose(logistic.params["w"], peer(data["x"], labels).coef_[0], atol=1e-7)
    machine = LinearSVC(C=1 / 30, loss="hinge", fit_intercept=False, tol=1e-12, max_iter=10**6)
    expected = machine.fit(data["x"], labels)
    for loss in ("hinge", "mean(max(0, 1 - y*h))"):
        for target in (labels, 1 * (labels == "yes"), np.where(labels == "yes", 1, -1)):
            fit = Model("y = dot(w, x)", loss=loss, penalty="0.05*dot(w, w)").fit(
                data | {"y": target}
            )
            np.testing.assert_allclose(fit.params["w"], expected.coef_[0], atol=1e-5)
    assert list(fit.classify(data)) == list(np.where(expected.predict(data["x"]) == "yes", 1, -1))
    with pytest.raises(SymgdError, match="has 3"):
        Model("y = dot(w, x)", loss="hinge").fit(data)


def test_several_outputs_are_each_their_own_regression():
    random = np.random.default_rng(0)
    x, t = random.normal(size=(50, 3)), np.linspace(0, 4, 50)
    y = x @ random.normal(size=(3, 2)) + random.normal(size=(50, 2))
    solution, squares = np.linalg.lstsq(np.column_stack([x, np.ones(50)]), y)[:2]
    for fit in (
        Model("(u, v) = dot(W, x) + b").fit({"x": x, "u": y[:, 0], "v": y[:, 1]}),
        Model("y = dot(W, x) + b", sizes={"y": 2}).fit({"x": x, "y": y}),
    ):
        np.testing.assert_allclose(np.column_stack(list(fit.params.values())), solution.T)
        assert fit.loss == pytest.approx(squares.sum() / 50)
    curves = Model("(u, v) = a*exp(-k*t)").fit({"t": t, "u": 3 * np.exp(-t), "v": np.exp(-t / 4)})
    np.testing.assert_allclose(np.hstack(list(curves.params.values())), [3, 1, 1, 0.25])
    robust = Model("(u, v) = dot(W, x) + b", loss="huber").fit(
        {"x": x, "u": 99 * y[:, 0], "v": y[:, 1]}
    )
    alone = Model("u = dot(w, x) + b", loss="huber").fit({"x": x, "u": 99 * y[:, 0]})
    np.testing.assert_allclose(robust.params["W"][0], alone.params["w"], rtol=1e-6)


def test_one_hidden_layer_reads_unseen_digits():
    x, y = load_digits(return_X_y=True)
    seen = np.random.default_rng(0).permutation(len(y)) < 1300
    model = Model(HIDDEN, loss="cross_entropy", sizes={"a": 32})
    with pytest.warns(SymgdWarning, match="no minimum"):
        fit = model.fit({"x": x[seen], "y": y[seen]})
    assert np.mean(fit.classify({"x": x[~seen]}) == y[~seen]) >= 0.95


def small_network(**options):
    formula = "a = tanh(w1*t + b1); y = dot(w2, a) + b2"
    return Model(formula, sizes={"a": 4}, **options)


def test_a_network_ends_in_a_local_minimum_that_its_seed_decides():
    t = np.linspace(-3, 3, 40)
    data, model = (
        {"t": t, "y": np.sin(t)},
        small_network(penalty="1e-3*(sum(w1^2) + sum(w2^2) + sum(b1^2))"),
    )
    first, again, other = (model.fit(data, seed=seed) for seed in (0, 0, 1))
    assert first.converged and "a local minimum" in first.message and first.stderr is None
    assert np.abs(model.bind(data).gradient(first.history.path[-1])).max() < 1e-6
    assert np.array_equal(first.history.path, again.history.path)
    assert not np.allclose(first.history.path[0], other.history.path[0])
    # All weights at zero is a saddle, where the gradient vanishes too.
    assert model.fit(data, start=np.zeros(13)).loss < 0.05
    with pytest.warns(SymgdWarning, match="Not converged"):
        assert not model.fit(data, start=np.zeros(13), learning_rate=0.1).converged


@pytest.mark.filterwarnings("ignore::symgd.SymgdWarning")
@pytest.mark.parametrize("method", ["auto", "batch", "momentum", "adam", "minibatch", "sgd"])
def test_a_network_needs_no_scaling(method):
    years = np.linspace(1990, 2020, 40)
    data = {"t": years, "y": 5e5 + 1e5 * np.sin((years - 2005) / 5)}
    fit = small_network().fit(data, method=method, epochs=500)
    assert fit.loss < 0.05 * np.var(data["y"])


@pytest.mark.filterwarnings("ignore::symgd.SymgdWarning")
def test_a_network_keeps_its_bounds_and_finds_exact_zeros():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 4))
    formula = "a = relu(dot(W1, x) + b1); y = dot(w2, a) + b2"
    model = Model(formula, penalty="0.01*sum(abs(W1)) + 0.01*dot(w2, w2)", sizes={"a": 5})
    fit = model.fit({"x": x, "y": np.abs(x[:, 0])}, bounds={"w2": (0, None)}, fixed={"b2": 0})
    assert fit.loss < 0.06 and (fit.params["w2"] >= 0).all() and fit.params["b2"] == 0
    assert not fit.params["W1"][:, 1:].any()


@pytest.mark.parametrize("columns", [30, 5000])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])
def test_sparse_data_gives_the_dense_answer(columns, kind):
    random = np.random.default_rng(0)
    x = kind(sparse.random(400, columns, 5 / columns, random_state=0))
    scores = x @ random.normal(size=columns) + random.normal(size=400)
    ridge = Model("y = dot(w, x) + b", loss="sse", penalty="dot(w, w)").fit({"x": x, "y": scores})
    expected = Ridge(1.0).fit(x.toarray(), scores)
    np.testing.assert_allclose(ridge.predict({"x": x}), expected.predict(x), atol=1e-7)
    labels = np.digitize(scores, [-0.5, 0.5])
    expected = LogisticRegression(solver="newton-cg", tol=1e-12).fit(x, labels)
    fit = ridged(0.5 / 400).fit({"x": x, "y": labels})
    np.testing.assert_allclose(fit.predict({"x": x}), expected.predict_proba(x), atol=1e-6)
    model = Model("y = sigmoid(dot(w, x))", loss="logistic")
    steps = {"method": "minibatch", "learning_rate": 0.1, "epochs": 2}
    thin, full = (model.fit({"x": m, "y": scores > 0}, **steps) for m in (x, x.toarray()))
    np.testing.assert_allclose(thin.params["w"], full.params["w"], atol=1e-14)


def test_sparse_data_is_never_made_dense():
    random, rows, columns = np.random.default_rng(0), 20_000, 20_000
    places = (np.arange(5 * rows) // 5, random.integers(columns, size=5 * rows))
    x = sparse.csr_array((np.ones(5 * rows), places), (rows, columns))
    model = Model("y = sigmoid(dot(w, x) + b)", loss="logistic", penalty="1e-4*dot(w, w)")
    data = {"x": x, "y": x @ random.normal(size=columns) > 0}
    tracemalloc.start()
    fit = model.fit(data)
    fit.predict(data), fit.summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.converged and peak < 0.03 * 8 * rows * columns


@pytest.mark.parametrize(
    ("formula", "predictions"),
    [
        ("y = dot(a, g)", [10, 10, 20, 20]),
        ("y = dot(a, g)*t", [6, 12, 12, 24]),
        ("y = dot(a, g) + dot(c, q)", [10, 10, 20, 20]),
        ("y = c*exp(dot(a, g))", [10, 10, 20, 20]),
        ("z = dot(a, g); y = z + b", [10, 10, 20, 20]),
    ],
)
def test_a_level_is_dropped_only_if_another_term_absorbs_it(formula, predictions):
    data = {"g": list("AABB"), "q": list("uvuv"), "t": [1, 2, 1, 2], "y": [10, 10, 20, 20]}
    np.testing.assert_allclose(Model(formula).fit(data).predict(data), predictions)


def test_a_global_fit_shares_a_rate_between_runs():
    t, run = np.tile(np.linspace(0, 5, 10), 3), np.repeat([1, 2, 3], 10)
    data = {"t": t, "run": run, "y": np.array([0, 4, 1, 7])[run] * np.exp(-0.6 * t)}
    fit = Model("y = dot(a, run)*exp(-k*t)").fit(data, categorical=["run"])
    np.testing.assert_allclose([*fit.params["a"], fit.params["k"]], [4, 1, 7, 0.6])


@pytest.mark.parametrize("names", [("01", "02", "10"), ("1.1", "1.2", "2.1"), ("01", "1", "2")])
@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
def test_labels_that_are_text_stay_text(names, container):
    labels, x = [names[k] for k in (0, 0, 1, 1, 2, 2)], np.eye(3).repeat(2, axis=0)
    model = Model("y = softmax(dot(W, x))", loss="cross_entropy", penalty="0.01*sum(W^2)")
    fit = model.fit({"x": x, "y": container(labels)})
    assert fit.classes == list(names)
    assert list(fit.classify({"x": x})) == labels


def test_a_matrix_target_is_pointed_to_sizes():
    data = {"x": np.eye(3), "y": np.eye(3)[:, :2]}
    with pytest.raises(SymgdError, match=r"sizes=\{'y': 2\}"):
        Model("y = dot(W, x)").fit(data)
    assert Model("y = dot(W, x)", sizes={"y": 2}).fit(data).params["W"].shape == (2, 3)


def test_the_advised_penalty_holds_every_layer():
    model = Model("a = tanh(dot(W1, x) + b1); y = dot(w2, a) + b2", sizes={"a": 3})
    fit = model.fit({"x": np.eye(4), "y": [1, 5, 2, 7]}, epochs=2)
    assert "0.001*sum(W1^2) + 0.001*sum(w2^2)." in fit.message


@pytest.mark.parametrize("penalty", ["sum(max(0, W^2 - 1)^2)", "sum(relu(-W)^2) + sum(W^4)/99"])
def test_a_penalty_that_is_flat_in_places_still_decides_the_shift(penalty):
    x, y = load_iris(return_X_y=True)
    model = Model(SOFTMAX, loss="cross_entropy", penalty=penalty)
    fit, bound = model.fit({"x": x, "y": y}), model.bind({"x": x, "y": y})
    theta = np.hstack([np.ravel(value) for value in fit.params.values()])
    assert fit.converged and bound.loss(theta) == pytest.approx(fit.loss)
    assert abs(bound.gradient(theta)).max() < 1e-6


@pytest.mark.parametrize(
    ("term", "unit"),
    [("y*log(h) + (1 - y)*log1p(-h)", 1), ("y*log2(h) + (1 - y)*log2(1 - h)", np.log(2))],
)
def test_a_log_loss_is_stable_in_any_spelling(term, unit):
    bound = Model("y = sigmoid(w*x)", loss=f"-mean({term})").bind({"x": [1, -1], "y": [0, 0]})
    assert bound.loss([800.0]) == pytest.approx(400 / unit)


def test_fitted_code_reads_levels_as_the_fit_does():
    data = {"a  city": ["New  York", "Ko\u0308ln", "Le\xa0Mans"] * 2, "y": [1, 2, 4, 1, 2, 4]}
    module = {}
    exec(Model("y = dot(w, x) + b").fit(data).code(), module)
    assert module["predict"](data) == pytest.approx(data["y"])
    data = {"run": ["01", "02"] * 2, "y": [1, 2] * 2}
    exec(Model("y = dot(a, run)").fit(data, categorical=["run"]).code(), module)
    assert module["predict"](data) == pytest.approx(data["y"])


def test_a_penalty_of_weight_zero_is_none():
    data = {"x": [0, 1, 2, 3, 4, 5, 6, 7], "y": [0, 1, 0, 2, 1, 2, 0, 2]}
    options = {"penalty": "lam*sum(W^2) + lam*dot(b, b)", "constants": {"lam": 0}}
    fits = [Model(SOFTMAX, loss="cross_entropy", **more).fit(data) for more in (options, {})]
    assert fits[0].params["W"] == pytest.approx(fits[1].params["W"])
    assert fits[0].stderr["W"] == pytest.approx(fits[1].stderr["W"])


@pytest.mark.parametrize(
    ("formula", "loss"), [(SOFTMAX, "cross_entropy"), ("y = dot(w, x)", "hinge")]
)
def test_rows_of_probabilities_must_add_up_to_one(formula, loss):
    with pytest.raises(SymgdError, match=r"row 2.*add up to 1"):
        Model(formula, loss=loss).fit({"x": [1, 2], "y": [[0, 1], [1, 1]]})


def test_a_ridge_shares_a_repeated_column_under_a_kinked_loss():
    x = np.repeat([[-2.0], [-1], [1], [2]], 2, axis=1)
    model = Model("y = dot(w, x)", loss="hinge", penalty="0.01*dot(w, w)")
    assert model.fit({"x": x, "y": [-1, -1, 1, 1]}).params["w"] == pytest.approx([0.5, 0.5])
