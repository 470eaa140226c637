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

TOLERANCE = 1e-9
_SUFFICIENT_FALL = 1e-4


class LineSearch:
    """Shortens the step until the loss falls. For a linear core, whose curvature is trustworthy."""

    def __init__(self, objective: Objective):
        self.objective = objective
        self.caution = 1.0  # see RowModel.shape

    def advance(
        self, point: Point, curvature: Curvature, target: Array, fall: float
    ) -> Point | None:
        length = 1.0
        while length > 1e-30:
            theta = target if length == 1 else point.theta + length * (target - point.theta)
            trial = self.objective.evaluate(theta)
            rise = trial.loss - point.loss if trial.is_finite else math.inf
            if rise < -_SUFFICIENT_FALL * length * fall:
                self.caution = min(1.0, max(1e-12, self.caution * (0.1 if length == 1 else 2)))
                return trial
            if length * fall < self.objective.resolution(point, curvature)[0]:
                break
            # The lowest point of the parabola through what is known, within limits.
            length *= min(0.5, max(0.1, length * fall / (2 * (rise + length * fall) or 1)))
        return None


class Damping(LineSearch):
    """Levenberg and Marquardt's steps, for a nonlinear core.

    Under a squared loss, after `plain_steps`, the linear parameters are solved for exactly at every
    step (variable projection). That straightens the long curved valleys of exponential and power
    models, but it is bolder, so the first steps from a user's start are made without it.
    """

    def __init__(self, objective: Objective, plain_steps: int):
        super().__init__(objective)
        self.plain_steps, self.strength = plain_steps, 1e-3
        self.weights = np.zeros(objective.size)

    def advance(
        self, point: Point, curvature: Curvature, target: Array, fall: float
    ) -> Point | None:
        objective, growth = self.objective, 2.0
        projects, self.plain_steps = (
            objective.is_squared and self.plain_steps <= 0,
            self.plain_steps - 1,
        )
        # A parameter that was once sensitive stays damped for a while, or it would leap away.
        self.weights = np.maximum(self.weights / 4, curvature.diagonal)
        weights = self.weights * objective.nonlinear if projects else self.weights  # type: ignore[operator]
        resolution = objective.resolution(point, curvature)[0]
        if fall < 1e6 * resolution:
            # A damped step would gain too little to be seen.
            self.strength = min(self.strength, 1e-12)
        while self.strength < 1e40:
            damping = self.strength * weights
            theta, fall = objective.region.newton(curvature, point.theta, point.gradient, damping)
            trial = objective.evaluate(theta)
            if projects and trial.is_finite:
                trial = projected(objective, trial)
            step = theta - point.theta
            promised = fall - step @ curvature.times(step) / 2
            gain = (point.loss - trial.loss) / promised if trial.is_finite and promised > 0 else -1
            if gain > _SUFFICIENT_FALL:
                self.strength = max(
                    1e-30, self.strength * max(0.1, 1 - (2 * min(gain, 1) - 1) ** 3)
                )
                self.caution = min(1.0, max(1e-12, self.caution * (0.1 if gain > 0.5 else 2)))
                return trial
            if fall < resolution:
                break
            self.strength, growth = self.strength * growth, growth * 2
        return None


def projected(objective: Objective, point: Point) -> Point:
    """The point with its linear parameters at their best for its nonlinear ones."""
    assert objective.nonlinear is not None
    if objective.nonlinear.all():
        return point
    curvature = objective.curvature(point)
    if not np.isfinite(curvature.diagonal).all():
        return point
    region = objective.region.holding(objective.nonlinear, point.theta)
    better = objective.evaluate(region.newton(curvature, point.theta, point.gradient)[0])
    return better if better.is_finite and better.loss < point.loss else point


class _Curvatures:
    """Gives the curvature at each new point. A large convex job reuses one while it serves well."""

    def __init__(self, objective: Objective):
        is_eligible = objective.region.is_open and objective.is_convex and not objective.has_kinks
        self.objective, self.price = objective, objective.curvature_price if is_eligible else 0
        self.secant: SecantCurvature | None = None
        self.age = 0

    def at(self, point: Point, caution: float, last_fall: float) -> Curvature:
        if not self.price:
            self.base = self.objective.curvature(point, caution)
            return self.base
        if self.secant is not None:
            self.age += 1
            self.secant.learn(point.theta - self.last.theta, point.gradient - self.last.gradient)
            fall = point.gradient @ self.secant.solve(point.gradient, None, None)
            is_slow = not fall < 0.02 * last_fall and self.age >= self.price / 2
            if not self.objective.is_quadratic and is_slow:
                self.secant = None
        if self.secant is None:
            self.base = self.objective.rough_curvature(point, caution)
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
        curvature = curvatures.at(point, search.caution, previous)
        resolution, floor = objective.resolution(point, curvature)
        if not math.isfinite(resolution):
            return point, Stop(Reason.STALLED)
        target, fall = objective.region.newton(curvature, point.theta, point.gradient)
        wanted = max(tolerance**2 * objective.noise_level(point.loss), floor)
        is_done = fall <= wanted
        is_done |= fall <= resolution and fall >= 0.9 * previous
        # On a quadratic, each step shrinks the fall as the last did, so one need not wait to see.
        is_foreseen = objective.is_quadratic and curvatures.price > 0 and fall < 1e-8 * previous
        is_done |= is_foreseen and fall * fall / previous <= wanted / 100
        step = target - point.theta
        if objective.data is None:
            reach = np.maximum(np.abs(point.theta), np.abs(point.theta - start.theta))
            if is_done and (growing := np.flatnonzero(np.abs(step) > 1e-2 * reach + 1e-9)).size:
                return point, Stop(Reason.RUNS_OFF, growing.tolist())
            is_done |= bool(np.all(np.abs(step) <= tolerance * reach))
        elif not fall < 0.05 * previous and _runs_off(objective, point, step, fall):
            return point, Stop(Reason.RUNS_OFF)
        if is_done:
            if is_foreseen or (fall <= resolution and objective.is_convex):
                return Point(target, point.loss - is_foreseen * fall / 2, point.gradient), Stop(
                    Reason.CONVERGED
                )
            last = objective.evaluate(target)
            is_kept = last.loss <= point.loss + resolution
            return last if is_kept else point, Stop(Reason.CONVERGED)
        if point is not start:
            yield point
        trial: Point | None
        if fall <= resolution:
            # The loss can no longer tell points apart, but the gradient can.
            trial = objective.evaluate(target)
            trial = trial if trial.is_finite and trial.loss <= point.loss + resolution else None
        else:
            trial = search.advance(point, curvature, target, fall)
        if trial is None:
            is_lost_in_rounding = fall <= 1000 * resolution
            return (
                point,
                Stop(Reason.CONVERGED if is_lost_in_rounding else Reason.STALLED),
            )
        point, previous = trial, fall


def _runs_off(objective: Objective, point: Point, step: Array, fall: float) -> bool:
    """Whether the loss has stopped falling while the predictions still move: separated classes."""
    data = objective.data
    if data is None or data.model.functions.depends_on_residual or objective.is_squared:
        return False
    if fall > 1e-11 * abs(data.scale) * data.count:
        return False
    return bool(data.store.reduce(partial(_moving_rows, data.model, point.theta, step))[0])


def _moving_rows(model: RowModel, theta: Array, step: Array, rows: Rows) -> tuple[int]:
    core, _, _, *slopes = model.apply(model.functions.local_shape, rows, theta)
    moves = np.abs(model.change_in_core(rows, slopes, step)) > 3e-3 * (1 + np.abs(core))
    return (int(np.count_nonzero(moves if rows.weights is None else moves * rows.weights)),)
