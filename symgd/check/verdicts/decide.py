"""From a finding to a verdict. The burden of proof runs both ways."""

from __future__ import annotations

from symgd.check import cues
from symgd.check.choices import Conflict
from symgd.check.diagnose.edits import Edit
from symgd.check.diagnose.explain import Show, explain
from symgd.check.diagnose.repair import MISTAKES, Repairer
from symgd.check.printing import latex
from symgd.check.report import CORRECT, UNCHECKED, Claim
from symgd.check.scope.definitions import NEAR_SECTIONS, Definition, Scope
from symgd.check.tree import OMITTED, UNNAMED_LOSS, likeliest
from symgd.check.verdicts.compare import Question, compare, doubts_about
from symgd.check.verdicts.special_cases import Surroundings, as_stated, special_cases
from symgd.check.verdicts.trial import Attempt, Finding, Tester

_READINGS_PER_CASE = 2


def confirm(tester: Tester, finding: Finding, near: Surroundings) -> Claim | None:
    """The verdict, if the claim holds in general or in a special case."""
    if finding.success:
        return _accepted(tester, finding.success, True, "")
    best = finding.best
    readable = [
        a
        for a in finding.attempts
        if a.comparison.sample and best and a.resolution == best.resolution
    ]
    readable[1:] = [a for a in readable[1:] if all(key[0] != "rank" for key in a.pins)]
    readable.sort(key=lambda attempt: attempt.mixes_examples)
    if best and best.strangers and not (near.values or finding.question.at_optimum):
        readable = readable[:1]
    unstated = None
    for attempt in readable[:_READINGS_PER_CASE]:
        assert attempt.reading
        for question, is_stated, advice in special_cases(finding.question, attempt.reading, near):
            if (is_stated or not unstated) and _holds(tester, question, finding, attempt):
                if is_stated:
                    return _accepted(tester, attempt, True, advice)
                unstated = _accepted(tester, attempt, False, advice)
    return unstated


def _holds(tester: Tester, question: Question, finding: Finding, attempt: Attempt) -> bool:
    if question.trees != finding.question.trees:
        return tester.retry(question, attempt, 2) is not None
    assert attempt.reading
    if tester.budget.is_spent:
        return False
    try:
        comparison = compare(attempt.reading, question)
    except Conflict:
        return False
    if comparison.holds:
        attempt.doubts += doubts_about(attempt.reading, question, comparison)
    is_scaled = comparison.factor > 1e-6 or not question.up_to_factor
    return bool(comparison.holds) and is_scaled and not (comparison.is_zero and attempt.guesses)


def _accepted(tester: Tester, attempt: Attempt, is_stated: bool, advice: str) -> Claim:
    doubts = attempt.doubts or attempt.program.doubts
    if doubts or not is_stated:
        return Claim(UNCHECKED, [*doubts, advice][0])
    tester.accept(attempt)
    return Claim(CORRECT, advice)


def accuse(
    tester: Tester,
    finding: Finding,
    near: Surroundings,
    needs_repair: bool = False,
    show: Show = latex,
) -> Claim:
    """Call a claim that does not hold wrong, if nothing that was guessed can be the cause."""
    best = finding.best
    obstacle = find_obstacle(finding, near)
    if best is None or finding.stale or (obstacle and not _is_about_any_function(best)):
        return Claim(UNCHECKED, obstacle)
    if tester.budget.is_spent:
        return Claim(UNCHECKED, tester.budget.advice)
    tester.budget.renew(for_repair=True)
    question = as_stated(finding.question, best.reading, near) if best.reading else finding.question
    repairer = Repairer(tester, question, best)
    is_result = finding.question.at_optimum or best.program.has_derivative()
    is_obscure = near.is_obscure and not near.is_strict
    is_certain = near.is_strict or (near.is_corroborated and not best.pins and not is_obscure)
    is_loose = needs_repair and not (question.at_optimum and near.is_understood)
    is_trusted = is_certain or (not is_obscure and _is_trusted(best, tester.scope, near, is_loose))
    edit = _convincing_edit(repairer, best, near, is_result or is_certain, is_trusted)
    if is_obscure and edit and edit.mistake != "sign" and (edit.drops_term or not is_result):
        edit = None
    is_unnamed = any(d.head == UNNAMED_LOSS for d in best.program.sources)
    if edit and edit.is_whole and is_unnamed and not question.at_optimum:
        edit, needs_repair = None, True  # a loss with no name is often given up to a factor
    if edit is None and (guesses := [obstacle] if obstacle else best.program.stand_ins):
        return Claim(UNCHECKED, guesses[0])
    if edit is None and best.reading is None:
        return Claim(UNCHECKED, f"{best.conflict}. Check the transposes, or state the shapes")
    is_firm = is_trusted and near.is_understood and _is_firm(best)
    if edit is None and (needs_repair or not (is_certain or is_firm)):
        return Claim(
            UNCHECKED,
            "the sides differ as symgd reads them, but no one slip explains it. "
            "Add a step, or state what the line assumes",
        )
    tester.scope.used |= best.program.sources
    return explain(question, best, edit, repairer, show)


def _is_about_any_function(attempt: Attempt) -> bool:
    """Whether a claim fails, with nothing guessed but the functions that have no formula."""
    program = attempt.program
    is_refuted = attempt.comparison.holds is False or attempt.blames_right
    is_only_guess = bool(program.arbitrary) and set(attempt.guesses) <= program.arbitrary
    return is_refuted and is_only_guess and not attempt.strangers


def _convincing_edit(
    repairer: Repairer, attempt: Attempt, near: Surroundings, is_result: bool, is_trusted: bool
) -> Edit | None:
    """The less certain the reading, the simpler a repair must be to show that it is right."""
    question = repairer.question
    starts_midway = likeliest(question.left).kind == "mul" and question.background == OMITTED
    if _is_about_any_function(attempt) and is_result and not starts_midway:
        # A formula for the function might excuse a constant or a term, but none of the others.
        edit = repairer.find(["factor", "index", "shape", "missing-factor"])
        return edit if edit and edit.mistake != "factor" and not edit.drops_term else None
    if attempt.guesses or (starts_midway and question.left.has("diff")):
        edit = repairer.find(["factor"])
        return edit if edit and edit.mistake == "sign" else None
    is_reparsed = any(key[0] == "either" for key in attempt.pins)
    if attempt.program.stand_ins or is_reparsed:
        edit = repairer.find(["factor"]) if is_result or attempt.reading else None
        return edit if edit and not edit.drops_term else None
    if is_result:
        return repairer.find(MISTAKES if is_trusted else ["factor"])
    # It may be no identity at all, and a loose edit does not show that it is.
    wanted = set(MISTAKES) - {"shape", "other"} if near.is_definition else ["factor"]
    edit = repairer.find(wanted if is_trusted else ["factor"]) if attempt.reading else None
    return None if edit and edit.drops_term else edit


def find_obstacle(finding: Finding, near: Surroundings) -> str:
    """Why a claim that does not hold cannot be called wrong either, if there is a reason."""
    best = finding.best
    if best is None or (finding.reason and finding.attempts[0].resolution):
        return finding.reason or "cannot read this"
    if finding.reason and not best.comparison.sample:
        return finding.reason
    if old := finding.stale:
        return f"this fails if {latex(old.symbol)} is still that of {old.place}. Rename the new one"
    if best.program.guesses:
        return best.program.guesses[0]
    if strangers := [best.program.spelling(name) for name in best.strangers]:
        if strangers[1:]:
            return f"cannot tell what {' and '.join(strangers[:3])} are here. Give their formulas"
        return f"cannot tell what {strangers[0]} is here. Give its formula"
    if best.guesses:
        return best.guesses[0]
    if any(name.startswith("P(") for name in best.inputs(0) | best.inputs(1)):
        return "symgd does not know the rules of probability. Give each probability's formula"
    if _changes_condition(finding.question):
        return "symgd does not follow what a probability is conditioned on. Skip this step"
    if not best.program.sources and _is_bare(finding.question):
        return "this reads as an assignment, and not as an identity"
    slopes = (node for node in best.program.sides[0].walk() if node.kind == "diff")
    if any("sign" in best.program.functions_in(slope) for slope in slopes):
        return "a step function's slope is zero, so this is another rule. Skip it"
    if best.reading is None:
        return "" if best.blames_right else f"{best.conflict}. State the shapes"
    if best.comparison.holds:
        return "both sides are zero as symgd reads them. Check which names are data"
    if best.comparison.holds is None:
        if finding.question.at_optimum:
            return "found no optimum to test this at"
        return "found no point at which both sides have a value"
    if best.reading.has_kinks and cues.CONDITION.search(near.lead):
        return "this may be meant for one side of a kink. State the condition in the formula"
    return ""


def _changes_condition(question: Question) -> bool:
    """Whether the sides spell one probability differently, as P(y | w) and P(y | x, w) do."""
    left, right = (
        [use for use in side.symbols() if use.name.startswith("P(")] for side in question.trees[:2]
    )
    return any(one.name == other.name and one.tex != other.tex for one in left for other in right)


def _is_bare(question: Question) -> bool:
    """Whether the left side is only letters, which may spell one name."""
    factors = question.left.args if question.left.kind == "mul" else [question.left]
    return all(factor.kind == "symbol" for factor in factors) and not question.at_optimum


def _is_trusted(attempt: Attempt, scope: Scope, near: Surroundings, is_loose: bool) -> bool:
    """Whether the page vouches for a reading, so that more than a sign or a factor may mend it."""

    def is_settled(definition: Definition) -> bool:
        is_unique = sum(not other.restates for other in scope.candidates(definition.symbol)) == 1
        if definition.section == scope.section:
            return is_unique or definition in scope.confirmed
        is_near = definition.section >= scope.section - NEAR_SECTIONS and near.is_understood
        return is_unique and not is_loose and (is_near or definition in scope.confirmed)

    return not attempt.resolution and all(map(is_settled, attempt.program.sources))


def _is_firm(attempt: Attempt) -> bool:
    """Whether a derivative is worked out, and the plainest reading fits both sides."""
    left, right, background = attempt.program.sides[:3]
    is_plain = not (attempt.pins or (attempt.reading and attempt.reading.is_strained))
    is_slope = (left.has("diff") and likeliest(left).kind != "mul") or background.has("diff")
    is_derivative = is_slope and not right.has("diff")
    return is_plain and is_derivative and attempt.inputs(0) == attempt.inputs(1)


def decide(tester: Tester, question: Question, near: Surroundings, needs_repair: bool) -> Claim:
    finding = tester.test(question)
    return confirm(tester, finding, near) or accuse(tester, finding, near, needs_repair)
