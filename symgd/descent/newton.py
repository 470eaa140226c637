"""Steps that use the derived curvature, for an objective with no kinks but the region's.

The optimality test is Newton's decrement, gᵀH⁻¹g: the fall in loss that the local model still
promises, compared with the loss itself. Neither depends on the units of a column or a parameter.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from functools import partial

import numpy as np

from symgd.descent.curvature import Curvature, SecantCurvature
from symgd.descent.loop import Reason, Stop
from symgd.descent.objective import Objective, Point
from symgd.descent.row_model import RowModel
from symgd.descent.rows import Array, Rows
from symgd.descent.searches import LineSearch

TOLERANCE = 1e-9
_CONVERGED = Stop(Reason.CONVERGED)


class _Curvatures:
    """Gives the curvature at each new point. A large convex job reuses one while it serves well."""

    def __init__(self, objective: Objective):
        is_eligible = objective.region.is_open and objective.is_convex and not objective.has_kinks
        self.objective, self.price = objective, objective.curvature_price if is_eligible else 0
        self.secant: SecantCurvature | None = None
        self.age = 0

    def at(self, point: Point, secant_weight: float, last_decrement: float) -> Curvature:
        if not self.price:
            self.base = self.objective.curvature(point, secant_weight)
            return self.base
        if self.secant is not None:
            self.age += 1
            self.secant.learn(point.theta - self.last.theta, point.gradient - self.last.gradient)
            decrement = point.gradient @ self.secant.solve(point.gradient, None, None)
            is_slow = not decrement < 0.02 * last_decrement and self.age >= self.price / 2
            if not self.objective.is_quadratic and is_slow:
                self.secant = None
        if self.secant is None:
            self.base = self.objective.rough_curvature(point, secant_weight)
            self.secant, self.age = SecantCurvature(self.base), 0
        self.last: Point = point
        # An exact constant curvature needs no correction, and rounding would spoil one.
        return self.base if self.objective.is_quadratic else self.secant


def newton(
    objective: Objective, point: Point, tolerance: float, search: LineSearch
) -> Generator[Point, None, tuple[Point, Curvature, Stop]]:
    """Yields each new point but the last, which it returns with its curvature and the reason."""
    curvatures = _Curvatures(objective)
    point, stop = yield from _steps(objective, point, tolerance, search, curvatures)
    if stop.reason is Reason.STALLED and curvatures.age and not objective.is_quadratic:
        curvatures.price = 0
        point, stop = yield from _steps(objective, point, tolerance, search, curvatures)
    return point, curvatures.base, stop


def _steps(
    objective: Objective,
    point: Point,
    tolerance: float,
    search: LineSearch,
    curvatures: _Curvatures,
) -> Generator[Point, None, tuple[Point, Stop]]:
    start, previous = point, math.nan
    while True:
        curvature = curvatures.at(point, search.secant_weight, previous)
        resolution, floor = objective.resolution(point, curvature)
        if not math.isfinite(resolution):
            has_fallen = objective.data is None and point.loss < start.loss
            return point, Stop(Reason.RUNS_OFF if has_fallen else Reason.STALLED)
        target, decrement = objective.region.newton(curvature, point.theta, point.gradient)
        wanted = max(tolerance**2 * objective.noise_level(point.loss), floor)
        is_done = decrement <= wanted or 0.9 * previous <= decrement <= resolution
        # Convergence is linear here, so extrapolate the decrement.
        is_foreseen = (
            objective.is_quadratic and curvatures.price > 0 and decrement < 1e-8 * previous
        )
        if is_foreseen and decrement * decrement / previous <= wanted / 100:
            return Point(target, point.loss - decrement / 2, point.gradient), _CONVERGED
        step = target - point.theta
        if objective.data is None:
            # A function whose minimum is 0 has no size to compare with, but its variables have.
            reach = np.maximum(np.abs(point.theta), np.abs(point.theta - start.theta))
            if is_done and (growing := np.flatnonzero(np.abs(step) > 1e-2 * reach + 1e-9)).size:
                return point, Stop(Reason.RUNS_OFF, growing.tolist())
            is_spent = decrement <= tolerance * (start.loss - point.loss)
            is_done |= is_spent and bool(np.all(np.abs(step) <= tolerance * reach))
        elif not decrement < 0.05 * previous and _runs_off(objective, point, step, decrement):
            return point, Stop(Reason.RUNS_OFF)
        if is_done:
            if decrement <= resolution and objective.is_convex:
                return point._replace(theta=target), _CONVERGED
            last = objective.evaluate(target)
            return last if last.loss <= point.loss + resolution else point, _CONVERGED
        if point is not start:
            yield point
        trial: Point | None
        if decrement <= resolution:
            # The loss can no longer tell points apart, but the gradient can.
            trial = objective.evaluate(target)
            trial = trial if trial.is_finite and trial.loss <= point.loss + resolution else None
        else:
            trial = search.advance(point, curvature, target, decrement)
        if trial is None:
            is_lost_in_rounding = decrement <= 1000 * resolution
            return point, _CONVERGED if is_lost_in_rounding else Stop(Reason.STALLED)
        point, previous = trial, decrement


def _runs_off(objective: Objective, point: Point, step: Array, decrement: float) -> bool:
    """Whether the loss has stopped falling while the predictions still move: separated classes."""
    data = objective.data
    if data is None or data.model.functions.depends_on_residual or objective.is_squared:
        return False
    if decrement > 1e-11 * data.natural_loss:
        return False
    return bool(data.store.reduce(partial(_moving_rows, data.model, point.theta, step))[0])


def _moving_rows(model: RowModel, theta: Array, step: Array, rows: Rows) -> tuple[int]:
    moves = np.zeros(rows.length, bool)
    for value, change in zip(
        model.predictors(rows, theta), model.predictors(rows, step), strict=True
    ):
        # A bare parameter inside a nonlinear core has units of its own, so 1 would mean nothing.
        if np.ndim(value) or model.functions.predictors == 1:
            moves |= np.abs(change) > 3e-3 * (1 + np.abs(value))
    if model.functions.has_link:
        core, _, _, *slopes = model.apply(model.functions.local_shape, rows, theta)
        moves |= np.abs(model.change_in_core(rows, slopes, step)) > 3e-3 * (1 + np.abs(core))
    return (int(np.count_nonzero(moves if rows.weights is None else moves * rows.weights)),)
