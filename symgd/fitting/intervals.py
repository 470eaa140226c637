"""Intervals and p-values for parameters, and bands for predictions by the delta method."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy import special

from symgd.calculus.stable import nan_as_zero
from symgd.codegen.lambdified import lambdify
from symgd.descent.gram import output_variances
from symgd.descent.rows import Array, Rows
from symgd.errors import SymgdError
from symgd.fitting.compiled import CompiledModel
from symgd.fitting.statistics import Statistics
from symgd.tables import Layout

_CENTRE, _MARGIN = sympy.symbols("centre margin", cls=sympy.Dummy)


class _Link(NamedTuple):
    """`end(centre, margin)` is one end of a band around the core, or else around the prediction."""

    end: Callable[..., tuple[Any, ...]]
    is_of_prediction: bool


def multiplier(statistics: Statistics, level: Any) -> float:
    """How many standard errors each side of an interval is."""
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise SymgdError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(special.stdtrit(statistics.freedom or math.inf, (1 + float(level)) / 2))


def p_values(statistics: Statistics, theta: Array) -> Array:
    """Two-sided, against a true value of zero."""
    assert statistics.errors is not None
    with np.errstate(all="ignore"):
        distances = -np.abs(theta / statistics.errors)
    if statistics.freedom is None:
        return 2 * special.ndtr(distances)  # type: ignore[no-any-return]
    return 2 * special.stdtr(statistics.freedom, distances)  # type: ignore[no-any-return]


def band(
    compiled: CompiledModel,
    layout: Layout,
    theta: Array,
    statistics: Statistics,
    level: float,
    is_for_new: bool,
    rows: Rows,
) -> Array:
    """The lower and upper ends, stacked on a last axis."""
    assert statistics.root is not None
    model, link = compiled.arranged(layout).model, _link_of(compiled)
    if link.is_of_prediction:
        model = model._replace(functions=model.functions.least_squares)
    centre, variance = output_variances(model, theta, statistics.root, rows)
    if is_for_new:
        assert statistics.scatter is not None
        noise = statistics.scatter[:, None] if variance.ndim == 2 else statistics.scatter
        variance = variance + noise / (1.0 if rows.weights is None else rows.weights)
    margin = multiplier(statistics, level) * np.sqrt(variance)
    return np.stack([link.end(centre, side * margin)[0].T for side in (-1, 1)], axis=-1)


def _link_of(compiled: CompiledModel) -> _Link:
    """A band goes through the link, or one that suits the loss, to stay within range."""
    objective, centre, margin = compiled.objective, _CENTRE, _MARGIN
    end = centre + margin
    if objective.has_link and not compiled.spec.is_softmax:
        end = objective.link.xreplace({objective.core: end})
        return _Link(lambdify([centre, margin], [end]), False)
    if compiled.coding in ("one-hot", "binary"):
        spread = sympy.exp(-nan_as_zero(margin / (centre * (1 - centre))))
        end = centre / (centre + (1 - centre) * spread)
    elif compiled.loss.conditions:
        end = centre * sympy.exp(nan_as_zero(margin / centre))
    return _Link(lambdify([centre, margin], [end]), True)
