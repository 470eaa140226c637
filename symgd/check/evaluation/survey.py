"""What the formulas behind one claim show of their symbols, before anything is evaluated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from symgd.check.tree import (
    BINDERS,
    EXAMPLE,
    FEATURE,
    Definition,
    Node,
    has_axis,
    head_symbol,
    likeliest,
)

LOWER_CASE = {"X": "x", "Y": "y", "Φ": "φ"}


def definitions_used(
    trees: Iterable[Node], known: Mapping[str, Definition]
) -> dict[str, Definition]:
    used: dict[str, Definition] = {}
    pending = list(trees)
    while pending:
        for name in dict.fromkeys(node.name for node in pending.pop().symbols()):
            definition = known.get(name) or known.get(LOWER_CASE.get(name, ""))
            if definition and name not in used:
                used[name] = definition
                pending.append(definition.body)
    return used


class Survey:
    """Only the definitions that a claim uses count, so a note may use n for the examples in one
    section and for the features in the next. They outrank the claim, which may be wrong."""

    def __init__(self, known: Mapping[str, Definition], claim: list[Node]):
        self.definitions = definitions_used(claim, known)
        self.given = [tree for d in self.definitions.values() for tree in (d.body, *d.others)]
        self.claim = claim
        heads = [definition.head for definition in self.definitions.values()]
        self.nodes = [node for tree in (*self.given, *claim, *heads) for node in tree.walk()]
        self.kinds = {node.kind for node in self.nodes}
        self.symbols = [node for node in self.nodes if node.kind == "symbol"]
        self.names = {node.name for node in self.symbols}
        self.per_example = {node.name for node in self.symbols if has_axis(node, EXAMPLE)}
        self.transposed = transposed_names([*self.given, *claim])
        letters: dict[str, set[str]] = {EXAMPLE: set(), FEATURE: set()}
        for node in self.nodes:
            if node.kind == "index":
                letters[node.name] |= node.names()
        self.feature_letters = letters[FEATURE] - letters[EXAMPLE]


def outside_example_sums(tree: Node) -> Iterator[Node]:
    tree = likeliest(tree)
    if tree.kind in BINDERS and tree.args[1].name == EXAMPLE:
        return
    yield tree
    for child in () if tree.kind == "symbol" else tree.args:
        yield from outside_example_sums(child)


def operands(trees: Iterable[Node]) -> Iterator[Node]:
    """The symbols that are used for their value, not only named, as θ is in J(θ)."""
    for tree in map(likeliest, trees):
        if tree.kind == "symbol":
            yield tree
        elif tree.kind == "call":
            yield from operands(arg for arg in tree.args if arg.kind != "symbol" or arg.args)
        else:
            yield from operands(tree.args)


def transposed_names(trees: Iterable[Node]) -> set[str]:
    """The names under a transpose or a norm; "" stands for anything longer."""
    nodes = (node for tree in trees for node in tree.walk() if node.kind in ("transpose", "norm"))
    return {head.name if (head := head_symbol(node.args[0])) else "" for node in nodes}
