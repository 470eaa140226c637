"""A claim with its names resolved: its sides, and one definition for each name that has any."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from symgd.check.printing import latex
from symgd.check.scope.definitions import Definition
from symgd.check.tree import ZERO, Node, index_letters

SHIFT = "shift"  # starts the name of a number that is zero, and is there to differentiate by


def is_of_any_layer(name: str) -> bool:
    """As w[l + 1] is, and neither w[2] nor w[L]."""
    return name.partition("[")[2].startswith(("l", "ℓ", r"\ell", "k"))


@dataclass
class Program:
    sides: list[Node]
    definitions: dict[str, Definition] = field(default_factory=dict)  # with no formals or calls
    aliases: dict[str, str] = field(default_factory=dict)  # X is the matrix of all the x
    sources: set[Definition] = field(default_factory=set)  # as the page has them
    guesses: list[str] = field(default_factory=list)  # a failure may be due to any of these
    stand_ins: list[str] = field(default_factory=list)  # guesses that a simple repair confirms
    arbitrary: set[str] = field(default_factory=set)  # those guesses that are "any function"
    doubts: list[str] = field(default_factory=list)  # and a success to any of these
    superseded: list[str] = field(default_factory=list)  # doubts, if later definitions refute it
    hidden: dict[str, Definition] = field(default_factory=dict)  # left open, though defined
    functions: dict[str, set[str]] = field(default_factory=dict)  # inputs written as f(x), and x
    _reached: dict[str, frozenset[str]] = field(default_factory=dict)

    def family(self, name: str) -> str:
        return self.aliases.get(name, name)

    def trees(self) -> list[Node]:
        return [*self.sides, *(definition.body for definition in self.definitions.values())]

    def reaches(self, tree: Node) -> set[str]:
        """The names that a formula depends on, directly or through definitions."""
        letters = index_letters(tree)
        names = {self.family(n) for n in tree.free_names() if n not in letters or n == "y"}
        return names.union(*map(self._reached_from, names & self.definitions.keys()))

    def leaves(self, tree: Node) -> set[str]:
        return self.reaches(tree) - self.definitions.keys()

    def functions_in(self, tree: Node) -> set[str]:
        """The named functions in a formula and in the definitions that it uses."""
        reached = self.reaches(tree)
        trees = [tree, *(d.body for name, d in self.definitions.items() if name in reached)]
        return {node.name for part in trees for node in part.walk() if node.kind == "function"}

    def has_derivative(self) -> bool:
        """Whether the claim has one, or is about a name for one."""
        named = self.definitions.get(self.sides[0].name)
        return any(side.has("diff") for side in (*self.sides[:3], named.body if named else ZERO))

    def nodes(self) -> Iterator[Node]:
        return (node for tree in self.trees() for node in tree.walk())

    def leave_arbitrary(self, message: str) -> None:
        self.guesses.append(message)
        self.arbitrary.add(message)

    def circular(self) -> list[str]:
        return [name for name in self.definitions if name in self._reached_from(name)]

    def redefine(self, name: str, definition: Definition) -> None:
        self.definitions[name] = definition
        self._reached.clear()

    def rewrite(self, old: dict[Node, Node]) -> None:
        """Replace symbols throughout."""

        def change(node: Node) -> Node:
            return old.get(node, node)

        self.sides = [side.rewrite(change) for side in self.sides]
        for name, definition in list(self.definitions.items()):
            self.redefine(name, Definition(definition.head, definition.body.rewrite(change)))

    def spelling(self, name: str) -> str:
        """A name as the page writes it."""
        uses = (node for tree in self.trees() for node in tree.symbols() if node.name == name)
        return latex(next((use for use in uses), Node("symbol", name=name)).with_args())

    def _reached_from(self, name: str) -> frozenset[str]:
        if name not in self._reached:
            self._reached[name] = frozenset()
            definition = self.definitions[name]
            bound = set(index_letters(definition.head))
            self._reached[name] = frozenset(self.reaches(definition.body) - bound)
        return self._reached[name]
