"""A note, read: what each of its chains is for, and what it says about its symbols."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto

from symgd.check import notation
from symgd.check.axes import Axes, is_feature, is_target
from symgd.check.layout import UNREADABLE, Chain, Side, read_chains
from symgd.check.meaning import Reader
from symgd.check.sources import Passage
from symgd.check.spelling import PREDICTION, drop_time, is_update, unify_names, variables_of
from symgd.check.tree import (
    DERIVATIVES,
    Node,
    either,
    free_names,
    head_symbol,
    integer,
    likeliest,
    negated,
    symbol,
    total,
)
from symgd.check.vocabulary import Vocabulary, factors, items, letters, unwind

_INTERMEDIATES = set("hzerpusv")


class Role(Enum):
    REMARK = auto()  # a shape, a range, a setting: nothing to judge
    DEFINITION = auto()
    UPDATE = auto()
    SOLUTION = auto()
    EQUATION = auto()


@dataclass(frozen=True)
class Definition:
    head: Node  # a symbol, or a call of one
    body: Node
    line: int
    others: tuple[Node, ...] = ()  # further forms of the body, which may show shapes

    @property
    def symbol(self) -> Node:
        return self.head.args[0] if self.head.kind == "call" else self.head

    @property
    def formals(self) -> tuple[Node, ...]:
        return self.head.args[1:] if self.head.kind == "call" else ()


class Note:
    def __init__(self, passages: list[Passage], parameters: set[str] | None = None):
        """`parameters` are given if a model names them, and otherwise learnt from the note."""
        chains = read_chains(passages)
        self.prose = " ".join(passage.prose for passage in passages)
        self._cues: dict[str, bool] = {}
        self.dimensions: list[list[str]] = []  # the letters of each "m × n"
        self.declared: dict[str, tuple[str, ...]] = {}  # the sizes that a name is said to have
        self.labels: dict[str, tuple[int, ...]] = {}  # the values that a target is said to take
        self.positive = set(notation.POSITIVE)
        self.settings: dict[Node, Node] = {}
        self.has_constant_feature = bool(re.search(notation.CUES["ones"], self.prose, re.I))
        self.chains = self._without_remarks(chains)
        reader = Reader(Vocabulary(self.chains))
        for chain in self.chains:
            for side in chain.sides:
                side.tree = reader.read(side.tree)
            _open_optimum(chain)
            drop_time(chain)
        unify_names(self.chains)
        self.variables = variables_of(self.chains) | (parameters or set())
        self.parameters = parameters or self._find_parameters()
        self._separate_model_from_data()
        trees = [side.tree for chain in self.chains for side in chain.sides]
        axes = Axes(trees, self.parameters & (self.variables | set("θβΘ")) - {"x", "X"})
        for chain in self.chains:
            marked = axes.mark([side.tree for side in chain.sides])
            for side, tree in zip(chain.sides, marked, strict=True):
                side.tree = tree
        derivatives = (n for tree in trees for n in tree.walk() if n.kind in DERIVATIVES)
        self.differentiated = {head.name for n in derivatives if (head := head_symbol(n.args[0]))}
        self.roles = [self._role(chain) for chain in self.chains]

    def says(self, cue: str) -> bool:
        if cue not in self._cues:
            self._cues[cue] = mentions(self.prose, cue)
        return self._cues[cue]

    def _without_remarks(self, chains: list[Chain]) -> list[Chain]:
        equations = []
        for at, chain in enumerate(chains):
            for side in chain.sides:
                self._learn_dimensions(side.tree)
            if chain.head.kind == "name" and chain.head.name in ("i", "j", "k"):
                _attach_range(chain, chains[max(0, at - 2) : at], chains[at + 1 : at + 2])
            elif chain.is_equation or chain.head.has("function") and "min" in repr(chain.head):
                equations.append(chain)
            if len(chain.sides) > 1 and chain.sides[-1].relation == "∈":
                self._learn_set(chain.head, chain.sides.pop().tree)
        return equations

    def _learn_dimensions(self, look: Node) -> None:
        for node in look.walk():
            parts = factors(node)
            if len(parts) == 3 and parts[1].name == "×" and len(letters(node)) == 2:
                self.dimensions.append(letters(node))
                self.has_constant_feature |= parts[2].kind == "group"

    def _learn_set(self, members: Node, look: Node) -> None:
        base, scripts = unwind(look)
        for name, indices in map(unwind, items(members)):
            if base.name in ("ℝ", "R") and scripts and not (indices and is_target(name.name)):
                sizes = [
                    size for size in factors(scripts[-1].args[-1]) if size.name not in ("×", "1")
                ]
                self.declared[name.name] = tuple(_size_name(size) for size in sizes)
            elif is_target(name.name) and base.name == "{" and not base.has("dots"):
                self.labels[name.name.lower()] = (-1, 1) if base.has("term") else (0, 1)

    def _find_parameters(self) -> set[str]:
        """The names that are fitted, as opposed to defined: `b = …` solves for one of these."""
        variables = self.variables
        usual = set() if variables and variables <= set("xyz") else notation.WEIGHTS | set("acm")
        if variables & set("θβw"):
            usual -= {"W"}  # it weighs the examples
        found, defined, seen = variables & set("θΘwβ"), set(), set()
        for chain in self.chains:
            head = head_symbol(chain.head)
            if head and head.name not in found | defined and chain.sides[1:]:
                right = chain.sides[-1].tree
                is_solved = head.name in variables & seen and right.has("div") and right.has("sum")
                if is_update(chain) or is_solved:
                    found.add(head.name)
                elif right.names():
                    defined.add(head.name)
            for side in chain.sides:
                names = free_names(side.tree) - _bounds(side.tree) - defined - _INTERMEDIATES
                seen |= names
                if any(map(is_feature, names)):
                    found |= {name for name in names & (variables | usual) if not is_target(name)}
                found |= names & usual & notation.WEIGHTS
        products = (
            n for c in self.chains for s in c.sides for n in s.tree.walk() if n.kind == "mul"
        )
        if not any(
            [factor.name for factor in node.args] in (["m", "x"], ["m", "X"]) for node in products
        ):
            found -= {"m"} - variables  # a count, not a slope
        return (found | variables - defined) - ({"x", "X"} - variables)

    def _separate_model_from_data(self) -> None:
        """In `y = mx + b` the y is the prediction, though the loss uses y for the data."""
        for chain in list(self.chains):
            head = head_symbol(chain.head)
            if (
                head is None
                or head.name in self.parameters
                or not chain.sides[1:]
                or is_update(chain)
            ):
                continue
            body = likeliest(chain.sides[1].tree)
            if not body.names() & self.parameters or body.has("list", "matrix", *DERIVATIVES):
                continue
            is_y = head.name in notation.TARGETS
            prediction = Node(
                "symbol",
                *head.args,
                name=PREDICTION if is_y else head.name + notation.HAT,
                tex=rf"\hat{{{head.tex}}}",
            )
            noise = body.args[-1] if body.kind == "add" else None
            if is_y and noise and noise.kind == "symbol" and noise.name in notation.NOISE:
                rest = total(*body.args[:-1])
                chain.sides[0].tree, chain.sides[1].tree = noise, total(head, negated(rest))
                del chain.sides[2:]
                self._define_prediction(prediction, rest, chain)
            elif self._is_data(head.name, body, is_y):
                self._define_prediction(prediction, body, chain)
                self.chains.remove(chain)

    def _is_data(self, name: str, model: Node, is_target: bool) -> bool:
        """Whether some loss takes the model away from this name."""
        heads = {head.name for chain in self.chains if (head := head_symbol(chain.head))}
        predictions = {name + notation.HAT} | (heads | self.parameters if is_target else set()) - {
            name
        }
        for chain in self.chains:
            sides = () if chain.head.has(*DERIVATIVES) else chain.sides[1:]
            squared = (
                n for side in sides for n in side.tree.walk() if is_target or n.kind == "pow"
            )
            for node in (likeliest(n.args[0]) if n.kind == "pow" else n for n in squared):
                if node.kind == "add" and name in node.names():
                    others = {
                        n for term in node.args if name not in term.names() for n in term.names()
                    }
                    if others & predictions or others >= model.names():
                        return True
        return False

    def _define_prediction(self, head: Node, body: Node, beside: Chain) -> None:
        heads = (head_symbol(chain.head) for chain in self.chains)
        if not any(other and other.name == head.name for other in heads):
            line, cell = beside.sides[0].line, beside.sides[0].cell
            sides = [Side("", head, line, cell), Side("=", body, line, cell)]
            self.chains.insert(self.chains.index(beside), Chain(sides, beside.block))

    def _role(self, chain: Chain) -> Role:
        trees = [side.tree for side in chain.sides]
        head = head_symbol(chain.head)
        if len(trees) < 2 or any(tree.names() & {"temp", "tmp"} for tree in trees):
            return Role.REMARK
        if is_update(chain):
            return Role.UPDATE
        if chain.head.kind == "transpose" and (inner := head_symbol(chain.head.args[0])):
            if _lists_the_usual(inner, trees[1], self.parameters):
                return Role.REMARK
        if head is None or not is_plain(chain.head):
            return Role.EQUATION
        if all(head_symbol(tree) for tree in trees[:-1]) and _is_constant(trees[-1]):
            is_answer = chain.joint == "⇒" and head.name in self.variables
            if is_answer or chain.head.kind == "call" and chain.head.args[1].name in self.variables:
                return Role.SOLUTION if is_answer else Role.DEFINITION
            self.has_constant_feature |= is_feature(head.name) and "0" in repr(head.args)
            self.settings.update(dict.fromkeys(trees[:-1], trees[-1]))
            return Role.REMARK
        if _lists_the_usual(head, trees[1], self.parameters):
            self.has_constant_feature |= is_feature(head.name) and _starts_with_one(trees[1])
            return Role.REMARK
        is_list = trees[1].has("list", "matrix")
        is_solved = head.name in self.parameters and chain.head.kind == "symbol" and not is_list
        return Role.SOLUTION if is_solved else Role.DEFINITION


def _size_name(look: Node) -> str:
    """ "m" for m, "n+" for n + 1, and "3" for 3."""
    return "".join(letters(look)) + "+" * look.has("term") or look.name


def mentions(prose: str, cue: str) -> bool:
    return bool(re.search(notation.CUES[cue], prose, re.IGNORECASE))


def is_plain(head: Node) -> bool:
    """Whether a left side could open a definition: f(x) can, and f(2x) cannot."""
    head = likeliest(head)
    return head.kind == "symbol" or all(arg.kind in ("symbol", "run") for arg in head.args)


def _is_constant(tree: Node) -> bool:
    return tree.kind != UNREADABLE and not tree.names() and not tree.has(*DERIVATIVES)


def _lists_the_usual(head: Node, body: Node, parameters: set[str]) -> bool:
    """Whether a formula only spells out that X stacks the examples, or θ its own entries."""
    if not (is_feature(head.name) or head.name in {"y", "Y"} | parameters):
        return False
    if head.args and is_feature(head.name) and integer(head.args[0].args[0]) is not None:
        return True
    if body.kind == UNREADABLE:
        return head.name not in parameters or "…" in body.name
    own = {head.name.lower(), head.name.upper()} | {i.name for i in body.symbols() if not i.args}
    is_list = body.has("list", "matrix") and not body.has("pow", "function")
    return is_list and (body.has("run") or all(s.args and s.name in own for s in body.symbols()))


def _starts_with_one(tree: Node) -> bool:
    rows = (node for node in tree.walk() if node.kind == "list")
    return any(integer(row.args[0]) == 1 for row in rows)


def _bounds(tree: Node) -> set[str]:
    return {name for node in tree.walk() if node.kind == "sum" for name in node.args[3].names()}


def _open_optimum(chain: Chain) -> None:
    """`θ* = argmin J` names no value to check: it says that J is the objective."""
    start = next((at for at, side in enumerate(chain.sides) if side.tree.has("optimum")), None)
    if start is None:
        return
    if not likeliest(chain.sides[-1].tree).kind == "optimum" and start > 0:
        answer = chain.sides[-1].tree
        if answer.has("pow") and not answer.has("optimum") and answer.has("transpose"):
            chain.sides[1:] = chain.sides[-1:]  # … = argmin … = (XᵀX)⁻¹Xᵀy
            return
    del chain.sides[:start]
    for side in chain.sides:
        side.tree = side.tree.rewrite(lambda n: n.args[0] if n.kind == "optimum" else n)
        side.tree = either(*side.tree.args) if side.tree.kind == "either" else side.tree
    if not head_symbol(chain.head):
        first = chain.sides[0]
        chain.sides[:1] = [Side("", symbol("objective"), first.line, first.cell), first]
        first.relation = "="


def _attach_range(remark: Chain, before: list[Chain], after: list[Chain]) -> None:
    """Give `j = 0, …, n` or `j ≥ 2` to the equation that it stands beside."""
    if len(remark.sides) < 2:
        return
    side = remark.sides[1]
    first = next((integer(node) for node in side.tree.walk() if node.kind == "number"), None)
    if first is None or side.relation not in ("=", ":=", "≥", "∈"):
        return
    last = first if side.tree.kind == "number" and side.relation != "≥" else None
    beside = [chain for chain in before[::-1] + after if chain.block == remark.block]
    if not beside:
        is_trailing = len(remark.prose) < 15 and "." not in remark.prose
        beside = before[-1:] if is_trailing else after
    for chain in [chain for chain in beside if chain.head.name not in ("i", "j", "k")][:1]:
        chain.ranges[remark.head.name] = (first, last)
