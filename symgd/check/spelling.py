"""Give one name to each thing that a note spells in several ways."""

from __future__ import annotations

import re
from collections.abc import Iterator

from symgd.check import notation
from symgd.check.axes import is_feature
from symgd.check.layout import Chain
from symgd.check.meaning import PARAMETER
from symgd.check.tree import Node, head_symbol, integer, likeliest, total

_WHEN = re.compile(r"_(new|old|next|prev\w*|current|updated|nouveau|ancien|neu|alt|\+|新|旧)$")
PREDICTION = "y" + notation.HAT


def variables_of(chains: list[Chain]) -> set[str]:
    """The names that the note differentiates by, or updates."""
    names = {chain.head.name for chain in chains if is_update(chain)}
    for node in _nodes(chains):
        if node.kind == "diff":
            by = node.args[1]
            found = map(head_symbol, by.args if by.kind == "list" else [by])
            names |= {variable.name for variable in found if variable}
        elif node.kind == "gradient" and (body := likeliest(node.args[0])).kind == "call":
            names |= {argument.name for argument in body.args[1:] if argument.kind == "symbol"}
    return names


def is_update(chain: Chain) -> bool:
    """Whether a chain gives a quantity in terms of itself."""
    head = chain.head
    if head.kind != "symbol" or not chain.is_equation or head.name in notation.INDICES:
        return False
    return any(_steps_from(head, side.tree) for side in chain.sides[1:])


def _steps_from(head: Node, tree: Node) -> bool:
    if tree.has("list", "matrix", "optimum") or likeliest(tree).kind != "add":
        return False
    return head in tree.walk() or (
        tree.has("diff", "gradient") and head.name in likeliest(tree).args[0].names()
    )


def drop_time(chain: Chain) -> None:
    """Make `θ := θ - …` of `θ^{(t+1)} = θ^{(t)} - …`, `θ_new = θ_old - …` and `θ -= …`."""
    if len(chain.sides) < 2:
        return
    first, second = chain.sides[:2]
    if second.relation in ("-=", "+="):
        step = Node("neg", second.tree) if second.relation == "-=" else second.tree
        second.tree, second.relation = total(first.tree, step), ":="
    if first.tree.names() & {"temp", "tmp"} and likeliest(second.tree).kind == "add":
        first.tree = likeliest(second.tree).args[0]
    if first.tree.kind == "prime" and second.tree.kind == "add":
        before = second.tree.args[0]
        first.tree = before if before == first.tree.args[0] else first.tree
    head = first.tree
    if head.kind != "symbol":
        return
    name = _WHEN.sub("", head.name)
    start = next((node for node in second.tree.symbols() if _WHEN.sub("", node.name) == name), None)
    if start is None or likeliest(second.tree).kind != "add":
        return
    moved = [(a, b) for a, b in zip(head.args, start.args, strict=False) if a != b]
    clock = {letter for pair in moved for index in pair for letter in index.names()}
    if len(clock) > 1 or not (clock or all(index.name == "sup" for index, _ in moved)):
        moved, clock = [], set()
    timed = {name} | notation.WEIGHTS | notation.POSITIVE

    def without_time(node: Node) -> Node:
        if node.kind != "symbol" or (base := _WHEN.sub("", node.name)) not in timed:
            return node
        kept = [
            index
            for index in node.args
            if not (moved and index.name == moved[0][0].name and index.names() == clock)
        ]
        return Node("symbol", *kept, name=base, tex=node.tex)

    for side in chain.sides:
        side.tree = side.tree.rewrite(without_time)


def unify_names(chains: list[Chain]) -> None:
    variables = variables_of(chains)
    used = {node.name for node in _nodes(chains) if node.kind == "symbol"}
    heads = [
        head
        for chain in chains
        if chain.is_equation
        for side in chain.sides[:-1]
        if (head := head_symbol(side.tree))
    ]
    defined = {head.name for head in heads}
    by_key = {_key(name): name for name in sorted(defined)}
    aliases = {name: by_key[_key(name)] for name in used - defined if _key(name) in by_key}
    aliases |= {name: "y" for name in used - defined if re.fullmatch("[yY]_(true|actual)", name)}
    aliases |= dict(_estimates(used, variables))
    hypothesis = next((name for name in ("h", "f") if name in defined), None)
    if hypothesis and PREDICTION not in defined | aliases.keys() and "y" in used - defined:
        aliases[PREDICTION] = hypothesis
    aliases[PARAMETER] = next((name for name in "θwβ" if name in used), "θ")
    # z_1 = …, z_2 = … define separate things, not entries of one vector.
    numbered = {head.name for head in heads if _number_of(head) and not is_feature(head.name)}
    numbered -= {head.name for head in heads if head.args and not _number_of(head)}
    numbered -= {*notation.WEIGHTS, *variables & set("acm"), *aliases, "y", PREDICTION}

    def rename(node: Node) -> Node:
        if node.kind != "symbol":
            return node
        if node.name in numbered and (number := _number_of(node)):
            tex = f"{node.tex}_{{{number}}}"
            return Node("symbol", *node.args[1:], name=f"{node.name}_{number}", tex=tex)
        return Node("symbol", *node.args, name=aliases.get(node.name, node.name), tex=node.tex)

    for chain in chains:
        for side in chain.sides:
            side.tree = side.tree.rewrite(rename)


def _estimates(used: set[str], variables: set[str]) -> Iterator[tuple[str, str]]:
    """β̂, w* and θ_ML are the parameter, at the optimum."""
    for name in used:
        plain = name.split("_")[0].removesuffix(notation.HAT)
        estimate = plain + notation.HAT
        if name == plain or plain in notation.TARGETS or (name in variables and plain in used):
            continue
        is_marked = name in (estimate, plain + "_*", estimate + "_*")
        if estimate in variables and plain not in variables:
            yield name, estimate
        elif (plain in variables and (is_marked or plain in notation.WEIGHTS)) or (
            is_marked and plain in notation.WEIGHTS
        ):
            yield name, plain


def _key(name: str) -> str:
    """What is left of a name without its face."""
    if re.fullmatch("[yY]_(pred|hat).*", name):
        return PREDICTION
    name = name.replace(notation.CURLY, "").replace("ℓ", "l")
    return name.casefold() if len(name) > 1 else name


def _number_of(node: Node) -> str:
    first = node.args[0] if node.args else None
    is_number = first and first.name == "sub" and integer(first.args[0]) is not None
    return node.args[0].args[0].name if is_number else ""


def _nodes(chains: list[Chain]) -> Iterator[Node]:
    return (node for chain in chains for side in chain.sides for node in side.tree.walk())
