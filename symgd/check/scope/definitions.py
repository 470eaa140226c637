"""Definitions, and which of them a name may refer to at a given place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from symgd.check import notation
from symgd.check.tree import (
    BINDERS,
    LAYER,
    ONE,
    SUB,
    SUP,
    Node,
    head_symbol,
    index,
    integer,
    layer_of,
    likeliest,
    negated,
    offset_of,
    product,
    shifted,
    symbol,
)

NEAR_SECTIONS = 2  # how far away a definition is still likely to be about the same problem
_MOST_CANDIDATES = 4  # a name that is reused more often is not looked up further back
_INPUTS = (notation.FEATURES | notation.WEIGHTS | notation.COUNTS | notation.CONSTANTS) - {"δ", "σ"}


@dataclass(frozen=True)
class Definition:
    head: Node  # a symbol, or a call of one
    body: Node
    line: int = 0
    cell: int | None = None
    section: int = field(default=0, compare=False)
    restates: bool = field(default=False, compare=False)  # was shown to equal the one before
    written: Node | None = field(default=None, compare=False)  # the body, with h(x) for a formal

    @property
    def symbol(self) -> Node:
        return self.head.args[0] if self.head.kind == "call" else self.head

    @property
    def name(self) -> str:
        return self.symbol.name

    @property
    def formals(self) -> tuple[Node, ...]:
        return self.head.args[1:] if self.head.kind == "call" else ()

    def order(self) -> tuple[int, int]:
        return self.cell or 0, self.line

    @property
    def place(self) -> str:
        return f"line {self.line}" if self.cell is None else f"cell {self.cell}, line {self.line}"


class Scope:
    """The definitions made so far, and those still to come."""

    def __init__(self) -> None:
        self.section = 0  # of the statement that is being judged
        self.earlier: list[Definition] = []
        self.later: dict[str, list[Definition]] = defaultdict(list)
        self.used: set[Definition] = set()  # by a claim that was judged
        self.confirmed: set[Definition] = set()  # by one that was correct
        self.given = -1  # the last section whose definitions hold throughout
        self._in_losses: set[tuple[int, str]] = set()  # names, with their section
        self._by_name: dict[str, list[Definition]] = defaultdict(list)
        self._candidates: dict[Node, list[Definition]] = {}
        self.reached: dict[object, set[str] | None] = {}  # by each loss; a cache for the resolver

    def define(self, definition: Definition) -> None:
        self.earlier.append(definition)
        self._by_name[definition.name].append(definition)
        self._candidates.clear()
        self.reached.clear()
        if is_loss_name(definition.name):
            self._in_losses |= {(definition.section, name) for name in definition.body.names()}

    def enter(self, section: int) -> None:
        """Go on to the next statement."""
        self.section = section
        self._candidates.clear()
        self.reached.clear()

    def _has_lapsed(self, definition: Definition) -> bool:
        """A formula for the data or the weights is an aside, unless a loss beside it uses it."""
        is_input = definition.name in _INPUTS and not definition.formals
        is_old = self.given < definition.section < self.section - NEAR_SECTIONS
        return is_input and is_old and (definition.section, definition.name) not in self._in_losses

    def is_defined(self, use: Node) -> bool:
        return bool(self.candidates(use))

    def candidates(self, use: Node) -> list[Definition]:
        """The definitions that fit a symbol, the nearest first."""
        if use not in self._candidates:
            self._candidates[use] = self._fitting(use)
        return self._candidates[use]

    def _fitting(self, use: Node) -> list[Definition]:
        recent = self._by_name.get(use.name, [])[: -4 * _MOST_CANDIDATES : -1]
        found = [d for d in recent if fits(d.symbol, use) and not self._has_lapsed(d)]
        if not found:
            return []
        found.sort(key=lambda d: bool(d.symbol.args) != bool(use.args) and is_loss_name(d.name))
        fresh = next((d for d in found if not d.restates), found[0])
        found.remove(fresh)

        def distance(definition: Definition) -> tuple[int, bool]:
            # δ_j and δ_k may be two things, if one section defines both.
            is_twin = definition.section == fresh.section and definition.symbol.args == use.args
            return -len(fixed_indices(definition.symbol)), not (is_twin and use.args)

        return sorted([fresh, *found], key=distance)[:_MOST_CANDIDATES]

    def names_under(self, definition: Definition) -> set[str]:
        """The names in a definition, and in the nearest definitions of those."""
        names: set[str] = set()
        pending = [definition]
        while pending:
            new = pending.pop().body.names() - names
            names |= new
            pending += [self._by_name[name][-1] for name in new if self._by_name.get(name)]
        return names

    def upcoming(self, use: Node) -> list[Definition]:
        return [d for d in self.later.get(use.name, [])[:_MOST_CANDIDATES] if fits(d.symbol, use)]

    def recent(self, count: int = 40) -> Iterator[Definition]:
        """The nearest definition of each name, the nearest first."""
        seen = set()
        for definition in self.earlier[: -count - 1 : -1]:
            if definition.symbol not in seen:
                seen.add(definition.symbol)
                yield definition


def is_plain(side: Node) -> bool:
    """Whether a side could open a definition: f(x) can, and f(2x) cannot."""
    side = likeliest(side)
    if side.kind == "call":
        return all(arg.kind in ("symbol", "run", "entry") for arg in side.args)
    return side.kind == "symbol"


@lru_cache(maxsize=1024)
def is_loss_name(name: str) -> bool:
    stem = name.split("_")[0].rstrip(notation.HAT + notation.CURLY + notation.BAR).lower()
    return (
        (stem in notation.LOSSES and name[0] not in "jec")
        or stem in ("cost", "ce")
        or name == "the loss"
        or stem.endswith(("loss", "cost"))
    )


def fixed_indices(node: Node) -> list[Node]:
    return [at for at in node.args if integer(at.args[0]) is not None]


def labels_of(head: Node) -> list[Node]:
    """The indices that are part of a defined name, since no letter ranges over them: Z_1, φ_y."""

    def is_letter(at: Node) -> bool:
        return at.kind == "symbol" and not at.args and at.name[0] not in "yY"

    return [
        at
        for at in head.args
        if (at.name != LAYER and not is_letter(at.args[0])) or integer(at.args[0]) is not None
    ]


def fits(head: Node, use: Node) -> bool:
    """Z_1 = … defines only Z_1, and z^[l] = … defines z in any layer."""
    if (layer_of(head) is None) != (layer_of(use) is None):
        return False
    layer = layer_of(head)
    is_last = layer is not None and offset_of(layer)[0].name == "L"
    return all(at in use.args for at in labels_of(head)) and (not is_last or layer == layer_of(use))


def instance(definition: Definition, use: Node, place: str) -> Definition:
    """A definition for any layer l, written for the layer of `use`."""
    general, wanted = (
        next(at.args[0] for at in node.args if at.name == place)
        for node in (definition.symbol, use)
    )
    letter, own_offset = offset_of(general)
    base, wanted_offset = offset_of(wanted)
    if general == wanted or letter.kind != "symbol":
        return definition

    def move(node: Node) -> Node:
        if node.kind != "index" or offset_of(node.args[0])[0] != letter:
            return node
        return node.with_args(
            shifted(base, offset_of(node.args[0])[1] - own_offset + wanted_offset)
        )

    return replace(
        definition, head=definition.head.rewrite(move), body=definition.body.rewrite(move)
    )


def one_term(loss: Definition) -> list[Definition]:
    """What J_i may mean, if J is a sum over i: its term, with or without the number in front."""
    body = likeliest(loss.body)
    is_negated = body.kind == "neg"
    body = likeliest(body.args[0]) if is_negated else body
    *factors, last = body.args if body.kind == "mul" else (body,)
    if loss.symbol.args or last.kind != "sum" or last.args[1].kind != "symbol":
        return []
    head = loss.symbol.with_args(index(last.args[1], SUP))
    numbers = [f.rewrite(lambda n: ONE if n.kind == "symbol" else n) for f in factors]
    terms = [product(*kept, last.args[0]) for kept in (numbers, factors, [])]
    signed = (negated(term) if is_negated else term for term in dict.fromkeys(terms))
    return [replace(loss, head=head, body=term) for term in signed]


def substitute(definition: Definition, arguments: Iterable[Node]) -> Node:
    """The body of a function, with arguments in place of its formals."""
    passed = dict(zip(definition.formals, arguments, strict=True))
    taken = {name for argument in passed.values() for name in argument.names()}

    def avoid_capture(node: Node) -> Node:
        if node.kind in BINDERS and node.args[1].name in taken:
            return node.replace(node.args[1], symbol(node.args[1].name + "'"))
        return node

    def put(node: Node) -> Node:
        for formal, argument in passed.items():
            if (node.kind, node.name) == ("symbol", formal.name) and set(formal.args) <= set(
                node.args
            ):
                return _indexed(argument, [at for at in node.args if at not in formal.args])
        return node

    return definition.body.rewrite(avoid_capture).rewrite(put)


def _indexed(argument: Node, indices: list[Node]) -> Node:
    if not indices:
        return argument
    if head_symbol(argument) is argument:
        return argument.with_args(*sorted([*argument.args, *indices], key=lambda a: a.name == SUB))
    return Node("entry", argument, *indices)
