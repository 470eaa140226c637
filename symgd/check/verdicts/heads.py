"""Tell from its form alone which names a chain defines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from symgd.check import notation
from symgd.check.parse.layout import Chain, Side
from symgd.check.scope.definitions import Definition, is_loss_name, is_plain
from symgd.check.tree import (
    DERIVATIVES,
    UNREADABLE,
    Node,
    function,
    head_symbol,
    is_numeric,
    likeliest,
    negated,
    symbol,
)


def definitions_in(chain: Chain) -> list[Definition]:
    """What a chain would define, if none of its names had a definition yet."""
    sides = [side for side in chain.sides if side.relation in ("", "=", ":=")]
    trees = [likeliest(side.tree) for side in sides]
    if len(sides) < 2 or any(tree.has("optimum") for tree in trees):
        return []
    found = []
    for at, tree in enumerate(trees):
        head, undo = _as_head(tree)
        values = [side.tree for side in sides[at + 1 :]] or [sides[at - 1].tree]
        usable = [v for v in values if v.kind != UNREADABLE and v.name not in notation.TARGETS]
        value = next((v for v in usable if not is_named_loss(v)), (usable or values)[0])
        is_leading = all(_as_head(earlier)[0] for earlier in trees[:at])
        is_trailing = at == len(trees) - 1 and at > 0
        if is_trailing and head is not tree and is_plain(trees[0]):
            continue  # L = -log a says what L is, and not what a is
        if head is None or is_numeric(value) or not (is_leading or is_trailing):
            continue
        called = {node.args[0].name for node in value.walk() if node.kind == "call"}
        if is_numeric(chain.sides[-1].tree) and value.names() <= called:
            continue  # a = σ(0.5) ≈ 0.62 is a value, and no definition
        is_activation = head.kind == "call" and head.args[0].name in notation.ACTIVATIONS | {"σ"}
        if is_activation and is_trailing and likeliest(value).kind == "symbol":
            continue  # a = f(z) says what a is, and not what f is
        written = None
        if head.kind == "call" and not is_plain(head):
            written = undo(value)
            head, value = _abstracted(head, value)
        if head is not None:
            side = sides[min(at + 1, len(sides) - 1)]
            place = side.line, side.cell, chain.section
            found.append(Definition(head, undo(value), *place, written=written))
    return found


def without_optimum(chain: Chain) -> Chain:
    """min J(w) = Σ … says what J is, with or without a second min."""
    head = likeliest(chain.head)
    if head.kind != "optimum" or head.name not in ("min", "max") or not chain.sides[1:]:
        return chain
    trees = [likeliest(side.tree) for side in chain.sides]
    bodies = [t.args[0] if (t.kind, t.name) == ("optimum", head.name) else t for t in trees]
    name = head_symbol(bodies[0])
    if not (name and is_loss_name(name.name) and bodies[1].has("sum", "norm", "transpose")):
        return chain
    if any(body.has("optimum") for body in bodies):
        return chain
    return replace(
        chain, sides=[replace(s, tree=b) for s, b in zip(chain.sides, bodies, strict=True)]
    )


def _as_head(tree: Node) -> tuple[Node | None, Callable[[Node], Node]]:
    """The name that a side defines, as L in log L = …, and how to solve for it."""
    if tree.kind in ("symbol", "call"):
        return tree, lambda value: value
    if tree.kind in ("neg", "transpose") or (tree.kind, tree.name) == ("function", "log"):
        head, undo = _as_head(likeliest(tree.args[0]))
        if tree.kind == "function":
            return head, lambda value: undo(function("exp", value))
        return head, lambda value: undo(
            negated(value) if tree.kind == "neg" else Node("transpose", value)
        )
    if tree.kind == "entry" and (inner := tree.args[0]).kind == "call":
        name = inner.args[0].with_args(*inner.args[0].args, *tree.args[1:])
        return inner.with_args(name, *inner.args[1:]), lambda value: value
    return None, lambda value: value


def _abstracted(call: Node, value: Node) -> tuple[Node | None, Node]:
    """g(θᵀx) = 1/(1 + exp(-θᵀx)) defines g, and L(h(x), y) = (h(x) - y)² defines L."""
    argument = next(arg for arg in call.args if not is_plain(call.with_args(arg)))
    formal = symbol("the argument")
    head = call.with_args(*(formal if arg is argument else arg for arg in call.args))
    body = value.replace(argument, formal)
    if not is_plain(head) or body == value or body.names() - head.names():
        return None, value
    return head, body


def spells_out(chain: Chain) -> bool:
    """Whether a formula only lists the entries of a vector, or the rows of the data."""
    head, value = likeliest(chain.head), likeliest(chain.sides[1].tree)
    head = head.args[0] if head.kind == "transpose" else head
    value = likeliest(value.args[0]) if value.kind == "transpose" else value
    if head.kind != "symbol" or (
        chain.sides[2:] and chain.sides[2].relation != "∈" and chain.sides[2].tree.has("add")
    ):
        return False
    is_input = head.name[0] in notation.FEATURES | notation.TARGETS | notation.WEIGHTS | {"D", "S"}
    if value.kind == UNREADABLE:
        return (
            is_input
            and chain.sides[1].relation != ":="
            and (head.name[0] not in notation.WEIGHTS or "…" in value.name)
        )
    is_run = value.kind == "mul" and value.args[-1].tex == "…"  # [w_1 w_2 … w_n]
    if (
        not (value.kind in ("list", "matrix") or is_run)
        or is_numeric(value)
        or value.has(*DERIVATIVES, "sum", "function")
    ):
        return False
    entries = [use for use in value.symbols() if use.args]
    in_indices = {use for entry in entries for at in entry.args for use in at.symbols()}
    in_indices.update(use for n in value.walk() if n.kind == "run" for use in n.args[3].symbols())
    names = {entry.name.lower() for entry in entries if entry not in in_indices}
    is_own = names == {head.name.lower()}
    is_padded = any(row.args[0].name == "0" for row in value.walk() if row.kind == "list")
    return (
        (is_own or head.name[0] in notation.FEATURES | {"D"})
        and not is_padded
        and not value.has("pow")
    )


def is_named_loss(value: Node) -> bool:
    """The MSE(y, Xw) of Q = MSE(y, Xw) = ‖y - Xw‖² is one more name, and not the formula."""
    name = head_symbol(value)
    return name is not None and is_loss_name(name.name) and not is_plain(value)


def only_applies_sigmoid(definition: Definition) -> bool:
    """σ(z) = 1/(1 + exp(-wx)) has no z on the right, so it cannot say what σ is."""
    formals = {formal.name for formal in definition.formals}
    is_sigmoid = definition.name == "σ" and definition.body.has("function") and len(formals) == 1
    return is_sigmoid and formals.isdisjoint(definition.body.names())


def is_head_of(definition: Definition, side: Side) -> bool:
    head = _as_head(likeliest(side.tree))[0]
    return (
        head is not None
        and head_symbol(head) == definition.symbol
        and (head == definition.head or not is_plain(head))
    )
