"""How far a sum, a derivative, a logarithm or a slash reaches.

Authors leave this to the reader. Where a reader could take it two ways, both are kept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from symgd.check import notation
from symgd.check.limits import Unreadable
from symgd.check.parse.ellipsis import DOTS, fill_dots
from symgd.check.tree import (
    BINDERS,
    DERIVATIVES,
    ONE,
    Node,
    either,
    likeliest,
    negated,
    product,
    total,
)


class Operand(NamedTuple):
    node: Node
    bare: bool = False  # a number or a letter, as opposed to something in brackets


class Prefix(NamedTuple):
    """Something that acts on what follows it."""

    kind: str  # "sum", "derivative" or "function"
    apply: Callable[[Node], Node]
    letter: str = ""  # of a sum
    may_reach_on: bool = False  # to the end of its term, as the logarithm of a density does


Unit = Operand | Prefix | str  # a string is a sign of multiplication or division
Term = tuple[bool, list[Unit]]  # whether it is negative, and its units


def add_terms(terms: list[Term]) -> Node:
    later: list[Node] = []  # the terms to the right, last first
    for negative, units in reversed(_join_dangling(_with_dots_apart(terms))):
        term = _signed(negative, multiply(units))
        wider = _wider_readings(negative, units, later[::-1]) if later and _acts(units) else []
        if not wider:
            later.append(term)
            continue
        narrow = _total([term, *later[::-1]])
        is_sum = any(isinstance(unit, Prefix) and unit.kind == "sum" for unit in units)
        reaches = is_sum and _inside(units, later[::-1])
        later = [either(wider[0], narrow, *wider[1:]) if reaches else either(narrow, *wider)]
    return _total(later[::-1])


def _acts(units: list[Unit]) -> bool:
    return any(isinstance(unit, Prefix) for unit in units)


def _total(terms: list[Node]) -> Node:
    return total(*fill_dots(terms, "sum"))


def _signed(negative: bool, term: Node) -> Node:
    return Node("neg", term) if negative else term


def _stems(units: list[Unit]) -> set[str]:
    return {name for unit in units if isinstance(unit, Operand) for name in unit.node.names()}


def _with_dots_apart(terms: list[Term]) -> Iterator[Term]:
    """`a_1 + a_2 … + b` and `a_1 + a_2 … a_n` have lost a plus sign or two."""
    for at, (negative, units) in enumerate(terms):
        dots = [k for k, unit in enumerate(units) if unit == Operand(DOTS)]
        is_series = at and dots and _stems(units[: dots[0]]) == _stems(terms[at - 1][1])
        if is_series and dots[0] and not any(isinstance(unit, (str, Prefix)) for unit in units):
            parts: list[list[Unit]] = [units[: dots[0]], [Operand(DOTS)], units[dots[-1] + 1 :]]
            yield from ((negative, part) for part in parts if part)
        else:
            yield negative, units


def _join_dangling(terms: Iterable[Term]) -> list[Term]:
    """In `Σ -2x` the minus is a sign, not a subtraction."""
    joined: list[Term] = []
    for negative, units in terms:
        if joined and isinstance(joined[-1][1][-1], Prefix):
            first, *rest = units
            if negative and isinstance(first, Operand):
                units = [first._replace(node=negated(first.node)), *rest]
            elif negative:
                units = [Operand(negated(ONE)), *units]
            joined[-1][1].extend(units)
        else:
            joined.append((negative, list(units)))
    return joined


def _wider_readings(negative: bool, units: list[Unit], later: list[Node]) -> list[Node]:
    """The readings in which an operator of this term also covers later terms."""

    def covering(at: int, count: int) -> Node:
        body = _total([multiply(units[at + 1 :]), *later[:count]])
        term = _signed(negative, multiply([*units[: at + 1], Operand(body)]))
        return _total([term, *later[count:]])

    readings: list[Node] = []
    for at, unit in enumerate(units):
        if not isinstance(unit, Prefix):
            continue
        if unit.kind == "sum" and (count := _inside(units[at:], later, only_first=True)):
            readings = [covering(at, count), covering(at, len(later)), *readings]
        elif unit.kind == "derivative" and at == 0 and not _total(later).has(*DERIVATIVES):
            operand, *more = units[1:]
            if more or not isinstance(operand, Operand) or likeliest(operand.node).kind != "add":
                readings.append(covering(at, len(later)))
    return readings


def _inside(units: list[Unit], later: list[Node], only_first: bool = False) -> int:
    """How many later terms must be inside a sum, since they mention its index."""
    count = 0
    for at, unit in enumerate(units[:1] if only_first else units):
        if isinstance(unit, Prefix) and unit.kind == "sum":
            indexed = unit.letter in multiply(units[at + 1 :]).free_names()
            for number, term in enumerate(later, 1):
                if unit.letter in term.free_names() or (not indexed and _has_loose_data(term)):
                    count = max(count, number)
    return count


def _has_loose_data(node: Node) -> bool:
    node = likeliest(node)
    if node.kind == "symbol":
        return node.name.removesuffix(notation.HAT) in ("x", "y", "Y")
    return node.kind not in BINDERS and any(map(_has_loose_data, node.args))


def multiply(units: list[Unit]) -> Node:
    rest: list[Operand | str] = []  # last first
    for unit in reversed(units):
        if isinstance(unit, Prefix):
            rest = _apply(unit, rest[::-1])[::-1]
        else:
            rest.append(unit)
    return _product(rest[::-1])


def _apply(prefix: Prefix, rest: list[Operand | str]) -> list[Operand | str]:
    if rest and rest[0] in ("·", "*", "×"):
        rest = rest[1:]
    if not rest or isinstance(first := rest[0], str):
        raise Unreadable(f"a {prefix.kind} has nothing to act on")
    if prefix.kind == "sum":
        whole = prefix.apply(_product(rest))
        marked = (isinstance(u, Operand) and prefix.letter in u.node.free_names() for u in rest)
        end = max((at for at, is_marked in enumerate(marked, 1) if is_marked), default=len(rest))
        if whole.kind == "prod" and end < len(rest):
            short = Operand(prefix.apply(_product(rest[:end])))  # as far as its index goes
            whole = either(whole, _product([short, *rest[end:]]))
        return [Operand(whole)]
    narrow = Operand(prefix.apply(first.node))
    if prefix.kind == "function":
        run = max(1, _bare_run(rest))
        wide = prefix.apply(_product(rest[:run]))
        likely = Operand(either(wide, _product([narrow, *rest[1:run]])))
        if prefix.may_reach_on and rest[run:] and first.bare:
            return [Operand(either(_product([likely, *rest[run:]]), prefix.apply(_product(rest))))]
        return [likely, *rest[run:]]
    readings = [prefix.apply(_product(rest)), _product([narrow, *rest[1:]])]
    if cut := next((at for at, unit in enumerate(rest) if isinstance(unit, str)), 0):
        readings.append(_product([Operand(prefix.apply(_product(rest[:cut]))), *rest[cut:]]))
    if rest[1:2] == ["⊙"] or any(not isinstance(u, str) and u.node.has("diff") for u in rest[1:]):
        readings.reverse()  # a product of derivatives, as in the chain rule
    return [Operand(either(*readings))]


def _bare_run(units: list[Operand | str]) -> int:
    ends = (at for at, unit in enumerate(units) if isinstance(unit, str) or not unit.bare)
    return next(ends, len(units))


def _product(units: list[Operand | str]) -> Node:
    if "⊙" in units:
        at = units.index("⊙")
        return Node("hadamard", _product(units[:at]), _product(units[at + 1 :]))
    if "/" not in units:
        operands = fill_dots([unit.node for unit in units if isinstance(unit, Operand)], "prod")
        if not operands:
            raise Unreadable("a product or a quotient lacks an operand")
        return product(*operands, name=next((s for s in "·*×" if s in units), ""))
    at = units.index("/")
    above, below = _product(units[:at]), units[at + 1 :]
    run = _bare_run(below)
    # 1/2m is 1/(2m), but 1/2x is more likely half of x.
    lengths = dict.fromkeys([1, min(max(run, 1), 2), max(run, 1)])
    if run > 1 and isinstance(second := below[1], Operand) and second.node.name in notation.COUNTS:
        lengths = {2: None} | lengths
    return either(
        *(
            _product([Operand(Node("div", above, _product(below[:length]))), *below[length:]])
            for length in list(lengths)[: 1 if below.count("/") > 2 else None]
        )
    )
