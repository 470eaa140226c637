"""The small edits that might mend a wrong formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from symgd.check.diagnosis.coefficients import UNIT, coefficient_of, scaled
from symgd.check.tree import (
    BINDERS,
    DERIVATIVES,
    FEATURE,
    ONE,
    ZERO,
    Node,
    has_axis,
    integer,
    negated,
    number,
    product,
    total,
)

Put = Callable[[Node], Node]  # gives the whole formula, with something else in one place


class Edit(NamedTuple):
    mistake: str
    tree: Node
    message: str  # with {} for each of `parts`
    parts: tuple[Node, ...] = ()
    is_whole: bool = False  # a constant factor on the whole formula


def _swap(mistake: str, old: Node, new: Node, put: Put) -> Edit:
    return Edit(mistake, put(new), "{} should be {}", (old, new))


def places(tree: Node, *parents: str) -> Iterator[tuple[Node, Put]]:
    """The formula and its parts, outermost first; with `parents`, only their direct parts."""
    level: list[tuple[Node, Put]] = [(tree, lambda node: node)]
    yield from level
    while level:
        below = []
        for node, put in level:
            parts = [(node.args[at], _putter(node, at, put)) for at in _editable(node)]
            yield from parts if not parents or node.kind in parents else ()
            below += parts
        level = below


def _editable(node: Node) -> range:
    if node.kind in (*BINDERS, *DERIVATIVES, "entry"):
        return range(1)
    if node.kind == "cases":
        return range(0, len(node.args), 2)
    return range(0) if node.kind == "symbol" else range(node.kind == "call", len(node.args))


def _putter(parent: Node, at: int, put: Put) -> Put:
    return lambda new: put(parent.with_args(*parent.args[:at], new, *parent.args[at + 1 :]))


def without(put: Put) -> Node:
    """The formula with one term or factor left out."""

    def close(node: Node) -> Node:
        if node.kind in ("add", "mul") and gap in node.args:
            return (total if node.kind == "add" else product)(*(a for a in node.args if a != gap))
        return node

    gap = Node("gap")
    return put(gap).rewrite(close).replace(gap, ZERO)


def of_indices(tree: Node, positions: list[Node]) -> Iterator[Edit]:
    for node, put in places(tree):
        if node.kind == "symbol":
            yield from (_swap("index", node, new, put) for new in _reindexed(node, positions))
        elif node.kind == "call":
            for head in _reindexed(node.args[0], positions):
                yield _swap("index", node, node.with_args(head, *node.args[1:]), put)
        elif node.kind == "sum":
            body, index, first, last = node.args
            for at in positions:
                term = body.replace(index.args[0], at)
                yield Edit("index", put(term), "only the term {} of the sum should remain", (term,))
                ending = put(node.with_args(body, index, first, at))
                yield Edit("index", ending, "the sum over {} should end at {}", (index, at))
            for at in (ZERO, ONE):
                starting = put(node.with_args(body, index, at, last))
                yield Edit("index", starting, "the sum over {} should start at {}", (index, at))


def _reindexed(node: Node, positions: list[Node]) -> Iterator[Node]:
    for place, index in enumerate(node.args):
        for at in positions:
            yield node.with_args(*node.args[:place], index.with_args(at), *node.args[place + 1 :])
    if len(node.args) == 2:
        first, second = node.args
        yield node.with_args(first.with_args(*second.args), second.with_args(*first.args))
    for at in () if has_axis(node, FEATURE) else positions:
        yield node.with_args(*node.args, Node("index", at, name=FEATURE, tex="sub1"))


def of_factors(tree: Node, pieces: list[Node]) -> Iterator[Edit]:
    spots = list(places(tree, "add", "list", "sum", "neg", "cases"))
    spots.sort(key=lambda spot: spot[0].has("sum"))  # a factor reads better inside the sum
    for piece in pieces:
        is_matrix = piece.name.isupper() or piece.kind == "transpose"
        for node, put in spots:
            parts = node.args if node.kind == "mul" else () if node == ONE else (node,)
            for at in range(len(parts), -1, -1) if is_matrix else [len(parts)]:
                if node.kind not in ("neg", "list"):
                    mended = put(product(*parts[:at], piece, *parts[at:]))
                    yield Edit("missing-factor", mended, "the factor {} is missing", (piece,))


def of_shapes(tree: Node) -> Iterator[Edit]:
    """Transpose one factor, move it, or both."""
    for node, put in places(tree):
        parts = node.args if node.kind == "mul" else ()
        for at, part in enumerate(parts):
            others = parts[:at] + parts[at + 1 :]
            for to in () if coefficient_of(part) else sorted(range(len(parts)), key=at.__ne__):
                for moved in (_transposed(part), part)[: 1 + (to != at)]:
                    yield _swap("shape", node, product(*others[:to], moved, *others[to:]), put)


def _transposed(node: Node) -> Node:
    if node.kind == "neg":
        return negated(_transposed(node.args[0]))
    return node.args[0] if node.kind == "transpose" else Node("transpose", node)


def of_structure(tree: Node, rows: Node | None) -> Iterator[Edit]:
    """`rows` is a sum over the examples, as the note writes it."""
    for node, put in places(tree):
        if node.kind == "pow" and (exponent := integer(node.args[1])) is not None:
            for power in (exponent - 1, exponent + 1):
                raised = node.args[0] if power == 1 else node.with_args(node.args[0], number(power))
                yield _swap("other", node, raised, put)
        elif node.kind == "sum":
            yield Edit("other", put(node.args[0]), "there should be no sum over {}", node.args[1:2])
        elif node.kind == "div":
            yield _swap("other", node, node.with_args(*node.args[::-1]), put)
    for node, put in list(places(tree, "mul", "div"))[1:]:
        yield Edit("other", without(put), "the factor {} does not belong", (node,))
        for new in (negated(ONE), number(2)):
            yield _swap("other", node, Node("pow", node, new), put)
    if rows is None or tree.has("sum"):
        return
    for kind in ("", "mean"):
        first = coefficient_of(tree.args[0]) if tree.kind == "mul" else None
        summed = Node("sum", product(*tree.args[1:]) if first else tree, *rows.args[1:], name=kind)
        message = f"the {kind or 'sum'} over the examples is missing"
        yield Edit("other", scaled(summed, first or UNIT), message)


def of_pieces(tree: Node, pieces: list[Node]) -> Iterator[Edit]:
    """Put something else in place of a short term or factor."""
    for node, put in reversed(list(places(tree, "mul", "add", "div", "function", "neg"))[1:]):
        if len(node.symbols()) < 7:
            yield from (_swap("other", node, piece, put) for piece in pieces)
