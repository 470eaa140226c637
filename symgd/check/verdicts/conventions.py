"""Names that every reader knows, and that a note may therefore use without defining."""

from __future__ import annotations

import re

from symgd.check.reading.note import Note
from symgd.check.tree import ALL_ROWS, Definition, Node, negated, product, symbol, total


def customary_definitions(note: Note) -> dict[str, Definition]:
    used = {name for chain in note.chains for side in chain.sides for name in side.tree.names()}
    calls = {
        n.args[0].name
        for chain in note.chains
        for side in chain.sides
        for n in side.tree.walk()
        if n.kind == "call"
    }
    found = {}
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


def _spread(first: str, second: str, kind: str) -> Node:
    """The sum, or the mean, of (x - x̄)(y - ȳ)."""
    centred = (
        total(symbol(name), negated(Node("sum", symbol(name), *ALL_ROWS, name="mean")))
        for name in (first, second)
    )
    return Node("sum", product(*centred), *ALL_ROWS, name=kind)
