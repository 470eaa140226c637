"""What is a scalar, a vector or a matrix, in one claim and the definitions that it uses."""

from __future__ import annotations

from collections.abc import Mapping

from symgd.check import notation
from symgd.check.evaluation.readings import Reading
from symgd.check.evaluation.sizes import Sizes
from symgd.check.evaluation.survey import (
    LOWER_CASE,
    Survey,
    definitions_used,
    operands,
    outside_example_sums,
    transposed_names,
)
from symgd.check.reading.axes import is_feature, is_target
from symgd.check.reading.note import Note
from symgd.check.tree import EXAMPLE, FEATURE, Definition, Node, free_names, has_axis, neighbours

Axes = tuple[str, ...]

# How X holds the examples. If they are its columns, the targets may be a row as well.
ROWS, ONE_EXAMPLE, COLUMNS, ALL_TRANSPOSED = "rows", "one example", "columns", "all transposed"
_TALL, _WIDE = (EXAMPLE, FEATURE), (FEATURE, EXAMPLE)
_BY_FEATURE, _BY_EXAMPLE = (FEATURE, FEATURE), (EXAMPLE, EXAMPLE)
_USUAL_SQUARES = dict.fromkeys("IHQΛΓ", _BY_FEATURE) | dict.fromkeys("WVΩ", _BY_EXAMPLE)


class Shapes(Survey):
    def __init__(
        self, note: Note, known: Mapping[str, Definition], claim: list[Node], reading: Reading
    ):
        super().__init__(known, claim)
        self.note, self.reading = note, reading
        self.doubts: list[str] = []  # reasons to distrust these shapes
        self.is_symmetric = note.says("symmetric") or reading.is_generous
        self.extent = Sizes(note, self, reading)
        self.sizes = self.extent.of
        self._declared = {
            name: tuple(EXAMPLE if self.sizes.get(size) == EXAMPLE else FEATURE for size in sizes)
            for name, sizes in note.declared.items()
            if name in self.names
        }
        self._stacks_of_rows = {n for n, axes in self._declared.items() if axes == (EXAMPLE,)}
        self._stacks_of_rows -= note.parameters
        self.per_example |= self._stacks_of_rows
        self._find_vectors()
        for node in self.symbols:
            is_weight = node.name in note.variables & notation.WEIGHTS and node.kind == "symbol"
            is_layer = node.args[1:] or self._declared.get(node.name, ())[1:]
            if is_weight and (is_layer or has_axis(node, EXAMPLE)):
                self.doubts.append("parameters with several outputs, layers or steps are not read")
        self.layout = self._choose_layout()
        self._axes: dict[str, Axes] = {}
        self._facts: dict[tuple[str, Node], bool] = {}

    def stored_as(self, name: str) -> str:
        """X holds the same numbers as x, and a diagonal W those of the weights w_i."""
        is_stack = len(name) == 1 and name.lower() in self.per_example - self.definitions.keys()
        return (
            name.lower()
            if is_stack and name not in self.per_example
            else LOWER_CASE.get(name, name)
        )

    def is_data(self, name: str) -> bool:
        is_conventional = is_feature(name) or (is_target(name) and name not in self.sizes)
        return is_conventional or name in self.per_example

    def is_given(self, name: str) -> bool:
        """Whether an undefined name is data, a parameter or a constant, and so needs no formula."""
        if name in self.sizes or name in self.note.parameters or name in notation.POSITIVE:
            return True
        return self.is_data(name) and notation.HAT not in name and name not in set("hfape")

    def axes(self, name: str) -> Axes:
        """The axes of a symbol that the note does not define."""
        if name not in self._axes:
            self._axes[name] = self.reading.choose(("shape", name), self._possible_axes(name))
        return self._axes[name]

    def _possible_axes(self, name: str) -> list[Axes]:
        is_vector = name in self._vectors
        if name == "x" and name in self._stacks_of_rows and "X" in self.names:
            return [(EXAMPLE,)]  # one column, beside the design matrix
        if self._declared.get("W") == _TALL and name in self._declared and "X" not in self.names:
            return [self._declared[name]]  # one layer, on one input
        if is_feature(name):
            return [_TALL if self.many_features or (name == "X" and is_vector) else (EXAMPLE,)]
        if name == "𝟙":
            return [(EXAMPLE,), (FEATURE,)]
        is_square = any(node.name == name and len(node.args) > 1 for node in self.symbols)
        if self.is_data(name) and not (name == "W" and is_square):
            return [_TALL if is_vector and not is_target(name) else (EXAMPLE,)]
        if name in self.note.parameters and (name != "W" or not self._weighs_examples()):
            return [(FEATURE,) if is_vector else ()]
        if name[0].isupper() and name[1:2] in ("", "_") and (self.many_features or self.transposed):
            return self._matrix_axes(name)
        if is_vector:
            return [(FEATURE,), (EXAMPLE,)]
        if not (self.transposed and self.names & set("ABCDPQ")) or name in notation.POSITIVE:
            return [()]
        return [(EXAMPLE,), (FEATURE,), ()] if name == "b" else [(), (EXAMPLE,), (FEATURE,)]

    def _matrix_axes(self, name: str) -> list[Axes]:
        sizes = self.note.declared.get(name, ())
        if len(sizes) == 2 and sizes[0] != sizes[1]:
            return [_TALL, _WIDE]
        usual = _USUAL_SQUARES.get(name[0], _BY_FEATURE if len(sizes) == 2 else _TALL)
        is_array = sizes or name in self._vectors or name in _USUAL_SQUARES or self._is_inner(name)
        options = [usual, _TALL, _BY_FEATURE, _BY_EXAMPLE, _WIDE]
        return list(dict.fromkeys(options if is_array else [(), *options]))

    def _is_inner(self, name: str) -> bool:
        """Whether a name is multiplied, on its right, by a vector."""
        pairs = neighbours([*self.given, *self.claim])
        return any(left.name == name and right.name in self._vectors for left, _, right in pairs)

    def _weighs_examples(self) -> bool:
        """Whether W stands between two other factors, as in rᵀWr."""
        products = (node for tree in self.given for node in tree.walk() if node.kind == "mul")
        is_between = any(arg.name == "W" for node in products for arg in node.args[1:-1])
        return is_between and "W" not in self.note.variables

    def _find_vectors(self) -> None:
        """The names with one entry a feature, and whether x is among them."""
        given, claimed = self._shown_as_vectors(self.given), self._shown_as_vectors(self.claim)
        declared = {name for name, axes in self._declared.items() if FEATURE in axes}
        whole = {node.name for node in operands(self.given) if not has_axis(node, FEATURE)}
        numbered = {node.name for node in self.symbols if has_axis(node, FEATURE)} - whole
        self._vectors = given | claimed | declared | numbered
        if any(map(is_feature, given)) or "X" in declared:
            self.many_features = True
        elif not any(map(is_feature, self._vectors)):
            self.many_features = False
        elif any(map(is_feature, whole)) and numbered - notation.FEATURES:
            self.many_features = False  # θ_0 + θ_1 x
            if "x" in claimed and "X" not in claimed:
                self.doubts.append("x is one number in the model, but a vector here")
            if "X" in claimed and self.extent.fixed_features > 1:
                self.doubts.append("the note does not say what the columns of X are")
        else:
            options = [False, True] if "x" in self._stacks_of_rows else [True, False]
            self.many_features = self.reading.choose("many features", options)
        if self.many_features:
            for left, _, right in neighbours([*self.given, *self.claim[:1]]):
                pair = [
                    n.name for n in (left, right) if n.kind == "symbol" and not has_axis(n, FEATURE)
                ]
                if len(pair) == 2 and any(
                    map(is_feature, set(pair) - (self._stacks_of_rows - {"X"}))
                ):
                    self._vectors |= set(pair) & self.note.parameters
        elif any(map(is_feature, whole)):
            self._vectors -= whole & self.note.parameters - given - declared

    def _shown_as_vectors(self, trees: list[Node]) -> set[str]:
        found = transposed_names(trees) - (self.per_example - notation.FEATURES)
        for node in operands(trees):
            is_lettered = any(index.name == FEATURE and index.names() for index in node.args)
            if is_lettered or (has_axis(node, FEATURE) and is_feature(node.name)):
                found.add(node.name)
            elif _is_bold(node) and node.name not in ("b", "𝟙"):
                is_stack = node.name in self.per_example - notation.FEATURES and not node.args
                found |= set() if is_stack else {node.name}
        fitted = self.note.parameters
        for left, is_transposed, right in neighbours(trees):
            names = {left.name, right.name}
            if left.kind != "symbol" or right.kind != "symbol" or has_axis(right, FEATURE):
                continue
            is_design = left.name in ("X", "Φ") and not left.args and right.name in fitted
            is_design |= bool(self.transposed) and left.name in set("ABPQ") and right.name == "x"
            if is_design or (is_transposed and names & fitted and not any(map(is_target, names))):
                found |= names
            elif names & found & fitted and not has_axis(left, FEATURE):
                found |= names & {"x", "φ"}  # w·x, where w is known to be a vector
        return found

    def _choose_layout(self) -> str:
        if "X" not in self.names or not self.many_features:
            return ROWS
        is_given = any("X" in tree.names() for tree in self.given)
        fitted = self.note.parameters
        orders = {
            "Xθ" if left.name == "X" and not is_transposed else "other"
            for left, is_transposed, right in (
                neighbours(self.given) if is_given else self.note.beside_x
            )
            if "X" in (left.name, right.name) and {left.name, right.name} & fitted
        }
        if self._declared.get("X") == _WIDE and "Xθ" not in orders:
            return self.reading.choose("columns", [COLUMNS, ALL_TRANSPOSED])
        if "Xθ" in orders:
            return ROWS
        if orders:
            layouts = (
                [ONE_EXAMPLE, ALL_TRANSPOSED]
                if "Y" not in self.names
                else [ALL_TRANSPOSED, ONE_EXAMPLE]
            )
            return self.reading.choose("layout", [*layouts, COLUMNS, ROWS])
        return self.reading.choose("unstated layout", [ROWS, ONE_EXAMPLE])

    def is_stacked(self, tree: Node) -> bool:
        """Whether a formula speaks of all examples at once, so that a bare y is a vector."""
        if ("stacked", tree) not in self._facts:
            self._facts["stacked", tree] = False  # a definition may mention itself
            self._facts["stacked", tree] = any(map(self._stacks, outside_example_sums(tree)))
        return self._facts["stacked", tree]

    def _stacks(self, node: Node) -> bool:
        if node.kind in ("transpose", "norm") or (node.kind == "prime" and self.transposed):
            inside = (n for n in outside_example_sums(node.args[0]) if n.kind == "symbol")
            is_row = self.many_features
            return any(
                not (n.args or (is_row and is_feature(n.name))) and self.varies(n) for n in inside
            )
        if node.kind == "function" and node.name == "diag":
            return self.varies(node.args[0]) or self.is_stacked(node.args[0])
        if node.kind in ("list", "matrix"):
            return any(item.kind == "run" and item.args[1].name == EXAMPLE for item in node.args)
        if node.kind != "symbol" or has_axis(node, EXAMPLE) or node.name in self.sizes:
            return False
        if node.name == "X" or (node.name == "Φ" and "Φ" not in self.definitions):
            return self.axes(node.name) == _TALL and self.layout != ONE_EXAMPLE
        if node.name in self.definitions:
            body = self.definitions[node.name].body
            return self.is_stacked(body) or (_is_bold(node) and is_target(node.name))
        if node.name == "𝟙" or node.name in self._stacks_of_rows:
            return True
        axes = self.axes(node.name)
        return len(axes) == 2 if node.name[0].isupper() else _is_bold(node) and axes == (EXAMPLE,)

    def varies(self, tree: Node) -> bool:
        """Whether a formula has one value for each example."""
        if ("varies", tree) not in self._facts:
            self._facts["varies", tree] = False
            self._facts["varies", tree] = any(map(self._varies, outside_example_sums(tree)))
        return self._facts["varies", tree]

    def _varies(self, node: Node) -> bool:
        if node.kind != "symbol" or any(i.name == EXAMPLE and not i.names() for i in node.args):
            return False
        if definition := self.definitions.get(node.name):
            body = definition.body
            own = {formal.name for formal in definition.formals if not self.is_data(formal.name)}
            if own >= free_names(body) or self.is_stacked(body):
                return has_axis(node, EXAMPLE)
            return self.varies(body)
        is_variable = node.name in self.note.variables and node.name not in self.per_example
        return self.is_data(node.name) and not is_variable

    def squares_are_norms(self) -> bool:
        """Whether the square of a vector is its squared length, or taken entry by entry."""
        is_entrywise = "𝟙" in self.names or "hadamard" in self.kinds
        return self.reading.choose("squares", [not is_entrywise, is_entrywise])

    def is_single(self, tree: Node) -> bool:
        """Whether a formula speaks of one example."""
        return self.varies(tree) and not self.is_stacked(tree)

    def is_fitted(self, tree: Node) -> bool:
        """Whether a formula depends on the parameters."""
        if ("fitted", tree) not in self._facts:
            trees = [tree, *(d.body for d in definitions_used([tree], self.definitions).values())]
            fitted = self.note.parameters - self.per_example
            self._facts["fitted", tree] = any(found.names() & fitted for found in trees)
        return self._facts["fitted", tree]


def _is_bold(node: Node) -> bool:
    return any(face + "{" in node.tex.split("_")[0] for face in notation.BOLD)
