"""The one tree type that formulas are held in, first as they look and then as they are meant.

The kinds of a meant formula, with their children:

    number                          symbol (indices)        index (position): SUB, SUP or LAYER
    add, mul, list (any number)     neg, transpose, norm    div, pow, hadamard (two)
    function (arguments)            call (symbol, arguments)            entry (body, indices)
    sum, prod, run (body, letter, first, last, condition); a run is the "…" of a list
    diff (body, variable)           gradient, prime (body)              d (body), as in dW
    matrix (a list for each row)    cases (value, condition, value, condition, …)
    relation (operands)             either (readings, the likeliest first)
    optimum (body), as in argmin    unreadable, whose name says why
    members (set), which ends a sum over a set

An either has a name if its readings are guesses at a malformed formula: the name says why.
Resolving names adds opaque and opaque total (arguments), for a function that has no formula; count,
for the size of a set; and computed (inputs), for a caller's own function.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator

BINDERS = ("sum", "prod", "run")
DERIVATIVES = ("diff", "gradient", "prime", "d")
SUB, SUP, LAYER = "sub", "sup", "layer"
UNREADABLE = "unreadable"
AFTER_BRACKETS = "after"  # the name of the prime in f(2x)′, which is not that of f′(2x)


class Node:
    """Immutable. `tex` records the author's spelling, and takes no part in equality."""

    __slots__ = "_free _hash _kinds _letters _nodes _symbols args kind name tex".split()  # noqa: SIM905

    def __init__(self, kind: str, *args: Node, name: str = "", tex: str = ""):
        self.kind, self.args, self.name, self.tex = kind, args, name, tex
        self._hash = hash((kind, name, args))
        self._nodes: list[Node] | None = None
        self._symbols: list[Node] | None = None
        self._kinds: frozenset[str] | None = None
        self._free: frozenset[str] | None = None
        self._letters: list[str] | None = None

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
        if len(args) == len(self.args) and all(map(operator.is_, args, self.args)):
            return self  # which keeps what it has cached
        return Node(self.kind, *args, name=self.name, tex=self.tex)

    def renamed(self, name: str) -> Node:
        return Node(self.kind, *self.args, name=name, tex=self.tex)

    def walk(self) -> list[Node]:
        """This node and all below it, in reading order, by the likeliest reading."""
        if self._nodes is None:
            self._nodes, pending = [], [self]
            while pending:
                node = pending.pop()
                self._nodes.append(node)
                pending.extend(node.args[:1] if node.kind == "either" else reversed(node.args))
        return self._nodes

    def has(self, *kinds: str) -> bool:
        if self._kinds is None:
            self._kinds = frozenset([node.kind for node in self.walk()])
        return not self._kinds.isdisjoint(kinds)

    def symbols(self) -> list[Node]:
        if self._symbols is None:
            self._symbols = [node for node in self.walk() if node.kind == "symbol"]
        return self._symbols

    def names(self) -> set[str]:
        return {node.name for node in self.symbols()}

    def free_names(self) -> frozenset[str]:
        """The names in a formula, without the letters that its sums bind."""
        if self._free is None:
            children = self.args[:1] if self.kind == "either" else self.args
            own = frozenset([self.name] if self.kind == "symbol" else [])
            bound = (
                {self.args[1].args[0].name if self.args[1].args else self.args[1].name}
                if self.kind in BINDERS
                else set()
            )
            self._free = own.union(*(child.free_names() for child in children)) - bound
        return self._free

    def rewrite(self, change: Callable[[Node], Node]) -> Node:
        """Apply `change` to every node, children first."""
        done: dict[int, Node] = {}  # readings share their parts

        def visit(node: Node) -> Node:
            if not node.args:
                return change(node)
            if id(node) not in done:
                done[id(node)] = change(node.with_args(*map(visit, node.args)))
            return done[id(node)]

        return visit(self)

    def replace(self, old: Node, new: Node) -> Node:
        return self.rewrite(lambda node: new if node == old else node)


def number(value: object) -> Node:
    return Node("number", name=str(value))


def symbol(name: str, *indices: Node) -> Node:
    return Node("symbol", *indices, name=name)


def index(position: Node, place: str = SUB) -> Node:
    return Node("index", position, name=place)


def product(*factors: Node, name: str = "") -> Node:
    return factors[0] if len(factors) == 1 else Node("mul", *factors, name=name)


def total(*terms: Node) -> Node:
    return terms[0] if len(terms) == 1 else Node("add", *terms)


def negated(node: Node) -> Node:
    return node.args[0] if node.kind == "neg" else Node("neg", node)


def function(name: str, *arguments: Node) -> Node:
    return Node("function", *arguments, name=name)


def summed(body: Node, letter: Node | None = None, name: str = "") -> Node:
    """A sum with no bounds. Its `name` is "mean" if it is divided by its number of terms."""
    return Node("sum", body, letter or OMITTED, OMITTED, OMITTED, OMITTED, name=name)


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


def offset_of(position: Node) -> tuple[Node, int]:
    """Split `t - 1` into t and -1."""
    position = likeliest(position)
    if position.kind == "add" and len(position.args) == 2:
        base, step = position.args
        if (size := integer(negated(step) if step.kind == "neg" else step)) is not None:
            return base, -size if step.kind == "neg" else size
    return position, 0


def shifted(base: Node, step: int) -> Node:
    """The reverse of `offset_of`."""
    if (start := integer(base)) is not None:
        return number(start + step)
    size = number(abs(step))
    return total(base, size if step > 0 else negated(size)) if step else base


def layer_of(node: Node) -> Node | None:
    return next((at.args[0] for at in node.args if at.name == LAYER), None)


def factors_of(tree: Node) -> list[Node]:
    """Those of a product, however it is bracketed."""
    tree = likeliest(tree)
    return [f for part in tree.args for f in factors_of(part)] if tree.kind == "mul" else [tree]


def head_symbol(node: Node) -> Node | None:
    """The `f` of `f` or `f(x)`."""
    node = likeliest(node)
    node = node.args[0] if node.kind == "call" else node
    return node if node.kind == "symbol" else None


def is_numeric(tree: Node) -> bool:
    return not tree.has("symbol", UNREADABLE, *DERIVATIVES)


def free_symbols(node: Node) -> Iterator[Node]:
    """The symbols of a formula, without the letters that its sums bind."""
    node = likeliest(node)
    if node.kind == "symbol":
        yield node
    free = node.free_names()
    for child in node.args:
        yield from (found for found in free_symbols(child) if found.name in free)


def index_letters(tree: Node) -> list[str]:
    """The letters that stand as an index in a formula and that no sum of it binds, in order."""
    if tree._letters is None:
        positions = [offset_of(node.args[0])[0] for node in tree.walk() if node.kind == "index"]
        letters = [at.name for at in positions if at.kind == "symbol" and not at.args]
        tree._letters = [k for k in dict.fromkeys(letters) if k in tree.free_names()]
    return tree._letters


def entry_letters(tree: Node) -> list[str]:
    """The index letters that count no layers."""
    layers = {name for node in tree.walk() if node.name == LAYER for name in node.names()}
    return [letter for letter in index_letters(tree) if letter not in layers]


ZERO, ONE, TWO = number(0), number(1), number(2)
OMITTED = Node("omitted")  # a part of a sum, or the condition of a case, that the author left out
OBJECTIVE = Node("symbol", name="the loss", tex=r"\text{loss}")  # what dw or ∇w differentiates
UNNAMED_LOSS = Node("symbol", name="objective_loss", tex=r"\text{objective}")
PARAMETER = "the parameter"  # what ∂_j differentiates by
