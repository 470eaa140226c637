"""Distances from a minimum, in standard errors.

The size of the loss says nothing about how close is close: an offset or one outlier can make it
anything. The scatter of the rows' gradients depends on neither.
"""

from __future__ import annotations

import math

import numpy as np

from symgd.descent.curvature import Curvature, DenseCurvature
from symgd.descent.objective import EPSILON, Objective, Point
from symgd.descent.rows import Array

_SAMPLE_ROWS = 101  # enough for a median that is good to a quarter or so
_ROUNDING = 16 * EPSILON  # of the predictions, below which no descent can go
_PERFECT = 1e-13  # residuals below this share of the predictions are rounding error
_NEGLIGIBLE_TERM = 1e-12  # of the predictions: the parameter is zero but for rounding
# A perfect fit has no standard errors, so this share of its smallest term stands in for one.
_PERFECT_FIT_ERROR = 1e-5


class Uncertainty:
    """The Mahalanobis distance √(ΔᵀHΔ/φ), which bounds each parameter's error in standard errors.

    H is the curvature at the minimum and φ the dispersion. A loss with kinks has no curvature to
    speak of, so it takes that of least squares.
    """

    def __init__(self, objective: Objective, minimum: Point):
        self.theta = minimum.theta
        smooth = objective.least_squares() if objective.has_kinks else objective
        assert smooth.data is not None
        self._curvature = smooth.curvature(minimum, secant_weight=1.0)
        terms = np.abs(self.theta) * self._curvature.lengths
        size = float(np.linalg.norm(terms))
        rows = smooth.data.store.length
        self._error = math.sqrt(_dispersion(smooth, minimum, self._curvature))
        self._floor = _ROUNDING * size
        self.is_perfect = self._error * math.sqrt(rows) <= _PERFECT * size
        if self.is_perfect:
            smallest = terms[terms > _NEGLIGIBLE_TERM * size].min(initial=size)
            self._error = _PERFECT_FIT_ERROR * smallest
            self._floor = max(self._floor, _PERFECT_FIT_ERROR * self._error)

    def is_within(self, theta: Array, errors: float) -> bool:
        """Whether θ is no more than this many standard errors from the minimum."""
        step = theta - self.theta
        return self._curvature.norm(step) <= max(errors * self._error, self._floor)


def _dispersion(objective: Objective, minimum: Point, curvature: Curvature) -> float:
    """The φ of Cov θ ≈ φ·H⁻¹, from the median row. That errs on the small, and so strict, side."""
    data = objective.data
    assert data is not None
    rows = data.store.length
    if objective.has_link:
        return data.natural_loss / max(rows, data.count)
    gradients = objective.row_gradients(minimum.theta, _SAMPLE_ROWS)
    if isinstance(curvature, DenseCurvature):
        whitened = gradients @ curvature.whitener()
    else:
        whitened = gradients / np.where(curvature.lengths > 0, curvature.lengths, 1)
    squares = np.sort(np.square(whitened).sum(axis=1))
    return float(rows * squares[(len(squares) - 1) // 2] / max(1, whitened.shape[1]))
