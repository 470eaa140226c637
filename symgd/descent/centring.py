"""Columns that sit far from zero, such as timestamps, moved there for the descent.

In w·t + b with t near 1.7e9, the two terms cancel and take the loss's digits with them. The same
model as w·(t − c) + b′ has no such trouble. Only the intercept differs, and it is moved back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from symgd.descent.curvature import COLLINEAR
from symgd.descent.loop import Iterate
from symgd.descent.objective import Objective
from symgd.descent.rows import Array, MappedStore, MemoryStore, Rows, Store

_FAR = 1e3  # times a column's range
_ROWS_A_BLOCK = 16  # that are looked at
_COLUMN_ROUNDING = 1e-14  # relative, in a column that took a few operations to compute


def with_centred_columns(
    rule: Callable[[Objective, Array], Iterator[Iterate]],
    objective: Objective,
    start: Array,
    draws_batches: bool,
) -> Iterator[Iterate]:
    """Runs a rule whose steps do not depend on the coordinates."""
    data = objective.data
    if data is None or not data.model.intercepts:
        return rule(objective, start)
    centres: dict[int, Array] = {}
    moves: list[tuple[int, slice, Array]] = []
    noise = np.full(objective.size, COLLINEAR)
    (samples,) = data.store.reduce(_few_rows)
    for predictor, entries, matrix in data.model.blocks:
        intercept = data.model.intercepts.get(predictor)
        if matrix is None or intercept is None:
            continue
        values = np.concatenate([sample[matrix] for sample in samples])
        middle, spread = values[len(values) // 2], np.ptp(values, axis=0)
        is_far = (np.abs(middle) > _FAR * spread) & (spread > 0)
        if is_far.any() and _is_unconstrained(objective, intercept):
            centres[matrix] = middle * is_far
            moves.append((intercept, entries, centres[matrix]))
            # Centring leaves a column's rounding error as it was, so now it is a larger share.
            rounding = np.where(is_far, _COLUMN_ROUNDING * np.abs(middle) / spread, 0)
            noise[entries] = np.maximum(noise[entries], rounding)
    if not moves:
        return rule(objective, start)

    def moved(theta: Array, sign: int) -> Array:
        theta = theta.copy()
        for intercept, entries, centre in moves:
            theta[intercept] += sign * (centre @ np.nan_to_num(theta[entries]))
        return theta

    store: Store = MappedStore(data.store, partial(_shifted, centres))
    if draws_batches and isinstance(data.store, MemoryStore):
        store = MemoryStore(_shifted(centres, data.store.rows))
    data = replace(data, store=store, noise=noise)
    iterates = rule(replace(objective, data=data), moved(start, 1))
    return ((moved(theta, -1), loss, ends, stop) for theta, loss, ends, stop in iterates)


def _is_unconstrained(objective: Objective, entry: int) -> bool:
    """Whether no bound or penalty depends on this parameter."""
    region, pieces = objective.region, objective.penalty.pieces
    is_bounded = np.isfinite([region.lower[entry], region.upper[entry]]).any()
    is_penalised = any(entry in entries for piece in pieces for _, entries in piece.tallies)
    return not (is_bounded or is_penalised or region.l1[entry])


def _few_rows(rows: Rows) -> tuple[list[list[Array]]]:
    return ([[matrix[:: 1 + rows.length // _ROWS_A_BLOCK] for matrix in rows.matrices]],)


def _shifted(centres: dict[int, Array], rows: Rows) -> Rows:
    matrices = (m - centres[k] if k in centres else m for k, m in enumerate(rows.matrices))
    return rows._replace(matrices=tuple(matrices))
