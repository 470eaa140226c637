"""Decide, for every index, whether it counts examples or features."""

from __future__ import annotations

from collections.abc import Iterator

from symgd.check import notation
from symgd.check.tree import (
    BINDERS,
    EXAMPLE,
    FEATURE,
    OMITTED,
    Node,
    free_names,
    free_symbols,
    integer,
    symbol,
)

_OTHER = {EXAMPLE: FEATURE, FEATURE: EXAMPLE}


def is_target(name: str) -> bool:
    return name.split("_")[0].removesuffix(notation.HAT) in notation.TARGETS


def is_feature(name: str) -> bool:
    return name.split("_")[0].removesuffix(notation.ACCENTS[r"\tilde"]) in notation.FEATURES


class Axes:
    """Names each index node by its axis; its `tex` keeps where it was written."""

    def __init__(self, trees: list[Node], parameters: set[str]):
        self._parameters = parameters
        self._usual: dict[str, str] = {}  # of an index letter, or of the bound of a sum
        self._orders: dict[tuple[str, ...], tuple[str, str]] = {}  # the first x_ij sets the order
        self._per_example: set[str] = set()
        for tree in trees:
            for node in tree.walk():
                if node.kind in BINDERS and (axis := self._shown(_letter(node), node.args[0])):
                    for name in (_letter(node), *node.args[3].names()):
                        self._usual.setdefault(name, axis)
        for tree in trees:
            shown = {name: self._shown(name, tree) for name in set(map(_name, _indices(tree)))}
            for node in tree.symbols():
                self._learn(
                    node, [shown[_name(at)] or self._usual.get(_name(at)) for at in node.args]
                )

    def _learn(self, node: Node, shown: list[str | None]) -> None:
        if len(node.args) == 1 and shown[0] == EXAMPLE and not is_feature(node.name):
            self._per_example.add(node.name)
        if len(node.args) == 2 and is_feature(node.name) and free_names(node) != {node.name}:
            first = shown[0] or _OTHER.get(shown[1] or "")
            first = first or (FEATURE if node.args[1].name == "sup" else EXAMPLE)
            self._orders.setdefault(_slots(node), (first, _OTHER[first]))

    def mark(self, sides: list[Node]) -> list[Node]:
        """The sides of one chain, which share their free indices."""
        letters = {name for side in sides for at in _indices(side) for name in at.names()}
        free = {letter: self._axis(letter, sides) for letter in letters}
        has_rows = any(
            (is_target(node.name) or node.name in self._per_example)
            and node.args
            and integer(node.args[0].args[0]) is not None
            for side in sides
            for node in side.symbols()
        )
        free[""] = EXAMPLE if has_rows else FEATURE  # the axis of the 1 in x_1
        return [self._mark(side, free, {}) for side in sides]

    def _mark(self, node: Node, axes: dict[str, str], done: dict[Node, Node]) -> Node:
        if node not in done:
            if node.kind in BINDERS:
                done[node] = self._mark_binder(node, axes)
            elif node.kind == "symbol":
                done[node] = self._mark_symbol(node, axes)
            elif node.kind == "index":
                done[node] = _marked(node, self._letter_axis(node, axes))
            else:
                done[node] = node.with_args(*(self._mark(arg, axes, done) for arg in node.args))
        return done[node]

    def _mark_binder(self, node: Node, axes: dict[str, str]) -> Node:
        body, _, first, last = node.args
        letter = _letter(node)
        if not letter:
            loose = {name for at in _indices(body) for name in at.names()} & free_names(body)
            ranked = sorted((self._axis(name, [body]), name) for name in loose)
            has_data = any(is_target(name) or is_feature(name) for name in body.names())
            letter = ranked[0][1] if ranked and not (ranked[0][0] == FEATURE and has_data) else "·"
        bound = next((self._usual[name] for name in last.names() if name in self._usual), None)
        axis = self._axis(letter, [body], bound)
        body = self._mark(body, axes | {letter: axis}, {})
        return node.with_args(body, Node("index", symbol(letter), name=axis), first, last)

    def _mark_symbol(self, node: Node, axes: dict[str, str]) -> Node:
        if len(node.args) == 1 and is_feature(node.name) and node.name.isupper():
            node = _split_digits(node)
        if len(node.args) == 2 and is_feature(node.name):
            raised_last = node.args[1].name == "sup"
            usual = (FEATURE, EXAMPLE) if raised_last else (EXAMPLE, FEATURE)
            found = list(self._orders.get(_slots(node), usual))
        elif len(node.args) == 1 and (axis := self._own_axis(node)):
            found = [axis]
        else:
            found = [self._letter_axis(index, axes, node.name) for index in node.args]
        marked = map(_marked, node.args, found, range(len(found)))
        indices = sorted(marked, key=lambda index: index.name)
        return node.with_args(*indices)

    def _own_axis(self, node: Node) -> str | None:
        if is_target(node.name):
            return EXAMPLE
        return FEATURE if node.name in self._parameters and node.args[0].name == "sub" else None

    def _letter_axis(self, index: Node, axes: dict[str, str], owner: str = "x") -> str:
        if letter := _name(index):
            return axes.get(letter, EXAMPLE)
        if index.name == "sup" or owner in self._per_example:
            return EXAMPLE
        return axes[""] if is_feature(owner) else FEATURE

    def _axis(self, letter: str, scope: list[Node], bound: str | None = None) -> str:
        shown = next((axis for tree in scope if (axis := self._shown(letter, tree))), None)
        habit = FEATURE if letter in ("j", "k", "l") or letter.startswith("…") else EXAMPLE
        usual = None if letter.startswith("…") else self._usual.get(letter)
        return shown or bound or usual or habit

    def _shown(self, letter: str, scope: Node) -> str | None:
        """The axis that the use of a letter gives away."""
        votes = set()
        for node in free_symbols(scope):
            order = self._orders.get(_slots(node))
            for place, index in enumerate(node.args):
                if _name(index) != letter or not letter:
                    continue
                if len(node.args) == 1 and (axis := self._own_axis(node)):
                    votes.add((0 if axis == EXAMPLE else 1, axis))
                elif order:
                    votes.add((2, order[place]))
                elif index.name == "sup" or node.name in self._per_example:
                    votes.add((3, EXAMPLE))
                elif node.name in notation.WEIGHTS - ({"w"} if self._parameters else set()):
                    votes.add((4, FEATURE))
        return min(votes)[1] if votes else None


def _letter(binder: Node) -> str:
    index = binder.args[1].args[0]
    return "" if index == OMITTED else index.name


def _name(index: Node) -> str:
    return next((node.name for node in index.symbols()), "")


def _slots(node: Node) -> tuple[str, ...]:
    return (node.name.lower(), *(index.name for index in node.args))


def _indices(tree: Node) -> Iterator[Node]:
    return (node for node in tree.walk() if node.kind == "index")


def _marked(index: Node, axis: str, place: int = 0) -> Node:
    return Node("index", *index.args, name=axis, tex=f"{index.name}{place}")


def _split_digits(node: Node) -> Node:
    """X_{12} is row 1, column 2."""
    digits = node.args[0].args[0]
    if digits.kind != "number" or len(digits.name) != 2:
        return node
    return node.with_args(*(node.args[0].with_args(Node("number", name=d)) for d in digits.name))
