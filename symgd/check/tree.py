"""The one tree type that formulas are held in, first as they look and then as they are meant.

The kinds of a meant formula, with their children:

    number                          symbol (indices)        index (position); named by its axis
    add, mul, list (any number)     neg, transpose, norm    div, pow, hadamard (two)
    function (arguments)            call (symbol, arguments)
    sum, prod, run (body, index, first, last); a run is the "…" of a list
    diff (body, variable)           gradient, prime (body)
    matrix (a list for each row)    cases (value, condition, value, condition, …)
    relation (operands)             either (readings, the likeliest first)
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

BINDERS = ("sum", "prod", "run")
DERIVATIVES = ("diff", "gradient", "prime")
EXAMPLE, FEATURE = "example", "feature"


class Node:
    """Immutable. `tex` records the author's spelling, and takes no part in equality."""

    __slots__ = ("_hash", "args", "kind", "name", "tex")

    def __init__(self, kind: str, *args: Node, name: str = "", tex: str = ""):
        self.kind, self.args, self.name, self.tex = kind, args, name, tex
        self._hash = hash((kind, name, args))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Node)
            and self._hash == other._hash
            and (self.kind, self.name, self.args) == (other.kind, other.name, other.args)
        )

    def __repr__(self) -> str:
        inside = f"({', '.join(map(repr, self.args))})" if self.args else ""
        return (
            self.name + inside if self.name and not inside else f"{self.kind}:{self.name}{inside}"
        )

    def with_args(self, *args: Node) -> Node:
        return Node(self.kind, *args, name=self.name, tex=self.tex)

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in reading order, by the likeliest reading."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(node.args[:1] if node.kind == "either" else reversed(node.args))

    def has(self, *kinds: str) -> bool:
        return any(node.kind in kinds for node in self.walk())

    def symbols(self) -> list[Node]:
        return [node for node in self.walk() if node.kind == "symbol"]

    def names(self) -> set[str]:
        return {node.name for node in self.symbols()}

    def rewrite(self, change: Callable[[Node], Node]) -> Node:
        """Apply `change` to every node, children first."""
        done: dict[int, Node] = {}  # readings share their parts

        def visit(node: Node) -> Node:
            if id(node) not in done:
                done[id(node)] = change(node.with_args(*map(visit, node.args)))
            return done[id(node)]

        return visit(self)

    def replace(self, old: Node, new: Node) -> Node:
        return self.rewrite(lambda node: new if node == old else node)


@dataclass(frozen=True)
class Definition:
    head: Node  # a symbol, or a call of one
    body: Node
    line: int
    others: tuple[Node, ...] = ()  # further forms of the body, which may show shapes

    @property
    def symbol(self) -> Node:
        return self.head.args[0] if self.head.kind == "call" else self.head

    @property
    def formals(self) -> tuple[Node, ...]:
        return self.head.args[1:] if self.head.kind == "call" else ()


def number(value: object) -> Node:
    return Node("number", name=str(value))


def symbol(name: str, *indices: Node) -> Node:
    return Node("symbol", *indices, name=name)


def product(*factors: Node, name: str = "") -> Node:
    return factors[0] if len(factors) == 1 else Node("mul", *factors, name=name)


def total(*terms: Node) -> Node:
    return terms[0] if len(terms) == 1 else Node("add", *terms)


def negated(node: Node) -> Node:
    return node.args[0] if node.kind == "neg" else Node("neg", node)


def either(*readings: Node) -> Node:
    distinct = list(dict.fromkeys(readings))
    return distinct[0] if len(distinct) == 1 else Node("either", *distinct)


def likeliest(node: Node) -> Node:
    while node.kind == "either":
        node = node.args[0]
    return node


def integer(node: Node) -> int | None:
    is_small = node.kind == "number" and node.name.isdecimal() and len(node.name) < 10
    return int(node.name) if is_small else None


def head_symbol(node: Node) -> Node | None:
    """The `f` of `f` or `f(x)`."""
    node = likeliest(node)
    node = node.args[0] if node.kind == "call" else node
    return node if node.kind == "symbol" else None


def free_symbols(node: Node) -> Iterator[Node]:
    """The symbols of a formula, without the indices that its sums bind."""
    node = likeliest(node)
    if node.kind in BINDERS:
        body, index, *bounds = node.args
        letter = index.args[0].name
        yield from (found for found in free_symbols(body) if found.name != letter)
        children = bounds
    else:
        children = list(node.args)
        if node.kind == "symbol":
            yield node
    for child in children:
        yield from free_symbols(child)


def free_names(node: Node) -> set[str]:
    return {found.name for found in free_symbols(node)}


def neighbours(trees: Iterable[Node]) -> Iterator[tuple[Node, bool, Node]]:
    """Each two adjacent factors, and whether the first is transposed."""
    for node in (node for tree in trees for node in tree.walk() if node.kind == "mul"):
        for left, right in pairwise(map(likeliest, node.args)):
            inner = left.args[0] if left.kind == "transpose" else left
            yield head_symbol(inner) or inner, inner is not left, head_symbol(right) or right


def has_axis(node: Node, axis: str) -> bool:
    return any(index.name == axis for index in node.args)


def feature_number(node: Node) -> int | None:
    return next((integer(index.args[0]) for index in node.args if index.name == FEATURE), None)


ZERO, ONE, TWO = number(0), number(1), number(2)
OMITTED = Node("omitted")  # a bound of a sum that the author left out
ALL_ROWS = (Node("index", symbol("·"), name=EXAMPLE), OMITTED, OMITTED)  # the range of a bare sum
