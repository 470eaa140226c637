"""What the letters of a note are used for, learnt from its look before any formula is read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from symgd.check import notation
from symgd.check.parse.layout import Chain
from symgd.check.tree import Node, likeliest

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
    """It grows a section at a time, so that a later section never changes how a line is read."""

    def __init__(self) -> None:
        self.indices = set(notation.INDICES)
        self.raised_indices: set[str] = set()  # the i of y^i
        self.raised_labels: set[str] = set()  # the o of ∂L/∂w^o
        self.subscripts: dict[str, set[str]] = defaultdict(set)  # of each name; "0" for any number
        self.superscripts: dict[str, set[str]] = defaultdict(set)  # likewise, those in brackets
        self.matrices: set[str] = set()  # seen with two indices, so that w_12 has two as well
        self.layered: set[str] = set()  # the W of W^1, whose superscripts are no powers
        self.functions: dict[str, set[str]] = defaultdict(set)  # with their arguments
        self.defined: set[str] = set()
        self.undecorated: set[str] = set()  # defined with no subscript, so that J_w may be ∂J/∂w
        self.variables: set[str] = set()
        self.factors: set[str] = set()  # seen right before another name, so not functions
        self.primed: set[str] = set()  # the u of "u' = …", if u' is a name of its own
        self.has_shorthands = False  # as in "dw = …"
        self.counts_steps = False  # as in w^{t+1}, so that w^t is no transpose
        self.primes_transpose = False

    def learn(self, chains: list[Chain]) -> None:
        for chain in chains:
            is_update = chain.head.kind == "name" and any(
                side.tree.kind == "terms" and chain.head in side.tree.walk()[:3]
                for side in chain.sides[1:2]
            )
            if chain.is_equation and not is_update:
                self._learn_head(factors(likeliest(chain.head)), chain.sides[-1].tree)
            for side in chain.sides:
                self.has_shorthands |= _is_shorthand(factors(side.tree))
                for look in side.tree.walk():
                    self._learn_use(look)
        for name in filter(self.is_indexed, list(self.subscripts)):
            self.indices.update(filter(str.islower, self.subscripts[name]))

    def is_indexed(self, name: str) -> bool:
        return not self.subscripts[name].isdisjoint(self.indices)

    def _learn_head(self, head: tuple[Node, ...], value: Node) -> None:
        base, scripts = unwind(head[0])
        if base.kind != "name" or len(head) > 2:
            return
        is_new = base.name not in self.defined and base.name not in self.functions
        if any(map(is_prime, scripts)):
            if is_new and len(head) == 1 and base.name not in notation.FUNCTION_LETTERS:
                self.primed.add(base.name)
            return
        if len(head) == 1:
            self.defined.add(base.name)
        elif base.name not in ("x", "X") and (names := plain_names(head[1])):
            # θ(s) = 1/(1 + exp(-s)) is a function, but w(t) counts steps.
            used = {look.name for look in value.walk()}
            is_formula = base.name not in used and set(names) <= used - notation.INDICES
            if base.name not in notation.WEIGHTS or is_formula:
                self.functions[base.name].update(names)
        if is_new and not scripts:
            self.undecorated.add(base.name)

    def _learn_use(self, look: Node) -> None:
        if parts := derivative_parts(look):
            variable, scripts = unwind(parts[1][1])
            self.variables.add(variable.name)
            if any(map(is_prime, scripts)) and variable.name not in ("x", "X", "β", "θ"):
                self.primed.add(variable.name)  # by those four, the prime is a transpose
            raised = (s.args[1] for s in scripts if s.kind == "sup" and s.args[1].kind == "name")
            self.raised_labels.update(s.name for s in raised if s.name in notation.LAYER_NAMES)
        elif look.kind == "prime" and (look.args[0].name in ("X", "β") or _is_tuple(look.args[0])):
            self.primes_transpose = True
        elif look.kind == "product":
            pairs = zip(look.args, look.args[1:], strict=False)
            self.factors.update(a.name for a, b in pairs if a.kind == unwind(b)[0].kind == "name")
            self.primes_transpose |= any(map(_is_inner_product, look.args, look.args[1:]))
        elif look.kind in ("sub", "sup"):
            base, script = unwind(look)[0], look.args[1]
            if base.kind == "name":
                self._learn_script(base.name, look.kind, script)
            elif base.kind == "operator" and look.kind == "sub" and base.name in ("sum", "prod"):
                self.indices.update(_bound_letters(script))
            elif base.kind == "operator" and look.kind == "sub":
                self.variables.update(letters(script)[:1])

    def _learn_script(self, name: str, kind: str, script: Node) -> None:
        found = letters(script)
        self.counts_steps |= found == ["t"] and script.has("terms")
        if script.kind == "terms" and len(found) == 1 and name in notation.WEIGHTS:
            self.indices.update(filter(str.islower, found))  # the s of β_{s+1}
        if kind == "sub":
            parts = [part for item in items(script) for part in factors(item)]
            if len(parts) <= 2 and all(len(letter) == 1 and letter.isascii() for letter in found):
                is_pair = len(parts) == 2 and not script.has("terms")
                if is_pair and not self.indices.isdisjoint(found):
                    self.matrices.add(name)
                self.subscripts[name].update(found or "0")
        elif script.kind == "group":
            self.superscripts[name].update(found or "0")
        elif script.name in ("i", "j", "k", "n") and name[0] in notation.TARGETS:
            self.raised_indices.add(script.name)
        elif name != "e" and (script.name == "1" or (found and set(found) <= notation.LAYERS)):
            self.layered.add(name)


def is_prime(script: Node) -> bool:
    return script.kind == "prime" or (
        script.args[-1].kind == "mark" and "'" in script.args[-1].name
    )


def _is_shorthand(side: tuple[Node, ...]) -> bool:
    is_led_by_d = len(side) == 2 and (side[0].kind, side[0].name) == ("name", "d")
    return is_led_by_d and unwind(side[1])[0].kind == "name"


def _is_tuple(look: Node) -> bool:
    return look.kind == "group" and look.args[0].kind == "items"


def _is_inner_product(left: Node, right: Node) -> bool:
    """As x_i'β, Z'Z and Octave's y'*h are."""
    base, scripts = unwind(left)
    names = {base.name, unwind(right)[0].name}
    is_octave = right.name == "*" and base.name in notation.TARGETS | notation.WEIGHTS | {"A"}
    is_linear = "x" in names and bool(names & notation.WEIGHTS)
    is_gram = base == right and base.name.isupper() and base.name not in notation.FUNCTION_LETTERS
    return any(map(is_prime, scripts)) and (is_linear or is_octave or is_gram)


def _bound_letters(script: Node) -> Iterator[str]:
    bound = script.args[0] if script.kind == "relation" else script
    for base, scripts in (unwind(part) for item in items(bound) for part in factors(item)):
        if base.kind == "name" and len(base.name) == 1 and base.name.islower():
            yield base.name + "'" * sum(map(is_prime, scripts))
