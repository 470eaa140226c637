"""The value, gradient and curvature of a penalty, from its derived pieces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symgd.descent.rows import Array

# Takes its variables and the constants; returns the value, the first derivatives, and the second.
Derivatives = Callable[[Any, tuple[float, ...]], tuple[Any, ...]]


class PenaltyPiece(NamedTuple):
    """outer(t₁ … t_r), where t_k sums a function over some entries. No outer means t₁ itself."""

    outer: Derivatives | None
    entry_sums: tuple[tuple[Derivatives, Array], ...]


class Penalty(NamedTuple):
    """All of a penalty but its L1 part, which belongs to the `Region`."""

    pieces: tuple[PenaltyPiece, ...] = ()
    smooth_pieces: tuple[PenaltyPiece, ...] | None = (
        None  # with kinks rounded off, if there are any
    )
    is_quadratic: bool = True  # and convex

    def reaches(self, size: int) -> Array:
        """Marks the parameters that it depends on."""
        marks = np.zeros(size, bool)
        for piece in self.pieces:
            for _, entries in piece.entry_sums:
                marks[entries] = True
        return marks

    def _expanded(self, theta: Array, constants: tuple[float, ...]) -> Any:
        for outer, entry_sums in self.pieces:
            parts = [
                np.broadcast_arrays(*summand((theta[entries],), constants), entries)
                for summand, entries in entry_sums
            ]
            totals = [part[0].sum(dtype=float) for part in parts]
            value, *derivatives = outer(totals, constants) if outer else (totals[0], 1, 0)
            yield value, derivatives[: len(parts)], derivatives[len(parts) :], parts

    def value_and_gradient(self, theta: Array, constants: tuple[float, ...]) -> tuple[float, Array]:
        total, gradient = 0.0, np.zeros(len(theta))
        for value, slopes, _, parts in self._expanded(theta, constants):
            total += value
            for slope, (_, first, _, entries) in zip(slopes, parts, strict=True):
                # At the tip of a norm the slope is ∞·0, and 0 is a subgradient.
                np.add.at(gradient, entries, np.where(first == 0, 0, slope * first))
        return total, gradient

    def bends_down(self, size: int, constants: tuple[float, ...]) -> bool:
        """Whether some part has negative curvature at zero."""
        diagonal, _, coupling = self.curvature(np.zeros(size), constants)
        values = np.linalg.eigvalsh(coupling)
        return bool((diagonal < 0).any() or (values < -1e-12 * np.abs(values).sum()).any())

    def magnitude(self, theta: Array, constants: tuple[float, ...]) -> float:
        """The size of the terms before they cancel."""
        return float(sum(abs(value) for value, *_ in self._expanded(theta, constants)))

    def curvature(self, theta: Array, constants: tuple[float, ...]) -> tuple[Array, Array, Array]:
        """The Hessian as diag(d) + U·C·Uᵀ, which stays small for a very wide model."""
        count = sum(len(piece.entry_sums) for piece in self.pieces if piece.outer)
        diagonal = np.zeros(len(theta))
        directions, coupling = np.zeros((len(theta), count)), np.zeros((count, count))
        position = 0
        for piece, (_, slopes, seconds, parts) in zip(
            self.pieces, self._expanded(theta, constants), strict=True
        ):
            for k, (_, first, second, entries) in enumerate(parts):
                np.add.at(diagonal, entries, slopes[k] * second)
                if piece.outer:
                    directions[entries, position + k] = first
            if piece.outer:
                span = slice(position, position := position + len(parts))
                coupling[span, span] = np.reshape(seconds, (len(parts), len(parts)))
        finite = {"nan": 0.0, "posinf": 0.0, "neginf": 0.0}
        return np.nan_to_num(diagonal, **finite), directions, np.nan_to_num(coupling, **finite)  # type: ignore[call-overload]
