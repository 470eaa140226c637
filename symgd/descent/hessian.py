"""The true Hessian, from differences of the derived gradient."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from symgd.descent.rows import Array

MOST_DIFFERENCED = 60  # parameters; each takes a few passes over the rows
# Relative steps. The first balances rounding against truncation; the others resolve a sharp bend.
_STEPS = (1e-5, 1e-7, 1e-9, 1e-11, 1e-13)
_AGREEMENT = 1e-3  # between two steps' estimates, at which the longer is trusted
_CLOSE = 0.5


def differenced_hessian(gradient_at: Callable[[Array], Array], theta: Array, units: Array) -> Array:
    """Central differences. `units` is a size for each parameter."""

    def column(entry: int, length: float) -> Array:
        above, below = theta.copy(), theta.copy()
        above[entry] += length * units[entry]
        below[entry] -= length * units[entry]
        return (gradient_at(above) - gradient_at(below)) / (above[entry] - below[entry])  # type: ignore[no-any-return]

    def settled_column(entry: int) -> Array:
        longer, last_change = column(entry, _STEPS[0]), np.inf
        for length in _STEPS[1:]:
            shorter = column(entry, length)
            change = abs(shorter[entry] - longer[entry]) / (abs(shorter[entry]) or 1.0)
            # Estimates that were close and now part again show that rounding has taken over.
            if change <= _AGREEMENT or last_change < min(change, _CLOSE):
                break
            longer, last_change = shorter, change
        return longer

    hessian = np.array([settled_column(entry) for entry in range(len(theta))])
    return (hessian + hessian.T) / 2  # type: ignore[no-any-return]
