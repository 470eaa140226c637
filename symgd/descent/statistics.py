"""Standard errors and R² at a solution."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from symgd.descent.curvature import DenseCurvature
from symgd.descent.objective import Data, Objective
from symgd.descent.row_model import RowModel
from symgd.descent.rows import Array, MappedStore, Rows
from symgd.errors import SymgdError


class Statistics(NamedTuple):
    errors: Array | None = None  # NaN for a parameter that is fixed, at a bound or collinear
    freedom: float | None = None  # for Student's t; None where the normal distribution applies
    r_squared: float | None = None


def statistics(
    objective: Objective, theta: Array, loss: float, is_likelihood: bool, is_optimal: bool
) -> Statistics:
    """Standard errors are the usual asymptotic ones, and need a minimum with no penalty."""
    data = objective.data
    assert data is not None
    is_least_squares = objective.is_squared and data.model.functions.depends_on_residual
    if not (is_least_squares or is_likelihood):
        return Statistics()
    point = objective.evaluate(theta)
    if not abs(point.loss - loss) <= 1e-6 * abs(loss) and not (
        abs(point.loss - loss) <= 1000 * objective.resolution(point, objective.curvature(point))[0]
    ):
        raise SymgdError(
            "The data has been changed since the fit, so its standard errors cannot be worked "
            "out. Fit again, and read .stderr or save before changing it."
        )
    if is_least_squares:
        basis = objective.least_squares()
        point = basis.evaluate(theta)
    else:
        # The expected information is the curvature with each target at its prediction.
        store = MappedStore(data.store, partial(_as_predicted, data.model, theta))
        basis = replace(objective, data=replace(data, store=store))
    r_squared = _r_squared(data, point.loss) if is_least_squares else None
    free = objective.region.free(theta)
    has_too_few_rows = data.store.length < (objective.size if free is None else free.sum())
    if not is_optimal or has_too_few_rows or objective.penalty.pieces or objective.region.l1.any():
        return Statistics(r_squared=r_squared)
    curvature = basis.curvature(point)
    if not isinstance(curvature, DenseCurvature):
        return Statistics(r_squared=r_squared)
    whitener = curvature.whitener(free)
    freedom = data.count - whitener.shape[1]
    if is_least_squares and freedom <= 0:
        return Statistics(r_squared=r_squared)
    variance = 2 * point.loss / freedom if is_least_squares else 1 / data.count
    errors = np.linalg.norm(whitener, axis=1) * np.sqrt(variance)
    errors[curvature.collinear(free)] = np.nan
    if free is not None:
        errors[~free] = np.nan
    return Statistics(errors, freedom if is_least_squares else None, r_squared)


def _as_predicted(model: RowModel, theta: Array, rows: Rows) -> Rows:
    (prediction,) = model.apply(model.functions.prediction, rows, theta)
    return rows._replace(columns=(*rows.columns[:-1], np.broadcast_to(prediction, rows.length)))


def _r_squared(data: Data, mean_square: float) -> float | None:
    mean = data.target_moment(0, 1)
    variance = data.target_moment(mean, 2)
    return 1 - mean_square / variance if variance > (1e-15 * mean) ** 2 else None
