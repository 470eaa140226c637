"""What is known at one place in a note."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from symgd.check import notation
from symgd.check.evaluation.readings import Reading
from symgd.check.evaluation.shapes import Shapes
from symgd.check.evaluation.survey import definitions_used
from symgd.check.reading.note import Note
from symgd.check.tree import ZERO, Definition, Node, free_names


@dataclass(frozen=True)
class Knowledge:
    note: Note
    definitions: Mapping[str, Definition]
    recent: tuple[str, ...] = ()  # the names defined so far, latest first
    settings: Mapping[Node, Node] = field(default_factory=dict)  # such as α = 0.01

    def shapes(self, *trees: Node) -> Shapes:
        return Shapes(self.note, self.definitions, list(trees), Reading({}))

    def names_behind(self, *trees: Node) -> set[str]:
        """The undefined names that some formulas come down to."""
        used = definitions_used(trees, self.definitions)
        names = {name for tree in trees for name in free_names(tree)}
        everything = [*trees, *(definition.body for definition in used.values())]
        nodes = [node for tree in everything for node in tree.walk()]
        calls = Counter((n.args[0].name, len(n.args) - 1) for n in nodes if n.kind == "call")
        uses = Counter(node.name for node in nodes if node.kind == "symbol")
        for name, definition in used.items():
            is_passed = calls[name, len(definition.formals)] == uses[name]
            own = {formal.name for formal in definition.formals if is_passed}
            names |= free_names(definition.body) - own
        return names - used.keys()

    def objectives(self, parameter: str = "") -> list[Node]:
        """The defined quantities that the note could be minimising, likeliest first."""
        note, definitions = self.note, self.definitions
        fitted = {parameter} & note.parameters or note.parameters
        losses: dict[str, Node] = {}
        scored: dict[str, Node] = {}  # those that compare with the target
        for name in dict.fromkeys([*self.recent, *definitions]):
            body, loss = definitions[name].body, definitions[name].symbol.with_args()
            is_step = name[0] in "Δδ" or body.has("diff", "gradient", "list", "matrix")
            is_report = name in notation.REPORTED and name not in note.differentiated
            if not (is_step or is_report) and (behind := self.names_behind(loss)) & fitted:
                losses[name] = loss
                scored |= {name: loss} if behind & set("yY") else {}
        losses = scored or losses
        inner = definitions_used((definitions[name].body for name in losses), definitions)

        def rank(name: str) -> tuple[bool, ...]:
            is_prediction = not scored and self.shapes(losses[name]).is_single(losses[name])
            return is_prediction, name in inner, name not in note.differentiated

        return [losses[name] for name in sorted(losses, key=rank)]

    def rival_objectives(self, parameter: str) -> list[Node]:
        """The likeliest objective, and those that the note may have moved on to without a word."""
        first, *others = self.objectives(parameter) or [ZERO]
        later = self.recent[: self.recent.index(first.name)] if first.name in self.recent else ()
        is_open = first.name not in self.note.differentiated
        inner = definitions_used([first], self.definitions)
        rivals = [o for o in others if o.name not in inner and (is_open or o.name in later)]
        return [first, *rivals[:3]] if first != ZERO else []
