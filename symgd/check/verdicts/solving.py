"""Equations that need not hold everywhere: the normal equation, a solution, an assumption."""

from __future__ import annotations

from dataclasses import replace

from symgd.check import notation
from symgd.check.diagnosis.repair import find_repair
from symgd.check.reading.layout import UNREADABLE, Side
from symgd.check.reading.remarks import mentions
from symgd.check.report import UNCHECKED, WRONG
from symgd.check.tree import ZERO, Definition, Node, head_symbol
from symgd.check.trials.compare import Context, Finding
from symgd.check.trials.optimum import Optimum, Solutions


class Solver:
    """Follows a note from "set the derivative to zero" to its closed form."""

    def __init__(self) -> None:
        self.has_begun = False
        self.premise: Side | None = (
            None  # a mistake or an assumption, which a solution may build on
        )
        self._solutions: Solutions = {}

    def at_optimum(self, context: Context, left: Node, right: Node) -> Finding | None:
        """None if the note has no loss in these parameters."""
        if not context.names_behind(left, right) & context.note.parameters:
            return None
        findings = []
        for objective in context.rival_objectives(left.name):
            place = Optimum(objective, self._solutions)
            findings.append(replace(context, beside=objective).test(left, right, place))
            if findings[-1].holds:
                return findings[-1]
            if findings[-1].verdict == UNCHECKED and (
                root := _as_root(context, left, right, objective)
            ):
                return root
        return findings[0] if findings else None

    def judge(self, context: Context, left: Node, side: Side, prose: str) -> Finding | None:
        """The verdict on `left = side`; None if it only states an assumption."""
        right = side.tree
        everywhere = context.test(left, right)
        if everywhere.holds or UNREADABLE in (left.kind, right.kind):
            return everywhere
        optimum = self.at_optimum(context, left, right)
        if optimum and optimum.holds:
            self.has_begun = True
            return optimum
        fitted = [context.names_behind(tree) & context.note.parameters for tree in (left, right)]
        if any(head_symbol(tree) or not context.names_behind(tree) for tree in (left, right)):
            if not self._is_answer(context, left, right):
                if context.names_behind(left, right) and not any(fitted):
                    self.premise = side  # such as Σx = 0, which no random point satisfies
                return None
        elif optimum is None or (all(fitted) and not self.has_begun and _is_near_miss(everywhere)):
            return self._as_algebra(context, left, right, everywhere)
        if optimum is None:
            return Finding(
                UNCHECKED, "the note defines no loss that this could be the solution for"
            )
        return self._as_solution(context, left, right, optimum, prose)

    def _is_answer(self, context: Context, left: Node, right: Node) -> bool:
        """Whether a terse equation is `θ = …` or `… = 0`, rather than, say, `h(x) = y`."""
        shapes = context.shapes(left, right)
        if shapes.is_single(left) or shapes.is_single(right):
            return left.name in context.note.parameters and not shapes.is_single(left)
        has_data = any(
            shapes.is_data(name.removesuffix(notation.BAR))
            for name in context.names_behind(left, right)
        )
        is_solved = left.kind == "symbol" and left.name in context.note.parameters
        if is_solved and not has_data:
            given = context.names_behind(*context.objectives()[:1]) - context.note.parameters
            is_closed_form = len(context.names_behind(right) & given) > 1
            return is_closed_form or (self.has_begun and not any(map(shapes.is_data, given)))
        return (is_solved or (right == ZERO and shapes.is_fitted(left))) and (
            has_data or self.has_begun
        )

    def _as_algebra(self, context: Context, left: Node, right: Node, finding: Finding) -> Finding:
        if finding.verdict == WRONG and (self.premise or not _is_near_miss(finding)):
            return Finding(UNCHECKED, "it is no identity, so it may be a condition or a definition")
        return finding

    def _as_solution(
        self, context: Context, left: Node, right: Node, finding: Finding, prose: str
    ) -> Finding:
        if finding.verdict != WRONG:
            return finding
        if self.premise:
            return Finding(
                UNCHECKED,
                f"it may follow from line {self.premise.line}, but does not hold at the optimum",
            )
        left_out = context.names_behind(*context.objectives(left.name)[:1]) - context.names_behind(
            left, right
        )
        is_off = any(
            setting.name in left_out for setting, value in context.settings.items() if value == ZERO
        )
        if left_out & notation.POSITIVE and (is_off or mentions(prose, "aside")):
            return Finding(UNCHECKED, "it may be the solution without the penalty")
        is_solved = left.kind == "symbol" and not (
            finding.misfit and finding.misfit.operation == "equate"
        )
        if (
            is_solved
            or _is_near_miss(finding)
            or (self.has_begun and not finding.misfit and not context.shapes(left).is_single(left))
        ):
            return finding
        return Finding(UNCHECKED, "it is no identity, and does not hold at the optimum")


def _as_root(context: Context, left: Node, right: Node, objective: Node) -> Finding | None:
    """If there are several stationary points, or Newton's method finds none, put the value in."""
    if left.kind != "symbol" or left.args or left.name in context.names_behind(right):
        return None
    definitions = {**context.definitions, left.name: Definition(left, right, 0)}
    finding = replace(context, definitions=definitions).test(Node("diff", objective, left), ZERO)
    if finding.verdict == WRONG and context.names_behind(objective) & context.note.parameters == {
        left.name
    }:
        return Finding(WRONG, f"the derivative of {objective.tex} is not zero there")
    return finding if finding.holds else None


def _is_near_miss(finding: Finding) -> bool:
    """An equation that one small edit would mend was meant to hold."""
    if finding.verdict != WRONG or finding.trial is None:
        return False
    is_malformed = finding.misfit is not None and finding.misfit.operation != "equate"
    return is_malformed or find_repair(finding.trial) is not None
