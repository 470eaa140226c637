"""The special cases in which a claim that fails in general may have been meant.

A claim that holds in one is correct if the page says that it is meant, and otherwise unchecked.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from symgd.check import cues, notation
from symgd.check.evaluate.points import Values
from symgd.check.printing import latex
from symgd.check.scope.facts import BINARY, ONE_HOT, SIGNS, is_inner_slope
from symgd.check.scope.labels import is_label
from symgd.check.shapes.reading import Reading
from symgd.check.tree import (
    SUB,
    ZERO,
    Node,
    index_letters,
    likeliest,
    negated,
    product,
    summed,
    symbol,
    total,
)
from symgd.check.verdicts.compare import Question

_RECENT = 12  # formulas for which a value that was set may still be meant


@dataclass(frozen=True)
class Surroundings:
    """What stands near a claim."""

    prose: str = ""
    lead: str = ""  # the sentence that leads to it
    conditions: tuple[Node, ...] = ()  # stated in the prose, so perhaps not about this claim
    possible_conditions: tuple[Node, ...] = ()  # named nearby, but not for this claim
    values: Values = field(default_factory=dict)
    values_age: int = 0  # how many formulas ago the latest was set; 0 if in the same sentence
    treats_intercept: bool = False  # a line nearby is about entry 0 alone
    is_update: bool = False
    is_definition: bool = False  # the claim is that two forms of one are equal
    is_strict: bool = False  # a model's loss, about which nothing is left unsaid
    is_understood: bool = True  # all of the page before it was judged, or all of its own chain
    is_obscure: bool = False  # so much before it was unchecked that a misreading is likely
    is_corroborated: bool = False  # the chain holds if the claim's right side is left out


class SpecialCase(NamedTuple):
    question: Question
    is_stated: bool
    advice: str


def special_cases(
    question: Question, reading: Reading, near: Surroundings
) -> Iterator[SpecialCase]:
    if near.is_strict:  # but a model gives its count no letter
        assumed = replace(question.assumed, same_sizes=True)
        yield SpecialCase(replace(question, assumed=assumed), True, "")
        return
    for condition in (*near.conditions, *(near.possible_conditions or _off_diagonal(question))):
        asked = replace(question, conditions=(*question.conditions, condition))
        if condition in near.conditions:
            yield SpecialCase(asked, True, f"this holds if {latex(condition)}")
        else:
            yield SpecialCase(asked, False, f"this holds only if {latex(condition)}. Say so")
    for find in (_intercept, _labels, _symmetry, _one_example, _values, _sizes, _centred):
        for changes, is_stated, advice in find(question, reading, near):
            assumed = replace(question.assumed, **changes)
            yield SpecialCase(replace(question, assumed=assumed), is_stated, advice)
    yield from _by_output(question)
    yield from _stochastic(question, reading, near)
    yield from _implied_sum(question, reading, near)
    yield from _by_all_examples(question)
    yield from _mean_in_dw(question, reading)
    if cues.ABSORBED.search(near.prose) and not (
        near.is_update or cues.INTERCEPT.search(near.prose)
    ):
        advice = "this is off by a constant factor. Write ∝ if that is meant"
        yield SpecialCase(replace(question, up_to_factor=True), False, advice)


Changes = Iterator[tuple[dict[str, Any], bool, str]]


def as_stated(question: Question, reading: Reading, near: Surroundings) -> Question:
    """The question in those special cases that the page states, for a repair to be tried in."""
    finders = () if near.is_strict else (_intercept, _one_example, _labels)
    for changes, is_stated, _ in (
        case for find in finders for case in find(question, reading, near)
    ):
        if is_stated or "skips_intercept" in changes:
            question = replace(question, assumed=replace(question.assumed, **changes))
    return question


def _off_diagonal(question: Question) -> list[Node]:
    """The i ≠ j of ∂p_i/∂z_j."""
    parts = question.left.args if question.left.kind == "diff" else ()
    letters = [symbol(letter) for part in parts for letter in index_letters(part)[-1:]]
    return [Node("relation", *letters, name="≠")] if len(set(letters)) == 2 else []


def _inputs(reading: Reading) -> dict[str, Any]:
    return {name: tensor for name, tensor in reading.tensors.items() if tensor.body is None}


def _intercept(question: Question, reading: Reading, near: Surroundings) -> Changes:
    axes = [binder.axis.root for binder in reading.free]
    has_cases = question.conditions or any(
        n.kind == "relation" and ZERO in n.args for n in question.right.walk()
    )
    if not has_cases and any(axis.first == 0 and axis.bounds for axis in axes):
        is_denied = cues.INTERCEPT.search(near.lead) and cues.EVERY_CASE.search(near.lead)
        sums = (node for node in reading.hints.program.nodes() if node.kind == "sum")
        is_apart = all(node.args[2] != ZERO for node in sums)  # as in θ_0 + Σ_{j=1}^n θ_j x_j
        is_said = is_apart or near.treats_intercept or bool(cues.INTERCEPT.search(near.prose))
        advice = "this holds for the weights but the intercept. Write j ≥ 1"
        yield {"skips_intercept": True}, is_said and not is_denied, advice
    program = reading.hints.program
    left, right = map(program.leaves, program.sides[:2])
    is_stated = question.at_optimum or cues.FOLDED in reading.hints.facts.mentioned
    if reading.hints.is_whole(program.sides[1]) or "X" in question.right.names():
        for name in (left | program.leaves(program.sides[2])) - right - question.left.names():
            if name in ("b", "c") or (name.endswith("_0") and reading.hints.is_parameter(name)):
                advice = (
                    f"this leaves out {program.spelling(name)}. Say that X has a column of ones"
                )
                yield {"values": {name: 0.0}}, is_stated, advice


def _labels(question: Question, reading: Reading, near: Surroundings) -> Changes:
    hints, program = reading.hints, reading.hints.program
    if not any(n.name in ("log", "exp", "sigmoid", "softmax", "max") for n in program.nodes()):
        return
    used = program.leaves(program.sides[1])
    data = [name for name in _inputs(reading) if name in used and not hints.is_parameter(name)]
    targets = [name for name in data if name[0] in notation.TARGETS and notation.HAT not in name]
    others = [n for n in data if reading.tensors[n].axes and n[0] not in notation.FEATURES]
    for name in targets or others[:3]:
        kinds = [BINARY, SIGNS]
        if any(not axis.root.is_example for axis in reading.tensors[name].axes):
            kinds.append(ONE_HOT)
        for kind in kinds:
            is_stated = is_label(name, kind, program, hints.facts)
            advice = f"this needs {program.spelling(name)} to be {kind}. Say so"
            yield {"labels": {name: kind}}, is_stated, advice


def _symmetry(question: Question, reading: Reading, near: Surroundings) -> Changes:
    facts = reading.hints.facts
    square = [
        name
        for name, tensor in _inputs(reading).items()
        if len(tensor.axes) == 2
        and tensor.axes[0].root is tensor.axes[1].root
        and name not in facts.symmetric
        and name not in ("x", "X", "Φ")
        and name not in facts.parameters
    ]
    if square and not reading.is_strained:
        shown = " and ".join(map(reading.hints.program.spelling, square))
        said = (s for s in cues.sentences(near.prose) if cues.affirms(cues.SYMMETRIC, s))
        is_cued = any(not cues.HESSIAN.search(sentence) for sentence in said)
        is_stated = is_cued and not any(facts.symmetric.values())
        yield (
            {"symmetric": frozenset(square)},
            is_stated,
            f"this needs {shown} to be symmetric. Say so",
        )


def _one_example(question: Question, reading: Reading, near: Surroundings) -> Changes:
    right = question.right
    if _is_by_one_example(reading):  # courses leave the 1/m out of dZ, and put it into dW
        advice = "this is the slope of one example's loss. Say so, or add the factor of the mean"
        yield (
            {"examples": 1},
            question.left.kind == "d" or bool(cues.ONE_EXAMPLE.search(near.prose)),
            advice,
        )
        return
    program = reading.hints.program
    new_counts = (right.names() & reading.hints.sizes) - program.leaves(program.sides[0])
    if question.left.kind == "d" and new_counts:
        advice = "this is the slope of a mean, but the loss is that of one example. Define the mean"
        yield {"values": dict.fromkeys(new_counts, 1.0), "examples": 1}, False, advice
    sums = (node for node in program.sides[1].walk() if node.kind == "sum")
    has_sum = any(node.args[1].name != SUB for node in sums)
    is_summed = has_sum or reading.hints.is_whole(reading.hints.program.sides[1])
    if not reading.hints.has_examples or (is_summed and not right.has("diff", "gradient")):
        return
    has_count = bool(right.names() & reading.hints.sizes)
    is_cued = bool(cues.ONE_EXAMPLE.search(near.prose)) and not cues.BATCH.search(near.lead)
    if has_count and not has_sum:
        return  # 1/m is of no use for one example, so the sum has been lost
    if near.is_update and cues.BATCH.search(near.prose) and not is_cued:
        return
    advice = "a sum seems implied. Write it, or say that one example is meant"
    yield {"examples": 1}, is_cued or near.is_update, advice


def _is_by_one_example(reading: Reading) -> bool:
    """Whether the claim is about a derivative by something that each example has its own of."""
    program = reading.hints.program
    left = next((node for node in program.sides[0].walk()[:2] if node.kind == "diff"), ZERO)
    tensor = reading.tensors.get(program.family(left.args[1].name)) if left.kind == "diff" else None
    is_summed = program.sides[1].has("sum") or bool(program.sides[1].names() & reading.hints.sizes)
    return bool(tensor and not is_summed and any(axis.root.is_example for axis in tensor.axes))


def _values(question: Question, reading: Reading, near: Surroundings) -> Changes:
    known = [
        name
        for name in near.values
        if name.partition("_")[0] in reading.tensors or name in reading.tensors
    ]
    if known and near.values_age < _RECENT:
        advice = (
            f"this holds only at the values set for {', '.join(known)}. Say that they are meant"
        )
        yield {"values": near.values}, near.values_age == 0, advice


def _sizes(question: Question, reading: Reading, near: Surroundings) -> Changes:
    hints = reading.hints
    names = set().union(*map(hints.program.leaves, hints.program.sides)) & hints.sizes
    declared = {size.name for _, sizes in hints.facts.shapes.values() for size in sizes}
    if len(names) > 1 and not names & hints.facts.other_sizes and not names <= declared:
        advice = (
            f"this needs {' and '.join(sorted(names))} to count the same things. Use one letter"
        )
        yield {"same_sizes": True}, False, advice


def _centred(question: Question, reading: Reading, near: Surroundings) -> Changes:
    if centred := frozenset(reading.hints.facts.centred):
        yield {"centred": centred}, True, "this holds for centred data"
        advice = "this needs both the features and the targets to be centred. Say so"
        yield {"centred": frozenset(notation.DATA)}, False, advice


def _by_output(question: Question) -> Iterator[SpecialCase]:
    """Code often writes σ′(y) = y(1 - y), where y is already the output."""
    call = likeliest(question.left.args[0]) if question.left.kind == "prime" else question.left
    if call is not question.left and call.kind == "call" and call.args[-1].kind == "symbol":
        advice = f"this holds if {latex(call.args[-1])} on the right is {latex(call)}. Write that"
        right = question.right.replace(call.args[-1], call)
        yield SpecialCase(replace(question, right=right), False, advice)


def _by_all_examples(question: Question) -> Iterator[SpecialCase]:
    """∂J/∂h with no index may be the slope for a shift of every example's h."""
    left = likeliest(question.left)
    is_by_output = left.kind == "diff" and left.args[1].name in notation.MODELS
    if is_by_output and not index_letters(left) and question.right.has("sum"):
        advice = f"this adds up the slopes by each example's {latex(left.args[1])}. Say so"
        yield SpecialCase(replace(question, left=summed(left)), False, advice)


def _mean_in_dw(question: Question, reading: Reading) -> Iterator[SpecialCase]:
    """The dZ of dW = dZ Aᵀ/m is that of each example's own loss, which is m times the mean's."""
    count = reading.hints.facts.count_left_to_dw(question.left, question.right)
    if count and count in question.right.symbols():
        right = question.right.rewrite(lambda n: product(count, n) if is_inner_slope(n) else n)
        yield SpecialCase(replace(question, right=right), True, "dZ is that of one example")


def _stochastic(question: Question, reading: Reading, near: Surroundings) -> Iterator[SpecialCase]:
    """The steps on single examples average to the batch step, or add up to it."""
    letters = [b.letter for b in reading.free if b.axis.root.is_example and b.letter]
    if (
        near.is_update
        and letters
        and cues.ONE_EXAMPLE.search(near.prose)
        and question.left.kind == "add"
    ):
        old = question.left.args[0]
        for kind in ("mean", ""):
            steps = summed(total(question.right, negated(old)), symbol(letters[0]), kind)
            yield SpecialCase(replace(question, right=total(old, steps)), True, "a stochastic step")


def _implied_sum(question: Question, reading: Reading, near: Surroundings) -> Iterator[SpecialCase]:
    right = likeliest(question.right)
    loose = [
        letter for letter in index_letters(right) if letter not in index_letters(question.left)
    ]
    is_cued = bool(cues.IMPLIED_SUM.search(near.prose))
    is_chain_rule = right.has("diff") and not right.has("sum")
    is_ambient = not loose and not right.has("sum") and reading.hints.has_examples
    is_ambient &= is_chain_rule or not right.names() & reading.hints.sizes  # 1/m has lost its sum
    if ((is_cued or is_chain_rule) and loose) or ((is_ambient and not near.is_update) or is_cued):
        whole = right
        for letter in loose or [""]:
            whole = summed(whole, symbol(letter) if letter else None)
        over = " and ".join(loose) or "the examples"
        is_jacobians = not loose and right.kind == "mul" and all(f.has("diff") for f in right.args)
        yield SpecialCase(
            replace(question, right=whole),
            is_jacobians,
            f"a sum over {over} seems implied. Write it",
        )
