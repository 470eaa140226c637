"""NIST's Statistical Reference Datasets, with default settings."""

import json

import numpy as np
import pytest

from symgd import Model

LINEAR = "Norris Pontius NoInt1 NoInt2 Filip Longley Wampler1 Wampler2 Wampler3 Wampler4 Wampler5"
NONLINEAR = (
    "Bennett5 BoxBOD Chwirut1 Chwirut2 DanWood ENSO Eckerle4 Gauss1 Gauss2 Gauss3 Hahn1 Kirby2 "
    "Lanczos1 Lanczos2 Lanczos3 MGH09 MGH10 MGH17 Misra1a Misra1b Misra1c Misra1d Nelson Rat42 "
    "Rat43 Roszman1 Thurber"
)


def digits(found, certified):
    worst = max(abs(found[name] / float(value) - 1) for name, value in certified.items())
    return -np.log10(max(worst, 1e-15))


def fitted(shared, name, start=None):
    certified = json.loads((shared / "nist/certified.json").read_text())[name]
    values = None if start is None else {k: float(v) for k, v in certified["starts"][start].items()}
    fit = Model(certified["hypothesis"]).fit(shared / f"nist/{name}.csv", start=values)
    assert fit.converged
    return fit, certified


def check_standard_errors(fit, certified, least):
    # Those of a perfect fit are zero.
    if float(certified["rss"]) > 0:
        assert digits(fit.stderr, certified["stderr"]) >= least


@pytest.mark.parametrize("name", LINEAR.split())
def test_linear(shared, name):
    fit, certified = fitted(shared, name)
    ceiling = json.loads((shared / "nist/ceiling.json").read_text())[name]
    assert digits(fit.params, certified["params"]) >= ceiling - 0.1
    check_standard_errors(fit, certified, 6)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NONLINEAR.split())
def test_nonlinear(shared, name, start):
    fit, certified = fitted(shared, name, start)
    assert digits(fit.params, certified["params"]) >= 8
    # Lanczos1's residuals are at rounding level.
    check_standard_errors(fit, certified, 3 if name == "Lanczos1" else 8)


@pytest.mark.parametrize("name", NONLINEAR.split())
def test_nonlinear_with_no_start(shared, name):
    fit, certified = fitted(shared, name)
    assert fit.loss * fit.record.rows == pytest.approx(float(certified["rss"]), rel=1e-6, abs=1e-20)
