"""The shapes of powers, norms and named functions."""

from __future__ import annotations

from symgd.check.choices import Choices, Conflict
from symgd.check.limits import Unreadable
from symgd.check.shapes.algebra import entrywise, matmul, oriented, total_of, transposed
from symgd.check.shapes.terms import SCALAR, Axis, Term, axes_of, describe, is_same
from symgd.check.tree import ONE, TWO, Node, negated

_ARGUMENTS = {"max": (2, 99), "min": (2, 99), "clip": (3, 3)}  # fewest and most; otherwise one


def power(node: Node, terms: list[Term], choices: Choices) -> Term:
    base, exponent = terms[0], node.args[1]
    if base.rank == 2 and exponent == negated(ONE):
        return Term("function", (_square(base),), base.shape, "inv")
    result = entrywise("pow", terms, choices)
    if base.rank == 1 and exponent == TWO and choices.pick(("square", node), (False, True), 0.5):
        return total_of(result)
    if base.rank == 2 and exponent == TWO and is_same(*base.shape):
        return matmul(base, base) if choices.pick(("square", node), (True, False)) else result
    return result


def norm(node: Node, inside: Term, choices: Choices) -> Term:
    if node.name not in ("", "1", "2", "F"):
        raise Unreadable(f"symgd reads the norms 1, 2 and F, and not {node.name}")
    if node.name == "1":
        return total_of(Term("function", (inside,), inside.shape, "abs"))
    return Term("function", (total_of(entrywise("times", [inside, inside], choices)),), data="sqrt")


def apply_function(node: Node, terms: list[Term], choices: Choices) -> Term:
    name, first = node.name, terms[0]
    fewest, most = _ARGUMENTS.get(name, (1, 1))
    if not fewest <= len(terms) <= most:
        raise Unreadable(f"{name} cannot take {len(terms)} argument{'s' * (len(terms) > 1)}")
    if name == "abs" and first.rank == 2 and choices.pick(("bars", node), (True, False)):
        name = "det"
    elif name == "abs" and first.rank == 1 and choices.pick(("bars", node), (False, True), 0.5):
        return norm(Node("norm"), first, choices)
    if name in ("tr", "det", "inv") and not first.rank:
        return Term("function", (first,), data="inv") if name == "inv" else first
    match name:
        case "tr" | "det":
            return Term("function", (_square(first),), SCALAR, name)
        case "inv":
            return Term("function", (_square(first),), first.shape, name)
        case "pinv":
            return Term("function", (first,), transposed(first).shape, name)
        case "diag":
            return _diagonal(first)
        case "softmax":
            return _softmax(first, choices)
    return entrywise("function", terms, choices, name)


def _square(matrix: Term) -> Term:
    if matrix.rank < 2:
        raise Conflict(f"{describe(matrix.shape)} is not a square matrix")
    rows, columns = axes_of(matrix.shape)
    rows.unify(columns)
    return matrix


def _diagonal(inside: Term) -> Term:
    if not inside.rank:
        raise Conflict("diag needs a vector or a matrix")
    axis = axes_of(_square(inside).shape if inside.rank == 2 else inside.shape)[0]
    identity = Term("identity", shape=(axis, axis))
    if inside.rank == 1:
        return Term("times", (oriented(inside, (Axis(), None)), identity), identity.shape)
    return Term("total", (Term("times", (inside, identity), inside.shape),), (axis, None))


def _softmax(inside: Term, choices: Choices) -> Term:
    if not inside.rank:
        raise Conflict("softmax needs a vector")
    if inside.rank == 1:
        return Term("softmax", (inside,), inside.shape, 0 if inside.shape[0] else 1)
    rows, columns = axes_of(inside.shape)
    is_down = columns.is_example or (rows.of_parameter and not columns.of_parameter)
    dimension = choices.pick(("softmax", None), (0, 1) if is_down else (1, 0))
    return Term("softmax", (inside,), inside.shape, dimension)
