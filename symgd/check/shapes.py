"""What is a scalar, a vector, a matrix or a size, for one claim and the definitions that it uses.

Only those definitions count, so a note may use n for the examples in one section and for the
features in the next.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from symgd.check import notation
from symgd.check.axes import is_feature, is_target
from symgd.check.note import Definition, Note
from symgd.check.readings import Reading
from symgd.check.tree import (
    BINDERS,
    EXAMPLE,
    FEATURE,
    OMITTED,
    Node,
    free_names,
    head_symbol,
    integer,
    likeliest,
)

BATCH = "batch"
ROWS, ONE_EXAMPLE, COLUMNS, ALL_TRANSPOSED = "rows", "one example", "columns", "all transposed"
_MATRIX_AXES = [(EXAMPLE, FEATURE), (FEATURE, FEATURE), (EXAMPLE, EXAMPLE), (FEATURE, EXAMPLE)]
_LOWER_CASE = {"X": "x", "Y": "y", "Φ": "φ"}


def definitions_used(
    trees: Iterable[Node], known: Mapping[str, Definition]
) -> dict[str, Definition]:
    used: dict[str, Definition] = {}
    pending = list(trees)
    while pending:
        for name in dict.fromkeys(node.name for node in pending.pop().symbols()):
            definition = known.get(name) or known.get(_LOWER_CASE.get(name, ""))
            if definition and name not in used:
                used[name] = definition
                pending.append(definition.body)
    return used


class Shapes:
    def __init__(
        self, note: Note, known: Mapping[str, Definition], claim: list[Node], reading: Reading
    ):
        self.note, self.reading = note, reading
        self.definitions = definitions_used(claim, known)
        self.given = [t for d in self.definitions.values() for t in (d.body, *d.others)]
        self.claim = claim
        self.doubts: list[str] = []
        trees = [*self.given, *claim]
        heads = [definition.head for definition in self.definitions.values()]
        self._symbols = [node for tree in (*trees, *heads) for node in tree.symbols()]
        self.names = {node.name for node in self._symbols}
        self._per_example = {s.name for s in self._symbols if _has_axis(s, EXAMPLE)}
        indices = [node for tree in trees for node in tree.walk() if node.kind == "index"]
        self.feature_letters = {n for i in indices if i.name == FEATURE for n in i.names()}
        self.feature_letters -= {n for i in indices if i.name == EXAMPLE for n in i.names()}
        self._transposed = {name for tree in trees for name in _transposed_names(tree)}
        self._find_vectors()
        self._find_sizes()
        self._find_feature_range()
        self.layout = self._choose_layout()
        self._axes: dict[str, tuple[str, ...]] = {}
        self._stacked: dict[Node, bool] = {}
        self._varies: dict[Node, bool] = {}

    def stored_as(self, name: str) -> str:
        """X holds the same numbers as x, and a diagonal W those of the weights w_i."""
        lower = _LOWER_CASE.get(name, name.lower())
        return (
            lower
            if name in _LOWER_CASE or (len(name) == 1 and lower in self._per_example)
            else name
        )

    def is_data(self, name: str) -> bool:
        is_conventional = is_feature(name) or (is_target(name) and name not in self.sizes)
        return is_conventional or name in self._per_example

    def is_given(self, name: str) -> bool:
        """Whether an undefined name is data, a parameter or a constant, and so needs no formula."""
        if name in self.sizes or name in self.note.parameters or name in notation.POSITIVE:
            return True
        return self.is_data(name) and notation.HAT not in name and name not in "hfape"

    def axes(self, name: str) -> tuple[str, ...]:
        """The axes of a symbol that the note does not define."""
        if name not in self._axes:
            self._axes[name] = self.reading.choose(("shape", name), self._possible_axes(name))
        return self._axes[name]

    def _possible_axes(self, name: str) -> list[tuple[str, ...]]:
        is_vector = name in self._vectors
        if is_feature(name):
            return [(EXAMPLE, FEATURE) if self.many_features else (EXAMPLE,)]
        if name == "𝟙":
            return [(EXAMPLE,), (FEATURE,)]
        if self.is_data(name) and not any(len(s.args) > 1 for s in self._uses(name) if name == "W"):
            return [(EXAMPLE, FEATURE) if is_vector and not is_target(name) else (EXAMPLE,)]
        is_capital = len(name.split("_")[0]) == 1 and name[0].isupper()
        is_fitted = name in self.note.variables and name in self.note.parameters
        if is_capital and not is_fitted and (self.many_features or self._transposed):
            square = {"W": 2, "I": 1, "H": 1, "Q": 1, "Ω": 2, "V": 2, "Λ": 1, "Γ": 1}.get(
                name[0], 0
            )
            if name == "W" and is_vector and not self._is_between_data(name):
                return [(FEATURE,)]
            return [_MATRIX_AXES[square], *_MATRIX_AXES[:square], *_MATRIX_AXES[square + 1 :], ()]
        if name in self.note.parameters and name != "b":
            return [(FEATURE,) if is_vector else ()]
        if is_vector:
            return [(FEATURE,), (EXAMPLE,)]
        has_matrix = any(len(n) == 1 and n.isupper() and n in "ABCDPQ" for n in self.names)
        could_be_vector = has_matrix and self._transposed and name not in notation.POSITIVE
        return [(EXAMPLE,), (FEATURE,), ()] if could_be_vector else [()]

    def _is_between_data(self, name: str) -> bool:
        return any(
            node.kind == "mul" and any(arg.name == name for arg in node.args[1:-1])
            for tree in self.given
            for node in tree.walk()
        )

    def _uses(self, name: str) -> Iterator[Node]:
        return (node for node in self._symbols if node.name == name)

    def _find_vectors(self) -> None:
        given, claimed = self._vector_evidence(self.given), self._vector_evidence(self.claim)
        declared = {
            name for name, axes in self.note.declared.items() if axes and name in self.names
        }
        self._vectors = given | claimed | declared
        bare = {s.name for tree in self.given for s in _values(tree) if not _has_axis(s, FEATURE)}
        numbered = {s.name for s in self._symbols if _has_axis(s, FEATURE)}
        self._vectors |= numbered - bare
        is_stated = any(map(is_feature, given | declared & {"X"}))
        if is_stated or not any(map(is_feature, self._vectors)):
            self.many_features = is_stated
        elif any(is_feature(name) for name in bare) and numbered - bare - notation.FEATURES:
            self.many_features = False  # θ_0 + θ_1 x
            if claimed & {"x"}:
                self.doubts.append("x is one number in the model, but a vector here")
        else:
            self.many_features = self.reading.choose("many features", [True, False])
        if self.many_features:
            pairs = (pair for tree in (*self.given, *self.claim[:1]) for pair in _neighbours(tree))
            for pair in pairs:
                names = {node.name for node in pair if node.kind == "symbol" and _is_whole(node)}
                if len(names) == 2 and any(map(is_feature, names)):
                    self._vectors |= names & (self.note.parameters | notation.WEIGHTS)
        elif any(map(is_feature, bare)):
            self._vectors -= bare & self.note.parameters

    def _vector_evidence(self, trees: list[Node]) -> set[str]:
        found = set()
        for tree in trees:
            found |= _transposed_names(tree) - (self._per_example - notation.FEATURES)
            for node in _values(tree):
                is_bold = node.tex.split("{")[0] in notation.BOLD and node.name not in ("b", "𝟙")
                is_listed = _has_axis(node, FEATURE) and (
                    is_feature(node.name) or _is_lettered(node)
                )
                if is_listed or (is_bold and (node.args or node.name not in self._per_example)):
                    found.add(node.name)
                elif is_bold and is_feature(node.name):
                    found.add(node.name)
            for left, right in _neighbours(tree):
                inner = left.args[0] if left.kind == "transpose" else None
                if left.name in ("X", "Φ") and right.name in self.note.parameters and not left.args:
                    found |= {left.name, right.name} if _is_whole(right) else set()
                elif inner and (other := head_symbol(right)) and head_symbol(inner):
                    names = {other.name, inner.names().pop() if not inner.args else inner.name}
                    if names & self.note.parameters and not any(map(is_target, names)):
                        found |= {other.name, inner.name}
        return found

    def _find_sizes(self) -> None:
        self.sizes: dict[str, str] = {}
        self.shared_sizes: set[str] = set()  # bounds that the definitions use on both axes
        self.fixed_examples = 0
        for tree in (*self.given, *self.claim):
            is_given = any(tree is other for other in self.given)
            for node in (node for node in tree.walk() if node.kind in BINDERS):
                axis, last = node.args[1].name, node.args[3]
                if axis == EXAMPLE and not (self.fixed_examples or EXAMPLE in self.sizes.values()):
                    self.fixed_examples = integer(last) or 0
                for name in last.names() - set("ijk") - self.definitions.keys():
                    is_batch = name[0] in "Bbs" or (
                        name not in notation.COUNTS and EXAMPLE in self.sizes.values()
                    )
                    size = BATCH if axis == EXAMPLE and is_batch else axis
                    if self.sizes.setdefault(name, size) != size and is_given:
                        self.shared_sizes.add(name)
        counts = notation.COUNTS - self.note.variables - self.definitions.keys()
        counts -= {s.name for s in self._symbols if s.args}
        counts -= {name for tree in self.given for name in _slopes(tree)}
        for name in (s.name for tree in self.given for s in tree.symbols() if s.name in counts):
            if EXAMPLE not in self.sizes.values():
                self.sizes.setdefault(name, EXAMPLE)
        for pair in self.note.dimensions:
            first, second = pair[::-1] if self.sizes.get(pair[1]) == EXAMPLE else pair
            if first != second and self.sizes.setdefault(first, EXAMPLE) == EXAMPLE:
                self.sizes.setdefault(second, FEATURE)
        for name in counts & self.names:
            self.sizes.setdefault(name, EXAMPLE)
        for name in self.note.parameters - notation.COUNTS:
            self.sizes.pop(name, None)

    def _find_feature_range(self) -> None:
        """Where vectors start, and the bounds or the number at which they end."""
        given, claimed = (
            [
                n
                for tree in trees
                for n in tree.walk()
                if n.kind in BINDERS and _runs_over_features(n)
            ]
            for trees in (self.given, self.claim)
        )
        numbered = [(s, at) for s in self._symbols if (at := _feature_number(s)) is not None]
        in_given = [at for tree in self.given for s in tree.symbols() if (at := _feature_number(s))]
        self.least_features = max((at + 1 for _, at in numbered), default=0)
        self.fixed_features = 0 if given else max(in_given, default=0)
        self.last_features = [run.args[3] for run in given or ([] if in_given else claimed)]
        if all(integer(last) for last in self.last_features) and self.last_features:
            self.fixed_features = max(
                *(integer(last) or 0 for last in self.last_features), *in_given, 0
            )
        if not self.many_features and self.fixed_features > 1 and "X" in self.names:
            self.doubts.append("the note does not say what the columns of X are")
        zeros = {s.name for s, at in numbered if at == 0}
        from_zero = any(integer(run.args[2]) == 0 for run in given or claimed)
        is_apart = any(
            {s.name for s in _values(tree) if _is_whole(s) and s.name in self.note.parameters}
            & {s.name for s in tree.symbols() if _feature_number(s) == 0}
            for tree in self.given
        )
        if is_apart:
            self.first_feature = 1  # θ_0 + θᵀx
        elif from_zero or any(map(is_feature, zeros)) or self.note.has_constant_feature:
            self.first_feature = 0
        else:
            self.first_feature = self.reading.choose("first feature", [0, 1]) if zeros else 1
        self.has_constant_feature = self.note.has_constant_feature or not (
            {"b", "x"} & self.note.parameters and "x" in zeros
        )

    def _choose_layout(self) -> str:
        trees = (side.tree for chain in self.note.chains for side in chain.sides)
        if "X" not in self.names or not self.many_features:
            return ROWS
        pairs = [
            (_untransposed(left).name, left.kind == "transpose", right.name)
            for tree in (self.given if any("X" in t.names() for t in self.given) else trees)
            for left, right in _neighbours(tree)
        ]
        fitted = self.note.parameters
        if any(name == "X" and not flipped and after in fitted for name, flipped, after in pairs):
            return ROWS
        if any(
            (name in fitted and after == "X") or (name == "X" and after in fitted)
            for name, _, after in pairs
        ):
            return self.reading.choose("layout", [ONE_EXAMPLE, ALL_TRANSPOSED, COLUMNS, ROWS])
        return self.reading.choose("unstated layout", [ROWS, ONE_EXAMPLE])

    def is_stacked(self, tree: Node) -> bool:
        """Whether a formula speaks of all examples at once, so that a bare y is a vector."""
        if tree not in self._stacked:
            self._stacked[tree] = False  # a definition may mention itself
            self._stacked[tree] = any(map(self._stacks, _outside_example_sums(tree)))
        return self._stacked[tree]

    def _stacks(self, node: Node) -> bool:
        if node.kind in ("transpose", "norm", "prime"):
            inside = (n for n in _outside_example_sums(node.args[0]) if n.kind == "symbol")
            return (node.kind != "prime" or bool(self._transposed)) and any(
                not n.args and not is_feature(n.name) and self.varies(n) for n in inside
            )
        if node.kind in ("list", "matrix"):
            return any(item.kind == "run" and item.args[1].name == EXAMPLE for item in node.args)
        if node.kind != "symbol" or _has_axis(node, EXAMPLE):
            return False
        if node.name in ("X", "Φ"):
            return self.many_features and self.layout != ONE_EXAMPLE
        if node.name in self.definitions and self.is_stacked(self.definitions[node.name].body):
            return True
        if node.tex.startswith((*notation.BOLD, r"\hat{\m", r"\hat{\b")) and self.varies(node):
            return not (node.name in self._vectors and self.many_features and self._is_row(node))
        is_free = node.name not in self.definitions and node.name not in self.sizes
        return is_free and node.name[0].isupper() and len(self.axes(node.name)) == 2

    def _is_row(self, node: Node) -> bool:
        return node.name not in self.definitions and FEATURE in self.axes(node.name)

    def varies(self, tree: Node) -> bool:
        """Whether a formula has one value for each example."""
        if tree not in self._varies:
            self._varies[tree] = False
            self._varies[tree] = any(map(self._is_per_example, _outside_example_sums(tree)))
        return self._varies[tree]

    def _is_per_example(self, node: Node) -> bool:
        if node.kind != "symbol" or any(i.name == EXAMPLE and not i.names() for i in node.args):
            return False
        if definition := self.definitions.get(node.name):
            body = definition.body
            own = {formal.name for formal in definition.formals if not self.is_data(formal.name)}
            if own >= free_names(body) or self.is_stacked(body):
                return bool(node.args) and _has_axis(node, EXAMPLE)
            return self.varies(body)
        return self.is_data(node.name) and node.name not in self.note.variables & {"x", "y"}


def _outside_example_sums(tree: Node) -> Iterator[Node]:
    tree = likeliest(tree)
    if tree.kind in BINDERS and tree.args[1].name == EXAMPLE:
        return
    yield tree
    for child in () if tree.kind == "symbol" else tree.args:
        yield from _outside_example_sums(child)


def _values(tree: Node) -> Iterator[Node]:
    """The symbols that are used for their value, not only named as in J(θ)."""
    tree = likeliest(tree)
    if tree.kind == "symbol":
        yield tree
    for child in () if tree.kind == "symbol" else tree.args:
        if not (tree.kind == "call" and child.kind == "symbol" and not is_feature(child.name)):
            yield from _values(child)


def _transposed_names(tree: Node) -> set[str]:
    operands = (head_symbol(n.args[0]) for n in tree.walk() if n.kind in ("transpose", "norm"))
    return {operand.name if operand else "" for operand in operands}


def _neighbours(tree: Node) -> Iterator[tuple[Node, Node]]:
    for node in tree.walk():
        if node.kind == "mul":
            yield from pairwise(head_symbol(arg) or likeliest(arg) for arg in node.args)


def _slopes(tree: Node) -> set[str]:
    """The m of y = mx + b."""
    return {left.name for left, right in _neighbours(tree) if is_feature(right.name)}


def _untransposed(node: Node) -> Node:
    return node.args[0] if node.kind == "transpose" else node


def _has_axis(node: Node, axis: str) -> bool:
    return any(index.name == axis for index in node.args)


def _is_whole(node: Node) -> bool:
    return not _has_axis(node, FEATURE)


def _is_lettered(node: Node) -> bool:
    return any(index.name == FEATURE and index.names() for index in node.args)


def _feature_number(node: Node) -> int | None:
    return next((integer(index.args[0]) for index in node.args if index.name == FEATURE), None)


def _runs_over_features(binder: Node) -> bool:
    last = binder.args[3]
    return binder.args[1].name == FEATURE and last != OMITTED and not last.names() & set("ijk")
