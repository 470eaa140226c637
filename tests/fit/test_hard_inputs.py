"""Small inputs that other tools get wrong, and fits that must say that they failed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import symgd
from symgd import DivergenceError, Model, SymgdError, SymgdWarning

LINE = Model("y = w*x + b")
LOGISTIC = Model("y = sigmoid(w*x + b)", loss="logistic")
B = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}


@pytest.mark.parametrize(
    ("model", "x", "y", "theta", "loss", "gradient"),
    [
        (
            Model("y = dot(w, x) + b"),
            [[1, 2], [3, 1], [0, 4]],
            [4, 6, 5],
            [1, -1, 0.5],
            34.9167,
            [-10, -31, -11],
        ),
        (LINE, [1, 2, 3], [2, 4, 7], [2, 1], 2 / 3, [2, 4 / 3]),
        (Model("y = a*x^b"), [0, 1, 4, 9], [0, 2, 16, 54], [1, 1], 542.5, [-227, -478.209]),
        (Model("y = (k*x)^b"), [0, 4], [0, 1], [1, 0.5], 0.5, [1, 2 * np.log(4)]),
        (LOGISTIC, [-800, 40, 40], [0, 1, 0], [1, 0], 40 / 3, [40 / 3, 1 / 3]),
        (
            Model("y = 1/(1 + exp(-w*x - b))", loss="-mean(y*log(h) + (1 - y)*log(1 - h))"),
            [-800, 40, 40],
            [0, 1, 0],
            [1, 0],
            40 / 3,
            [40 / 3, 1 / 3],
        ),
        (
            Model("y = w*x", loss="mean(log(cosh(h - y)))"),
            [1000],
            [0],
            [1],
            1000 - np.log(2),
            [1000],
        ),
        (Model("y = a/(1 + (c/x)^b)"), [0, 1], [0, 0], [1, 1, 2], 0.125, [0.25, -0.25, 0]),
        (Model("y = a*exp(-b/x)"), [0, 1], [0, 0], [1, 0.5], 0.5 / np.e, [1 / np.e, -1 / np.e]),
        (Model("y = sqrt(max(0, x - c))"), [0, 5], [0, 1], [1], 0.5, [-0.25]),
        (Model("y = 1 - sigmoid(w*x)", loss="logistic"), [-40], [0], [1], 40, [40]),
        (Model("y = 1 - exp(-exp(w*x))", loss="logistic"), [4], [0], [1], np.e**4, [4 * np.e**4]),
        (Model("y = b"), [1, 2], [1, 5], [2], 5, [-2]),
    ],
)
def test_bound_functions(model, x, y, theta, loss, gradient):
    bound = model.bind({"x": x, "y": y})
    assert bound.loss(theta) == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(bound.gradient(theta), gradient, rtol=1e-5)
    np.testing.assert_allclose(bound.update(theta, 2), theta - 2 * np.array(gradient), rtol=1e-5)


@pytest.mark.parametrize("names", [("salary", "hair", "age"), ("薪资", "发量", "年龄")])
def test_columns_of_very_different_sizes(names):
    random = np.random.default_rng(0)
    x = random.normal([100_000, 30], [8000, 5], (50, 2))
    y = x @ [-0.05, 900] + random.normal(0, 500, 50)
    fit = Model("{} = w1*{} + w2*{}".format(*names)).fit(dict(zip(names, [y, *x.T], strict=True)))
    np.testing.assert_allclose(list(fit.params.values()), np.linalg.lstsq(x, y)[0], rtol=1e-9)


@pytest.mark.parametrize("start", [None, {"a": 1, "b": 1}, {"a": 0, "b": 0}, {"b": 3}])
def test_zero_base(start):
    fit = Model("y = a*x^b").fit({"x": [0, 1, 4, 9], "y": [0, 2, 16, 54]}, start=start)
    assert fit.params == pytest.approx({"a": 2, "b": 1.5}, rel=1e-9)


def test_bounds():
    inside = LINE.fit(B, bounds={"w": (1.2, 2.2)}, start={"w": 1.7})
    assert inside.params == pytest.approx({"w": 1.99, "b": 1.05})
    against = LINE.fit(B, bounds={"w": (0, 1.5)}, start={"w": 1})
    assert against.params == pytest.approx({"w": 1.5, "b": 2.52})
    assert "w is at its upper bound 1.5" in against.message
    assert against.stderr["w"] is None


@pytest.mark.parametrize("method", ["auto", "batch", "sgd", "adam"])
def test_fixed_and_bounded_in_every_method(method):
    held = LINE.fit(B, fixed={"b": 2}, method=method)
    assert held.params == {"w": pytest.approx(95.2 / 55, rel=1e-2), "b": 2}
    assert LINE.fit(B, bounds={"w": (0, 1.5)}, method=method).loss == pytest.approx(
        0.5016, rel=1e-3
    )


def test_column_vector_target():
    fit = LINE.fit({"x": B["x"], "y": np.reshape(B["y"], (5, 1))})
    assert (*fit.params.values(), fit.loss) == pytest.approx((1.99, 1.05, 0.0214))


def test_unscaled_sgd():
    x = np.array([800, 1200, 1500, 2000, 2600])
    fit = LINE.fit({"x": x, "y": 0.15 * x + 40}, method="sgd")
    assert fit.params == pytest.approx({"w": 0.15, "b": 40}, rel=1e-4)


@pytest.mark.parametrize("method", ["auto", "batch", "sgd"])
@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        (LOGISTIC, [-2, -1, 1, 2], [0, 0, 1, 1]),
        (LOGISTIC, [-2e6, 0, 0, 2e6], [0, 0, 1, 1]),
        (LOGISTIC, [1, 2, 3], [1, 1, 1]),
        (Model("y = exp(w*x + b)", loss="poisson"), [0, 0, 1, 1], [0, 0, 3, 5]),
    ],
)
def test_no_finite_minimum(model, x, y, method):
    with pytest.warns(SymgdWarning, match="separate the classes"):
        fit = model.fit({"x": x, "y": y}, method=method)
    assert not fit.converged
    assert fit.stderr is None


def test_a_penalty_mends_separation():
    model = Model("y = sigmoid(w*x + b)", loss="logistic", penalty="0.1*w^2")
    fit = model.fit({"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]})
    assert fit.params == pytest.approx({"w": 1.10980, "b": 0}, abs=1e-5)


def test_a_saturated_start_still_converges():
    data = {"x": [1, 1, 1, 0, 0], "y": [1, 1, 0, 1, 0]}
    assert LOGISTIC.fit(data, start={"w": 900, "b": -300}).params == pytest.approx(
        {"w": np.log(2), "b": 0}
    )


def test_categories():
    fit = Model("y = dot(w, g) + b").fit({"g": list("AABBCC"), "y": [9, 11, 19, 21, 29, 31]})
    np.testing.assert_allclose(fit.predict({"g": list("ABC")}), [10, 20, 30])
    assert "w[g=C]" in fit.summary()
    assert "compared with g=A" in fit.summary()
    with pytest.raises(SymgdError, match=r"'g'.*'D'"):
        fit.predict({"g": ["D"]})


@pytest.mark.parametrize("loss", ["mse", "mae", "huber"])
def test_collinear_columns_are_named(loss):
    feet, age = np.array([1.0, 2, 4, 7, 9]), np.array([3.0, 1, 4, 1, 5])
    data = {"feet": feet, "metres": 0.3048 * feet, "age": age, "y": 2 * feet - age + 1}
    with pytest.warns(SymgdWarning, match=r"w1 \(of feet\) and w2 \(of metres\)"):
        fit = Model("y = w1*feet + w2*metres + w3*age + b", loss=loss).fit(data)
    assert fit.converged
    np.testing.assert_allclose(fit.predict(data), data["y"], atol=1e-7)


def test_a_flat_start_says_so():
    with pytest.warns(SymgdWarning, match="flat"):
        fit = Model("y = a*b*x").fit(B, learning_rate=0.01)
    assert not fit.converged


def test_zeros_are_left_when_they_are_a_saddle():
    t = np.linspace(0, 600, 30)
    fit = Model("y = a*(1 - exp(-k*t))").fit({"t": t, "y": 80 * (1 - np.exp(-0.007 * t))})
    assert fit.params == pytest.approx({"a": 80, "k": 0.007})


def test_a_nonlinear_model_with_no_minimum():
    with pytest.warns(SymgdWarning, match="Not converged"):
        assert not Model("y = a*exp(k*x) + c").fit({"x": range(9), "y": [0] * 8 + [1]}).converged


@pytest.mark.parametrize(
    ("model", "data", "says"),
    [
        (
            Model("y = w*log(x)"),
            {"x": [1, 0], "y": [1, 2]},
            r"log\(x\) is not a finite number at row 2",
        ),
        (Model("log(y) = w*x"), {"x": [1, 2], "y": [1, -2]}, r"log\(y\).*row 2"),
        (LOGISTIC, {"x": [1, 2], "y": [1, 2]}, "row 2.*0 and 1"),
        (Model("y = w*x", weights="v"), {"x": [1], "y": [1], "v": [-1]}, "negative at row 1"),
        (
            Model("y = dot(w, x)"),
            {"x": np.array([[1], [np.nan]]), "y": np.ones(2)},
            "missing.*row 2",
        ),
        (Model("y = w + log(x)"), {"x": [1, -1], "y": [1, 2]}, "row 2"),
        (
            Model("y = dot(w, p) + dot(w, q)"),
            {"p": [[1, 2]], "q": [[1]], "y": [1]},
            "own parameter",
        ),
    ],
)
def test_bad_data_names_its_row(model, data, says):
    with pytest.raises(SymgdError, match=says):
        model.fit(data)


def test_dropped_rows_are_counted():
    fit = LINE.fit({"x": [*B["x"], None], "y": [*B["y"], 3]}, missing="drop")
    assert fit.params["w"] == pytest.approx(1.99)
    assert "Dropped 1 row" in fit.message
    np.testing.assert_allclose(fit.predict({"x": [None, 1]}, missing="drop"), [np.nan, 3.04])


@given(
    seed=st.integers(0, 1000),
    powers=st.lists(st.integers(-9, 9), min_size=1, max_size=5),
    loss=st.sampled_from(["mse", "huber", "mae", "logistic", "poisson"]),
)
def test_units_and_order_do_not_change_predictions(seed, powers, loss):
    random, n = np.random.default_rng(seed), len(powers)
    x = random.normal(size=(121, n)) + random.normal(size=(121, 1)) + 3
    y = (
        random.integers(0, 2, 121)
        if loss == "logistic"
        else np.abs(x[:, 0] + random.normal(size=121))
    )
    link = {"logistic": "sigmoid", "poisson": "exp"}.get(loss, "")
    model = Model(f"y = {link}(dot(w, x) + b)", loss=loss)
    rows, changed = (
        random.permutation(121),
        (x * 10.0 ** np.array(powers))[:, random.permutation(n)],
    )
    np.testing.assert_allclose(
        model.fit({"x": changed[rows], "y": y[rows]}).predict({"x": changed}),
        model.fit({"x": x, "y": y}).predict({"x": x}),
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("formula", "start", "expected"),
    [
        ("x^2 + 2*x + 1", {"x": 10}, [-1]),
        ("(1 - x)^2 + 100*(y - x^2)^2", {"x": -1.2, "y": 1}, [1, 1]),
        ("x^4", {"x": 3}, [0]),
        ("x^4", None, [0]),
        ("(x - 1e9)^2 + 5", None, [1e9]),
        ("sin(x)", None, [-np.pi / 2]),
        ("abs(x - 2) + (y - x)^2", None, [2, 2]),
        ("x*log(x)", {"x": 3}, [np.exp(-1)]),
        ("(x^2 - 1)^2 + x^2*y^2", {"x": 0.1, "y": 1}, [1, 0]),
    ],
)
def test_minimize(formula, start, expected):
    fit = symgd.minimize(formula, start=start)
    assert fit.converged
    assert list(fit.params.values()) == pytest.approx(expected, abs=1e-6)


def test_descent_to_a_minimum_of_zero():
    fit = symgd.minimize("x^2 + 2*x + 1", start={"x": 10}, learning_rate=0.1)
    assert fit.converged
    np.testing.assert_allclose(fit.history.params["x"][:3], [10, 7.8, 6.04])
    assert fit.params["x"] == pytest.approx(-1, abs=1e-7)


def test_minimize_leaves_a_maximum():
    assert symgd.minimize("cos(x)", start={"x": 0}).loss == pytest.approx(-1)


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.1}, {"method": "momentum"}])
def test_ascent(options):
    fit = symgd.maximize("5 - (x - 3)^2", start={"x": 0}, **options)
    assert (fit.params["x"], fit.loss, fit.history.loss[0]) == pytest.approx((3, 5, -4), abs=1e-5)


@pytest.mark.parametrize(
    "formula", ["x", "x^3", "-x^2", "exp(-x)", "1 + exp(-x)", "x^2 - y^2", "-abs(x)"]
)
def test_a_function_with_no_minimum_is_never_a_success(formula):
    with pytest.raises((DivergenceError, SymgdWarning)):
        symgd.minimize(formula, start={"x": 1})
