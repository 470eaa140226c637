"""Worked numbers: chains that end in a number, judged at the values that the page has set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from symgd.check.evaluate.arithmetic import entries_of
from symgd.check.evaluate.particular import Value
from symgd.check.parse.layout import Chain, Side
from symgd.check.report import CORRECT, UNCHECKED, Claim
from symgd.check.tree import ZERO, Node, is_numeric, likeliest
from symgd.check.verdicts.accounts import Accounts, names_in
from symgd.check.verdicts.calculator import Calculator, store
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.losses import inputs
from symgd.check.verdicts.moments import Moments
from symgd.check.verdicts.rounding import TRUNCATED, Calculation
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.steps import as_update
from symgd.check.verdicts.trial import Tester
from symgd.check.verdicts.updates import UpdateJudge
from symgd.check.verdicts.worked_steps import LATER_ON, StepJudge


class Numbers:
    def __init__(self, tester: Tester, updates: UpdateJudge, moments: Moments):
        self.tester, self.calculator = tester, Calculator(tester)
        self.accounts = Accounts(self.calculator)
        self.rounding = self.accounts.rounding
        self._steps = StepJudge(self.accounts, updates, moments)

    @property
    def values(self) -> dict[str, Any]:
        """As the page has stated them, before any step that is under way."""
        return self.accounts.stated.values

    def take(self, chain: Chain, is_understood: bool) -> bool:
        """Sees each statement first. Returns whether it only gives values."""
        self.accounts.now, self.accounts.is_understood = chain.section, is_understood
        trees = (side.tree for side in chain.sides)
        self.rounding.read(chain.lead, (t for t in trees if not self.calculator.as_arithmetic(t)))
        return self.accounts.take_several(chain)

    def remember(self, chain: Chain, claims: list[Claim]) -> None:
        """Keeps a formula that later numbers may be put into: a derivative's, or an update's."""
        if update := as_update(chain):
            self._steps.rules.append(update)
        elif claims and (formulas := [s.tree for s in chain.sides[1:] if s.tree.has("symbol")]):
            is_confirmed = all(claim.verdict == CORRECT and not claim.message for claim in claims)
            self.calculator.remember(likeliest(chain.head), formulas[-1], is_confirmed)

    def work(
        self, chain: Chain, near: Surroundings, judge_letters: Callable[[Chain], list[Claim]]
    ) -> list[Claim] | None:
        """Judges a chain that ends in numbers. None if the page's values do not settle it."""
        trees = ((side, self.calculator.as_arithmetic(side.tree)) for side in chain.sides[:0:-1])
        sides = [replace(side, tree=tree) for side, tree in takewhile(all, trees) if tree][::-1]
        if not sides:
            return None
        letters, head = replace(chain, sides=chain.sides[: -len(sides)]), likeliest(chain.head)
        has_formula = len(letters.sides) > 1
        if heads := self._steps.updated(chain, has_formula, near):
            own, claims = (
                (as_update(letters), judge_letters(letters)) if has_formula else (None, [])
            )
            return claims + self._steps.judge(heads, own, sides, near)
        names = names_in(head)
        if names and not has_formula and all(map(self.calculator.input_place, names)):
            result = replace(sides[-1], relation="=")
            self.accounts.take_several(replace(chain, sides=[chain.sides[0], result]))
            return self.rounding.chain(sides, [])
        is_equation = head.kind != "symbol" and [side.tree for side in sides] == [ZERO]
        is_given = is_numeric(head) or self.calculator.input_place(head)
        if is_equation or (is_given and not has_formula):
            return None
        for formula in letters.sides[::-1]:
            if found := self._calculation(head, formula.tree, sides, near):
                return (judge_letters(letters) if has_formula else []) + found
        return None

    def _calculation(
        self, head: Node, formula: Node, sides: list[Side], near: Surroundings
    ) -> list[Claim]:
        accounts, outcomes = self.accounts, []
        for is_new in self._ages(head):
            if references := self._references(formula, sides[0].tree, is_new):
                outcomes.append((is_new, references, self.rounding.chain(sides, references)))
        if not outcomes:
            return []
        is_new, references, claims = min(outcomes, key=lambda one: one[2][0].verdict != CORRECT)
        lacks_old = len(outcomes) < len(self._ages(head))  # and the old values may be meant
        stems = {name.partition("_")[0] for name in references[0].inputs}
        if is_new and any(name.partition("_")[0] in stems for name in accounts.exact.updated):
            accounts.complete_step()
        exact, stated = self.rounding.conclude(sides[-1], references, claims)
        if head.kind == "diff" and not references[0].has_examples:
            for ledger, entries in ((accounts.exact, exact), (accounts.stated, stated)):
                ledger.slopes[head] = references[0]._replace(entries=entries)
        elif place := self.calculator.place(head):
            store(accounts.stated.derived, place, stated)
        return accounts.hedged(claims, references, lacks_old or bool(LATER_ON.search(near.lead)))

    def _ages(self, head: Node) -> list[bool]:
        """Whether a quantity is about the values after the latest update, the likelier first."""
        updated = self.accounts.exact.updated
        variables = (node.args[1] for node in head.walk() if node.kind == "diff")
        places = filter(None, map(self.calculator.input_place, variables))
        if not updated or any(place.name not in updated for place in places):
            return [False]
        return [True] if self.rounding.is_exact else [True, False]

    def _references(self, formula: Node, number: Node, is_new: bool = False) -> list[Value]:
        claimed = Calculation.of(number)
        written = claimed.written if claimed else None
        found = self.accounts.references(
            partial(self.calculator.value, formula, claimed=written), is_new
        )
        # A sum that needs no value is about data that reads as a constant, as the error e^i does.
        return [value for value in found if value.inputs or not formula.has("sum")]

    def judge(self, question: Question, relation: str) -> Claim:
        """A step from any formula to a number, in a chain that `work` has not taken."""
        sides = [Side(relation, tree, 0, None) for tree in (question.left, question.right)]
        references = []
        if question.left.kind == "pow" and question.left.args[0] == ZERO:  # typed for o^(1)
            return Claim(UNCHECKED, "this is no calculation. If it is a name, use a letter")
        if not is_numeric(question.left):
            sides, references = sides[1:], self._references(question.left, question.right)
        if claims := self.rounding.chain(sides, references):
            return self.accounts.hedged(claims, references, is_moot=False)[0]
        unset = sorted(inputs(self.tester, question.left) - self.values.keys())
        wanted = ", ".join(unset[:3]) or "its terms"
        return Claim(UNCHECKED, f"this is about particular data. Give the value of {wanted}")


def slack(tree: Node) -> float:
    """How far a result may be off for its last decimal place."""
    units = [numeral.unit for numeral in entries_of(tree) or () if numeral.unit]
    return min(units, default=0.0) * TRUNCATED
