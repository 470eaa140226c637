"""Move a point's parameters to where a loss is stationary, by Newton's method."""

from __future__ import annotations

import numpy as np

from symgd.check.evaluate.evaluator import PRECISION, Evaluator, Frame, along
from symgd.check.evaluate.functions import Array
from symgd.check.evaluate.points import Point
from symgd.check.limits import MAX_PARAMETERS
from symgd.check.shapes.terms import Binder, Tensor, Term

_MOST_STEPS = 16
_NEAR = 1e-5  # a slope at which full steps are safe
_SINGULAR = 1e-5  # a relative curvature that is taken for none
_FLAT = 1e-9  # a slope that rounding alone can give
_HALVINGS = 0.5 ** np.arange(8)
_SLOPE_STEP, _CURVATURE_STEP = 1e-5, 1e-3
_CONVERGED = 1e-4  # the relative length of the last step
_FAR = 300  # a parameter this large is running off to infinity


class Surface:
    """A loss as a function of one flat vector of parameters."""

    def __init__(self, loss: Term, free: list[Binder], parameters: list[Tensor], point: Point):
        self.loss, self.free, self.parameters, self.point = loss, free, parameters, point
        self.ends = np.cumsum([point.inputs[tensor].size for tensor in parameters])
        self.unit = np.eye(self.ends[-1])

    def values(self, offsets: Array) -> Array:
        """The loss at the point plus each row of `offsets`, summed over any free indices."""
        parts = np.split(offsets, self.ends[:-1], axis=1)
        shifts = {t: part[:, None, None, :] for t, part in zip(self.parameters, parts, strict=True)}
        evaluator = Evaluator(self.point, PRECISION[1]).shifted(shifts, 1)
        value = evaluator.value(self.loss, evaluator.bind(self.free, Frame({}, 1)))
        value = value * along(np.ones(len(offsets)), 0)
        return np.moveaxis(value, -3, 0).reshape(len(offsets), -1).sum(axis=1)

    def slopes(self, offsets: Array) -> Array:
        steps = _SLOPE_STEP * np.concatenate([self.unit, -self.unit])
        around = self.values((offsets[:, None] + steps).reshape(-1, len(self.unit)))
        ahead, behind = np.split(around.reshape(len(offsets), -1), 2, axis=1)
        return (ahead - behind) / (2 * _SLOPE_STEP)

    def curvature(self) -> Array:
        slopes = self.slopes(_CURVATURE_STEP * np.concatenate([self.unit, -self.unit]))
        ahead, behind = np.split(slopes, 2)
        return (ahead - behind) / (2 * _CURVATURE_STEP)

    def move(self, step: Array) -> None:
        for tensor, part in zip(self.parameters, np.split(step, self.ends[:-1]), strict=True):
            self.point.inputs[tensor] = self.point.inputs[tensor] + part

    def find_optimum(self) -> bool:
        """A minimum, or a maximum if the loss mostly curves down at the start."""
        if len(self.unit) > MAX_PARAMETERS:
            return False
        sign = 0.0
        for _ in range(_MOST_STEPS):
            slope = self.slopes(0 * self.unit[:1])[0]
            size = max(abs(self.point.inputs[tensor]).max() for tensor in self.parameters)
            if abs(slope).max() < _FLAT or size > _FAR:
                return size < _FAR
            curvature = self.curvature()
            if not np.isfinite(curvature).all() or not np.isfinite(slope).all():
                return False
            sign = sign or np.sign(np.trace(curvature))
            bends, directions = np.linalg.eigh(curvature)
            bends = np.maximum(abs(bends), _SINGULAR * max(abs(bends).max(), 1))
            step = -sign * directions @ (directions.T @ slope / bends)
            if abs(slope).max() < _NEAR:  # the loss is too flat here for a line search
                self.move(step)
                if abs(step).max() < _CONVERGED * (1 + size):
                    return True
                continue
            values = sign * self.values(np.append(_HALVINGS, 0)[:, None] * step)
            better = np.flatnonzero(values[:-1] < values[-1])
            if not better.size:
                return False
            self.move(_HALVINGS[better[0]] * step)
        return False
