"""The values that a page has set, and those of its formulas at them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from symgd.check import notation
from symgd.check.choices import Conflict
from symgd.check.evaluate.arithmetic import Arithmetic
from symgd.check.evaluate.functions import Array
from symgd.check.evaluate.particular import NOISE, Unset, Value, array_of, value_at
from symgd.check.limits import Unreadable
from symgd.check.scope.definitions import Definition, fixed_indices
from symgd.check.scope.program import SHIFT
from symgd.check.shapes.reading import Reading
from symgd.check.tree import (
    BINDERS,
    DERIVATIVES,
    LAYER,
    OMITTED,
    ONE,
    SUB,
    SUP,
    TWO,
    UNREADABLE,
    ZERO,
    Node,
    function,
    head_symbol,
    index,
    index_letters,
    integer,
    is_numeric,
    layer_of,
    likeliest,
    negated,
    number,
    product,
    symbol,
    total,
)
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.losses import linked
from symgd.check.verdicts.rounding import Calculation
from symgd.check.verdicts.trial import Tester

_MOST_EXAMPLES = 1000
_NEAR = 0.01  # relative; enough to tell two readings apart
_STEPS_IN_ONE = 100_000  # of a finite difference
_IN_BATCH = "in the batch"  # the name of a column of ones and zeros


class Place(NamedTuple):
    """Where a number belongs: x_2^(3) is example 3 of "x_2"."""

    name: str
    example: int | None = None
    time: int | None = None  # the 1 of w^(1)


@dataclass
class Ledger:
    """One account of the numbers so far. The old values stay until a step is complete."""

    is_stated: bool  # or else exact
    values: dict[str, Any] = field(default_factory=dict)
    updated: dict[str, Any] = field(default_factory=dict)
    derived: dict[str, Any] = field(default_factory=dict)  # of names that have a definition
    slopes: dict[Node, Value] = field(default_factory=dict)

    def stepped(self) -> Ledger:
        return Ledger(self.is_stated, self.values | self.updated)


def store(values: dict[str, Any], place: Place, entries: Array) -> None:
    entries = np.squeeze(entries)
    if place.example is None:
        values[place.name] = _frozen(entries)
    elif entries.ndim:
        for entry, value in enumerate(entries, 1):
            store(values, place._replace(name=f"{place.name}_{entry}"), value)
    else:
        column = list(known) if isinstance(known := values.get(place.name), tuple) else []
        column += [math.nan] * (place.example - len(column))
        column[place.example - 1] = float(entries)
        values[place.name] = tuple(column)


def stored(values: dict[str, Any], place: Place) -> Array | None:
    if (found := array_of(place.name, values)) is None:
        return None
    entries = found[0]
    if place.example is not None:
        if not entries.ndim or place.example > entries.shape[-1]:
            return None
        entries = entries[..., place.example - 1]
    return None if np.isnan(entries).any() else entries


def _frozen(entries: Array) -> Any:
    return tuple(map(_frozen, entries)) if entries.ndim else float(entries)


class _Formula(NamedTuple):
    """What a page has given as a derivative, and the definitions that it was about."""

    derivative: Node
    tree: Node
    sources: set[Definition]
    is_confirmed: bool


class Calculator:
    """Evaluates formulas. `Unset` is raised for one that lacks a value."""

    def __init__(self, tester: Tester):
        self.tester, self.scope = tester, tester.scope
        self._formulas: list[_Formula] = []
        self._cache: dict[tuple[str, Node], Any] = {}
        self._definitions = 0  # how many there were when the cache was begun
        self._open: set[Definition] = set()

    def place(self, head: Node) -> Place | None:
        head = self._plain(likeliest(head))
        if head.kind != "symbol" or len(fixed_indices(head)) < len(head.args):
            return None
        name = head.name + "".join(f"[{n}]" for n in _numbers(head, LAYER))
        name += "".join(f"_{n}" for n in _numbers(head, SUB))
        if not (raised := _numbers(head, SUP)):
            return Place(name)
        is_data = head.name in notation.FEATURES | notation.TARGETS
        if not is_data and self.tester.facts.is_parameter(head.name) and not self.is_defined(head):
            return Place(name, time=raised[0])
        return Place(name, raised[0] or None) if raised[0] <= _MOST_EXAMPLES else None

    def input_place(self, head: Node) -> Place | None:
        """That of a name that has no definition."""
        return None if self.is_defined(likeliest(head)) else self.place(head)

    def without_time(self, parameter: Node) -> Node:
        return parameter.with_args(*(at for at in self._plain(parameter).args if at.name != SUP))

    def is_defined(self, head: Node) -> bool:
        is_name = head.kind == "symbol" and head.name not in notation.TARGETS
        return is_name and self.scope.is_defined(self._plain(head))

    def _plain(self, head: Node) -> Node:
        """The 1 of x^(1) is an example, unless some definition has layers of x."""
        if head.kind != "symbol" or layer_of(head) is None or _numbers(head, SUP):
            return head
        uses = (use for d in self.scope.recent() for use in (d.symbol, *d.body.symbols()))
        layers = any(use.name == head.name and layer_of(use) is not None for use in uses)
        examples = [at for at, part in enumerate(head.args) if part.name == LAYER][layers:]
        parts = (part.renamed(SUP) if at in examples else part for at, part in enumerate(head.args))
        return head.with_args(*parts)

    def remember(self, derivative: Node, formula: Node, is_confirmed: bool) -> None:
        """A derivative's formula is exact where a finite difference is not, as at a kink."""
        if _variables(derivative) and not formula.has(*DERIVATIVES, UNREADABLE):
            found = _Formula(derivative, formula, self._sources(derivative), is_confirmed)
            self._formulas.append(found)

    def as_arithmetic(self, tree: Node) -> Node | None:
        """A side that has only numbers, with any function that the page defines written out."""
        if is_numeric(tree):
            return tree if Calculation.of(tree) else None
        called = [node.args[0] for node in tree.walk() if node.kind == "call"]
        if any(use not in called and use.name != "π" for use in tree.symbols()):
            return None
        if (program := linked(self.tester, tree)) is None:
            return None
        written_out = program.sides[0].rewrite(_as_difference)
        return written_out if Calculation.of(written_out) else None

    def value(self, tree: Node, ledger: Ledger, claimed: Array | None = None) -> Value:
        """By the first reading that is near what is `claimed`, or else by the likeliest."""
        found: list[Value] = []
        for value in self._values(likeliest(tree), ledger):
            if claimed is None or any(map(partial(_is_near, claimed), value.of_size(claimed.size))):
                return value
            found.append(value)
        if not found or claimed is None:
            raise Unset
        return max(found, key=lambda value: bool(value.of_size(claimed.size)))

    def _values(self, tree: Node, ledger: Ledger) -> Iterator[Value]:
        """One for each reading that has any, from the first of the sources that has one."""
        for source in self._sources_of_value(tree, ledger):
            values = iter(source)
            if (first := next(values, None)) is not None:
                return chain([first], values)
        return iter(())

    def _sources_of_value(self, tree: Node, ledger: Ledger) -> Iterator[Iterable[Value]]:
        if tree in ledger.slopes:
            yield [ledger.slopes[tree]]
        if tree.kind == "symbol":
            tree = self._plain(tree)
            yield self._of_name(tree, ledger)
        elif variables := _variables(tree):
            for formula in self._formulas_for(tree, ledger.is_stated):
                pattern = _variables(formula.derivative)[0]
                yield self._entry(formula.tree, pattern, variables[0], ledger)
        elif tree.kind != "diff":
            yield self._of_scalars(tree, ledger)
        yield self._whole(tree, ledger)

    def _of_name(self, use: Node, ledger: Ledger) -> Iterator[Value]:
        place = self.place(use)
        if place and not self.is_defined(use):
            if (entries := stored(ledger.values, place)) is not None:
                yield Value(entries, 0, inputs=frozenset([place.name]))
        elif place and (definition := self.scope.candidates(use)[0]) not in self._open:
            head, quick = definition.symbol, []
            if not definition.formals and len(fixed_indices(head)) == len(use.args):
                self._open.add(definition)
                quick = self._of_scalars(definition.body, ledger)
                self._open.remove(definition)
            # The name's own numbers are what is in question.
            others = {
                k: v
                for k, v in ledger.derived.items()
                if k.partition("_")[0] != place.name.partition("_")[0]
            }
            yield from quick or self._entry(head, head, use, replace(ledger, derived=others))

    def _of_scalars(self, tree: Node, ledger: Ledger) -> list[Value]:
        """Puts a number in for each name and derivative, which needs no search for shapes."""
        parts: list[Value] = []

        def filled(node: Node) -> Node:
            if node.kind in (*BINDERS, "call", "prime", "gradient", "d") or index_letters(node):
                raise Unset
            if node.kind not in ("symbol", "diff"):
                return node.with_args(*map(filled, node.args))
            known = stored(ledger.derived, place) if (place := self.place(node)) else None
            parts.append(part := self.value(node, ledger) if known is None else Value(known, 0))
            if part.entries.size != 1 or not np.isfinite(part.entries).all():
                raise Unset
            return number(repr(float(part.entries.item())))

        try:
            numeric = filled(tree)
            readings = [Arithmetic(numeric, reading) for reading in range(1 + tree.has("either"))]
            noises = {part.entries.item(): part.noise for part in parts}
            inputs = frozenset().union(*(part.inputs for part in parts))
            found = []
            for arithmetic in readings:
                sizes = arithmetic.written
                errors = NOISE[0] * abs(sizes) + [noises.get(size, 0) for size in sizes]
                noise = arithmetic.spread(sizes, errors).max()
                found.append(Value(np.squeeze(arithmetic.at(sizes)), noise, inputs=inputs))
        except (Unset, Unreadable, ValueError):
            return []
        return found

    def _entry(self, tree: Node, pattern: Node, use: Node, ledger: Ledger) -> Iterator[Value]:
        """A formula that holds for each `pattern`, such as w_j, at one `use` of it, such as w_2."""
        letters = [at.args[0].name for at in pattern.args if at.name == SUB and index_letters(at)]
        numbers = _numbers(use, SUB)[len(_numbers(pattern, SUB)) :]
        for value in self._whole(tree, ledger, letters):
            with suppress(Unset):
                yield value.pick(next(iter(_numbers(use, SUP)), None), numbers)

    def _formulas_for(self, derivative: Node, may_be_wrong: bool) -> Iterator[_Formula]:
        """The latest first, but θ_0's own before that of any θ_j."""
        wanted = _variables(derivative)
        loss = _differentiated(derivative)
        fitting = [
            formula
            for formula in reversed(self._formulas)
            if (formula.is_confirmed or may_be_wrong)
            and _differentiated(formula.derivative) == loss
            and (
                _variables(formula.derivative) == wanted
                or (len(wanted) == 1 and _covers(_variables(formula.derivative), wanted[0]))
            )
        ]
        fitting.sort(key=lambda formula: _variables(formula.derivative) != wanted)
        return (f for f in fitting if f.sources == self._sources(f.derivative))

    def _whole(self, tree: Node, ledger: Ledger, letters: Sequence[str] = ()) -> Iterator[Value]:
        tree, values = _on_batch(tree, ledger.values)
        for reading in self._cached("readings", tree, self._readings):
            with suppress(Unset, Unreadable, Conflict):
                yield value_at(reading, values, ledger.derived, letters)

    def _readings(self, tree: Node) -> list[Reading]:
        attempts = self.tester.readings(Question(tree, ZERO))
        readings = (a.reading for a in attempts if a.reading and not a.guesses)
        # The other stages take a batch to hold every example.
        return [r for r in readings if not any(t.has("members") for t in r.hints.program.trees())]

    def _sources(self, tree: Node) -> set[Definition]:
        def find(tree: Node) -> set[Definition]:
            program = linked(self.tester, tree)
            return program.sources if program else set()

        return self._cached("sources", tree, find)  # type: ignore[no-any-return]

    def _cached(self, kind: str, tree: Node, find: Any) -> Any:
        if self._definitions != len(self.scope.earlier):
            self._cache, self._definitions = {}, len(self.scope.earlier)
        if (kind, tree) not in self._cache:
            self._cache[kind, tree] = find(tree)
        return self._cache[kind, tree]


def _as_difference(node: Node) -> Node:
    """The slope in a shift, which is what f′(2) resolves to, as a central difference."""
    if node.kind != "diff" or not node.args[1].name.startswith(SHIFT):
        return node
    (body, shift), step = node.args, Node("div", ONE, number(_STEPS_IN_ONE))
    ahead, behind = (body.replace(shift, moved) for moved in (step, negated(step)))
    return Node("div", total(ahead, negated(behind)), product(TWO, step))


def _is_near(claimed: Array, entries: Array) -> bool:
    return bool(np.allclose(entries, claimed, _NEAR, _NEAR * abs(claimed).max() + NOISE[0]))


def _numbers(use: Node, place: str) -> list[int]:
    return [integer(at.args[0]) or 0 for at in fixed_indices(use) if at.name == place]


def _variables(derivative: Node) -> list[Node]:
    """What a name is differentiated by, if the formula is just that."""
    variables = []
    while (derivative := likeliest(derivative)).kind == "diff":
        variables.append(likeliest(derivative.args[1]))
        derivative = derivative.args[0]
    head = head_symbol(derivative)
    is_general = head is not None and (
        head is derivative or not any(map(is_numeric, derivative.args[1:]))
    )
    is_named = is_general and all(variable.kind == "symbol" for variable in variables)
    return sorted(variables, key=repr) if is_named else []


def _differentiated(derivative: Node) -> Node | None:
    while (derivative := likeliest(derivative)).kind == "diff":
        derivative = derivative.args[0]
    return head_symbol(derivative)


def _covers(patterns: list[Node], use: Node) -> bool:
    """As w_j, or the whole of w, covers w_2."""
    pattern, *others = patterns
    is_same = not others and pattern.name == use.name and layer_of(pattern) == layer_of(use)
    own = _numbers(pattern, SUB)
    return is_same and not index_letters(use) and _numbers(use, SUB)[: len(own)] == own


def _on_batch(tree: Node, values: dict[str, Any]) -> tuple[Node, dict[str, Any]]:
    """With a sum over a set B = {1, 3} as one over every example, of which some count."""
    batches = {node.args[0] for node in tree.walk() if node.kind == "members" and node.args}
    if len(batches) != 1 or (batch := batches.pop()).name not in values:
        return tree, values
    members = np.ravel(values[batch.name])
    columns = (len(v) for name, v in values.items() if name != batch.name and isinstance(v, tuple))
    examples = np.arange(max(columns, default=0)) + 1
    if not np.isin(members, examples).all():
        return tree, values

    def masked(node: Node) -> Node:
        if node.kind == "sum" and node.args[3].kind == "members":
            body, letter, *_, condition = node.args
            mask = symbol(_IN_BATCH, index(letter, SUP))
            return node.with_args(product(mask, body), letter, OMITTED, OMITTED, condition)
        return number(len(members)) if node == function("abs", batch) else node

    return tree.rewrite(masked), values | {_IN_BATCH: tuple(np.isin(examples, members) * 1.0)}
