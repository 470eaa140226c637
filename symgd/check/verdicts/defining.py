"""Take in definitions, and compare a second formula for a name with the first."""

from __future__ import annotations

from dataclasses import replace

from symgd.check import cues, notation
from symgd.check.choices import Choices, Conflict
from symgd.check.diagnose.repair import Repairer
from symgd.check.limits import Unreadable
from symgd.check.parse.layout import Chain, Side
from symgd.check.printing import latex
from symgd.check.report import CORRECT, UNCHECKED, WRONG, Claim
from symgd.check.scope.definitions import Definition, is_loss_name, is_plain
from symgd.check.scope.lookup import Lookup
from symgd.check.scope.resolve import Resolver
from symgd.check.tree import (
    DERIVATIVES,
    LAYER,
    UNNAMED_LOSS,
    UNREADABLE,
    ZERO,
    Node,
    head_symbol,
    index_letters,
    layer_of,
    likeliest,
)
from symgd.check.verdicts.chains import ChainJudge
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.decide import accuse, confirm, find_obstacle
from symgd.check.verdicts.deltas import judge_delta
from symgd.check.verdicts.heads import (
    definitions_in,
    is_head_of,
    is_named_loss,
    only_applies_sigmoid,
)
from symgd.check.verdicts.losses import linked, losses
from symgd.check.verdicts.results import Results
from symgd.check.verdicts.special_cases import Surroundings
from symgd.check.verdicts.trial import Finding, Tester

_ARGMIN = UNNAMED_LOSS.renamed("argmin_loss")
_FEW_WORDS = 12  # characters, as in "Then" or "that is"


class Definer:
    def __init__(self, tester: Tester, chains: ChainJudge, results: Results):
        self.tester, self.scope, self.chains, self.results = tester, tester.scope, chains, results

    def name_in_passing(self, chain: Chain) -> Chain:
        """∂L/∂w = ∂/∂w Σ … defines L, if nothing else has. Returns what is left to judge."""
        first, second = (likeliest(side.tree) for side in chain.sides[:2])
        if not (first.kind == second.kind == "diff" and first.args[1] == second.args[1]):
            return chain
        head, side = head_symbol(first.args[0]), chain.sides[1]
        if (
            head is None
            or self.scope.is_defined(head)
            or self.scope.upcoming(head)
            or is_plain(second.args[0])
        ):
            return chain
        if (
            losses(self.tester, first.args[1])
            and self.tester.test(Question(first, side.tree), False).holds
        ):
            return chain
        self.scope.define(Definition(head, second.args[0], side.line, side.cell, chain.section))
        return replace(chain, sides=chain.sides[1:]) if chain.sides[2:] else chain

    def pose(self, objective: Node, chain: Chain, name: Node = _ARGMIN) -> None:
        """The body of an argmin is a loss, and so is a lone sum of squared errors."""
        if not head_symbol(objective) and objective.has("sum", "norm", "transpose"):
            side = chain.sides[0]
            self.scope.define(Definition(name, objective, side.line, side.cell, chain.section))

    def define_constant(self, chain: Chain, near: Surroundings) -> bool:
        """After a heading, h(y) = 1 is a new h, and no value of the old one."""
        head, side = likeliest(chain.head), chain.sides[-1]
        if (
            head.kind != "call"
            or not is_plain(head)
            or chain.sides[2:]
            or side.tree.kind != "number"
        ):
            return False
        old = self.scope.candidates(head.args[0])
        is_general = all(use.name in notation.DATA - near.values.keys() for use in head.args[1:])
        if not (old and old[0].section < chain.section and is_general):
            return False
        self.scope.define(Definition(head, side.tree, side.line, side.cell, chain.section))
        return True

    def define(self, chain: Chain, question: Question, near: Surroundings) -> list[Claim] | None:
        """The claims that remain of a chain that names something. None if it names nothing."""
        found = [d for d in definitions_in(chain) if not only_applies_sigmoid(d)]
        if found and likeliest(chain.head).name == "log" and self._is_known_function(found[0]):
            return None  # log σ(x) = … is about σ, and gives it no new formula
        sides, claims = list(chain.sides), []
        trailing = found[-1] if found and is_head_of(found[-1], sides[-1]) else None
        if trailing:
            found.pop()
        if (
            trailing
            and self._is_unknown(trailing)
            and (len(sides) > 2 or not found or self._is_known(found[0]))
        ):
            if self._is_circular(trailing):
                return None
            self.scope.define(trailing)
            sides.pop()
            found = [
                d
                for d in found
                if not (d.body == trailing.head or d.body == likeliest(chain.sides[-1].tree))
            ]
            if len(sides) == 1:
                return []
        elif not found:
            return None
        elif self._is_circular(found[-1]):
            is_empty = _equates_entries(found[-1]) or self._is_unspecified(found[-1].body)
            return [] if len(sides) == 2 and is_empty else None
        for definition in reversed(found):
            claim = self._take(definition, question, near)
            claims += [replace(claim, line=definition.line, cell=definition.cell)] if claim else []
        named = [side for side in sides if not any(is_head_of(d, side) for d in found)]
        if named[1:] and is_named_loss(named[0].tree) and found:
            name = head_symbol(named[0].tree)
            named = named if name and self.scope.is_defined(name) else named[1:]
        if named[1:] and named[0].tree.kind == UNREADABLE and found:
            claims.append(Claim(UNCHECKED, named[0].tree.name, named[0].line, named[0].cell))
            named.pop(0)
        steps = self.chains.judge(named, question, replace(near, is_definition=True))
        if found and any(step.verdict == UNCHECKED for step in steps):
            head = next((s.tree for s in sides if is_head_of(found[-1], s)), chain.head)
            self._prefer_explicit(found[-1], head, named[-1])
        return claims + steps

    def _prefer_explicit(self, definition: Definition, head: Node, last: Side) -> None:
        """ℓ = Σ log p(y|x) = Σ …: if only the last form is explicit, it is the formula."""
        if self._explicitness(last.tree) > self._explicitness(definition.body):
            ends = Chain([Side("", head, 0, None), last], 0, definition.section)
            for explicit in definitions_in(ends)[:1]:
                if explicit.name == definition.name and not self._is_circular(explicit):
                    self.scope.define(explicit)

    def _explicitness(self, formula: Node) -> tuple[bool, bool]:
        """Whether all the functions in a formula are known, and whether it shows the weights."""
        if (program := linked(self.tester, formula)) is None:
            return False, False
        names = program.leaves(program.sides[0])
        return not program.arbitrary, any(map(self.tester.facts.is_parameter, names))

    def _is_unknown(self, definition: Definition) -> bool:
        is_input = definition.name[0] in notation.FEATURES | notation.WEIGHTS | {"I", "𝟙"}
        is_seen = definition.name in self.tester.facts.parameters | {
            "y",
            "t",
        } and definition.body.has(*DERIVATIVES)
        is_standard = definition.name == "σ" or definition.name.endswith(notation.BAR)
        return not (self._is_known(definition) or is_input or is_seen or is_standard) and not (
            definition.body.has(*DERIVATIVES) and definition.name[0] not in "δΔgGHd"
        )

    def _is_known(self, definition: Definition) -> bool:
        return self.scope.is_defined(definition.symbol)

    def _is_known_function(self, definition: Definition) -> bool:
        is_activation = definition.name in notation.ACTIVATIONS | {"σ"}
        is_applied = is_activation and bool(definition.formals) and definition.written is None
        return is_applied and self._is_known(definition)

    def _is_unspecified(self, body: Node) -> bool:
        """Whether it only says what something depends on, as f(a) does while f has no formula."""
        body = likeliest(body)
        if body.kind != "call" or not is_plain(body):
            return False
        return body.args[0].name != "σ" and not self.scope.is_defined(body.args[0])

    def _is_circular(self, definition: Definition) -> bool:
        own = definition.symbol
        operands = definition.body.rewrite(lambda node: ZERO if node.name == LAYER else node)
        direct = [use for use in operands.symbols() if use.name == own.name]  # a^[L] has no L
        if direct:
            is_twin = own.args and all(use.args and use.args != own.args for use in direct)
            is_twin = is_twin and not _equates_entries(definition)
            is_extended = is_loss_name(own.name) and self.scope.is_defined(own)  # J := J + λ‖w‖²
            is_other_layer = layer_of(own) and own not in definition.body.symbols()
            return not (is_twin or is_other_layer or is_extended)
        if layer_of(own) or (
            definition.formals and own.name in notation.FUNCTION_LETTERS - set("JLℓh")
        ):
            return False
        resolver = Resolver(
            Lookup(self.scope, self.tester.facts, Choices(), set(notation.TARGETS), {})
        )
        try:
            reached = resolver.program.reaches(resolver.resolve(definition.body))
        except (Unreadable, Conflict):
            return False
        return own.name in reached and not own.args[:1] and own.name not in notation.TARGETS

    def _take(self, definition: Definition, question: Question, near: Surroundings) -> Claim | None:
        """Add a definition. Returns a verdict if it also claims something."""
        earlier = self.scope.candidates(definition.symbol)
        is_derivative = any(_is_one_derivative(d.body) for d in (definition, *earlier))
        as_delta = None if is_derivative else judge_delta(self.tester, definition, question, near)
        if as_delta and as_delta.verdict != UNCHECKED:
            return as_delta
        claim = None
        names = definition.body.names()
        is_probability = names and all(name.startswith("P(") for name in names)
        if earlier and is_probability and definition.name in notation.MODELS:
            return None  # h = P(y = 1 | x) says what h means, and its formula stays
        if definition.body.kind == UNREADABLE:
            if (earlier and earlier[0].body.has(*DERIVATIVES)) or (
                is_loss_name(definition.name) and definition.name != "e"
            ):
                self.results.pending.append((definition, Claim(UNCHECKED, definition.body.name)))
        elif earlier and not question.conditions:
            claim = self._restated(definition, earlier[0], question, near)
            if (claim and claim.verdict != UNCHECKED) or (
                claim and earlier[0].body.has(*DERIVATIVES)
            ):
                if claim.verdict == CORRECT and not claim.message:  # and so in every case
                    self.scope.define(replace(definition, restates=True))
                return claim
        elif _is_total_for_mean(definition):
            name = latex(definition.symbol)
            return Claim(WRONG, f"{name} is a mean, so this lacks 1/n", mistake="factor")
        elif not question.conditions:
            claim = self.results.judge(definition, question, near)
        if as_delta and not claim:
            self.results.pending.append((definition, as_delta))
        self.scope.define(definition)
        return claim

    def _restated(
        self, new: Definition, old: Definition, question: Question, near: Surroundings
    ) -> Claim | None:
        """A second formula for a name equals the first, or starts afresh."""
        if is_loss_name(new.name) and len(new.symbol.args) != len(old.symbol.args):
            return None  # L and L_i are two things
        if is_loss_name(new.name) and new.head in new.body.args:
            return None  # J := J + λ‖w‖²
        asked = replace(question, left=new.head, right=new.body)
        if old.body.has(*DERIVATIVES) and old.section >= new.section - 2 and new.body != old.body:
            sides = [
                Side("", new.head, new.line, new.cell),
                Side("=", new.body, new.line, new.cell),
            ]
            if _is_slope(old.body) and not _is_one_derivative(new.body):
                return next(iter(self.chains.judge(sides, question, near, needs_repair=True)), None)
        is_rewriting = bool(cues.REWRITING.search(near.lead)) and not cues.FRESH_START.search(
            near.lead
        )
        finding = self.tester.test(asked, is_thorough=is_rewriting)
        if (
            finding.success
            and finding.holds
            and not finding.success.resolution.keys() - {("ahead", None)}
        ):
            return confirm(self.tester, finding, near) if new.body != old.body else Claim(CORRECT)
        side = Side("=", new.body, new.line, new.cell)
        forms = replace(question, left=old.body, right=new.body)
        if (
            finding.success
            or self.chains.local.by_parts(forms, side)
            or find_obstacle(finding, near)
        ):
            return None
        best = finding.best
        assert best
        left, right = best.inputs(0), best.inputs(1)
        if left != right and not (is_rewriting or near.conditions):
            return None
        if special := confirm(self.tester, finding, near):
            return special if special.verdict == CORRECT and near.conditions else None
        self.scope.used.add(old)
        if cues.CONSTANT.search(near.lead) or cues.ONE_EXAMPLE.search(near.lead):
            return None
        if is_rewriting and is_loss_name(new.name):
            claim = accuse(self.tester, finding, near, needs_repair=True)
            if claim.verdict == WRONG:
                return claim
        is_fresh = old.section != new.section or len(near.lead.strip()) > _FEW_WORDS
        is_fresh |= bool(cues.FRESH_START.search(near.lead))
        if is_loss_name(new.name) and (
            is_rewriting or not is_fresh or self._may_be_miscopied(new, old, finding, near)
        ):
            return Claim(
                UNCHECKED,
                f"this differs from {latex(old.symbol)} of {old.place}. "
                "If it is a new definition, give it another name",
            )
        return None

    def _may_be_miscopied(
        self, new: Definition, old: Definition, finding: Finding, near: Surroundings
    ) -> bool:
        """Whether a second loss is made of the first one's parts, with no word of a change."""
        best = finding.best
        if not best or cues.REPLACING.search(near.lead):
            return False
        left, right = (best.program.functions_in(side) for side in best.program.sides[:2])
        scaled = replace(finding.question, up_to_factor=True)
        if left != right:
            return False
        if self.tester.retry(scaled, best):
            return not (cues.FRESH_START.search(near.lead) or cues.RESCALING.search(near.prose))
        repairer = Repairer(self.tester, finding.question, best)
        is_near = old.section == new.section or repairer.find(["factor"]) is not None
        return is_near or self.tester.budget.is_spent


def _equates_entries(definition: Definition) -> bool:
    """p_i = p_j is a condition."""
    is_same_name = (definition.body.kind, definition.body.name) == ("symbol", definition.name)
    return is_same_name and bool(index_letters(definition.symbol))


def _is_one_derivative(body: Node) -> bool:
    """As ∂C/∂z is under any reading, and ∇C ⊙ σ′(z) under just one."""
    return all(map(_is_slope, body.args if body.kind == "either" else [body]))


def _is_slope(body: Node) -> bool:
    body = likeliest(body)
    return _is_slope(body.args[0]) if body.kind == "neg" else body.kind in DERIVATIVES


def _is_total_for_mean(definition: Definition) -> bool:
    """Whether it says that x̄ is Σ x_i."""
    body, stem = likeliest(definition.body), definition.name.removesuffix(notation.BAR)
    is_total = body.kind == "sum" and (body.args[0].kind, body.args[0].name) == ("symbol", stem)
    return is_total and stem in notation.DATA and stem != definition.name
