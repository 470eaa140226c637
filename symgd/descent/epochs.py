"""One pass over the rows, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from symgd.descent.directions import Direction, steepest
from symgd.descent.loop import Iterate
from symgd.descent.objective import Objective, Point
from symgd.descent.rows import Array, MemoryStore, in_background
from symgd.descent.settings import Settings
from symgd.errors import SymgdError

# NumPy makes this many updates in about the time that Numba takes to load.
_UPDATES_WORTH_COMPILING = 40_000
_CELLS_A_CALL = 100_000_000  # so that Ctrl-C is heard
_MOST_RECORDED_CELLS = 1e11


@dataclass
class Step:
    """θ := θ − rate·direction(g), or, with a whitener W, θ := θ + drift − rate·W·direction(Wᵀg).

    A whitened step is for a whole epoch, so each batch takes its share of it.
    """

    rate: float
    direction: Direction
    whitener: Array | None = None
    force: Array | None = None  # the slope of the L1 terms, which is added to g
    drift: Array | None = None

    @property
    def reduces_variance(self) -> bool:
        """Whether to subtract each batch's error at the epoch's start, as SVRG does.

        Those errors cancel over an epoch of plain steps, but not through a running mean.
        """
        return self.whitener is not None and self.direction is not steepest


def _orders(length: int, settings: Settings) -> Iterator[Array]:
    """The order of the rows in each epoch."""
    if not settings.shuffle:
        yield from repeat(np.arange(length))
    random = np.random.default_rng(settings.seed)
    order = random.permutation(length)
    while length < _UPDATES_WORTH_COMPILING:
        yield order
        order = random.permutation(length)
    while True:
        # A long shuffle takes a good part of a compiled epoch, so the next is drawn meanwhile.
        upcoming = in_background(random.permutation, length)
        yield order
        order = upcoming.result()


class Epochs:
    def __init__(
        self, objective: Objective, settings: Settings, evaluate: Callable[[Array], Point]
    ):
        self.objective, self.settings, self.evaluate = objective, settings, evaluate
        self.region, self.data = objective.region, objective.data
        self._updates = 0
        if settings.batch_size is None:
            return
        if self.data is None or not isinstance(self.data.store, MemoryStore):
            what = (
                "A plain function has no rows"
                if self.data is None
                else "Dask rows are not in memory"
            )
            raise SymgdError(f"{what} to draw batches from. Use auto, batch, momentum or adam.")
        self.rows = self.data.store.rows
        self._orders = _orders(self.rows.length, settings)
        self._batches = -(-self.rows.length // settings.batch_size)
        cells = self._batches * self.rows.length * objective.size
        is_cheap = objective.is_quadratic and settings.learning_rate is not None
        if settings.records_updates and not is_cheap and cells > _MOST_RECORDED_CELLS:
            raise SymgdError(
                f'record="update" would work out the loss on {self.rows.length:,} rows '
                f'{self._batches:,} times an epoch. Use record="epoch", or larger batches.'
            )
        if settings.has_fixed_epochs and settings.learning_rate is not None:
            self._updates = self._batches * (settings.epochs - 1)

    def switch_to(self, objective: Objective) -> None:
        """Goes on, in the same sequence of orders, with another objective on the same rows."""
        self.objective, self.data, self.evaluate = objective, objective.data, objective.evaluate

    def run(self, point: Point, step: Step) -> Generator[Iterate, None, Point]:
        """Yields the updates within the epoch, if they are recorded, and returns its end."""
        size, theta = self.settings.batch_size, point.theta
        if size is None:
            return self.evaluate(self.moved(theta, point.gradient, 1.0, step))
        length = self.rows.length
        order = next(self._orders)
        self._updates += self._batches
        if self._can_compile(step):
            return self.evaluate(self._swept(theta, order, size, step))
        for first in range(0, length, size):
            if first and self.settings.records_updates:
                yield theta, self.evaluate(theta).loss, False, None
            batch = self.rows.take(order[first : first + size])
            share = batch.length / length
            estimate = self.objective.batch_gradient(theta, batch) / share
            if step.reduces_variance:
                estimate += (
                    point.gradient - self.objective.batch_gradient(point.theta, batch) / share
                )
            theta = self.moved(theta, estimate, share, step)
        return self.evaluate(theta)

    def moved(self, theta: Array, estimate: Array, share: float, step: Step) -> Array:
        """One update, from an estimate of the whole gradient made on a share of the rows."""
        if step.whitener is not None:
            descent = step.whitener @ step.direction((estimate + step.force) @ step.whitener)
            return self.region.clip(theta + share * (step.drift - step.rate * descent))
        gradient = self.region.with_l1_slope(theta, estimate)
        if share < 1 and self.data and not self.data.is_mean:
            gradient = gradient * share
        moved = theta - step.rate * step.direction(gradient)
        if self.objective.loss_start is not None:
            # A scale has no meaning at zero or below, so a step that goes there only halves it.
            moved = np.where((self.region.lower > 0) & (moved <= 0), theta / 2, moved)
        return self.region.clip(moved)

    def _can_compile(self, step: Step) -> bool:
        penalty = self.objective.penalty
        is_simple = penalty.is_quadratic and not any(piece.outer for piece in penalty.pieces)
        is_long = self._updates > _UPDATES_WORTH_COMPILING
        return (
            is_long
            and is_simple
            and not self.rows.is_sparse
            and step.direction is steepest
            and not self.settings.records_updates
            and self.data is not None
            and self.data.model.functions.sweep is not None
        )

    def _swept(self, theta: Array, order: Array, size: int, step: Step) -> Array:
        assert self.data is not None
        model, region, rows, zeros = self.data.model, self.region, self.rows, 0 * theta
        penalty, is_whitened = self.objective.penalty, step.whitener is not None
        terms = [
            penalty.value_and_gradient(zeros, model.constants)[1]
            + (step.force if is_whitened else 0),
            penalty.curvature(zeros, model.constants)[0],
            zeros if is_whitened else region.l1,
            region.lower,
            region.upper,
            zeros if step.drift is None else step.drift,
        ]
        metric = np.empty((0, 0)) if step.whitener is None else step.whitener @ step.whitener.T
        theta, sweep = theta.copy(), model.functions.sweep
        assert sweep is not None
        stride = size * max(1, _CELLS_A_CALL // ((len(theta) + metric.size) * size))
        for first in range(0, len(order), stride):
            sweep(
                theta,
                rows,
                model.blocks,
                np.array(model.constants),
                order[first : first + stride],
                size,
                step.rate,
                self.data.scale,
                is_whitened or not self.data.is_mean,
                np.array(terms),
                metric,
            )
        return theta
