"""What a note says on the side: shapes, sets, index ranges, and cues in its prose."""

from __future__ import annotations

import re
from dataclasses import replace

from symgd.check import notation
from symgd.check.reading.axes import is_target
from symgd.check.reading.layout import Chain
from symgd.check.reading.vocabulary import factors, items, letters, unwind
from symgd.check.tree import TWO, Node, integer

UNNAMED = "is"  # the relation between "the gradient" in prose and a formula


def mentions(prose: str, cue: str) -> bool:
    return bool(re.search(notation.CUES[cue], prose, re.IGNORECASE))


class Remarks:
    def __init__(self, prose: str):
        self._prose = prose
        self._cues: dict[str, bool] = {}
        self.dimensions: list[list[str]] = []  # the letters of each "m × n"
        self.declared: dict[str, tuple[str, ...]] = {}  # the sizes that a name is said to have
        self.labels: dict[str, tuple[int, ...]] = {}  # the values that a target is said to take
        self.positive = set(notation.POSITIVE)
        self.has_constant_feature = self.says("ones")
        self.is_foreign = not self.says("English") and len(re.findall(r"\w", prose)) > 20

    def says(self, cue: str) -> bool:
        if cue not in self._cues:
            self._cues[cue] = mentions(self._prose, cue)
        return self._cues[cue]

    def take_remarks(self, chains: list[Chain]) -> list[Chain]:
        """Learn from the chains that are no equations, and return the others."""
        equations = []
        for at, chain in enumerate(chains):
            for side in chain.sides:
                self._learn_from(side.tree)
            before = chains[max(0, at - 1)]
            self._learn_size(before, chain)
            if _is_range(chain):
                _attach_range(chain, chains[max(0, at - 2) : at], chains[at + 1 : at + 2])
            elif _states_symmetry(chain):
                self._cues["symmetric"] = True
            elif chain.is_equation or _states_an_objective(chain.head):
                equations.append(chain)
            elif chain.sides[-1].relation in set("<>≤≥") and chain.head.name not in self.positive:
                for other in chains[max(0, at - 1) : at + 2]:
                    other.is_conditional = True
            if derivative := _announced_derivative(chain, before):
                last = chain.sides[-1]
                name = replace(last, tree=derivative)
                equations.append(replace(chain, sides=[name, replace(last, relation=UNNAMED)]))
            if chain.sides[-1].relation == "∈":
                self._learn_set(chain.head, chain.sides.pop().tree)
        return equations

    def _learn_from(self, look: Node) -> None:
        for node in look.walk():
            parts = factors(node)
            if len(parts) == 3 and parts[1].name == "×" and len(letters(node)) == 2:
                self.dimensions.append(letters(node))
                self.has_constant_feature |= parts[2].kind == "group"  # m × (n + 1)
            elif node.kind == "case" and node.args[-1].name == "=":
                tested, value = node.args[-1].args
                if is_target(name := unwind(tested)[0].name):
                    self._learn_labels(name, value)

    def _learn_size(self, before: Chain, chain: Chain) -> None:
        """A name and then `m × n`, with a few words between them."""
        parts, name = factors(chain.head), before.head
        is_named = name.kind == "name" and name.name in set("ABCPQW") and not before.sides[1:]
        if is_named and len(parts) == 3 and parts[1].name == "×" and len(chain.lead) < 40:
            self.declared.setdefault(name.name, _sizes(chain.head))

    def _learn_set(self, members: Node, look: Node) -> None:
        base, scripts = unwind(look)
        for name, indices in map(unwind, items(members)):
            if base.name in ("ℝ", "R") and scripts and not (indices and is_target(name.name)):
                self.declared[name.name] = _sizes(scripts[-1].args[-1])
            elif is_target(name.name) and base.name == "{" and not base.has("dots"):
                self._learn_labels(name.name, base)

    def _learn_labels(self, name: str, values: Node) -> None:
        if values.has("term") or name.lower() not in self.labels:
            self.labels[name.lower()] = (-1, 1) if values.has("term") else (0, 1)


def _sizes(look: Node) -> tuple[str, ...]:
    """The m and n+ of m × (n + 1), or numbers other than 1."""
    sizes = (size for size in factors(look) if size.name not in ("×", "1"))
    return tuple("".join(letters(size)) + "+" * size.has("term") or size.name for size in sizes)


def _states_symmetry(chain: Chain) -> bool:
    """`A = Aᵀ`, either way round."""
    spelled = sorted(letters(side.tree) for side in chain.sides)
    is_short = len(spelled) == 2 and len(spelled[0]) == 1
    return is_short and spelled[1] in ([*spelled[0], "T"], [*spelled[0], "⊤"])


def _states_an_objective(look: Node) -> bool:
    first = unwind(factors(look.args[0] if look.kind == "terms" else look)[0])[0]
    return first.name.endswith(("min", "max", "arg")) and look.has("sub")


def _announced_derivative(chain: Chain, before: Chain) -> Node | None:
    """After "the gradient is", "Hessian:" or "∂J/∂w is": a formula with no `=`, or `g = …`."""
    is_bare = len(chain.sides) == 1 and chain.lead.rstrip(" ").endswith("\n")
    is_g = len(chain.sides) == 2 and chain.is_equation and chain.head.name in ("g", "G")
    formula = chain.sides[-1].tree
    is_announced = (is_bare or is_g) and mentions(chain.lead.strip()[-60:], "gradient")
    if not (chain.sides[1:] or before.sides[1:]) and _has_derivative(before.head):
        is_announced |= chain.lead.strip(" :\n") in ("is", "equals", "is given by", "为", "是")
    label = (
        "" if chain.sides[1:] else chain.lead.rstrip().rpartition("\n")[2].strip("#*_-: ").lower()
    )
    is_announced |= label in ("gradient", "hessian")
    if not is_announced or _has_derivative(formula) or len(letters(formula)) <= 2:
        return None
    if label == "hessian":
        return Node("sup", Node("operator", name="∇"), TWO)
    return Node("name", name="gradient")


def _has_derivative(look: Node) -> bool:
    return any(node.name in ("∂", "∇") for node in look.walk())


def _is_range(chain: Chain) -> bool:
    """`j = 1, …, n` is one; `k = Σxy / Σx²` is not."""
    trees = [side.tree for side in chain.sides]
    is_short = not any(tree.has("fraction", "operator") or letters(tree)[1:] for tree in trees)
    return chain.head.kind == "name" and chain.head.name in ("i", "j", "k") and is_short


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
