"""Finish a resolved program: tell data from models, and say which spellings are one thing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from symgd.check import notation
from symgd.check.choices import Choices
from symgd.check.printing import latex
from symgd.check.scope.conventions import estimated
from symgd.check.scope.definitions import Definition, Scope, fixed_indices, is_loss_name
from symgd.check.scope.facts import Facts
from symgd.check.scope.lookup import Lookup
from symgd.check.scope.program import SHIFT, Program, is_of_any_layer
from symgd.check.scope.resolve import Resolver, Unusable
from symgd.check.tree import (
    BINDERS,
    OMITTED,
    SUB,
    UNREADABLE,
    Node,
    function,
    head_symbol,
    index_letters,
    integer,
    likeliest,
    negated,
    symbol,
)

_LONG = 128  # terms of a sum
_MOST_SET_ASIDE = 6  # definitions, for one claim
_USUAL_PAIRS = set("xyθwφz")  # whose capital is most likely the same thing, stacked


def link(sides: Sequence[Node], scope: Scope, facts: Facts, choices: Choices) -> Program:
    aside: dict[Definition, str] = {}

    def resolved(measured: set[str]) -> Program:
        while True:
            try:
                return Resolver(Lookup(scope, facts, choices, measured, aside)).run(sides)
            except Unusable as error:
                if error.definition in aside or len(aside) > _MOST_SET_ASIDE:
                    raise
                aside[error.definition] = str(error)

    program = resolved(set())
    measured = {
        name
        for name in sorted(set(_measured(program)))
        if choices.pick(("measured", name), (True, False))
    }
    if measured:
        program = resolved(measured)
    _fold(program)
    _name_long_sizes(program)
    _count_batches(program)
    _merge_spellings(program, choices)
    _name_numbered(program, choices)
    _split_layers(program, choices)
    _add_unknown_functions(program, facts)
    _note_false_constants(program, scope)
    return program


def _measured(program: Program) -> Iterator[str]:
    """The y of "y = wx + b" is data wherever the model is compared with it."""
    slopes = {n.args[0].name for side in program.sides for n in side.walk() if n.kind == "diff"}
    for name in (program.definitions.keys() & notation.TARGETS) - slopes:
        if program.leaves(symbol(name)) <= notation.FEATURES | {"π"}:
            yield name  # y = 7 + 2x only made up some data
    for node in program.nodes():
        if node.kind == "add":
            parts = [negated(term) if term.kind == "neg" else term for term in node.args]
        elif node.kind == "mul" and any(likeliest(part).name == "log" for part in node.args):
            parts = [part for part in node.args if part.name in notation.TARGETS or part.args]
        else:
            continue
        for part in parts:
            name = program.family(part.name)
            if part.kind != "symbol" or name not in program.definitions:
                continue
            others = set().union(*(program.reaches(other) for other in parts if other is not part))
            inputs = program.leaves(part)
            stem = name.rstrip("#")
            is_fitted = stem in notation.TARGETS and not others.isdisjoint(notation.WEIGHTS - {"b"})
            if name in others or not (inputs & others or is_fitted):
                continue
            if stem in notation.TARGETS or (
                inputs <= others and others.isdisjoint(program.definitions) and len(inputs) > 1
            ):
                yield stem


def _fold(program: Program) -> None:
    """Beside z = wx + b, the wx + b in a loss is z, if the loss is differentiated by z."""
    for node in [node for node in program.nodes() if node.kind == "diff"]:
        name = node.args[1].name
        if (inner := program.definitions.get(name)) and name not in program.reaches(node.args[0]):
            for other, outer in list(program.definitions.items()):
                if other not in program.reaches(inner.head) and inner.body.kind != "symbol":
                    body = outer.body.replace(inner.body, inner.head)
                    program.redefine(other, replace(outer, body=body))


def _name_long_sizes(program: Program) -> None:
    """A sum to 1000 is tested as a sum to a small size of that name."""
    ends = (n.args[3] for n in program.nodes() if n.kind in BINDERS)
    long = {end: symbol(end.name) for end in ends if (integer(end) or 0) > _LONG}
    if long:
        program.rewrite(long)
        if any(node.kind == "number" and len(node.name) > 2 for node in program.nodes()):
            program.guesses.append(f"symgd shortens a sum to {min(end.name for end in long)}")


def _count_batches(program: Program) -> None:
    """A batch B is tested as if it held all the examples, so |B| is their count."""
    changes = {}
    for node in (n for n in program.nodes() if n.kind == "members"):
        changes[node] = Node("members")
        changes[function("abs", *node.args)] = Node("count")
    sets = {latex(node.args[0]) for node in changes if node.kind == "members"}
    if len(sets) > 1:
        reason = f"symgd cannot tell the sets {' and '.join(sorted(sets))} apart"
        program.guesses.append(reason)
        program.doubts.append(reason)
    if changes:
        program.rewrite(changes)


def _leaf_uses(program: Program) -> dict[str, list[Node]]:
    uses = defaultdict(list)
    for node in (node for tree in program.trees() for node in tree.symbols()):
        if program.family(node.name) not in program.definitions:
            uses[program.family(node.name)].append(node)
    return uses


def _merge_spellings(program: Program, choices: Choices) -> None:
    """X may be all the x, and θ̂ may be θ."""
    uses = _leaf_uses(program)
    letters = {letter for tree in program.trees() for letter in index_letters(tree)}
    claimed = Node("list", *program.sides[:2]).names()
    for name in uses:
        if estimated(name) != name and estimated(name) in uses:
            program.aliases[name] = estimated(name)
            if {name, estimated(name)} <= claimed and OMITTED in program.sides[1:3]:
                program.stand_ins.append(
                    f"{program.spelling(name)} is not defined. Give its formula"
                )
    nodes = (node for node in program.nodes() if node.kind == "mul")
    products = [{factor.name for factor in node.args} for node in nodes]
    for name in uses:
        stem, bracket, layer = name.partition("[")
        lower = stem.lower() + bracket + layer
        if lower == name or lower not in uses or lower in letters | notation.INDICES:
            continue
        if any({name, lower} <= factors for factors in products):
            continue  # as in Xx
        is_beside = any({name, lower} <= tree.names() for tree in program.trees())
        is_usual = lower[0] in _USUAL_PAIRS or not is_beside or any(u.args for u in uses[lower])
        if choices.pick(("same", name), (is_usual, not is_usual), 0.5):
            program.aliases[name] = lower


def _name_numbered(program: Program, choices: Choices) -> None:
    """W_1 and W_2 are two names, unless W also stands whole or with a letter for its index."""
    renamed = {}
    for name, uses in _leaf_uses(program).items():
        numbered = [use for use in uses if any(at.name == SUB for at in fixed_indices(use))]
        is_mixed = len({len(fixed_indices(use)) for use in numbered if len(use.args) > 1}) > 1
        if len(numbered) < len(uses) or (is_mixed and name in notation.WEIGHTS | notation.DATA):
            zeroth = [use for use in numbered if fixed_indices(use)[0].args[0].name == "0"]
            is_apart = any(_adds_to_whole(tree, name) for tree in program.trees())
            numbered = zeroth if is_apart and choices.pick(("apart", name), (True, False)) else []
        for use in numbered:
            numbers = [at for at in fixed_indices(use) if at.name == SUB]
            label = "".join(f"_{at.args[0].name}" for at in numbers)
            rest = (at for at in use.args if at not in numbers)
            tex = f"{{{latex(use.with_args(*numbers))}}}"
            renamed[use] = Node("symbol", *rest, name=program.family(use.name) + label, tex=tex)
    if renamed:
        program.rewrite(renamed)


def _adds_to_whole(tree: Node, name: str) -> bool:
    """As θ_0 + θᵀx does."""
    sums = (node for node in tree.walk() if node.kind == "add" and symbol(name) in node.symbols())
    terms = (negated(term) if term.kind == "neg" else term for node in sums for term in node.args)
    return any(t.kind == "symbol" and t.name == name and fixed_indices(t) for t in terms)


def _split_layers(program: Program, choices: Choices) -> None:
    """w_ij in one layer and w_jk in the next are two matrices."""
    homes: dict[str, dict[tuple[Node, ...], str]] = defaultdict(dict)
    for home, definition in program.definitions.items():
        for use in definition.body.symbols():
            if use.args and use.name in notation.WEIGHTS and definition.head.args:
                homes[use.name].setdefault(use.args, home)
    for name, places in homes.items():
        layers = set(places.values())
        is_stacked = any(layers & program.reaches(program.definitions[h].body) for h in layers)
        if is_stacked and choices.pick(("layers", name), (True, False)):
            uses = _leaf_uses(program)[name]
            program.rewrite(
                {u: u.renamed(f"{name}[{places[u.args]}]") for u in uses if u.args in places}
            )


def _add_unknown_functions(program: Program, facts: Facts) -> None:
    """Make what is differentiated but never defined an arbitrary function of its variables.

    The chain rule and the update rule hold for any function, so they can still be confirmed.
    """
    variables: dict[str, dict[str, Node]] = defaultdict(dict)
    for node in (node for node in program.nodes() if node.kind == "diff"):
        body, variable = node.args
        while body.kind == "diff":
            body = body.args[0]
        if (head := head_symbol(body)) and variable.kind == "symbol":
            variables[program.family(head.name)][program.family(variable.name)] = variable
    inner = {name for found in variables.values() for name in found}
    order = sorted(variables, key=lambda name: (name in program.definitions, name not in inner))
    for name, found in ((name, variables[name]) for name in order):
        if name in found or any(other.startswith(SHIFT) for other in found):
            continue
        if name in program.definitions:
            reached = program.reaches(program.definitions[name].body)
            if reached & found.keys():
                continue
            shown = latex(next(iter(found.values())).with_args())
            guess = f"{program.spelling(name)} does not depend on {shown} as it is defined"
            if not is_loss_name(name.rstrip("#")):
                program.guesses.append(guess + ". Say how it does")
                continue
        elif _is_constant(name, facts) and name not in inner and not _leads(name, program):
            continue
        else:
            guess = f"{program.spelling(name)} is not defined"
        outermost = [
            variable
            for key, variable in found.items()
            if not any(key in program.reaches(v) for other, v in found.items() if other != key)
            and name not in program.reaches(variable)
        ]
        if outermost:
            if name in program.definitions and all(map(is_of_any_layer, found)):
                program.leave_arbitrary(guess + ". Give its formula")
            elif name in program.definitions:
                program.guesses.insert(0, guess + ". Give its formula")
            elif name.partition("[")[0] not in program.hidden:  # which has its own message
                program.leave_arbitrary(guess + ". Give its formula")
            program.redefine(name, _unknown(name, outermost, name not in inner))


def _note_false_constants(program: Program, scope: Scope) -> None:
    """A name with no usable formula is held still in a derivative, though it may vary."""
    for node in (node for node in program.nodes() if node.kind == "diff"):
        variable = node.args[1].name
        for name in sorted(program.leaves(node.args[0]) - {program.family(variable)}):
            shown = program.spelling
            if hidden := program.hidden.get(name.partition("[")[0]):
                is_unknown = hidden.body.has(UNREADABLE) and not _is_data(name)
                if is_unknown or variable.partition("[")[0] in scope.names_under(hidden):
                    program.doubts.append(f"cannot use {shown(name)} as {hidden.place} defines it")
            elif variable in program.functions.get(name, ()):
                program.doubts.append(f"{shown(name)} is not defined. Give its formula")
            elif variable[:1] in notation.WEIGHTS and (
                name in notation.MODELS - {"h", "f"}
                or name in program.functions.keys() - notation.DATA
            ):
                program.guesses.append(f"{shown(name)} is not defined. Give its formula")


def _is_data(name: str) -> bool:
    return name[0] in notation.DATA and notation.HAT not in name and not is_loss_name(name)


def _is_constant(name: str, facts: Facts) -> bool:
    return _is_data(name) or facts.is_parameter(name) or name in notation.CONSTANTS


def _leads(name: str, program: Program) -> bool:
    """Whether the claim is about this name's own derivative."""
    first = likeliest(program.sides[0])
    return first.kind == "diff" and first.args[0].name == name


def _unknown(name: str, variables: list[Node], is_total: bool) -> Definition:
    if (is_total and is_loss_name(name.rstrip("#"))) or variables[0].name[0] in notation.WEIGHTS:
        whole = (variable.with_args() for variable in variables)
        return Definition(Node("symbol", name=name), Node("opaque total", *whole, name=name))
    indices = dict.fromkeys(variables[0].args)
    return Definition(Node("symbol", *indices, name=name), Node("opaque", *variables, name=name))
