"""Read "…" as a run over an index, from the terms on either side of it."""

from __future__ import annotations

from collections.abc import Iterator

from symgd.check.limits import Unreadable
from symgd.check.tree import OMITTED, ONE, Node, integer, negated, number, product, symbol, total

DOTS = Node("dots")


def fill_dots(terms: list[Node], kind: str) -> list[Node]:
    """Replace each "…" and the term after it by a sum, product or run that ends in that term."""
    if kind == "prod" and terms[:1] == [DOTS]:
        return terms  # the sum around it has lost a plus sign
    terms = _without_typical_term(terms, kind)
    filled: list[Node] = []
    previous = None
    pending = iter(terms)
    for term in pending:
        if len(terms) == 1 or not (_is_dots(term) or _after_dots(term)):
            filled.append(term)
            previous = term
        elif previous is None:
            raise Unreadable("'…' needs a term before it")
        else:
            last = _after_dots(term) or next(pending, None)
            is_open = filled[1:] and not (last and _changes(previous, last))
            if kind == "sum":
                _check_sign(term, previous if is_open or not last else last)
            if is_open:
                filled += [_open_run(filled[-2], previous, kind), *filter(None, [last])]
            else:
                filled.append(_run(previous, last, kind))
            previous = last
    return filled


def _without_typical_term(terms: list[Node], kind: str) -> list[Node]:
    """`a_1 + … + a_j + … + a_n` is one run, of which a_j is only an example."""
    for at in reversed(range(1, len(terms) - 3)):
        first, dots, typical, more_dots, last = terms[at - 1 : at + 4]
        if typical.kind == "number" or not (_is_dots(dots) and _is_dots(more_dots)):
            continue  # a number there is a one-hot 1
        if kind == "sum":
            _check_sign(dots, typical)
            if not (_is_like(typical, first) or _is_like(typical, last)):
                raise Unreadable("the term between '…' and '…' is unlike the others. Check it")
        return terms[:at] + terms[at + 2 :]
    return terms


def _is_dots(term: Node) -> bool:
    if term.kind in ("neg", "list", "mul"):
        return all(map(_is_dots, term.args))
    return term == DOTS


def _check_sign(dots: Node, typical: Node) -> None:
    if (dots.kind == "neg") != (typical.kind == "neg"):
        raise Unreadable("the sign changes across '…'. Check it, or write the terms as a sum")


def _is_like(typical: Node, other: Node) -> bool:
    """Whether two terms differ in their counters alone."""
    for counter, value in _changes(typical, other):
        typical = typical.replace(counter, value)
    return typical == other


def _after_dots(term: Node) -> Node | None:
    """The last term of `a_1 + … a_n`, whose plus sign was left out."""
    is_led = term.kind == "mul" and term.args[0] == DOTS and not _is_dots(term)
    return product(*term.args[1:]) if is_led else None


def _counters(term: Node) -> Iterator[tuple[str, Node]]:
    """The indices and exponents of a term, each under the name that it is attached to."""
    for node in term.walk():
        if node.kind == "symbol":
            for place, index in enumerate(node.args):
                yield f"{node.name} {place} {index.name}", index.args[0]
        elif node.kind == "pow":
            yield "power", node.args[1]


def _changes(previous: Node, last: Node) -> list[tuple[Node, Node]]:
    """Each index or exponent that differs, as it is in the one term and in the other."""
    if previous.kind == "number":
        return [(previous, last)] * (not last.has("index"))
    before = dict(reversed(list(_counters(previous))))
    return [(before[key], end) for key, end in _counters(last) if before.get(key, end) != end]


def _open_run(before: Node, previous: Node, kind: str) -> Node:
    """The rest of `a_1 + a_2 + …` or `a_1 + a_2 + … + b`, which goes on to the end of its axis."""
    body, counter, _, end, _ = (run := _run(before, previous, kind)).args
    return run.with_args(body, counter, total(end, ONE), OMITTED, OMITTED)


def _run(previous: Node, last: Node | None, kind: str) -> Node:
    if last is None:
        raise Unreadable("'…' needs a last term after it")
    if (start_at := integer(previous)) is not None and not last.has("index"):
        letter = symbol("…")
        return Node(kind, letter, letter, number(start_at + 1), last, OMITTED, tex="…")
    if not (changes := _changes(previous, last)):
        raise Unreadable("cannot tell what changes from term to term across '…'")
    counter = symbol(f"…{sum(node.tex == '…' for node in last.walk())}")
    for start, end in changes:
        counts_down = start.kind == "symbol" and integer(end) is not None  # as a_n + … + a_1 does
        if counts_down and kind != "run":
            term = previous.replace(start, counter)
            return Node(kind, term, counter, end, total(start, negated(ONE)), OMITTED, tex="…")
    start, end = changes[0]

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
    return Node(kind, last.rewrite(count), counter, first, end, OMITTED, tex="…")
