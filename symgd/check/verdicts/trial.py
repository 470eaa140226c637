"""Put a question to every reading of it, likeliest first, until one holds."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from symgd.check import cues, notation
from symgd.check.choices import Choices, Conflict, Pins, search
from symgd.check.limits import Budget, TooCostly, Unreadable
from symgd.check.printing import latex
from symgd.check.scope.definitions import Definition, Scope
from symgd.check.scope.facts import Facts
from symgd.check.scope.link import link
from symgd.check.scope.lookup import ALL, STALE
from symgd.check.scope.program import SHIFT, Program
from symgd.check.shapes.examples import mark_examples
from symgd.check.shapes.hints import Hints
from symgd.check.shapes.reading import ClaimReader, Reading
from symgd.check.tree import SUB, SUP, ZERO, Node, entry_letters, index_letters, negated
from symgd.check.verdicts.compare import (
    Comparison,
    Question,
    compare,
    doubts_about,
)

_RESOLUTIONS, _READINGS, _FEW_READINGS = 8, 20, 3  # how many are tried
_MARGIN = 2.0  # how much less likely than the best reading of the left side a reading may be
_MOST_COST = 5.0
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

    def evaluate(self, question: Question) -> None:
        """Compare the sides. Lengths that do not match only rule out this reading."""
        assert self.reading
        try:
            self.comparison = compare(self.reading, question)
        except Conflict as conflict:
            self.reading, self.conflict = None, str(conflict)

    @cached_property
    def strangers(self) -> list[str]:
        """The inputs of the right side that nothing ties to the left."""
        left, right, background = map(self.inputs, range(3))
        known = set(map(_unnumbered, left | background))
        return sorted(name for name in right if _unnumbered(name) not in known)

    def inputs(self, side: int) -> set[str]:
        """The undefined names on one side, but for counts and standard constants."""
        names = self.program.leaves(self.program.sides[side]) - self.hints.sizes
        is_kronecker = self.hints.slots["δ"] + self.hints.examples["δ"] == 2
        names -= notation.STANDARD | {"δ"} if is_kronecker else notation.STANDARD
        return {name for name in names if not name.startswith((SHIFT, "…", "I_"))}

    @property
    def mixes_examples(self) -> bool:
        """Whether the W of Z = WX is read as m × m, as only weighted least squares has it."""
        tensor = self.reading.tensors.get("W") if self.reading else None
        is_square = tensor and [axis.root.is_example for axis in tensor.axes] == [True, True]
        return bool(is_square) and any(
            node.kind == "mul" and node.args[0].name == "W" for node in self.program.nodes()
        )

    @property
    def guesses(self) -> list[str]:
        return self.program.guesses + (self.reading.guesses if self.reading else [])


@dataclass
class Finding:
    question: Question
    attempts: list[Attempt] = field(default_factory=list)  # those that did not hold
    success: Attempt | None = None
    reason: str = ""  # why there is no attempt
    stale: Definition | None = None  # of an earlier section, without which the claim holds

    @property
    def holds(self) -> bool:
        return self.success is not None and not self.success.doubts

    @property
    def is_refuted(self) -> bool:
        """Whether the sides differ under the nearest definitions, with nothing guessed."""
        best = self.best
        return bool(best and best.comparison.holds is False and not best.guesses)

    @property
    def best(self) -> Attempt | None:
        """The likeliest attempt under the nearest definitions."""
        nearest = [attempt for attempt in self.attempts if _is_nearest(attempt.resolution)]
        return min(nearest, key=_oddities, default=None)


class Tester:
    def __init__(self, scope: Scope, facts: Facts, budget: Budget | None = None):
        self.scope, self.facts, self.budget = scope, facts, budget or Budget()
        self._lasting: Pins = {}  # what earlier claims showed about the page's shapes
        self._read_as: Pins = {}  # and how they took its ambiguous formulas

    def test(self, question: Question, is_thorough: bool = True) -> Finding:
        finding = Finding(question)
        self._gather(finding, self._attempts(question, finding, is_thorough))
        best, is_refuted = finding.best, finding.is_refuted
        if finding.success or not best or question.at_optimum or question.right == ZERO:
            return finding
        # What holds with a name left open holds for any definition of it, usable or not.
        stale = [d for d in best.program.sources if d.section < self.scope.section]
        levels = [STALE] if stale else []
        if best.program.sources and not (is_refuted or best.blames_right):
            levels.append(ALL)
        for forgotten in levels:
            opened = Finding(question)
            self._gather(opened, self._attempts_without(question, forgotten))
            if opened.success and is_refuted:
                return replace(finding, stale=min(stale, key=lambda d: (d.order(), d.name)))
            if opened.holds:
                return replace(finding, success=opened.success)
        return finding

    def read(self, question: Question) -> Attempt | None:
        """The likeliest reading, with no comparison."""
        with suppress(Unreadable):
            attempts = self._attempts(question, Finding(question), is_thorough=False)
            return next((a for a in attempts if a.reading and _is_nearest(a.resolution)), None)
        return None

    def readings(self, question: Question) -> list[Attempt]:
        """The likeliest few under the nearest definitions, with no comparison."""
        with suppress(Unreadable, Conflict):
            return list(self._readings(self._hints(question, Choices()), {}, 2 * _FEW_READINGS))
        return []

    def _gather(self, finding: Finding, attempts: Iterator[Attempt]) -> None:
        """Compare the sides under each attempt, until they agree."""
        question = finding.question
        beyond: list[str] = []  # a failure past the usual points, which another reading may miss
        valueless = 0  # readings that had no value at any point, which is slow to find out
        try:
            for attempt in attempts:
                if attempt.reading and valueless < _FEW_READINGS:
                    attempt.evaluate(question)
                    valueless += bool(attempt.reading) and attempt.comparison.holds is None
                # A reading that makes both sides zero does not outweigh one that tells them apart.
                is_evasive = attempt.comparison.is_zero and ZERO not in question.trees[:2]
                is_vacuous = _is_vacuous(attempt, question) or (is_evasive and finding.is_refuted)
                if attempt.comparison.holds and not is_vacuous:
                    attempt.doubts = [*attempt.program.doubts, *self._strains(attempt, question)]
                    assert attempt.reading
                    beyond = beyond or doubts_about(attempt.reading, question, attempt.comparison)
                    attempt.doubts += beyond
                    attempt.doubts += attempt.program.superseded if finding.is_refuted else []
                    if finding.success is None or not attempt.doubts:
                        finding.success = attempt
                    if finding.holds:
                        break
                else:
                    finding.attempts.append(attempt)
                if self.budget.is_spent:
                    break
        except (Unreadable, Conflict) as reason:
            finding.reason = str(reason)

    def _attempts_without(self, question: Question, forgotten: int) -> Iterator[Attempt]:
        resolution: Pins = {("forget", None): forgotten}
        hints = self._hints(question, Choices(resolution))
        if not Attempt(hints, resolution, {}).strangers:
            yield from self._readings(hints, resolution, _FEW_READINGS)

    def _strains(self, attempt: Attempt, question: Question) -> Iterator[str]:
        """What is too unlikely in a reading for it to confirm a claim."""
        may_be_square = not question.at_optimum or cues.SQUARE in self.facts.mentioned
        tensors = attempt.reading.tensors if attempt.reading and not may_be_square else {}
        for name in sorted(notation.FEATURES & tensors.keys()):
            assert attempt.comparison.sample
            axes, (_, stated) = tensors[name].axes, self.facts.shapes.get(name, (0, ()))
            lengths = {len(attempt.comparison.sample.point.sizes.span(axis)) for axis in axes}
            if len(lengths) < len(axes) and len(set(stated)) != 1:
                yield "this holds only if the data are a square matrix. Say so"
        for key, rank in attempt.pins.items():
            if (
                key[0] == "rank"
                and isinstance(rank, int)
                and rank < attempt.hints.sure_rank(key[1])
            ):
                shape = "a vector" if rank else "a number"
                yield f"this holds only if {attempt.program.spelling(key[1])} is {shape}. Say so"
        for key, pin in attempt.pins.items():
            if key[0] == "product" and pin is False and attempt.hints.is_dot_product(key[1]):
                yield f"this holds only if {latex(key[1])} is taken entry by entry. Write ⊙"
        count = self.facts.count_left_to_dw(question.left, question.right)
        if count and self.facts.has_mean_in_dz is False and count not in question.right.symbols():
            yield f"the slopes above are those of one example, so this needs 1/{count.name}"
        for letter in _strays(question, attempt.program):
            yield f"the index {letter} stands on the right only. Use that of the left side"
        for entry in _without_example(question.right):
            yield f"{latex(entry)} lacks the index of its example. Write it"
        for key in (*attempt.choices.open, *attempt.pins):
            is_changed = key in self._read_as and self._read_as[key] != attempt.pins.get(key)
            if is_changed and key[1].has("div") and not key[1].has("sum", "diff"):
                yield f"this and an earlier line read {latex(key[1])} in two ways. Add brackets"

    def accept(self, attempt: Attempt) -> None:
        """Hold the page to a reading that has confirmed one of its claims."""
        self.scope.used |= attempt.program.sources
        self.scope.confirmed |= attempt.program.sources
        for key in (*attempt.choices.open, *attempt.pins):
            if key[0] == "either":
                self._read_as[key] = attempt.pins.get(key)
        self._lasting = {
            key: pin for key, pin in attempt.pins.items() if key[0] in _LASTING
        } or self._lasting

    def retry(self, question: Question, like: Attempt, budget: int = 1) -> Attempt | None:
        """Put a changed question under the reading of another. Returns an attempt that holds."""
        if self.budget.is_spent:
            return None
        try:
            hints = self._hints(question, Choices(like.resolution))
            for attempt in self._readings(hints, like.resolution, budget, like.pins):
                if attempt.reading:
                    attempt.evaluate(question)
                    if attempt.comparison.holds and not _is_vacuous(attempt, question):
                        return attempt
        except (Unreadable, Conflict):
            pass
        return None

    def _hints(self, question: Question, choices: Choices) -> Hints:
        return self._marked(self._linked(question, choices), choices)

    def _linked(self, question: Question, choices: Choices) -> Program:
        program = link(question.trees, self.scope, self.facts, choices)
        self.budget.used += sum(len(tree.walk()) for tree in program.trees())
        return program

    def _marked(self, program: Program, choices: Choices) -> Hints:
        mark_examples(program, self.facts, choices)
        return Hints(program, self.facts, self.budget)

    def _attempts(
        self, question: Question, finding: Finding, is_thorough: bool
    ) -> Iterator[Attempt]:
        seen: list[object] = []
        budget = _RESOLUTIONS if is_thorough else 3

        def resolve(choices: Choices) -> Hints | None:
            program = self._linked(question, choices)
            if not _is_nearest(choices.departures) and _strangers(program):
                return None  # a name on one side only all but rules out an identity
            return self._marked(program, choices)

        for choices, hints in search(resolve, budget, 2):
            if isinstance(hints, Conflict):
                finding.reason = finding.reason or str(hints)
            if self.budget.is_spent and seen:
                return
            if not isinstance(hints, Hints):
                continue
            program = hints.program
            signature = (program.sides, program.definitions, program.aliases)
            if signature in seen:
                continue
            seen.append(signature)
            has_strangers = Attempt(hints, choices.departures, {}).strangers
            count = _FEW_READINGS
            if _is_nearest(choices.departures) and not has_strangers:
                count = _READINGS if is_thorough else 2 * _FEW_READINGS
            for attempt in self._readings(hints, choices.departures, count):
                yield attempt
                if has_strangers and attempt.reading:
                    break

    def _readings(
        self, hints: Hints, resolution: Pins, budget: int, start: Pins | None = None
    ) -> Iterator[Attempt]:
        readers: list[ClaimReader] = []

        def elaborate(choices: Choices) -> Reading:
            readers.append(ClaimReader(hints, choices))
            try:
                return readers[-1].run()
            except TooCostly:
                raise
            except Unreadable as reason:
                raise Conflict(str(reason)) from None

        limit = _MOST_COST
        seeds = [{}, self._lasting] if start is None else [start, {}]
        for choices, outcome in search(elaborate, budget, _MOST_COST, seeds):
            self.budget.used += choices.progress
            has_left = readers[-1].sides_done > 0
            if choices.cost > limit and choices.pins != self._lasting:
                continue
            if has_left and not readers[-1].terms.guesses:
                limit = min(limit, choices.cost + _MARGIN)
            if isinstance(outcome, Conflict):
                yield Attempt(hints, resolution, choices.departures, None, str(outcome), has_left)
            else:
                yield Attempt(hints, resolution, choices.departures, outcome, choices=choices)


def _strays(question: Question, program: Program) -> list[str]:
    """The k of θ_j = … x_k, which is no entry of anything that the left side speaks of."""
    if not set(entry_letters(question.left)) & set("jk"):
        return []
    known = Node("list", question.left, question.background, *question.conditions).names()
    losses = (source.body for source in program.sources if not source.symbol.args)
    known = known.union(*map(index_letters, losses))  # such as the true class
    return [k for k in entry_letters(question.right) if k in "jk" and k not in known]


def _without_example(tree: Node) -> Iterator[Node]:
    """The x_j of Σ_i h(x^(i)) x_j. A sum may leave the example out, but not only here and there."""
    for node in tree.walk():
        if node.kind == "sum":
            index = Node("index", node.args[1], name=SUP)
            uses = [use for use in node.args[0].symbols() if use.name in notation.FEATURES]
            marked = {use.name for use in uses if index in use.args}
            bare = (use for use in uses if [at.name for at in use.args] == [SUB])
            yield from (u for u in bare if u.name in marked and u.args[0].args != index.args)


def _oddities(attempt: Attempt) -> tuple[bool, ...]:
    """What makes an attempt less likely, the worst first."""
    is_unsure = attempt.reading is None or bool(attempt.reading.guesses)
    return bool(attempt.strangers), bool(attempt.program.guesses), is_unsure, attempt.mixes_examples


def _is_nearest(resolution: Pins) -> bool:
    return resolution.keys() <= {("ahead", None)}


def _strangers(program: Program) -> set[str]:
    """As `Attempt.strangers`, before the counts are known: data or weights on the right only."""
    left, right, background = map(program.leaves, program.sides[:3])
    known = set(map(_unnumbered, left | background))
    return (set(map(_unnumbered, right)) - known) & (notation.DATA | notation.WEIGHTS)


def _unnumbered(name: str) -> str:
    return name.rstrip("0123456789").rstrip("_")


def _is_vacuous(attempt: Attempt, question: Question) -> bool:
    """Two sides that are both zero for want of a definition prove nothing."""
    comparison = attempt.comparison
    if question.up_to_factor:
        return comparison.is_zero or abs(comparison.factor) < _VANISHING
    if not comparison.is_zero:
        return False
    if question.at_optimum:
        return ZERO not in (question.left, question.right) and bool(attempt.pins)
    is_formula = question.right.has("symbol") and not question.right.has("diff")
    is_slope = bool({"diff", "d"} & {question.left.kind, negated(question.left).kind})
    return bool(attempt.program.guesses) or (is_slope and is_formula)
