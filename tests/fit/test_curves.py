"""Everyday curves, fitted with no start. SciPy, started at the truth, gives the answers."""

import re

import numpy as np
import pytest
from scipy.optimize import least_squares

from symgd import Model

BOLTZMANN, CHARGE, PLANCK, LIGHT = 1.380649e-23, 1.602176634e-19, 6.62607015e-34, 299792458.0
SI = {"kB": BOLTZMANN, "q": CHARGE, "hP": PLANCK, "c0": LIGHT}
TEN = np.linspace(0, 10, 200)
YEARS = np.arange(1990.0, 2023)
KELVIN = np.linspace(280, 360, 15)
SCATTERED = np.sort(np.random.default_rng(0).uniform(0, 50, 300))

# Each is a formula, the x values, the same curve in NumPy, and its true parameters in order.
CURVES = {
    "period": (
        "a*sin(2*pi*x/p + c)",
        SCATTERED,
        lambda x, a, p, c: a * np.sin(2 * np.pi * x / p + c),
        [3, 0.7, 0.5],
    ),
    "hertz": (
        "a*sin(2*pi*f*x) + b*cos(2*pi*f*x)",
        np.arange(5000) * 1e-6,
        lambda x, a, f, b: a * np.sin(2 * np.pi * f * x) + b * np.cos(2 * np.pi * f * x),
        [1, 310e3, 2],
    ),
    "damped": (
        "a*exp(-k*x)*cos(w*x + c)",
        TEN,
        lambda x, a, k, w, c: a * np.exp(-k * x) * np.cos(w * x + c),
        [5, 0.6, 23, 0.4],
    ),
    "seasons on a trend": (
        "a*sin(w*x + c) + b*x + d",
        np.arange(2000, 2020, 1 / 12),
        lambda x, a, w, c, b, d: a * np.sin(w * x + c) + b * x + d,
        [3, 2 * np.pi, 1, 2, -3600],
    ),
    "two tones": (
        "a*sin(w*x + c) + b*sin(k*x + d)",
        TEN,
        lambda x, a, w, c, b, k, d: a * np.sin(w * x + c) + b * np.sin(k * x + d),
        [2, 9, 1, 1, 31, -1],
    ),
    "decay on years": (
        "a*exp(-k*x)",
        YEARS[-12:],
        lambda x, a, k: np.exp(a - k * x),
        [610, 0.3],
    ),
    "growth on a base": (
        "a*exp(k*x) + b",
        YEARS,
        lambda x, a, k, b: np.exp(a + k * x) + b,
        [-238, 0.12, 30],
    ),
    "compound": ("a*r^x", YEARS, lambda x, a, r: np.exp(a + np.log(r) * x), [-130, 1.07]),
    "logistic": (
        "a/(1 + exp(-k*(x - c)))",
        YEARS,
        lambda x, a, k, c: a / (1 + np.exp(-k * (x - c))),
        [900, 0.4, 2009],
    ),
    "logistic, as a line": (
        "a/(1 + exp(-(k*x + b)))",
        YEARS,
        lambda x, a, k, b: a / (1 + np.exp(-k * x - b)),
        [900, 0.4, -804],
    ),
    "logistic, with a factor": (
        "a/(1 + b*exp(-k*x))",
        YEARS,
        lambda x, a, b, k: a / (1 + np.exp(b - k * x)),
        [900, 402, 0.2],
    ),
    "far peak": (
        "a*exp(-(x - c)^2/(2*s^2)) + b",
        np.linspace(656_000, 657_000, 400),
        lambda x, a, c, s, b: a * np.exp(-((x - c) ** 2) / (2 * s**2)) + b,
        [40, 656_281, 6, 10],
    ),
    "far Lorentzian": (
        "a/(1 + ((x - c)/g)^2)",
        np.linspace(9.19e9, 9.2e9, 300),
        lambda x, a, c, g: a / (1 + ((x - c) / g) ** 2),
        [1e-6, 9.1926e9, 1e5],
    ),
    "Arrhenius": (
        "a*exp(-b/(8.314*x))",
        KELVIN,
        lambda x, a, b: np.exp(a - b / (8.314 * x)),
        [30, 9e4],
    ),
    "Arrhenius in joules": (
        "a*exp(-b/(kB*x))",
        KELVIN,
        lambda x, a, b: np.exp(a - b / (BOLTZMANN * x)),
        [20, 8e-20],
    ),
    "diode": (
        "a*(exp(q*x/(b*kB*300)) - 1)",
        np.linspace(0.3, 0.7, 20),
        lambda x, a, b: np.exp(a) * np.expm1(CHARGE * x / (b * BOLTZMANN * 300)),
        [-25, 1.6],
    ),
    "Planck": (
        "a/x^5/(exp(hP*c0/(x*kB*b)) - 1)",
        np.linspace(2e-7, 3e-6, 40),
        lambda x, a, b: a / x**5 / np.expm1(PLANCK * LIGHT / (x * BOLTZMANN * b)),
        [1.2e-16, 5800],
    ),
    "Fermi": (
        "a/(exp((q*x - c)/(kB*b)) + 1)",
        np.linspace(4.5, 5.5, 50),
        lambda x, a, c, b: a / (np.exp((CHARGE * x - c) / (BOLTZMANN * b)) + 1),
        [3, 8e-19, 700],
    ),
    "line in joules": (
        "a*exp(-(hP*x - c)^2/(2*s^2))",
        np.linspace(4e14, 6e14, 80),
        lambda x, a, c, s: a * np.exp(-((PLANCK * x - c) ** 2) / (2 * s**2)),
        [7, 3.4e-19, 1e-20],
    ),
}


@pytest.mark.parametrize("name", CURVES)
def test_no_start_is_needed(name):
    formula, x, curve, truth = CURVES[name]
    clean = curve(x, *truth)
    size = clean.std()
    y = clean + 0.02 * size * np.random.default_rng(1).normal(size=len(x))
    best = least_squares(
        lambda u: (curve(x, *u * truth) - y) / size, np.ones(len(truth)), method="lm"
    )
    constants = {key: value for key, value in SI.items() if key in formula}
    params = [letter for letter in "abcdfgkprsw" if letter in re.findall(r"\w+", formula)]
    fit = Model(f"y = {formula}", params=params, constants=constants).fit({"x": x, "y": y})
    assert fit.converged
    assert fit.loss / size**2 == pytest.approx(np.mean(best.fun**2), rel=1e-5)


@pytest.mark.parametrize("w", [0.4, 3, 8, 12, 15, 33.3, 61])
def test_one_sine_up_to_the_sampling_limit(w):
    fit = Model("y = a*sin(w*x + c) + b").fit({"x": TEN, "y": 2 * np.sin(w * TEN + 1) + 1})
    assert fit.params == pytest.approx({"a": 2, "w": w, "c": 1, "b": 1})


@pytest.mark.parametrize("w", [1e-4, 2.9])
def test_one_sine_in_many_rows(w):
    x = np.arange(200_000.0)
    fit = Model("y = a*sin(w*x + c)").fit({"x": x, "y": np.sin(w * x + 1)})
    assert fit.params["w"] == pytest.approx(w)


def test_a_bounded_frequency():
    x = np.arange(50.0)
    fit = Model("y = a*sin(w*x)").fit({"x": x, "y": np.sin(0.9 * x)}, bounds={"w": (0.5, 3)})
    assert fit.params["w"] == pytest.approx(0.9)


def test_growth_against_calendar_years():
    x, y = np.arange(2015.0, 2023), np.array([120, 151, 186, 240, 295, 371, 470, 583])
    fit = Model("y = a*exp(k*x)").fit({"x": x, "y": y})
    best = least_squares(lambda u: u[0] * np.exp(u[1] * (x - 2015)) - y, [120, 0.2], xtol=1e-14)
    assert (fit.params["k"], fit.loss) == pytest.approx((best.x[1], np.mean(best.fun**2)))


def test_a_robust_curve_ignores_a_wild_row():
    x = np.linspace(0, 5, 21)
    y = np.where(x == 3, 1e7, 8 * np.exp(-0.7 * x))
    fit = Model("y = a*exp(-k*x)", loss="mae").fit({"x": x, "y": y})
    assert fit.params == pytest.approx({"a": 8, "k": 0.7}, rel=1e-6)


@pytest.mark.parametrize("centres", [(450, 550, 640), (690, 410, 500, 505)])
def test_a_global_fit_finds_each_run_its_own_peak(centres):
    x, runs = np.tile(np.linspace(380, 720, 80), len(centres)), np.arange(len(centres)).repeat(80)
    y = (2 + runs) * np.exp(-((x - np.take(centres, runs)) ** 2) / 200) + 0.5
    y += np.random.default_rng(0).normal(0, 0.1, len(x))
    model = Model("y = dot(a, run)*exp(-(x - dot(m, run))^2/(2*w^2)) + c")
    fit = model.fit({"x": x, "run": runs, "y": y}, categorical=["run"])
    assert fit.params["m"] == pytest.approx(centres, abs=1)
