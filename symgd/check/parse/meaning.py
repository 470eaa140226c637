"""From how a formula looks to what it means: calls, indices, transposes and derivatives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from symgd.check import limits, notation
from symgd.check.limits import MAX_ORDER, Unreadable
from symgd.check.parse.ellipsis import DOTS, fill_dots
from symgd.check.parse.layout import Chain
from symgd.check.parse.probability import is_event, probability
from symgd.check.parse.reach import Operand, Prefix, Unit, add_terms, multiply
from symgd.check.parse.scripts import Scripts
from symgd.check.parse.vocabulary import (
    Vocabulary,
    derivative_parts,
    factors,
    is_mark,
    plain_names,
    unwind,
)
from symgd.check.tree import (
    OBJECTIVE,
    OMITTED,
    ONE,
    PARAMETER,
    TWO,
    UNREADABLE,
    ZERO,
    Node,
    either,
    function,
    index,
    index_letters,
    integer,
    layer_of,
    likeliest,
    number,
    product,
    summed,
    symbol,
)

HALF_DERIVATIVE = "a derivative has ∂ below its bar, and none above"
_COEFFICIENTS = set("acdk")  # a(x) is a product, unless the page defines a function a
_CALLED_AT_NUMBERS = notation.PROBABILITIES - {"q"} | set("JLℓ")
_NEVER_CALLED = notation.WEIGHTS | notation.CONSTANTS - {"σ"}


def read_meanings(chains: list[Chain]) -> None:
    """Replace the look of every side by its meaning."""
    reader = Reader(Vocabulary())
    for _, group in groupby(chains, key=lambda chain: chain.section):
        section = list(group)
        reader.known.learn(section)
        for side in (side for chain in section for side in chain.sides):
            side.tree = reader.read(side.tree)


class Reader:
    def __init__(self, known: Vocabulary):
        self.known = known
        self.scripts = Scripts(known, self._read)

    def read(self, look: Node) -> Node:
        """The meaning of a side, or a node that says why it has none."""
        try:
            if look.kind == "either":
                readings = [self.read(reading) for reading in look.args]
                readable = [reading for reading in readings if reading.kind != UNREADABLE]
                if look.name and readable:
                    return look.with_args(*readable)
                return either(*readable or readings[:1])
            return look if look.kind == UNREADABLE else self._read(look)
        except Unreadable as reason:
            return Node(UNREADABLE, name=str(reason))
        except RecursionError:
            return Node(UNREADABLE, name="the formula is too deeply nested")
        except limits.SURVIVED:
            return Node(UNREADABLE, name="symgd cannot follow this formula. Split it up")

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
        pending = _with_slashed_derivatives(_with_point_inside(list(looks)))[::-1]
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
            elif (
                base.kind == "function"
                and base.name in ("logit", "mean", "sigmoid")
                and not pending
            ):
                yield Operand(symbol(base.name))  # a quantity of that name
            elif base.kind == "function":
                yield self._function(base.name, scripts, pending)
            elif base.name == "1" and (indicator := self._indicator(scripts, pending)):
                yield Operand(indicator)
            elif base.kind == "name":
                yield self._named(base, scripts, pending)
            elif (parts := derivative_parts(base)) and not parts[0][1:]:
                yield Prefix("derivative", partial(_differentiate, self._variables(*parts)))
            else:
                node = self.scripts.on_value(self._atom(base), scripts)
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
                if inside.kind == "relation" and look.name == "[":
                    return _iverson(inside)
                if look.name != "⟨":
                    return inside
                if inside.kind == "list" and len(inside.args) == 2:
                    return product(Node("transpose", inside.args[0]), inside.args[1])
                return summed(inside, name="mean")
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
        marks = [node for part in (above, below) for node in part.walk() if node.name == "∂"]
        if len(marks) == 1 and marks[0] is factors(below)[0]:
            raise Unreadable(HALF_DERIVATIVE)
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
            if not 0 < order <= MAX_ORDER:
                raise Unreadable(f"derivatives are read up to order {MAX_ORDER}")
            (variable,) = variables
            variables = [variable.args[0] if variable.kind == "pow" else variable] * order
        return [node.args[0] if node.kind == "transpose" else node for node in variables]

    def _operator(self, name: str, scripts: list[Node]) -> Prefix:
        lower, upper = (
            next((script.args[1] for script in scripts if script.kind == kind), None)
            for kind in ("sub", "sup")
        )
        below = self._read(lower) if lower else OMITTED
        above = self._read(upper) if upper else OMITTED
        if name in ("sum", "prod"):
            return _binder(name, below, above)
        if above not in (OMITTED, TWO) or (name == "∂" and below == OMITTED):
            raise Unreadable(f"cannot tell what {name} differentiates by")
        if below.name in ("i", "j", "k"):
            below = symbol(PARAMETER, index(below))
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
            node = _applied(name, argument)
            if name == "softmax" and subscript:
                node = Node("entry", node, index(self._read(subscript)))
            if name == "log" and subscript and subscript.name != "e":
                node = Node("div", node, function("log", self._read(subscript)))
            return self.scripts.on_value(node, scripts, is_function=True)

        if group.kind != "group":
            return Prefix("function", apply, may_reach_on=name == "log")
        pending.pop()
        argument = self._atom(group)
        readings = [self.scripts.on_value(apply(argument), outer)]
        if outer and outer[0].kind == "sup" and name not in ("sqrt", "mean"):
            readings.append(apply(self.scripts.on_value(argument, outer)))
        return Operand(either(*readings))

    def _named(self, base: Node, scripts: list[Node], pending: list[Node]) -> Unit:
        following = unwind(pending[-1])[0] if pending else OMITTED
        if base.name == "arg" and following.kind == "function":
            pending.pop()
            return Prefix("sum", lambda body: Node("optimum", body, name="arg" + following.name))
        if base.name in ("𝟙", "I", "δ") and (indicator := self._indicator(scripts, pending)):
            return Operand(indicator)
        if not scripts and following.kind == "name":
            if base.name == "d" and self.known.has_shorthands:
                return self._differential(pending)
            if base.name == "Δ":
                step = self._read(pending.pop())
                if step.kind != "symbol":
                    raise Unreadable("symgd does not read Δ before a function")
                tex = rf"\Delta {step.tex}"
                return Operand(Node(step.kind, *step.args, name="Δ" + step.name, tex=tex), True)
        node, by, outer = self.scripts.on_name(base, scripts, following.kind == "group")
        if node.name.lower() in ("grad", "gradient") and not scripts and following == OMITTED:
            return Operand(Node("gradient", OBJECTIVE))
        if (prefixed := node.name.partition("_"))[0] == "grad" and prefixed[2]:
            return Operand(Node("diff", OBJECTIVE, symbol(prefixed[2])))
        if by and base.name not in self.known.undecorated:
            return Operand(_differentiate(by, OBJECTIVE))
        is_called = following.kind == "group" and following.name != "{"
        if is_called and base.name in notation.PROBABILITIES:
            inside = self._read(following.args[0])
            if is_event(inside):
                outer = unwind(pending.pop())[1]
                return Operand(self.scripts.on_value(probability(base, inside), outer), bare=True)
        if not outer and following.name in self.known.functions.get(node.name, ()):
            argument = self._read(pending.pop())  # h x has lost its brackets, or is h(x) x
            return Operand(either(product(node, argument), Node("call", node, argument)), bare=True)
        readings = []
        group_scripts = unwind(pending[-1])[1] if following.kind == "group" else []
        is_outer_product = layer_of(node) and node.name in "aA" and group_scripts
        for is_call in [False] if is_outer_product else self._call_readings(node, following, outer):
            if is_call:
                call = Node("call", node, *_arguments(self._atom(following), node.name))
                meaning = self.scripts.on_value(_differentiate(by, call), outer, is_function=True)
                readings.append(self.scripts.on_value(meaning, group_scripts))
            else:
                meaning = self.scripts.on_value(_differentiate(by, node), outer)
                if not readings:
                    return Operand(meaning, bare=True)
                readings.append(product(meaning, self._read(pending[-1])))
        pending.pop()
        return Operand(either(*readings), bare=True)

    def _indicator(self, scripts: list[Node], pending: list[Node]) -> Node | None:
        """1{y = k}, with the condition in the brackets that follow or in a subscript."""
        following = pending[-1] if pending else OMITTED
        tested = scripts[0].args[-1] if scripts else following
        while tested.kind == "group":
            tested = tested.args[0]
        if tested.kind != "relation":
            return None
        if not scripts:
            pending.pop()
        return _iverson(self._read(tested))

    def _differential(self, pending: list[Node]) -> Unit:
        base, scripts = unwind(pending.pop())
        node, _, outer = self.scripts.on_name(base, scripts, False)
        return Operand(self.scripts.on_value(Node("d", node), outer), bare=True)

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
        if name in self.known.defined and name in self.known.functions:
            return (True, False)
        is_at_number = group.args[0].kind == "number" and name in _CALLED_AT_NUMBERS
        if name in _CALLED_AT_NUMBERS - self.known.functions.keys() and _is_moved(group.args[0]):
            return (True, False)
        is_tuple = group.args[0].kind in ("items", "relation") and group.name == "("
        if name in self.known.functions or is_at_number or is_tuple:
            return (True,)
        names = plain_names(group)
        if name in self.known.defined:
            return (True, False) if names and name not in notation.FEATURES else (False,)
        if name in self.known.factors and name.isupper() and not names:
            return (False,)
        if name == "Φ" and outer and not names:
            return (False,)  # Φᵀ(Φw - t)
        if name in notation.FUNCTION_LETTERS or name in ("Φ", "y" + notation.HAT):
            return (True,) if names or name[-1] != notation.HAT else (False,)
        if name in _COEFFICIENTS:
            return (False,)
        is_quantity = name in self.known.variables | notation.COUNTS | notation.FEATURES
        is_word = name.isalpha() and len(name) > 1
        is_known = is_quantity or (name[0] in notation.TARGETS | notation.WEIGHTS and not is_word)
        return (not (is_known or node.args or outer) and bool(is_word or names),)


def _iverson(condition: Node) -> Node:
    return Node("cases", ONE, condition, ZERO, OMITTED)


def _applied(name: str, argument: Node) -> Node:
    argument = likeliest(argument) if name == "softmax" else argument
    if name == "mean":
        return summed(argument, name="mean")
    if name == "softmax" and argument.kind == "symbol" and argument.args:
        *others, last = argument.args
        if last.name == "sub" and last.args[0].kind == "symbol":  # softmax(z_k) is softmax(z)_k
            entry = Node("entry", function(name, argument.with_args(*others)), last)
            return either(entry, function(name, argument))
    is_list = argument.kind == "list" and name not in ("diag", "softmax")
    return function(name, *(argument.args if is_list else (argument,)))


def _arguments(node: Node, name: str) -> list[Node]:
    if node == Node("pow", symbol("σ"), TWO) and name != "N" + notation.CURLY:
        return [node.args[0]]  # a function of σ² is one of σ
    if node.kind == "pow" and node.args[0].kind == "list":
        node = node.args[0]  # a data set, {x_i, y_i}_{i=1}^n
        return [member.with_args() for member in node.symbols() if member.args]
    if node.kind != "list" and node.name != "|":
        return [node]
    return [argument for item in node.args for argument in _arguments(item, name)]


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


def _binder(kind: str, below: Node, above: Node) -> Prefix:
    """A sum or a product, from what stands below and above its sign."""
    letters, first, condition = below, OMITTED, OMITTED
    last = above.args[1] if above.kind == "relation" else above
    if below.kind == "relation":
        sign, *more = below.name.split()
        letters, *rest = below.args
        if tested := index_letters(letters):  # y_i = 1 and x_i ∈ C pick some of the i
            letters = symbol(tested[0])
        if tested and sign != "∈":
            condition = below
        elif sign == "=" and not more:
            first = rest[0]
        elif sign == "=" and rest[0].kind == "list":  # k = 1, k ≠ i
            first, subject = rest[0].args[:2]
            condition = Node("relation", subject, *rest[1:], name=" ".join(more))
        elif sign == "|":  # i : y_i = 1
            condition = Node("relation", *rest, name=" ".join(more))
        elif sign == "∈":
            letters = letters if letters.kind == "symbol" else OMITTED
            last = Node("members", rest[0])
        else:
            condition = below
    elif below.kind == "number":
        letters, first = OMITTED, below
    elif below.name in ("N", "x"):
        letters = OMITTED
    bound = letters.args if letters.kind in ("list", "mul") else (letters,)
    if any(letter.kind not in ("symbol", "omitted") or letter.args for letter in bound):
        raise Unreadable("cannot read the range of a sum")
    bind = _nested(kind, bound, first, last, condition)
    if condition == below and below.name == "≠" and below.args[1].name in notation.INDICES:
        other = _nested(kind, below.args[1:], first, last, condition)  # i ≠ j may bind either
        return Prefix("sum", lambda body: either(bind(body), other(body)), bound[0].name)
    return Prefix("sum", bind, bound[0].name)


def _nested(kind: str, letters: Sequence[Node], *limits: Node) -> Callable[[Node], Node]:
    def bind(body: Node) -> Node:
        for letter in reversed(letters):
            body = Node(kind, body, letter, *limits)
        return body

    return bind


def _is_moved(look: Node) -> bool:
    """As the w + ε of a gradient check is."""
    return look.kind == "terms" and look.args[-1].walk()[-1].name == "ε"


def _stands_alone(name: str, look: Node) -> bool:
    terms = (term.args[0] if term.kind == "term" else term for term in look.args)
    return any(unwind(term)[0].name == name for term in terms)


def _filled_rows(matrix: Node) -> Iterator[Node]:
    """The rows of a matrix, with a row of dots as a single cell."""
    for row in matrix.args:
        is_dots = all(cell.kind == "dots" for cell in row.args)
        yield row.with_args(row.args[0]) if is_dots else row


def _with_point_inside(looks: list[Node]) -> list[Node]:
    """df/dx(x) is df/dx, and df/dx(0) is f′(0)."""
    parts = derivative_parts(looks[-2]) if len(looks) > 1 else None
    if not parts or not parts[0][1:] or (looks[-1].kind, looks[-1].name) != ("group", "("):
        return looks
    point = looks[-1]
    (_, name, *rest), (_, variable, *_) = parts
    names = plain_names(point) or ()
    if unwind(variable)[0].name in names and (len(names) > 1 or not point.has("sub", "sup")):
        return looks[:-1]
    is_at_zero = point.args[0].name == "0" and name.kind == "name" and not rest
    return [Node("prime", name, name="'"), point] if is_at_zero and len(looks) == 2 else looks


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
