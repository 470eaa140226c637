"""Judge an update with its numbers put in, by the page's own rule or else by plain descent."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from symgd.check import cues
from symgd.check.evaluate.arithmetic import entries_of, pseudo_inverse
from symgd.check.evaluate.functions import Array
from symgd.check.evaluate.particular import NOISE, Unset, Value
from symgd.check.parse.layout import Chain, Side
from symgd.check.report import CORRECT, Claim
from symgd.check.tree import SUB, Node, layer_of, likeliest
from symgd.check.verdicts.accounts import Accounts, names_in
from symgd.check.verdicts.calculator import Ledger, Place, store, stored
from symgd.check.verdicts.losses import losses
from symgd.check.verdicts.moments import Moments
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.steps import Update, as_update
from symgd.check.verdicts.updates import RATES, UpdateJudge

LATER_ON = re.compile(
    r"converg|eventually|optim|minimum|(\d\d|[2-9]|many|several) (more )?(steps|iterations|epochs)",
    re.IGNORECASE,
)
_OTHER_METHOD = re.compile(r"momentum|adam|rmsprop|adagrad|newton|mini-?batch", re.IGNORECASE)
_SAME_START = 0.01  # how near the first term must be to the old value


class StepJudge:
    def __init__(self, accounts: Accounts, updates: UpdateJudge, moments: Moments):
        self.accounts, self.updates, self.moments = accounts, updates, moments
        self.calculator, self.rounding = accounts.calculator, accounts.rounding
        self.rules: list[Update] = []  # those that the page has stated in letters

    def updated(self, chain: Chain, has_formula: bool, near: Surroundings) -> list[Node]:
        """The parameters to which a chain gives new values, if it is an update."""
        update, head = as_update(chain), likeliest(chain.head)
        if update and (has_formula or update.parameter != head):
            return [update.parameter] if self.calculator.place(update.parameter) else []
        if head.kind == "prime" or head.name.endswith("'"):  # w' is the new w
            head = head.args[0] if head.kind == "prime" else head.renamed(head.name[:-1])
        heads, known = names_in(head) or [head], self.accounts.stated.stepped().values
        places = list(filter(None, map(self.calculator.input_place, heads)))
        olds = [old.ravel() for place in places if (old := stored(known, place)) is not None]
        is_parameter = self.updates.tester.facts.is_parameter(heads[0].name)
        if has_formula or len(olds) < len(heads) or not is_parameter:
            return []
        side = chain.sides[1]
        is_step = (
            side.relation == ":="
            or cues.STEP.search(near.lead)
            or any(place.time for place in places)
            or _starts_from(likeliest(side.tree), np.concatenate(olds))
        )
        return list(map(self.calculator.without_time, heads)) if is_step else []

    def judge(
        self, heads: list[Node], own: Update | None, sides: list[Side], near: Surroundings
    ) -> list[Claim]:
        """`own` is the rule in letters, if the same chain gives it."""
        accounts, places = self.accounts, list(filter(None, map(self.calculator.place, heads)))
        if (pending := stored(accounts.stated.updated, places[0])) is not None:
            claims = self.rounding.chain(sides, [Value(pending, 0)])
            if claims[0].verdict == CORRECT and not self.rounding.is_exact:
                return claims  # the same step, worked out further
            accounts.complete_step()
        if is_mean := self.moments.is_mean(heads[0]):  # it starts at zero, and counts at once
            for ledger in (accounts.exact, accounts.stated):
                ledger.values.setdefault(places[0].name, 0.0)
        candidates, is_guess = self._candidates(heads, own, sides[0].tree, near)
        references: list[Value] = []
        for evaluate in candidates:
            references += accounts.references(evaluate)
            if references and (own or self.rounding.is_exact):
                break
        claims = self.rounding.chain(sides, references)
        exact, stated = self.rounding.conclude(sides[-1], references, claims)
        if references:
            accounts.drift = min(references[0].noise, NOISE[1] * abs(exact).max())
        for ledger, entries in ((accounts.exact, exact), (accounts.stated, stated)):
            _keep(ledger.values if is_mean else ledger.updated, places, entries, ledger)
        is_other = cues.ONE_EXAMPLE.search(near.prose) or _OTHER_METHOD.search(near.prose)
        is_moot = (is_guess and is_other) or LATER_ON.search(near.lead)
        return accounts.hedged(claims, references, bool(is_moot))

    def _candidates(
        self, heads: list[Node], own: Update | None, arithmetic: Node, near: Surroundings
    ) -> tuple[list[Callable[[Ledger], Value]], bool]:
        """Ways to find the new values, the likeliest first, and whether they are only a guess."""
        if own is None and any(map(_is_inverse, arithmetic.walk())):
            return [partial(self._newton, heads)], False
        rules = [[side.tree] for side in own.sides[::-1]] if own else []
        rules += map(list, zip(*map(self._rules_for, heads), strict=False))
        if is_guess := not rules:
            plain = list(filter(None, (self.updates.expected(head, near) for head in heads)))
            rules = [plain] * (len(plain) == len(heads))
        return [partial(self._stacked, trees) for trees in rules], is_guess

    def _rules_for(self, head: Node) -> Iterator[Node]:
        """The page's rules, the latest first, with the head's numbers for their letters."""
        numbers = [at.args[0] for at in head.args if at.name == SUB]
        for parameter, sides, *_ in self.rules[::-1]:
            own, rule = [at.args[0] for at in parameter.args if at.name == SUB], sides[0].tree
            pairs = list(zip(own, numbers, strict=False))
            is_same = parameter.name == head.name and layer_of(parameter) == layer_of(head)
            fits = len(own) == len(numbers) and all(a == b or a.kind == "symbol" for a, b in pairs)
            if is_same and fits:
                for letter, value in pairs:
                    rule = rule.replace(letter, value)
                yield rule

    def _stacked(self, trees: list[Node], ledger: Ledger) -> Value:
        parts = [self.calculator.value(tree, ledger) for tree in trees]
        if len(parts) == 1:
            return parts[0]
        entries = np.concatenate([part.entries.ravel() for part in parts])
        return Value(entries, max(part.noise for part in parts), inputs=parts[0].inputs)

    def _newton(self, heads: list[Node], ledger: Ledger) -> Value:
        if not (found := losses(self.updates.tester, heads[0])):
            raise Unset
        slopes = [Node("diff", found[0], head) for head in heads]
        old, gradient = self._stacked(heads, ledger), self._stacked(slopes, ledger)
        hessian = self._stacked([Node("diff", s, head) for s in slopes for head in heads], ledger)
        size = old.entries.size
        if (gradient.entries.size, hessian.entries.size) != (size, size**2):
            raise Unset
        self.rounding.know(hessian.entries)
        inverse = pseudo_inverse(hessian.entries.reshape(size, size))
        step = inverse @ gradient.entries.ravel()
        rates = (name for name in RATES if name not in self.updates.tester.facts.parameters)
        rate = next((ledger.values[name] for name in rates if name in ledger.values), 1.0)
        noise = abs(inverse).sum(axis=1).max() * (gradient.noise + hessian.noise * abs(step).sum())
        return Value(old.entries.ravel() - rate * step, noise, inputs=gradient.inputs)


def _keep(values: dict[str, object], places: list[Place], entries: Array, ledger: Ledger) -> None:
    """The new values, each in the shape of its old one."""
    old = stored(ledger.values, places[0])
    shape = () if old is None or places[1:] else old.shape
    if entries.size == len(places) * np.prod(shape):
        for place, part in zip(places, entries.reshape(len(places), *shape), strict=True):
            store(values, place, part)


def _starts_from(tree: Node, old: Array) -> bool:
    """As 1.5 + 0.1·2.27 does, if the old value is 1.5."""
    first = entries_of(tree.args[0]) if tree.kind == "add" else None
    sizes = [numeral.size for numeral in first or ()]
    return len(sizes) == old.size and np.allclose(sizes, abs(old), _SAME_START)


def _is_inverse(node: Node) -> bool:
    is_inverted = node.kind == "pow" or (node.kind, node.name) == ("function", "pinv")
    return is_inverted and likeliest(node.args[0]).kind == "matrix"
