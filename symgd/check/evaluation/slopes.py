"""Derivatives, as difference quotients: no rule of calculus is assumed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from symgd.check.evaluation import values
from symgd.check.evaluation.lookup import Lookup, Scope
from symgd.check.evaluation.points import Address
from symgd.check.evaluation.survey import definitions_used
from symgd.check.evaluation.values import STEP, Value, entrywise, is_array, is_vector
from symgd.check.limits import Unreadable
from symgd.check.printing import latex
from symgd.check.tree import Node, free_symbols, head_symbol, likeliest, symbol


class Slopes(Lookup):
    def _diff(self, node: Node, scope: Scope) -> Value:
        body, variable = node.args
        head = head_symbol(body)
        if head and (belief := self.beliefs.get((head.name, variable))):
            return self.value(belief, scope._replace(stacked=self.shapes.is_stacked(belief)))
        if self.beliefs and variable.kind == "list":
            return self.value(Node("list", *(Node("diff", body, v) for v in variable.args)), scope)
        if variable.kind in ("pow", "function") and len(inner := set(variable.symbols())) == 1:
            above, below = (Node("diff", part, *inner) for part in node.args)  # as by σ²
            if variable.names().isdisjoint(self.shapes.definitions):
                return self.value(Node("div", above, below), scope)
        places = self.places(variable, body, scope)
        slope = partial(self._slope, partial(self.value, body), scope)
        slopes = entrywise(slope, places)
        tried = np.ravel(places).sum() if is_array(places) else places
        if self.trace.nudged.isdisjoint(tried):
            self._question_constant(body, variable)
        if not is_array(places) or not is_array(slopes.flat[0]):
            return slopes
        if not (is_vector(places) and is_vector(slopes.flat[0])):
            raise Unreadable("a derivative of or by a matrix is read only for scalars")
        if not body.has("diff", "gradient"):
            self.trace.doubts.append("the derivative of a vector by a vector has no settled layout")
        jacobian = np.vstack([slope.ravel() for slope in slopes.flat])
        return jacobian.T if self.shapes.reading.choose(node, [False, True]) else jacobian

    def _question_constant(self, body: Node, variable: Node) -> None:
        """A derivative is zero because nothing moved. The note may have left a link unsaid."""
        shapes, head = self.shapes, head_symbol(body)
        reason = f"the note does not say how {latex(body)} depends on {latex(variable)}"
        if head and head.name not in shapes.definitions and not shapes.is_given(head.name):
            raise Unreadable(reason)
        if head and (head.name in shapes.definitions or not shapes.note.parameters - {"x"}):
            self.trace.doubts.append(reason)

    def _slope(
        self, function: Callable[[Scope], Value], scope: Scope, places: list[object]
    ) -> Value:
        if len(scope.nudges) > 8:
            raise Unreadable("derivatives are read up to the fourth")
        up, down = (
            function(scope._replace(nudges=(*scope.nudges, *((place, step) for place in places))))
            for step in (STEP, -STEP)
        )
        if values.largest(up) > 10**25:
            raise OverflowError  # too few digits would be left of the difference
        return (up - down) / (2 * STEP)

    def _gradient(self, node: Node, scope: Scope) -> Value:
        body = likeliest(node.args[0])
        is_at_numbers = body.kind == "call" and len(body.symbols()) == 1 and bool(body.args[2:])
        if is_at_numbers and not body.has("list", "matrix"):
            variables = [Node("held", at, name=str(k)) for k, at in enumerate(body.args[1:])]
            body = body.with_args(body.args[0], *variables)  # as in ∇f(1, 2)
        else:
            body, variables = node.args[0], self.variables(body)
        variable = variables[0] if len(variables) == 1 else Node("list", *variables)
        return self.value(Node("diff", body, variable), scope)

    def _prime(self, node: Node, scope: Scope) -> Value:
        order, body = 0, node
        while body.kind == "prime":
            order, body = order + 1, likeliest(body.args[0])
        if body.kind == "call" and len(body.args) == 2:
            if belief := self.beliefs.get((body.args[0].name, node)):
                return self.value(belief, scope)
            argument = Node("held", body.args[1])
            result = body.with_args(body.args[0], argument)
            if body.args[1].kind == "symbol" and body.args[1].name not in self.shapes.definitions:
                argument, result = body.args[1], body
        elif is_array(operand := self.value(body, scope)) and order == 1:
            return operand.T
        elif len(variables := self.variables(body)) == 1:
            argument, result = variables[0], body
        else:
            self.trace.doubts.append("a prime does not say which variable it differentiates by")
            argument, result = Node("list", *variables), body
        for _ in range(order):
            result = Node("diff", result, argument)
        return self.value(result, scope)

    def _held(self, node: Node, scope: Scope) -> Value:
        """The argument of a primed function, marked so that it alone is nudged."""
        return self.value(node.args[0], scope)

    def places(self, variable: Node, body: Node, scope: Scope) -> Value:
        """What to nudge for a derivative: a list of places, or an array of such lists."""
        variable = likeliest(variable)
        head = head_symbol(variable)
        if variable.kind in ("list", "matrix"):
            items = [
                n for row in variable.args for n in (row.args if row.kind == "list" else [row])
            ]
            parts = [self.places(item, body, scope) for item in items]
            return values.column(
                [p for part in parts for p in (part.flat if is_array(part) else [part])]
            )
        if head is None:
            if variable.kind != "held" and is_array(self.value(variable, scope)):
                raise Unreadable("a derivative by a vector expression is not read")
            return [variable]
        given = self._given(head, scope)
        if Address(given.name, (), given.features) in scope.bound:
            return [given]
        if not self._is_defined(given, scope):
            if variable.kind == "call":
                return [variable]
            if given.name in self.shapes.sizes or given.name in scope.indices:
                raise Unreadable(f"{head.tex} is a count, so nothing has a derivative by it")
            return self._grid(given, scope, lambda address: [address])
        definition = self.shapes.definitions[given.name]
        listed = definition.body.args[0] if definition.body.kind == "transpose" else definition.body
        if listed.kind in ("list", "matrix") and given.name in self.shapes.note.parameters | {"θ"}:
            return self.places(listed, body, scope)
        current = self.value(variable, scope)
        if is_array(current):
            if not is_vector(current):
                raise Unreadable("a derivative by a defined matrix is not read")
            by_rows = current.size == len(scope.rows)
            ats = [
                ((at,), ()) if by_rows else ((), (at,))
                for at in (scope.rows if by_rows else self.features)
            ]
            return values.column([[Address(given.name, *at)] for at in ats]).reshape(current.shape)
        rows = [self._given(a, scope).examples for a in variable.args if a.kind == "symbol"]
        examples = given.examples or max(rows, default=())
        if not examples and self.shapes.varies(variable) and not self.shapes.varies(body):
            self.trace.doubts.append(f"{head.tex} has a value for each example, and none is named")
            if self.shapes.reading.choose(("all examples", given.name), [False, True]):
                return [given]
        given = given._replace(examples=examples or (scope.example,) * self.shapes.varies(variable))
        is_spelled_out = given.name not in definitions_used([body], self.shapes.definitions)
        return [definition.body] if is_spelled_out else [given]

    def variables(self, body: Node) -> list[Node]:
        """What ∇ or a prime differentiates by, when it does not say."""
        inner = likeliest(body)
        while inner.kind in ("gradient", "prime"):
            inner = likeliest(inner.args[0])
        used = definitions_used([inner], self.shapes.definitions)
        head = head_symbol(inner)
        named = inner.args[1:] if inner.kind == "call" else ()
        if head and head.name in used and not (named and all(n.kind == "symbol" for n in named)):
            if named:
                raise Unreadable("a gradient is read only at the function's own variables")
            named = used[head.name].formals
        fitted = self.shapes.note.parameters
        listed = [n for n in named if n.kind == "symbol" and (n.name in fitted or n.name in used)]
        if named and all(n.kind == "symbol" for n in named):
            is_loss = any(not self.shapes.is_data(n.name) for n in listed)
            return listed if is_loss else list(named)
        trees = [inner, *(definition.body for definition in used.values())]
        names = [s.name for tree in trees for s in free_symbols(tree) if s.name not in used]
        names = [name for name in dict.fromkeys(names) if name not in self.shapes.sizes]
        chosen = [n for n in names if n in fitted] or [n for n in names if n == "x"] or names
        if not chosen:
            return [symbol("x")]
        if len(chosen) > 1:
            orders = [chosen, chosen[::-1], sorted(chosen), *([name] for name in chosen)]
            chosen = self.shapes.reading.choose(("variables", body), orders)
        return [Node("symbol", name=name, tex=name) for name in chosen]
