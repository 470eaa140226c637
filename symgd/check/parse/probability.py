"""Probabilities as names: P(y = 1 | x^(i)) is the symbol `P(y=1)` at example i."""

from __future__ import annotations

from symgd.check.printing import latex
from symgd.check.tree import SUB, SUP, Node, index, is_numeric, likeliest


def is_event(inside: Node) -> bool:
    """Whether the brackets after P hold an event or a condition, and not just arguments."""
    is_class = inside.name[:1] == "C" and len(inside.args) == 1 and is_numeric(inside.args[0])
    return inside.kind == "relation" or is_class


def probability(name: Node, inside: Node) -> Node:
    """What is given does not change the name, since authors add and drop it freely."""
    tex = rf"{name.tex}({latex(inside)})"
    if inside.kind == "symbol":  # p(C_1) is P(C = 1)
        inside = Node("relation", inside.with_args(), *inside.args[0].args, name="=")
    signs = inside.name.split()
    outcome, *rest = (_first(arg) for arg in inside.args)
    if signs[0] == "|" and is_numeric(outcome):  # p(1 | x)
        outcome, rest, signs = Node("symbol", name="y"), [outcome], ["="]
    subject = ",".join(sorted(_stems(inside.args[0]))) or outcome.name
    indices = [_example(inside)] if _example(inside) else []
    indices += [at for at in outcome.args[len(indices) :] if at.kind == "index"]
    if signs[0] == "=" and is_numeric(rest[0]):
        subject += "=" + latex(rest[0])
    elif signs[0] == "=":
        subject += "=·"
        indices.append(index(rest[0], SUB))
    given = [latex(value) for sign, value in zip(signs[1:], rest[1:], strict=False) if sign == "="]
    subject += "".join(f"|{value}" for value in given)
    return Node("symbol", *filter(None, indices), name=f"P({subject})", tex=tex)


def _first(node: Node) -> Node:
    node = likeliest(node)
    return _first(node.args[0]) if node.kind == "list" else node


def _stems(node: Node) -> set[str]:
    members = node.args if node.kind == "list" else (node,)
    return {member.name for member in members if member.kind == "symbol"}


def _example(inside: Node) -> Node | None:
    """The index of the example: a superscript, or a subscript on what is given."""
    given = inside.args[-1].walk()
    raised = (node for node in inside.walk() if node.kind == "index" and node.name == SUP)
    lowered = (node for node in given if node.kind == "index" and node.args[0].name in ("i", "n"))
    return next(raised, None) or next(lowered, None)
