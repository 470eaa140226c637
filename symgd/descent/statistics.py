"""Standard errors and R² at a solution."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symgd.descent.curvature import DenseCurvature
from symgd.descent.objective import Data, Objective
from symgd.descent.rows import Array


class Statistics(NamedTuple):
    errors: Array | None = None  # NaN for a parameter that is fixed, at a bound or collinear
    freedom: float | None = None  # for Student's t; None where the normal distribution applies
    r_squared: float | None = None


def statistics(
    objective: Objective, theta: Array, is_likelihood: bool, is_optimal: bool
) -> Statistics:
    """Standard errors are the usual asymptotic ones, and need a minimum with no penalty."""
    data = objective.data
    assert data is not None
    is_least_squares = objective.is_squared and data.model.functions.depends_on_residual
    if not (is_least_squares or is_likelihood):
        return Statistics()
    basis = objective.least_squares() if is_least_squares else objective
    point = basis.evaluate(theta)
    r_squared = _r_squared(data, point.loss) if is_least_squares else None
    if not is_optimal or objective.penalty.pieces or objective.region.l1.any():
        return Statistics(r_squared=r_squared)
    curvature, free = basis.curvature(point), objective.region.free(theta)
    if not isinstance(curvature, DenseCurvature):
        return Statistics(r_squared=r_squared)
    whitener = curvature.whitener(free)
    freedom = data.count - whitener.shape[1]
    if is_least_squares and freedom <= 0:
        return Statistics(r_squared=r_squared)
    variance = 2 * point.loss / freedom if is_least_squares else 1 / data.count
    errors = np.linalg.norm(whitener, axis=1) * np.sqrt(variance)
    errors[curvature.tangled(free)] = np.nan
    if free is not None:
        errors[~free] = np.nan
    return Statistics(errors, freedom if is_least_squares else None, r_squared)


def _r_squared(data: Data, mean_square: float) -> float | None:
    mean = data.target_moment(0, 1)
    variance = data.target_moment(mean, 2)
    return 1 - mean_square / variance if variance > (1e-15 * mean) ** 2 else None
