"""Batch, stochastic, mini-batch, momentum and Adam descent, at a given rate or their own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count

import numpy as np

from symgd.descent.auto import first_point
from symgd.descent.convergence import ConvergenceTest
from symgd.descent.curvature import DenseCurvature
from symgd.descent.directions import MOMENTUM, direction_for
from symgd.descent.epochs import Epochs, Step
from symgd.descent.loop import Iterate, Reason, Stop
from symgd.descent.objective import MAX_DENSE, Objective, Point
from symgd.descent.rows import Array
from symgd.descent.settings import Settings
from symgd.errors import SymgdError

_TIGHT, _FULL_BATCH, _NOISY = 1e-8, 1e-6, 0.02  # default tolerances


def _evaluator(objective: Objective, settings: Settings, start: Point) -> Callable[[Array], Point]:
    """For a quadratic loss, an expansion that needs no rows once the Gram matrix exists."""
    size, region = objective.size, objective.region
    evaluations = math.inf if settings.records_updates else settings.epochs
    if not (objective.data and objective.is_quadratic) or size > min(
        MAX_DENSE, 10 * (evaluations - 5)
    ):
        return objective.evaluate
    curvature = objective.curvature(start)
    assert isinstance(curvature, DenseCurvature)
    hessian = curvature.matrix
    anchor, level, slope = start.theta, start.loss - region.l1_value(start.theta), start.gradient

    def evaluate(theta: Array) -> Point:
        nonlocal anchor, level, slope
        offset = theta - anchor
        gradient = slope + hessian.dot(offset)
        loss = level + float(offset.dot(slope + gradient)) / 2
        if loss < 1e-3 * level:
            # Most of the loss has cancelled, and its digits with it: expand afresh from here.
            point = objective.evaluate(theta)
            anchor, level, slope = theta, point.loss - region.l1_value(theta), point.gradient
            return point
        return Point(theta, loss + region.l1_value(theta) if region.has_l1 else loss, gradient)

    return evaluate


def stable_rate(objective: Objective, settings: Settings, start: Array) -> float | None:
    """The learning rate above which full-batch descent on a quadratic diverges: 2/λmax."""
    if not objective.is_quadratic or objective.size > MAX_DENSE or settings.method == "adam":
        return None
    if objective.data is None:
        hessian = objective.penalty_hessian(start)
    else:
        hessian = objective.curvature(objective.evaluate(start)).matrix  # type: ignore[attr-defined]
    moving = objective.region.lower < objective.region.upper
    values = np.linalg.eigvalsh(hessian[np.ix_(moving, moving)])
    if not values.size or values[-1] <= 0 or values[0] < -1e-9 * values[-1]:
        return None
    return 2 * (1 + MOMENTUM * (settings.method == "momentum")) / float(values[-1])


def fixed_rate(objective: Objective, start: Array, settings: Settings) -> Iterator[Iterate]:
    """The textbook's iterates, on the data as given."""
    assert settings.learning_rate is not None
    point = objective.evaluate(objective.region.clip(np.nan_to_num(start)))
    yield point.theta, point.loss, True, None if point.is_finite else Stop(Reason.UNDEFINED)
    epochs = Epochs(objective, settings, _evaluator(objective, settings, point))
    test = ConvergenceTest(objective, point)
    step = Step(settings.learning_rate, direction_for(settings.method))
    is_whole = settings.batch_size is None
    usual = _TIGHT if is_whole and not (objective.has_kinks or objective.region.has_l1) else _NOISY
    tolerance = settings.tolerance
    if tolerance is None:
        tolerance = _TIGHT if settings.has_fixed_epochs else usual
    is_predictable, rises = is_whole and not objective.region.has_l1, 0
    limit = cache(lambda: stable_rate(objective, settings, test.start.theta) or math.inf)
    for epoch in count(1):
        before = point
        point = yield from epochs.run(point, step)
        change, stop = abs(point.loss - before.loss), None
        rises = rises + 1 if point.loss > before.loss else 0
        # One rise is proof enough, but a few make a history worth plotting.
        is_rising = rises >= (1 if epoch == settings.epochs else 5)
        if not math.isfinite(change):
            pass
        elif is_rising and is_predictable and step.rate > limit():
            stop = Stop(Reason.DIVERGED)
        elif epoch == settings.epochs:
            stop = test.final_stop(point, change, settings.tolerance or usual, settings)
        elif tolerance:
            stop = test.stop_at(point, change, tolerance)
            if stop is None and change == 0 and not point.gradient.any():
                stop = Stop(Reason.FLAT)
        yield point.theta, point.loss, True, stop


def self_scaled(objective: Objective, start: Array, settings: Settings) -> Iterator[Iterate]:
    """Descent in coordinates where the curvature is the identity, so that units do not matter.

    The rate grows a little after an epoch that lowers the loss. An epoch that does not is undone,
    and the rate is halved, which also anneals the noise of small batches.
    """
    if objective.size > MAX_DENSE:
        raise SymgdError(
            f"Without a learning rate, {settings.method} handles up to {MAX_DENSE:,} parameters. "
            "Give a learning rate, or use auto."
        )
    point = first_point(objective, start)
    yield point.theta, point.loss, True, None if point.is_finite else Stop(Reason.UNDEFINED)
    region, is_whole = objective.region, settings.batch_size is None
    epochs, test = (
        Epochs(objective, settings, objective.evaluate),
        ConvergenceTest(objective, point),
    )
    usual = _FULL_BATCH if is_whole and not objective.has_kinks else _NOISY
    tolerance = usual if settings.tolerance is None else settings.tolerance
    rate, streak, free, force, drift = 0.5, 0, None, 0 * point.theta, 0 * point.theta
    for epoch in count(1):
        is_stale = streak == 0 or (streak % 4 == 0 and not objective.is_quadratic)
        if is_stale:
            curvature = objective.curvature(
                point, secant_weight=1.0 if objective.has_kinks else 0.1
            )
        assert isinstance(curvature, DenseCurvature)
        if not region.is_open:
            # Clipping is wrong in these coordinates. Parameters that belong at a bound or at zero
            # drift there, and the others descend freely.
            target = region.newton(curvature, point.theta, point.gradient)[0]
            earlier, free, force = free, region.free(target), region.l1 * np.sign(target)
            is_stale |= not np.array_equal(earlier, free)  # type: ignore[arg-type]
            drift = target - point.theta + curvature.solve(point.gradient + force, free, None)
        if is_stale:
            direction, whitener = direction_for(settings.method), curvature.whitener(free)
            length = 1 - MOMENTUM if settings.method == "momentum" else 1.0
            if settings.method == "adam":
                # Adam's direction has no size, so it is told the distance left.
                pull = (point.gradient + force) @ whitener
                length = float(pull @ pull) / max(1, len(pull))
                whitener = whitener / (math.sqrt(length) or 1)
        step = Step(rate * length, direction, whitener, force, rate * drift)
        trial = yield from epochs.run(point, step)
        before, stop = point, None
        if trial.is_finite and trial.loss < point.loss:
            point, streak, rate = trial, streak + 1, min(1.0, rate * 1.2)
        else:
            streak, rate = 0, rate / 2
        change = before.loss - point.loss
        if epoch == settings.epochs:
            stop = test.final_stop(point, change, tolerance or usual, settings)
        elif tolerance:
            stop = test.stop_at(point, change, tolerance)
            if stop is None and rate < 1e-9:
                stop = test.stop_at(point, 0, _NOISY) or Stop(Reason.STALLED)
        yield point.theta, point.loss, True, stop
