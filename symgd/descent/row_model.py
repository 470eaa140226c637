"""What one block of rows adds to the loss, the gradient and the curvature."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from symgd.descent.rows import Array, Rows

# Too little to slow Newton's steps, but enough to keep them finite where the loss is straight.
LEAST_SECANT_WEIGHT = 1e-12

# Takes the predictors' values, the columns and the constants. An entry of the result is a plain
# number where it is the same for all rows.
RowFunction = Callable[[list[Any], tuple[Array, ...], tuple[float, ...]], tuple[Any, ...]]


class RowFunctions(Protocol):
    """The derived functions of one row, and what their symbolic form tells."""

    @property
    def loss_and_slopes(self) -> RowFunction:
        """The row's loss, then its derivative by each predictor."""

    @property
    def local_shape(self) -> RowFunction:
        """The core; the loss's slope and curvature in it; the core's slope in each predictor."""

    @property
    def prediction(self) -> RowFunction: ...

    @property
    def sweep(self) -> Callable[..., None]:
        """Makes many stochastic updates in one compiled call."""

    @property
    def smooth(self) -> RowFunctions:
        """With kinks rounded off by the last constant. The same object if there are none."""

    @property
    def least_squares(self) -> RowFunctions: ...

    @property
    def predictors(self) -> int: ...

    @property
    def roles(self) -> tuple[str, ...]:
        """For each predictor, "position", "rate", "width" or nothing: a hint for starts."""

    @property
    def phases(self) -> RowFunction | None:
        """The arguments of the core's sines and cosines that hold parameters: a hint for starts."""

    @property
    def is_squared(self) -> bool: ...

    @property
    def has_link(self) -> bool: ...

    @property
    def depends_on_residual(self) -> bool: ...

    def has_convex_loss(self, factor: float, constants: tuple[float, ...]) -> bool:
        """Whether `factor` times a row's loss is proved convex in the core."""


class Block(NamedTuple):
    """Adjacent parameters in one predictor. With no matrix, it is one parameter times 1."""

    predictor: int
    entries: slice
    matrix: int | None


class RowModel(NamedTuple):
    functions: RowFunctions
    blocks: tuple[Block, ...]
    constants: tuple[float, ...]  # the user's, then the softness of kinks
    size: int
    intercepts: dict[int, int]  # by predictor, an entry that is added to it and used nowhere else

    def predictors(self, rows: Rows, theta: Array) -> list[Any]:
        values: list[Any] = [None] * self.functions.predictors
        for predictor, entries, matrix in self.blocks:
            if matrix is None:
                part = theta[entries.start]
            else:
                part = _times(rows.matrices[matrix], theta[entries])
            values[predictor] = part if values[predictor] is None else values[predictor] + part
        return values

    def apply(self, function: RowFunction, rows: Rows, theta: Array) -> tuple[Any, ...]:
        return function(self.predictors(rows, theta), rows.columns, self.constants)

    def loss_and_gradient(self, theta: Array, rows: Rows) -> tuple[float, Array]:
        loss, *slopes = self.apply(self.functions.loss_and_slopes, rows, theta)
        if rows.weights is not None:
            loss, slopes = loss * rows.weights, [slope * rows.weights for slope in slopes]
        return _total(loss, rows), self._gathered(slopes, rows)

    def _gathered(self, slopes: list[Any], rows: Rows) -> Array:
        """Derivatives by the predictors, carried on to the parameters and summed over the rows."""
        gradient = np.zeros(self.size)
        for predictor, entries, matrix in self.blocks:
            slope = slopes[predictor]
            if matrix is None:
                gradient[entries.start] += _total(slope, rows)
            else:
                gradient[entries] += _times(rows.matrices[matrix].T, _filled(slope, rows))
        return gradient

    def shape(
        self, theta: Array, rows: Rows, scale: float, secant_weight: float
    ) -> tuple[Any, list[Any]]:
        """Each row's curvature in its core, never negative, and the core's slopes.

        A loss that is nearly straight, such as |r|, sends Newton's step too far. At a
        `secant_weight` of 1 the curvature is at least that of the parabola which touches the loss
        here and has its lowest point at a perfect fit, as in iteratively reweighted least squares.
        """
        core, slope, curvature, *core_slopes = self.apply(self.functions.local_shape, rows, theta)
        curvature = curvature * scale
        if self.functions.has_link:
            # Where a wrong prediction has saturated, the curvature underflows but the slope stays.
            curvature = np.maximum(curvature, np.abs(LEAST_SECANT_WEIGHT * scale * slope))
        elif not self.functions.is_squared:
            secant = np.nan_to_num(np.abs(scale * slope / (core - rows.columns[-1])), posinf=0)
            curvature = np.maximum(np.nan_to_num(curvature, posinf=0), secant_weight * secant)
        return curvature if rows.weights is None else curvature * rows.weights, core_slopes

    def jacobian(self, rows: Rows, slopes: list[Any], dtype: Any = np.float64) -> Array:
        """One row of ∂core/∂θ for each row, given ∂core/∂predictor."""
        by_rows = any(m.strides[0] > m.strides[1] and m.shape[1] > 8 for m in rows.matrices)
        is_disjoint = sum([b.entries.stop - b.entries.start for b in self.blocks]) == self.size
        allocate = np.empty if is_disjoint else np.zeros
        result = allocate((rows.length, self.size), dtype, "C" if by_rows else "F")
        for predictor, entries, matrix in self.blocks:
            slope = slopes[predictor]
            slope = slope[:, None] if isinstance(slope, np.ndarray) and slope.ndim else slope
            source = 1.0 if matrix is None else rows.matrices[matrix]
            if not is_disjoint:
                result[:, entries] += source * slope
            elif isinstance(slope, int) and slope == 1:
                result[:, entries] = source
            else:
                np.multiply(source, slope, out=result[:, entries], dtype=dtype, casting="same_kind")
        return result

    def gram(
        self,
        theta: Array,
        scale: float,
        secant_weight: float,
        basis: Array | None,
        dtype: Any,
        rows: Rows,
    ) -> tuple[Array]:
        """Σ curvature · ∇core ∇coreᵀ, in the coordinates of `basis` if there is one."""
        curvature, slopes = self.shape(theta, rows, scale, secant_weight)
        jacobian = self.jacobian(rows, slopes, dtype)
        if isinstance(curvature, np.ndarray) and curvature.ndim:
            jacobian *= np.sqrt(curvature, dtype=dtype, casting="same_kind")[:, None]
            curvature = 1
        if basis is not None:
            jacobian = np.dot(jacobian, basis)
        return (np.multiply(np.dot(jacobian.T, jacobian), curvature, dtype=float),)

    def gram_diagonal(
        self, theta: Array, scale: float, secant_weight: float, rows: Rows
    ) -> tuple[Array]:
        curvature, slopes = self.shape(theta, rows, scale, secant_weight)
        jacobian = self.jacobian(rows, slopes)
        return (np.dot(_filled(curvature, rows), np.square(jacobian, out=jacobian)),)

    def gram_times(
        self, theta: Array, scale: float, secant_weight: float, vector: Array, rows: Rows
    ) -> tuple[Array]:
        curvature, slopes = self.shape(theta, rows, scale, secant_weight)
        change = curvature * self.change_in_core(rows, slopes, vector)
        return (self._gathered([change * slope for slope in slopes], rows),)

    def change_in_core(self, rows: Rows, slopes: list[Any], step: Array) -> Any:
        return sum(map(np.multiply, slopes, self.predictors(rows, step)))


def _times(matrix: Array, vector: Array) -> Array:
    # np.dot always lets other threads run, but it copies a strided matrix, which `@` does not.
    return np.dot(matrix, vector) if matrix.flags.forc else matrix @ vector  # type: ignore[no-any-return]


def _filled(values: Any, rows: Rows) -> Array:
    is_full = isinstance(values, np.ndarray) and values.ndim
    return values if is_full else np.full(rows.length, float(values))


def _total(values: Any, rows: Rows) -> float:
    return np.add.reduce(_filled(values, rows))  # type: ignore[no-any-return]
