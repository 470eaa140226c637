"""What one block of rows adds to the curvature in θ.

A scalar model's rows each add one outer product, so its matrix is the Gram matrix of a Jacobian.
Any other is put together from `RowCurvature`, a pair of predictors at a time. That never widens
the data, so it serves sparse matrices too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from symgd.descent.row_curvature import RowCurvature, Stacking
from symgd.descent.row_model import RowModel, filled
from symgd.descent.rows import Array, Rows

_WORKING_CELLS = 4_000_000  # in the largest array made for one part of a block


def _has_jacobian(model: RowModel, rows: Rows, secant_weight: float | None) -> bool:
    return model.functions.is_scalar and secant_weight is not None and not rows.is_sparse


def gram_of(
    model: RowModel,
    theta: Array,
    scale: float,
    secant_weight: float | None,
    basis: Array | None,
    dtype: Any,
    rows: Rows,
) -> tuple[Array]:
    """In the coordinates of `basis`, if there is one. With no `secant_weight`, the Hessian."""
    if not _has_jacobian(model, rows, secant_weight):
        lines = sum(max(1, length) for length in model.lengths)
        width = 1 if rows.is_sparse and basis is None else model.size
        parts = _parts(rows, lines * max(lines, width if basis is not None else width // lines))
        curvatures = (RowCurvature(model, theta, part, scale, secant_weight) for part in parts)
        return (sum(_assembled(model, curvature, basis) for curvature in curvatures),)  # type: ignore[return-value]
    assert secant_weight is not None
    curvature, slopes = model.gauss_newton_rows(theta, rows, scale, secant_weight)
    jacobian = model.jacobian(rows, slopes, dtype)
    if isinstance(curvature, np.ndarray) and curvature.ndim:
        jacobian *= np.sqrt(curvature, dtype=dtype, casting="same_kind")[:, None]
        curvature = 1
    if basis is not None:
        jacobian = np.dot(jacobian, basis)
    return (np.multiply(np.dot(jacobian.T, jacobian), curvature, dtype=float),)


def gram_diagonal(
    model: RowModel, theta: Array, scale: float, secant_weight: float, rows: Rows
) -> tuple[Array]:
    """For a parameter in several terms, this may leave out the products of one with another."""
    if _has_jacobian(model, rows, secant_weight):
        curvature, slopes = model.gauss_newton_rows(theta, rows, scale, secant_weight)
        jacobian = model.jacobian(rows, slopes)
        return (np.dot(filled(curvature, rows), np.square(jacobian, out=jacobian)),)
    by_row = RowCurvature(model, theta, rows, scale, secant_weight)
    squares = by_row.rows._replace(matrices=tuple(m * m for m in by_row.rows.matrices))
    return (np.abs(model.pullback(by_row.predictors.split(by_row.diagonal()), squares)),)


def gram_times(
    model: RowModel, theta: Array, scale: float, secant_weight: float, vector: Array, rows: Rows
) -> tuple[Array]:
    if model.functions.is_scalar:
        curvature, slopes = model.gauss_newton_rows(theta, rows, scale, secant_weight)
        change = curvature * model.change_in_core(rows, slopes, vector)
        return (model.pullback([change * slope for slope in slopes], rows),)
    by_row = RowCurvature(model, theta, rows, scale, secant_weight)
    change = by_row.predictors.stacked(model.predictors(by_row.rows, vector, model.layers))
    return (model.pullback(by_row.predictors.split(by_row.times(change)), by_row.rows),)


def score_products(model: RowModel, theta: Array, basis: Array, rows: Rows) -> tuple[Array]:
    """Σ g gᵀ over the observations' own gradients, in the coordinates of `basis`."""
    total = np.zeros((basis.shape[1],) * 2)
    for part in _parts(rows, sum(model.lengths, len(model.lengths)) * model.size):
        _, slopes, part = model.row_slopes(theta, part)
        stacking = Stacking(model.lengths, part.length)
        changes = _changes(_designs(model, part, stacking), basis)
        scores = np.einsum("sm,msp->mp", stacking.stacked(slopes), changes)
        if part.counts is not None:
            scores /= np.sqrt(np.where(part.counts > 0, part.counts, 1))[:, None]
        total += scores.T @ scores
    return (total,)


def output_variances(model: RowModel, theta: Array, root: Array, rows: Rows) -> tuple[Array, Array]:
    """The core, and its variance in each row if θ has the covariance root·rootᵀ."""
    cores, variances = [], []
    for part in _parts(rows, sum(model.lengths, len(model.lengths)) * model.size):
        by_row = RowCurvature(model, theta, part, 1.0, None)
        shape = (*np.shape(by_row.core)[:-1], part.length)
        jacobian = by_row.jacobian[: math.prod(shape[:-1])].transpose(2, 0, 1)
        changes = jacobian @ _changes(_designs(model, by_row.rows, by_row.predictors), root)
        cores.append(np.broadcast_to(by_row.core, shape))
        variances.append(np.square(changes).sum(axis=2).T.reshape(shape))
    return np.concatenate(cores, axis=-1), np.concatenate(variances, axis=-1)


def _parts(rows: Rows, cells_a_row: int) -> Iterator[Rows]:
    step = max(1, _WORKING_CELLS // cells_a_row)
    if rows.length <= step:
        return iter([rows])
    return (rows.take(slice(first, first + step)) for first in range(0, rows.length, step))


class _Design(NamedTuple):
    """One block of parameters: line k of its predictor is `inputs` times θ[entries[k]]."""

    lines: slice
    inputs: Any
    entries: Array


def _designs(model: RowModel, rows: Rows, stacking: Stacking) -> list[_Design]:
    ones, positions = np.ones((rows.length, 1)), np.arange(model.size)
    return [
        _Design(
            stacking.spans[predictor],
            ones if matrix is None else rows.matrices[matrix],
            positions[entries].reshape(max(1, model.lengths[predictor]), -1),
        )
        for predictor, entries, matrix in model.blocks + model.layers
    ]


def _changes(designs: list[_Design], basis: Array) -> Array:
    """How each direction of the basis moves the predictors, in shape (rows, lines, directions)."""
    count = max(design.lines.stop for design in designs)
    changes = np.zeros((designs[0].inputs.shape[0], count, basis.shape[1]))
    for lines, inputs, entries in designs:
        for line, positions in enumerate(entries, lines.start):
            changes[:, line] += inputs @ basis[positions]
    return changes


def _assembled(model: RowModel, curvature: RowCurvature, basis: Array | None) -> Array:
    matrix = curvature.matrix()
    designs = _designs(model, curvature.rows, curvature.predictors)
    if basis is not None:
        changes = _changes(designs, basis)
        pulls = matrix.transpose(2, 0, 1) @ changes
        return np.tensordot(changes, pulls, ((0, 1), (0, 1)))
    gram = np.zeros((model.size, model.size))
    for first, second in combinations_with_replacement(designs, 2):
        for k, positions in enumerate(first.entries):
            # Within one block, the lines before this one are filled in by symmetry.
            skipped = k if first is second else 0
            weights = matrix[first.lines.start + k, second.lines][skipped:]
            products = _weighted_products(first.inputs, weights, second.inputs)
            if first is second:
                products[:, : len(positions)] /= 2
            rows = slice(positions[0], positions[-1] + 1)
            gram[rows, second.entries[skipped, 0] : second.entries[-1, -1] + 1] += products
    return gram + gram.T


def _weighted_products(left: Any, weights: Array, right: Any) -> Array:
    """leftᵀ·diag(w)·right for each line w of the weights, side by side."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        scaled = weights[:, None, :] * right.T
        return left.T @ scaled.reshape(-1, len(right)).T  # type: ignore[no-any-return]
    products = (left.T @ (right * line[:, None]) for line in weights)
    return np.hstack([p if isinstance(p, np.ndarray) else p.toarray() for p in products])
