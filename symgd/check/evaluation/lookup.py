"""The value of a name: a size, an index, a random number, or what the note defines it to be."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from symgd.check import notation
from symgd.check.evaluation import values
from symgd.check.evaluation.points import Address, Point
from symgd.check.evaluation.shapes import ALL_TRANSPOSED, COLUMNS, Shapes
from symgd.check.evaluation.sizes import BATCH
from symgd.check.evaluation.values import ONE, ZERO, Misfit, Value, entrywise, is_array, is_vector
from symgd.check.limits import MAX_STEPS, MAX_TERMS, TooCostly, Unreadable
from symgd.check.reading.axes import is_feature
from symgd.check.reading.layout import UNREADABLE
from symgd.check.tree import EXAMPLE, FEATURE, Definition, Node

Beliefs = Mapping[tuple[str, Node], Node]  # wrong derivatives, by function and variable
_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459230781640628620899")


class Malformed(Unreadable):
    """A definition makes no sense under this reading, so the claim is not at fault."""


class Scope(NamedTuple):
    rows: range  # the examples that a sum runs over
    example: int  # the one that a bare y means, unless `stacked` makes it all of them
    stacked: bool
    indices: Mapping[str, int]
    bound: Mapping[Address, Value]  # the arguments of the calls under way
    nudges: tuple[tuple[object, Decimal], ...] = ()  # of the derivatives under way
    opened: frozenset[str] = frozenset()  # the definitions under way
    recount: int = 0  # stands in for the number of examples


@dataclass
class Trace:
    """What an evaluation met on its way."""

    reads: set[Address] = field(default_factory=set)
    nudged: set[object] = field(default_factory=set)
    branches: set[tuple[Node, bool]] = field(default_factory=set)
    doubts: list[str] = field(default_factory=list)  # reasons not to call a mismatch a mistake

    @property
    def names(self) -> set[str]:
        return {address.name for address in self.reads}


class Lookup:
    def __init__(self, shapes: Shapes, point: Point, beliefs: Beliefs, trace: Trace):
        self.shapes, self.point, self.beliefs, self.trace = shapes, point, beliefs, trace
        self.steps = 0
        self._known: dict[object, Value] = {}
        self.features = range(0)
        plain = self.scope({}, stacked=False)
        lasts = [self.position(last, plain) for last in shapes.extent.last_features]
        last = shapes.extent.fixed_features or max(lasts, default=point.features)
        self.features = range(shapes.extent.first_feature, last + 1)
        if max(last, point.examples) > MAX_TERMS:
            raise TooCostly(f"a sum or a vector has more than {MAX_TERMS:,} terms")

    def value(self, node: Node, scope: Scope) -> Value:
        raise NotImplementedError

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise TooCostly(f"the formula takes more than {MAX_STEPS:,} steps to evaluate")

    def scope(self, indices: Mapping[str, int], stacked: bool) -> Scope:
        return Scope(
            range(1, self.point.examples + 1), min(2, self.point.examples), stacked, indices, {}
        )

    def position(self, node: Node, scope: Scope) -> int:
        if node.name in scope.indices and not node.args:
            return scope.indices[node.name]
        at = self.value(node, scope._replace(nudges=()))
        if is_array(at) or abs(at) > 10**9 or at % 1:
            raise Unreadable("an index or a bound is not a whole number")
        return int(at)

    def index(self, index: Node, scope: Scope) -> int:
        """An example's letter that nothing binds stands for the example at hand."""
        at = index.args[0]
        if index.name == EXAMPLE and at.name not in scope.indices:
            loose = dict.fromkeys(at.names() - self.shapes.sizes.keys(), scope.example)
            scope = scope._replace(indices={**loose, **scope.indices})
        return self.position(at, scope)

    def _given(self, node: Node, scope: Scope) -> Address:
        if not node.args:
            return Address(node.name)
        found: dict[str, tuple[int, ...]] = {EXAMPLE: (), FEATURE: ()}
        for index in node.args:
            found[index.name] += (self.index(index, scope),)
        return Address(node.name, found[EXAMPLE], found[FEATURE])

    def _symbol(self, node: Node, scope: Scope) -> Value:
        name, shapes = node.name, self.shapes
        if not node.args and name in scope.indices:
            return Decimal(scope.indices[name])
        given = self._given(node, scope)
        if scope.bound:
            if (key := Address(name, (), given.features)) in scope.bound:
                return self._nudged(scope.bound[key], given, scope)
            if is_array(whole := scope.bound.get(Address(name))):
                chosen = self.select(whole, [(FEATURE, at) for at in given.features])
                return self._nudged(chosen, given, scope)
        if size := not node.args and shapes.sizes.get(name):
            examples = scope.recount or self.point.examples
            return Decimal(
                {EXAMPLE: examples, BATCH: self.point.batch}.get(size, self.point.features)
            )
        if self._is_defined(given, scope):
            return self._defined(given, (), scope)
        if name == shapes.extent.absorbed:
            return ZERO
        if name == "π" and name not in shapes.note.variables:
            return _PI
        if name == "e" and not node.args and not shapes.is_data(name):
            return ONE.exp()
        if name.endswith(notation.BAR) and shapes.is_data(name[:-1]):
            rows = [scope._replace(example=row, stacked=False) for row in scope.rows]
            plain = Node("symbol", *node.args, name=name[:-1])
            return sum(self._symbol(plain, row) for row in rows) / len(rows)
        return self._grid(given, scope, lambda address: self._entry_at(address, scope))

    def _is_defined(self, given: Address, scope: Scope) -> bool:
        definition = self.shapes.definitions.get(given.name)
        if definition is None or definition.symbol.name in scope.opened:
            return False
        return not (given.features and definition.symbol.name in definition.body.names())

    def _grid(self, given: Address, scope: Scope, entry: Callable[[Address], Any]) -> Value:
        """`entry` at each number of an undefined symbol that its indices leave open."""
        shapes = self.shapes
        axes, name = shapes.axes(given.name), shapes.stored_as(given.name)
        is_design = FEATURE in axes and scope.stacked and not given.examples
        if is_feature(name) and not (shapes.many_features or is_design or given.features):
            given = given._replace(features=(1,))
        is_single = not scope.stacked or (given.name == "x" and "x" in shapes.note.variables)
        if axes.count(EXAMPLE) == 1 and not given.examples and is_single:
            given = given._replace(examples=(scope.example,))
        left = {EXAMPLE: len(given.examples), FEATURE: len(given.features)}
        open_axes = []
        for axis in axes:
            left[axis] -= 1
            open_axes += [axis] * (left[axis] < 0)
        if not open_axes:
            return entry(Address(name, given.examples, given.features))
        ranges = [scope.rows if axis == EXAMPLE else self.features for axis in open_axes]
        self.spend(math.prod(map(len, ranges)))
        entries = []
        for places in itertools.product(*ranges):
            found = {EXAMPLE: given.examples, FEATURE: given.features}
            for axis, at in zip(open_axes, places, strict=True):
                found[axis] += (at,)
            entries.append(entry(Address(name, found[EXAMPLE], found[FEATURE])))
        grid = values.column(entries).reshape(len(ranges[0]), len(ranges[-1]) if ranges[1:] else 1)
        if grid.size == 1:
            return entries[0]
        return self._laid_out(grid) if EXAMPLE in open_axes else grid

    def _laid_out(self, stack: Value) -> Value:
        layout = self.shapes.layout
        return (
            stack.T
            if layout == ALL_TRANSPOSED or (layout == COLUMNS and not is_vector(stack))
            else stack
        )

    def _entry_at(self, address: Address, scope: Scope) -> Decimal:
        number = self.point.numbers.get(address)
        name, examples, features = address
        pair = examples if len(examples) == 2 else features if len(features) == 2 else None
        if name == "𝟙" or (pair and name in ("I", "δ")):
            return ZERO if pair and pair[0] != pair[1] else ONE
        if features == (0,) and is_feature(name) and self.shapes.extent.has_constant_feature:
            return ONE
        if len(examples) == 2 and name in ("w", "W"):
            on_diagonal = examples[0] == examples[1]
            return self._entry_at(Address(name, examples[:1]), scope) if on_diagonal else ZERO
        if number is None:
            if pair and pair[0] > pair[1] and self.shapes.is_symmetric:
                return self._entry_at(Address(name, examples[::-1], features[::-1]), scope)
            number = self.point.numbers[address] = self.point.draw(address, self.shapes.note)
        self.trace.reads.add(address)
        for place, step in scope.nudges:
            if place == address:
                self.trace.nudged.add(place)
                number += step
        return number

    def _call(self, node: Node, scope: Scope) -> Value:
        head, *arguments = node.args
        given = self._given(head, scope)
        if head.name in self.shapes.definitions:
            if self.shapes.definitions[head.name].symbol.name in scope.opened:
                raise Unreadable(f"{head.tex} is defined in terms of itself")
            return self._defined(given, tuple(arguments), scope)
        if is_feature(head.name) and len(arguments) == 1 and is_feature(arguments[0].name):
            examples = self._given(arguments[0], scope).examples  # a basis function is more data
            return self._grid(
                given._replace(examples=examples), scope, lambda at: self._entry_at(at, scope)
            )
        raise Unreadable(f"the note does not define {head.tex}")

    def _defined(self, given: Address, arguments: tuple[Node, ...], scope: Scope) -> Value:
        definition = self.shapes.definitions[given.name]
        examples, bound = self._pass(definition, arguments, scope)
        given = Address(definition.symbol.name, given.examples or examples, given.features)
        if not bound:
            return self._expanded(definition, given, scope)
        names = {address.name for address in bound}
        nudges = tuple(n for n in scope.nudges if getattr(n[0], "name", None) not in names)

        def apply(*passed: Value) -> Value:
            inner = scope._replace(bound={**scope.bound, **dict(zip(bound, passed, strict=True))})
            return self._expanded(
                definition, given, inner._replace(nudges=nudges, stacked=False), True
            )

        # A function of numbers acts on a vector entry by entry.
        takes_vector = definition.body.has("transpose", "norm", "sum") or (
            any(
                FEATURE in self.shapes.axes(name) and name not in self.shapes.definitions
                for name in names
            )
            and not any(is_array(v) and v.size == len(scope.rows) for v in bound.values())
        )
        return apply(*bound.values()) if takes_vector else entrywise(apply, *bound.values())

    def _pass(
        self, definition: Definition, arguments: tuple[Node, ...], scope: Scope
    ) -> tuple[tuple[int, ...], dict[Address, Value]]:
        """The example that a call picks, as h(x_i) does, and the values that it binds."""
        formals = definition.formals
        stored = self.shapes.stored_as
        own = {stored(formal.name) for formal in formals}
        is_loose = len(formals) != len(arguments) or any(
            a.kind == "run" for a in arguments + formals
        )
        if is_loose and any(argument.kind not in ("symbol", "run") for argument in arguments):
            raise Unreadable(f"{definition.symbol.tex} is defined with other arguments")
        examples: tuple[int, ...] = ()
        bound = {}
        for formal, argument in zip(arguments if is_loose else formals, arguments, strict=True):
            if argument.kind == "run":
                continue
            key = Address(
                formal.name, (), self._given(formal, scope).features if not is_loose else ()
            )
            if argument.kind == "symbol":
                passed = self._given(argument, scope)
                examples = passed.examples or examples
                is_same = (
                    stored(argument.name) == stored(formal.name) and passed.features == key.features
                )
                if is_loose or is_same or argument.name in own & notation.WEIGHTS - {formal.name}:
                    continue
            bound[key] = self.value(argument, scope)
        return examples, bound

    def _expanded(
        self, definition: Definition, given: Address, scope: Scope, fresh: bool = False
    ) -> Value:
        """A definition at the given indices, stacked along those that are left open."""
        shapes = self.shapes
        letters = [i.args[0].name for i in definition.symbol.args if i.name == FEATURE]
        is_whole = shapes.is_stacked(definition.body) and not any(
            index.name == EXAMPLE for index in definition.symbol.args
        )
        if not is_whole and not given.examples and shapes.varies(definition.body):
            if not scope.stacked:
                given = given._replace(examples=(scope.example,))
            else:
                rows = [
                    self._expanded(definition, given._replace(examples=(r,)), scope)
                    for r in scope.rows
                ]
                return self._laid_out(_stack(rows))
        if len(given.features) < len(letters):
            more = (given._replace(features=(*given.features, at)) for at in self.features)
            return _stack([self._expanded(definition, address, scope) for address in more])
        indices = {k: at for k, at in scope.indices.items() if k in shapes.feature_letters}
        inner = scope._replace(
            example=given.examples[0] if given.examples and not is_whole else scope.example,
            stacked=is_whole,
            indices=indices | dict(zip(letters, given.features, strict=False)),
            opened=scope.opened | {given.name},
        )
        result = self._body(definition, inner)
        chosen = [(FEATURE, at) for at in given.features[len(letters) :]]
        if is_whole and is_array(result) and len(scope.rows) in result.shape:
            is_single = not scope.stacked and len(scope.rows) != len(self.features)
            examples = given.examples or ((scope.example,) if is_single else ())
            given = given._replace(examples=examples)
            chosen = [*((EXAMPLE, at - scope.rows.start + 1) for at in examples), *chosen]
        return self._nudged(self.select(result, chosen), given, scope)

    def _body(self, definition: Definition, scope: Scope) -> Value:
        key = (
            definition.body,
            scope.example,
            scope.rows,
            scope.recount,
            scope.nudges,
            *scope.indices.items(),
        )
        if scope.bound or key not in self._known:
            if definition.body.kind == UNREADABLE:
                raise Unreadable(
                    f"its definition on line {definition.line}: {definition.body.name}"
                )
            try:
                self._known[key] = self.value(definition.body, scope)
            except Misfit:
                raise Malformed(
                    f"the shapes in the definition on line {definition.line} do not fit"
                ) from None
            if scope.bound:
                return self._known.pop(key)
        return self._known[key]

    def select(self, whole: Value, chosen: list[tuple[str, int]]) -> Value:
        for axis, at in chosen:
            at -= 1 if axis == EXAMPLE else self.features.start
            if not is_array(whole):
                raise Unreadable("something that is a single number has an index")
            flip = not is_vector(whole) and axis == FEATURE and len(whole) != len(self.features)
            parts = whole.ravel() if is_vector(whole) else whole.T if flip else whole
            if not 0 <= at < len(parts):
                raise Unreadable("an index runs past the end of its vector")
            whole = parts[at] if is_vector(whole) else parts[at].reshape(-1, 1)
        return whole

    def _nudged(self, value: Value, given: Address, scope: Scope) -> Value:
        """A defined quantity moves on its own when it is what a derivative is taken by."""
        for place, step in scope.nudges:
            if not isinstance(place, Address) or place.name != given.name:
                continue
            if not is_array(value):
                here = given.examples or (scope.example,)
                if place.features == given.features and place.examples in ((), here):
                    self.trace.nudged.add(place)
                    value += step
            elif place.examples or place.features:
                at = (
                    place.features[0] - self.features.start
                    if place.features
                    else place.examples[0] - 1
                )
                self.trace.nudged.add(place)
                value = value.copy()
                value.flat[at] += step
        return value


def _stack(parts: list[Value]) -> Value:
    """One part to a row."""
    if not any(map(is_array, parts)):
        return values.squeezed(values.column(parts))
    return np.vstack([np.ravel(part) for part in parts])
