"""Intervals and p-values for parameters, and bands for predictions by the delta method."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from scipy import special

from symgd.descent.gram import output_variances
from symgd.descent.rows import Array, Rows
from symgd.errors import SymgdError
from symgd.fitting.compiled import CompiledModel
from symgd.fitting.statistics import Statistics
from symgd.tables import Layout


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
    model, link = compiled.arranged(layout).model, compiled.band_link
    if link.is_of_prediction:
        model = model._replace(functions=model.functions.least_squares)
    centre, variance = output_variances(model, theta, statistics.root, rows)
    if is_for_new:
        assert statistics.scatter is not None
        noise = statistics.scatter[:, None] if variance.ndim == 2 else statistics.scatter
        variance = variance + noise / (1.0 if rows.weights is None else rows.weights)
    margin = multiplier(statistics, level) * np.sqrt(variance)
    return np.stack([link.end(centre, side * margin)[0].T for side in (-1, 1)], axis=-1)
