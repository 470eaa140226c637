"""Walk a page's statements in order, and account for each: judged, defined, or stated as a fact."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace

from symgd.check import cues, limits, notation
from symgd.check.choices import Conflict
from symgd.check.limits import Budget, OverLimit, Unreadable
from symgd.check.parse.layout import EQUALITIES, Chain, Side
from symgd.check.printing import latex
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.scope.conventions import estimated
from symgd.check.scope.definitions import NEAR_SECTIONS, Scope, fixed_indices
from symgd.check.scope.facts import Facts
from symgd.check.tree import (
    DERIVATIVES,
    ONE,
    TWO,
    UNNAMED_LOSS,
    UNREADABLE,
    ZERO,
    Node,
    is_numeric,
    likeliest,
    negated,
    total,
)
from symgd.check.verdicts.assumed import assumed_definitions
from symgd.check.verdicts.chains import ChainJudge
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.conditions import as_condition, conditions_of
from symgd.check.verdicts.defining import Definer
from symgd.check.verdicts.form import with_slips_of_form
from symgd.check.verdicts.heads import definitions_in, spells_out, without_optimum
from symgd.check.verdicts.losses import inputs, losses
from symgd.check.verdicts.moments import Moments
from symgd.check.verdicts.results import Results
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.steps import (
    Update,
    as_update,
    copies_temporary,
    with_steps_raised,
    without_time,
)
from symgd.check.verdicts.textbook import mended
from symgd.check.verdicts.trial import Tester
from symgd.check.verdicts.updates import UpdateJudge
from symgd.check.verdicts.worked import Numbers

_SAME_SENTENCE = 40  # characters between a value and the claim that it is set for
# A note is obscure once this many of its claims are unchecked, and this share of them.
_FEW_UNCHECKED, _OBSCURE_SHARE = 4, 0.25


class Judge:
    """Judges one note after another, each with the definitions and facts of those before it."""

    def __init__(
        self, facts: Facts | None = None, is_strict: bool = False, budget: Budget | None = None
    ):
        self.scope, self.facts, self.is_strict = Scope(), facts or Facts(), is_strict
        self.tester = Tester(self.scope, self.facts, budget or Budget(is_limited=not is_strict))
        self.updates, self.moments = UpdateJudge(self.tester), Moments(self.tester)
        self.numbers = Numbers(self.tester, self.updates, self.moments)
        self.chains = ChainJudge(self.tester, self.numbers)
        self.results = Results(self.tester)
        self.definer = Definer(self.tester, self.chains, self.results)
        self._subtracts: bool | None = None  # whether an update takes Δw from w
        self._last: Chain | None = None  # the latest equation
        self._verdicts: Counter[str] = Counter()  # of the claims so far

    def run(self, chains: list[Chain]) -> list[Claim]:
        claims = [claim for _, found in self.statements(chains) for claim in found]
        claims += self.results.unused()
        return sorted(claims, key=lambda claim: claim.position)

    def statements(self, chains: list[Chain]) -> Iterator[tuple[Chain, list[Claim]]]:
        """Each statement with its claims, just after it is judged."""
        chains = [without_optimum(chain) for chain in without_time(with_steps_raised(chains))]
        announced = [definitions_in(chain) for chain in chains]
        self.scope.given = max((d.section for d in self.scope.earlier), default=-1)
        ahead = deque(definition for found in announced for definition in found)
        budget = self.tester.budget
        for at, chain in enumerate(chains):
            self.scope.enter(chain.section)
            self.facts.enter(chain.section)
            while ahead and ahead[0].section <= chain.section + NEAR_SECTIONS:
                self.scope.later[ahead[0].name].append(ahead.popleft())
            for definition in announced[at]:
                self.scope.later[definition.name].remove(definition)
            budget.renew()
            used_before = budget.used
            try:
                chains[at], claims = mended(chain)
                faulty = {claim.line for claim in claims}
                claims += [c for c in self._statement(chains, at) if c.line not in faulty]
            except (Unreadable, Conflict) as error:
                claims = [Claim(UNCHECKED, str(error)).at(chain.sides[-1])]
            except OverLimit:
                raise
            except limits.SURVIVED:
                reason = "symgd cannot follow this formula. Split it up"
                claims = [Claim(UNCHECKED, reason).at(chain.sides[-1])]
            self._verdicts.update(claim.verdict for claim in claims)
            if any(claim.verdict == UNCHECKED for claim in claims):
                budget.wasted += budget.used - used_before
            yield chain, claims

    def _statement(self, chains: list[Chain], at: int) -> list[Claim]:
        chain = chains[at]
        is_understood = not self._verdicts[UNCHECKED]
        if self.facts.learn(chain, chains[at - 1] if at else None):
            return []
        if self.numbers.take(chain, is_understood) or _counts_rows_and_columns(chain):
            return []
        if as_condition(chain):
            is_index = chain.head.name in notation.INDICES - {"t", "m", "n"} - self.facts.parameters
            if chain.sides[1].relation == "=" and not is_index:
                return self.numbers.accounts.set(likeliest(chain.head), chain.sides[1], chain)
            return []
        conditions = conditions_of(chains, at)
        recent = [other for other in chains[max(0, at - 8) : at] if other.section == chain.section]
        near = Surroundings(
            prose=" ".join(
                [*(other.lead[-300:] for other in recent), chain.prose, chain.after[:300]]
            ),
            conditions=conditions.stated,
            possible_conditions=conditions.possible,
            values=self.numbers.values,
            values_age=self._age_of_values(chain),
            is_strict=self.is_strict,
            is_understood=is_understood,
            is_obscure=self._is_obscure(),
            lead=cues.last_sentence(chain.prose),
            treats_intercept=any(map(_treats_intercept, chains[max(0, at - 6) : at + 5])),
        )
        question = Question(ZERO, ZERO, conditions=conditions.own)
        if not chain.is_equation:
            return self._expression(chain, question, near)
        claims = []
        for part in _equalities(chain):
            found = self._equation(part, question, near)
            is_open = found and all(claim.verdict == UNCHECKED for claim in found)
            claims += (is_open and self._as_named(part, question, near)) or found
        self._last = chain
        return with_slips_of_form(chain, claims)

    def _as_named(self, chain: Chain, question: Question, near: Surroundings) -> list[Claim]:
        """Judge by the model that the page names. Only a sign or a factor may be amiss then."""
        assumed = assumed_definitions(chain, near.prose, self.scope, self.facts)
        if self.is_strict or not assumed:
            return []
        other = Judge(self.facts, budget=self.tester.budget)
        other.scope.enter(chain.section)
        for definition in assumed:
            other.scope.define(definition)
        claims = other._formulas(chain, question, replace(near, is_understood=False))
        is_meant = all(c.verdict == CORRECT or c.mistake in ("sign", "factor") for c in claims)
        return claims if is_meant else []

    def _is_obscure(self) -> bool:
        unchecked = self._verdicts[UNCHECKED]
        return unchecked >= max(_FEW_UNCHECKED, _OBSCURE_SHARE * self._verdicts.total())

    def _age_of_values(self, chain: Chain) -> int:
        age = chain.block - self.numbers.accounts.block
        if chain.section != self.numbers.accounts.section:
            return sys.maxsize
        return 0 if age <= 1 and len(chain.lead) < _SAME_SENTENCE else age

    def _equation(self, chain: Chain, question: Question, near: Surroundings) -> list[Claim]:
        def in_letters(part: Chain) -> list[Claim]:
            claims = self._formulas(part, question, near)
            if not question.conditions:
                self.numbers.remember(part, claims)
            return claims

        if self.definer.define_constant(chain, near):
            return []
        worked = self.numbers.work(chain, near, in_letters)
        return in_letters(chain) if worked is None else worked

    def _formulas(self, chain: Chain, question: Question, near: Surroundings) -> list[Claim]:
        head = likeliest(chain.head)
        if copies_temporary(chain) or spells_out(chain):
            return []
        if update := as_update(chain):
            return self._update(update, chain, question, replace(near, is_update=True))
        if self._is_increment(head) and not is_numeric(chain.sides[1].tree):
            return self._increment(chain, question, replace(near, is_update=True))
        if any(side.tree.has("optimum") for side in chain.sides):
            return self._optimum(chain, question, near)
        if self._is_solution(chain, near):
            return self._solution(chain, question, near)
        if head.kind == "symbol" and all(is_numeric(side.tree) for side in chain.sides[1:]):
            return self._setting(chain, question, near)
        if (claims := self.definer.define(chain, question, near)) is not None:
            return claims
        return self.chains.judge(self.definer.name_in_passing(chain).sides, question, near)

    def _expression(self, chain: Chain, question: Question, near: Surroundings) -> list[Claim]:
        """A formula with no sign of equality claims something only if the prose says what it is."""
        tree = likeliest(chain.head)
        if (
            chain.sides[1:]
            or tree.kind not in ("add", "mul", "neg", "sum", "div")
            or len(tree.symbols()) < 2
        ):
            return []
        last, side = self._last, replace(chain.sides[0], relation="=")
        is_led = chain.is_display or chain.lead.rstrip().endswith((" is", ":"))
        if last and last.head.has(*DERIVATIVES) and last.block >= chain.block - 1:
            goes_on = (chain.joint == "⇒" and last.block == chain.block) or (
                is_led and cues.REWRITING.search(near.lead)
            )
            if goes_on and not tree.has(*DERIVATIVES):
                return self.chains.judge([last.sides[0], side], question, near, needs_repair=True)
        if _looks_like_a_loss(tree) and not losses(self.tester):
            self.definer.pose(side.tree, chain, UNNAMED_LOSS)
            return []
        claim = self.results.announced(side, question, near) if is_led else None
        return [claim.at(side)] if claim else []

    def _update(
        self, update: Update, chain: Chain, question: Question, near: Surroundings
    ) -> list[Claim]:
        parameter, sides = update.parameter, update.sides
        first = sides[0]
        if first.tree.kind == UNREADABLE:
            return [Claim(UNCHECKED, first.tree.name).at(first)]
        if claim := self.moments.judge(update, near):
            return [claim.at(first), *self.chains.judge(sides, question, near)]
        step = likeliest(first.tree).args[-1] if likeliest(first.tree).kind == "add" else ZERO
        increment = negated(step) if step.kind == "neg" else step
        if increment.name == "Δ" + parameter.name and not self.scope.is_defined(increment):
            self._subtracts = step.kind == "neg"  # the rule is judged when Δw is given
            return []
        has_derivative = any(side.tree.has(*DERIVATIVES) for side in sides)
        if not (
            has_derivative
            or self.facts.is_parameter(parameter.name)
            or (losses(self.tester, parameter) and likeliest(first.tree).kind == "add")
        ):
            return []  # an assignment such as x := (x - μ)/σ
        self.facts.parameters.add(parameter.name)
        if update.uses_new_values:
            reason = "this uses a value from another step. Use the latest ones throughout"
            return [Claim(UNCHECKED, reason).at(first)]
        claims = []
        if not is_numeric(first.tree):
            stated = self.chains.local.stated_gradient(parameter)
            claims = [self.updates.judge(parameter, first.tree, near, question, stated).at(first)]
        return claims + self.chains.judge(sides, question, near)

    def _is_increment(self, head: Node) -> bool:
        name = head.name.removeprefix("Δ")
        is_input = name not in ("", head.name) and not self.scope.is_defined(head.renamed(name))
        return head.kind == "symbol" and is_input and self.facts.is_parameter(name)

    def _increment(self, chain: Chain, question: Question, near: Surroundings) -> list[Claim]:
        """Δw is added to w by some authors, and subtracted by others."""
        head, first = likeliest(chain.head), chain.sides[1]
        parameter = Node(
            "symbol", *head.args, name=head.name[1:], tex=head.tex.removeprefix(r"\Delta ")
        )
        self.facts.parameters.add(parameter.name)
        is_known = self.scope.is_defined(head)  # so an earlier line has settled its sign
        for definition in definitions_in(chain)[:1]:
            self.scope.define(definition)
        claims = []
        if self._subtracts is None:
            steps = [first.tree, negated(first.tree)]
        else:
            steps = [negated(first.tree) if self._subtracts else first.tree]
        for step in steps:
            claims.append(
                self.updates.judge(parameter, total(parameter, step), near, question, None)
            )
            if claims[-1].verdict == CORRECT:
                break
        claim = claims[-1] if claims[-1].verdict == CORRECT else claims[0]
        holds_if_subtracted = claim.verdict == CORRECT and len(claims) > 1
        if holds_if_subtracted and not (is_known or first.tree.has(*DERIVATIVES)):
            claim = Claim(
                UNCHECKED, f"this is right if {latex(head)} is subtracted. Write the update"
            )
        elif claim.verdict != CORRECT and "no learning rate" in claim.message:
            claim = self.results.as_gradient(first.tree, [parameter], question, near) or claim
        elif claim.verdict == WRONG:
            claim = replace(claim, correction=None)
        return [claim.at(first), *self.chains.judge(chain.sides[1:], question, near)]

    def _optimum(self, chain: Chain, question: Question, near: Surroundings) -> list[Claim]:
        """ŵ = argmin … sets a problem, and a formula after it claims to be the answer."""
        head = likeliest(chain.head)
        problems = [likeliest(s.tree) for s in chain.sides if likeliest(s.tree).kind == "optimum"]
        answers = [side for side in chain.sides[1:] if not side.tree.has("optimum")]
        if head.kind == "optimum" and head.name in ("min", "max") and len(answers) == 1:
            is_value = is_numeric(answers[0].tree) and answers[0].tree != ZERO
            reason = f"symgd does not evaluate {head.name} over a variable"
            return [Claim(UNCHECKED, reason).at(answers[0])] if is_value else []
        if head.kind != "symbol" or not problems or not problems[-1].name.startswith("arg"):
            return []
        self.definer.pose(problems[-1].args[0], chain)
        if not answers:
            return []
        return self._solution(replace(chain, sides=[chain.sides[0], *answers]), question, near)

    def _is_solution(self, chain: Chain, near: Surroundings) -> bool:
        head, value = likeliest(chain.head), likeliest(chain.sides[1].tree)
        if (
            head.kind != "symbol"
            or self.scope.is_defined(head)
            or value.kind in ("list", "matrix", "symbol", UNREADABLE)
        ):
            return False
        name = _solved_for(head, value)
        is_stationary = (
            self._last is not None
            and self._last.sides[-1].tree == ZERO
            and self._last.head.has(*DERIVATIVES)
        )
        if is_numeric(value):
            is_announced = (
                chain.joint == "⇒" or "*" in head.name or bool(cues.OPTIMUM.search(near.lead))
            )
            return is_stationary and is_announced and name in self._variables()
        if name in notation.WEIGHTS:
            is_closed = _is_closed_form(value)
            is_weighting = not is_closed and any(node.name == "diag" for node in value.walk())
            is_solved = is_closed and len(fixed_indices(head)) == len(head.args)
            is_fitted = name != head.name or is_solved or losses(self.tester, head)
            return bool(is_fitted) and not is_weighting and name not in self.facts.data
        is_variable = name in self._variables() and not value.has(*DERIVATIVES)
        found = losses(self.tester, head.renamed(name)) if is_variable else []
        if not found:
            return False
        return inputs(self.tester, value) - notation.COUNTS <= inputs(self.tester, found[0])

    def _variables(self) -> set[str]:
        formals = (
            formal.name for definition in self.scope.recent(6) for formal in definition.formals
        )
        return self.facts.parameters | set(formals)

    def _solution(self, chain: Chain, question: Question, near: Surroundings) -> list[Claim]:
        head = likeliest(chain.head)
        parameter = head.renamed(_solved_for(head, chain.sides[1].tree))
        if losses(self.tester, head) and not losses(self.tester, parameter):
            parameter = head  # the loss is written in the estimates
        self.facts.parameters.add(parameter.name)
        sides = [replace(chain.sides[0], tree=parameter), *chain.sides[1:]]
        asked = replace(question, left=parameter, right=sides[1].tree)
        first = self.chains.at_optimum(asked, near, parameter)
        if first is None or first.verdict == UNCHECKED:
            self.tester.budget.renew()
            first = self.chains.local.rearranged(asked) or first
        if first is None:
            first = Claim(
                UNCHECKED, f"found no loss that {latex(head)} could minimise. Give its formula"
            )
        if first.verdict == CORRECT:
            self.chains.local.solve(parameter, sides[-1].tree)
        return [first.at(sides[1]), *self.chains.judge(sides[1:], question, near)]

    def _setting(self, chain: Chain, question: Question, near: Surroundings) -> list[Claim]:
        head, last = likeliest(chain.head), chain.sides[-1]
        claims = self.chains.judge(chain.sides[1:], question, near)
        if head.name.endswith(notation.BAR) and last.tree == ZERO:
            self.facts.centred |= {head.name[0].lower(), head.name[0].upper()}
        elif not self.numbers.calculator.is_defined(head):
            claims += self.numbers.accounts.set(head, last, chain)
        return claims


def _counts_rows_and_columns(chain: Chain) -> bool:
    """As "the shape of ŷ = (n × d)(d × 1) = n × 1" does."""
    last = likeliest(chain.sides[-1].tree)
    is_shape = len(last.args) == 2 and (last.kind == "list" or last.name == "×")
    return is_shape and bool(cues.SHAPE.search(chain.lead))


def _treats_intercept(chain: Chain) -> bool:
    """Whether a statement is about entry 0 alone: its slope, its update, or the case j = 0."""
    is_case = as_condition(chain) is not None and chain.sides[1].tree == ZERO
    return is_case or any(node.kind == "index" and ZERO in node.args for node in chain.head.walk())


def _equalities(chain: Chain) -> list[Chain]:
    """The parts of a chain between its inequalities, which are not judged."""
    parts: list[list[Side]] = []
    for side in chain.sides:
        if parts and side.relation in EQUALITIES:
            parts[-1].append(side)
        elif side.relation != "∈":
            parts.append([side])
    return [replace(chain, sides=sides) for sides in parts if sides[1:]]


def _looks_like_a_loss(tree: Node) -> bool:
    """Whether a formula sums the squares or the logarithms of something about the targets."""
    is_summed = tree.has("sum", "norm") and not tree.has(*DERIVATIVES, UNREADABLE)
    is_curved = any(
        node.name == "log" or (node.kind == "pow" and TWO in node.args) for node in tree.walk()
    )
    return is_summed and is_curved and not tree.names().isdisjoint(notation.TARGETS)


def _solved_for(head: Node, value: Node) -> str:
    """The w of ŵ, or of w with any label before a formula such as least squares has."""
    stem = estimated(head.name.partition("_")[0])
    is_labelled = stem in notation.WEIGHTS and value.has("transpose") and _is_closed_form(value)
    return stem if is_labelled else estimated(head.name)


def _is_closed_form(value: Node) -> bool:
    """Whether a formula has an inverse, a ratio of sums or a mean, as least squares does."""
    return any(
        (node.kind == "pow" and node.args[1] == negated(ONE) and node.has("transpose"))
        or (node.kind == "div" and node.args[1].has("sum"))
        or node.name.endswith((notation.BAR, "pinv"))
        for node in value.walk()
    )
