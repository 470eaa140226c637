"""What the use of each input suggests about its number of axes, before anything is unified."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import pairwise

from symgd.check import notation
from symgd.check.limits import Budget
from symgd.check.scope.definitions import is_loss_name
from symgd.check.scope.facts import Facts
from symgd.check.scope.program import Program, is_of_any_layer
from symgd.check.shapes.examples import EXAMPLE
from symgd.check.tree import BINDERS, OMITTED, ONE, SUB, Node, likeliest, offset_of, symbol

_BOLD = re.compile(r"\\(mathbf|boldsymbol|bm|pmb|vec|bold)\b")
_LAYERED = re.compile(r".+\[.+\]")
_OF_MATRICES = ("tr", "det", "inv", "pinv")
_OF_VECTORS = ("softmax", "diag", *_OF_MATRICES)


class Hints:
    def __init__(self, program: Program, facts: Facts, budget: Budget):
        self.program, self.facts, self.budget = program, facts, budget
        self._wholes: dict[Node, bool] = {}
        nodes = list(program.nodes())
        budget.used += len(nodes)
        symbols = [node for node in nodes if node.kind == "symbol"]
        self.variables = {
            program.family(node.args[1].name) for node in nodes if node.kind == "diff"
        }
        self.moving = self._moving([node.args[0] for node in nodes if node.kind == "d"])
        self.bounds: set[str] = set()  # the names at which sums end
        self.example_sizes: set[str] = set()
        self.has_examples = False
        self.examples: dict[str, int] = defaultdict(int)  # how many indices of examples it takes
        self.slots: dict[str, int] = defaultdict(int)  # and how many others
        self._read_indices(nodes)
        self.sizes = self._sizes(symbols)
        self.is_linear = any(map(self._is_linear_algebra, nodes))
        self.has_outputs = self._has_several_outputs(nodes)
        norms = (part for node in nodes if node.kind == "norm" for part in node.walk())
        self.maps = {part.args[0].name for part in norms if part.kind == "mul"}  # the W of ‖Wx - y‖
        self.least: dict[str, int] = defaultdict(int)  # axes that it must have, besides examples
        self.likely: dict[str, int] = defaultdict(int)
        self.rows: set[str] = set()  # vectors that stand left of a matrix
        for trees in ([*program.sides], *([d.body] for d in program.definitions.values())):
            self._is_whole = any(map(self.is_whole, trees))
            for node in (node for tree in trees for node in tree.walk()):
                self._read_use(node)
        self._read_layers(nodes)

    def is_parameter(self, name: str) -> bool:
        return name in self.variables or self.facts.is_parameter(name)

    def declared_sizes(self, use: Node) -> tuple[Node, ...] | None:
        """As the page states them. The size of an example x^(i) is not that of an entry x_j."""
        count, sizes = self.facts.shapes.get(use.name, (-1, ()))
        is_entry = use.name in notation.FEATURES and [at.name for at in use.args] == [SUB]
        return sizes if count == len(use.args) and not is_entry else None

    def sure_rank(self, name: str) -> int:
        """The W of Wx with a vector x is a matrix, and a bold letter in a product no number."""
        if self.is_per_example(name):
            return 0
        products = [node.args for node in self.program.nodes() if node.kind == "mul"]
        pairs = [pair for factors in products for pair in pairwise(factors)]
        is_applied = any(a.name == name and b.name in self.variables for a, b in pairs)
        if self.likely[name] > 1 and (is_applied or is_of_any_layer(name)):
            return 2
        bold = (pair for pair in pairs if all(_BOLD.search(f.tex) and not f.args for f in pair))
        return int(any(factor.name == name for pair in bold for factor in pair))

    def is_dot_product(self, node: Node) -> bool:
        """A dot between two small bold letters means nothing else."""
        are_vectors = all(_BOLD.search(f.tex) and f.name.islower() for f in node.args)
        return node.name == "·" and len(node.args) == 2 and are_vectors

    def is_per_example(self, name: str) -> bool:
        if self.examples[name]:
            return True
        stem = name if name in self.facts.data else name.partition("_")[0].rstrip(notation.HAT)
        is_data = stem in notation.FEATURES | notation.TARGETS or stem in self.facts.data
        is_fixed = self.is_parameter(name) and name not in notation.MODELS
        return self.has_examples and is_data and not is_fixed and name not in self.sizes

    def is_whole(self, tree: Node) -> bool:
        """Whether a formula speaks of all the examples at once, as Xθ - y does."""
        if tree not in self._wholes:
            self._wholes[tree] = self._speaks_of_all(likeliest(tree))
        return self._wholes[tree]

    def _speaks_of_all(self, tree: Node) -> bool:
        if tree.kind == "symbol":
            return tree.name == "𝟙" or (self._is_capital(tree) and self._is_bare_data(tree))
        if tree.kind in BINDERS and (tree.args[1] == OMITTED or tree.args[1].name == EXAMPLE):
            return False
        if tree.kind in ("transpose", "norm"):
            inside = likeliest(tree.args[0])
            is_feature = inside.name in notation.FEATURES
            if not is_feature and any(map(self._is_bare_data, inside.symbols())):
                return not any(at.name == EXAMPLE for s in inside.symbols() for at in s.args)
        return any(map(self.is_whole, tree.args))

    def _is_bare_data(self, node: Node) -> bool:
        if node.args:
            return False
        leaves = self.program.leaves(node)
        definition = self.program.definitions.get(self.program.family(node.name))
        if (
            definition
            and likeliest(definition.body).has("sum", "norm")
            and not definition.head.args
        ):
            return False
        return any(map(self.is_per_example, leaves))

    def _is_capital(self, node: Node) -> bool:
        is_letter = node.name[1:].lstrip(notation.HAT)[:1] in "_[#"
        return node.name[0].isupper() and is_letter and node.name not in self.sizes

    def _moving(self, differentials: list[Node]) -> set[str]:
        """The inputs that a differential varies: those written as dX, or else all of them."""
        inputs = set().union(*map(self.program.leaves, differentials))
        return inputs & {self.program.family(node.name) for node in differentials} or inputs

    def _read_indices(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node.kind in BINDERS:
                last = offset_of(node.args[3])[0]
                names = {last.name} if last.kind == "symbol" else set()
                self.bounds |= names
                if node.args[1] == OMITTED or node.args[1].name == EXAMPLE:
                    self.has_examples = True
                    self.example_sizes |= names
            elif node.kind in ("symbol", "entry"):
                count = sum(at.name == EXAMPLE for at in node.args if at.kind == "index")
                self.has_examples |= bool(count)
                if node.kind == "symbol":
                    name = self.program.family(node.name)
                    self.examples[name] = max(self.examples[name], count)
                    self.slots[name] = max(self.slots[name], len(node.args) - count)
        self.has_examples |= self.program.family("X") == "x" and any(
            definition.name in notation.MODELS and "x" in definition.body.names()
            for definition in self.program.definitions.values()
        )

    def _sizes(self, symbols: list[Node]) -> set[str]:
        declared = {
            size.name
            for use in symbols
            for size in self.facts.shapes.get(use.name, (0, ()))[1]
            if size.kind == "symbol"
        }
        indexed = {use.name for use in symbols if use.args}
        others = indexed | self.variables | self.facts.parameters | self.program.definitions.keys()
        for name in ("X", "Φ"):
            if (
                not self.example_sizes
                and len(sizes := self.facts.shapes.get(name, (0, ()))[1]) == 2
            ):
                self.example_sizes.add(sizes[0].name)
        return self.bounds | ((declared | notation.COUNTS) - others - self._matrices(symbols))

    def _matrices(self, symbols: list[Node]) -> set[str]:
        """A count is never transposed, nor given a shape."""
        nodes = (node for node in self.program.nodes())
        pairs = (pair for node in nodes if node.kind == "mul" for pair in pairwise(node.args))
        after_row = {right.name for left, right in pairs if left.kind == "transpose"}
        return after_row | {use.name for use in symbols if use.name in self.facts.shapes}

    def _is_linear_algebra(self, node: Node) -> bool:
        if node.kind == "symbol":
            is_declared = bool(self.facts.shapes.get(node.name, (0, ()))[1])
            is_entry = len(node.args) > 1 and any(a.name != EXAMPLE for a in node.args)
            return is_declared or node == symbol("I") or is_entry or bool(_BOLD.search(node.tex))
        if node.kind == "function":
            return node.name in _OF_VECTORS
        return node.kind in ("transpose", "norm", "hadamard")

    def _has_several_outputs(self, nodes: list[Node]) -> bool:
        weights = {n.name for n in nodes if n.kind == "symbol" and n.name[0] in "WΘUV"}
        is_marked = any(n.name in ("softmax", "tr", "F") or n.kind == "hadamard" for n in nodes)
        return is_marked or len(weights) > 1

    def _read_layers(self, nodes: list[Node]) -> None:
        """If any layer of a network has several units, the weights of a hidden one are a matrix."""
        has_units = any(
            node.kind == "hadamard"
            or (node.kind == "transpose" and _LAYERED.match(node.args[0].name))
            or (_LAYERED.match(node.name) and any(at.name == SUB for at in node.args))
            for node in nodes
        )
        has_loss = any(map(is_loss_name, self.program.definitions))  # a Jacobian may be of one unit
        products = (node.args for node in nodes if node.kind == "mul")
        for pair in (pair for factors in products for pair in pairwise(factors)):
            for weights, inputs in (pair, pair[::-1]):
                is_hidden = weights.name[:1] in "wWθΘ" and is_of_any_layer(weights.name)
                is_matrix = is_hidden and (has_units or (has_loss and weights.name[0].isupper()))
                if is_matrix and not weights.args and _LAYERED.match(inputs.name):
                    self.is_linear = True
                    self._suggest(weights, 2, is_certain=has_units)
                    self._suggest(inputs, 1, is_certain=has_units)

    def _read_use(self, node: Node) -> None:
        match node.kind:
            case "symbol":
                self._read_symbol(node)
            case "transpose":
                has_one_feature = (self.declared_sizes(symbol("X")) or ())[1:] == (ONE,)
                self._suggest(node.args[0], 1, is_certain=not has_one_feature)
                self._suggest_matrix(node.args[0])
            case "norm" | "hadamard":
                for arg in node.args:
                    self._suggest(arg, 2 if node.name == "F" else 1)
            case "function" if node.name in _OF_VECTORS:
                self._suggest(node.args[0], 2 if node.name in _OF_MATRICES else 1)
            case "pow" if node.args[1].kind == "neg" and self.is_linear:
                self._suggest_matrix(node.args[0])
            case "mul" if self.is_linear:
                for left, right in pairwise(map(likeliest, node.args)):
                    self._read_neighbours(left, right)

    def _read_symbol(self, node: Node) -> None:
        name = self.program.family(node.name)
        if (sizes := self.declared_sizes(node)) is not None:
            axes = [size for size in sizes if size.name != "1"]
            if self.is_per_example(name) and not node.args:
                is_stacked = len(axes) == 2 or any(a.name in self.example_sizes for a in axes)
                axes = axes[is_stacked:]
            given = sum(at.name != EXAMPLE for at in node.args)
            self.least[name] = max(self.least[name], given + len(axes))
            if len(sizes) == 2 and sizes[0].name == "1":
                self.rows.add(name)
        elif _BOLD.search(node.tex) and (node.args or not self.is_per_example(name)):
            is_entry = name.isupper() and node.args
            self._suggest(node, 0 if is_entry or name in ("b", "y") else 1)

    def _read_neighbours(self, left: Node, right: Node) -> None:
        if left.kind == "transpose" or self._is_matrix(left):
            if right.kind == "symbol" and right.name not in notation.CONSTANTS | self.sizes:
                self._suggest(right, 1)
                self._suggest_matrix(right)
        elif left.kind == "symbol" and left.name[0] in "xah" and self._is_matrix(right):
            self._suggest(left, 1)
            self.rows.add(self.program.family(left.name))
        if self._is_matrix(left) and right.kind in ("symbol", "transpose", "add", "d", "diff"):
            self._suggest(left, 2)

    def _is_matrix(self, node: Node) -> bool:
        return node.kind == "symbol" and not node.args and self._is_capital(node)

    def _suggest_matrix(self, node: Node) -> None:
        """A capital is a matrix, though W in Wᵀx or XW and Y are often vectors."""
        if self._is_matrix(node := likeliest(node)):
            is_vector = node.name[0] in "WΘYB" and not self.has_outputs
            self._suggest(node, 1 if is_vector else 2)

    def _suggest(self, node: Node, rank: int, is_certain: bool = False) -> None:
        node = likeliest(node)
        if node.kind == "add" and not self.program.definitions.keys().isdisjoint(node.names()):
            return  # the other terms take the shape of the defined one
        if node.kind in ("add", "neg"):
            for term in node.args:
                if not self.is_parameter(term.name) or len(node.args) == 1:
                    self._suggest(term, rank)
        elif node.kind == "symbol" and node.name not in self.sizes:
            name = self.program.family(node.name)
            has_example = any(at.name == EXAMPLE for at in node.args)
            rank += len(node.args) - has_example
            is_stacked = self.is_per_example(name) and not has_example
            if is_certain and not is_stacked:
                self.least[name] = max(self.least[name], rank)
            is_spent = is_stacked and (self._is_whole or self._is_capital(node))
            self.likely[name] = max(self.likely[name], rank - is_spent)
