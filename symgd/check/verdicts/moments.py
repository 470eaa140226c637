"""Judge the rules of momentum, RMSProp and Adam, which step along running means of the gradient."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from symgd.check import cues, notation
from symgd.check.evaluate.arithmetic import Arithmetic
from symgd.check.limits import Unreadable
from symgd.check.printing import latex
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.scope.definitions import fixed_indices, is_loss_name
from symgd.check.tree import DERIVATIVES, OBJECTIVE, Node, head_symbol, likeliest, number, symbol
from symgd.check.verdicts.losses import is_maximised, losses
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.steps import Update
from symgd.check.verdicts.trial import Tester
from symgd.check.verdicts.updates import RATES

_GRADIENT, _TIME = symbol("the gradient"), symbol("t")
_MOST_NESTED = 4  # definitions


class _Moment(NamedTuple):
    """mean := memory·mean + gain·gradient^order."""

    derivative: Node
    order: int
    memory: float
    gain: float
    has_rate: bool  # in its gain


class Moments:
    """Each name has one fixed number here, so that the rules can be compared as arithmetic."""

    def __init__(self, tester: Tester):
        self.tester = tester
        self.means: dict[Node, _Moment] = {}

    def is_mean(self, name: Node) -> bool:
        return _key(name) in self.means

    def judge(self, update: Update, near: Surroundings) -> Claim | None:
        """None if the rule neither keeps a running mean nor uses one."""
        head = _key(update.parameter)
        derivatives: list[Node] = []
        try:
            rule = self._plain(update.sides[0].tree, derivatives)
            used = {use: self.means[use] for use in rule.symbols() if use in self.means}
            if (
                derivatives
                and used.keys() <= {head}
                and not self._is_parameter(update, derivatives)
            ):
                return self._mean(head, rule, derivatives[0])
            return self._step(update.parameter, rule, used, near) if used else None
        except (Unreadable, ValueError):
            return None

    def _is_parameter(self, update: Update, derivatives: list[Node]) -> bool:
        name = update.parameter.name
        is_variable = any(name in derivative.args[-1].names() for derivative in derivatives)
        if is_variable or name in notation.WEIGHTS:
            return True
        return any(is_loss_name(loss.name) for loss in losses(self.tester, update.parameter))

    def _plain(self, node: Node, derivatives: list[Node], depth: int = 0) -> Node:
        """One entry's rule, with its definitions put in, and a name for its derivative."""
        node = likeliest(node)
        if node.kind in DERIVATIVES:
            derivatives.append(node)
            return _GRADIENT
        if node.kind == "transpose" and node.args[0].name[:1] == "β":
            return Node("pow", _key(node.args[0]), _TIME)
        if node.kind != "symbol":
            return node.with_args(*(self._plain(part, derivatives, depth) for part in node.args))
        if node.name[0] == "β" and any(at.name == "sup" for at in node.args):
            return Node("pow", _key(node), _TIME)
        found = self.tester.scope.candidates(node)
        if found and not found[0].formals and _key(node) not in self.means and depth < _MOST_NESTED:
            return self._plain(found[0].body, derivatives, depth + 1)
        return _key(node)

    def _mean(self, head: Node, rule: Node, derivative: Node) -> Claim | None:
        def at(mean: float, gradient: float) -> float:
            return _value(rule, {head: mean, _GRADIENT: gradient})

        memory, gain = at(1, 0), at(0, 1)
        orders = [n for n in (1, 2) if np.isclose(at(0.7, -1.3), 0.7 * memory + gain * (-1.3) ** n)]
        if not (orders and gain and 0 < memory <= 1):
            return None
        rates = [name for name in _rates(rule) if np.isclose(abs(gain), _value(name, {}))]
        has_rate = bool(rates) and orders == [1] and not np.isclose(gain, 1 - memory)
        self.means[head] = _Moment(derivative, orders[0], memory, gain, has_rate)
        if head.name in derivative.names():
            return Claim(UNCHECKED, "symgd does not judge the point that Nesterov's rule looks at")
        if has_rate or np.isclose(gain, 1 - memory) or np.isclose(gain, 1):
            return Claim(CORRECT)
        return Claim(
            UNCHECKED,
            f"this is no usual running mean: the weights in {latex(head)} do not add up to 1",
        )

    def _step(
        self, parameter: Node, rule: Node, used: dict[Node, _Moment], near: Surroundings
    ) -> Claim:
        derivative = next(iter(used.values())).derivative
        variables = (m.derivative.args[1] for m in used.values() if m.derivative.kind == "diff")
        for variable in (v for v in variables if _key(v) != _key(parameter)):
            message = f"this steps {latex(parameter)} along the derivative by {latex(variable)}"
            return Claim(
                WRONG if variable.args == parameter.args else UNCHECKED, message, mistake="other"
            )
        loss = head_symbol(derivative.args[0]) or OBJECTIVE
        sense = is_maximised(self.tester, loss, parameter) if is_loss_name(loss.name) else None
        is_said = loss.name == "ℓ" or bool(cues.ASCENT.search(near.prose))
        is_uphill = is_said if sense is None else sense
        step = _value(rule, {}) - _value(_key(parameter), {})
        for expected in _usual_steps(rule, used):
            if np.isclose(step, expected if is_uphill else -expected, 1e-9, 0):
                return Claim(CORRECT)
            if (
                np.isclose(step, -expected if is_uphill else expected, 1e-9, 0)
                and sense is not None
            ):
                return Claim(
                    WRONG, "the sign is wrong, so the step goes the wrong way", mistake="sign"
                )
        return Claim(UNCHECKED, "this is not the usual step of momentum, AdaGrad, RMSProp or Adam")


def _usual_steps(rule: Node, used: dict[Node, _Moment]) -> Iterator[float]:
    """The sizes of the step up the slope, with and without each method's optional parts."""
    by_order = {moment.order: (_value(name, {}), moment) for name, moment in used.items()}
    if len(by_order) < len(used):
        return
    gradient = _Moment(_GRADIENT, 1, 0, 1, False)
    mean, first = by_order.get(1, (_value(_GRADIENT, {}), gradient))
    literals = [node for node in rule.walk() if node.kind == "number" and "." in node.name]
    rates = [_value(rate, {}) for rate in _rates(rule) or literals[:1]]
    rates = [np.sign(first.gain)] if first.has_rate else rates
    times = [_value(node.args[1], {}) for node in rule.walk() if node.kind == "pow"]
    guards = [_value(node, {}) for node in rule.walk() if node.name == "ε" or _is_small(node)]
    for rate, time, guard in product(rates, [np.inf, *times], [*guards, 0]):
        top = rate * mean / (1 - first.memory**time if first.memory < 1 and time > 0 else 1)
        if 2 not in by_order:
            yield top
            continue
        square, second = by_order[2]
        square /= 1 - second.memory**time if second.memory < 1 and time > 0 else 1
        yield from (top / (np.sqrt(square) + guard), top / np.sqrt(square + guard))


def _is_small(node: Node) -> bool:
    return node.kind == "pow" and node.args[0] == number(10) and node.args[1].kind == "neg"


def _rates(rule: Node) -> list[Node]:
    return [use for use in rule.symbols() if use.name in RATES and use.name != "ε"]


def _key(use: Node) -> Node:
    """A name without the letters that count its entries, or the steps."""
    if use.kind != "symbol":
        return use
    labels = [at for at in use.args if at.args[0].name in notation.WEIGHTS]  # the b of v_{b,t}
    return use.with_args(*fixed_indices(use), *labels)


def _value(tree: Node, values: dict[Node, float]) -> float:
    def filled(node: Node) -> Node:
        if node.kind != "symbol":
            return node.with_args(*map(filled, node.args))
        return number(values.get(node, 0.3 + 0.6 * zlib.crc32(repr(node).encode()) / 2**32))

    arithmetic = Arithmetic(filled(tree))
    return float(arithmetic.at(arithmetic.written).item())
