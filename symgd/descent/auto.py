"""The default step rule, which picks its steps from what the symbolic form tells."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from symgd.descent.curvature import DenseCurvature
from symgd.descent.loop import Iterate, Reason, Stop
from symgd.descent.newton import TOLERANCE, newton
from symgd.descent.objective import Objective, Point
from symgd.descent.refinement import refined
from symgd.descent.rows import Array
from symgd.descent.searches import Damping, LineSearch, projected
from symgd.descent.second_order import escape_saddle, identifiability
from symgd.descent.starts import searched, symmetric_solution

Steps = Generator[Point, None, tuple[Point, Stop]]
Result = TypeVar("Result")

_STEPS_AN_ATTEMPT = 400
_MOST_DENSE_WITH_FEW_ROWS = 1000  # the matrix is then singular, and slow to take apart
_PLAIN_STEPS = 30
_KINK_GAP = 1e-10  # of the loss, that rounding the kinks off may still cost


def auto(objective: Objective, start: Array, tolerance: float) -> Iterator[Iterate]:
    """`start` is NaN where the user gave none. If one attempt fails, others follow."""
    if objective.data and objective.data.store.length < objective.size:
        objective = replace(objective, most_dense=_MOST_DENSE_WITH_FEW_ROWS)
    best: tuple[Point, Stop] | None = None
    has_begun = False
    for point, projects in _attempts(objective, start):
        if not point.is_finite:
            continue
        if not has_begun:
            has_begun = True
            yield point.theta, point.loss, True, None
        steps, stop = local_minimum(objective, point, tolerance, projects), Stop(Reason.STALLED)
        try:
            for _ in range(_STEPS_AN_ATTEMPT if objective.nonlinear is not None else 10**9):
                point = next(steps)
                yield point.theta, point.loss, True, None
        except StopIteration as end:
            point, stop = end.value
        is_final = stop.reason in (Reason.CONVERGED, Reason.RUNS_OFF)
        if best is None or point.loss < best[0].loss + is_final * 1e-9 * abs(point.loss):
            best = point, stop
            if is_final:
                break
    if best is None:
        yield objective.region.clip(np.nan_to_num(start)), math.nan, True, None
        return
    if best[1].reason is Reason.CONVERGED and (
        twin := symmetric_solution(objective, best[0], start)
    ):
        ending = finish(local_minimum(objective, twin, tolerance))
        best = ending if ending and ending[1].reason is Reason.CONVERGED else best
    yield best[0].theta, best[0].loss, True, best[1]


def first_point(objective: Objective, start: Array) -> Point:
    """A start at which the loss is defined, if one can be found."""
    for point, _ in _attempts(objective, start):
        if point.is_finite:
            break
    return point


def _attempts(objective: Objective, start: Array) -> Iterator[tuple[Point, bool]]:
    """Each start to try, and whether to use variable projection from it."""

    def at(theta: Array) -> Point:
        return objective.evaluate(objective.region.clip(theta))

    missing = np.isnan(start)
    filled = np.where(missing, 0.0, start)
    if objective.nonlinear is None:
        yield (point := at(filled)), False
        if objective.data is None or (objective.is_quadratic and not filled.any()):
            return
        if filled.any():
            yield (point := at(0 * filled)), False
        if not point.is_finite:
            # Such as the log-loss of w*x + b at zero.
            yield from ((at(theta), False) for theta in searched(objective, start))
            yield from ((at(np.full(len(start), 10.0**-k)), False) for k in range(0, 9, 2))
        return
    projects = objective.is_squared and not objective.has_kinks
    if not (missing & objective.nonlinear).any():
        yield at(filled), projects and bool(missing.any())
        if projects:
            yield at(filled), not missing.any()
    elif not missing.all():
        yield from ((at(theta), projects) for theta in searched(objective, start)[:2])
    yield from ((at(theta), projects) for theta in searched(objective, np.nan * start)[:3])
    yield at(filled), False


def local_minimum(
    objective: Objective, point: Point, tolerance: float, projects: bool = True
) -> Steps:
    """Descends to the minimum that is nearest, and says whether it is one."""
    if objective.has_kinks:
        return (yield from _smoothing_path(objective, point))
    if projects and objective.is_squared and objective.nonlinear is not None:
        point = projected(objective, point)
    while True:
        search = _search_for(objective, projects)
        point, curvature, stop = yield from newton(objective, point, tolerance, search)
        if stop.reason is not Reason.CONVERGED:
            return point, stop
        lower = None if objective.is_convex else escape_saddle(objective, point, curvature)
        if lower is None:
            break
        yield (point := lower)
    if objective.data and objective.is_quadratic and isinstance(curvature, DenseCurvature):
        point = refined(objective, point, curvature)
    return point, identifiability(objective, point, curvature)


def _search_for(objective: Objective, projects: bool) -> LineSearch:
    if objective.nonlinear is None:
        return LineSearch(objective)
    return Damping(objective, 0 if projects else _PLAIN_STEPS)


def finish(steps: Generator[Point, None, Result], limit: int = _STEPS_AN_ATTEMPT) -> Result | None:
    """What a run of steps returns, or None if it does not end within the limit."""
    try:
        for _ in range(limit):
            next(steps)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    return None


def _smoothing_path(objective: Objective, point: Point) -> Steps:
    """Follows the minimum of the rounded objective as the rounding shrinks to nothing.

    That path ends in a straight line, so two points on it predict the next, and the corner itself.
    """
    softness = _first_softness(objective, point)
    level = objective.typical_loss(point) or 1.0
    theta, earlier, reason = point.theta, None, Reason.STALLED
    for _ in range(40):
        rounded = objective.softened(softness)
        here = rounded.evaluate(theta)
        if earlier is not None:
            ahead = rounded.evaluate(objective.region.clip(theta + (theta - earlier) / 10))
            here = ahead if ahead.is_finite and ahead.loss < here.loss else here
        search = _search_for(rounded, projects=False)
        ending = finish(newton(rounded, here, 100 * TOLERANCE, search)) if here.is_finite else None
        if ending is None:
            break
        here, curvature, stop = ending
        if stop.reason is Reason.RUNS_OFF and objective.data is None:
            return objective.evaluate(here.theta), stop
        earlier, theta = theta, here.theta
        exact = objective.evaluate(theta)
        corner = objective.evaluate(objective.region.clip(theta + (theta - earlier) / 9))
        point = min((point, exact, corner), key=lambda p: p.loss if p.is_finite else math.inf)
        gap = abs(here.loss - exact.loss) + exact.loss - point.loss
        if point.loss == 0 and not point.gradient.any():
            # Every row is inside a flat part of the loss, such as a hinge's.
            reason = Reason.CONVERGED
            break
        if gap <= _KINK_GAP * abs(point.loss) + 1e-14 * level:
            reason = stop.reason if stop.reason is not Reason.RUNS_OFF else Reason.CONVERGED
            break
        yield point
        softness /= 10
    if reason is not Reason.CONVERGED:
        return point, Stop(reason)
    if objective.data is None:
        lower = escape_saddle(objective, point, curvature)
        return (yield from _smoothing_path(objective, lower)) if lower else (point, Stop(reason))
    return point, identifiability(objective, point, objective.least_squares().curvature(point))


def _first_softness(objective: Objective, point: Point) -> float:
    """A rounding that changes the loss by a few per cent, whatever the units."""

    def change(softness: float) -> float:
        return abs(objective.softened(softness).evaluate(point.theta).loss - point.loss)

    softness, wanted = 1.0, 0.03 * abs(point.loss)
    while softness < 1e30 and 0 <= change(softness) < wanted:
        softness *= 100
    while softness > 1e-30 and wanted and not change(softness) < wanted:
        softness /= 10
    return softness
