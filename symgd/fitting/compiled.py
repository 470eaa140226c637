"""Everything that is derived once for a model, whatever its data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Expr, S

from symgd.calculus.losses import least_values, properties_of
from symgd.calculus.objective import computed, objective_of, refusal, shift_free_parameters
from symgd.calculus.penalty import pieces_of
from symgd.calculus.program import Map, Term, symbols
from symgd.calculus.stable import SOFTNESS, nan_as_zero
from symgd.codegen.functions import DerivedFunctions, DerivedPenalty
from symgd.codegen.lambdified import lambdify
from symgd.descent.row_model import Block, RowModel
from symgd.descent.rows import Array
from symgd.errors import SymgdError
from symgd.fitting.axes import axis_labels, parameters_of
from symgd.fitting.parameters import Parameters
from symgd.fitting.recipe import Condition, Recipe, Source
from symgd.language import ROW_COUNT, TARGET, Specification, evaluated
from symgd.language.expressions import symbol
from symgd.language.syntax import builtin_constants
from symgd.tables import Layout, Request, Selection

_TARGET_RANGES = {
    "binary": "This loss needs targets between 0 and 1. Code two classes as 0 and 1, or as text.",
    "signed": "This loss needs two classes. Give them as −1 and 1, or as any two labels.",
    "": "This loss needs targets of 0 or more, such as counts.",
}


class Arrangement(NamedTuple):
    """A model for vectors of known lengths."""

    layout: Layout
    parameters: Parameters
    model: RowModel
    nonlinear: Array | None  # marks the entries that enter the core nonlinearly, if any do
    of_the_loss: Array | None  # and those that only the loss uses


class Likelihood(NamedTuple):
    """A row's log-density is constant(y) − its loss/ratio."""

    ratio: float
    constant: Callable[..., tuple[Any, ...]]
    has_unit_dispersion: bool  # the variance is the mean, as for Poisson counts


class BandLink(NamedTuple):
    """`end(centre, margin)` is one end of a band around the core, or else around the prediction."""

    end: Callable[..., tuple[Any, ...]]
    is_of_prediction: bool


class CompiledModel:
    """A model's derived functions, and the recipes that turn its columns into rows for them."""

    def __init__(self, spec: Specification):
        self.spec = spec = spec.for_fitting()
        self.objective, self.loss = objective_of(spec), properties_of(spec)
        if problem := refusal(spec, self.objective):
            raise SymgdError(problem)
        self._constants = [*symbols(spec.constants), *[ROW_COUNT] * spec.counts_rows]
        self._columns = [c for c in self.objective.row_data if c not in (TARGET, *self._constants)]
        self.functions = DerivedFunctions(self.objective, self._columns, self._constants)
        self._arrangement: Arrangement | None = None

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
        values = dict(zip(self._constants, self.constants, strict=False))
        return float(self.spec.loss.factor.xreplace(values))

    @cached_property
    def fault(self) -> str | None:
        """Why this model can be bound but not fitted."""
        objective = self.objective
        if self.loss.is_binary and not (objective.has_link or objective.nonlinear_parameters):
            return (
                "This loss needs a probability, but the formula can predict any number. "
                "Put sigmoid(...) around its right side."
            )
        return None

    @cached_property
    def likelihood(self) -> Likelihood | None:
        """If the loss is minus a log-likelihood, by declaration or by its form."""
        found = self.loss.as_likelihood(self.spec.is_softmax) if self.loss.conditions else None
        name, ratio, constant = found or ("", S.One, S.Zero)
        if self.spec.loss.density is not None:
            ratio, constant = S.One, S.Zero
        elif not found or not constant.free_symbols <= {TARGET}:
            return None
        return Likelihood(float(ratio), lambdify([TARGET], [computed(constant)]), name == "poisson")

    @cached_property
    def band_link(self) -> BandLink:
        """A band goes through the link, or one that suits the loss, to stay within range."""
        objective, (centre, margin) = (
            self.objective,
            sympy.symbols("centre margin", cls=sympy.Dummy),
        )
        if objective.has_link and not self.spec.is_softmax:
            end = objective.link.xreplace({objective.core: centre + margin})
            return BandLink(lambdify([centre, margin], [end]), False)
        spread = sympy.exp(-nan_as_zero(margin / (centre * (1 - centre))))
        end = centre + margin
        if self.coding in ("one-hot", "binary"):
            end = centre / (centre + (1 - centre) * spread)
        elif self.loss.conditions:
            end = centre * sympy.exp(nan_as_zero(margin / centre))
        return BandLink(lambdify([centre, margin], [end]), True)

    @cached_property
    def least_values(self) -> dict[str, float]:
        return least_values(self.spec)

    @cached_property
    def coding(self) -> str:
        """How the loss takes the labels of classes (see `Recipe`), if it takes any."""
        if self.spec.is_softmax:
            return "one-hot"
        return "binary" if self.loss.is_binary else "signed" if self.loss.is_margin else ""

    @cached_property
    def coefficients(self) -> dict[str, Expr]:
        """What each parameter multiplies, where that is data."""
        terms = (term for predictor in self.objective.predictors for term in predictor.terms)
        return {term.parameter.name: term.coefficient for term in terms if term.coefficient != 1}

    @cached_property
    def penalty(self) -> DerivedPenalty:
        return DerivedPenalty(pieces_of(self.spec.penalty, self.spec.params), self._constants)

    @cached_property
    def _runs(self) -> list[tuple[int, list[Term]]]:
        """Each predictor's terms in data, in groups of numbers that are neighbours in θ."""
        forward = self.objective.forward
        position = {name: k for k, name in enumerate(forward.parameters)}
        runs: list[tuple[int, list[Term]]] = []
        for number, predictor in enumerate(self.objective.predictors):
            terms = (term for term in predictor.terms if not forward.is_layer(term))
            following = None
            for term in sorted(terms, key=lambda term: position[term.parameter]):
                is_number = term.parameter not in forward.shapes
                if not (is_number and position[term.parameter] == following):
                    runs.append((number, []))
                runs[-1][1].append(term)
                following = position[term.parameter] + 1 if is_number else None
        return runs

    def has_intercept_beside(self, vector: str) -> bool:
        """Whether each sum that has this vector in a dot also has a parameter of its own alone."""
        uses, name = self._uses, symbol(vector)
        return all(
            any(term.coefficient is S.One and uses[term.parameter] == 1 for term in step.terms)
            for step in self.objective.predictors
            if name in step.inputs
        )

    @cached_property
    def _uses(self) -> Counter[Expr]:
        return Counter(term.parameter for step in self.objective.predictors for term in step.terms)

    def _request(self, names: Sequence[str]) -> Request:
        spec = self.spec
        vectors = tuple(name for name in names if name in spec.shapes)
        scalars = tuple(name for name in names if name not in spec.shapes)
        by_default = spec.params if spec.arguments["params"] is None else ()
        by_default = tuple(name for name in by_default if name not in spec.loss.parameters)
        # A constant of the loss or the penalty alone could never be mistaken for a column.
        sides = (*spec.equations.values(), spec.hypothesis, spec.target)
        constants = tuple(n for n in spec.constants if any(side.has(symbol(n)) for side in sides))
        constants += tuple(n for n in builtin_constants(spec.formula) if n not in spec.params)
        return Request(scalars, vectors, by_default, constants, target=spec.targets)

    @cached_property
    def predicting_request(self) -> Request:
        return self._request(self.spec.features)

    @cached_property
    def classes(self) -> str | None:
        """The target, if it may hold labels."""
        spec = self.spec
        is_one_column = spec.target.is_Symbol and (spec.is_softmax or not spec.output_axis)
        return spec.targets[0] if self.coding and is_one_column else None

    def output_labels(self, layout: Layout) -> list[str]:
        spec = self.spec
        if spec.output_axis is None:
            return [spec.target_text]
        return axis_labels(spec, layout)[spec.output_axis]

    def class_labels(self, layout: Layout) -> list[Any] | None:
        spec = self.spec
        if "classes" in layout.get(spec.targets[0], ()):
            return list(layout[spec.targets[0]]["classes"])
        if spec.is_softmax and spec.output_axis:
            return axis_labels(spec, layout)[spec.output_axis]  # type: ignore[return-value]
        return {"binary": [0, 1], "signed": [-1, 1]}.get(self.coding)

    @cached_property
    def training_request(self) -> Request:
        request = self._request([name for name in self.spec.data if name != self.classes])
        return replace(request, classes=self.classes, keeps_numbers=self.coding == "binary")

    @cached_property
    def training(self) -> Recipe:
        spec, sources = self.spec, _Sources(self)
        matrices, columns = self._matrices(sources), tuple(map(sources, [*self._columns, TARGET]))
        weights, counts = sources(spec.weight), sources(spec.counts)
        conditions = [
            Condition(sources(value), f"The {role} '{text}' is negative", "It must be 0 or more.")
            for role, text, value in (
                ("count", spec.arguments["counts"], spec.counts),
                ("weight", spec.arguments["weights"], spec.weight),
            )
            if text
        ]
        for value, advice in self._target_conditions():
            conditions.append(Condition(sources(value), "The target is out of range", advice))
        recipe = sources.recipe(matrices, columns)._replace(weights=weights, counts=counts)
        return recipe._replace(
            conditions=tuple(conditions), classes=self.classes, coding=self.coding
        )

    def _target_conditions(self) -> list[tuple[Expr, str]]:
        if self.coding == "signed":
            return [(-abs(TARGET**2 - 1), _TARGET_RANGES["signed"])]
        found = []
        for condition in self.loss.conditions if self.coding != "one-hot" else ():
            condition = condition.as_content_primitive()[1]
            is_usual = condition == TARGET or self.coding == "binary"
            wording = condition.xreplace({TARGET: evaluated(self.spec.target)})
            advice = _TARGET_RANGES[self.coding] if is_usual else f"This loss needs {wording} ≥ 0."
            if self.objective.forward.varying.isdisjoint(condition.free_symbols):
                found.append((condition, advice))
        return found

    @cached_property
    def predicting(self) -> Recipe:
        sources = _Sources(self, self.spec.features)
        return sources.recipe(self._matrices(sources), (*map(sources, self._columns), None))

    @cached_property
    def observing(self) -> tuple[Request, Recipe]:
        """As for predicting, but with the weight that a new observation would have."""
        spec = self.spec
        precision = evaluated(spec.weight) / evaluated(spec.counts)
        needed = [
            name for name in spec.data if name in spec.features or precision.has(symbol(name))
        ]
        sources = _Sources(self, needed)
        matrices, columns = self._matrices(sources), (*map(sources, self._columns), None)
        weights = sources(precision)
        return self._request(needed), sources.recipe(matrices, columns)._replace(weights=weights)

    def check_data(self, selection: Selection) -> None:
        """Raises if a part of a row that has no parameter, such as log(x), is undefined."""
        program, sources = self.objective.program, _Sources(self)
        values = (step.value for step in program.steps if isinstance(step, Map))
        for part in (part for value in values for part in sympy.postorder_traversal(value)):
            is_value = isinstance(part, Expr) and part.args and part.free_symbols
            if is_value and program.varying.isdisjoint(part.free_symbols):
                sources(part)
        sources.recipe((), ())._replace(classes=self.classes, coding=self.coding).values(selection)

    def _matrices(self, sources: _Sources) -> tuple[Source | tuple[Source, ...], ...]:
        matrices: list[Source | tuple[Source, ...]] = []
        for terms in (terms for _, terms in self._runs if not _is_intercept(terms)):
            columns = tuple(sources(term.coefficient) for term in terms)
            matrices.append(columns[0] if terms[0].is_dot else columns)
        return tuple(matrices)

    def arranged(self, layout: Layout) -> Arrangement:
        known = self._arrangement
        if known is None or known.layout != layout:
            parameters, objective = parameters_of(self.spec, layout), self.objective
            masks = (objective.nonlinear_parameters, objective.loss_parameters)
            model = self._row_model(parameters, layout)
            known = Arrangement(layout, parameters, model, *(_mask(parameters, m) for m in masks))
            self._arrangement = known
        return known

    def _row_model(self, parameters: Parameters, layout: Layout) -> RowModel:
        objective, entries = self.objective, parameters.entries
        blocks, matrices = [], 0
        for predictor, run in self._runs:
            span = slice(entries[run[0].parameter.name].start, entries[run[-1].parameter.name].stop)
            blocks.append(Block(predictor, span, None if _is_intercept(run) else matrices))
            matrices += not _is_intercept(run)
        layers = tuple(
            Block(predictor, entries[term.parameter.name], number)
            for number, (predictor, term) in enumerate(objective.layers, matrices)
        )
        intercepts = {
            number: entries[term.parameter.name]
            for number, run in self._runs
            for term in run
            if term.coefficient is S.One and self._uses[term.parameter] == 1
        }
        sizes = {axis: len(names) for axis, names in axis_labels(self.spec, layout).items()}
        axes = (objective.forward.axis_of(predictor.name) for predictor in objective.predictors)
        lengths = tuple(sizes[axis] if axis else 0 for axis in axes)
        positions = np.arange(parameters.size) if self._shift_free else np.arange(0)
        shifts = tuple(
            positions[entries[name]].reshape(parameters.shapes[name][0], -1).T
            for name in self._shift_free
        )
        size, functions = parameters.size, self.functions
        return RowModel(
            functions, tuple(blocks), self.constants, size, intercepts, lengths, layers, shifts
        )

    @cached_property
    def _shift_free(self) -> list[str]:
        return shift_free_parameters(self.spec) if self.spec.output_axis else []


class _Sources:
    """Collects what a recipe must compute. Data that is not `available` is taken as ones."""

    def __init__(self, compiled: CompiledModel, available: Sequence[str] | None = None):
        self._compiled = compiled
        self._computed: dict[Expr, int] = {}
        self._unavailable = set() if available is None else {*compiled.spec.data} - {*available}

    def __call__(self, value: Expr) -> Source:
        steps = self._compiled.objective.forward.step_of
        while names := {n: steps[n].value for n in value.free_symbols & steps.keys()}:  # type: ignore[union-attr]
            value = computed(value).xreplace(names)
        if value is S.One or any(name.name in self._unavailable for name in value.free_symbols):
            return None
        if value.is_Symbol and value.name not in self._compiled.spec.constants:
            return str(value.name)
        return self._computed.setdefault(computed(value), len(self._computed))

    def recipe(self, matrices: tuple[Source | tuple[Source, ...], ...], columns: tuple) -> Recipe:
        values, compiled = list(self._computed), self._compiled
        constants = [*compiled._constants, SOFTNESS]
        inputs = sorted({s for value in values for s in value.free_symbols} - {*constants}, key=str)
        compute = lambdify([inputs, constants], values) if values else None
        names, words = tuple(map(str, inputs)), tuple(map(str, values))
        return Recipe(names, compute, words, compiled.constants, matrices, columns)


def _is_intercept(terms: Sequence[Term]) -> bool:
    return len(terms) == 1 and terms[0].coefficient is S.One


def _mask(parameters: Parameters, chosen: frozenset[Expr]) -> Array | None:
    mask = np.zeros(parameters.size, bool)
    for parameter in chosen:
        mask[parameters.entries[parameter.name]] = True
    return mask if chosen else None
