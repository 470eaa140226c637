"""Write each notation for a derivative (f′, ∇f, dW) as that of one thing by another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from symgd.check import notation
from symgd.check.limits import Unreadable
from symgd.check.printing import latex
from symgd.check.scope.definitions import (
    Definition,
    is_loss_name,
)
from symgd.check.scope.lookup import Lookup, undefined
from symgd.check.scope.program import SHIFT
from symgd.check.tree import (
    AFTER_BRACKETS,
    LAYER,
    OBJECTIVE,
    PARAMETER,
    Node,
    head_symbol,
    likeliest,
    symbol,
    total,
)

SIGMOID = symbol("σ")


class Resolving(Protocol):
    def resolve(self, node: Node) -> Node: ...
    def readings(self, readings: Sequence[Node]) -> Node: ...
    def losses(self, variable: Node | None) -> list[Definition]: ...


class Derivatives:
    def __init__(self, resolver: Resolving, lookup: Lookup):
        self.resolver, self.lookup, self.program = resolver, lookup, lookup.program
        self.scope, self.facts, self.choices = lookup.scope, lookup.facts, lookup.choices
        self.resolve = resolver.resolve
        self._shifts = 0

    def prime(self, node: Node) -> Node:
        order, body = 0, node
        while (body := likeliest(body)).kind == "prime":
            order, body = order + 1, body.args[0]
        found = self.scope.candidates(body) if body.kind == "symbol" else []
        if found and found[0].formals:
            body = Node("call", body, *found[0].formals)
        if body.kind == "call" and len(body.args) > 2 and order == 1:
            return self.gradient(body)
        readings = []
        if body.kind in ("call", "function") and len(body.args) == 1 + (body.kind == "call"):
            shift = self._new_shift()
            argument = body.args[-1]
            shifted = body.with_args(*body.args[:-1], total(argument, shift))
            readings.append(_repeated(shifted, shift, order))
            if argument.kind == "symbol":
                is_gradient = argument.name in notation.WEIGHTS
                readings.insert(0 if is_gradient else 1, _repeated(body, argument, order))
        written = (other.args[1] for other in self.lookup.claimed if other.kind == "diff")
        variables = [variable for variable in written if not variable.has("prime")][:1]
        if not readings:
            plain = [part for part in self._inputs(body) if self.facts.is_parameter(part.name)]
            variables += plain or self._inputs(body)[-2:]
        elif node.name == AFTER_BRACKETS and not variables and len(self._inputs(body)) == 1:
            readings.insert(0, _repeated(body, self._inputs(body)[0], order))
        elif node.name != AFTER_BRACKETS and body.args[-1].name[:1] not in notation.FEATURES:
            variables = []  # h′(x) may be the slope by the weights, but σ′(z) is not
        readings += [_repeated(body, variable, order) for variable in variables]
        if not readings:
            raise Unreadable(f"cannot tell what {latex(node)} is differentiated by")
        if len(variables) > 1 or body in variables:
            self.program.guesses.append(f"{latex(node)} does not say what it is differentiated by")
        return self.resolver.readings(readings)

    def _inputs(self, body: Node) -> list[Node]:
        leaves = self.program.leaves(self.resolve(body)) - notation.COUNTS
        return [symbol(name) for name in sorted(leaves)]

    def _new_shift(self) -> Node:
        self._shifts += 1
        return symbol(f"{SHIFT}{self._shifts}")

    def gradient(self, body: Node) -> Node:
        inner = likeliest(body)
        while inner.kind == "gradient":
            inner = likeliest(inner.args[0])
        if inner == OBJECTIVE:
            body = body.replace(inner, inner := self._objective(OBJECTIVE, None))
        arguments = list(inner.args[1:]) if inner.kind == "call" else []
        if arguments and not any(argument.has("symbol") for argument in arguments):
            shifts = [self._new_shift() for _ in arguments]
            moved = inner.with_args(inner.args[0], *map(total, arguments, shifts))
            return self.resolve(_stacked([Node("diff", moved, shift) for shift in shifts]))
        if inner.kind == "symbol" and (found := self.scope.candidates(inner)):
            arguments = list(found[0].formals)
        variables = [a for a in arguments if self.lookup.is_variable(a)] or arguments
        if not variables or any(variable.kind != "symbol" for variable in variables):
            variables = self._parameters_of(inner)
        slopes = [Node("diff", body, variable) for variable in variables]
        return self.resolver.readings([_stacked(slopes), *slopes[:3]])

    def _parameters_of(self, body: Node) -> list[Node]:
        inputs = self._inputs(body)
        claimed = [
            likeliest(node) for node in self.lookup.claimed[:1] if self.lookup.is_variable(node)
        ]
        variables = [part for part in inputs if self.lookup.is_variable(part)] or claimed
        variables = variables or [part for part in inputs if part.name == "x"]
        if not variables:
            raise Unreadable(f"say what the gradient of {latex(body)} is taken by, as in ∇_w")
        return sorted(variables, key=lambda variable: variable.name == "b")

    def derivative(self, body: Node, variable: Node) -> Node:
        variable = likeliest(variable)
        if body == SIGMOID and not any(not d.formals for d in self.scope.candidates(body)):
            body = Node("call", body, variable)
        if variable.name == PARAMETER:  # the k of ∂_k is an index, unless it is an input itself
            letter = variable.args[0].args[0]
            is_input = letter in self._inputs(body)
            variable = (
                letter if is_input else self._parameters_of(body)[0].with_args(*variable.args)
            )
        variable = self._in_the_layer(variable)
        found = self.scope.candidates(variable) if variable.kind == "symbol" else []
        if found and found[0].body.kind in ("list", "matrix") and not variable.args:
            parts = found[0].body.symbols()
            is_used_whole = variable.name in self.program.reaches(self.resolve(body))
            is_listed = not found[0].body.has("run") and variable.name not in found[0].body.names()
            if is_listed and not is_used_whole:
                return self.resolve(_stacked([Node("diff", body, part) for part in parts]))
        if not head_symbol(variable) and variable in body.walk():
            shift = self._new_shift()
            return Node("diff", self.resolve(body.replace(variable, total(variable, shift))), shift)
        resolved = self.resolve(variable)
        head = head_symbol(body)
        is_objective = head and (
            is_loss_name(head.name) or (head.name == "f" and "x" not in body.names())
        )
        is_prime = variable.name.startswith(SHIFT)  # f′(z) is about f itself
        if head and is_objective and not (is_prime or self.lookup.is_known(head)):
            body = self._objective(head, resolved)
        return Node("diff", self.resolve(body), resolved)

    def _in_the_layer(self, variable: Node) -> Node:
        """The a of ∇_a C is that of the one layer that the claim is about."""
        layers = {node for node in self.lookup.claimed if node.name == LAYER}
        if variable.kind != "symbol" or variable.args or len(layers) != 1:
            return variable
        layered = variable.with_args(*layers)
        is_meant = self.scope.is_defined(layered) and not self.scope.is_defined(variable)
        return layered if is_meant else variable

    def _objective(self, name: Node, variable: Node | None) -> Node:
        """The loss that an undefined name, or no name at all, refers to."""
        losses = [loss for loss in self.resolver.losses(variable) if loss not in self.lookup.open][
            :2
        ]
        if not losses:
            return name
        loss = self.choices.pick(("stand-in", name.name), [*losses, None], 0.5)
        if loss is None:
            return name
        is_respelt = name.name.rstrip(notation.CURLY) == loss.name.rstrip(notation.CURLY)
        is_other = name != OBJECTIVE and not is_respelt
        is_described = is_other and name.name in self.facts.introduced
        if is_described and loss.name in self.facts.differentiated | self.facts.introduced:
            self.program.doubts.append(f"{latex(name)} is only named. Give its formula")
        if is_described or (is_other and losses[1:]):
            # No repair confirms this, since losses differ by just a sign or a factor.
            self.program.guesses.append(undefined(name, loss))
        return loss.symbol.with_args(*(name.args or loss.symbol.args))

    def shorthand(self, node: Node) -> Node:
        """dW is either ∂L/∂W, as in code, or a differential."""
        shorthands = [other.args[0] for other in self.lookup.claimed if other.kind == "d"]
        is_traced = any(other.name == "tr" for other in self.lookup.claimed)
        has_loss = any(is_loss_name(other.name) for other in shorthands)
        options = (
            ("differential", "gradient") if is_traced or has_loss else ("gradient", "differential")
        )
        if self.choices.pick(("d", None), options, 0.5) == "gradient":
            return self.derivative(OBJECTIVE, node.args[0])
        return node.with_args(self.resolve(node.args[0]))


def _repeated(body: Node, variable: Node, order: int) -> Node:
    for _ in range(order):
        body = Node("diff", body, variable)
    return body


def _stacked(entries: list[Node]) -> Node:
    if len(entries) == 1:
        return entries[0]
    return Node("matrix", *(Node("list", entry) for entry in entries))
