"""Starts for a mixture. Components that start alike stay alike, and one far off gets no weight."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from symgd.descent.objective import Objective
from symgd.descent.rows import Array, sample

_WEIGHTS = 0.1, 0.7  # of the way between a weight's bounds
_JITTER = 0.01  # of the target's spread: a component right on a row would collapse onto it


def mixture_guesses(pilot: Objective, start: Array, fits: Sequence[Array]) -> Iterator[Array]:
    """Seeded draws of the likelihood's own parameters, each beside one of the fits, without end."""
    assert pilot.data is not None and pilot.loss_start is not None
    random, region, first = np.random.default_rng(0), pilot.region, pilot.loss_start
    targets = sample(pilot.data.store, pilot.data.store.length).target.ravel()
    spread = pilot.data.target_spread

    def draw(entry: int) -> float:
        low, high = region.lower[entry], region.upper[entry]
        if np.isfinite(high - low):
            return float(low + (high - low) * random.uniform(*_WEIGHTS))
        level = random.choice(targets) + _JITTER * spread * random.normal()
        if np.isnan(first[entry]):  # the prediction, which need not be a mean
            return float(random.choice([level, 1 / level, random.uniform(*_WEIGHTS)]))
        if low > 0:  # a width, a mean, a rate or a shape
            size = random.choice([first[entry], spread, abs(level), 1 / abs(level), 1])
            return float(size * 10 ** random.uniform(-0.7, 0.3))
        return float(random.choice([level, level, first[entry], random.normal()]))

    has_features = any(block.matrix is not None for block in pilot.data.model.blocks)
    while True:
        drawn = np.flatnonzero(~np.isnan(first) | (not has_features and random.random() < 0.5))
        theta = fits[int(random.integers(len(fits)))].copy()
        theta[drawn] = list(map(draw, drawn.tolist()))
        yield region.clip(np.where(np.isnan(start), theta, start))
