"""Where to start a nonlinear model, for which zeros are often a saddle or undefined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations, islice

import numpy as np

from symgd.descent.newton import newton
from symgd.descent.objective import Objective, Point
from symgd.descent.rows import Array, MemoryStore
from symgd.descent.searches import Damping, projected

_SAMPLE_ROWS = 1000
_SHORT_RUN = 25
_ROLES = ("rate", "position", "width", "level", "exponent", "exponent", "exponent")


def guesses(objective: Objective) -> Iterator[Array]:
    """Zeros, ones, then seeded draws on the scales that the data suggest, without end."""
    assert objective.data is not None and isinstance(objective.data.store, MemoryStore)
    rows, size, random = objective.data.store.rows, objective.size, np.random.default_rng(0)
    columns = [column for column in rows.columns[:-1] if np.ptp(column) > 0] or [rows.columns[-1]]
    rates = np.zeros(size)  # the natural size of a parameter that multiplies a column in a sum
    roles, model = [""] * size, objective.data.model
    for predictor, entries, matrix in model.blocks:
        if matrix is not None:
            largest = np.abs(rows.matrices[matrix]).max(axis=0)
            rates[entries] = 1 / np.where(largest > 0, largest, 1) / len(largest) ** 0.5
            columns += [rows.matrices[matrix][:, 0]]
        else:
            roles[entries.start] = model.functions.roles[predictor]

    def draw(entry: int) -> float:
        sign, column = (1, 1, -1)[random.integers(3)], columns[random.integers(len(columns))]
        width, role = np.ptp(column) or 1.0, roles[entry]
        if not role or random.random() < 0.2:
            role = _ROLES[random.integers(len(_ROLES))]
        if role == "rate" or rates[entry]:
            return float(sign * 10 ** random.uniform(-1, 2) * (rates[entry] or 1 / width))
        if role == "position":
            return float(random.choice(column))
        if role == "width":
            return float(width * 10 ** random.uniform(-2, 0.3))
        if role == "level":
            return float((random.choice(rows.columns[-1]) or 1.0) ** random.choice([1, -1]))
        return float(sign * 10 ** random.uniform(-1, 1))

    yield np.zeros(size)
    yield np.ones(size)
    drawn = (
        range(size) if objective.nonlinear is None else np.flatnonzero(objective.nonlinear).tolist()
    )
    while True:
        theta = np.zeros(size)
        theta[drawn] = [draw(entry) for entry in drawn]
        yield theta


def searched(objective: Objective, start: Array) -> list[Array]:
    """Promising starts, best first. Entries of `start` that are not NaN are kept in each guess.

    The search is by least squares on a sample of rows: many guesses with their linear parameters
    solved for, then a short descent from the best of them.
    """
    pilot = objective.least_squares().sampled(max(_SAMPLE_ROWS, 10 * objective.size))
    if pilot.nonlinear is None:
        point = pilot.evaluate(pilot.region.clip(np.zeros(pilot.size)))
        return [pilot.region.newton(pilot.curvature(point), point.theta, point.gradient)[0]]
    unknown = np.flatnonzero(np.isnan(start) & pilot.nonlinear)
    draws, is_large = guesses(pilot), pilot.size > 30

    def tried(thetas: Iterable[Array]) -> list[Point]:
        points = (
            pilot.evaluate(pilot.region.clip(np.where(np.isnan(start), t, start))) for t in thetas
        )
        return sorted((projected(pilot, p) for p in points if p.is_finite), key=lambda p: p.loss)

    plain = tried(islice(draws, 2))
    drawn = tried(islice(draws, 20 if is_large else min(400, 100 * len(unknown))))
    most = 1 if is_large else 4 + 2 * min(len(unknown), 5)
    ends = [_short_run(pilot, point) for point in [*plain, *drawn[:most]]]
    if not ends:
        return []
    tie = min(point.loss for point in ends) * (1 + 1e-6) + 1e-20 * [*plain, *drawn][-1].loss

    def rank(point: Point) -> tuple[float, float]:
        # Of aliases, such as frequencies that the samples cannot tell apart, take the smallest.
        return max(point.loss, tie), float(np.abs(point.theta).sum())

    return [point.theta for point in sorted(ends, key=rank)]


def symmetric_solution(objective: Objective, point: Point, start: Array) -> Point | None:
    """An equally good point that keeps the start's signs and order, if the descent lost them.

    A width and its negative, or two decay rates swapped, fit alike. With no start, people expect
    positive values.
    """
    if objective.nonlinear is None or objective.nonlinear.sum() > 12:
        return None
    entries, twin = np.flatnonzero(objective.nonlinear), point
    assert objective.data is not None
    highest = point.loss + 1e-9 * abs(point.loss) + 1e-24 * objective.data.target_moment(0, 2)

    def if_as_good(theta: Array) -> Point:
        trial = objective.evaluate(objective.region.clip(theta))
        if trial.is_finite and objective.is_squared:
            trial = projected(objective, trial)
            trial = projected(objective, trial)  # the second solve mends the rounding of the first
        return trial if trial.loss <= highest else twin

    for j in entries:
        if twin.theta[j] * np.nan_to_num(start[j], nan=1) < 0:
            twin = if_as_good(np.where(np.arange(objective.size) == j, -twin.theta, twin.theta))
    for j, k in combinations(entries, 2):
        if (twin.theta[j] - twin.theta[k]) * (start[j] - start[k]) < 0:
            swapped = twin.theta.copy()
            swapped[[j, k]] = swapped[[k, j]]
            twin = if_as_good(swapped)
    return None if twin is point else twin


def _short_run(pilot: Objective, point: Point) -> Point:
    steps = newton(pilot, point, 1e-5, Damping(pilot, plain_steps=0))
    try:
        for _ in range(_SHORT_RUN):
            point = next(steps)
    except StopIteration as end:
        point = end.value[0]
    return point
