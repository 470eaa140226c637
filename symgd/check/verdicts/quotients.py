"""Judge a difference quotient, as in a gradient check or the definition of a derivative."""

from __future__ import annotations

from symgd.check.printing import latex
from symgd.check.report import CORRECT, WRONG, Claim
from symgd.check.scope.definitions import Scope
from symgd.check.scope.facts import Facts
from symgd.check.tree import Node, head_symbol, likeliest, negated, total
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.trial import Tester


def judge_quotient(left: Node, right: Node) -> Claim | None:
    """f′(a) ≈ (f(u) - f(v))/d needs d = u - v, whatever f is. None if it has another form."""
    slope, quotient = sorted(map(likeliest, (left, right)), key=lambda side: side.kind == "div")
    if slope.kind not in ("diff", "prime") or quotient.kind != "div":
        return None
    rise, run = map(likeliest, quotient.args)
    if rise.kind != "add" or len(rise.args) != 2:
        return None
    is_subtracted = rise.args[1].kind == "neg"
    ends = [likeliest(negated(end) if end.kind == "neg" else end) for end in rise.args]
    name = head_symbol(slope.args[0])
    if rise.args[0].kind == "neg" or any(e.kind != "call" or e.args[0] != name for e in ends):
        return None
    if len(ends[0].args) != len(ends[1].args):
        return None
    moved = [(u, v) for u, v in zip(ends[0].args, ends[1].args, strict=True) if u != v]
    variables = slope.args[1:] if slope.kind == "diff" else likeliest(slope.args[0]).args[1:]
    if len(moved) != 1 or not any(all(_is_near(v, at) for at in moved[0]) for v in variables):
        return None
    if not is_subtracted:
        return Claim(WRONG, "a difference quotient subtracts its two values", mistake="sign")
    step = total(moved[0][0], negated(moved[0][1]))
    tester = Tester(Scope(), Facts())
    if tester.test(Question(step, run), False).holds:
        return Claim(CORRECT, "a difference quotient")
    scaled = tester.test(Question(step, run, up_to_factor=True), False)
    if not scaled.success:
        return None
    mistake = "sign" if scaled.success.comparison.factor < 0 else "factor"
    return Claim(WRONG, f"this should be divided by {latex(step)}", mistake=mistake)


def _is_near(variable: Node, point: Node) -> bool:
    """As x, x + h and x - h are to x."""
    point = likeliest(point)
    return variable == (point.args[0] if point.kind == "add" else point)
