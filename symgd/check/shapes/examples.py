"""Tell the indices that count examples from all others.

The axis of the examples is the only one that a page may leave unwritten, as in "ŷ = wx + b".
"""

from __future__ import annotations

from collections import defaultdict

from symgd.check import notation
from symgd.check.choices import Choices
from symgd.check.scope.definitions import Definition, fixed_indices
from symgd.check.scope.facts import Facts
from symgd.check.scope.program import Program
from symgd.check.tree import (
    BINDERS,
    SUB,
    SUP,
    Node,
    free_symbols,
    index,
    index_letters,
    integer,
    offset_of,
)

EXAMPLE = SUP  # after this pass an index is named EXAMPLE or SUB, wherever it was written
_USUAL = ("i", "n", "t", "m")


def mark_examples(program: Program, facts: Facts, choices: Choices) -> None:
    marker = _Marker(program, facts, choices)
    for name, definition in list(program.definitions.items()):
        head, body = marker.mark([definition.head, definition.body])
        program.redefine(name, Definition(head, body))
    program.sides = marker.mark(program.sides)
    _settle_numbered_entries(program)


def _letter(at: Node) -> str:
    base = offset_of(at.args[0])[0]
    return base.name if base.kind == "symbol" and not base.args else ""


class _Marker:
    def __init__(self, program: Program, facts: Facts, choices: Choices):
        self.program, self.facts, self.choices = program, facts, choices
        self.votes: dict[str, set[bool]] = defaultdict(set)
        self.variables = {program.family(name) for name in facts.parameters}
        self.has_softmax = any(n.name == "softmax" for t in program.trees() for n in t.walk())
        self.marked: set[str] = set()
        pairs = (u for tree in program.trees() for u in tree.symbols() if len(u.args) == 2)
        targets = (use for use in pairs if use.name[0] in notation.TARGETS)
        self.leading = {_letter(use.args[0]) for use in targets} & {"i", "n"}  # the i of y_ik
        self.orders: dict[str, list[str]] = {}
        for use in (use for tree in program.trees() for use in tree.symbols()):
            for at in use.args:
                if (vote := self._vote(use, at)) is not None:
                    self.votes[_letter(at)].add(vote)

    def mark(self, trees: list[Node]) -> list[Node]:
        whole = Node("list", *trees)
        classes = {letter: self._is_example(letter, whole) for letter in index_letters(whole)}
        marked = [self._rewrite(tree, classes) for tree in trees]
        self.marked.add(trees[0].name)
        return marked

    def _rewrite(self, node: Node, classes: dict[str, bool]) -> Node:
        if not node.args:
            return node
        if node.kind in BINDERS and (letter := node.args[1].name):
            classes = classes | {letter: self._is_example(letter, node.args[0])}
            body, _, *limits = (self._rewrite(arg, classes) for arg in node.args)
            return node.with_args(
                body, index(node.args[1], EXAMPLE if classes[letter] else SUB), *limits
            )
        args = [self._rewrite(arg, classes) for arg in node.args]
        if node.kind == "symbol" and any(at.name == SUP for at in node.args):
            return node  # its superscript counts the examples, so its subscripts do not
        if node.kind == "symbol" and [at.name for at in node.args] == [SUB, SUB]:
            args = self._in_usual_order(node.name, args)
        if node.kind == "index" and node.name == SUB and classes.get(_letter(node)):
            return index(args[0], EXAMPLE)
        return node.with_args(*args)

    def _in_usual_order(self, name: str, indices: list[Node]) -> list[Node]:
        """If x_ij has its example first, then so has x_ji."""
        order = [at.name for at in indices]
        if order[0] != order[1]:
            order = self.orders.setdefault(name, order)
        return [at.renamed(place) for at, place in zip(indices, order, strict=True)]

    def _vote(self, use: Node, at: Node) -> bool | None:
        """What one index of one symbol shows."""
        name = self.program.family(use.name)
        is_weighted = name in notation.WEIGHTS & self.facts.data and len(use.args) == 1
        if at.name == SUP or (is_weighted and _letter(at)):
            return True
        if "[" in name and _letter(at) not in _USUAL:
            return False  # a unit of a layer
        if definition := self.program.definitions.get(name):
            own = definition.head.args
            if _letter(at) in self.leading and len(use.args) == 1:
                return None
            if name in self.marked and len(own) == len(use.args):
                return own[use.args.index(at)].name == EXAMPLE
            return False if self.has_softmax and len(use.args) == 1 and not own else None
        is_data = name[0] in notation.TARGETS or (name[0] == "x" and len(use.args) > 1)
        if name.partition("[")[0] in self.variables and not is_data:
            return False
        is_weighting = _letter(at) in _USUAL and len(use.args) == 1 and name[0] in "wW"
        return False if self.facts.is_parameter(name) and not (is_data or is_weighting) else None

    def _is_example(self, letter: str, tree: Node) -> bool:
        uses = [use for use in free_symbols(tree) if letter in map(_letter, use.args)]
        places = [(use, at) for use in uses for at in use.args if _letter(at) == letter]
        if any(at.name == SUP for _, at in places):
            return True
        votes = {self._vote(use, at) for use, at in places} - {None}
        if votes == {False}:
            return False
        if votes:
            likely = False not in votes
        elif len(self.votes[letter]) == 1:
            likely = True in self.votes[letter]
        else:
            likely = self._by_custom(letter, uses)
        if any(len(use.args) > 1 and (votes or use.name[0] in notation.DATA) for use in uses):
            return likely
        return self.choices.pick(("example", letter, likely), (likely, not likely))

    def _by_custom(self, letter: str, uses: list[Node]) -> bool:
        if letter in self.leading:
            return True
        others = {_letter(at) for use in uses for at in use.args} - {letter}
        if any(self.votes[other] == {True} or other == "i" != letter for other in others):
            return letter == "n" and not self.votes["i"]
        if letter == "i" and "n" in others:
            return False
        is_weighted = any(self.facts.is_parameter(use.name) for use in uses)
        has_target = any(use.name[0] in notation.TARGETS for use in uses)
        if is_weighted and not has_target:
            return False
        is_alone = not self.has_softmax and not any(True in v for v in self.votes.values())
        is_lifted = any(
            use.name in self.program.definitions
            and not self.program.definitions[use.name].head.args
            for use in uses
        )
        return letter in _USUAL or (is_alone and is_lifted and not others)


def _settle_numbered_entries(program: Program) -> None:
    """x_1 is the first example if subscripts count examples. In θ_1 x, the x is feature 1."""
    uses: dict[str, list[Node]] = defaultdict(list)
    for use in (use for tree in program.trees() for use in tree.symbols()):
        uses[program.family(use.name)].append(use)
    renamed: dict[Node, Node] = {}
    for name, found in uses.items():
        entries = [use for use in found if any(at.name == SUB for at in use.args)]
        numbered = [
            u for u in entries if len(u.args) == 1 and (integer(u.args[0].args[0]) or 0) > 0
        ]
        has_examples = any(at.name == EXAMPLE for use in found for at in use.args)
        if has_examples and entries == numbered and len(set(numbered)) == 1:
            renamed |= {u: u.with_args(index(u.args[0].args[0], EXAMPLE)) for u in numbered}
        elif entries and name in notation.FEATURES and _is_sole_feature(name, program):
            first = index(Node("number", name="1"))
            renamed |= {
                u: u.with_args(*u.args, first) for u in found if u not in entries and u.name == name
            }
    if renamed:
        program.rewrite(renamed)


def _is_sole_feature(name: str, program: Program) -> bool:
    for node in program.nodes():
        if node.kind == "mul" and len(node.args) == 2:
            weight, feature = sorted(node.args, key=lambda factor: factor.name == name)
            is_first = weight.name.endswith("_1") or (
                weight.kind == "symbol"
                and [at.args[0].name for at in fixed_indices(weight)] == ["1"]
            )
            if is_first and feature.name == name and all(a.name == EXAMPLE for a in feature.args):
                return weight.name[0].islower()
    return False
