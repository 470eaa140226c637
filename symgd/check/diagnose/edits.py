"""The small edits that might mend a wrong formula."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from symgd.check import notation
from symgd.check.diagnose.coefficients import UNIT, coefficient_of, scaled
from symgd.check.tree import (
    BINDERS,
    DERIVATIVES,
    LAYER,
    OMITTED,
    ONE,
    SUB,
    ZERO,
    Node,
    entry_letters,
    index,
    index_letters,
    integer,
    negated,
    number,
    offset_of,
    product,
    shifted,
    summed,
    symbol,
    total,
)

Put = Callable[[Node], Node]  # gives the whole formula, with something else in one place


class Edit(NamedTuple):
    mistake: str
    tree: Node
    message: str  # with {} for each of `parts`
    parts: tuple[Node, ...] = ()
    is_whole: bool = False  # a constant factor on the whole formula
    drops_term: bool = False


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


def of_indices(tree: Node, letters: list[Node], sizes: list[Node]) -> Iterator[Edit]:
    for node, put in places(tree):
        if node.kind == "symbol":
            yield from (_swap("index", node, new, put) for new in _reindexed(node, letters))
        elif node.kind == "call":
            for head in _reindexed(node.args[0], letters) if node.args[0].args else ():
                yield _swap("index", node, node.with_args(head, *node.args[1:]), put)
        elif node.kind == "sum":
            yield from _of_range(node, put, letters, sizes)


def of_exchanged_letters(tree: Node) -> Iterator[Edit]:
    for first, second in itertools.combinations(map(symbol, entry_letters(tree)[:3]), 2):
        marked = tree.replace(first, Node("gap")).replace(second, first)
        message = "{} and {} are the wrong way round"
        yield Edit("index", marked.replace(Node("gap"), second), message, (first, second))


def of_layers(tree: Node) -> Iterator[Edit]:
    """Take a name from the layer before or after."""
    for node, put in places(tree):
        is_numbered = len(node.args) == 1 and node.args[0].kind == "index"  # as δ_2 is
        is_numbered = is_numbered and (integer(node.args[0].args[0]) or 0) > 0
        layers = (at for at in node.args if at.name == LAYER or is_numbered)
        for old in layers if node.kind == "symbol" else ():
            base, step = offset_of(old.args[0])
            for new in (old.with_args(shifted(base, step + by)) for by in (-1, 1)):
                yield _swap("index", node, node.replace(old, new), put)


def of_kept_sums(tree: Node, fixed: list[str]) -> Iterator[Edit]:
    """A derivative by one entry keeps one term of a sum. `fixed` are the letters of that entry."""
    kept = tree.rewrite(lambda n: n.args[0] if n.kind == "sum" and n.args[1].name in fixed else n)
    yield Edit("index", kept, f"only the term of this {' and '.join(fixed)} remains, with no sum")


def _of_range(node: Node, put: Put, letters: list[Node], sizes: list[Node]) -> Iterator[Edit]:
    body, letter, first, last, condition = node.args
    for at in (at for at in letters if at != letter and letter != OMITTED):
        term = body.replace(letter, at)
        yield Edit("index", put(term), "only the term {} of the sum should remain", (term,))
    for at in (at for at in (ONE, ZERO) if first not in (at, OMITTED)):
        starting = put(node.with_args(body, letter, at, last, condition))
        yield Edit("index", starting, "the sum over {} should start at {}", (letter, at))
    for at in (at for at in sizes if last not in (at, OMITTED)):
        ending = put(node.with_args(body, letter, first, at, condition))
        yield Edit("index", ending, "the sum over {} should end at {}", (letter, at))


def _reindexed(node: Node, letters: list[Node]) -> Iterator[Node]:
    layers = [at for at in node.args if at.name == LAYER]
    own = [at for at in node.args if at.name != LAYER]
    taken = [old.args[0] for old in own]  # a diagonal entry is not a likely intention
    for place, old in enumerate(own):
        for at in (at for at in letters if at not in taken):
            yield node.with_args(*layers, *own[:place], old.with_args(at), *own[place + 1 :])
    if len(own) == 2:
        first, second = own
        yield node.with_args(*layers, first.with_args(*second.args), second.with_args(*first.args))
    if len(own) == 1 and own[0].name != SUB:
        yield from (node.with_args(*node.args, index(at)) for at in letters[:2])


def of_factors(tree: Node, pieces: list[Node]) -> Iterator[Edit]:
    """A factor is likeliest to be lost from the whole of a sum's term, so those come first."""
    terms = [spot for spot in places(tree, "sum") if not spot[0].has("sum")]
    others = list(places(tree, "add", "list", "neg", "cases"))
    for spots in (terms[:2], others):
        for piece, (node, put) in itertools.product(pieces[:10], spots):
            is_matrix = piece.name.isupper() or piece.kind == "transpose"
            parts = node.args if node.kind == "mul" else () if node == ONE else (node,)
            for at in range(len(parts), -1, -1) if is_matrix else [len(parts)]:
                if node.kind not in ("neg", "list") and node != ZERO:
                    mended = put(product(*parts[:at], piece, *parts[at:]))
                    yield Edit("missing-factor", mended, "the factor {} is missing", (piece,))


def of_stray_terms(update: Node, right_update: Node) -> Iterator[Edit]:
    """A term of the gradient may have been left outside the brackets that the rate multiplies."""
    is_update = right_update.kind == "add" and right_update.has("diff")
    step = right_update.args[-1] if is_update else ZERO
    rate = (negated(step) if step.kind == "neg" else step).args[:1]
    for term, put in list(places(update, "add"))[2:] if update.kind == "add" and rate else ():
        if term in update.args and term.names() and rate[0] not in term.walk():
            inside = product(*rate, term)
            mended = put(negated(inside) if step.kind == "neg" else inside)
            yield Edit("missing-factor", mended, "the term {} belongs inside the step", (term,))


def of_lost_brackets(tree: Node) -> Iterator[Edit]:
    """A fraction in front of the first term may belong to them all."""
    first = tree.args[0] if tree.kind == "add" else ZERO
    if first.kind == "mul" and first.args[0].kind == "div" and coefficient_of(first.args[0]):
        mended = product(first.args[0], total(product(*first.args[1:]), *tree.args[1:]))
        yield Edit("factor", mended, "the factor {} belongs to every term", first.args[:1])


def of_shapes(tree: Node) -> Iterator[Edit]:
    """Transpose one factor, move it, or both. The shortest moves come first."""
    products = [(node, put) for node, put in places(tree) if node.kind == "mul"]
    for distance in range(4):
        for node, put in products:
            for at, part in enumerate(node.args):
                others = node.args[:at] + node.args[at + 1 :]
                targets = {at - distance, at + distance} & set(range(len(node.args)))
                for to in () if coefficient_of(part) else sorted(targets):
                    for moved in (part, _transposed(part))[distance == 0 :]:
                        yield _swap("shape", node, product(*others[:to], moved, *others[to:]), put)


def _transposed(node: Node) -> Node:
    if node.kind == "neg":
        return negated(_transposed(node.args[0]))
    return node.args[0] if node.kind == "transpose" else Node("transpose", node)


def of_structure(tree: Node) -> Iterator[Edit]:
    for node, put in places(tree):
        if node.kind == "pow" and (exponent := integer(node.args[1])) is not None:
            for power in (exponent - 1, exponent + 1):
                raised = node.args[0] if power == 1 else node.with_args(node.args[0], number(power))
                yield _swap("other", node, raised, put)
        elif node.kind == "sum":
            yield Edit("other", put(node.args[0]), "this sum does not belong: {}", (node,))
        elif node.kind == "call" and node.args[0].name in notation.ACTIVATIONS | {"σ"}:
            yield _swap("other", node, Node("prime", node), put)
        elif node.kind == "neg" and node.args[0].kind in ("symbol", "function"):
            yield _swap("other", node, negated(Node("pow", node.args[0], number(2))), put)
        elif node.kind == "div":
            yield _swap("other", node, node.with_args(*node.args[::-1]), put)
    for node, put in list(places(tree, "mul", "div"))[1:]:
        yield Edit("other", without(put), "the factor {} does not belong", (node,))
        for new in (negated(ONE), number(2)):
            yield _swap("other", node, Node("pow", node, new), put)


def of_missing_sums(tree: Node, sums: list[Node]) -> Iterator[Edit]:
    """`sums` are those that the page writes elsewhere."""
    for node, put in places(tree, "add", "neg"):
        first = coefficient_of(node.args[0]) if node.kind == "mul" else None
        body = product(*node.args[1:]) if first else node
        free = {symbol(letter) for letter in index_letters(node)}
        ranges = [other for other in sums if other.args[1] in free] or [*sums[:1], summed(ONE)]
        for other, kind in itertools.product(ranges[:2], ("", "mean")):
            mended = scaled(Node("sum", body, *other.args[1:], name=kind), first or UNIT)
            over = "{}" if other.args[1] != OMITTED else "the examples"
            message = f"the {kind or 'sum'} over {over} is missing"
            yield Edit("other", put(mended), message, other.args[1:2])


def of_pieces(tree: Node, pieces: list[Node]) -> Iterator[Edit]:
    """Put something else in place of a short term or factor."""
    for node, put in reversed(list(places(tree, "mul", "add", "div", "function", "neg"))[1:]):
        if len(node.symbols()) < 7:
            yield from (_swap("other", node, piece, put) for piece in pieces)
