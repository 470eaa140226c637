"""The derived expressions, lambdified for the descent. Each is made on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symgd.calculus import penalty as symbolic
from symgd.calculus.objective import CORE, RESIDUAL, SymbolicObjective, slope_of
from symgd.calculus.rules import derivative
from symgd.calculus.stable import SOFTNESS
from symgd.codegen.printer import Definitions, lambdify
from symgd.descent.penalty import Derivatives, Penalty, PenaltyPiece
from symgd.descent.row_model import RowFunction
from symgd.language import TARGET


class DerivedFunctions:
    """The `RowFunctions` of an objective."""

    def __init__(
        self,
        objective: SymbolicObjective,
        columns: Sequence[sympy.Symbol],
        constants: Sequence[sympy.Symbol],
    ):
        self._objective, self._symbols = objective, (columns, constants)
        predictors = [predictor.symbol for predictor in objective.predictors]
        self._groups = (predictors, [*columns, TARGET], [*constants, SOFTNESS])
        self._definitions: Definitions = ((CORE, objective.core), (RESIDUAL, CORE - TARGET))
        self.predictors = len(predictors)
        self.has_link = objective.link != CORE
        self.depends_on_residual = objective.loss_variable == RESIDUAL

    @cached_property
    def is_squared(self) -> bool:
        return self._objective.is_squared

    @property
    def roles(self) -> tuple[str, ...]:
        return self._objective.roles

    def has_convex_loss(self, factor: float, constants: tuple[float, ...]) -> bool:
        values = dict(zip(self._symbols[1], constants, strict=False))
        return self._objective.has_convex_loss(factor, values)

    @cached_property
    def _slopes(self) -> list[sympy.Expr]:
        return [self._objective.loss_slope * slope for slope in self._objective.core_slopes]

    @cached_property
    def loss_and_slopes(self) -> RowFunction:
        return lambdify(self._groups, [self._objective.row_loss, *self._slopes], self._definitions)

    @cached_property
    def local_shape(self) -> RowFunction:
        objective = self._objective
        results = [CORE, objective.loss_slope, objective.loss_curvature, *objective.core_slopes]
        return lambdify(self._groups, results, self._definitions)

    @cached_property
    def prediction(self) -> RowFunction:
        return lambdify(self._groups, [self._objective.link], self._definitions)

    @cached_property
    def phases(self) -> RowFunction | None:
        phases = self._objective.phases
        return lambdify(self._groups, phases) if phases else None

    @cached_property
    def sweep(self) -> Callable[..., None]:
        from symgd.codegen.kernels import compiled_sweep

        return compiled_sweep(self._groups, self._slopes, self._definitions)

    @cached_property
    def smooth(self) -> DerivedFunctions:
        smooth = self._objective.smooth
        return self if smooth is self._objective else DerivedFunctions(smooth, *self._symbols)

    @cached_property
    def least_squares(self) -> DerivedFunctions:
        return DerivedFunctions(self._objective.least_squares, *self._symbols)

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask workers get the finished functions, and derive nothing."""
        shipped = (
            "loss_and_slopes",
            "local_shape",
            "prediction",
            "predictors",
            "has_link",
            "is_squared",
        )
        return _Shipped, ({name: getattr(self, name) for name in shipped},)


class _Shipped:
    def __init__(self, attributes: Mapping[str, Any]):
        vars(self).update(attributes)


class DerivedPenalty:
    """Makes the numeric `Penalty` and L1 weights, once the lengths of vectors are known."""

    def __init__(self, pieces: Sequence[symbolic.Piece], constants: Sequence[sympy.Symbol]):
        self._constants = [*constants, SOFTNESS]
        weights = [(piece, piece.l1_weight) for piece in pieces]
        self._l1 = [
            (lambdify([self._constants], [weight]), piece.tallies[0].parameters)
            for piece, weight in weights
            if weight is not None and not weight.is_negative
        ]
        rest = [piece for piece, weight in weights if weight is None or weight.is_negative]
        smooth = [piece.smooth() for piece in rest]
        self._pieces = list(map(self._lambdified, rest))
        self._smooth = list(map(self._lambdified, smooth)) if smooth != rest else None
        self._is_quadratic = all(piece.is_quadratic for piece in rest)

    def _derivatives(self, function: sympy.Expr, variables: list[sympy.Dummy]) -> Derivatives:
        first = [slope_of(function, variable) for variable in variables]
        second = [derivative(slope, variable) for slope in first for variable in variables]
        return lambdify([variables, self._constants], [function, *first, *second])

    def _lambdified(self, piece: symbolic.Piece) -> Any:
        totals = [tally.symbol for tally in piece.tallies]
        outer = None if piece.is_separable else self._derivatives(piece.outer, totals)
        return outer, [
            (self._derivatives(tally.summand, [symbolic.ENTRY]), tally.parameters)
            for tally in piece.tallies
        ]

    def bind(
        self, entries: Mapping[str, slice], size: int, constants: tuple[float, ...]
    ) -> tuple[Penalty, np.ndarray | None]:
        def indices(names: Sequence[str]) -> np.ndarray:
            return np.concatenate([np.arange(entries[n].start, entries[n].stop) for n in names])

        def placed(pieces: Sequence[Any]) -> tuple[PenaltyPiece, ...]:
            return tuple(
                PenaltyPiece(outer, tuple((summand, indices(names)) for summand, names in tallies))
                for outer, tallies in pieces
            )

        l1 = np.zeros(size) if self._l1 else None
        for weight, names in self._l1:
            np.add.at(l1, indices(names), weight(constants)[0])  # type: ignore[arg-type]
        smooth = None if self._smooth is None else placed(self._smooth)
        penalty = Penalty(placed(self._pieces), smooth, self._is_quadratic)
        if penalty.pieces and penalty.is_quadratic and penalty.bends_down(size, constants):
            penalty = penalty._replace(is_quadratic=False)
        return penalty, l1
