"""Whether a likelihood has a minimum in its own parameters, or only a limit that it tends to."""

from __future__ import annotations

import math

import numpy as np

from symgd.descent.curvature import Curvature, DenseCurvature
from symgd.descent.loop import Reason, Stop
from symgd.descent.objective import Objective, Point

_PROBE_RISE = 1e4  # times the loss's resolution: the rise that the curvature predicts at a probe
_LEAST_RISE = 10  # times the resolution, for a rise to be believed
_UNRESOLVED = 1e-4  # a decrement, in rows' log-likelihoods: 0.01 standard errors
_COLLAPSED = 1e-6  # of the target's spread


def limit_reached(objective: Objective, point: Point, curvature: Curvature) -> Stop | None:
    """Why a descent that can get no further is not at a minimum, if the density's form is why."""
    data = objective.data
    if data is None or data.term_sizes is None or not isinstance(curvature, DenseCurvature):
        return None
    if entries := collapsed_scales(objective, point):
        return Stop(Reason.COLLAPSED, entries)
    resolution = objective.resolution(point, curvature)[0]
    if not math.isfinite(resolution):
        return None
    free = objective.region.free(point.theta)
    if entries := _without_rise(objective, point, curvature, resolution):
        return Stop(Reason.LIMIT, entries)
    if objective.loss_start is not None:
        flat = curvature.collinear(free)
        if len(flat := flat[~np.isnan(objective.loss_start[flat])]):
            return Stop(Reason.FLAT, flat.tolist())
    decrement = objective.region.newton(curvature, point.theta, point.gradient)[1]
    if _UNRESOLVED * data.row_unit < decrement < _PROBE_RISE * data.rounding(point.theta):
        return Stop(Reason.ROUNDING)
    return None


def rank(objective: Objective, point: Point) -> tuple[bool, float]:
    """Lowest is best. A loss that is low by rounding, or by a collapse, is no gain."""
    rounding = objective.data.rounding(point.theta) if objective.data else 0.0
    return bool(collapsed_scales(objective, point)), point.loss + _LEAST_RISE * rounding


def collapsed_scales(objective: Objective, point: Point) -> list[int]:
    """The scales of a mixture that shrink onto a few rows, whose density then has no limit."""
    data, region = objective.data, objective.region
    if data is None or not data.is_mixture:
        return []

    def keeps_falling(entry: int) -> bool:
        theta = point.theta.copy()
        theta[entry] /= 100
        return objective.computed(theta).loss < point.loss

    is_tiny = (region.lower > 0) & (region.lower < region.upper)
    is_tiny &= point.theta < _COLLAPSED * data.target_spread
    # Each such row gains as much as the log of the scale falls.
    is_pulled = point.gradient * point.theta > data.row_unit / 2
    return list(filter(keeps_falling, np.flatnonzero(is_tiny & is_pulled).tolist()))


def _without_rise(
    objective: Objective, point: Point, curvature: DenseCurvature, resolution: float
) -> list[int]:
    """The likelihood's own parameters in which the loss levels off instead of rising again.

    Student's t does so as ν grows, on normal data. Each probe lets the other parameters follow.
    """
    data, region = objective.data, objective.region
    assert data is not None
    whitener, found = curvature.whitener(region.free(point.theta)), []
    is_own = np.zeros(objective.size, bool)
    if objective.loss_start is not None:
        is_own = ~np.isnan(objective.loss_start)
    for entry in np.flatnonzero(is_own & whitener.any(axis=1)).tolist():
        direction = whitener @ whitener[entry] / np.linalg.norm(whitener[entry])
        step = math.sqrt(2 * _PROBE_RISE * resolution) * direction
        for theta in (point.theta + step, point.theta - step):
            if not region.lower[entry] <= theta[entry] <= region.upper[entry]:
                continue
            theta = region.clip(theta)
            margin = _LEAST_RISE * max(resolution, data.rounding(theta))
            if margin == math.inf or objective.computed(theta).loss < point.loss + margin:
                found.append(entry)
                break
    return found
