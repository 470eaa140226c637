"""The shape of a sum, a product or a derivative, given those of its operands."""

from __future__ import annotations

from symgd.check.choices import Choices, Conflict, Key
from symgd.check.shapes.terms import SCALAR, Axis, Shape, Term, axes_of, describe, is_same
from symgd.check.tree import Node, integer

_BODY, _VARIABLE = "body", "variable"


def transposed(term: Term) -> Term:
    return Term("transpose", (term,), (term.shape[1], term.shape[0])) if term.rank else term


def oriented(vector: Term, like: Shape) -> Term:
    """A vector turned so that it is a column if `like` is, and a row otherwise."""
    return vector if bool(vector.shape[0]) == bool(like[0]) else transposed(vector)


def summed_over(term: Term, *axes: Axis) -> Term:
    rows, columns = (None if axis and axis.root in axes else axis for axis in term.shape)
    return Term("total", (term,), (rows, columns))


def total_of(term: Term) -> Term:
    return summed_over(term, *axes_of(term.shape))


def entrywise(op: str, terms: list[Term], choices: Choices, data: object = None) -> Term:
    """Operands of one shape. Numbers and vectors are repeated to fill a larger one."""
    widest = max(terms, key=lambda term: term.rank)
    aligned = [_broadcast(term, widest.shape, choices) for term in terms]
    return Term(op, tuple(aligned), widest.shape, data)


def _broadcast(term: Term, shape: Shape, choices: Choices) -> Term:
    if term.rank == 1 and all(shape):
        term = oriented(term, (shape[0], None) if _runs_down(term, shape, choices) else SCALAR)
    elif term.rank == 1:
        term = oriented(term, shape)
    for own, wanted in zip(term.shape, shape, strict=True):
        if own and wanted:
            own.unify(wanted)
    return term


def _runs_down(vector: Term, shape: Shape, choices: Choices) -> bool:
    """Whether a vector that meets a matrix is repeated in each column, as b is in WX + b."""
    (axis,), (rows, columns) = axes_of(vector.shape), axes_of(shape)
    if (axis is rows) != (axis is columns):
        return axis is rows
    likely = columns.is_example or (rows.of_parameter and not columns.of_parameter)
    return choices.pick(("broadcast", None), (likely, not likely))


def multiply(left: Term, right: Term, sign: str, key: Key, choices: Choices) -> Term:
    """`sign` is the one written between the factors, or "dot" if an inner product is likely."""
    if not (left.rank and right.rank):
        return entrywise("times", [left, right], choices)
    if "diff" in (left.op, right.op) and (chained := _chained(left, right, key, choices)):
        return chained
    if left.rank == right.rank == 1 and bool(left.shape[0]) == bool(right.shape[0]):
        is_inner = choices.pick(key, (True, False) if sign == "dot" else (False, True), 0.5)
        return _inner(left, right) if is_inner else entrywise("times", [left, right], choices)
    if left.rank == right.rank == 2 and all(map(is_same, left.shape, right.shape)):
        is_square = is_same(*left.shape)
        if not is_square and (sign or choices.pick(key, (True, False))):
            return entrywise("times", [left, right], choices)
    elif sign == "*" and left.rank == right.rank == 2 and choices.pick(key, (False, True), 0.5):
        return entrywise("times", [left, right], choices)
    if left.shape[1] is None and right.shape[0] is None:
        if sign in ("dot", "·") and choices.pick(key, (sign == "dot", sign != "dot")):
            return _inner(left, right)
        return Term("times", (left, right), (left.shape[0], right.shape[1]))
    return matmul(left, right)


def matmul(left: Term, right: Term) -> Term:
    message = f"cannot multiply {describe(left.shape)} and {describe(right.shape)}"
    if not (left.shape[1] and right.shape[0]):
        raise Conflict(message)
    try:
        left.shape[1].unify(right.shape[0])
    except Conflict:
        raise Conflict(message) from None
    return Term("matmul", (left, right), (left.shape[0], right.shape[1]))


def _inner(left: Term, right: Term) -> Term:
    return matmul(oriented(left, SCALAR), oriented(right, (Axis(), None)))


def _chained(left: Term, right: Term, key: Key, choices: Choices) -> Term | None:
    """In the chain rule, authors leave the order and the layout of the factors to the reader."""
    shared = [axis for axis in axes_of(left.shape) if axis in axes_of(right.shape)]
    if left.rank == right.rank == 1:
        if shared and choices.pick(("chain", None), (True, False), 0.5):
            return entrywise("times", [left, right], choices)
        if shared:
            return _inner(left, right)
        return None if bool(left.shape[0]) != bool(right.shape[0]) else _outer(left, right)
    if len(shared) != 1 or (left.rank == right.rank and is_same(*right.shape)):
        return None
    fits = is_same(left.shape[1], shared[0]), is_same(right.shape[0], shared[0])
    turned = [term for term, is_fit in zip((left, right), fits, strict=True) if not is_fit]
    if any(term.rank == 2 and not _has_derivative(term) for term in turned):
        return None  # but a matrix that is written out needs its transpose
    return matmul(left if fits[0] else transposed(left), right if fits[1] else transposed(right))


def _has_derivative(term: Term) -> bool:
    return term.op == "diff" or any(map(_has_derivative, term.args))


def _outer(left: Term, right: Term) -> Term:
    column, row = oriented(left, (Axis(), None)), oriented(right, SCALAR)
    return Term("times", (column, row), (column.shape[0], row.shape[1]))


def derivative(body: Term, variable: Term, choices: Choices) -> Term:
    """The term's data says where its rows and its columns come from.

    An axis of the variable that is not among them is shifted as a whole, which gives the slope of
    a map that acts entry by entry. An axis of the body that is not among them is averaged over.
    """
    of_body = [(_BODY, at) for at in (0, 1) if body.shape[at]]
    of_variable = [(_VARIABLE, at) for at in (0, 1) if variable.shape[at]]

    def axis(source: tuple[str, int] | None) -> Axis | None:
        return source and (body if source[0] == _BODY else variable).shape[source[1]]

    sources: list[tuple[str, int] | None]
    if not (of_body and of_variable):
        owner = _BODY if of_body else _VARIABLE
        sources = [(owner, 0), (owner, 1)]
    else:
        shared = [a for a in axes_of(body.shape) if a in axes_of(variable.shape)]
        own_body = [s for s in of_body if axis(s).root not in shared]  # type: ignore[union-attr]
        own_variable = [s for s in of_variable if axis(s).root not in shared]  # type: ignore[union-attr]
        is_jacobian = body.rank == variable.rank == 1
        if is_jacobian and not (shared and choices.pick(("entrywise", None), (True, False), 0.5)):
            sources = [*of_body, *of_variable]
            sources = sources[:: choices.pick(("layout", None), (1, -1), 0.5)]
        elif not (own_body or own_variable):
            sources = [(_BODY, 0), (_BODY, 1)]
        elif len(of_body + own_variable) == 2 and choices.pick(("kept", None), (False, True), 0.5):
            sources = [*of_body, *own_variable]
        elif len(own_body + own_variable) <= 2:
            sources = [None, *own_variable, *own_body][-2:]
        else:
            raise Conflict(
                f"{describe(body.shape)} has no derivative by {describe(variable.shape)}"
            )
    sources = [source if axis(source) else None for source in sources]
    return Term("diff", (body, variable), (axis(sources[0]), axis(sources[1])), sources)


def stacked(node: Node, parts: list[Term], along: Axis) -> Term:
    """The items of a list side by side, or the rows of a matrix one under another."""
    dimension = int(node.kind == "list")
    across = next((part.shape[1 - dimension] for part in parts if part.shape[1 - dimension]), None)
    last = node.args[-1]
    if last.kind == "run" and (start := integer(last.args[2])) and start >= len(parts) - 1:
        along = parts[-1].data[0].axis  # the items before the "…" are its first entries
        along.root.first = min(along.root.first, start - len(parts) + 1)
    for part in parts:
        if across and (own := part.shape[1 - dimension]):
            own.unify(across)
    if not any(part.shape[dimension] for part in parts):
        along.length = len(parts)
    shape = (across, along) if dimension else (along, across)
    return Term("stack", tuple(parts), shape, dimension)
