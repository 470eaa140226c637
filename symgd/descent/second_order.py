"""Second-order checks of a point where the gradient vanishes, before it is called a minimum."""

from __future__ import annotations

from itertools import islice

import numpy as np

from symgd.descent.curvature import Curvature, DenseCurvature, entries_in
from symgd.descent.loop import Reason, Stop
from symgd.descent.objective import Objective, Point
from symgd.descent.rows import Array
from symgd.descent.starts import guesses

_MOST_PROBED = 60  # parameters; the probe reads the rows once for each


def escape_saddle(objective: Objective, point: Point, curvature: Curvature) -> Point | None:
    """A lower point nearby, if this one is a saddle, a maximum or an inflection."""
    region, resolution = objective.region, objective.resolution(point, curvature)[0]
    free = region.free(point.theta)
    # A bound holds a parameter only if the gradient presses it there.
    is_idle = (point.gradient**2 <= resolution * curvature.diagonal) & (region.lower < region.upper)
    entries = entries_in(None if free is None else free | is_idle, objective.size)
    if not 0 < len(entries) <= _MOST_PROBED:
        return None
    units = np.where(point.theta != 0, np.abs(point.theta), 1)
    if objective.data is None:
        units = np.maximum(units, 1)
    basis = np.diag(np.where(point.theta == region.upper, -units, units))[entries]
    slopes = [objective.evaluate(point.theta + 1e-6 * row).gradient for row in basis]
    hessian = np.nan_to_num((np.array(slopes) - point.gradient) @ basis.T, posinf=0, neginf=0)
    direction = np.linalg.eigh(hessian + hessian.T)[1][:, 0] @ basis
    margin = 1000 * resolution
    for length in (1e-4, -1e-4, 1e-2, -1e-2):
        trial = objective.evaluate(objective.region.clip(point.theta + length * direction))
        if trial.is_finite and trial.loss < point.loss - margin - 1e-9 * abs(point.loss):
            return trial
    return None


def identifiability(objective: Objective, point: Point, curvature: Curvature) -> Stop:
    """Tells collinear columns, which are harmless to predictions, from a flat place, which is not.

    Columns are collinear at every θ. A dead ReLU or a saturated exponential is flat only here.
    """
    free = objective.region.free(point.theta)
    if not isinstance(curvature, DenseCurvature):
        moving = entries_in(free, objective.size)
        is_short = objective.data is not None and objective.data.store.length < len(moving)
        return Stop(
            Reason.CONVERGED, moving.tolist() if is_short and not objective.penalty.pieces else ()
        )
    if objective.nonlinear is not None and _is_lost_in_cancellation(objective, point, curvature):
        return Stop(Reason.STALLED)
    collinear = curvature.collinear(free).tolist()
    if not collinear or objective.is_quadratic:
        return Stop(Reason.CONVERGED, collinear)
    if objective.data is None:
        is_level = all(_is_level(objective, point, entry) for entry in collinear)
        return Stop(Reason.FLAT, collinear) if is_level else Stop(Reason.CONVERGED)
    geometry = objective.least_squares()

    def shape_at(theta: Array) -> DenseCurvature:
        shape = geometry.curvature(point._replace(theta=theta))
        assert isinstance(shape, DenseCurvature)
        return shape

    here = shape_at(point.theta)
    rank, collinear = here.whitener(free).shape[1], here.collinear(free).tolist()
    if collinear and geometry.nonlinear is not None:
        draws = guesses(geometry.sampled(1000))
        for guess in [0 * point.theta] if objective.nonlinear is None else islice(draws, 1, 12):
            elsewhere = shape_at(np.where(geometry.nonlinear, guess, 1))
            if np.isfinite(elsewhere.matrix).all() and elsewhere.whitener(free).shape[1] > rank:
                return Stop(Reason.FLAT, collinear)
    return Stop(Reason.CONVERGED, collinear)


def _is_lost_in_cancellation(objective: Objective, point: Point, curvature: Curvature) -> bool:
    """Whether huge parameters cancel, so that rounding rather than a minimum ended the descent."""
    resolution = objective.resolution(point, curvature)[0]
    if objective.data is None or resolution <= 1e-6 * abs(point.loss):
        return False
    # The loss of a perfect fit is all rounding too, but tiny beside the target.
    data = objective.data
    return resolution > 1e-14 * abs(data.scale) * data.count * data.target_moment(0, 2)


def _is_level(objective: Objective, point: Point, entry: int) -> bool:
    """Whether a plain function stays the same on one side, as exp(-x) does once it underflows."""
    step = np.eye(objective.size)[entry] * 0.1 * max(1, abs(point.theta[entry]))
    return any(objective.evaluate(point.theta + side * step).loss == point.loss for side in (1, -1))
