"""Resolve a claim's names against the nearest definitions before it, and expand its calls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from symgd.check import cues, notation
from symgd.check.choices import Conflict
from symgd.check.limits import MAX_NODES, TooCostly, Unreadable
from symgd.check.printing import latex
from symgd.check.scope import conventions
from symgd.check.scope.definitions import (
    Definition,
    fixed_indices,
    instance,
    is_loss_name,
    labels_of,
    one_term,
    substitute,
)
from symgd.check.scope.derivatives import SIGMOID, Derivatives
from symgd.check.scope.lookup import CIRCULAR, Lookup
from symgd.check.scope.program import Program
from symgd.check.tree import (
    BINDERS,
    LAYER,
    SUB,
    UNREADABLE,
    ZERO,
    Node,
    either,
    function,
    head_symbol,
    index_letters,
    integer,
    layer_of,
    likeliest,
    number,
    symbol,
    total,
)

_MOST_NESTED_CALLS, _MOST_LAYERS = 4, 9


class Unusable(Conflict):
    """A definition cannot be read, or is circular. The claim may still hold without it."""

    def __init__(self, definition: Definition, reason: str):
        super().__init__(f"cannot read {latex(definition.symbol)} on {definition.place}: {reason}")
        self.definition = definition


class Resolver:
    def __init__(self, lookup: Lookup):
        self.lookup, self.program = lookup, lookup.program
        self.scope, self.facts, self.choices = lookup.scope, lookup.facts, lookup.choices
        self.derivatives = Derivatives(self, lookup)
        self._names: dict[Definition, str] = {}
        self._origins: dict[str, Definition] = {}  # as the page has them
        self._done: dict[tuple[Node, int], Node] = {}
        self._calls: list[Definition] = []  # being expanded

    def run(self, sides: Sequence[Node]) -> Program:
        self.lookup.claimed = [node for side in sides for node in side.walk()]
        self.program.sides = [self.resolve(side) for side in sides]
        if circular := [self._origins[name] for name in self.program.circular()]:
            raise Unusable(max(circular, key=Definition.order), CIRCULAR)
        return self.program

    def resolve(self, node: Node) -> Node:
        key = (node, id(self.lookup.open[-1]) if self.lookup.open else 0)
        if key not in self._done:
            if len(self._done) > MAX_NODES:
                raise TooCostly(f"with its definitions, this has more than {MAX_NODES:,} parts")
            self._done[key] = self._resolve(node)
        return self._done[key]

    def _resolve(self, node: Node) -> Node:
        match node.kind:
            case "symbol":
                return self._symbol(node)
            case "resolved":
                return node.args[0]
            case "index" if not node.args[0].has("index"):
                return node
            case "call":
                return self._call(node)
            case "prime":
                return self.derivatives.prime(node)
            case "gradient":
                return self.derivatives.gradient(node.args[0])
            case "diff":
                return self.derivatives.derivative(*node.args)
            case "d":
                return self.derivatives.shorthand(node)
            case "either":
                if node.name:
                    self.program.guesses.append(node.name)
                return self.readings(node.args)
            case "optimum":
                raise Unreadable(f"symgd does not evaluate {node.name} over a variable")
            case kind if kind == UNREADABLE:
                raise Unreadable(node.name)
            case kind if kind in BINDERS and node.args[1] in _layers(node.args[0].walk()):
                return self._over_layers(node)
            case kind if kind in BINDERS:
                body, *limits, condition = node.args
                return node.with_args(self.resolve(body), *limits, self.resolve(condition))
        return node.with_args(*map(self.resolve, node.args)) if node.args else node

    def readings(self, readings: Sequence[Node]) -> Node:
        resolved, reasons = [], []
        for reading in readings:
            try:
                resolved.append(self.resolve(reading))
            except TooCostly:
                raise
            except Unreadable as reason:
                reasons.append(reason)
        if not resolved:
            raise reasons[0]
        return either(*resolved)

    def _over_layers(self, node: Node) -> Node:
        """To the slope by one layer's weights, the other layers' terms are a constant."""
        body, letter = node.args[:2]
        first, last = map(integer, node.args[2:4])
        if node.kind == "sum" and first is not None and last and first <= last <= _MOST_LAYERS:
            terms = (body.replace(letter, number(layer)) for layer in range(first, last + 1))
            return total(*map(self.resolve, terms))
        variables = (n.args[-1] for n in self.lookup.claimed if n.kind in ("diff", "d"))
        wanted, *others = _layers(part for v in variables for part in v.walk()) or [ZERO]
        is_apart = not any(layer_of(use) and self.scope.is_defined(use) for use in body.symbols())
        is_apart &= _layers(body.walk()) == {letter}
        is_covered = wanted in (letter, node.args[3]) or (integer(wanted) or 0) >= (first or 1)
        if node.kind != "sum" or others or not (is_apart and is_covered):
            raise Unreadable("symgd does not evaluate this sum or product over layers")
        return total(self.resolve(body.replace(letter, wanted)), symbol("the other layers"))

    # Symbols

    def _symbol(self, use: Node) -> Node:
        definition = self.lookup.find(use)
        if definition is not None:
            return self._bind(use, replace(definition, body=definition.written or definition.body))
        if (value := conventions.standard_value(use, self.scope)) is not None:
            return self.resolve(value)
        if use == SIGMOID and Node("prime", use) in self.lookup.claimed:
            formals = next((d.formals for d in self.scope.candidates(use)), ())
            return self.resolve(Node("call", use, *(formals or [symbol("the argument")])))
        name, tex = use.name, use.tex
        if (layer := layer_of(use)) is not None:
            name, tex = f"{name}[{latex(layer)}]", f"{{{tex or name}}}^{{[{latex(layer)}]}}"
        indices = (self.resolve(at) for at in use.args if at.name != LAYER)
        return Node("symbol", *indices, name=name, tex=tex)

    def _bind(self, use: Node, definition: Definition) -> Node:
        """The symbol under which a definition enters the program, with the indices of `use`."""
        self.program.sources.add(origin := definition)
        if layer_of(use) is not None and layer_of(definition.symbol) is not None:
            definition = instance(definition, use, LAYER)
        elif self._counts_layers(definition, use):
            definition = instance(definition, use, SUB)
        elif use.args and is_loss_name(use.name) and (terms := one_term(definition)):
            definition = self.choices.pick(("term", use.name), terms, 0.5)
        elif _indexes_a_total(use, definition):
            self.program.guesses.append(f"{latex(use)} is not defined. Give its formula")
        head = definition.symbol
        ends = {node.args[3] for node in definition.body.walk() if node.kind in BINDERS}
        fixed = [at for at in head.args if at.name == LAYER or at.args[0] in ends] + labels_of(head)
        stem = head.with_args(*dict.fromkeys(fixed))
        if definition not in self._names:
            name = head.name + "".join(f"[{latex(at)}]" for at in stem.args)
            while name in self._names.values() or name in self.lookup.measured:
                name += "#"
            self._names[definition], self._origins[name] = name, origin
            self._enter(name, definition, [at for at in head.args if at not in fixed])
        name = self._names[definition]
        if use.name.swapcase() == head.name:
            self.program.aliases[name.swapcase()] = name
            name = name.swapcase()
        indices = (self.resolve(at) for at in use.args if at not in fixed and at.name != LAYER)
        return Node("symbol", *indices, name=name, tex=latex(use.with_args(*stem.args)))

    def _enter(self, name: str, definition: Definition, indices: list[Node]) -> None:
        indices += _shared_indices(definition.formals, indices)
        self.lookup.open.append(definition)
        try:
            body = self.resolve(definition.body)
        except TooCostly:
            raise
        except Unreadable as reason:
            raise Unusable(self._origins[name], str(reason)) from None
        finally:
            self.lookup.open.pop()
        head = Node("symbol", *indices, name=name, tex=definition.symbol.tex)
        self.program.redefine(name, replace(definition, head=head, body=body))

    def _counts_layers(self, definition: Definition, use: Node) -> bool:
        """Whether the l of Δ_l = ∂L/∂Z_l picks one of Z_1, Z_2, …, and not an entry."""
        head, numbers = definition.symbol, fixed_indices(use)
        if fixed_indices(head) or any([at.name for at in s] != [SUB] for s in (head.args, numbers)):
            return False
        parts = (part for part in definition.body.symbols() if part.args == head.args)
        found = (d for part in parts for d in self.scope.candidates(part.with_args(*numbers)))
        return any(fixed_indices(other.symbol) for other in found)

    # Calls

    def _call(self, call: Node) -> Node:
        name, *arguments = call.args
        if name.kind != "symbol":
            raise Unreadable("symgd does not read a function as another one's argument")
        is_of_data = any(argument.name in notation.FEATURES for argument in arguments)
        is_known = self.lookup.is_known(name)
        definition = self.lookup.find(name, is_called=True) if is_known or is_of_data else None
        at_example = name.with_args(*name.args, *_shared_indices(arguments, name.args))
        if definition is None:
            if value := self._undefined_function(name, arguments):
                return value
            self.program.functions[name.name] = {argument.name for argument in arguments}
            return self._symbol(at_example) if is_of_data else at_example
        if self._passes_own_names(definition, arguments) and not self.lookup.is_open(
            definition, name
        ):
            return self._bind(at_example, definition)
        return self._applied(definition, name, arguments)

    def _undefined_function(self, name: Node, arguments: list[Node]) -> Node | None:
        if value := conventions.standard_function(name.name, arguments, self.facts):
            return self.resolve(value)
        primed = (head_symbol(node.args[0]) for node in self.lookup.claimed if node.kind == "prime")
        inputs = notation.DATA | notation.WEIGHTS
        are_inputs = all(a.name in inputs or a.kind == "run" for a in arguments)
        if are_inputs and (name not in primed or arguments[1:]):
            return None  # φ(x) is data, and J(θ) a name
        resolved = [self.resolve(argument) for argument in arguments]
        missing = f"the function {latex(name)} is not defined. Give its formula"
        may_be_sigmoid = name.name in notation.ACTIVATIONS and cues.SIGMOID in self.facts.mentioned
        is_likely = name.name == "g"
        if may_be_sigmoid and self.choices.pick(("sigmoid", name.name), (is_likely, not is_likely)):
            self.program.stand_ins.append(missing)
            return function("sigmoid", *resolved[:1])
        self.program.leave_arbitrary(missing)
        return Node("opaque", *resolved, name=latex(name))

    def _passes_own_names(self, definition: Definition, arguments: list[Node]) -> bool:
        """Whether a call only repeats the function's own letters, as h(x^(i)) and J(θ) do."""
        own = {formal.name.lower() for formal in definition.formals}
        if not definition.formals:
            return all(argument.kind in ("symbol", "run") for argument in arguments)
        if len(definition.formals) == len(arguments):
            pairs = zip(definition.formals, arguments, strict=True)
            written = set() if is_loss_name(definition.name) else definition.body.names()
            return all(self._repeats(formal, argument, written) for formal, argument in pairs)
        return all(
            a.name.lower() in own | notation.DATA or self.lookup.is_variable(a) for a in arguments
        )

    def _repeats(self, formal: Node, argument: Node, written: set[str]) -> bool:
        if argument.kind != "symbol" or formal.kind != "symbol":
            return argument.kind == formal.kind == "run"
        if formal.name.lower() != conventions.estimated(argument.name).lower():
            return self.lookup.is_variable(argument) and formal.name in notation.WEIGHTS - written
        is_entry = self.facts.is_parameter(argument.name) or self.scope.is_defined(argument)
        if (is_entry or fixed_indices(argument)) and argument.args != formal.args:
            return argument.name in notation.WEIGHTS
        return formal.name == argument.name or argument.name in notation.WEIGHTS | notation.DATA

    def _applied(self, definition: Definition, name: Node, arguments: list[Node]) -> Node:
        self.program.sources.add(origin := definition)
        free = [n for n in self.scope.names_under(definition) if self.lookup.is_variable(symbol(n))]
        if not definition.formals and len(free) == 1 and is_loss_name(definition.name):
            definition = replace(definition, head=Node("call", definition.head, symbol(free[0])))
        if len(arguments) != len(definition.formals) or any(
            formal.kind != "symbol" for formal in definition.formals
        ):
            raise Unusable(origin, f"{latex(Node('call', name, *arguments))} does not match it")
        if None not in (layer_of(name), layer_of(definition.symbol)):
            definition = instance(definition, name, LAYER)
        # Each argument is resolved where the call stands, and not inside the function.
        held = [self._hold(argument) for argument in arguments]
        body = self._written_out(definition)
        indices = [at for at in name.args if at.name != LAYER and at not in definition.symbol.args]
        for own, given in zip(definition.symbol.args, indices, strict=False):
            body = body.replace(own.args[0], given.args[0])
        if definition.name in body.names() or self._calls.count(definition) > _MOST_NESTED_CALLS:
            raise Unusable(origin, CIRCULAR)
        self._calls.append(definition)
        try:
            value = self.resolve(substitute(replace(definition, body=body), held))
        finally:
            self._calls.pop()
        extra = indices[len(definition.symbol.args) :]
        return Node("entry", value, *extra) if extra else value

    def _hold(self, argument: Node) -> Node:
        argument = likeliest(argument) if head_symbol(argument) is argument else argument
        return argument if argument.kind == "symbol" else Node("resolved", self.resolve(argument))

    def _written_out(self, definition: Definition, depth: int = 0) -> Node:
        """The body, with those definitions put in through which it depends on its formals."""
        formals = {formal.name for formal in definition.formals}

        def put(node: Node) -> Node:
            if node.kind != "symbol" or node.name in formals or depth > 3:
                return node
            found = [d for d in self.scope.candidates(node)[:1] if d != definition]
            if not found or found[0].formals or node.name in self.lookup.measured:
                return node
            if self.lookup.why_hidden(found[0]):
                return node
            inner = replace(found[0], head=definition.head)
            body = self._written_out(inner, depth + 1)
            if formals.isdisjoint(body.names()) or definition.name in body.names():
                return node
            for own, given in zip(found[0].symbol.args, node.args, strict=False):
                body = body.replace(own.args[0], given.args[0])
            return body

        return definition.body.rewrite(put)

    def losses(self, variable: Node | None) -> list[Definition]:
        """The definitions that could be the objective and that depend on a variable."""
        recent = list(self.scope.recent())
        if any(self.scope.later.values()) and self.lookup.looks_ahead():
            recent += [found[0] for found in self.scope.later.values() if found][:40]
        parts = {name for definition in recent for name in definition.body.names()}
        losses = []
        for definition in recent:
            is_top = definition.name not in parts and definition.name not in notation.MODELS - {"f"}
            if definition.name[0] in notation.DATA | notation.WEIGHTS:
                is_top &= definition.name in self.facts.differentiated
            is_total = is_top and definition.body.has("sum", "norm", "pow", "prod", "transpose")
            is_slope = definition.body.has("diff", "d") or definition.name[0] in "Δδ"
            if not (is_loss_name(definition.name) or is_total) or is_slope:
                continue
            reached = self._reached_by(definition)
            if reached is not None and (variable is None or variable.name.lower() in reached):
                losses.append(definition)
        return sorted(losses, key=lambda loss: not is_loss_name(loss.name))

    def _reached_by(self, loss: Definition) -> set[str] | None:
        """The names that a loss depends on, in lower case. None if it cannot be read."""
        lookup = self.lookup.branch()
        key = (loss, *lookup.open, *lookup.measured, *lookup.aside, *lookup.choices.pins.items())
        if key not in self.scope.reached:
            try:
                names = lookup.program.reaches(Resolver(lookup).resolve(loss.symbol))
                self.scope.reached[key] = {name.lower() for name in names}
            except (Unreadable, Conflict):
                self.scope.reached[key] = None
        return self.scope.reached[key]


def _layers(nodes: Iterable[Node]) -> set[Node]:
    return {node.args[0] for node in nodes if (node.kind, node.name) == ("index", LAYER)}


def _indexes_a_total(use: Node, definition: Definition) -> bool:
    """Beside R = Σ_i …, R_i is another thing than R."""
    summed_over = {node.args[1].name for node in definition.body.walk() if node.kind == "sum"}
    return not definition.symbol.args and not summed_over.isdisjoint(index_letters(use))


def _shared_indices(arguments: Sequence[Node], own: Sequence[Node]) -> list[Node]:
    """The index of the example in h(x^(i)) or L(ŷ_i, y_i)."""
    data = (a for a in arguments if a.kind == "symbol" and a.name not in notation.WEIGHTS)
    found = (at for a in data for at in a.args if at.name != LAYER and index_letters(at))
    taken = {at.args[0] for at in own}
    return [at for at in dict.fromkeys(found) if at.args[0] not in taken][:1]
