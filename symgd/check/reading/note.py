"""A note, read: its chains as they are meant, and what each of them is for."""

from __future__ import annotations

from enum import Enum, auto

from symgd.check.reading.axes import Axes, is_feature
from symgd.check.reading.iterations import without_time
from symgd.check.reading.layout import UNREADABLE, Chain, read_chains
from symgd.check.reading.meaning import Reader
from symgd.check.reading.parameters import find_parameters, with_model_apart
from symgd.check.reading.remarks import Remarks
from symgd.check.reading.sources import Passage
from symgd.check.reading.spelling import (
    is_update,
    nodes_of,
    shorten_runs,
    split_at_optimum,
    unify_names,
    variables_of,
)
from symgd.check.reading.vocabulary import Vocabulary
from symgd.check.tree import (
    DERIVATIVES,
    Node,
    feature_number,
    head_symbol,
    integer,
    likeliest,
    neighbours,
)


class Role(Enum):
    REMARK = auto()  # nothing to judge
    SETTING = auto()  # a number for a name
    DEFINITION = auto()
    UPDATE = auto()
    SOLUTION = auto()
    EQUATION = auto()


class Note(Remarks):
    def __init__(self, passages: list[Passage], parameters: set[str] | None = None):
        """`parameters` are given if a model names them, and otherwise learnt from the note."""
        super().__init__(" ".join(passage.prose for passage in passages))
        chains = self.take_remarks(read_chains(passages))
        reader = Reader(Vocabulary(chains))
        for side in (side for chain in chains for side in chain.sides):
            side.tree = reader.read(side.tree)
        chains = [part for chain in without_time(chains) for part in split_at_optimum(chain)]
        unify_names(chains, set(self.declared))
        self.variables = variables_of(chains) | (parameters or set())
        self.parameters = parameters or find_parameters(chains, self.variables)
        self.chains = list(with_model_apart(chains, self.parameters))
        self._mark_axes()
        derivatives = (node for node in nodes_of(self.chains) if node.kind in DERIVATIVES)
        self.differentiated = {head.name for n in derivatives if (head := head_symbol(n.args[0]))}
        pairs = neighbours(side.tree for chain in self.chains for side in chain.sides)
        self.beside_x = {pair for pair in pairs if "X" in (pair[0].name, pair[2].name)}
        self.roles = [self._role(chain) for chain in self.chains]

    def _mark_axes(self) -> None:
        trees = [side.tree for chain in self.chains for side in chain.sides]
        axes = Axes(trees, self.parameters & (self.variables | set("θβΘ")) - {"x", "X"})
        for chain in self.chains:
            marked = axes.mark([side.tree for side in chain.sides])
            for side, tree in zip(chain.sides, marked, strict=True):
                side.tree = tree
        shorten_runs(self.chains)

    def _role(self, chain: Chain) -> Role:
        first, *rest = (side.tree for side in chain.sides)
        head = head_symbol(first.args[0] if first.kind == "transpose" else first)
        if not rest or rest[0].names() & {"temp", "tmp"}:
            return Role.REMARK
        if is_update(chain):
            return Role.UPDATE
        if head and _lists_the_usual(head, rest[0], self.parameters):
            self.has_constant_feature |= is_feature(head.name) and _starts_with_one(head, rest[-1])
            return Role.REMARK
        if head is None or not is_plain(first):
            return Role.EQUATION
        if _is_constant(rest[-1]) and all(head_symbol(tree) or _is_constant(tree) for tree in rest):
            is_root = chain.joint == "⇒" and head.name in self.variables
            return Role.SOLUTION if is_root else Role.SETTING
        is_solved = head.name in self.parameters and first.kind == "symbol"
        return Role.SOLUTION if is_solved and not rest[0].has("list", "matrix") else Role.DEFINITION


def is_plain(head: Node) -> bool:
    """Whether a left side could open a definition: f(x) can, and f(2x) cannot."""
    head = likeliest(head)
    is_call = head.kind == "call" and all(arg.kind in ("symbol", "run") for arg in head.args)
    return is_call or head.kind == "symbol"


def _is_constant(tree: Node) -> bool:
    return tree.kind != UNREADABLE and not tree.names() and not tree.has(*DERIVATIVES)


def _lists_the_usual(head: Node, body: Node, parameters: set[str]) -> bool:
    """Whether a formula only spells out that X stacks the examples, or θ its own entries."""
    if not (is_feature(head.name) or head.name in {"y", "Y"} | parameters):
        return False
    if is_feature(head.name) and feature_number(head) is not None:
        return not _is_constant(body) or feature_number(head) == 0
    if body.kind == UNREADABLE:
        return head.name not in parameters or "…" in body.name
    own = {head.name.lower(), head.name.upper()}
    entries = [node for node in body.symbols() if node.args or node.name not in set("ijmnN")]
    is_list = body.has("list", "matrix") and not body.has("pow", "function") and bool(entries)
    return is_list and (body.has("run") or all(node.args and node.name in own for node in entries))


def _starts_with_one(head: Node, body: Node) -> bool:
    """x_0 = 1, or X = [1, x_1, …]."""
    rows = [node.args[0] for node in body.walk() if node.kind == "list"]
    return feature_number(head) == 0 or any(integer(first) == 1 for first in rows)
