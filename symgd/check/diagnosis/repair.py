"""Search for the one small edit that makes a wrong claim hold."""

from __future__ import annotations

import contextlib
import decimal
import itertools
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction

import numpy as np

from symgd.check import notation
from symgd.check.diagnosis import edits
from symgd.check.diagnosis.coefficients import MINUS, UNIT, Coefficient, scaled
from symgd.check.diagnosis.edits import Edit, Put
from symgd.check.diagnosis.suggest import worked_out
from symgd.check.evaluation import values
from symgd.check.evaluation.points import trial_points
from symgd.check.evaluation.values import Misfit, Value
from symgd.check.limits import Unreadable
from symgd.check.tree import (
    DERIVATIVES,
    EXAMPLE,
    FEATURE,
    ONE,
    ZERO,
    Node,
    negated,
    product,
    symbol,
    total,
)
from symgd.check.trials.compare import Sample, Trial

MAX_SEARCH_STEPS = 120_000
MAX_SEARCH_WIDTH = 60  # terms or factors in a row; the edits grow as their square
FAILURES = (ArithmeticError, Misfit, Unreadable)


def find_repair(trial: Trial, misfits: bool = False) -> Edit | None:
    return Search(trial).first(misfits)


class Search:
    def __init__(self, trial: Trial):
        self.trial, self.shapes = trial, trial.shapes
        self.tree = self.as_read(trial.right)
        is_short = all(len(node.args) <= MAX_SEARCH_WIDTH for node in self.shapes.nodes)
        self.targets = list(self._targets()) if is_short else []
        self.stop = trial.steps + MAX_SEARCH_STEPS
        self.answer = None  # the left side, worked out
        with contextlib.suppress(Unreadable, RecursionError):
            answer = worked_out(self.as_read(trial.left), self.shapes) if is_short else ZERO
            self.answer = answer if self.fits(answer) and not answer.has("rows") else None
        trees = (self.answer or ZERO, trial.left, self.tree, *self.shapes.claim, *self.shapes.given)
        self.nodes = list(dict.fromkeys(node for tree in trees for node in tree.walk()))[:500]
        self.sizes = [n for n in self.nodes if n.kind == "symbol" and n.name in self.shapes.sizes]

    def as_read(self, tree: Node) -> Node:
        if tree.kind == "either":
            return self.as_read(self.shapes.reading.choose(tree, tree.args))
        return tree.with_args(*map(self.as_read, tree.args))

    def _targets(self) -> Iterator[tuple[Sample, Value]]:
        """The value of the left side at three points, and a few indices at each."""
        found = 0
        for point in itertools.islice(trial_points(self.shapes), 10):
            with contextlib.suppress(*FAILURES):
                samples = list(self.trial.samples(point))
                chosen = samples[:1] + samples[1:][-2:]
                yield from [(at, self.trial.evaluate(self.trial.left, at)) for at in chosen]
                if (found := found + 1) == (6 if self.trial.trace.branches else 3):
                    return

    def fits(self, tree: Node) -> bool:
        with contextlib.suppress(*FAILURES):
            pairs = ((want, self.trial.evaluate(tree, at)) for at, want in self.targets)
            return bool(self.targets) and all(self.trial.agree(*pair) for pair in pairs)
        return False

    def first(self, misfits: bool) -> Edit | None:
        with decimal.localcontext(values.ARITHMETIC):
            for edit in self._edits(misfits) if self.targets else ():
                if self.trial.steps > self.stop:
                    break
                if self.fits(edit.tree):
                    return edit
        return None

    def _edits(self, misfits: bool) -> Iterator[Edit]:
        """Likeliest first, since two edits can mend one slip."""
        tree = self.tree
        indices = (node.args[0] for node in self.nodes if node.kind == "index")
        positions = [
            at for at in dict.fromkeys([*indices, *self.sizes]) if at.name[:1] not in ("·", "…")
        ][:8]
        pieces = self._pieces(positions)
        if misfits:
            yield from edits.of_shapes(tree)
        for term, put in edits.places(tree, "add", "list", "cases", "function"):
            yield from self._rescaled(term, put) if term.kind != "list" else ()
        yield from self._short_of_the_answer() if tree.kind == "computed" else ()
        yield from edits.of_indices(tree, positions)
        yield from edits.of_factors(tree, pieces[:30])
        yield from self._rescaled_inside()
        if not misfits and tree.has("transpose"):
            yield from edits.of_shapes(tree)
        yield from self._with_another_term(pieces)
        sums = (n for n in self.nodes if n.kind == "sum" and n.args[1].name == EXAMPLE)
        yield from edits.of_structure(tree, next(sums, None))
        yield from edits.of_pieces(tree, pieces[:20])

    def _short_of_the_answer(self) -> Iterator[Edit]:
        """A function cannot be edited, so see which part of the answer it leaves out."""
        for mistake, parent in (("missing-factor", "mul"), ("missing-term", "add")):
            for part, put in list(edits.places(self.answer, parent))[1:] if self.answer else ():
                short = edits.without(put)
                with contextlib.suppress(*FAILURES):
                    pairs = (
                        [self.trial.evaluate(t, at) for t in (short, self.tree)]
                        for at, _ in self.targets
                    )
                    if self.answer and all(self.trial.agree(*pair) for pair in pairs):
                        yield Edit(
                            mistake, self.answer, f"the {mistake[8:]} {{}} is missing", (part,)
                        )

    def _pieces(self, positions: list[Node]) -> list[Node]:
        """Parts of the note that the formula might be missing, shortest first."""
        pieces = []
        for node in self.nodes:
            if node.kind == "symbol" and node not in positions:
                rows = [index for index in node.args if index.name == EXAMPLE]
                pieces += [node, node.with_args(*rows)]
                pieces += [Node("transpose", node)] * node.name.isupper()
                if node.name in self.shapes.note.parameters | notation.FEATURES:
                    entries = (Node("index", at, name=FEATURE, tex="sub1") for at in positions)
                    pieces += [
                        node.with_args(*rows, entry)
                        for entry in entries
                        if entry.names() <= self.trial.left.names()
                    ]
            elif node.kind in ("call", "pow", "function", "add", "div") and node.names():
                pieces += [] if node.has(*DERIVATIVES, "sum") else [node]
            if node.kind == "call" or node.name in self.shapes.definitions:
                pieces.append(total(ONE, negated(node)))
        useful = (
            n
            for n in dict.fromkeys(pieces)
            if self.shapes.varies(n) or not n.names() & self.shapes.note.differentiated
        )
        return sorted(useful, key=lambda piece: len(list(edits.places(piece))))

    def _rescaled(self, term: Node, put: Put) -> Iterator[Edit]:
        is_whole = term is self.tree
        what, shown = _describe(term, is_whole)
        yield Edit("sign", put(scaled(term, MINUS)), f"{what} has the wrong sign", shown, is_whole)
        yield from self._with_coefficient(term, put, self._coefficient(put(ZERO), self.tree))

    def _rescaled_inside(self) -> Iterator[Edit]:
        """Under a power or an inverse a coefficient cannot be solved for, so try the usual ones."""
        usual = [
            Coefficient(Fraction(2)),
            *(UNIT._replace(above=(size,)) for size in self.sizes[:2]),
        ]
        usual += [by.times(usual[0]) for by in usual[1:]]
        for outer, put_outer in edits.places(self.tree):
            for term, put in (
                list(edits.places(outer, "add"))[1:]
                if outer.kind in ("pow", "function", "div")
                else ()
            ):
                for by in (*usual, *(by.inverse() for by in usual), Coefficient(Fraction(0))):
                    yield from self._with_coefficient(term, _composed(put_outer, put), by)

    def _with_coefficient(self, term: Node, put: Put, by: Coefficient | None) -> Iterator[Edit]:
        is_whole = term is self.tree
        what, shown = _describe(term, is_whole)
        if by and not by.fraction:
            yield Edit("other", edits.without(put), f"{what} does not belong", shown)
        elif by:
            is_large = bool(by.below) if by.above or by.below else abs(by.fraction) < 1
            size = (by.inverse() if is_large else by).tree()
            message = f"{what} is off by a factor of {{}} (too {'large' if is_large else 'small'})"
            message += ", and has the wrong sign" * (by.fraction < 0)
            yield Edit("factor", put(scaled(term, by)), message, (*shown, size), is_whole)

    def _with_another_term(self, pieces: list[Node]) -> Iterator[Edit]:
        shapes = self.shapes
        names = [piece for piece in pieces if piece.kind == "symbol"]
        weights = [name for name in names if name.name in shapes.note.parameters] + [symbol("I")]
        constants = [
            name
            for name in names
            if not (name.args or shapes.is_fitted(name) or shapes.is_data(name.name))
        ]
        penalties = [
            product(*c, w)
            for n in (1, 2)
            for c in itertools.combinations(constants, n)
            for w in weights
        ]
        written = [
            t for n in self.nodes if n.kind == "add" for t in n.args if not t.has(*DERIVATIVES)
        ]
        spots = [spot for spot in edits.places(self.tree) if spot[0].kind == "add"]
        spots = [*edits.places(self.tree, "list", "sum"), *spots]
        spots += [spot for spot in edits.places(self.tree, "pow") if spot[0].kind == "mul"]
        for term in dict.fromkeys([*written[:4], *penalties, *written, *pieces[:20], ONE]):
            for node, put in spots:
                if self.trial.steps > self.stop:
                    return
                parts = node.args if node.kind == "add" else (node,)
                present = put(total(*parts, term))
                yield Edit("missing-term", present, "the term {} is missing", (term,))
                by = self._coefficient(self.tree, present)
                if by and by.fraction:
                    added = scaled(term, by)
                    mended = put(total(*parts, added))
                    yield Edit("missing-term", mended, "the term {} is missing", (added,))

    def _coefficient(self, absent: Node, present: Node) -> Coefficient | None:
        """How many times a term must be there, given the formula without it and with it once."""
        trial, ratios = self.trial, []
        for sample, target in self.targets:
            try:
                none, once = (
                    trial.aligned(target, trial.evaluate(tree, sample))
                    for tree in (absent, present)
                )
            except FAILURES:
                return None
            gain, gap = np.ravel(once - none), np.ravel(target - none)
            at = int(np.argmax(abs(gain)))
            if abs(gain[at]) > 1e-12:
                ratios.append((sample, gap[at] / gain[at]))
                if self._fraction(ratios[-1][1], 1000) is None:
                    return None
        options = [(), *((size,) for size in self.sizes)]
        for above, below in itertools.product(options, options):
            unit = UNIT._replace(above=above, below=below)
            rests = {
                self._fraction(ratio / trial.evaluate(unit.tree(), at), 100) for at, ratio in ratios
            }
            if len(rests) == 1 and (rest := rests.pop()) is not None:
                return unit._replace(fraction=rest)
        return None

    def _fraction(self, ratio: Decimal, denominator: int) -> Fraction | None:
        if abs(ratio) > 10**6:
            return None
        fraction = Fraction(ratio).limit_denominator(denominator)
        return (
            fraction
            if abs(fraction - Fraction(ratio)) < 10 * self.trial.context.tolerance
            else None
        )


def _describe(term: Node, is_whole: bool) -> tuple[str, tuple[Node, ...]]:
    unsigned = negated(term) if term.kind == "neg" else term
    return ("the result", ()) if is_whole else ("the term {}", (unsigned,))


def _composed(outer: Put, inner: Put) -> Put:
    return lambda node: outer(inner(node))
