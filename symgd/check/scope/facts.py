"""What a page has stated about its names so far: shapes, kinds of label, symmetry and roles."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from symgd.check import cues, notation
from symgd.check.parse.layout import Chain
from symgd.check.printing import latex
from symgd.check.scope.definitions import NEAR_SECTIONS, is_loss_name
from symgd.check.tree import (
    DERIVATIVES,
    ONE,
    SUB,
    SUP,
    UNREADABLE,
    ZERO,
    Node,
    factors_of,
    head_symbol,
    layer_of,
    likeliest,
    negated,
    offset_of,
    product,
)

BINARY, SIGNS, ONE_HOT = "0 or 1", "−1 or 1", "one-hot"
_SHAPE_LINK = re.compile(r"[^.。;$]{0,32}")
_MATRIX_AFTER = re.compile(r"\s*(\w+ ){0,3}(matrix|vector)\s*")
_COUNTED = re.compile(r"\$\s*([a-zA-Z])\s*\$ (?:input )?(?:features|classes|outputs|dimensions)\b")
_PAGE_CUES = {cues.ONE_HOT, cues.BINARY, cues.SIGMOID, cues.SOFTMAX, cues.FOLDED}
_PAGE_CUES |= {cues.OTHER_ACTIVATION, cues.DIGAMMA, cues.SQUARE}
_PAGE_CUES |= {cues.ASCENT, cues.REWARD, cues.LINEAR}


@dataclass
class Facts:
    shapes: dict[str, tuple[int, tuple[Node, ...]]] = field(default_factory=dict)  # see `declare`
    labels: dict[str, str] = field(default_factory=dict)
    symmetric: dict[str, bool] = field(default_factory=dict)
    parameters: set[str] = field(default_factory=set)  # differentiated by, or updated
    differentiated: set[str] = field(default_factory=set)
    data: set[str] = field(default_factory=set)  # seen with the index of an example
    positive: set[str] = field(default_factory=set)
    centred: set[str] = field(default_factory=set)  # data whose mean is zero
    introduced: set[str] = field(default_factory=set)  # names that stand alone in the prose
    other_sizes: set[str] = field(default_factory=set)  # said to count something but examples
    mentioned: set[re.Pattern[str]] = field(default_factory=set)  # cues that hold page-wide

    has_mean_in_dz: bool | None = None  # as dZ = (A - Y)/m has. If not, it belongs in dW
    section: int = 0  # of the statement that is being judged
    _count: Node | None = None  # the m of the latest loss, if that is a mean
    _of_data_sets: dict[str, int] = field(default_factory=dict)  # shapes in numbers, by section

    def enter(self, section: int) -> None:
        """A shape such as 150 × 4 is that of one data set, and is forgotten with it."""
        self.section = section
        for name, stated in list(self._of_data_sets.items()):
            if stated < section - NEAR_SECTIONS:
                del self.shapes[name], self._of_data_sets[name]

    def is_parameter(self, name: str) -> bool:
        stem = name.partition("_")[0].partition("[")[0]
        is_customary = stem.rstrip(notation.HAT) in notation.WEIGHTS and stem not in self.data
        return name in self.parameters or stem in self.parameters or is_customary

    def count_left_to_dw(self, left: Node, right: Node) -> Node | None:
        """The m of a mean loss, if a claim makes dW of a dZ that may be without it."""
        is_made = left.kind == "d" and any(map(is_inner_slope, right.walk()))
        is_due = not (is_inner_slope(left) or self.has_mean_in_dz)
        return self._count if is_made and is_due else None

    def declare(self, node: Node, *sizes: Node) -> None:
        """Record the sizes of a symbol, with how many indices it had when they were stated."""
        layer = layer_of(node)
        numbers = [at for at in node.args if at.name == SUB and at.args[0].kind == "number"]
        name = node.name + (f"[{latex(layer)}]" if layer else "")
        name += "".join(f"_{at.args[0].name}" for at in numbers)
        self.shapes[name] = (len(node.args) - bool(layer) - len(numbers), sizes)
        self._of_data_sets.pop(name, None)
        if any(size.kind == "number" and size != ONE for size in sizes):
            self._of_data_sets[name] = self.section

    def learn(self, chain: Chain, before: Chain | None) -> bool:
        """Take in a statement. Returns whether it says nothing but facts."""
        self._read_prose(chain)
        self._read_roles(Node("list", *(side.tree for side in chain.sides)))
        head = likeliest(chain.head)
        if not chain.sides[1:]:
            self._read_size_in_words(chain, before)
            return False
        relation, right = chain.sides[-1].relation, likeliest(chain.sides[-1].tree)
        if is_inner_slope(head) and (right.kind == "diff" or not right.has(*DERIVATIVES)):
            self.has_mean_in_dz = right.kind == "diff" or count_divided_by(right) is not None
        elif (name := head_symbol(head)) and is_loss_name(name.name) and right.has("sum"):
            self._count = count_divided_by(right)
        subjects = [s for s in (head.args if head.kind == "list" else [head]) if s.kind == "symbol"]
        if relation == "∈":
            for subject in subjects:
                self._read_membership(subject, right)
        elif relation in (">", "≥") and right == ZERO and chain.joint == "":
            self.positive.update(s.name for s in subjects if s.name in notation.CONSTANTS)
        elif right.kind == UNREADABLE and r"\pm" in right.name and _is_target(head):
            self.labels[head.name] = SIGNS
            return True
        elif Node("transpose", head) == right or Node("transpose", right) == head:
            if (matrix := head_symbol(head) or head_symbol(right)) and len(chain.sides) == 2:
                self.symmetric[matrix.name] = True
                return True
        elif head.kind == "sum" and right == ONE and _is_target(head.args[0]):
            self.labels[head.args[0].name] = ONE_HOT
        return False

    def _read_prose(self, chain: Chain) -> None:
        prose = chain.prose + " " + chain.after
        self.mentioned |= {c for c in _PAGE_CUES - self.mentioned if cues.affirms(c, prose)}
        self.other_sizes.update(_COUNTED.findall(prose))
        for sentence in cues.sentences(prose):
            self.centred |= _centred_by(sentence)
        matrix = likeliest(chain.head)
        if not chain.sides[1:] and (name := head_symbol(matrix)):
            self.introduced.add(name.name)
        if chain.sides[1:] or matrix.kind != "symbol":
            return
        clause = (
            re.split(r"[.,;。，]", chain.lead)[-1] + " " + re.split(r"[.,;。，]", chain.after)[0]
        )
        if cues.GENERAL.search(clause):
            self.symmetric[matrix.name] = False
        elif cues.SYMMETRIC.search(clause):
            self.symmetric[matrix.name] = True

    def _read_roles(self, tree: Node) -> None:
        if any(n.kind == "diff" and n.args[1].name in notation.WEIGHTS for n in tree.walk()):
            self.parameters -= notation.DATA  # the x of d/dx in a rule of calculus is data again
        for node in tree.walk():
            inner = likeliest(node.args[0]) if node.kind in ("diff", "gradient") else node
            if inner is not node and (head := head_symbol(inner)):
                self.differentiated.add(head.name)
            if node.kind == "diff" and node.args[1].kind == "pow":  # by σ²
                self.parameters |= node.args[1].names() & {"σ"}
            elif node.kind in ("diff", "d") and (variable := head_symbol(node.args[-1])):
                is_formal = (head_symbol(inner) or inner).name in ("σ", "g", "sigmoid")
                self.parameters.update([] if is_formal else [variable.name])
            elif node.kind == "gradient" and inner.kind == "call" and len(inner.args) == 2:
                self.parameters.add(inner.args[1].name)
            elif node.name == "diag" and tree.args[0].name == "W":  # the examples' weights
                self.data |= node.names() & notation.WEIGHTS - self.parameters
            elif node.kind == "symbol" and node.name not in self.parameters:
                raised = [at.args[0].name for at in node.args if at.name == SUP]
                if "i" in raised or (raised and node.name not in notation.WEIGHTS):
                    self.data.add(node.name)

    def _read_membership(self, subject: Node, space: Node) -> None:
        if space.kind == "pow" and space.args[0].name == "ℝ":
            self.declare(subject, *_sizes(space.args[1]))
        elif space.name == "ℝ":
            self.declare(subject)
        elif space.kind == "list" and set(space.args) == {ZERO, ONE}:
            self.labels.setdefault(subject.name, BINARY)
        elif space.kind == "list" and set(space.args) == {negated(ONE), ONE}:
            self.labels[subject.name] = SIGNS

    def _read_size_in_words(self, chain: Chain, before: Chain | None) -> None:
        """As in "$X$ is $m × n$", or "the $m × n$ matrix $X$"."""
        if before is None or before.sides[1:] or before.block != chain.block - 1:
            return
        first, second = likeliest(before.head), likeliest(chain.head)
        if first.kind == "symbol" and _is_size(second) and not _MATRIX_AFTER.fullmatch(chain.after):
            if _SHAPE_LINK.fullmatch(chain.lead):
                self.declare(first, *second.args)
        elif second.kind == "symbol" and _is_size(first) and _MATRIX_AFTER.fullmatch(chain.lead):
            self.declare(second, *first.args)


def is_inner_slope(node: Node) -> bool:
    """As dZ and dA are, and dW is not."""
    return node.kind == "d" and node.args[0].name[:1] not in notation.WEIGHTS


def count_divided_by(tree: Node) -> Node | None:
    below = (part for n in tree.walk() if n.kind == "div" for part in factors_of(n.args[1]))
    return next((part for part in below if part.name in notation.COUNTS and not part.args), None)


def _centred_by(sentence: str) -> set[str]:
    """Standardised features say nothing of the targets, and zero-mean noise nothing of either."""
    if not cues.affirms(cues.CENTRED, sentence):
        return set()
    roles = ((cues.INPUTS, notation.FEATURES), (cues.OUTPUTS, notation.TARGETS))
    named = {name for cue, names in roles if cue.search(sentence) for name in names}
    return set() if cues.NOISE.search(sentence) else named or set(notation.DATA)


def _is_target(node: Node) -> bool:
    return node.kind == "symbol" and node.name in notation.TARGETS


def _is_size(node: Node) -> bool:
    return (node.kind, node.name, len(node.args)) == ("mul", "×", 2)


def _sizes(exponent: Node) -> tuple[Node, ...]:
    exponent = likeliest(exponent)
    sizes: list[Node] = []
    for factor in exponent.args if exponent.kind == "mul" else (exponent,):
        is_layer = offset_of(factor)[0].name in notation.LAYERS
        if is_layer and sizes and sizes[-1].name in ("d", "n"):  # d[l] is one size
            factor = product(sizes.pop(), factor)
        sizes.append(factor)
    return tuple(sizes)
