"""Go through a note in order, and give each claim its verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from symgd.check import notation
from symgd.check.axes import is_target
from symgd.check.compare import Context, Finding, Trial
from symgd.check.definitions import is_new_definition, statements
from symgd.check.descent import Optimum, expected_update, objectives
from symgd.check.diagnose import diagnose
from symgd.check.layout import UNREADABLE, Chain, Side
from symgd.check.limits import Unreadable
from symgd.check.meaning import OBJECTIVE
from symgd.check.note import Definition, Note, Role, mentions
from symgd.check.readings import Reading, Readings
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.shapes import Shapes
from symgd.check.tree import DERIVATIVES, ZERO, Node, either, head_symbol, likeliest


class Judge:
    def __init__(self, note: Note):
        self.note = note
        self.readings = Readings()
        self.claims: list[Claim] = []
        # A name may be used before "where h(x) = …" defines it, so first definitions count early.
        self.statements = list(statements(note))
        self.definitions: dict[str, Definition] = {}
        for statement in self.statements:
            for definition, _ in statement.definitions:
                self.definitions.setdefault(definition.symbol.name, definition)
        self.recent: list[str] = []  # the names defined so far, latest first
        self.wrong_derivatives: dict[tuple[str, Node], Node] = {}
        self.wrong_definitions: dict[str, Definition] = {}
        self.fault: Side | None = None  # the last mistake that a solution could build on
        self.assumption: Side | None = None  # a condition on the data, which no point meets
        self.is_solving = False  # the note has set a derivative to zero
        self.optima: dict = {}

    def run(self) -> list[Claim]:
        for self.chain, role, definitions, sides in self.statements:
            for side in sides:
                if OBJECTIVE in side.tree.walk():
                    loss = either(*self._objectives() or [OBJECTIVE])
                    side.tree = side.tree.replace(OBJECTIVE, loss)
            for definition, body in definitions:
                self._define(
                    replace(definition, body=body.tree)
                    if OBJECTIVE in definition.body.walk()
                    else definition,
                    body,
                )
            if role == Role.UPDATE:
                self._update(sides)
            elif definitions:
                self._steps(sides)
            else:
                self._equation(sides)
        return sorted(self.claims, key=lambda claim: (claim.cell or 0, claim.line or 0))

    @property
    def context(self) -> Context:
        return Context(self.note, self.definitions, self.chain.ranges)

    def _objectives(self, parameter: str = "") -> list[Node]:
        return objectives(
            self.context, [*dict.fromkeys([*self.recent, *self.definitions])], parameter
        )

    def _test(
        self, left: Node, right: Node, context: Context | None = None, at: Node | None = None
    ) -> Finding:
        """Whether two sides are equal: everywhere, or `at` the optimum of an objective."""
        known = context or self.context
        beside = [at or self.chain.head]
        place = Optimum(at, self.optima) if at else None
        return self.readings.settle(lambda way: Trial(known, left, right, way, beside, place).run())

    def _record(self, side: Side, finding: Finding, better: Node | None = None) -> None:
        claim = (
            diagnose(finding, better)
            if finding.verdict == WRONG
            else Claim(finding.verdict, finding.reason)
        )
        self.claims.append(replace(claim, line=side.line, cell=side.cell))

    def _define(self, definition: Definition, side: Side) -> None:
        name = definition.symbol.name
        if name in self.recent and not self._restate(definition, side):
            return
        self.definitions = self.definitions | {name: definition}
        self.recent = [name, *(other for other in self.recent if other != name)]
        self.wrong_definitions.pop(name, None)
        if self.fault and [objective.name for objective in self._objectives()[:1]] == [name]:
            self.fault, self.wrong_derivatives = None, {}

    def _restate(self, definition: Definition, side: Side) -> bool:
        """Judge a second formula for a name. Returns whether it replaces the first."""
        finding = self._test(definition.head, definition.body)
        name = definition.symbol.name
        if not finding.holds and self._follows_from_a_mistake(definition.head, side):
            return False
        is_new = not finding.holds and is_new_definition(
            self.context, definition, finding, self.chain.prose
        )
        if is_new is None:
            line = self.definitions[name].line
            reason = finding.reason or f"it differs from line {line}: a new definition, or a slip?"
            self._record(side, Finding(UNCHECKED, reason))
        elif not is_new:
            self._record(side, finding, self.definitions[name].body)
            if finding.verdict == WRONG:
                self.wrong_definitions[name], self.fault = definition, side
        return is_new is not False

    def _steps(self, sides: list[Side], sound: Node | None = None) -> Node | None:
        """Judge each side against the last one that is right. Returns that one."""
        if not sides:
            return sound
        sound = sound or sides[0].tree
        pending: list[Side] = []  # the sides since then
        for previous, side in pairwise(sides):
            if side.relation == "≈" and not self.chain.head.has(*DERIVATIVES):
                break
            if side.relation not in ("=", ":=", "≈"):
                sound, pending = side.tree, []  # an inequality is no claim of equality
                continue
            finding = self._test_step(sound, side)
            if finding.holds:
                sound, pending = side.tree, []
            elif pending and self._test(previous.tree, side.tree).holds:
                finding = Finding(CORRECT, f"follows from line {previous.line}")
            elif self._follows_from_a_mistake(sound, side):
                pending.append(side)
                continue
            elif pending and finding.verdict == WRONG and self._is_blamed(previous):
                finding = self._second_mistake(previous, side, finding)
            if sound is not side.tree:
                pending.append(side)
            self._record(side, finding, self._better(sound, sides, side, finding))
            if finding.verdict == WRONG or (finding.reason and finding.holds and self.fault):
                self._believe(side)
        return sound

    def _test_step(self, sound: Node, side: Side) -> Finding:
        finding = self._test(sound, side.tree)
        if finding.verdict != WRONG:
            return finding
        if side.relation == "≈":
            return Finding(UNCHECKED, "an approximation or a proportion is not checked")
        if mentions(self.chain.prose, "one example"):
            single = (Node("rows", sound, name=f"one {count}") for count in ("recounted", "kept"))
            if (alone := self._test(either(*single), side.tree)).holds:
                return alone
        return finding

    def _is_blamed(self, side: Side) -> bool:
        return self.claims[-1].verdict == WRONG or side is self.fault

    def _second_mistake(self, previous: Side, side: Side, finding: Finding) -> Finding:
        again = self._test(previous.tree, side.tree)
        if again.verdict == WRONG:
            return again
        return Finding(UNCHECKED, f"it builds on line {previous.line}, which is wrong")

    def _better(self, sound: Node, sides: list[Side], wrong: Side, finding: Finding) -> Node | None:
        """A form that is right, to show if no small repair is found."""
        if finding.verdict != WRONG:
            return None
        later = (side.tree for side in sides[sides.index(wrong) + 1 :][:2])
        return next((tree for tree in later if self._test(sound, tree).holds), sound)

    def _believe(self, side: Side) -> None:
        """Remember a wrong derivative, so that what is built on it is not blamed again."""
        self.fault = side
        head = likeliest(self.chain.head)
        if head.kind in DERIVATIVES and (function := head_symbol(head.args[0])):
            variable = head.args[1] if head.kind == "diff" else head
            if not side.tree.has(*DERIVATIVES):
                self.wrong_derivatives[function.name, variable] = side.tree

    def _follows_from_a_mistake(self, sound: Node, side: Side) -> bool:
        if not self.fault or not (self.wrong_derivatives or self.wrong_definitions):
            return False
        definitions = self.definitions | self.wrong_definitions
        mistaken = Context(self.note, definitions, self.chain.ranges, dict(self.wrong_derivatives))
        head = self.chain.head
        if any(
            self._test(left, side.tree, mistaken).holds for left in dict.fromkeys([sound, head])
        ):
            self._record(
                side, Finding(CORRECT, f"follows from line {self.fault.line}, which is wrong")
            )
            return True
        return False

    def _update(self, sides: list[Side]) -> None:
        head, first = sides[0].tree, sides[1]
        try:
            if head.name not in self.note.parameters:
                raise Unreadable("only the updates of plain gradient descent are checked")
            step = next(side.tree for side in sides[1:] if side.tree.kind != UNREADABLE)
            expected = expected_update(self.context, head, step, self._objectives(head.name))
        except Unreadable as reason:
            self._record(first, Finding(UNCHECKED, str(reason)))
            self._steps(sides[1:])
            return
        before = len(self.claims)
        self._steps(sides, expected)
        claim = self.claims[before] if self.claims[before:] else None
        if claim and claim.mistake == "factor" and self.note.says("absorbed"):
            if "direction is right" in claim.message:
                self.claims[before] = Claim(
                    CORRECT, "the rate absorbs a constant", claim.line, claim.cell
                )

    def _equation(self, sides: list[Side]) -> None:
        if len(sides) < 2:
            return
        if sides[0].tree == ZERO:
            sides = [*sides[1:], replace(sides[0], relation="=", line=sides[1].line)]
        head = sides[0].tree
        if not (head.has(*DERIVATIVES) or head.kind in (UNREADABLE, "call")):
            self._solve(sides)
            return
        zero = next((at for at, side in enumerate(sides) if side.tree == ZERO), len(sides))
        if zero == len(sides) or not self._is_objective(head):
            self._steps(sides)
            return
        sound = self._steps(sides[:zero]) or head
        if self._test(sound, ZERO).holds:
            self._record(sides[zero], Finding(CORRECT))
        self.is_solving = True
        self._solve([sides[zero], *sides[zero + 1 :]])

    def _is_objective(self, derivative: Node) -> bool:
        """Whether `derivative = 0` asks for an optimum, as it does not of a prediction."""
        names = self.context.names_behind(derivative)
        return (
            any(map(is_target, names))
            or not names & (notation.WEIGHTS - self.note.parameters)
            and not (names & notation.FEATURES and names & notation.WEIGHTS)
        )

    def _solve(self, sides: list[Side]) -> None:
        """Equations that hold everywhere, or else at the optimum, as the normal equation does."""
        for previous, side in pairwise(sides):
            if side.relation not in ("=", ":="):
                continue
            left, right = previous.tree, side.tree
            finding = self._test(left, right)
            if not finding.holds:
                finding = self._condition(left, side, finding)
            if finding and not finding.holds and previous is not sides[0]:
                first = self._condition(sides[0].tree, side, self._test(sides[0].tree, right))
                finding = first if first and first.holds else finding
            if finding:
                self._record(side, finding)
                self.fault = side if finding.verdict == WRONG else self.fault

    def _condition(self, left: Node, side: Side, everywhere: Finding) -> Finding | None:
        """The verdict on an equation that is no identity; None if it is only an assumption."""
        right, context = side.tree, self.context
        if everywhere.holds or UNREADABLE in (left.kind, right.kind):
            return everywhere
        names = context.names_behind(left, right)
        fitted = names & self.note.parameters
        shapes = Shapes(self.note, self.definitions, [left, right], Reading({}))
        is_terse = any(not context.names_behind(t) or head_symbol(t) for t in (left, right))
        candidates = self._objectives(left.name) if fitted else []
        if not candidates:
            if is_terse and not (
                fitted and left.kind == "symbol" and right.has("sum", "transpose")
            ):
                self.assumption = side if names and not fitted else self.assumption
                return None
            is_algebra = context.names_behind(left) == context.names_behind(right) or not fitted
            if everywhere.verdict == WRONG and (not is_algebra or self.is_solving and fitted):
                return Finding(
                    UNCHECKED, "it is no identity, and the note defines no loss that it solves"
                )
            return everywhere
        findings = []
        for objective in candidates[:3]:
            findings.append(self._at_optimum(left, right, objective))
            if findings[-1].holds:
                return findings[-1]
        is_answer = left.name in fitted and left.kind == "symbol"
        has_data = any(map(is_target, names))
        per_example = any(shapes.varies(t) and not shapes.is_stacked(t) for t in (left, right))
        if is_terse and not (self.is_solving and not per_example and (right == ZERO or is_answer)):
            if per_example or not (has_data and (is_answer or right == ZERO)):
                return None
        if not (is_terse or self.is_solving) and all(
            context.names_behind(t) & fitted for t in (left, right)
        ):
            return everywhere
        if earlier := self.fault or self.assumption:
            return Finding(
                UNCHECKED,
                f"it does not hold at the optimum, but may follow from line {earlier.line}",
            )
        if findings[0].verdict == WRONG and mentions(self.chain.prose, "aside"):
            if context.names_behind(candidates[0]) & notation.POSITIVE - names:
                return Finding(UNCHECKED, "it may be the solution without the penalty")
        return findings[0]

    def _at_optimum(self, left: Node, right: Node, objective: Node) -> Finding:
        if left.kind == "symbol" and not self.context.names_behind(right):
            # One of several roots, perhaps: see whether the slope vanishes there.
            slope = Node("diff", objective, left)
            fixed = self.definitions | {left.name: Definition(left, right, 0)}
            if not left.args and (root := self._test(slope, ZERO, Context(self.note, fixed))).holds:
                return root
        return self._test(left, right, at=objective)
