"""The constant in front of a product, such as 2/m."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from symgd.check.tree import ONE, Node, integer, negated, number, product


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
    if own := coefficient_of(first):
        by = own.times(by)
    else:
        rest.insert(0, first)
    result = product(*([by.tree()] if by.tree() != ONE or not rest else []), *rest)
    return negated(result) if by.fraction < 0 else result


def coefficient_of(node: Node, in_fraction: bool = False) -> Coefficient | None:
    if whole := integer(node):
        return Coefficient(Fraction(whole))
    if node.kind == "symbol" and not node.args and in_fraction:
        return Coefficient(Fraction(1), (node,))
    if node.kind == "div" or (in_fraction and node.kind in ("mul", "neg")):
        parts = [coefficient_of(arg, True) for arg in node.args]
        result = Coefficient(Fraction(-1 if node.kind == "neg" else 1))
        for at, part in enumerate(parts):
            if part is None:
                return None
            result = result.times(part.inverse() if node.kind == "div" and at else part)
        return result
    return None


UNIT, MINUS = Coefficient(Fraction(1)), Coefficient(Fraction(-1))
