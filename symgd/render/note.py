"""A note being written, and the passages that every kind of derivation has."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import sympy
from sympy import Expr

from symgd.calculus.letters import Letters
from symgd.calculus.runs import Runs
from symgd.calculus.steps import Chain, slope_of_primitive, written_out
from symgd.calculus.written import nodes_of
from symgd.language import sigmoid, softplus
from symgd.render.boxes import Box
from symgd.render.document import (
    EQUALS,
    Block,
    Equations,
    Heading,
    Line,
    Paragraph,
    Phrase,
    listing,
    say,
    sentences,
)
from symgd.render.maths import Printer

_KINKS = {
    sympy.Abs: "The absolute value has a kink at zero, where it has no derivative. There the sign "
    "is taken as zero, which lies between the slopes on either side.",
    sympy.Max: "A maximum has a kink where its arguments tie, and no derivative there. Any slope "
    "between those on either side will do, and the code takes their mean.",
    sympy.Min: "A minimum has a kink where its arguments tie, and no derivative there. Any slope "
    "between those on either side will do, and the code takes their mean.",
    sympy.sign: "The sign jumps at zero, where it has no derivative, and is flat elsewhere.",
    sympy.Piecewise: "The two cases have the same value and slope where they meet, so the loss "
    "has no kink. The absolute value is used only away from zero, where its slope is the sign.",
}


@dataclass(frozen=True)
class Step:
    """One line of a derivation: `left` equals `expression`, printed as `latex`, by `rule`."""

    rule: str
    latex: str
    left: Expr
    expression: Expr


class Note:
    def __init__(self, printer: Printer):
        self.printer = printer
        self.blocks: list[Block] = []
        self.steps: list[Step] = []

    def shown(self, expression: Expr) -> Expr:
        """The expression as the reader is to see it."""
        return expression

    def heading(self, title: str) -> None:
        self.blocks.append(Heading(title))

    def phrase(self, template: str, *values: Phrase | Expr) -> Paragraph:
        return say(
            template, *(self.printer(self.shown(v)) if isinstance(v, Expr) else v for v in values)
        )

    def say(self, template: str, *values: Phrase | Expr) -> None:
        """Adds a sentence to the paragraph in hand, or starts one."""
        sentence = self.phrase(template, *values)
        if self.blocks and isinstance(earlier := self.blocks[-1], Paragraph):
            self.blocks[-1] = sentences([earlier, sentence])
        else:
            self.blocks.append(sentence)

    def listing(self, expressions: Iterable[Expr]) -> Paragraph:
        return listing(map(self.printer, expressions))

    def equations(self, pairs: Iterable[tuple[Expr, Expr]], relation: Box = EQUALS) -> None:
        lines = (
            Line(self.printer(a), relation, self.printer.written_out(self.shown(b)))
            for a, b in pairs
        )
        self.blocks.append(Equations(tuple(lines)))

    def chain(self, chain: Chain) -> None:
        lines: list[Line] = []
        for rule, line in chain.lines:
            box = self.printer(expression := self.shown(line))
            if not lines or box.latex != lines[-1].right.latex:
                lines.append(Line(None if lines else self.printer(chain.left), EQUALS, box, rule))
                self.steps.append(Step(rule, box.latex, chain.left, expression))
        self.blocks.append(Equations(tuple(lines)))

    def legends(self, runs: Runs) -> None:
        for legend in runs.legends:
            self.say("Write {} for {}.", self.listing(legend), self.listing(legend.values()))

    def primitives(self, expressions: Iterable[Expr], letters: Letters) -> list[Chain]:
        """Defines sigmoid and softplus if they are used, and returns the chains of their slopes."""
        kinds = {type(node) for expression in expressions for node in nodes_of(expression)}
        used = [sigmoid, softplus] if softplus in kinds else [sigmoid] if sigmoid in kinds else []
        if not used:
            return []
        variable = letters.fresh("tsuv")
        self.printer.sole_variables.add(variable)
        self.say("The sigmoid and the softplus are" if used[1:] else "The sigmoid is")
        self.equations((f(variable), written_out(f, variable)) for f in used)
        return [slope_of_primitive(function, variable) for function in used]

    def slopes(self, chains: list[Chain]) -> None:
        for chain in chains:
            self.say(f"The slope of the {chain.left.args[0].func.__name__} will be needed:")
            self.chain(chain)

    def kinks(self, expressions: Iterable[Expr], variables: set[Expr]) -> None:
        """A word on each kind of kink that depends on the variables."""
        kinds, pending = set(), list(expressions)
        while pending:
            node = pending.pop()
            if type(node) in _KINKS and not variables.isdisjoint(nodes_of(node)):
                kinds.add(type(node))
            pending += () if isinstance(node, sympy.Piecewise) else node.args
        for kind, words in _KINKS.items():
            if kind in kinds:
                self.say(words)
