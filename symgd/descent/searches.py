"""How far to go along a Newton step."""

from __future__ import annotations

import math

import numpy as np

from symgd.descent.curvature import Curvature
from symgd.descent.objective import Objective, Point
from symgd.descent.rows import Array

_SUFFICIENT_DECREASE = 1e-4


class LineSearch:
    """Shortens the step until the loss falls. For a linear core, whose curvature is trustworthy."""

    def __init__(self, objective: Objective):
        self.objective = objective
        self.secant_weight = 1.0  # see RowModel.shape

    def advance(
        self, point: Point, curvature: Curvature, target: Array, decrement: float
    ) -> Point | None:
        length = 1.0
        while length > 1e-30:
            theta = target if length == 1 else point.theta + length * (target - point.theta)
            trial = self.objective.evaluate(theta)
            rise = trial.loss - point.loss if trial.is_finite else math.inf
            if rise < -_SUFFICIENT_DECREASE * length * decrement:
                self.secant_weight = min(
                    1.0, max(1e-12, self.secant_weight * (0.1 if length == 1 else 2))
                )
                return trial
            if length * decrement < self.objective.resolution(point, curvature)[0]:
                break
            # The lowest point of the parabola through what is known, within limits.
            length *= min(
                0.5, max(0.1, length * decrement / (2 * (rise + length * decrement) or 1))
            )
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
        self, point: Point, curvature: Curvature, target: Array, decrement: float
    ) -> Point | None:
        objective, growth = self.objective, 2.0
        projects = objective.is_squared and self.plain_steps <= 0
        self.plain_steps -= 1
        # A parameter that was once sensitive stays damped for a while, or it would leap away.
        self.weights = np.maximum(self.weights / 4, curvature.diagonal)
        weights = self.weights * objective.nonlinear if projects else self.weights  # type: ignore[operator]
        resolution = objective.resolution(point, curvature)[0]
        if decrement < 1e6 * resolution:
            # A damped step would gain too little to be seen.
            self.strength = min(self.strength, 1e-12)
        while self.strength < 1e40:
            damping = self.strength * weights
            theta, decrement = objective.region.newton(
                curvature, point.theta, point.gradient, damping
            )
            trial = objective.evaluate(theta)
            if projects and trial.is_finite:
                trial = projected(objective, trial)
            step = theta - point.theta
            promised = decrement - step @ curvature.times(step) / 2
            gain = (point.loss - trial.loss) / promised if trial.is_finite and promised > 0 else -1
            if gain > _SUFFICIENT_DECREASE:
                self.strength = max(
                    1e-30, self.strength * max(0.1, 1 - (2 * min(gain, 1) - 1) ** 3)
                )
                self.secant_weight = min(
                    1.0, max(1e-12, self.secant_weight * (0.1 if gain > 0.5 else 2))
                )
                return trial
            if decrement < resolution:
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
