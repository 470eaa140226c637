"""Worked numbers: the values that a page sets, and claims that hold to the digits shown."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from symgd.check.diagnose.explain import listed
from symgd.check.evaluate.points import Assumptions
from symgd.check.parse.layout import Chain
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.scope.definitions import fixed_indices, layer_of
from symgd.check.tree import ZERO, Node, is_numeric
from symgd.check.verdicts.compare import Question, Sample
from symgd.check.verdicts.trial import Tester

_ROUNDED_INPUTS = 0.03  # how far a result may be off if the numbers that go into it were rounded


class Numbers:
    def __init__(self, tester: Tester):
        self.tester = tester
        self.values: dict[str, float | tuple[float, ...]] = {}
        self.updated: dict[str, float | tuple[float, ...]] = {}  # by the latest step of descent
        self.unsure: set[str] = set()  # given more than one value, so that either may be meant
        self.block = self.section = -1  # of the latest setting

    def set(self, head: Node, tree: Node, chain: Chain, is_update: bool = False) -> None:
        value, name = self._value(tree), _name(head)
        if value is None or name is None:
            return
        target = self.updated if is_update else self.values
        if not is_update and target.get(name, value) != value:
            self.unsure.add(name)
        target[name] = value
        self.block, self.section = chain.block, chain.section

    def is_pending(self, head: Node, tree: Node) -> bool:
        """Whether the latest step gave this number. If it gave another, a new step starts."""
        pending, value = self.updated.get(_name(head) or ""), self._value(tree)
        if pending is None or value is None:
            return False
        if np.shape(pending) == np.shape(value) and np.allclose(pending, value, atol=slack(tree)):
            return True
        self._next_step()
        return False

    def _next_step(self) -> None:
        self.unsure |= self.updated.keys()
        self.values, self.updated = self.values | self.updated, {}

    def judge(self, question: Question, is_update: bool = False) -> Claim:
        """A claim whose right side is a number. After a step, it may be about the new values."""
        question = replace(question, slack=slack(question.right))
        has_stepped = bool(self.updated) and not is_update
        findings = []
        for values in [self.values | self.updated] * has_stepped + [self.values]:
            asked = replace(question, assumed=Assumptions(values=values))
            findings.append(self.tester.test(asked, is_thorough=False))
            if success := findings[-1].success:
                self.tester.accept(success)
                return Claim(CORRECT)
        best = findings[0].best
        if best is None:
            return Claim(UNCHECKED, findings[0].reason)
        if not (sample := best.comparison.sample) or best.guesses:
            return Claim(UNCHECKED, [*best.guesses, best.conflict or "this has no value"][0])
        names = {tensor.name for tensor in sample.point.inputs}
        used = {name for name in self.values if {name, name.partition("_")[0]} & names}
        if (unset := sample.point.unset()) or (not used and question.left.has("sum")):
            wanted = ", ".join(map(best.program.spelling, unset[:3])) or "its terms"
            return Claim(UNCHECKED, f"this is about particular data. Give the value of {wanted}")
        if used & self.unsure or (used and has_stepped):
            shown = ", ".join(sorted(used))
            return Claim(UNCHECKED, f"the page gives {shown} several values. Say which are meant")
        return _miscalculation(question, sample)

    def _value(self, tree: Node) -> float | tuple[float, ...] | None:
        finding = self.tester.test(Question(tree, ZERO), is_thorough=False)
        attempt = finding.success or finding.best
        sample = attempt and attempt.comparison.sample
        if not sample:
            return None
        entries = tuple(map(float, sample.left.ravel()))
        return entries if len(entries) > 1 else entries[0]


def _miscalculation(question: Question, sample: Sample) -> Claim:
    value = listed(sample.left)
    numbers = (node for side in question.trees[:2] for node in side.walk() if node.kind == "number")
    is_rounded = any("." in number.name for number in numbers)
    allowed = max(_ROUNDED_INPUTS * abs(sample.left).max(), 3 * question.slack)
    if is_rounded and abs(sample.left - sample.right).max() < allowed:
        return Claim(UNCHECKED, f"this is nearer to {value}. Show more digits of its inputs")
    turned, doubled, halved = (np.allclose(sample.left, by * sample.right) for by in (-1, 2, 0.5))
    mistake = "sign" if turned else "factor" if doubled or halved else "other"
    message = (
        "the arithmetic is off"
        if is_numeric(question.left)
        else "the page's numbers give another value"
    )
    return Claim(WRONG, message, mistake=mistake, correction=value)


def _name(head: Node) -> str | None:
    if head.kind != "symbol" or len(numbers := fixed_indices(head)) < len(head.args):
        return None
    if (layer := layer_of(head)) is not None:
        numbers = [at for at in numbers if at.args[0] is not layer]
        return f"{head.name}[{layer.name}]" + "".join(f"_{at.args[0].name}" for at in numbers)
    return head.name + "".join(f"_{at.args[0].name}" for at in numbers)


def slack(tree: Node) -> float:
    """One unit of the last decimal place shown, since authors truncate as well as round."""
    decimals = [len(n.name.partition(".")[2]) for n in tree.walk() if n.kind == "number"]
    is_literal = not tree.has("add", "div", "pow", "function", "mul")
    return 10.0 ** -max(decimals) * 0.999 if is_literal and max(decimals, default=0) > 0 else 0.0
