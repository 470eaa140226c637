"""What every reader knows or infers, and a note may therefore leave unsaid."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from symgd.check.evaluation.shapes import Shapes
from symgd.check.reading.note import Note, Role
from symgd.check.reading.remarks import mentions
from symgd.check.reading.spelling import PREDICTION, nodes_of
from symgd.check.tree import (
    ALL_ROWS,
    EXAMPLE,
    Definition,
    Node,
    free_symbols,
    likeliest,
    negated,
    product,
    symbol,
    total,
)


def customary_definitions(note: Note) -> dict[str, Definition]:
    used = {name for chain in note.chains for side in chain.sides for name in side.tree.names()}
    calls = {node.args[0].name for node in nodes_of(note.chains) if node.kind == "call"}
    found = {model.symbol.name: model for model in _substituted_predictions(note)}
    for name in used:
        head = Node("symbol", name=name, tex=name)
        if name in calls and (name == "σ" or (name == "g" and note.says("sigmoid"))):
            argument = symbol("the argument")
            body = Node("function", argument, name="sigmoid")
            found[name] = Definition(Node("call", head, argument), body, 0)
        elif letters := re.fullmatch("SS?_([xy])([xy])", name, re.IGNORECASE):
            found[name] = Definition(head, _spread(letters[1].lower(), letters[2].lower(), ""), 0)
        elif name.lower() in ("cov", "var") and name in calls:
            first, second = "xy" if name.lower() == "cov" else "xx"
            call = Node("call", head, *map(symbol, dict.fromkeys([first, second])))
            found[name] = Definition(call, _spread(first, second, "mean"), 0)
    return found


def with_implied_sum(right: Node, shapes: Shapes, prose: str) -> Node:
    """A formula summed over the examples, if words or a product of whole columns may mean that."""
    rows = (index for node in free_symbols(right) for index in node.args if index.name == EXAMPLE)
    row = next(rows, None)
    if not (mentions(prose, "implied sum") or (row is None and "x" in right.names())):
        return right
    span = (row, *ALL_ROWS[1:]) if row else ALL_ROWS
    terms = right.args if right.kind == "add" else (right,)
    return total(*(Node("sum", term, *span) if shapes.is_single(term) else term for term in terms))


def _substituted_predictions(note: Note) -> Iterator[Definition]:
    """A loss in ŷ, and then the same loss with a formula in its place, say what ŷ is."""
    chains = (c for c, role in zip(note.chains, note.roles, strict=True) if role == Role.DEFINITION)
    forms = [(chain.head, side) for chain in chains for side in chain.sides[1:]]
    for (head, before), (again, after) in pairwise(forms):
        if head == again and len(changes := set(_changes(before.tree, after.tree))) == 1:
            old, new = changes.pop()
            is_model = new.names() & note.parameters and not new.names() & {"y", PREDICTION}
            if old.name == PREDICTION and is_model:
                yield Definition(old, new, after.line)


def _changes(before: Node, after: Node) -> Iterator[tuple[Node, Node]]:
    """The smallest parts in which two formulas differ."""
    before, after = likeliest(before), likeliest(after)
    if (before.kind, before.name, len(before.args)) != (after.kind, after.name, len(after.args)):
        yield before, after
        return
    for pair in zip(before.args, after.args, strict=True):
        yield from _changes(*pair)


def _spread(first: str, second: str, kind: str) -> Node:
    """The sum, or the mean, of (x - x̄)(y - ȳ)."""
    centred = (
        total(symbol(name), negated(Node("sum", symbol(name), *ALL_ROWS, name="mean")))
        for name in (first, second)
    )
    return Node("sum", product(*centred), *ALL_ROWS, name=kind)
