"""The δ of backpropagation, where a page gives rules for it and never says what it stands for."""

from __future__ import annotations

from dataclasses import replace

from symgd.check.printing import latex
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.scope.definitions import Definition
from symgd.check.tree import LAYER, OBJECTIVE, Node, index, is_numeric, layer_of, negated, symbol
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.decide import accuse, confirm
from symgd.check.verdicts.losses import losses
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.trial import Tester

_ANY_DELTA = symbol("δ", index(symbol("l"), LAYER))


def judge_delta(
    tester: Tester, rule: Definition, question: Question, near: Surroundings
) -> Claim | None:
    """A rule that holds for ∂J/∂z, its negative or ∂J/∂a shows that δ is that.

    The step from one layer to the next holds for any multiple, so only the last layer's rule
    settles what δ is. The later lines are then claims about it. Any other rule is a
    definition. That gives None, or an unchecked claim that lapses once a line uses the rule.
    """
    if rule.name != "δ" or (layer := layer_of(rule.symbol)) is None:
        return None
    is_recursive = "δ" in rule.body.names()
    is_numbered = is_numeric(layer)  # so the rule is a formula that numbers may be put into
    loss = next(iter(losses(tester)), OBJECTIVE)
    findings = []
    for meaning in _meanings(tester, rule, loss, "za" if is_recursive else "z"):
        left, right = (_spelled_out(side, meaning) for side in (rule.head, rule.body))
        findings.append(tester.test(replace(question, left=left, right=right)))
        claim = confirm(tester, findings[-1], near)
        if claim and claim.verdict == CORRECT:
            if is_numbered:
                tester.scope.define(rule)
            elif not (is_recursive and _has_start(tester)):
                tester.scope.define(replace(rule, head=_ANY_DELTA, body=meaning))
            return claim
    if not findings:
        return None
    if not is_recursive:
        return _unconfirmed_start(rule, loss)
    claim = accuse(tester, findings[0], near, needs_repair=True)
    if claim.verdict != WRONG:
        return None
    if is_numbered:  # later lines are about what it should be
        tester.scope.define(replace(rule, body=findings[0].question.left))
    return replace(claim, correction=None)


def _unconfirmed_start(rule: Definition, loss: Node) -> Claim | None:
    """The steps between layers would pass whatever this is, so it must not pass in silence."""
    if loss == OBJECTIVE:
        return None  # the rule is all that the page says of its loss
    return Claim(
        UNCHECKED,
        f"cannot confirm that {latex(rule.symbol)} is the derivative of {latex(loss)} by z, "
        "and no checked line uses it. Check it, or say which derivative δ is",
    )


def _meanings(tester: Tester, rule: Definition, loss: Node, letters: str) -> list[Node]:
    names = (name for name in letters if tester.scope.is_defined(rule.symbol.renamed(name)))
    slopes = [Node("diff", loss, symbol(name, *_ANY_DELTA.args)) for name in names]
    return [*slopes, *map(negated, slopes[:1])]


def _spelled_out(tree: Node, meaning: Node) -> Node:
    variable = next(use for use in meaning.symbols() if layer_of(use))

    def put(node: Node) -> Node:
        is_delta = node.kind == "symbol" and node.name == "δ" and layer_of(node) is not None
        return meaning.replace(variable, symbol(variable.name, *node.args)) if is_delta else node

    return tree.rewrite(put)


def _has_start(tester: Tester) -> bool:
    """Whether another rule, which is not confirmed yet, gives the δ of some layer."""
    is_ahead = any("δ" not in later.body.names() for later in tester.scope.later["δ"])
    return is_ahead or any(earlier.name == "δ" for earlier in tester.scope.recent())
