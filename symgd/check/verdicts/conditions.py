"""Conditions such as "i ≠ j" or "if y = 1", and the equations that they belong to."""

from __future__ import annotations

from symgd.check import notation
from symgd.check.parse.layout import Chain
from symgd.check.tree import Node, index_letters, is_numeric, likeliest

_WINDOW = 12  # statements before a claim in which the prose may have stated its condition
_COMPARISONS = set("=≠<>≤≥")


def as_condition(chain: Chain) -> Node | None:
    signs = [side.relation for side in chain.sides[1:]]
    trees = [likeliest(side.tree) for side in chain.sides]
    if (
        not signs
        or not set(signs) <= _COMPARISONS
        or any(tree.has("diff", "sum") for tree in trees)
    ):
        return None
    is_index = trees[0].name in notation.INDICES - {"m", "n", "t"} | {"c"} and not trees[0].args
    if is_index and signs == ["="] and trees[1].kind == "list":  # j = 1, …, n
        return Node("relation", trees[0], trees[1].args[0], name="≥")
    is_simple = all(
        (is_numeric(tree) and len(tree.walk()) < 3) or _is_letter(tree) for tree in trees[1:]
    )
    is_label = (
        trees[0].name in notation.TARGETS
        and is_numeric(trees[1])
        and not trees[1].has("list", "matrix")
    )
    is_introduced = chain.joint in ("if", "when", "for") and is_simple
    if "=" not in signs or (is_index and is_simple) or is_label or is_introduced:
        return Node("relation", *trees, name=" ".join(signs))
    return None


def _is_letter(tree: Node) -> bool:
    return tree.kind == "symbol" and not tree.args and len(tree.name) <= 2


def conditions_of(chains: list[Chain], at: int) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
    """Those that stand in the equation's own formula, and those in the prose around it."""
    chain = chains[at]
    start = at
    while start and chains[start - 1].block == chain.block:
        start -= 1
    direction = -1 if as_condition(chains[start]) else 1
    own = []
    for other in chains[at + direction :: direction][:3] if at + direction >= 0 else []:
        if other.block != chain.block or not (condition := as_condition(other)):
            break
        own.append(condition)
    before = [c for c in chains[max(0, start - _WINDOW) : start] if c.section == chain.section]
    after = [c for c in chains[at + 1 : at + 3] if c.section == chain.section and len(c.lead) < 40]
    near = (
        as_condition(other)
        for other in [*after, *before[::-1]]
        if not other.is_display or other.block == chain.block or other in before[-1:]
    )
    stated = [condition for condition in near if condition and _is_about(condition, chain)]
    return tuple(c for c in own if _is_about(c, chain)), tuple(stated[:2])


def _is_about(condition: Node, chain: Chain) -> bool:
    whole = Node("list", *(side.tree for side in chain.sides))
    letters = {
        name for name in condition.names() if name in notation.INDICES - notation.COUNTS - {"t"}
    }
    return (
        not condition.has("unreadable")
        and letters <= set(index_letters(whole))
        and bool(condition.names() - notation.CONSTANTS)
    )
