"""What the letters of a note are used for, learnt from its look before any formula is read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from symgd.check import notation
from symgd.check.reading.layout import Chain
from symgd.check.tree import Node

SCRIPTS = ("sub", "sup", "prime", "factorial")


def factors(look: Node) -> tuple[Node, ...]:
    return look.args if look.kind == "product" else (look,)


def items(look: Node) -> tuple[Node, ...]:
    return look.args if look.kind == "items" else (look,)


def unwind(look: Node) -> tuple[Node, list[Node]]:
    """A factor's base, and the scripts and primes on it, innermost first."""
    scripts = []
    while look.kind in SCRIPTS:
        scripts.append(look)
        look = look.args[0]
    return look, scripts[::-1]


def letters(look: Node) -> list[str]:
    return [node.name for node in look.walk() if node.kind == "name"]


def plain_names(group: Node) -> list[str] | None:
    """The names in `(x_i, θ)`; None if the brackets hold more than names."""
    if group.kind != "group":
        return None
    names = []
    for item in items(group.args[0]):
        base = unwind(item)[0]
        if base.kind == "name":
            names.append(base.name)
        elif base.kind != "dots":
            if (inner := plain_names(base)) is None:
                return None
            names += inner
    return names


def is_mark(look: Node) -> bool:
    """Whether a factor is the ∂, d or δ of a derivative."""
    base, scripts = unwind(look)
    return base.name in ("∂", "d", "δ") and all(script.kind == "sup" for script in scripts)


def derivative_parts(look: Node) -> tuple[tuple[Node, ...], tuple[Node, ...]] | None:
    """The factors above and below the line, if a fraction is a derivative."""
    if look.kind != "fraction":
        return None
    above, below = map(factors, look.args)
    return (above, below) if is_mark(above[0]) and is_mark(below[0]) and below[1:] else None


class Vocabulary:
    def __init__(self, chains: list[Chain]):
        self.indices = set(notation.INDICES)
        self.raised_indices: set[str] = set()  # the i of y^i
        self.functions: dict[str, set[str]] = defaultdict(set)  # with their arguments
        self.defined: set[str] = set()
        self.variables: set[str] = set()
        self.shorthands: set[str] = set()  # the w of "dw = …"
        self.subscripts: set[str] = set()
        self.squares: set[str] = set()  # the χ of "χ² = …"
        self.primes_transpose = False
        for chain in chains:
            if chain.is_equation:
                self._learn_head(factors(chain.head))
            for side in chain.sides:
                for look in side.tree.walk():
                    self._learn_use(look)

    def _learn_head(self, head: tuple[Node, ...]) -> None:
        base = unwind(head[0])[0]
        if base.kind != "name" or len(head) > 2:
            return
        if head[0].kind == "sup" and head[0].args == (base, Node("number", name="2")):
            self.squares |= {base.name} & set("χRrsS")
            if head[1:] and (names := plain_names(head[1])):
                self.functions[base.name + "²"].update(names)
        elif len(head) == 1:
            self.defined.add(base.name)
        elif base.name == "d" and unwind(head[1])[0].kind == "name":
            self.shorthands.add(unwind(head[1])[0].name)
        elif base.name not in notation.WEIGHTS | {"x", "X"} and (names := plain_names(head[1])):
            self.functions[base.name].update(names)

    def _learn_use(self, look: Node) -> None:
        if parts := derivative_parts(look):
            self.variables.add(unwind(parts[1][1])[0].name)
        elif look.kind == "prime" and look.args[0].name in ("X", "β"):
            self.primes_transpose = True
        elif look.kind == "product":
            self.primes_transpose |= any(map(_is_inner_product, look.args, look.args[1:]))
        elif look.kind in ("sub", "sup"):
            base, script = unwind(look)[0], look.args[1]
            if base.kind == "operator" and base.name in ("sum", "prod"):
                self.indices.update(_bounds(script))
            elif base.kind == "operator" and look.kind == "sub":
                self.variables.update(letters(script)[:1])
            elif look.kind == "sub" and base.kind == "name":
                self.subscripts.update(letters(script))
            elif look.kind == "sup" and base.name in notation.TARGETS and script.name in ("i", "n"):
                self.raised_indices.add(script.name)


def _is_inner_product(left: Node, right: Node) -> bool:
    """As x_i'β is."""
    base, scripts = unwind(left)
    is_primed = any(script.kind == "prime" or script.args[-1].name == "'" for script in scripts)
    names = {base.name, unwind(right)[0].name}
    return is_primed and "x" in names and bool(names & notation.WEIGHTS)


def _bounds(script: Node) -> Iterator[str]:
    names = letters(script.args[0] if script.kind == "relation" else script)
    return (name for name in names if len(name) == 1 and name.isascii())
