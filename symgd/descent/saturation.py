"""Tells a minimum from a plateau that only goes on, as where a sigmoid has become a step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from symgd.descent.curvature import Curvature
from symgd.descent.loop import Reason, Stop
from symgd.descent.objective import Objective, Point
from symgd.descent.rows import Array

_LEVEL = 1e-8  # a relative change in the loss
_LOPSIDED = 1e3  # around a minimum, the loss rises alike on both sides
_MOST_PROBED = 30  # single parameters


def saturation(objective: Objective, point: Point, curvature: Curvature | None) -> Stop | None:
    """Whether some parameters can be doubled at no cost, though they matter."""
    if objective.data is None or objective.is_convex:
        return None
    theta, region, level = point.theta, objective.region, _LEVEL * abs(point.loss)
    for step in _steps(objective, theta, curvature, level):
        if not step.any() or (region.clip(theta + step) != theta + step).any():
            continue
        if not objective.evaluate(theta + step).loss <= point.loss + level:
            continue
        without = objective.evaluate(region.clip(theta - step)).loss
        if _LOPSIDED * level < abs(without - point.loss) < np.inf:
            return Stop(Reason.SATURATED, np.flatnonzero(step).tolist())
    return None


def _steps(
    objective: Objective, theta: Array, curvature: Curvature | None, level: float
) -> Iterator[Array]:
    """Steps that double the parameters of one predictor, then one parameter.

    The curvature rules out most of them, so that an ordinary fit pays no pass over its rows.
    """
    assert objective.data is not None
    model = objective.data.model
    steps = np.zeros((model.functions.predictors, objective.size))
    for predictor, entries, _ in (*model.blocks, *model.layers):
        steps[predictor, entries] = theta[entries]
    if curvature is None:
        yield from steps
        return
    yield from (step for step in steps if curvature.norm(step) ** 2 <= level)
    for entry in np.flatnonzero((theta * curvature.lengths) ** 2 <= level)[:_MOST_PROBED]:
        yield np.where(np.arange(objective.size) == entry, theta, 0.0)
