"""Judge an update rule: its step must be the rate times the gradient, in the right direction."""

from __future__ import annotations

from dataclasses import replace

from symgd.check import cues, notation
from symgd.check.printing import latex
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.scope.conventions import estimated
from symgd.check.scope.definitions import is_loss_name
from symgd.check.tree import (
    DERIVATIVES,
    OBJECTIVE,
    ONE,
    Node,
    free_symbols,
    head_symbol,
    likeliest,
    negated,
    product,
    total,
)
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.decide import accuse, confirm
from symgd.check.verdicts.losses import inputs, is_maximised, losses
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.trial import Finding, Tester

_HESSIAN = Node("symbol", name="H")
_IDLE = Claim(UNCHECKED, "this step is zero as symgd reads it. Check which names are data")
_NEWTON = Claim(CORRECT, "Newton's step")
_NEWTON_ADDED = Claim(
    WRONG, "Newton's step is subtracted, for a maximum as for a minimum", mistake="sign"
)
RATES = ("α", "η", "γ", "μ", "ε", "ρ", "lr")
_RATES = (*RATES, "λ", "a", "r")


class UpdateJudge:
    def __init__(self, tester: Tester):
        self.tester = tester
        self._factors: dict[int, float] = {}  # what the rate absorbs, by the count of definitions
        self._senses: dict[tuple[Node, Node, int], bool | None] = {}

    def expected(self, parameter: Node, near: Surroundings) -> Node | None:
        """The right update by the nearest loss, with a rate whose value the page has set."""
        rates = [Node("symbol", name=name) for name in RATES if name in near.values]
        found = losses(self.tester, parameter)
        if not rates or not found:
            return None
        step = product(rates[0], Node("diff", found[0], parameter))
        return total(parameter, step if self._sense(found[0], parameter) else negated(step))

    def judge(
        self,
        parameter: Node,
        value: Node,
        near: Surroundings,
        question: Question,
        stated: Node | None,
    ) -> Claim:
        """`question` holds the conditions. `stated` is the gradient as the page has given it."""
        if claim := _as_root_finding(parameter, value, near):
            return claim
        named = self._named_losses(value, parameter)
        candidates = named or losses(self.tester, parameter) or losses(self.tester, parameter, True)
        first: tuple[Finding, Claim | None] | None = None
        for loss in candidates or [OBJECTIVE]:
            rate = self._rate(value, loss, parameter)
            gradient = Node("diff", loss, parameter)
            if claim := self._as_newton(parameter, value, gradient, rate, question):
                return claim
            if rate is None:
                continue
            sense = self._sense(loss, parameter)
            if sense is False and cues.CLIMBING.search(near.prose) and not is_loss_name(loss.name):
                sense = None  # a few points cannot overrule the page
            elif sense is None and self._is_said_to_descend(loss, near):
                sense = False
            is_uphill = sense if sense is not None else self._is_written_uphill(value, loss, near)
            step = product(rate, gradient)
            asked = replace(
                question, left=total(parameter, step if is_uphill else negated(step)), right=value
            )
            finding = self.tester.test(asked, is_thorough=first is None)
            if self._is_idle(parameter, finding):
                if not finding.is_refuted:
                    return _IDLE
                finding = replace(finding, success=None)
            claim = confirm(self.tester, finding, near) or self._rescaled(
                parameter, finding, near, bool(named) and _is_one_term(value), sense
            )
            if (
                claim
                and claim.verdict == CORRECT
                and first
                and not self._is_same_model(candidates[0], loss)
            ):
                return Claim(
                    UNCHECKED,
                    f"this descends {latex(loss)}, and not the later {latex(candidates[0])}. "
                    "Say which is meant",
                )
            if claim and claim.verdict == CORRECT:
                return claim
            first = first or (finding, claim)
            if stated is not None:
                follows = replace(asked, left=asked.left.replace(gradient, stated))
                if self.tester.test(follows, is_thorough=False).holds:
                    return Claim(CORRECT, "this follows from the gradient as it is stated above")
        if first is None:
            return Claim(
                UNCHECKED, "found no learning rate. symgd reads plain descent and Newton's step"
            )
        claim = first[1] or accuse(self.tester, first[0], near, needs_repair=len(candidates) > 1)
        if claim.verdict == WRONG and not candidates:
            return Claim(
                UNCHECKED, f"found no loss that depends on {latex(parameter)}. Give its formula"
            )
        return claim

    def _is_idle(self, parameter: Node, finding: Finding) -> bool:
        """Any rule holds under a reading in which both its step and the gradient are zero."""
        question = finding.question
        is_the_rule = question.right.has(*DERIVATIVES) and not _is_added(question.right)
        if finding.success is None or (is_the_rule and not finding.attempts):
            return False
        return self.tester.retry(replace(question, right=parameter), finding.success) is not None

    def _named_losses(self, value: Node, parameter: Node) -> list[Node]:
        """The loss whose derivative the rule itself writes."""
        first = next(
            (node for node in value.walk() if node.kind in ("diff", "gradient", "prime")), None
        )
        body = likeliest(first.args[0]) if first else OBJECTIVE
        head = head_symbol(body)
        if head is None:
            return [body] if body.name == "log" else []
        known = [loss.name for loss in losses(self.tester, parameter)]
        if head == OBJECTIVE or (known and head.name not in known and not is_loss_name(head.name)):
            return []
        return [head.with_args() if value.has("sum") else head]

    def _rate(self, value: Node, loss: Node, parameter: Node) -> Node | None:
        known = inputs(self.tester, loss) | {parameter.name} | notation.COUNTS
        written = [use for use in free_symbols(value) if not self.tester.scope.is_defined(use)]
        hidden = [Node("symbol", name=name) for name in sorted(inputs(self.tester, value))]
        new = [use for use in [*written, *hidden] if use.name not in known]
        for name in _RATES:
            if found := next((use for use in new if use.name.partition("_")[0] == name), None):
                return found
        words = (use for use in new if len(use.name) > 3 and not is_loss_name(use.name))
        numbers = (node for node in value.walk() if node.kind == "number" and "." in node.name)
        step = likeliest(value).args[-1] if likeliest(value).args else value
        factors = likeliest(negated(step) if step.kind == "neg" else step).args[:1]
        leading = (factor for factor in factors if factor in new and not factor.args)
        return next(words, None) or next(numbers, None) or next(leading, None)

    def _sense(self, loss: Node, parameter: Node) -> bool | None:
        key = (loss, parameter, len(self.tester.scope.earlier))
        if key not in self._senses:
            self._senses[key] = is_maximised(self.tester, loss, parameter)
        return self._senses[key]

    def _is_said_to_descend(self, loss: Node, near: Surroundings) -> bool:
        is_in_doubt = self.tester.facts.mentioned & {cues.ASCENT, cues.REWARD}
        is_cost = is_loss_name(loss.name) and loss.name not in ("ℓ", "l")
        return is_cost and not is_in_doubt and bool(cues.DESCENT.search(near.prose))

    def _is_written_uphill(self, value: Node, loss: Node, near: Surroundings) -> bool:
        """With nothing to go by but the page, ascent needs a word for it or a likelihood's name."""
        if loss.name in ("ℓ", "l") and cues.CLIMBING.search(near.prose):
            return True
        is_cued = bool(cues.ASCENT.search(near.prose)) or loss.name in ("ℓ", "l", "log")
        is_denied = cues.DESCENT.search(near.prose) and not cues.CLIMBING.search(near.prose)
        return _is_added(value) and is_cued and not is_denied

    def _is_same_model(self, nearest: Node, other: Node) -> bool:
        return inputs(self.tester, nearest) - notation.COUNTS <= inputs(self.tester, other)

    def _as_newton(
        self, parameter: Node, value: Node, gradient: Node, rate: Node | None, question: Question
    ) -> Claim | None:
        inverted = (n for n in value.walk() if n.kind == "pow" and n.args[1] == negated(ONE))
        divided = (
            n for n in value.walk() if n.kind == "div" and n.args[1].has("prime", "diff", "sum")
        )
        if not (any(inverted) or any(divided)):
            return None
        if not self.tester.scope.is_defined(_HESSIAN):
            value = value.replace(_HESSIAN, Node("diff", gradient, parameter))

        def is_step(step: Node) -> bool:
            asked = replace(question, left=total(parameter, step), right=value)
            return self.tester.test(asked, is_thorough=False).holds

        full = product(Node("pow", Node("diff", gradient, parameter), negated(ONE)), gradient)
        steps = [full] if rate is None else [product(rate, full), full]
        if any(is_step(negated(step)) for step in steps):
            return _NEWTON
        return _NEWTON_ADDED if any(map(is_step, steps)) else None

    def _rescaled(
        self,
        parameter: Node,
        finding: Finding,
        near: Surroundings,
        is_named: bool,
        sense: bool | None,
    ) -> Claim | None:
        """A step that is a constant multiple of the right one."""
        question, best = finding.question, finding.best
        if best is None:
            return None
        left, right = (total(side, negated(parameter)) for side in (question.left, question.right))
        attempt = self.tester.retry(
            replace(question, left=left, right=right, up_to_factor=True), best, 3
        )
        if attempt is None:
            return None
        factor = attempt.comparison.factor
        if factor < 0:
            if sense is None:
                return Claim(
                    UNCHECKED,
                    "cannot tell whether this objective is minimised or maximised. Say which",
                )
            return None
        is_absorbed = cues.ABSORBED.search(near.prose) and not cues.INTERCEPT.search(near.prose)
        earlier = self._factors.get(len(self.tester.scope.earlier))
        if (
            is_named
            or (is_absorbed and earlier is None)
            or (earlier and abs(earlier / factor - 1) < 1e-4)
        ):
            if not is_named:
                self._factors.setdefault(len(self.tester.scope.earlier), factor)
            self.tester.accept(attempt)
            return Claim(CORRECT, "the rate absorbs a constant")
        return None


def _as_root_finding(parameter: Node, value: Node, near: Surroundings) -> Claim | None:
    """x - g/g′ is Newton's step for any g, which is the gradient if an optimum is sought."""
    value = likeliest(value)
    if value.kind != "add" or len(value.args) != 2 or value.args[0] != parameter:
        return None
    is_subtracted = value.args[1].kind == "neg"
    step = likeliest(negated(value.args[1]) if is_subtracted else value.args[1])
    parts = [likeliest(part) for part in step.args]
    if step.kind == "mul" and parts[0].kind == "pow" and parts[0].args[1] == negated(ONE):
        parts = [*parts[1:], likeliest(parts[0].args[0])]
    elif step.kind != "div":
        return None
    if len(parts) != 2 or parts[1].kind not in ("prime", "diff"):
        return None
    is_by_it = all(estimated(by.name) == estimated(parameter.name) for by in parts[1].args[1:])
    if likeliest(parts[1].args[0]) != parts[0] or not is_by_it:
        return None
    name = head_symbol(parts[0])
    if name and (is_loss_name(name.name) or cues.EXTREMUM.search(near.lead)):
        return None  # its root is not what is sought
    if parts[0].has("call") and parameter.name not in parts[0].names():
        return None
    return _NEWTON if is_subtracted else _NEWTON_ADDED


def _is_added(value: Node) -> bool:
    return likeliest(value).kind == "add" and likeliest(value).args[-1].kind != "neg"


def _is_one_term(value: Node) -> bool:
    """Whether the step is just a multiple of a derivative."""
    sums = (node for node in value.walk() if node.kind == "add" and node.has(*DERIVATIVES))
    return [len(node.args) for node in sums] == [2]
