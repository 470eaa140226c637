"""The small edits that might mend a wrong formula, in the order in which they are worth trying."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from symgd.check.printing import latex
from symgd.check.tree import (
    BINDERS,
    DERIVATIVES,
    OMITTED,
    ONE,
    Node,
    integer,
    negated,
    number,
    product,
    total,
)

Put = Callable[[Node], Node]  # gives the whole formula, with something else in one place


class Repair(NamedTuple):
    mistake: str
    message: str
    tree: Node
    is_whole: bool = False  # only a constant factor on the whole formula


class Coefficient(NamedTuple):
    """A fraction times some sizes over some others, such as 2/m."""

    fraction: Fraction
    above: tuple[Node, ...] = ()
    below: tuple[Node, ...] = ()

    def times(self, other: Coefficient) -> Coefficient:
        above, below = [*self.above, *other.above], [*self.below, *other.below]
        for size in list(above):
            if size in below:
                above.remove(size)
                below.remove(size)
        return Coefficient(self.fraction * other.fraction, tuple(above), tuple(below))

    def inverse(self) -> Coefficient:
        return Coefficient(1 / self.fraction, self.below, self.above)

    def tree(self) -> Node:
        """Without its sign."""
        top, bottom = (
            product(*([number(whole)] if whole != 1 or not sizes else []), *sizes)
            for whole, sizes in (
                (abs(self.fraction.numerator), self.above),
                (self.fraction.denominator, self.below),
            )
        )
        return top if bottom == ONE else Node("div", top, bottom)


def scaled(tree: Node, by: Coefficient) -> Node:
    """A formula times a coefficient, merged into the one that it starts with."""
    if tree.kind == "neg":
        return scaled(tree.args[0], by._replace(fraction=-by.fraction))
    first, *rest = tree.args if tree.kind == "mul" else (tree,)
    if own := _coefficient(first):
        by = own.times(by)
    else:
        rest.insert(0, first)
    result = product(*([by.tree()] if by.tree() != ONE or not rest else []), *rest)
    return negated(result) if by.fraction < 0 else result


def _coefficient(node: Node, in_fraction: bool = False) -> Coefficient | None:
    if whole := integer(node):
        return Coefficient(Fraction(whole))
    if node.kind == "symbol" and not node.args and in_fraction:
        return Coefficient(Fraction(1), (node,))
    if node.kind == "div" or (in_fraction and node.kind in ("mul", "neg")):
        parts = [_coefficient(arg, True) for arg in node.args]
        result = Coefficient(Fraction(-1 if node.kind == "neg" else 1))
        for at, part in enumerate(parts):
            if part is None:
                return None
            result = result.times(part.inverse() if node.kind == "div" and at else part)
        return result
    return None


def places(tree: Node, put: Put = lambda node: node) -> Iterator[tuple[Node, Put, Node]]:
    """Each part of a formula, outermost first, with the way to replace it and its parent."""
    level = [(tree, put, OMITTED)]
    while level:
        yield from level
        level = [
            (child, _putter(node, at, put), node)
            for node, put, _ in level
            for at, child in enumerate(node.args)
            if _is_editable(node, at)
        ]


def _is_editable(parent: Node, at: int) -> bool:
    if parent.kind in (*BINDERS, *DERIVATIVES):
        return at == 0
    return (
        parent.kind != "symbol" and (parent.kind != "call" or at > 0) and parent.args[at] != OMITTED
    )


def _putter(parent: Node, at: int, put: Put) -> Put:
    return lambda new: put(parent.with_args(*parent.args[:at], new, *parent.args[at + 1 :]))


def terms(tree: Node) -> Iterator[tuple[Node, Put]]:
    """The parts that carry a coefficient of their own."""
    for node, put, parent in places(tree):
        if parent.kind in ("omitted", "add", "list", "cases") and node.kind != "relation":
            if node.kind != "list":
                yield node, put


def without(tree: Node, term: Node, put: Put) -> Node:
    gap = Node("gap")

    def close(node: Node) -> Node:
        if node.kind in ("add", "mul") and gap in node.args:
            return (total if node.kind == "add" else product)(*(a for a in node.args if a != gap))
        return node

    return put(gap).rewrite(close).replace(gap, number(0))


def index_edits(tree: Node, letters: list[Node]) -> Iterator[Repair]:
    """`letters` are the positions that the claim mentions."""
    for node, put, _ in places(tree):
        if node.kind == "symbol":
            options = [
                node.with_args(*node.args[:at], index.with_args(letter), *node.args[at + 1 :])
                for at, index in enumerate(node.args)
                for letter in letters
                if letter != index.args[0]
            ]
            if len(node.args) == 2:
                first, second = node.args
                options.append(
                    node.with_args(first.with_args(*second.args), second.with_args(*first.args))
                )
            if not any(index.name == "feature" for index in node.args):
                extra = (Node("index", letter, name="feature", tex="sub1") for letter in letters)
                options += [node.with_args(*node.args, index) for index in extra]
            for option in options:
                yield Repair("index", f"{latex(node)} should be {latex(option)}", put(option))
        elif node.kind == "sum":
            body, index, first, last = node.args
            for letter in letters:
                term = body.replace(index.args[0], letter)
                message = (
                    f"only the term {latex(term)} of the sum over {latex(index)} should remain"
                )
                yield Repair("index", message, put(term))
                yield Repair(
                    "index",
                    f"the sum over {latex(index)} should end at {latex(letter)}",
                    put(node.with_args(body, index, first, letter)),
                )
            for start in {number(0), ONE} - {first}:
                message = f"the sum over {latex(index)} should start at {start.name}"
                yield Repair("index", message, put(node.with_args(body, index, start, last)))


def factor_edits(tree: Node, pool: list[Node]) -> Iterator[Repair]:
    spots = [
        (n, put)
        for n, put, parent in places(tree)
        if parent.kind in ("omitted", "add", "list", "sum", "neg", "cases")
    ]
    spots.sort(key=lambda spot: spot[0].has("sum"))  # inside a sum reads better than before it
    for factor in pool:
        for node, put in spots:
            if node.kind in ("neg", "list", "relation"):
                continue
            parts = node.args if node.kind == "mul" else (node,)
            for at in (
                range(len(parts), -1, -1)
                if factor.name.isupper() or factor.kind == "transpose"
                else [len(parts)]
            ):
                mended = product(*parts[:at], factor, *parts[at:]) if node != ONE else factor
                yield Repair(
                    "missing-factor", f"the factor {latex(factor)} is missing", put(mended)
                )


def shape_edits(tree: Node) -> Iterator[Repair]:
    def flipped(node: Node) -> Node:
        if node.kind == "neg":
            return negated(flipped(node.args[0]))
        return node.args[0] if node.kind == "transpose" else Node("transpose", node)

    for node, put, _ in places(tree):
        if node.kind != "mul":
            continue
        parts = list(node.args)
        for at, part in enumerate(parts):
            if part.kind in ("number", "div"):
                continue
            others = parts[:at] + parts[at + 1 :]
            for to in sorted(range(len(parts)), key=lambda to: to != at):
                for moved in (flipped(part), part)[: 1 + (to != at)]:
                    mended = product(*others[:to], moved, *others[to:])
                    yield Repair("shape", f"{latex(node)} should be {latex(mended)}", put(mended))


def other_edits(tree: Node, pool: list[Node], sums: list[Node]) -> Iterator[Repair]:
    for node, put, parent in places(tree):
        if node.kind == "pow" and (exponent := integer(node.args[1])) is not None:
            for power in (exponent - 1, exponent + 1):
                mended = node.args[0] if power == 1 else node.with_args(node.args[0], number(power))
                yield Repair(
                    "other", f"the power of {latex(node.args[0])} should be {power}", put(mended)
                )
        if parent.kind == "mul":
            yield Repair(
                "other", f"the factor {latex(node)} does not belong", without(tree, node, put)
            )
        if node.kind == "sum":
            yield Repair("other", "there should be no sum", put(node.args[0]))
    for binder in sums if not tree.has("sum") else ():
        first, *rest = (
            tree.args if tree.kind == "mul" and _coefficient(tree.args[0]) else (ONE, tree)
        )
        mended = scaled(
            binder.with_args(product(*rest), *binder.args[1:]),
            _coefficient(first) or Coefficient(Fraction(1)),
        )
        yield Repair("other", f"the sum over {latex(binder.args[1])} is missing", mended)
    for node, put, parent in places(tree):
        if parent.kind in ("mul", "add") and len(list(node.walk())) < 8:
            for other in pool:
                mended = negated(other) if node.kind == "neg" else other
                yield Repair("other", f"{latex(node)} should be {latex(mended)}", put(mended))
