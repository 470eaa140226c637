"""Choose the definition that a name refers to, or what may stand in for it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from symgd.check import notation
from symgd.check.choices import Choices
from symgd.check.printing import latex
from symgd.check.scope import conventions
from symgd.check.scope.definitions import NEAR_SECTIONS, Definition, Scope, instance, is_loss_name
from symgd.check.scope.facts import Facts
from symgd.check.scope.program import Program
from symgd.check.tree import (
    LAYER,
    UNREADABLE,
    Node,
    integer,
    layer_of,
    likeliest,
    offset_of,
    symbol,
)

Aside = Mapping[Definition, str]  # definitions that cannot be used, each with the reason
CIRCULAR = "it is defined by itself"
KEEP, STALE, ALL = range(3)  # which definitions a reading forgets: none, older sections', or all
_ABOUT_PLACE = ("ahead", "latest", "forget")  # the choices that hold for all names alike


def undefined(name: Node, stand_in: Definition) -> str:
    return (
        f"{latex(name.with_args())} is not defined, and this does not hold if it is "
        f"{latex(stand_in.body)[:60]} of {stand_in.place}. Give its formula"
    )


class Lookup:
    def __init__(
        self, scope: Scope, facts: Facts, choices: Choices, measured: set[str], aside: Aside
    ):
        """The names in `measured` stand for data, though a model's equation defines them."""
        self.scope, self.facts, self.choices = scope, facts, choices
        self.measured, self.aside = measured, aside
        self.forgets = choices.pick(("forget", None), (KEEP, STALE, ALL), math.inf)
        self.program = Program([])
        self.open: list[Definition] = []  # being resolved, so not available to their own bodies
        self.claimed: list[Node] = []  # the parts of the claim

    def branch(self) -> Lookup:
        """One like this, for a trial that leaves no trace."""
        pins = {key: pin for key, pin in self.choices.pins.items() if key[0] in _ABOUT_PLACE}
        other = Lookup(self.scope, self.facts, Choices(pins), self.measured, self.aside)
        other.open = list(self.open)  # or a loss that uses an open definition never ends
        return other

    def why_hidden(self, definition: Definition, is_called: bool = False) -> str:
        if definition.body.has(UNREADABLE):
            reason = next(part.name for part in definition.body.walk() if part.kind == UNREADABLE)
            return f"cannot read {latex(definition.symbol)} on {definition.place}: {reason}"
        is_stale = definition.section < self.scope.section and not is_called
        if self.forgets == ALL or (self.forgets == STALE and is_stale):
            return f"{latex(definition.symbol)} is left open"
        return self.aside.get(definition, "")

    def is_known(self, name: Node) -> bool:
        return self.scope.is_defined(name) or (
            bool(self.scope.upcoming(name)) and self.looks_ahead()
        )

    def looks_ahead(self) -> bool:
        """Asked only where it matters, so that the search has no idle choice."""
        return self.choices.pick(("ahead", None), (False, True), 0.5)

    def find(self, use: Node, is_called: bool = False) -> Definition | None:
        if use.name in self.measured and not is_called:
            return None
        found = self._available(self.scope.candidates(use), use, is_called)
        if not found and use.name not in notation.DATA | notation.WEIGHTS:
            later = self._available(self.scope.upcoming(use), use, is_called)[:1]
            found = later if later and self.looks_ahead() else []
        if not found:
            return self._stand_in(use)
        found = [d for d in found if not self.aside.get(d, "").endswith(CIRCULAR)] or found
        if any(other.restates for other in found) and self.choices.pick(
            ("latest", None), (False, True), 0.5
        ):
            found = sorted(found, key=Definition.order, reverse=True)
        definition = self.choices.pick(("definition", use.name), found)
        if reason := self.why_hidden(definition, is_called):
            self.program.guesses.append(reason)
            self.program.hidden[use.name] = definition
            return None
        nearest = found[0]
        is_replaced = definition in self.scope.used or (
            is_loss_name(use.name) and definition.symbol == nearest.symbol
        )
        is_superseded = is_replaced and not (definition.restates or nearest.restates)
        if definition != nearest and is_superseded and not self.why_hidden(nearest):
            self.program.superseded.append(
                f"this holds for the {latex(use.with_args())} of {definition.place}, but not for "
                f"the later one of {nearest.place}. Say which is meant"
            )
        return definition

    def _available(self, found: list[Definition], use: Node, is_called: bool) -> list[Definition]:
        usable = []
        for definition in found:
            if conventions.without_noise(definition) or not self._unfolds(definition, use):
                continue
            if definition.formals and not is_called and use.name in notation.CONSTANTS:
                continue  # σ may be both the sigmoid and a standard deviation
            is_function = is_called and definition.formals and not is_loss_name(use.name)
            if is_function or not self.is_open(definition, use):
                usable.append(definition)
        return usable

    def is_open(self, definition: Definition, use: Node) -> bool:
        if all(other.name != definition.name for other in self.open):
            return False
        is_layered = None not in (layer_of(use), layer_of(definition.symbol))
        return (instance(definition, use, LAYER) if is_layered else definition) in self.open

    def _unfolds(self, definition: Definition, use: Node) -> bool:
        """A definition for any layer is followed only through the layers that the claim names."""
        layer = layer_of(use)
        if layer is None or integer(layer_of(definition.symbol) or layer) is not None:
            return True
        if layer.kind == "number":
            return 0 < (integer(layer) or 0) <= 9
        named = (at.args[0] for at in self.claimed if at.kind == "index" and at.name == LAYER)
        offsets = [0, *(offset_of(position)[1] for position in named)]
        return min(offsets) <= offset_of(layer)[1] <= max(offsets)

    def _stand_in(self, use: Node) -> Definition | None:
        """For a name with no definition: that of its other case, or of the page's one model."""
        name = use.name
        other = use.renamed(name.swapcase())
        is_own = name in notation.COUNTS | notation.INDICES | notation.WEIGHTS
        found = [] if is_own or other.name in self.measured else self.scope.candidates(other)[:1]
        found = [
            d
            for d in self._available(found, other, False)
            if (not d.formals or name in "Hh") and name not in self.scope.names_under(d)
        ]
        is_guess = not found
        if is_guess and name in notation.MODELS:
            found = self._models()[:2]
        elif is_guess and name == "z" and not self.scope.upcoming(use):
            found = [score for score in self._scores(use) if score not in self.open]
        if not (found := [d for d in found if not self.why_hidden(d)]):
            return None
        definition = self.choices.pick(("stand-in", name), [*found, None], 0.5)
        if definition is not None and is_guess:
            self.program.stand_ins.append(undefined(use, definition))
        return definition

    def _scores(self, use: Node) -> list[Definition]:
        """The z of σ(z) is what the page has put into a function such as σ."""
        for definition in self.scope.recent():
            for node in definition.body.walk():
                is_link = (
                    node.kind == "call" and node.args[0].name in ("σ", "g") and len(node.args) == 2
                )
                if (
                    is_link
                    and likeliest(node.args[1]).kind in ("mul", "add")
                    and use.name not in node.names()
                ):
                    indices = [
                        at for s in node.symbols() for at in s.args if at.args[0].name == "i"
                    ]
                    return [
                        replace(definition, head=symbol(use.name, *indices[:1]), body=node.args[1])
                    ]
        return []

    def _models(self) -> list[Definition]:
        models = []
        for definition in self.scope.recent():
            is_model = definition.name in notation.MODELS | {"y", "Y", "P(y=1)"}
            others = [
                f for f in definition.formals if f.name not in notation.DATA | notation.WEIGHTS
            ]
            if definition.name in ("σ", "f"):  # an activation, unless its argument is known
                is_model = all(
                    map(self.scope.is_defined, others if is_model else definition.formals)
                )
            body = conventions.without_noise(definition) or definition.body
            model = replace(definition, body=body)
            if definition.name in notation.TARGETS:  # which leaves y free to be the data
                model = replace(model, head=definition.symbol.renamed("y" + notation.HAT))
            is_total = body.has("prod", "cases") or (body.has("sum") and not definition.formals)
            if is_model and model not in self.open and not is_total:
                models.append(model)
        near = (m for m in models if m.section >= self.scope.section - 2 * NEAR_SECTIONS)
        return [model for model in near if model.body.names() - notation.DATA]

    def is_variable(self, argument: Node) -> bool:
        if argument.kind == "run":
            return True
        is_parameter = self.facts.is_parameter(conventions.estimated(argument.name or "?"))
        return argument.kind == "symbol" and is_parameter and not self.scope.is_defined(argument)
