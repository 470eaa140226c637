"""Judge each step of a chain `a = b = c`, and blame only the step that goes wrong."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from symgd.check import notation
from symgd.check.parse.ellipsis import DOTS
from symgd.check.parse.layout import Side
from symgd.check.printing import latex
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.scope.definitions import NEAR_SECTIONS
from symgd.check.tree import (
    DERIVATIVES,
    OMITTED,
    UNREADABLE,
    ZERO,
    Node,
    function,
    head_symbol,
    is_numeric,
    likeliest,
)
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.decide import accuse, confirm, decide, find_obstacle
from symgd.check.verdicts.local import LocalJudge, derivative_key
from symgd.check.verdicts.losses import inputs, losses
from symgd.check.verdicts.quotients import judge_quotient
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.trial import Finding, Tester
from symgd.check.verdicts.worked import Numbers, slack

_NEIGHBOURS = 2  # later sides that may corroborate a reading


class _Step(NamedTuple):
    """One "=" of a chain."""

    relation: str
    first: Node  # the side that the chain starts from
    later: list[Node]
    is_sound: bool  # every step before it is correct
    needs_repair: bool


class ChainJudge:
    def __init__(self, tester: Tester, numbers: Numbers):
        self.tester, self.numbers = tester, numbers
        self.local = LocalJudge(tester)
        self._confirmed: set[object] = set()  # derivatives, each with the definition that it is of

    def judge(
        self,
        sides: list[Side],
        question: Question,
        near: Surroundings,
        needs_repair: bool = False,
    ) -> list[Claim]:
        sides = [side for side in sides if side.tree != DOTS]  # steps that are left out
        sides[:1] = [replace(side, tree=_reaching_far(side.tree)) for side in sides[:1]]
        claims: list[Claim] = []
        readable = [side.tree for side in sides[:1] if side.tree.kind != UNREADABLE]
        for at, side in enumerate(sides[1:], 1):
            if side.tree.kind == UNREADABLE or not readable:
                reason = (side.tree if side.tree.kind == UNREADABLE else sides[0].tree).name
                claim: Claim | None = Claim(UNCHECKED, reason)
            else:
                is_sound = all(earlier.verdict == CORRECT for earlier in claims)
                asked = replace(question, left=readable[-1], right=side.tree)
                later = [other.tree for other in sides[at + 1 : at + 1 + _NEIGHBOURS]]
                step = _Step(side.relation, readable[0], later, is_sound, needs_repair)
                claim = self._step(asked, step, near)
                if claim and claim.verdict == WRONG and claims and _is_qualified(claims[-1]):
                    claim = self._step(replace(asked, left=readable[-2]), step, near) or claim
                is_past_zero = any(earlier.tree == ZERO for earlier in sides[1:at])
                if is_past_zero and claim and claim.mistake not in (None, "sign", "factor"):
                    claim = Claim(UNCHECKED, "this joins several equations. Write each on its own")
                elif claim and claim.verdict == UNCHECKED and side.relation == "=":
                    claim = self._locally(asked, near, side, at == 1) or claim
            if side.tree.kind != UNREADABLE and (claim or not readable):
                readable.append(side.tree)
            is_notation = at == 1 and _lists_partials(sides[0].tree, side.tree)
            if claim and not (is_notation and claim.verdict == UNCHECKED):
                claims.append(claim.at(side))
        if readable[1:]:
            is_confirmed = all(claim.verdict == CORRECT and not claim.message for claim in claims)
            self.local.remember(readable[0], readable[-1], is_confirmed)
            if is_confirmed and derivative_key(readable[0]) and not readable[-1].has(*DERIVATIVES):
                self._confirmed.add(self._subject(readable[0]))
        return claims

    def _locally(
        self, question: Question, near: Surroundings, side: Side, is_first: bool
    ) -> Claim | None:
        if near.is_strict:
            return None
        self.tester.budget.renew()
        is_equation = is_first and not (near.is_definition or question.left.has(*DERIVATIVES))
        claim = self.local.by_parts(question, None if is_equation else side)
        claim = claim or self.local.substituted(question) or self.local.as_algebra(question, near)
        return claim or (self.local.rearranged(question) if is_first else None)

    def _subject(self, derivative: Node) -> object:
        """What a derivative is of: its name and variable, and the formula behind that name."""
        derivative = likeliest(derivative)
        head = head_symbol(derivative.args[0]) if derivative.kind == "diff" else None
        found = self.tester.scope.candidates(head) if head else []
        return derivative_key(derivative), found[0] if found else len(self.tester.scope.earlier)

    def _step(self, question: Question, step: _Step, near: Surroundings) -> Claim | None:
        """None if the step claims nothing, as when it sets a derivative to zero."""
        self.tester.budget.renew()
        relation, first, _, is_sound, needs_repair = step
        left, right = question.left, question.right
        if relation == "≈" and (quotient := judge_quotient(left, right)):
            return quotient
        if is_numeric(right) and right != ZERO and not self.tester.test(question, False).holds:
            if not self._is_worked(left, right):
                return None
            claim = self.numbers.judge(question, relation)
            if (
                claim.verdict != UNCHECKED
                or not left.has(*DERIVATIVES)
                or slack(right)
                or self.numbers.values
            ):
                return claim
            general = decide(self.tester, question, near, needs_repair=True)
            return claim if general.verdict == UNCHECKED else general
        if is_numeric(left) and not is_numeric(right):
            if left == first:
                question = replace(question, left=right, right=left)
            else:
                question = replace(question, left=first)
            left, right = question.left, question.right
            if is_numeric(right) and right != ZERO:
                return (
                    self.numbers.judge(question, relation) if self._is_worked(left, right) else None
                )
        if left.kind == "d" and derivative_key(left) == derivative_key(right):
            return None  # it only says what the shorthand stands for
        if right.has(*DERIVATIVES) and derivative_key(right) and not left.has(*DERIVATIVES):
            question = replace(question, left=right, right=left)
            first = right if first == left else first
            left, right = right, left
        if relation == "∝":
            question = replace(question, up_to_factor=True)
        background = first if first != left and first.has(*DERIVATIVES) else OMITTED
        finding = self.tester.test(replace(question, background=background), right != ZERO)
        if background != OMITTED and not finding.holds and find_obstacle(finding, near):
            finding = self.tester.test(question, is_thorough=False)
        is_second_order = left.kind == "diff" and left.args[0].kind == "diff"
        if right == ZERO and not (finding.holds or is_second_order):  # it sets a slope to zero
            return None if first.has(*DERIVATIVES) else self.at_optimum(question, near)
        special = confirm(self.tester, finding, near)
        if special and special.verdict == CORRECT:
            return special
        if first != left and not is_numeric(first):
            whole = self.tester.test(replace(question, left=first), is_thorough=not is_sound)
            again = confirm(self.tester, whole, near)
            if again and (again.verdict == CORRECT or not special):
                return again
            if not is_sound and find_obstacle(finding, near) and not find_obstacle(whole, near):
                finding = whole
        if excused := self.local.follows(question, near) or special:
            return excused
        if (
            relation == ":="
            and not near.is_update
            and likeliest(left).kind in ("mul", "neg", "add")
        ):
            return Claim(UNCHECKED, "this arrow assigns to no name. Write = if the sides are equal")
        if relation in ("≈", "∝"):
            return Claim(UNCHECKED, f"symgd cannot judge {relation} between formulas")
        if not find_obstacle(finding, near) and self._is_bridged(question, step):
            return accuse(self.tester, finding, replace(near, is_corroborated=True))
        is_general = near.is_definition and (left.has("sum") or not right.has("transpose"))
        may_be_optimal = not (first.has(*DERIVATIVES) or near.is_update or is_general)
        optimal = self.at_optimum(question, near) if may_be_optimal and not needs_repair else None
        if optimal and (optimal.verdict == CORRECT or (optimal.verdict == WRONG and left == first)):
            return optimal
        is_identity = first.has(*DERIVATIVES) or self._has_same_inputs(finding)
        if not is_identity and not find_obstacle(finding, near):
            return Claim(UNCHECKED, "this is no identity, and nothing on the page implies it")
        # A second, quite different formula for one derivative is more likely about another loss.
        is_second = self._subject(first) in self._confirmed
        near = replace(near, is_understood=near.is_understood or left != first)
        claim = accuse(self.tester, finding, near, needs_repair or is_second or not is_sound)
        if claim.verdict == WRONG and not near.is_strict:
            return self.local.as_rule(question, near) or claim
        return claim

    def _is_bridged(self, question: Question, step: _Step) -> bool:
        """Whether a later side equals the left one, which shows that the chain is read rightly."""
        if likeliest(question.right).kind not in ("add", "mul", "div", "neg", "sum"):
            return False  # it may be just another name, as in logit(p) = σ⁻¹(p) = …
        later = (t for t in step.later if not is_numeric(t) and not t.has(UNREADABLE))
        return any(self.tester.test(replace(question, right=t), False).holds for t in later)

    def _is_worked(self, left: Node, right: Node) -> bool:
        """Whether `formula = number` is a claim, and not a condition such as wᵀx + b = 1."""
        is_known = all(name in self.numbers.values for name in inputs(self.tester, left))
        return left.has(*DERIVATIVES) or is_known or right.has("add", "mul", "div")

    def _has_same_inputs(self, finding: Finding) -> bool:
        best = finding.best
        if best is None:
            return False
        left, right = best.inputs(0), best.inputs(1)
        return bool(left & right) and len(left - right) <= 1

    def _is_about(self, loss: Node, question: Question, used: set[str]) -> bool:
        """Whether an equation has the data of a loss in it, as a normal equation does."""
        scope, sides = self.tester.scope, Node("list", question.left, question.right)
        is_far = all(d.section < scope.section - 2 * NEAR_SECTIONS for d in scope.candidates(loss))
        logged = {name for node in sides.walk() if node.name == "log" for name in node.names()}
        is_likelihood = any(map(self.tester.facts.is_parameter, logged)) or any(
            name.startswith("P(") for name in sides.names()
        )
        if is_far or is_likelihood:
            return False
        own = inputs(self.tester, loss, sides)
        data = {
            name.lower()
            for name in own - notation.COUNTS - notation.CONSTANTS
            if not self.tester.facts.is_parameter(name)
        }
        missing = data - {name.lower() for name in used}
        most_missing = 1 if sides.has("sum") else 0
        return len(used) > 1 and len(missing) <= most_missing

    def at_optimum(
        self, question: Question, near: Surroundings, parameter: Node | None = None
    ) -> Claim | None:
        """Judge an equation where the loss is stationary. None if it is about no loss."""
        used = inputs(self.tester, Node("list", question.left, question.right)) - notation.COUNTS
        found = losses(self.tester, parameter)
        if parameter and not found:
            found = losses(self.tester, parameter, True)
        if parameter is None:
            found = [loss for loss in found if self._is_about(loss, question, used)]
        question = replace(question, at_optimum=True, slack=slack(question.right))
        findings: list[Finding] = []
        for loss in found:
            body = next(iter(self.tester.scope.candidates(loss)), None)
            is_product = body and (body.body.name == "exp" or likeliest(body.body).kind == "prod")
            objective = function("log", loss) if is_product else loss  # a product is too flat
            asked = replace(question, background=objective, optima={})
            findings.append(self.tester.test(asked, is_thorough=not findings))
            claim = confirm(self.tester, findings[-1], near)
            if claim and (claim.verdict == CORRECT or loss is found[-1] or parameter):
                extra = inputs(self.tester, found[0]) - inputs(self.tester, loss) - notation.COUNTS
                if extra & notation.CONSTANTS and claim.verdict == CORRECT:
                    return Claim(
                        UNCHECKED,
                        f"this solves {latex(loss)}, and not the later {latex(found[0])}. "
                        "Say which is meant",
                    )
                return claim
        if not findings or (parameter is None and findings[0].success):
            return None
        claim = accuse(
            self.tester,
            findings[0],
            near,
            needs_repair=not is_numeric(question.right) or question.right == ZERO,
        )
        if parameter is None and question.right == ZERO and claim.verdict != WRONG:
            return replace(
                claim,
                message="this does not hold at the optimum. Say what it follows from",
            )
        return claim


def _reaching_far(tree: Node) -> Node:
    """A chain that opens with ∂/∂w u v is about all of u v, if v has w in it too."""
    if tree.kind != "either" or tree.name or (whole := tree.args[0]).kind != "diff":
        return tree
    rests = (rest for other in tree.args[1:] if other.kind == "mul" for rest in other.args[1:])
    return whole if any(whole.args[1].name in rest.names() for rest in rests) else tree


def _is_qualified(claim: Claim) -> bool:
    """Whether a step holds only in a sense, such as with a sum implied, that the next may drop."""
    return claim.verdict == CORRECT and bool(claim.message)


def _entries(vector: Node) -> list[Node]:
    vector = likeliest(vector)
    if vector.kind in ("transpose", "run"):
        return _entries(vector.args[0])
    if vector.kind in ("matrix", "list"):
        return [entry for part in vector.args for entry in _entries(part)]
    return [vector]


def _lists_partials(left: Node, right: Node) -> bool:
    """∇f = (∂f/∂a, ∂f/∂b, …) only says what ∇ stands for, so it needs no formula for f."""
    left, entries = likeliest(left), _entries(right)
    name = head_symbol(left.args[0]) if left.kind in ("gradient", "diff") else None
    is_bare = all(e.kind == "diff" and head_symbol(e.args[0]) == name for e in entries)
    return name is not None and is_bare and 1 < len(entries) == len(set(entries))
