"""Slips that show in a formula's form, whatever its names mean."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from symgd.check import cues, notation
from symgd.check.parse.layout import Chain, Side
from symgd.check.parse.meaning import HALF_DERIVATIVE
from symgd.check.printing import latex
from symgd.check.report import UNCHECKED, WRONG, Claim
from symgd.check.scope.definitions import is_loss_name
from symgd.check.scope.facts import count_divided_by
from symgd.check.tree import (
    OMITTED,
    SUB,
    UNREADABLE,
    Node,
    factors_of,
    head_symbol,
    index_letters,
    likeliest,
)
from symgd.check.verdicts.steps import as_update

_LETTERS = notation.INDICES - notation.COUNTS

Slip = tuple[str, str]  # the kind of mistake, and the message
Link = tuple[Node, Node]  # what a derivative is of, and by


def with_slips_of_form(chain: Chain, claims: list[Claim]) -> list[Claim]:
    """A slip takes the place of its line's unchecked claims, unless the line has been judged."""
    for at, side in enumerate(chain.sides):
        judged = {claim.verdict for claim in claims if claim.line == side.line} - {UNCHECKED}
        slip = next(_of_one_side(chain, side.tree), None)
        if at and not (slip or judged):
            slip = next(_of_step(chain, chain.sides[:at], side), None)
        if slip and WRONG not in judged:
            claims = [c for c in claims if c.line != side.line or c.verdict != UNCHECKED]
            claims.append(Claim(WRONG, slip[1], mistake=slip[0]).at(side))
    return claims


def _of_one_side(chain: Chain, tree: Node) -> Iterator[Slip]:
    """What is amiss even if the sides agree, as when both have the same slip."""
    if tree.name == HALF_DERIVATIVE:
        yield "other", HALF_DERIVATIVE
    for node in tree.walk() if head_symbol(chain.head) else ():
        yield from _of_series(node) if node.kind == "add" else ()


def _of_step(chain: Chain, earlier: list[Side], side: Side) -> Iterator[Slip]:
    before = Node("list", *(other.tree for other in earlier))
    if before.has(UNREADABLE) or side.relation not in ("=", ":="):
        return
    if update := None if earlier[1:] else as_update(chain):
        yield from _of_update(update.parameter, update.sides[0].tree)
    if side.relation == "=":
        yield from _of_sums(before, side.tree)
        yield from _of_chain_rule(chain.head, side.tree)
    name = head_symbol(chain.head)
    is_objective = _link(chain.head) or (name and is_loss_name(name.name))
    is_step = update and update.parameter.name in notation.WEIGHTS
    if (is_objective or is_step) and not cues.ONE_EXAMPLE.search(chain.prose):
        yield from _of_means(before, side.tree)


def _of_series(series: Node) -> Iterator[Slip]:
    """In w_1 x_1 + w_2 x_2 + … + w_n x_n, the two indices of each term keep in step."""
    terms: dict[tuple[str, str], list[Node]] = defaultdict(list)
    runs = [term.args[0] for term in series.args if term.tex == "…"]
    for term in (*map(likeliest, series.args), *runs):
        names = [f.name for f in term.args if f.kind == "symbol" and f.args[-1:]]
        is_pair = term.kind == "mul" and len(term.args) == len(names) == 2
        if is_pair and not notation.WEIGHTS.isdisjoint(names):
            terms[names[0], names[1]].append(term)
    for alike in terms.values():
        odd = [term for term in alike if len(set(_last_indices(term))) > 1]
        taken = {at for term in alike if term not in odd for at in _last_indices(term)}
        if len(odd) != 1 or not taken:
            continue
        has_one_index = all(len(f.args) == 1 for f in odd[0].args)  # so not w_11 x_1 + … + w_n1 x_n
        if odd[0] in runs and has_one_index:
            yield "index", "the term after '…' is out of step with those before it"
        elif odd[0] not in runs and alike[2:] and not taken.isdisjoint(_last_indices(odd[0])):
            yield "index", f"{latex(odd[0])} is out of step with the other terms"


def _last_indices(term: Node) -> list[str]:
    """That of w_12 is 2."""
    positions = (factor.args[-1].args[0] for factor in term.args)
    return [at.name[-1] if at.kind == "number" else repr(at) for at in positions]


def _of_sums(before: Node, tree: Node) -> Iterator[Slip]:
    strays = [letter for letter in index_letters(tree) if letter not in before.free_names()]
    head = before.args[0]
    # In a loss, a spare letter is often the true class.
    is_loss = (name := head_symbol(head)) is not None and is_loss_name(name.name)
    lost = set() if is_loss else _LETTERS.intersection(index_letters(head)) - tree.names()
    for node in (node for node in tree.walk() if node.kind in ("sum", "prod")):
        body, letter, first, _, condition = node.args
        is_index = letter.name in _LETTERS or (first != OMITTED and letter.kind == "symbol")
        if not is_index or node.tex:
            continue  # Σ_m may mean "over the m examples"
        inside = [k for k in strays if k in index_letters(body) and k not in first.names()]
        is_softmax = likeliest(body).name == "exp"
        is_idle = letter.name not in Node("list", body, condition).free_names()
        is_taken = letter.name in index_letters(head) and not is_loss
        if is_idle and (found := index_letters(body) if is_softmax else inside):
            yield "index", f"this runs over {letter.name}, but its terms have {found[0]} instead"
        elif is_taken and (spare := _LETTERS.intersection(inside)):
            yield "index", f"this runs over the left side's {letter.name}, not over {min(spare)}"
        elif letter.name in strays and before.args[-1].has("sum", "prod") and not is_softmax:
            yield "index", f"the index {letter.name} is left over, outside its sum"
        elif lost and (others := _LETTERS.intersection(strays)):
            yield "index", f"the left side has the index {min(lost)}, but this has {min(others)}"


def _of_means(before: Node, tree: Node) -> Iterator[Slip]:
    """1/m is of no use for one example, so a term that has both has lost its sum."""
    if "i" in before.names() or "i" not in index_letters(tree) or tree.has("sum", "prod"):
        return
    for factors in (node.args for node in tree.walk() if node.kind == "mul"):
        errors = (f for f in factors if f.has("add", "call"))
        targets = (use for f in errors for use in f.symbols() if use.name in notation.TARGETS)
        has_example = any("i" in index_letters(target) for target in targets)
        if has_example and any(map(count_divided_by, factors)):
            yield "other", "the sum over i is missing"


def _of_update(parameter: Node, value: Node) -> Iterator[Slip]:
    links = [link for node in value.walk() if (link := _link(node))]
    is_plain = len(links) == 1 and not value.has("sum")
    if is_plain and _is_other_parameter(by := links[0][1], parameter):
        yield "index", f"this updates {latex(parameter)} by the derivative for {latex(by)}"


def _of_chain_rule(head: Node, tree: Node) -> Iterator[Slip]:
    """Each name that one factor differentiates by, another must differentiate."""
    whole, tree = _link(head), likeliest(tree)
    while tree.kind == "sum":
        tree = likeliest(tree.args[0])
    factors = factors_of(tree)
    links = [link for factor in factors if (link := _link(factor))]
    if whole is None or not 1 < len(links) == len(factors):
        return
    if not any(of in (whole[0], *(by for _, by in links)) for of, _ in links):
        return  # no two factors join, as in JᵀJ
    for first, second in combinations(links, 2):
        for own, other, role in zip(first, second, ("of", "by"), strict=True):
            if own == other:
                yield "other", f"two factors of this chain rule are derivatives {role} {latex(own)}"
    tops = [of for of, _ in links if all(of != by for _, by in links) and of != whole[0]]
    ends = [by for _, by in links if all(of != by for of, _ in links) and by != whole[1]]
    if len(tops) == 1 and not ends and any(whole[0] == by for _, by in links):
        yield "other", f"this is a derivative of {latex(tops[0])}, and not of {latex(whole[0])}"
    elif len(ends) == 1 and not tops and _is_other_parameter(ends[0], whole[1]):
        yield "index", f"this chain rule ends at {latex(ends[0])}, and not at {latex(whole[1])}"
    elif len(ends) == len(tops) == 1 and _differ_in_index(ends[0], tops[0]):
        yield "index", f"this chain rule jumps from {latex(ends[0])} to {latex(tops[0])}"


def _link(node: Node) -> Link | None:
    node = likeliest(node)
    if node.kind != "diff" or likeliest(node.args[1]).kind != "symbol":
        return None
    of = head_symbol(node.args[0])
    return (of, likeliest(node.args[1])) if of else None


def _differ_in_index(first: Node, second: Node) -> bool:
    is_alike = first.name == second.name and len(first.args) == len(second.args)
    return is_alike and first != second


def _is_other_parameter(found: Node, wanted: Node) -> bool:
    """As b is for w, and θ_1 for θ_0."""
    stems = {use.name[0].lower() for use in (found, wanted)}
    is_parameter = found.name[0] in notation.WEIGHTS | set("UV")
    if not (is_parameter and stems <= notation.WEIGHTS | set("uv")):
        return False
    if len(stems) > 1:
        return stems.isdisjoint("θβω")  # these may stand for all the others
    entries = [use.with_args(*(at for at in use.args if at.name == SUB)) for use in (found, wanted)]
    return _differ_in_index(*entries)
