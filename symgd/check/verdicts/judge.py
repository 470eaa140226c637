"""Go through a note in order, and give each claim its verdict."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from itertools import pairwise

from symgd.check import notation
from symgd.check.diagnosis.diagnose import diagnose
from symgd.check.diagnosis.repair import find_repair
from symgd.check.evaluation.readings import Readings
from symgd.check.limits import Unreadable
from symgd.check.reading.layout import UNREADABLE, Chain, Side
from symgd.check.reading.meaning import OBJECTIVE
from symgd.check.reading.note import Note, Role
from symgd.check.reading.remarks import UNNAMED, mentions
from symgd.check.reading.spelling import is_update
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.tree import (
    DERIVATIVES,
    EXAMPLE,
    ZERO,
    Definition,
    Node,
    either,
    free_symbols,
    head_symbol,
    likeliest,
    negated,
    product,
    total,
)
from symgd.check.trials.compare import Context, Finding, Trial
from symgd.check.trials.optimum import at_settings
from symgd.check.verdicts.conventions import customary_definitions, with_implied_sum
from symgd.check.verdicts.definitions import (
    is_another_thing,
    is_new_definition,
    is_unnamed_solution,
    statements,
)
from symgd.check.verdicts.solving import Solver
from symgd.check.verdicts.updates import expected_update, on_rows

_HEDGED = {
    "≈": "an approximation or a proportion is not checked",
    UNNAMED: "this equals no derivative of the loss. Put ∂J/∂w = before it, to have it diagnosed",
}
_SCALED = "it is off by a constant, which the text may allow"


class Judge:
    chain: Chain  # the one at hand

    def __init__(self, note: Note):
        self.note = note
        self.statements = list(statements(note))
        # A name may be used before "where h(x) = …" defines it, so first definitions count early.
        self.definitions = customary_definitions(note)
        for statement in reversed(self.statements):
            self.definitions |= {d.symbol.name: d for d, _ in statement.definitions}
        self.recent: tuple[str, ...] = ()  # the names defined so far, latest first
        self.is_renewing = False  # a name has been given a new meaning since the last claim
        self.settings: dict[Node, Node] = {}
        self.derived: set[Node] = set()  # the derivatives that have had a right formula
        self.just_set: set[str] = set()  # the names given numbers since the last claim
        self.assumption: Side | None = None  # such as Σx = 0, which no random point satisfies
        self.has_moved = False  # a worked example has gone on from its first numbers
        self.readings = Readings()
        self.solver = Solver()
        self.claims: list[Claim] = []
        # What the author believes and is wrong about, so that its consequences are not blamed.
        self.fault: Side | None = None
        self.wrong_derivatives: dict[tuple[str, Node], Node] = {}
        self.wrong_definitions: dict[str, Definition] = {}

    @property
    def context(self) -> Context:
        known = self.note, self.definitions, self.recent, self.settings
        return Context(*known, self.readings, self.chain.ranges, self.chain.head)

    def run(self) -> list[Claim]:
        for chain, role, definitions, sides in self.statements:
            self.chain, count = chain, len(self.claims)
            for side in sides:
                side.tree = self._with_objective(side.tree)
            for definition, side in definitions:
                self._define(replace(definition, body=self._with_objective(definition.body)), side)
            if role == Role.UPDATE:
                self._update(sides)
            elif role == Role.SETTING:
                self._set(sides)
            elif definitions:
                self._steps(sides)
            elif len(sides) > 1:
                self._equation(sides)
            verdicts = {claim.verdict for claim in self.claims[count:]}
            self.just_set = set() if verdicts else self.just_set
            if verdicts == {CORRECT} and chain.head.has(*DERIVATIVES):
                self.derived.add(chain.head)
            self.has_moved |= role == Role.UPDATE and not sides[-1].tree.names()
        return sorted(self.claims, key=lambda claim: (claim.cell or 0, claim.line or 0))

    def _set(self, sides: list[Side]) -> None:
        """`w = 1 - 0.1·(-12) = 2.2` gives w a number, and makes claims of arithmetic on the way."""
        names = [side.tree for side in sides if side.tree.names()]
        numbers = sides[len(names) :]
        rates = [name for name in self.settings if name.name in ("α", "η")]
        losses = self.context.objectives(names[0].name)
        if (
            names[0].name in self.note.parameters
            and numbers[0].tree.kind == "add"
            and rates
            and losses
        ):
            step = product(rates[0], Node("diff", losses[0], names[0]))
            self._steps(sides[len(names) - 1 :], total(names[0], negated(step)))
        elif names[0].name in self.definitions and numbers[1:]:
            self._steps(sides[len(names) - 1 :])
        else:
            self._steps(numbers)
        given = {name: sides[-1].tree for name in names if name.kind == "symbol"}
        self.has_moved |= any(
            self.settings[name] != given[name] for name in given.keys() & self.settings
        )
        self.settings = self.settings | given
        self.just_set |= {name.name for name in given}
        if any(name.name.endswith(notation.BAR) for name in given) and sides[-1].tree == ZERO:
            self.assumption = sides[-1]

    def _with_objective(self, tree: Node) -> Node:
        """Say what `dw` is the derivative of."""
        if OBJECTIVE not in tree.walk() or not (losses := self.context.objectives()):
            return tree
        return tree.replace(OBJECTIVE, either(*losses))

    def _record(self, side: Side, finding: Finding, better: Node | None = None) -> None:
        claim = Claim(finding.verdict, finding.reason)
        if finding.verdict == WRONG:
            claim = diagnose(finding, better) if finding.trial else replace(claim, mistake="other")
            self.fault = self.solver.premise = side
        self.is_renewing = False
        self.claims.append(replace(claim, line=side.line, cell=side.cell))

    def _define(self, definition: Definition, side: Side) -> None:
        name = definition.symbol.name
        if name in self.recent and not self._restate(definition, side):
            return
        if name not in self.recent and is_unnamed_solution(definition):
            self._record(side, Finding(UNCHECKED, f"no loss in the note has a parameter {name}"))
        self.definitions = self.definitions | {name: definition}
        self.recent = (name, *(other for other in self.recent if other != name))
        self.wrong_definitions.pop(name, None)
        is_under_way = self.solver.premise or self.solver.has_begun
        if is_under_way and [loss.name for loss in self.context.objectives()[:1]] == [name]:
            self.fault, self.wrong_derivatives, self.solver = None, {}, Solver()
        if any(name in head.names() for head in self.derived):
            self.derived = set()

    def _restate(self, new: Definition, side: Side) -> bool:
        """Judge a second formula for a name. Returns whether it replaces the first."""
        old = self.definitions[new.symbol.name]
        finding = self._equal(new.head, side)
        if not finding.holds and new.body.has("matrix") and not old.body.has("matrix"):
            behind = self.context.names_behind
            if behind(new.body) - behind(old.body) - self.note.parameters - notation.COUNTS - {"x"}:
                return False  # an illustration, with the names of particular data
        is_fresh = self.is_renewing or mentions(self.chain.prose, "fresh start")
        cues = mentions(self.chain.prose, "rewriting"), is_fresh
        is_new = not finding.holds and is_new_definition(self.context, new, finding, *cues)
        self.is_renewing = bool(is_new)
        if is_new is None:
            reason = (
                finding.reason or f"it differs from line {old.line}: a new definition, or a slip?"
            )
            self._record(side, Finding(UNCHECKED, reason))
        elif not is_new:
            self._record(side, finding, old.body)
            if finding.verdict == WRONG:
                self.wrong_definitions[new.symbol.name] = new
        return is_new is not False

    def _steps(self, sides: list[Side], sound: Node | None = None) -> Node:
        """Judge each side against the last one that is right, and return that one."""
        sound = sound or sides[0].tree
        is_astray = is_blamed = False  # whether the side before is other than `sound`, and wrong
        for at, (previous, side) in enumerate(pairwise(sides), 2):
            if side.relation == "≈" and not self.chain.head.has(*DERIVATIVES):
                break
            if side.relation not in ("=", ":=", *_HEDGED):
                sound, is_astray = side.tree, False  # an inequality makes no claim of equality
                continue
            finding = self._equal(sound, side)
            if finding.holds and not finding.reason:
                sound, is_astray, is_blamed = side.tree, False, False
                self._record(side, finding)
                continue
            if is_astray and not finding.holds:
                finding = self._after_a_lapse(previous, side, finding, is_blamed)
            better = self._better(sound, sides[at : at + 2]) if finding.verdict == WRONG else None
            self._record(side, finding, better)
            is_astray, is_blamed = True, is_blamed or finding.verdict == WRONG
            if is_blamed and finding.verdict != UNCHECKED:
                self._believe(side)
        return sound

    def _equal(self, sound: Node, side: Side) -> Finding:
        """Whether a side equals a sound one, in any of the senses in which authors write `=`."""
        context, right = self.context, side.tree
        finding = context.test(sound, right)
        if finding.holds or finding.trial is None:
            return finding
        shapes = finding.trial.shapes
        if shapes.is_single(right) and not shapes.varies(sound) and sound.has(*DERIVATIVES):
            # "Take a single example": said in words, or shown by leaving out its index.
            is_bare = not any(i.name == EXAMPLE for s in free_symbols(right) for i in s.args)
            is_said = mentions(self.chain.prose, "one example")
            if is_said or (is_bare and not right.names() & shapes.sizes.keys()):
                losses = (on_rows(sound, "one", count) for count in ("recounted", "kept"))
                alone = context.test(either(*losses), right)
                finding = alone if alone.holds or is_bare else finding
        if not finding.holds and self.settings and not context.names_behind(right):
            worked = context.test(sound, right, at_settings)
            numbers = {
                name.name
                for name, value in self.settings.items()
                if not (name.args or value.has("list", "matrix"))
            }
            is_settled = context.names_behind(sound) <= numbers and not (
                self.has_moved or shapes.kinds & {"sum", "transpose"}
            )
            if worked.holds or is_settled:
                return replace(worked, reason=worked.reason or "at the values that the note sets")
        if not finding.holds and self.solver.has_begun and not sound.has(*DERIVATIVES):
            optimum = self.solver.at_optimum(context, sound, right)
            finding = optimum if optimum and optimum.holds else finding
        if not finding.holds and self.fault and (self.wrong_derivatives or self.wrong_definitions):
            definitions = self.definitions | self.wrong_definitions
            mistaken = replace(
                context, definitions=definitions, beliefs=dict(self.wrong_derivatives)
            )
            if any(mistaken.test(left, right).holds for left in {sound, self.chain.head}):
                return Finding(CORRECT, f"follows from line {self.fault.line}, which is wrong")
        is_derived = (
            self.chain.head.has(*DERIVATIVES) or self.chain.head.name in self.note.parameters
        )
        if finding.verdict == WRONG and not is_derived and is_another_thing(finding):
            return Finding(UNCHECKED, "the sides differ, and in symbols that nothing relates")
        if not finding.holds and side.relation in _HEDGED:
            return Finding(UNCHECKED, _HEDGED[side.relation])
        return self._as_special_case(finding) if finding.verdict == WRONG else finding

    def _as_special_case(self, finding: Finding) -> Finding:
        """A line that is false in general may be meant under a condition that the note states."""
        trial, context = finding.trial, self.context
        if trial and self._holds_if_summed(trial):
            return Finding(UNCHECKED, "it holds only if a sum over the examples is implied")
        if trial is None or finding.misfit:
            return finding
        if self.just_set and context.test(trial.left, trial.right, at_settings).holds:
            if self.just_set & self.note.parameters:
                return Finding(UNCHECKED, "it holds only at the values that the note has just set")
            return Finding(CORRECT, "at the values that the note sets")
        is_case = self.chain.is_conditional or mentions(self.chain.prose[-80:], "condition")
        if is_case and trial.holds_on_a_branch():
            return Finding(UNCHECKED, "it holds on one side of a kink only, which may be meant")
        is_scaled = mentions(self.chain.prose, "up to a constant")
        is_repeated = trial.left in self.derived and len(self.chain.prose.split()) > 2
        if is_scaled or is_repeated or self.assumption:
            repair = find_repair(trial)
            mistake = repair.mistake if repair else ""
            if is_scaled and mistake == "factor":
                return Finding(UNCHECKED, _SCALED)
            if is_repeated and not repair:
                return Finding(UNCHECKED, "it is unlike the first formula, so the loss may be new")
            if self.assumption and mistake not in ("factor", "sign"):
                return Finding(UNCHECKED, f"it may rest on line {self.assumption.line}")
        return finding

    def _holds_if_summed(self, trial: Trial) -> bool:
        right, left = likeliest(trial.right), trial.left
        if (summed := with_implied_sum(right, trial.shapes, self.chain.prose)) == right:
            return False
        if is_update(self.chain):
            with contextlib.suppress(Unreadable):
                left = expected_update(self.context, self.chain.head, summed)
        return self.context.test(left, summed).holds

    def _after_a_lapse(
        self, previous: Side, side: Side, finding: Finding, is_blamed: bool
    ) -> Finding:
        """A step from a side that is wrong or unchecked is judged as a step."""
        step = self.context.test(previous.tree, side.tree)
        if step.holds:
            return Finding(CORRECT, f"follows from line {previous.line}")
        is_arithmetic = previous.tree.kind != UNREADABLE and not previous.tree.names()
        if not is_arithmetic and not (is_blamed and finding.verdict == WRONG):
            return finding
        if step.verdict == WRONG or not is_blamed:
            return step
        return Finding(UNCHECKED, f"it builds on line {previous.line}, which is wrong")

    def _better(self, sound: Node, later: list[Side]) -> Node:
        """A form that is right, to show if no small repair is found."""
        return next((s.tree for s in later if self.context.test(sound, s.tree).holds), sound)

    def _believe(self, side: Side) -> None:
        head = likeliest(self.chain.head)
        function = head_symbol(head.args[0]) if head.kind in DERIVATIVES else None
        if function and not side.tree.has(*DERIVATIVES):
            variable = head.args[1] if head.kind == "diff" else head
            self.wrong_derivatives[function.name, variable] = side.tree

    def _update(self, sides: list[Side]) -> None:
        try:
            step = next(side.tree for side in sides[1:] if side.tree.kind != UNREADABLE)
            expected = expected_update(self.context, sides[0].tree, step)
        except Unreadable as reason:
            self._record(sides[1], Finding(UNCHECKED, str(reason)))
            self._steps(sides[1:])
            return
        first = len(self.claims)
        self._steps(sides, expected)
        claim = self.claims[first] if self.claims[first:] else None
        if claim is None or notation.ABSORBABLE not in claim.message:
            return
        if self.note.says("absorbed"):
            self.claims[first] = Claim(
                CORRECT, "the rate absorbs a constant", claim.line, claim.cell
            )
        elif mentions(self.chain.prose, "constant"):
            self.claims[first] = Claim(UNCHECKED, _SCALED, claim.line, claim.cell)

    def _equation(self, sides: list[Side]) -> None:
        if sides[0].tree == ZERO:
            sides = [*sides[1:], replace(sides[0], relation="=", line=sides[-1].line)]
        if likeliest(sides[-1].tree).kind in DERIVATIVES and not sides[0].tree.has(*DERIVATIVES):
            self._steps(sides)  # at the optimum, any multiple of a gradient would pass for it
            return
        head = sides[0].tree
        zero = next((at for at, side in enumerate(sides) if side.tree == ZERO), 0)
        if not (head.has(*DERIVATIVES) or head.kind in (UNREADABLE, "call")):
            self._solve(sides)
        elif not (zero and self._could_be_a_loss(head)):
            self._steps(sides)
        else:
            finding = self.context.test(self._steps(sides[:zero]), ZERO)
            if finding.holds or (finding.trial is None and zero == 1):
                self._record(sides[zero], finding)
            self.solver.has_begun |= not finding.holds
            self._solve([side for after in sides[zero + 1 :] for side in (after, sides[zero])][:2])

    def _could_be_a_loss(self, derivative: Node) -> bool:
        """Whether `derivative = 0` asks for an optimum. Of a prediction, it does not."""
        shapes = self.context.shapes(derivative)
        return not shapes.is_single(derivative) or bool(
            self.context.names_behind(derivative) & set("yY")
        )

    def _solve(self, sides: list[Side]) -> None:
        for previous, side in pairwise(sides):
            if side.relation not in ("=", ":="):
                continue
            finding = self.solver.judge(self.context, previous.tree, side, self.chain.prose)
            if finding and not finding.holds and previous is not sides[0]:
                direct = self.solver.judge(self.context, sides[0].tree, side, self.chain.prose)
                finding = direct if direct and direct.holds else finding
            if finding:
                self._record(side, finding)
            elif self.solver.premise is side and previous.tree.names() & notation.FEATURES:
                self.assumption = side
