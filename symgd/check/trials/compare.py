"""Try whether two formulas are equal, at random points."""

from __future__ import annotations

import contextlib
import decimal
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from symgd.check import notation
from symgd.check.evaluation import values
from symgd.check.evaluation.evaluate import Computer, Evaluator
from symgd.check.evaluation.lookup import Beliefs, Malformed, Trace
from symgd.check.evaluation.points import Point, trial_points
from symgd.check.evaluation.readings import Reading, Readings
from symgd.check.evaluation.shapes import Shapes
from symgd.check.evaluation.values import Misfit, Value, is_array, is_vector
from symgd.check.limits import TooCostly, Unreadable
from symgd.check.printing import latex
from symgd.check.reading.layout import UNREADABLE
from symgd.check.report import CORRECT, UNCHECKED, WRONG
from symgd.check.tree import DERIVATIVES, EXAMPLE, FEATURE, ZERO, Node, free_names
from symgd.check.trials.doubts import doubts
from symgd.check.trials.knowledge import Knowledge

_ASSUMED = "it needs a symmetric matrix, or a column of ones in X, which the text may have assumed"


@dataclass(frozen=True)
class Context(Knowledge):
    """Knowledge, and the terms on which a claim is tried."""

    readings: Readings = field(default_factory=Readings)
    ranges: Mapping[str, tuple[int, int | None]] = field(default_factory=dict)
    beside: Node = ZERO  # what the claim is about, which may show shapes that its sides do not
    beliefs: Beliefs = field(default_factory=dict)
    show: Callable[[Node], str] = latex
    compute: Computer | None = None  # gives the value of a claim that is a Python function
    tolerance: Decimal = values.TOLERANCE

    def test(self, left: Node, right: Node, place: Placer | None = None) -> Finding:
        finding = self.readings.settle(lambda way: Trial(self, left, right, way, place).run())
        if finding.verdict == WRONG and finding.trial and self.note.is_foreign:
            generous = Reading(finding.trial.shapes.reading.picks, is_generous=True)
            if Trial(self, left, right, generous, place).run().holds:
                return Finding(UNCHECKED, _ASSUMED)
        return finding


class Sample(NamedTuple):
    point: Point
    indices: dict[str, int]


@dataclass
class Finding:
    verdict: str
    reason: str = ""
    is_malformed: bool = False
    is_too_costly: bool = False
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
        place: Placer | None = None,
    ):
        self.context, self.left, self.right, self.place = context, left, right, place
        trees = [*dict.fromkeys([context.beside, left, right, *context.beliefs.values()])]
        self.shapes = Shapes(context.note, context.definitions, trees, reading)
        self.is_trivial = True  # so far both sides have been zero
        self.trace = Trace()
        self.steps = 0

    def evaluate(self, tree: Node, sample: Sample) -> Value:
        with decimal.localcontext(values.ARITHMETIC), np.errstate(all="ignore"):
            evaluator = Evaluator(self.shapes, sample.point, self.context.beliefs, self.trace)
            evaluator.compute = self.context.compute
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
        choices = {name: [1, 2] if name in others else [min(2, point.examples)] for name in axes}
        choices |= {n: self._features(n, features) for n, axis in axes.items() if axis == FEATURE}
        for chosen in itertools.islice(itertools.product(*choices.values()), 64):
            yield Sample(point, dict(zip(choices, chosen, strict=True)))

    def _features(self, letter: str, features: range) -> list[int]:
        """Unless it says otherwise, a claim about θ_j may mean to leave out the intercept."""
        has_cases = self.right.has("cases") and letter in self.right.names()
        lowest = min(self.shapes.extent.lowest_feature, features.stop - 1)
        usual = (features.start if has_cases else lowest, None)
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
        is_loose = any(tree.has(*DERIVATIVES, "list") for tree in self.shapes.claim)
        if is_loose and is_vector(found) and np.shape(expected) == found.T.shape:
            return found.T
        raise Misfit("equate", expected, found)

    def agree(self, expected: Value, found: Value, tolerance: Decimal | None = None) -> bool:
        with decimal.localcontext(values.ARITHMETIC):
            if not is_array(expected) and not expected:
                expected, found = found, expected
            return values.agree(
                expected, self.aligned(expected, found), tolerance or self.context.tolerance
            )

    def run(self) -> Finding:
        try:
            return self._run()
        except Unreadable as reason:
            return Finding(
                UNCHECKED, str(reason), isinstance(reason, Malformed), isinstance(reason, TooCostly)
            )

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
        if self.is_trivial and self.trace.doubts and not self.right.has("diff", "number"):
            raise Unreadable(self.trace.doubts[0])
        is_vacuous = self.is_trivial and not self.place and self.left.has(*DERIVATIVES)
        if is_vacuous and self.right.names() & self.shapes.definitions.keys() & notation.TARGETS:
            raise Unreadable("both sides are zero, as one letter names the model and the data")
        return Finding(CORRECT)

    def holds_on_a_branch(self) -> bool:
        """Whether a formula with no kink of its own is right on one side of the other's."""
        if not self.trace.branches or any(k in self.right.walk() for k, _ in self.trace.branches):
            return False
        agreed = 0
        for point in itertools.islice(trial_points(self.shapes), 14):
            with contextlib.suppress(ArithmeticError, Unreadable):
                agreed += not any(map(self._try, self.samples(point)))
        return agreed > 1

    def _try(self, sample: Sample) -> Finding | None:
        try:
            expected = self.evaluate(self.left, sample)
        except Misfit:
            raise Malformed("the shapes on the left of this step do not fit") from None
        if self.left != self.context.beside and not self.place:
            self.trace.doubts.clear()  # this side has been found right already
        misfit, is_close = None, False
        try:
            found = self.evaluate(self.right, sample)
            if self.agree(expected, found):
                self.is_trivial &= values.largest(expected) < 1e-20
                return None
            if _rounds_to(expected, self.right):
                return None
            is_close = self.agree(expected, found, Decimal("0.02"))
        except Misfit as error:
            misfit = error
        reasons = doubts(
            self.context, self.shapes, self.left, self.right, is_close, bool(self.place)
        )
        doubt = next(itertools.chain(reasons, self.trace.doubts), "")
        return Finding(UNCHECKED if doubt else WRONG, doubt, trial=self, misfit=misfit)


def _rounds_to(value: Value, written: Node) -> bool:
    """Whether a decimal such as 0.86 is a number, to the digits that it shows."""
    digits = written.args[0] if written.kind == "neg" else written
    if digits.kind != "number" or "." not in digits.name or is_array(value):
        return False
    shown = Decimal(digits.name).copy_sign(-1 if written.kind == "neg" else 1)
    return bool(abs(value - shown) <= Decimal(1).scaleb(-len(digits.name.partition(".")[2])) / 2)


Placer = Callable[[Trial, Point], None]  # moves a point's parameters before a trial
