"""Put a question to every reading of it, likeliest first, until one holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from symgd.check.choices import Choices, Conflict, Pins, search
from symgd.check.limits import TooCostly, Unreadable
from symgd.check.printing import latex
from symgd.check.scope.definitions import Scope
from symgd.check.scope.facts import Facts
from symgd.check.scope.link import link
from symgd.check.scope.program import SHIFT, Program
from symgd.check.shapes.elaborate import Elaborator, Reading
from symgd.check.shapes.examples import mark_examples
from symgd.check.shapes.hints import Hints
from symgd.check.verdicts.compare import Comparison, Question, compare

_RESOLUTIONS, _READINGS, _FEW_READINGS = 8, 20, 3  # how many are tried
_MARGIN = 2.0  # how much less likely than the best reading of the left side a reading may be
_MOST_COST = 5.0
_STANDARD = {"I", "𝟙", "π", "δ"}
_VANISHING = 1e-6
_LASTING = ("rank", "row", "rows", "columns", "order", "axis", "broadcast", "whole", "product")


@dataclass
class Attempt:
    hints: Hints
    resolution: Pins
    pins: Pins
    reading: Reading | None = None
    conflict: str = ""  # why there is no reading
    blames_right: bool = False  # the left side had a shape, and the right one does not fit it
    doubts: list[str] = field(default_factory=list)  # why its holding may not count
    choices: Choices = field(default_factory=Choices)
    comparison: Comparison = field(default_factory=lambda: Comparison(None))

    @property
    def program(self) -> Program:
        return self.hints.program

    @property
    def strangers(self) -> list[str]:
        """The inputs of the right side that nothing ties to the left."""
        left, right, background = map(self.inputs, range(3))
        known = set(map(_unnumbered, left | background))
        return sorted(name for name in right if _unnumbered(name) not in known)

    def inputs(self, side: int) -> set[str]:
        """The undefined names on one side, but for counts and standard constants."""
        names = self.program.leaves(self.program.sides[side]) - self.hints.sizes
        return {name for name in names - _STANDARD if not name.startswith((SHIFT, "…"))}

    @property
    def guesses(self) -> list[str]:
        return self.program.guesses + (self.reading.guesses if self.reading else [])


@dataclass
class Finding:
    question: Question
    attempts: list[Attempt] = field(default_factory=list)  # those that did not hold
    success: Attempt | None = None
    reason: str = ""  # why there is no attempt

    @property
    def holds(self) -> bool:
        return self.success is not None and not self.success.doubts

    @property
    def best(self) -> Attempt | None:
        """The likeliest attempt under the nearest definitions."""
        nearest = [a for a in self.attempts if set(a.resolution) <= {("ahead", None)}]
        return min(
            nearest,
            key=lambda a: (bool(a.strangers), bool(a.program.guesses), a.reading is None),
            default=None,
        )


class Tester:
    def __init__(self, scope: Scope, facts: Facts):
        self.scope, self.facts = scope, facts
        self._lasting: Pins = {}  # what earlier claims showed about the page's shapes
        self._read_as: Pins = {}  # and how they took its ambiguous formulas

    def test(self, question: Question, is_thorough: bool = True) -> Finding:
        finding = Finding(question)
        valueless = 0  # readings that had no value at any point, which is slow to find out
        try:
            for attempt in self._attempts(question, finding, is_thorough):
                if attempt.reading and valueless < _FEW_READINGS:
                    attempt.comparison = compare(attempt.reading, question)
                    valueless += attempt.comparison.holds is None
                if attempt.comparison.holds and not _is_vacuous(attempt, question):
                    attempt.doubts = [*attempt.program.doubts, *self._changes_of_reading(attempt)]
                    if finding.success is None or not attempt.doubts:
                        finding.success = attempt
                    if finding.holds:
                        break
                else:
                    finding.attempts.append(attempt)
        except Unreadable as reason:
            finding.reason = str(reason)
        return finding

    def _changes_of_reading(self, attempt: Attempt) -> Iterator[str]:
        for key in (*attempt.choices.open, *attempt.pins):
            is_changed = key in self._read_as and self._read_as[key] != attempt.pins.get(key)
            if is_changed and key[1].has("div") and not key[1].has("sum", "diff"):
                yield f"this and an earlier line read {latex(key[1])} in two ways. Add brackets"

    def accept(self, attempt: Attempt) -> None:
        """Hold the page to a reading that has confirmed one of its claims."""
        self.scope.used |= attempt.program.sources
        for key in (*attempt.choices.open, *attempt.pins):
            if key[0] == "either":
                self._read_as[key] = attempt.pins.get(key)
        self._lasting = {
            key: pin for key, pin in attempt.pins.items() if key[0] in _LASTING
        } or self._lasting

    def retry(self, question: Question, like: Attempt, budget: int = 1) -> Attempt | None:
        """Put a changed question under the reading of another. Returns an attempt that holds."""
        try:
            hints = self._hints(question, Choices(like.resolution))
            for attempt in self._readings(hints, like.resolution, budget, like.pins):
                if attempt.reading:
                    attempt.comparison = compare(attempt.reading, question)
                    if attempt.comparison.holds and not _is_vacuous(attempt, question):
                        return attempt
        except (Unreadable, Conflict):
            pass
        return None

    def _hints(self, question: Question, choices: Choices) -> Hints:
        program = link(question.trees, self.scope, self.facts, choices)
        mark_examples(program, self.facts, choices)
        return Hints(program, self.facts)

    def _attempts(
        self, question: Question, finding: Finding, is_thorough: bool
    ) -> Iterator[Attempt]:
        seen: list[object] = []
        budget = _RESOLUTIONS if is_thorough else 3
        for choices, hints in search(lambda c: self._hints(question, c), budget, 2):
            if isinstance(hints, Conflict):
                finding.reason = finding.reason or str(hints)
                continue
            program = hints.program
            signature = (program.sides, program.definitions, program.aliases)
            if signature in seen:
                continue
            seen.append(signature)
            first = Attempt(hints, choices.departures, {})
            is_nearest = set(choices.departures) <= {("ahead", None)}
            is_promising = is_nearest and not first.strangers
            count = (
                (_READINGS if is_thorough else 2 * _FEW_READINGS) if is_promising else _FEW_READINGS
            )
            yield from self._readings(hints, choices.departures, count)

    def _readings(
        self, hints: Hints, resolution: Pins, budget: int, start: Pins | None = None
    ) -> Iterator[Attempt]:
        elaborators: list[Elaborator] = []

        def elaborate(choices: Choices) -> Reading:
            elaborators.append(Elaborator(hints, choices))
            try:
                return elaborators[-1].run()
            except TooCostly:
                raise
            except Unreadable as reason:
                raise Conflict(str(reason)) from None

        limit = _MOST_COST
        seeds = [{}, self._lasting] if start is None else [start, {}]
        for choices, outcome in search(elaborate, budget, _MOST_COST, seeds):
            has_left = elaborators[-1].sides_done > 0
            if choices.cost > limit and choices.pins != self._lasting:
                continue
            if has_left and not elaborators[-1].guesses:
                limit = min(limit, choices.cost + _MARGIN)
            if isinstance(outcome, Conflict):
                yield Attempt(hints, resolution, choices.departures, None, str(outcome), has_left)
            else:
                yield Attempt(hints, resolution, choices.departures, outcome, choices=choices)


def _unnumbered(name: str) -> str:
    return name.rstrip("0123456789").rstrip("_")


def _is_vacuous(attempt: Attempt, question: Question) -> bool:
    """Two sides that are both zero for want of a definition prove nothing."""
    comparison = attempt.comparison
    if question.up_to_factor:
        return comparison.is_zero or abs(comparison.factor) < _VANISHING
    if not comparison.is_zero or question.at_optimum:
        return False
    is_formula = question.right.has("symbol") and not question.right.has("diff")
    return bool(attempt.program.guesses) or (question.left.kind == "diff" and is_formula)
