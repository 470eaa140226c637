"""Read "…" as a run over an index, from the terms on either side of it."""

from __future__ import annotations

from collections.abc import Iterator

from symgd.check.limits import Unreadable
from symgd.check.tree import ONE, Node, integer, number, symbol, total

DOTS = Node("dots")


def fill_dots(terms: list[Node], kind: str) -> list[Node]:
    """Replace each "…" and the term after it by a sum, product or run that ends in that term."""
    filled: list[Node] = []
    previous = None
    pending = iter(terms)
    for term in pending:
        if len(terms) == 1 or not _is_dots(term):
            filled.append(term)
            previous = term
        elif (last := next(pending, None)) is not None and previous is not None:
            filled.append(_run(previous, last, kind))
            previous = last
        else:
            raise Unreadable("'…' needs a term before it and a last term after it")
    return filled


def _is_dots(term: Node) -> bool:
    if term.kind in ("neg", "list", "mul"):
        return all(map(_is_dots, term.args))
    return term == DOTS


def _counters(term: Node) -> Iterator[tuple[str, Node]]:
    """The indices and exponents of a term, each under the name that it is attached to."""
    for node in term.walk():
        if node.kind == "symbol":
            for place, index in enumerate(node.args):
                yield f"{node.name} {place} {index.name}", index.args[0]
        elif node.kind == "pow":
            yield "power", node.args[1]


def _run(previous: Node, last: Node, kind: str) -> Node:
    before = dict(reversed(list(_counters(previous))))
    changes = [(before[key], end) for key, end in _counters(last) if before.get(key, end) != end]
    if not changes:
        raise Unreadable("cannot tell what changes from term to term across '…'")
    start, end = changes[0]
    counter = symbol(f"…{sum(node.kind == 'run' for node in last.walk())}")

    def count(node: Node) -> Node:
        if node.kind not in ("index", "pow"):
            return node
        *rest, position = node.args
        here, final = integer(position), integer(end)
        if here is None or final is None:
            return node.with_args(*rest, position.replace(end, counter))
        is_moving = any(position == changed for _, changed in changes)
        shifted = counter if here == final else total(counter, number(here - final))
        return node.with_args(*rest, shifted) if is_moving else node

    first = total(start, ONE) if (at := integer(start)) is None else number(at + 1)
    return Node(kind, last.rewrite(count), Node("index", counter), first, end, tex="…")
