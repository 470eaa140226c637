"""Judge a step by what stands next to it, where its sides cannot be worked out in full."""

from __future__ import annotations

from dataclasses import replace

from symgd.check import notation
from symgd.check.parse.layout import Side
from symgd.check.printing import latex
from symgd.check.report import CORRECT, UNCHECKED, Claim
from symgd.check.scope.conventions import estimated
from symgd.check.scope.definitions import Definition, Scope, is_loss_name, is_plain
from symgd.check.tree import (
    BINDERS,
    DERIVATIVES,
    OBJECTIVE,
    ONE,
    SUP,
    UNREADABLE,
    ZERO,
    Node,
    head_symbol,
    is_numeric,
    likeliest,
    negated,
    product,
    total,
)
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.decide import confirm, decide
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.trial import Tester

_INPUTS = notation.DATA | notation.WEIGHTS | notation.COUNTS | notation.CONSTANTS - {"δ"}
_MOST_CHANGES = 4
_SYSTEM = 3  # equations that a later one may be rearranged from


class LocalJudge:
    """Each method returns None if it cannot tell."""

    def __init__(self, tester: Tester):
        self.tester, self.scope = tester, tester.scope
        self._blank = Tester(Scope(), tester.facts, tester.budget)
        self._stated: dict[tuple[str, Node], Node] = {}  # derivatives that were not confirmed
        self._equations: list[tuple[int, Node]] = []  # residuals, with the count of definitions
        self._solved: tuple[int, Node, Node] | None = None  # likewise, a parameter and its formula

    def stated_gradient(self, parameter: Node) -> Node | None:
        found = [tree for (_, variable), tree in self._stated.items() if variable == parameter]
        return found[-1] if found else None

    def remember(self, first: Node, last: Node, is_confirmed: bool) -> None:
        """Take in the two ends of a chain. A derivative may be set to zero next."""
        if (key := derivative_key(first)) and not last.has(*DERIVATIVES):
            self._stated.pop(key, None)
            if not is_confirmed:
                self._stated[key] = last
        residual = last if first.has(*DERIVATIVES) else total(first, negated(last))
        self._equations = [*self._equations, (len(self.scope.earlier), residual)][-_SYSTEM:]

    def solve(self, parameter: Node, formula: Node) -> None:
        self._solved = len(self.scope.earlier), parameter, formula

    def substituted(self, question: Question) -> Claim | None:
        """The step puts in the formula that a parameter has just been solved for."""
        if self._solved is None:
            return None
        count, parameter, formula = self._solved
        is_replaced = parameter in question.left.symbols() and not question.left.has(*DERIVATIVES)
        if count != len(self.scope.earlier) or not is_replaced:
            return None
        if self._holds(question, question.left.replace(parameter, formula), question.right):
            return Claim(CORRECT, f"this puts in the solution for {latex(parameter)}")
        return None

    def follows(self, question: Question, near: Surroundings) -> Claim | None:
        """The claim holds if the derivatives are as the page has stated them."""

        def believe(node: Node) -> Node:
            key = derivative_key(node)
            if key is None or key in self._stated:
                return self._stated[key] if key else node
            name, variable = key
            examples = [at for at in variable.args if at.name == SUP]
            whole = variable.with_args(*(at for at in variable.args if at not in examples))
            stated = self._stated.get((name, whole))
            return Node("entry", stated, *examples) if stated else node

        left, right = (side.rewrite(believe) for side in (question.left, question.right))
        if (left, right) == (question.left, question.right):
            return None
        finding = self.tester.test(replace(question, left=left, right=right))
        if (claim := confirm(self.tester, finding, near)) and claim.verdict == CORRECT:
            return Claim(CORRECT, "this follows from the derivative as it is stated above")
        return None

    def by_parts(self, question: Question, side: Side | None) -> Claim | None:
        """Each part that changes equals the old one. With a `side`, one may define a name there."""
        changes = _differences(question.left, question.right)
        if changes == [(question.left, question.right)] or len(changes) > _MOST_CHANGES:
            return None
        named = None
        for old, new in changes:
            name, value = (likeliest(old), new) if self._is_unknown(old) else (likeliest(new), old)
            is_formula = not (is_plain(value) or is_numeric(value) or name in value.walk())
            if Node("transpose", old) == new or Node("transpose", new) == old:
                return None  # on their own, a row and a column count as equal
            if side and self._is_unknown(name) and is_formula and not named:
                named = Definition(name, value, side.line, side.cell, self.scope.section)
            elif not self._holds(question, old, new):
                return None
        if named:
            self.scope.define(named)
        return Claim(CORRECT)

    def as_algebra(self, question: Question, near: Surroundings) -> Claim | None:
        """A step of plain algebra needs no definition, so no bad one stands in its way."""
        left, right = question.left, question.right
        is_algebra = not Node("list", left, right).has("call", *DERIVATIVES)
        if not is_algebra or len(left.names() & right.names()) < 2:
            return None
        claim = decide(self._blank, question, replace(near, is_definition=False), needs_repair=True)
        return None if claim.verdict == UNCHECKED else claim

    def as_rule(self, question: Question, near: Surroundings) -> Claim | None:
        """A rule of calculus uses letters afresh. Returns the condition that it then needs."""
        left = likeliest(question.left)
        if left.kind != "diff" or head_symbol(left.args[0]):
            return None
        self._blank.budget.renew()
        claim = confirm(self._blank, self._blank.test(question, False), near)
        return claim if claim and claim.verdict == UNCHECKED else None

    def rearranged(self, question: Question) -> Claim | None:
        """The equation is a multiple of one just before it, or solves that for a name."""
        unknown, value = likeliest(question.left), question.right
        residual, scaled = total(unknown, negated(value)), replace(question, up_to_factor=True)
        for count, earlier in () if unknown.has(*DERIVATIVES) else reversed(self._equations):
            if count != len(self.scope.earlier) or earlier.has(UNREADABLE) or earlier == residual:
                continue
            uses = (use for use in earlier.symbols() if _is_estimate(unknown, use))
            if (use := next(uses, None)) and self._holds(question, earlier.replace(use, value)):
                is_implied = not self._holds(question, earlier)  # an identity implies nothing
            else:
                is_related = len(earlier.names() & residual.names()) > 1
                is_implied = is_related and self._holds(scaled, earlier, residual)
            if is_implied:
                return Claim(CORRECT, "this follows from the equation above")
        return None

    def _holds(self, question: Question, left: Node, right: Node = ZERO) -> bool:
        return self.tester.test(replace(question, left=left, right=right), False).holds

    def _is_unknown(self, part: Node) -> bool:
        head = head_symbol(part)
        if head is None or not is_plain(part) or head.name in _INPUTS:
            return False
        is_known = self.scope.is_defined(head) or self.scope.upcoming(head)
        return not (is_known or self.tester.facts.is_parameter(head.name))


def derivative_key(derivative: Node) -> tuple[str, Node] | None:
    """What is differentiated and by what, if a formula is just the derivative of a name."""
    derivative = likeliest(derivative)
    if derivative.kind == "d":
        return OBJECTIVE.name, derivative.args[0]
    if derivative.kind == "diff" and (head := head_symbol(derivative.args[0])):
        name = OBJECTIVE.name if is_loss_name(head.name) else head.name
        return name, likeliest(derivative.args[1])
    return None


def _is_estimate(unknown: Node, use: Node) -> bool:
    is_alike = unknown.kind == "symbol" and unknown.args == use.args
    return is_alike and estimated(unknown.name) == estimated(use.name)


def _differences(old: Node, new: Node) -> list[tuple[Node, Node]]:
    """Anti-unification: the smallest parts in which two formulas differ."""
    a, b = likeliest(old), likeliest(new)
    if a == b:
        return []
    if rest := _without_shared(a, b):
        return _differences(*rest)
    is_alike = (a.kind, a.name, len(a.args)) == (b.kind, b.name, len(b.args))
    is_other_operator = a.kind in (*BINDERS, "diff", "entry") and a.args[1:] != b.args[1:]
    if not is_alike or is_plain(a) or is_other_operator:
        return [(old, new)]
    pairs = (pair for parts in zip(a.args, b.args, strict=True) for pair in _differences(*parts))
    return list(dict.fromkeys(pairs))


def _without_shared(a: Node, b: Node) -> tuple[Node, Node] | None:
    """What is left of two sums or two products. Factors commute only in the chain rule."""
    for kind, join, unit in (("add", total, ZERO), ("mul", product, ONE)):
        own, other = ([*node.args] if node.kind == kind else [node] for node in (a, b))
        count = len(own)
        for part in list(own):
            if part in other and (kind == "add" or likeliest(part).kind == "diff"):
                own.remove(part)
                other.remove(part)
        for end in (0, -1):
            while own and other and own[end] == other[end]:
                del own[end], other[end]
        if len(own) < count:
            return join(*own or [unit]), join(*other or [unit])
    return None
