"""Bring the many ways of writing an update to the one form `θ := θ - …`."""

from __future__ import annotations

import re

from symgd.check import notation
from symgd.check.reading.layout import Chain
from symgd.check.tree import Node, likeliest, total

_WHEN = re.compile(r"_(new|old|next.*|prev.*|current|updated|nouveau|ancien|neu|alt|\+|新|旧)$")
Clock = tuple[str, frozenset[str]]  # whether the index is raised or lowered, and its letter


def without_time(chains: list[Chain]) -> list[Chain]:
    """Drop the t of θ^{(t+1)} and θ_t, and the words of θ_new and θ_old, throughout a note."""
    stepped: set[str] = set()
    clocks: set[Clock] = set()
    used = {name for chain in chains for side in chain.sides[1:] for name in side.tree.names()}
    for chain in chains:
        _spell_out(chain, used)
        head, step = chain.head, likeliest(chain.sides[:2][-1].tree)
        name = _WHEN.sub("", head.name)
        start = next((node for node in step.symbols() if _WHEN.sub("", node.name) == name), None)
        if head.kind != "symbol" or step.kind != "add" or start is None or start == head:
            continue
        stepped.add(name)
        for now, before in zip(head.args, start.args, strict=False):
            letters = frozenset(now.names() | before.names())
            if now != before and (len(letters) == 1 or (not letters and now.name == "sup")):
                clocks.add((now.name, letters))
    timed = stepped | notation.WEIGHTS | notation.POSITIVE | {"g"}

    def timeless(node: Node) -> Node:
        if node.kind != "symbol" or (name := _WHEN.sub("", node.name)) not in timed:
            return node
        kept = (i for i in node.args if (i.name, frozenset(i.names())) not in clocks)
        return Node(
            "symbol",
            *kept,
            name=name,
            tex=node.tex if name == node.name else re.split("[_^]", node.tex)[0],
        )

    for side in (side for chain in chains for side in chain.sides) if stepped else ():
        side.tree = side.tree.rewrite(timeless)
    return chains


def _spell_out(chain: Chain, used: set[str]) -> None:
    """`θ -= …`, `temp0 := θ_0 - …`, `θ' = θ - …`, and a `Δθ = …` that no update goes on to use."""
    first, second = chain.sides[0], chain.sides[:2][-1]
    name = first.tree.name
    if name.startswith("Δ") and name not in used and second.tree.names() & set("αη"):
        first.tree = Node("symbol", *first.tree.args, name=name[1:], tex=name[1:])
        for side in chain.sides[1:]:
            side.tree = total(first.tree, side.tree)
    elif second.relation in ("-=", "+="):
        step = Node("neg", second.tree) if second.relation == "-=" else second.tree
        second.tree, second.relation = total(first.tree, step), ":="
    elif (right := likeliest(second.tree)).kind == "add":
        is_primed = first.tree == Node("prime", right.args[0])
        if is_primed or first.tree.names() & {"temp", "tmp"}:
            first.tree = right.args[0]
