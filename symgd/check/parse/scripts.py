"""What a subscript or a superscript is: an index, a label, a power, a transpose or a prime."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from symgd.check import notation
from symgd.check.limits import Unreadable
from symgd.check.parse.vocabulary import Vocabulary, factors, is_prime, items, letters, unwind
from symgd.check.tree import (
    AFTER_BRACKETS,
    LAYER,
    SUB,
    SUP,
    Node,
    function,
    index,
    integer,
    number,
    symbol,
)

_TRANSPOSES = ("T", "⊤")
_DECORATIONS = notation.WEIGHTS | set("δλac")  # the θ of h_θ


class Scripted(NamedTuple):
    symbol: Node  # with its labels and indices
    variables: list[Node]  # what a subscript differentiates it by
    outer: list[Node]  # the scripts that act on its value


class Scripts:
    def __init__(self, known: Vocabulary, read: Callable[[Node], Node]):
        self.known, self.read = known, read

    def on_name(self, base: Node, scripts: list[Node], is_called: bool) -> Scripted:
        name, tex = base.name, base.tex
        indices: list[Node] = []
        variables: list[Node] = []
        outer: list[Node] = []
        for script in (part for whole in scripts for part in _split_superscript(whole)):
            look = script.args[-1]
            if is_prime(script):
                is_own_name = name.rstrip("'") in self.known.primed and not is_called
                if is_own_name or name + "'" in self.known.indices:
                    name, tex = name + "'", tex + "'"
                else:
                    outer.append(script)
            elif script.kind == "sup" and (raised := self._raised_index(base.name, look)):
                indices.append(raised)
            elif script.kind == "sup" and self._is_label(base.name, look):
                name, tex = f"{name}_{_label(look)}", f"{tex}^{{{_spell(look)}}}"
            elif script.kind != "sub":
                outer.append(script)
            elif self._is_partial(base.name, look, is_called):
                variables = [self.read(item) for item in factors(look)]
            elif self._is_decoration(base.name, look, is_called):
                tex += f"_{{{_spell(look)}}}"
            else:
                listed = items(look.args[0] if look.kind == "group" else look)
                for item in listed:
                    if not listed[1:] and (digits := self._row_and_column(base.name, item)):
                        indices += map(index, digits)
                    elif positions := self._positions(base.name, item):
                        indices += map(index, positions)
                    else:
                        name, tex = f"{name}_{_label(item)}", f"{tex}_{{{_spell(item)}}}"
        indices.sort(key=lambda found: found.name == SUB)
        return Scripted(Node("symbol", *indices, name=name, tex=tex), variables, outer)

    def on_value(self, node: Node, scripts: list[Node], is_function: bool = False) -> Node:
        if node.kind == "norm":
            scripts = sorted(scripts, key=lambda script: script.kind != "sub")
        for script in scripts:
            look = script.args[-1]
            if is_prime(script):
                is_slope = node.kind == "call" and node.args[0].name in ("σ", "g", "f")
                transposes = self.known.primes_transpose and not (is_function or is_slope)
                is_after = node.kind in ("call", "function") and not is_function
                for _ in range(look.name.count("'") if script.kind == "sup" else 1):
                    prime = Node("prime", node, name=AFTER_BRACKETS * is_after)
                    node = Node("transpose", node) if transposes else prime
            elif script.kind == "factorial":
                node = function("factorial", node)
            elif script.kind == "sub":
                node = self._subscripted(node, look)
            else:
                node = self._superscripted(node, look)
        return node

    def _subscripted(self, node: Node, look: Node) -> Node:
        if node.kind == "prime":
            return Node("diff", node.args[0], self.read(look))
        if node.kind == "norm":
            return Node("norm", *node.args, name=look.name)
        if node.kind == "function" and node.name == "abs":
            return Node("norm", *node.args, name=look.name)
        positions = [at for item in items(look) for at in self._positions("", item)]
        if positions:
            return Node("entry", node, *map(index, positions))
        if node.kind in ("matrix", "list"):
            return node  # a caption, such as its size
        if node.kind == "call" and look.kind == "name":  # J(w)_ridge
            name = node.args[0]
            return node.with_args(name.renamed(f"{name.name}_{look.name}"), *node.args[1:])
        raise Unreadable("cannot read the subscript of a bracket")

    def _superscripted(self, node: Node, look: Node) -> Node:
        if look.name in _TRANSPOSES or (look.name == "t" and self._t_transposes(node)):
            return Node("transpose", node)
        if look.name in ("†", "+"):
            return function("pinv", node)
        is_of_data = node.kind == "call" and node.args[-1] == symbol("x")  # h(x)^i is no power
        if (look.kind == "group" and look.args[0].name == "i") or (is_of_data and look.name == "i"):
            return Node("entry", node, index(symbol("i"), SUP))
        if look.kind == "terms" and [*letters(look)] in (["T"], ["⊤"]) and node != symbol("e"):
            return Node("transpose", function("inv", node))
        if node == symbol("e") and not (look.name == "2" and "e" in self.known.defined):
            return function("exp", self.read(look))
        return Node("pow", node, self.read(look))

    def _t_transposes(self, node: Node) -> bool:
        is_vector = node.name in notation.WEIGHTS | notation.FEATURES or node.kind == "add"
        return is_vector and not self.known.counts_steps and "t" not in self.known.variables

    def _is_label(self, name: str, look: Node) -> bool:
        is_statistic = look.name == "2" and name in ("χ", "R")
        is_layer = look.name in self.known.raised_labels and name != "e"
        return (
            is_statistic or is_layer or (look.kind == "mark" and look.name != "+") or _is_word(look)
        )

    def _is_partial(self, name: str, look: Node, is_called: bool) -> bool:
        """f_x for a function f(x, y), J_w for a loss J, and D_w, grad_w or g_w for the loss."""
        label = letters(look)
        if name == "g" and name not in self.known.functions:
            return look.name in notation.WEIGHTS
        if name in ("D", "grad"):
            return len(label) == 1 and label[0] in self.known.variables | notation.WEIGHTS | {"m"}
        if name not in self.known.undecorated or look.kind == "items" or not label:
            return False
        if is_called and name in notation.MODELS and label[0] in notation.WEIGHTS:
            return False
        if look.name in notation.WEIGHTS:
            is_argument = look.name in self.known.functions.get(name, ())
            is_loss = name.lower() in notation.LOSSES or (
                is_argument and name not in notation.MODELS
            )
            return is_loss and not is_called
        return set(label) <= self.known.functions.get(name, set()) - self.known.indices

    def _is_decoration(self, name: str, look: Node, is_called: bool) -> bool:
        label = letters(look)
        is_function = is_called or name in self.known.functions or name in set("EhfJL")
        if not (label and is_function) or set(label) & self.known.indices - {"m"}:
            return False
        return all(letter[0] in _DECORATIONS | {"m"} for letter in label) and label != ["m"]

    def _raised_index(self, name: str, look: Node) -> Node | None:
        if look.kind == "group" and look.name in "([" and not _is_word(look):
            inside, found = look.args[0], letters(look)
            is_example = inside.name in notation.INDICES or (
                inside.kind == "number" and "e" in self.known.defined
            )
            if name == "e" and not is_example:
                return None
            is_layer = set(found or self.known.superscripts[name] - {"0"}) <= notation.LAYERS
            return index(self.read(inside), LAYER if is_layer or look.name == "[" else SUP)
        found = letters(look)
        if name in self.known.layered and (
            set(found) <= notation.LAYERS if found else integer(look) is not None
        ):
            return index(self.read(look), LAYER)
        is_step = name in notation.WEIGHTS and found in (["t"], ["k"], ["i"], ["n"])
        if is_step and (found != ["t"] or self.known.counts_steps):
            return index(self.read(look), SUP)
        is_example = look.kind == "name" and look.name in self.known.raised_indices
        return index(self.read(look), SUP) if is_example and name != "e" else None

    def _row_and_column(self, name: str, look: Node) -> list[Node]:
        is_pair = look.kind == "number" and len(look.name) == 2 and name in self.known.matrices
        return [number(digit) for digit in look.name] if is_pair else []

    def _positions(self, name: str, look: Node) -> list[Node]:
        """The indices in one item of a subscript; none if the item is a label."""
        if look.has("mark", "times", "relation", "function"):
            return []
        if name in set("CEJL") and (letters(look) == ["i", "n"] or (name, look.name) == ("C", "0")):
            return []  # the losses E_in and C_0
        if look.kind in ("sub", "sup") and look.args[0].kind == "name":
            return [self.read(look)]  # a class label as an index, as in μ_{y_i}
        found = letters(look)
        is_indexed = self.known.is_indexed(name) or "0" in self.known.subscripts[name]
        is_last = is_indexed and all(len(letter) == 1 and letter.isascii() for letter in found)
        is_last &= len(found) < 2 or (len(found) == 2 and not "".join(found).isupper())  # not w_LS
        if not (set(found) <= self.known.indices or is_last):
            return []
        if look.kind == "terms" and len(parts := factors(look.args[0])) == 2:  # the i, d-1 of id-1
            return [self.read(parts[0]), self.read(look.with_args(parts[1], *look.args[1:]))]
        return [self.read(part) for part in factors(look)]


def _is_word(look: Node) -> bool:
    look = look.args[0] if look.kind == "group" else look
    return look.kind == "name" and len(look.name) > 2 and look.name.replace(" ", "").isalpha()


def _label(look: Node) -> str:
    return "".join(node.name for node in look.walk() if not node.args)


def _spell(look: Node) -> str:
    parts = (node.tex or node.name for node in look.walk() if not node.args)
    return ("," if look.has("items") else " ").join(parts)


def _split_superscript(script: Node) -> list[Node]:
    """x^{(i)T}, x^{(i)^2} and z^{[1](i)} carry an index and then something more."""
    if script.kind != "sup":
        return [script]
    first, *rest = factors(script.args[1])
    base, inner = unwind(first)
    is_index = base.kind == "group" and set(letters(base)) <= notation.INDICES | notation.LAYERS
    if not is_index or any(look.name not in (*_TRANSPOSES, "2", "(", "[") for look in rest):
        return [script]
    return [Node("sup", base), *inner, *(Node("sup", look) for look in rest)]
