"""A model's derived functions, and the recipe that turns its columns into rows for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy

from symgd.calculus.objective import CORE, Term, objective_of
from symgd.calculus.penalty import pieces_of
from symgd.codegen.functions import DerivedFunctions, DerivedPenalty
from symgd.codegen.printer import lambdify
from symgd.descent.row_model import Block, RowModel
from symgd.descent.rows import Array, Rows
from symgd.errors import SymgdError
from symgd.fitting.parameters import Parameters
from symgd.language import ROW_COUNT, TARGET, Specification, evaluated
from symgd.language.expressions import symbol
from symgd.language.syntax import builtin_constants
from symgd.tables import Layout, Request, Selection, labels

_TARGET_RANGES = {
    "logistic": (1.0, "between 0 and 1. Code the two classes as 0 and 1"),
    "poisson": (np.inf, "of 0 or more, such as counts"),
}


class Recipe(NamedTuple):
    """Makes `Rows` from a `Selection`. It holds no SymPy, so it can travel to Dask workers."""

    inputs: tuple[str, ...]  # the columns that `compute` takes
    compute: Callable[..., tuple[Any, ...]] | None
    computed: tuple[str, ...]  # what `compute` returns, in words
    # A matrix is a vector's name or a list of sources. A source is a column's name, a position in
    # what `compute` returns, or None for ones.
    matrices: tuple[str | tuple[str | int | None, ...], ...]
    columns: tuple[str | int | None, ...]
    constants: tuple[float, ...]
    weights: str | None
    loss: str

    def rows(self, selection: Selection, checks: bool = True) -> Rows:
        values: dict[Any, Any] = {**selection.columns, None: 1.0}
        if self.compute is not None:
            with np.errstate(all="ignore"):
                results = self.compute([values[name] for name in self.inputs], self.constants)
            for position, result in enumerate(results):
                values[position] = result
                problem = f"{self.computed[position]} is not a finite number"
                _refuse(
                    ~np.isfinite(result) & checks, selection, problem, "Correct or remove that row."
                )
        matrices = []
        for sources in self.matrices:
            if isinstance(sources, str):
                matrices.append(selection.matrices[sources])
                continue
            matrices.append(matrix := np.empty((selection.rows, len(sources)), order="F"))
            for j, source in enumerate(sources):
                matrix[:, j] = values[source]
        columns = [values[source] for source in self.columns]
        if not isinstance(columns[-1], np.ndarray):
            columns[-1] = np.broadcast_to(columns[-1], selection.rows)
        weights = values[self.weights] if self.weights else None
        if weights is not None:
            problem = f"The weight '{self.weights}' is negative"
            _refuse(weights < 0, selection, problem, "Weights must be 0 or more.")
        if self.loss in _TARGET_RANGES:
            highest, wording = _TARGET_RANGES[self.loss]
            advice = f"The {self.loss} loss needs targets {wording}."
            outside = (columns[-1] < 0) | (columns[-1] > highest)
            _refuse(outside, selection, "The target is out of range", advice)
        return Rows(tuple(matrices), tuple(columns), weights)


def _refuse(faulty: Array, selection: Selection, problem: str, advice: str) -> None:
    if faulty.any():
        raise SymgdError(f"{problem} at {selection.place(int(faulty.argmax()))}. {advice}")


class Program:
    """Everything that is derived once for a model, whatever its data."""

    def __init__(self, spec: Specification):
        self.spec, self.objective = spec, objective_of(spec)
        self._constants = [symbol(name) for name in spec.constants] + [ROW_COUNT] * spec.counts_rows
        used = self.objective.core.free_symbols
        self._columns = [symbol(name) for name in spec.features if symbol(name) in used]
        self.functions = DerivedFunctions(self.objective, self._columns, self._constants)
        self._arranged: tuple[Layout, Parameters, RowModel, Array | None] | None = None

    @cached_property
    def constants(self) -> tuple[float, ...]:
        for name in (name for name, value in self.spec.constants.items() if value is None):
            raise SymgdError(
                f"The constant '{name}' has no value. "
                f"Give it one with constants={{'{name}': 0.1}} (--constant {name}=0.1)."
            )
        # Then the number of rows, which is set on binding, and the softness of kinks.
        return (*self.spec.constants.values(), *[1.0] * self.spec.counts_rows, 0.0)  # type: ignore[arg-type]

    @cached_property
    def factor(self) -> float:
        factor = self.spec.loss.factor
        return float(lambdify([self._constants], [factor])(self.constants)[0])

    @cached_property
    def fault(self) -> str | None:
        """Why this model can be derived but not fitted."""
        objective, has_link = self.objective, self.functions.has_link
        if self.spec.loss.name == "logistic" and not (has_link or objective.nonlinear_parameters):
            return (
                "The logistic loss needs a probability, but this formula can predict any number. "
                "Put sigmoid(...) around its right side."
            )
        if self.spec.loss.name == "custom" and (has_link or objective.is_squared):
            bend = objective.loss_curvature.subs({CORE: 0, TARGET: 1}).evalf() * self.factor
            if bend.is_number and bend.is_negative:
                return "This loss is lower for worse predictions. Put a minus sign in front of it."
        return None

    @cached_property
    def coefficients(self) -> dict[str, sympy.Expr]:
        """What each parameter multiplies, where that is data."""
        terms = (term for predictor in self.objective.predictors for term in predictor.terms)
        return {term.parameter: term.coefficient for term in terms if term.coefficient != 1}

    @cached_property
    def penalty(self) -> DerivedPenalty:
        return DerivedPenalty(pieces_of(self.spec.penalty, self.spec.params), self._constants)

    @cached_property
    def _runs(self) -> list[tuple[int, list[Term]]]:
        """Each predictor's terms, in groups whose parameters are neighbours in θ."""
        position = {name: k for k, name in enumerate(self.spec.params)}
        runs: list[tuple[int, list[Term]]] = []
        for number, predictor in enumerate(self.objective.predictors):
            last: Term | None = None
            for term in sorted(predictor.terms, key=lambda term: position[term.parameter]):
                is_next = last and position[term.parameter] == position[last.parameter] + 1
                if not (last and is_next) or term.is_dot or last.is_dot:
                    runs.append((number, []))
                runs[-1][1].append(last := term)
        return runs

    @cached_property
    def predicting_request(self) -> Request:
        spec = self.spec
        vectors = tuple(dict.fromkeys(vector for _, vector in spec.dots))
        scalars = tuple(name for name in spec.features if name not in vectors)
        by_default = spec.params if spec.arguments["params"] is None else ()
        # A constant of the loss or the penalty alone could never be mistaken for a column.
        sides = (spec.hypothesis, spec.target)
        constants = tuple(n for n in spec.constants if any(side.has(symbol(n)) for side in sides))
        constants += tuple(n for n in builtin_constants(spec.formula) if n not in spec.params)
        return Request(scalars, vectors, by_default, constants, target=spec.targets)

    @cached_property
    def training_request(self) -> Request:
        spec, request = self.spec, self.predicting_request
        scalars = (*request.scalars, *spec.targets, *([spec.weights] if spec.weights else []))
        return replace(request, scalars=tuple(dict.fromkeys(scalars)))

    @cached_property
    def training(self) -> Recipe:
        recipe = self._recipe(evaluated(self.spec.target))
        return recipe._replace(weights=self.spec.weights, loss=self.spec.loss.name)

    @cached_property
    def predicting(self) -> Recipe:
        return self._recipe(sympy.S.One)

    def check_data(self, selection: Selection) -> None:
        """Raises if a part of the formula that has no parameter, such as log(x), is undefined."""
        predictors = {predictor.symbol for predictor in self.objective.predictors}
        parts = sympy.postorder_traversal(self.objective.core)
        fixed = [part for part in parts if part.args and part.free_symbols.isdisjoint(predictors)]
        self._recipe(sympy.S.One, *fixed).rows(selection)

    def _recipe(self, target: sympy.Expr, *checked: sympy.Expr) -> Recipe:
        computed = list(checked)

        def source(expression: sympy.Expr) -> str | int | None:
            if expression.is_Symbol and expression.name not in self.spec.constants:
                return str(expression.name)
            if expression is sympy.S.One:
                return None
            computed.append(expression)
            return len(computed) - 1

        matrices = tuple(
            terms[0].coefficient.name if terms[0].is_dot else tuple(source(t.column) for t in terms)
            for _, terms in self._runs
            if not _is_intercept(terms)
        )
        columns = tuple(map(source, [*self._columns, target]))
        inputs = sorted({s for e in computed for s in e.free_symbols} - {*self._constants}, key=str)
        compute = lambdify([inputs, self._constants], computed) if computed else None
        names, words = tuple(map(str, inputs)), tuple(map(str, computed))
        return Recipe(names, compute, words, matrices, columns, self.constants, None, "")

    def arranged(self, layout: Layout) -> tuple[Parameters, RowModel, Array | None]:
        """For vectors of these lengths: the parameters, row model and nonlinear entries."""
        known = self._arranged
        if known is None or known[0] != layout:
            parameters = parameters_of(self.spec, layout)
            entries, blocks, matrices = parameters.entries, [], 0
            for predictor, run in self._runs:
                span = slice(entries[run[0].parameter].start, entries[run[-1].parameter].stop)
                blocks.append(Block(predictor, span, None if _is_intercept(run) else matrices))
                matrices += not _is_intercept(run)
            terms = [(number, term) for number, run in self._runs for term in run]
            uses = Counter(term.parameter for _, term in terms)
            intercepts = {
                number: entries[term.parameter].start
                for number, term in terms
                if term.coefficient is sympy.S.One and uses[term.parameter] == 1
            }
            model = RowModel(
                self.functions, tuple(blocks), self.constants, parameters.size, intercepts
            )
            nonlinear = np.zeros(parameters.size, bool)
            for name in self.objective.nonlinear_parameters:
                nonlinear[entries[name]] = True
            known = self._arranged = (
                layout,
                parameters,
                model,
                nonlinear if nonlinear.any() else None,
            )
        return known[1:]


def _is_intercept(terms: Sequence[Term]) -> bool:
    return len(terms) == 1 and terms[0].coefficient is sympy.S.One


def parameters_of(spec: Specification, layout: Layout) -> Parameters:
    features: dict[str, Sequence[str]] = {}
    owners: Mapping[str, str] = dict(reversed(spec.dots))
    for name, vector in spec.dots:
        columns = labels(layout, vector)
        if spec.lengths.get(vector, len(columns)) != len(columns):
            raise SymgdError(
                f"The Sum has {spec.lengths[vector]} terms, but '{vector}' has {len(columns)} "
                "columns. Make its limits, or the columns, match."
            )
        if len(features.setdefault(name, columns)) != len(columns):
            raise SymgdError(
                f"'{name}' weighs {len(features[name])} columns in '{owners[name]}' and "
                f"{len(columns)} in '{vector}'. Give each dot its own parameter."
            )
    return Parameters(spec.params, features)
