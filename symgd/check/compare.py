"""Try whether two formulas are equal, and whether a difference can be trusted to be a mistake."""

from __future__ import annotations

import decimal
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from symgd.check import notation, values
from symgd.check.evaluate import Evaluator
from symgd.check.layout import UNREADABLE
from symgd.check.limits import Unreadable
from symgd.check.lookup import Beliefs, Malformed, Trace
from symgd.check.note import Definition, Note
from symgd.check.points import Point, trial_points
from symgd.check.readings import Reading
from symgd.check.report import CORRECT, UNCHECKED, WRONG
from symgd.check.shapes import Shapes, definitions_used
from symgd.check.tree import DERIVATIVES, EXAMPLE, FEATURE, Node, free_names, free_symbols
from symgd.check.values import Misfit, Value, is_array, is_vector

_UNIVERSAL = {"π", "e", "I", "𝟙", "σ", "δ"}


@dataclass(frozen=True)
class Context:
    """What is known at one place in a note."""

    note: Note
    definitions: Mapping[str, Definition]
    ranges: Mapping[str, tuple[int, int | None]] = field(default_factory=dict)
    beliefs: Beliefs = field(default_factory=dict)

    def names_behind(self, *trees: Node) -> set[str]:
        """The undefined names that some formulas come down to."""
        used = definitions_used(trees, self.definitions)
        names = {name for tree in trees for name in free_names(tree)}
        for definition in used.values():
            own = {formal.name for formal in definition.formals} - self.note.parameters
            own -= notation.FEATURES | notation.TARGETS
            names |= free_names(definition.body) - own
        return names - used.keys()


class Sample(NamedTuple):
    point: Point
    indices: dict[str, int]


@dataclass
class Finding:
    verdict: str
    reason: str = ""
    is_malformed: bool = False
    trial: Trial | None = None  # of a wrong claim, for its diagnosis
    misfit: Misfit | None = None

    @property
    def holds(self) -> bool:
        return self.verdict == CORRECT


class Trial:
    """One claim, `left = right`, under one reading."""

    def __init__(
        self,
        context: Context,
        left: Node,
        right: Node,
        reading: Reading,
        beside: Iterable[Node] = (),
        place: Callable[[Trial, Point], None] | None = None,
    ):
        """`beside` are related formulas that show shapes; `place` moves a point's parameters."""
        self.context, self.left, self.right, self.place = context, left, right, place
        trees = [*dict.fromkeys([*beside, left, right, *context.beliefs.values()])]
        self.shapes = Shapes(context.note, context.definitions, trees, reading)
        self.trace = Trace()
        self.steps = 0

    def evaluate(self, tree: Node, sample: Sample) -> Value:
        with decimal.localcontext(values.ARITHMETIC):
            evaluator = Evaluator(self.shapes, sample.point, self.context.beliefs, self.trace)
            try:
                scope = evaluator.scope(sample.indices, self.shapes.is_stacked(tree))
                return evaluator.value(tree, scope)
            except RecursionError:
                raise Unreadable("the definitions are nested too deeply") from None
            finally:
                self.steps += evaluator.steps

    def samples(self, point: Point) -> Iterator[Sample]:
        """The point, with each value of the indices that the claim leaves free."""
        if self.place:
            self.place(self, point)
        axes: dict[str, str] = {}
        for tree in (self.left, self.right):
            free = free_names(tree) - self.shapes.sizes.keys()
            for index in (node for node in tree.walk() if node.kind == "index" and node.tex):
                for name in index.names() & free:
                    axes.setdefault(name, index.name)
        features = Evaluator(self.shapes, point, {}, Trace()).features
        others = [name for name, axis in axes.items() if axis == EXAMPLE][1:]
        choices = {name: [min(2, point.examples)] for name in axes} | {
            name: [1, 2] for name in others
        }
        choices |= {n: self._features(n, features) for n, axis in axes.items() if axis == FEATURE}
        for chosen in itertools.islice(itertools.product(*choices.values()), 64):
            yield Sample(point, dict(zip(choices, chosen, strict=True)))

    def _features(self, letter: str, features: range) -> list[int]:
        """Unless it says otherwise, a claim about θ_j may mean to leave out the intercept."""
        has_cases = self.right.has("cases") and letter in self.right.names()
        usual = (features.start if has_cases else min(1, features.stop - 1), None)
        stated = self.context.ranges.get(letter, usual)
        if stated[1] is not None:
            stated = self.shapes.reading.choose(("range", letter, self.right), [stated, usual])
        first, last = stated
        chosen = range(max(first, features.start), features.stop) if last is None else [first]
        return (
            list(chosen) if len(chosen) < 5 else [chosen[0], chosen[len(chosen) // 2], chosen[-1]]
        )

    def aligned(self, expected: Value, found: Value) -> Value:
        """`found` in the shape of `expected`; a gradient may be a row or a column."""
        if np.shape(expected) == np.shape(found):
            return found
        if is_array(expected) and not is_array(found) and not found:
            return expected * 0
        if is_vector(expected) and is_vector(found) and expected.size == found.size:
            if any(tree.has(*DERIVATIVES, "list") for tree in self.shapes.claim):
                return found.T
        raise Misfit("equate", expected, found)

    def agree(self, expected: Value, found: Value) -> bool:
        with decimal.localcontext(values.ARITHMETIC):
            if not is_array(expected) and not expected:
                expected, found = found, expected
            return values.agree(expected, self.aligned(expected, found))

    def run(self) -> Finding:
        try:
            return self._run()
        except Unreadable as reason:
            return Finding(UNCHECKED, str(reason), isinstance(reason, Malformed))

    def _run(self) -> Finding:
        for tree in (self.right, self.left):
            if tree.kind == UNREADABLE:
                raise Unreadable(tree.name)
        agreed = 0
        for point in trial_points(self.shapes):
            try:
                samples = list(self.samples(point))
                for sample in samples:
                    if finding := self._try(sample):
                        return finding
            except ArithmeticError:
                continue  # outside the domain of a logarithm or a root, or on a kink
            agreed += bool(samples)
            branches = self.trace.branches
            is_covered = all((kink, not side) in branches for kink, side in branches)
            if agreed >= (5 if branches else 2) and is_covered:
                break
        if agreed < 2:
            raise Unreadable("found no point at which both sides are defined")
        return Finding(CORRECT)

    def _try(self, sample: Sample) -> Finding | None:
        try:
            expected = self.evaluate(self.left, sample)
        except Misfit:
            raise Malformed("the shapes on the left of this step do not fit") from None
        try:
            found = self.evaluate(self.right, sample)
            if self.agree(expected, found):
                return None
        except Misfit as misfit:
            return self._differs(misfit, None)
        return self._differs(
            None,
            values.largest(expected - self.aligned(expected, found)) / values.largest(expected)
            if values.largest(expected)
            else None,
        )

    def _differs(self, misfit: Misfit | None, error: Decimal | None) -> Finding:
        doubt = next(self._doubts(error), "")
        return Finding(UNCHECKED if doubt else WRONG, doubt, trial=self, misfit=misfit)

    def _doubts(self, error: Decimal | None) -> Iterator[str]:
        """Reasons why unequal sides may be the checker's failure to follow, and no mistake."""
        context, shapes = self.context, self.shapes
        for name in sorted(self.strangers()):
            yield f"the note does not say what {name} is"
        for name in sorted(context.names_behind(*shapes.claim)):
            is_prediction = notation.HAT in name or name == "h"
            if is_prediction and not shapes.is_given(name) and not self._is_target(name):
                yield f"the note does not define {name}"
        yield from self.trace.doubts
        yield from shapes.doubts
        rounded = [n.name for n in self.right.walk() if n.kind == "number" and "." in n.name]
        if error is not None and any(len(r.lstrip("0.")) > 1 for r in rounded) and error < 0.02:
            if any(len(r.partition(".")[2]) > 1 for r in rounded):
                yield "the sides agree only if the decimals are rounded"
        left = context.names_behind(self.left)
        is_worked = any(
            setting.name in left - {"x"} or len(left) == 1 for setting in context.note.settings
        )
        if left and not context.names_behind(self.right) and self.right.has("number"):
            if is_worked or any(
                address.examples != (2,) for address in self.trace.reads if address.examples
            ):
                yield "it gives a number for particular data"
        if shapes.varies(self.left) and not shapes.is_stacked(self.left) and not self.place:
            if (
                not shapes.varies(self.right)
                and not self.left.has("sum")
                and any(map(shapes.is_data, context.names_behind(self.right)))
                and _sums_examples(self.right)
            ):
                yield "the left side is for one example, and the right side for all"

    def _is_target(self, name: str) -> bool:
        """Now and then ŷ is the data and y the prediction."""
        return (
            name.removesuffix(notation.HAT) in self.shapes.definitions
            or "y" not in self.shapes.names
        )

    def strangers(self) -> set[str]:
        """The names on the right that nothing before has introduced."""
        context, shapes = self.context, self.shapes
        bodies = [definition.body for definition in context.definitions.values()]
        known = context.names_behind(*(tree for tree in shapes.claim if tree != self.right))
        known |= {name for body in bodies for name in body.names()} | _UNIVERSAL
        known = {shapes.stored_as(name) for name in known} | shapes.sizes.keys()
        indices = {name for s in free_symbols(self.right) for i in s.args for name in i.names()}
        names = context.names_behind(self.right) - indices
        plain = {name: shapes.stored_as(name.removesuffix(notation.BAR)) for name in names}
        return {name for name in names if plain[name] not in known and name not in known}


def _sums_examples(tree: Node) -> bool:
    return any(n.kind == "sum" and n.args[1].name == EXAMPLE or n.name == "X" for n in tree.walk())
