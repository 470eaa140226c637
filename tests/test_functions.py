"""Each row of the table of functions: its value, its slope and its code, against SciPy."""

import inspect
import re

import numpy as np
import pytest
from scipy import special

import symgd
from symgd import Model
from symgd.language.functions import FUNCTIONS

PEERS = {
    "ln": np.log,
    "relu": lambda u: np.maximum(u, 0),
    "sigmoid": special.expit,
    "softplus": lambda u: np.logaddexp(0, u),
    "normal_cdf": special.ndtr,
    "factorial": lambda u: special.gamma(u + 1),
}
X = np.array([0.2, 0.5, 0.9])


def generated(model):
    exec(model.code(), module := {})
    return module


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"max", "min"}))
def test_value_and_slope(name):
    peer = PEERS.get(name) or getattr(np, name, None) or getattr(special, name)
    model, data = Model(f"y = {name}(w*x)", loss="sum(h)"), {"x": X, "y": 0 * X}
    value, slope = peer(0.8 * X).sum(), (peer(0.800001 * X) - peer(0.799999 * X)).sum() / 2e-6
    module, bound = generated(model), model.bind(data)
    assert [bound.loss([0.8]), module["loss"](0.8, **data)] == pytest.approx([value] * 2)
    found = [*bound.gradient([0.8]), *module["gradient"](0.8, **data)]
    exact = symgd.derive(f"{name}(w*x)").gradient["w"]
    found.append(sum(float(exact.subs({"w": 0.8, "x": x})) for x in X))
    assert found == pytest.approx([slope] * 3, abs=1e-8)
    assert "scipy" not in model.code() and not re.search(r"\\text\{[^}]*_", model.derive().latex())


def test_probit_is_finite_in_the_far_tails():
    model, z = Model("y = normal_cdf(w*x)", loss="logistic"), np.array([-300, -31, -29, 0, 40.0])
    data = {"x": z, "y": np.ones(5)}
    hazard = np.exp(-(z**2) / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
    expected = [-special.log_ndtr(z).mean(), -(hazard * z).mean()]
    module, bound = generated(model), model.bind(data)
    assert [module["loss"](1, **data), *module["gradient"](1, **data)] == pytest.approx(expected)
    assert [bound.loss([1]), *bound.gradient([1])] == pytest.approx(expected)


def test_a_huge_factorial_is_refused_at_once():
    with pytest.raises(symgd.SymgdError, match="finite"):
        Model("y = w*x + factorial(9^9)")


def test_the_functions_that_run_are_lambdified_and_hold_no_users_text():
    function = Model("y = w*exp(k*`import os`)").bind({"import os": X, "y": X}).data.model.functions
    assert function.loss_and_slopes.__doc__.startswith("Created with lambdify")
    assert "import" not in inspect.getsource(function.loss_and_slopes)
