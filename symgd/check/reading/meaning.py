"""From how a formula looks to what it means: calls, indices, transposes and derivatives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from symgd.check import notation
from symgd.check.limits import Unreadable
from symgd.check.reading.ellipsis import DOTS, fill_dots
from symgd.check.reading.layout import UNREADABLE
from symgd.check.reading.scope import Operand, Prefix, Unit, add_terms, multiply
from symgd.check.reading.scripts import Scripts, function
from symgd.check.reading.vocabulary import derivative_parts, factors, is_mark, plain_names, unwind
from symgd.check.tree import (
    BINDERS,
    OMITTED,
    ONE,
    TWO,
    Node,
    either,
    integer,
    number,
    product,
    symbol,
)

_NEVER_CALLED = notation.WEIGHTS | notation.POSITIVE - {"σ"}
OBJECTIVE = symbol("the loss")  # what "dw" differentiates
PARAMETER = "the parameter"  # what ∂_j differentiates by


class Reader(Scripts):
    def read(self, look: Node) -> Node:
        """The meaning of a side, or a node that says why it has none."""
        try:
            meaning = look if look.kind == UNREADABLE else self._read(look)
            for node in meaning.walk():
                positions = (
                    node.args if node.kind == "index" else node.args[2:] * (node.kind in BINDERS)
                )
                if any(position.has("index") for position in positions):
                    raise Unreadable("an index or a bound has an index of its own")
            return meaning
        except Unreadable as reason:
            return Node(UNREADABLE, name=str(reason))
        except RecursionError:
            return Node(UNREADABLE, name="the formula is too deeply nested")

    def _read(self, look: Node) -> Node:
        if look.kind == "items":
            return Node("list", *fill_dots([self._read(item) for item in look.args], "run"))
        if look.kind == "relation":
            return Node("relation", *map(self._read, look.args), name=look.name)
        terms = []
        for term in look.args if look.kind == "terms" else (look,):
            negative = term.kind == "term" and term.name.count("-") % 2 == 1
            body = term.args[0] if term.kind == "term" else term
            terms.append((negative, list(self._units(factors(body)))))
        if isinstance(last := terms[-1][1][-1], Prefix) and last.kind == "derivative":
            terms[-1][1].append(Operand(OBJECTIVE))  # ∇_w on its own
        return add_terms(terms)

    def _units(self, looks: Sequence[Node]) -> Iterator[Unit]:
        pending = _with_slashed_derivatives(list(looks))[::-1]
        while pending:
            look = pending.pop()
            base, scripts = unwind(look)
            if base.kind == "times":
                yield base.name
            elif base.kind == "signed":
                if base.name == "-":
                    yield Operand(Node("neg", ONE))
                pending.append(base.args[0])
            elif base.kind == "operator":
                yield self._operator(base.name, scripts)
            elif base.kind == "function":
                yield self._function(base.name, scripts, pending)
            elif base.kind == "name":
                yield self._named(base, scripts, pending)
            elif (parts := derivative_parts(base)) and not parts[0][1:]:
                yield Prefix("derivative", partial(_differentiate, self._variables(*parts)))
            else:
                node = self._scripted(self._atom(base), scripts)
                yield Operand(node, bare=base.kind in ("number", "fraction"))

    def _atom(self, look: Node) -> Node:
        if parts := derivative_parts(look):
            body = multiply(list(self._units(parts[0][1:])))
            return _differentiate(self._variables(*parts), body)
        match look.kind:
            case "number":
                return number(look.name)
            case "dots":
                return DOTS
            case "fraction":
                return self._fraction(*look.args)
            case "group":
                inside = self._read(look.args[0])
                if inside.kind == "relation" and look.name == "[" and "=" not in inside.name:
                    return _indicator(inside)
                if look.name != "⟨":
                    return inside
                if inside.kind == "list" and len(inside.args) == 2:
                    return product(Node("transpose", inside.args[0]), inside.args[1])
                return function("mean", inside)
            case "bars":
                inside = self._read(look.args[0])
                return Node("norm", inside) if look.name == "‖" else function("abs", inside)
            case "matrix":
                rows = [self._read(Node("items", *row.args)) for row in _filled_rows(look)]
                return Node("matrix", *fill_dots(rows, "run"))
            case "cases":
                parts_ = [(*map(self._read, case.args), OMITTED)[:2] for case in look.args]
                return Node("cases", *(part for case in parts_ for part in case))
        raise Unreadable(f"cannot read '{look.name}' here")

    def _fraction(self, above: Node, below: Node) -> Node:
        if above.kind == "terms" and len(above.args) == 1 and above.args[0].name == "-":
            inner = Node("fraction", above.args[0].args[0], below)
            if derivative_parts(inner):
                return Node("neg", self._atom(inner))
        return Node("div", self._read(above), self._read(below))

    def _variables(self, above: Sequence[Node], below: Sequence[Node]) -> list[Node]:
        groups: list[list[Node]] = []
        for look in below:
            if is_mark(look) and not (groups and not groups[-1]):
                groups.append([])
            else:
                groups[-1].append(look)
        variables = [multiply(list(self._units(group))) for group in groups]
        if above[0].kind == "sup" and len(variables) == 1:
            order = integer(self._read(above[0].args[1])) or 0
            if not 0 < order <= 4:
                raise Unreadable("derivatives are read up to the fourth")
            variables = [
                variables[0].args[0] if variables[0].kind == "pow" else variables[0]
            ] * order
        return [node.args[0] if node.kind == "transpose" else node for node in variables]

    def _operator(self, name: str, scripts: list[Node]) -> Prefix:
        lower, upper = (
            next((script.args[1] for script in scripts if script.kind == kind), None)
            for kind in ("sub", "sup")
        )
        below = self._read(lower) if lower else OMITTED
        above = self._read(upper) if upper else OMITTED
        if name in ("sum", "prod"):
            index, first, last = _range(below, above)
            binder = partial(_bind, name, Node("index", index), first, last)
            return Prefix("sum", binder, index.name)
        if above not in (OMITTED, TWO) or (name == "∂" and below == OMITTED):
            raise Unreadable(f"cannot tell what {name} differentiates by")
        if below.name in self.known.subscripts & set("ijk") or below.kind == "number":
            below = symbol(PARAMETER, Node("index", below, name="sub"))
        return Prefix("derivative", partial(_differentiate, [below] * (2 if above == TWO else 1)))

    def _function(self, name: str, scripts: list[Node], pending: list[Node]) -> Unit:
        subscript = next((script.args[1] for script in scripts if script.kind == "sub"), None)
        scripts = [script for script in scripts if script.kind != "sub"]
        group, outer = unwind(pending[-1]) if pending else (OMITTED, [])
        is_list = group.kind == "group" and group.args[0].kind == "items"
        if name.startswith("arg") or (name in ("min", "max") and not is_list):
            return Prefix("sum", lambda body: Node("optimum", body, name=name))
        if (
            name in ("sin", "cos", "tan")
            and scripts
            and self._read(scripts[0].args[-1]) == Node("neg", ONE)
        ):
            name, scripts = "arc" + name, scripts[1:]

        def apply(argument: Node) -> Node:
            node = function(name, argument)
            if name == "log" and subscript and subscript.name != "e":
                node = Node("div", node, function("log", self._read(subscript)))
            return self._scripted(node, scripts)

        if group.kind != "group":
            return Prefix("function", apply)
        pending.pop()
        argument = self._atom(group)
        readings = [self._scripted(apply(argument), outer)]
        if outer and outer[0].kind == "sup" and name not in ("sqrt", "mean"):
            readings.append(apply(self._scripted(argument, outer)))
        return Operand(either(*readings))

    def _named(self, base: Node, scripts: list[Node], pending: list[Node]) -> Unit:
        following = unwind(pending[-1])[0] if pending else OMITTED
        if base.name == "arg" and following.kind == "function":
            pending.pop()
            return Prefix("sum", lambda body: Node("optimum", body, name="arg" + following.name))
        if base.name in ("𝟙", "I"):
            tested = scripts[0].args[-1] if scripts else following
            while tested.kind == "group":
                tested = tested.args[0]
            if tested.kind == "relation":
                del pending[len(pending) - (not scripts) :]
                return Operand(_indicator(self._read(tested)))
        if not scripts and following.kind == "name":
            if base.name == "d" and following.name in self.known.shorthands:
                return Operand(Node("diff", OBJECTIVE, self._read(pending.pop())))
            if base.name == "Δ":
                step = self._read(pending.pop())
                return Operand(Node(step.kind, *step.args, name="Δ" + step.name), bare=True)
        node, by, outer = self._symbol(base, scripts)
        if node.name.lower() in ("grad", "gradient") and not scripts and following == OMITTED:
            return Operand(Node("gradient", OBJECTIVE))
        if by and base.name not in self.known.functions:
            return Operand(_differentiate(by, OBJECTIVE))
        readings = []
        for is_call in self._call_readings(node, following, outer):
            group_scripts = unwind(pending[-1])[1] if following.kind == "group" else []
            if is_call:
                call = Node("call", node, *_arguments(self._atom(following)))
                meaning = self._scripted(_differentiate(by, call), outer, is_function=True)
                readings.append(self._scripted(meaning, group_scripts))
            else:
                meaning = self._scripted(_differentiate(by, node), outer)
                if not readings:
                    return Operand(meaning, bare=True)
                readings.append(product(meaning, self._read(pending[-1])))
        pending.pop()
        return Operand(either(*readings), bare=True)

    def _call_readings(self, node: Node, group: Node, outer: list[Node]) -> tuple[bool, ...]:
        """Whether a name before brackets is a call; a call and a product if it may be either."""
        if (
            group.kind != "group"
            or group.name == "⟨"
            or node.name in _NEVER_CALLED - self.known.functions.keys()
        ):
            return (False,)
        name = node.name.split("_")[0]
        if group.args[0].kind == "terms" and _stands_alone(name, group.args[0]):
            return (False,)  # h(1 - h)
        if name in self.known.functions or (
            group.args[0].kind in ("items", "relation") and group.name == "("
        ):
            return (True,)
        names = plain_names(group)
        if name in self.known.defined:
            return (True, False) if names and name not in notation.FEATURES else (False,)
        if name == "Φ" and outer and not names:
            return (False,)  # Φᵀ(Φw - t)
        if name in notation.FUNCTION_LETTERS or name in ("Φ", "y" + notation.HAT):
            return (True,) if names or name[-1] != notation.HAT else (False,)
        is_quantity = name in self.known.variables | notation.COUNTS | notation.FEATURES
        is_word = name.isalpha() and len(name) > 1
        is_known = is_quantity or (name[0] in notation.TARGETS | notation.WEIGHTS and not is_word)
        return (not (is_known or node.args or outer) and bool(is_word or names),)


def _indicator(condition: Node) -> Node:
    return Node("cases", ONE, condition, number(0), OMITTED)


def _arguments(node: Node) -> list[Node]:
    if node == Node("pow", symbol("σ"), TWO):
        return [node.args[0]]  # a function of σ² is one of σ
    if node.kind != "list":
        return [node]
    return [argument for item in node.args for argument in _arguments(item)]


def _differentiate(variables: list[Node], body: Node) -> Node:
    first = body.args[0] if body.kind == "mul" and len(body.args) == 2 else body
    if variables == [OMITTED] and first.kind == "symbol" and first.name in notation.WEIGHTS:
        if first is body:  # ∇w is the gradient of the loss
            return Node("diff", OBJECTIVE, first)
        if body.args[1].kind == "call":  # ∇θ J(θ) has lost its underscore
            return Node("diff", body.args[1], first)
    for variable in variables:
        body = Node("gradient", body) if variable == OMITTED else Node("diff", body, variable)
    return body


def _bind(kind: str, index: Node, first: Node, last: Node, body: Node) -> Node:
    return Node(kind, body, index, first, last)


def _range(below: Node, above: Node) -> tuple[Node, Node, Node]:
    """The index and the bounds of a sum."""
    if below.kind == "relation" and below.name == "∈":
        index, members = below.args
        return (index if index.kind == "symbol" else OMITTED), ONE, members
    if below.kind == "relation" and below.name == "=":
        last = above.args[1] if above.kind == "relation" else above
        return below.args[0], below.args[1], last
    if below.kind == "number":
        return OMITTED, below, above
    if below == OMITTED or (below.kind == "symbol" and below.name not in ("m", "N", "x")):
        return below, OMITTED, above
    if below.kind == "symbol":
        return OMITTED, OMITTED, below if below.name != "x" else above
    raise Unreadable("cannot read the range of a sum")


def _stands_alone(name: str, look: Node) -> bool:
    terms = (term.args[0] if term.kind == "term" else term for term in look.args)
    return any(unwind(term)[0].name == name for term in terms)


def _filled_rows(matrix: Node) -> Iterator[Node]:
    """The rows of a matrix, with a row of dots as a single cell."""
    for row in matrix.args:
        is_dots = all(cell.kind == "dots" for cell in row.args)
        yield row.with_args(row.args[0]) if is_dots else row


def _with_slashed_derivatives(looks: list[Node]) -> list[Node]:
    """Make a fraction of ∂J/∂w and d/dx."""
    for at, look in enumerate(looks[:-2]):
        if look.kind == "times" and look.name == "/" and is_mark(looks[at + 1]):
            start = next((k for k in range(at - 1, -1, -1) if is_mark(looks[k])), None)
            if start is not None:
                above = Node("product", *looks[start:at])
                fraction = Node("fraction", above, Node("product", *looks[at + 1 : at + 3]))
                return [*looks[:start], fraction, *_with_slashed_derivatives(looks[at + 3 :])]
    return looks
