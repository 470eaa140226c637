"""What a subscript or a superscript is: an index, a label, a power, a transpose or a prime."""

from __future__ import annotations

from symgd.check import notation
from symgd.check.limits import Unreadable
from symgd.check.reading.vocabulary import Vocabulary, factors, items, letters, unwind
from symgd.check.tree import OMITTED, Node, symbol

_TRANSPOSES = ("T", "⊤")
_DECORATIONS = notation.WEIGHTS | set("δλac")  # the θ of h_θ


class Scripts:
    def __init__(self, vocabulary: Vocabulary):
        self.known = vocabulary

    def _read(self, look: Node) -> Node:
        raise NotImplementedError

    def _symbol(self, base: Node, scripts: list[Node]) -> tuple[Node, list[Node], list[Node]]:
        """A name with its indices; what a subscript differentiates it by; its other scripts."""
        name, tex = base.name, base.tex
        indices: list[Node] = []
        by: list[Node] = []
        outer: list[Node] = []
        for script in (part for whole in scripts for part in _split_superscript(whole)):
            look = script.args[-1]
            label = letters(look)
            if script.kind == "sup" and (position := self._raised_index(base, look)):
                indices.append(Node("index", position, name="sup"))
            elif script.kind == "sup" and (
                look.kind == "mark" or look.name == "[" or _is_word(label, look)
            ):
                if "'" in look.name:
                    outer += [Node("prime", look)] * look.name.count("'")
                else:
                    name, tex = f"{name}_{_label(look)}", f"{tex}^{{{_spell(look)}}}"
            elif script.kind == "sup" and look.name == "2" and name in self.known.squares:
                name, tex = name + "²", tex + "^2"
            elif script.kind != "sub":
                outer.append(script)
            elif self._is_partial(base.name, label, look):
                by = [self._read(item) for item in factors(look)]
            elif positions := self._lowered_indices(base.name, look):
                indices += [Node("index", position, name="sub") for position in positions]
            else:
                tex += f"_{{{_spell(look)}}}"
                is_decoration = label and all(letter[0] in _DECORATIONS for letter in label)
                if not (is_decoration and name in self.known.functions.keys() | set("EhfJL")):
                    name += "_" + _label(look)
        return Node("symbol", *indices, name=name, tex=tex), by, outer

    def _is_partial(self, name: str, label: list[str], look: Node) -> bool:
        """f_x for a function f(x, y), and D_m, grad_w or g_w for the loss."""
        if name == "g" and name not in self.known.functions:
            return look.name in notation.WEIGHTS
        if name in ("D", "grad"):
            return len(label) == 1 and label[0] not in ("i", "j", "k")
        arguments = self.known.functions.get(name, set())
        is_hypothesis = name in ("h", "f") and look.name in notation.WEIGHTS
        return (
            bool(label) and set(label) <= arguments and look.kind != "items" and not is_hypothesis
        )

    def _raised_index(self, base: Node, look: Node) -> Node | None:
        if look.kind == "group" and look.name == "(" and base.name != "e":
            inside = look.args[0]
            return None if _is_word(letters(inside), inside) else self._read(inside)
        if look.kind == "group" and base.name == "e" and look.args[0].name in notation.INDICES:
            return self._read(look.args[0])
        is_step = base.name in notation.WEIGHTS and letters(look) in (["t"], ["k"])
        is_index = look.kind == "name" and look.name in self.known.raised_indices
        return self._read(look) if is_step or is_index else None

    def _lowered_indices(self, name: str, look: Node) -> list[Node]:
        look = look.args[0] if look.kind == "group" else look
        label = letters(look)
        takes_any = name in notation.WEIGHTS | set("xyφ") and len(label) == 1
        if not all(
            letter in self.known.indices or (takes_any and len(letter) == 1 and letter.isascii())
            for letter in label
        ) or look.has("mark", "times", "relation", "function"):
            return []
        return [self._read(part) for item in items(look) for part in factors(item)]

    def _scripted(self, node: Node, scripts: list[Node], is_function: bool = False) -> Node:
        primed = False
        if node.kind == "norm":
            scripts = sorted(scripts, key=lambda script: script.kind != "sub")
        for script in scripts:
            look = script.args[-1]
            primes = look.name.count("'") if look.kind == "mark" else script.kind == "prime"
            if primes:
                transposes = self.known.primes_transpose and not is_function
                for _ in range(primes):
                    node = Node("transpose" if transposes else "prime", node)
            elif script.kind == "factorial":
                node = function("factorial", node)
            elif script.kind == "sub" and primed:
                node = Node("diff", node.args[0], self._read(look))
            elif script.kind == "sub" and node.kind == "norm":
                node = Node("norm", *node.args, name=look.name)
            elif script.kind == "sub":
                positions = self._lowered_indices("", look)
                if not positions:
                    raise Unreadable("cannot read the subscript of a bracket")
                node = Node("entry", node, *(Node("index", at, name="sub") for at in positions))
            elif look.name in _TRANSPOSES:
                node = Node("transpose", node)
            elif look.name in ("†", "+"):
                node = function("pinv", node)
            elif look.kind == "group" and look.args[0].name == "i":
                node = Node("entry", node, Node("index", symbol("i"), name="sup"))
            elif node == symbol("e") and not (look.name == "2" and "e" in self.known.defined):
                node = function("exp", self._read(look))
            else:
                node = Node("pow", node, self._read(look))
            primed = bool(primes)
        return node


def function(name: str, argument: Node) -> Node:
    if name == "mean":
        return Node("sum", argument, Node("index", OMITTED), OMITTED, OMITTED, name="mean")
    arguments = argument.args if argument.kind == "list" and name != "diag" else (argument,)
    return Node("function", *arguments, name=name)


def _is_word(label: list[str], look: Node) -> bool:
    look = look.args[0] if look.kind == "group" else look
    return look.kind == "name" and len(label[0]) > 2 and label[0].replace(" ", "").isalpha()


def _label(look: Node) -> str:
    return "".join(node.name for node in look.walk() if not node.args)


def _spell(look: Node) -> str:
    parts = (node.tex or node.name for node in look.walk() if not node.args)
    return ("," if look.has("items") else " ").join(parts)


def _split_superscript(script: Node) -> list[Node]:
    """x^{(i)T} and x^{(i)^2} carry an index and then something more."""
    if script.kind != "sup":
        return [script]
    first, *rest = factors(script.args[1])
    base, inner = unwind(first)
    if base.kind != "group" or base.args[0].name not in notation.INDICES | {"τ"} or len(rest) > 1:
        return [script]
    return [Node("sup", base), *inner, *(Node("sup", look) for look in rest)]
