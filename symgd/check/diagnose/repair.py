"""Search for the one small edit that makes a wrong claim hold."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from symgd.check import notation
from symgd.check.diagnose import edits
from symgd.check.diagnose.coefficients import MINUS, UNIT, Coefficient, scaled
from symgd.check.diagnose.edits import Edit, Put
from symgd.check.diagnose.suggest import worked_out
from symgd.check.limits import Unreadable
from symgd.check.tree import (
    DERIVATIVES,
    ONE,
    ZERO,
    Node,
    entry_letters,
    index_letters,
    layer_of,
    likeliest,
    negated,
    offset_of,
    product,
    symbol,
    total,
)
from symgd.check.verdicts.compare import Question
from symgd.check.verdicts.trial import Attempt, Tester

MISTAKES = ("sign", "factor", "index", "missing-term", "missing-factor", "shape", "other")
_MOST_PARTS = 400  # of a formula that is searched
_LIKELIEST = 6  # pieces that are tried before 1 - h and its like
_READINGS_OF_LIKELY = 5  # the commonest slip is also tried under other readings
_LARGEST_FRACTION = 12  # a coefficient such as 37/5 explains nothing


class Repairer:
    def __init__(self, tester: Tester, question: Question, attempt: Attempt):
        self.tester, self.question, self.attempt = tester, question, attempt
        self.tree = self._as_read(question.right)
        sources = sorted(attempt.program.sources, key=lambda d: (d.cell or 0, d.line))
        self.sources, self.definitions = (
            sources,
            {definition.name: definition for definition in sources},
        )
        self.sizes = [symbol(name) for name in sorted(attempt.hints.sizes & self._names())]

    def _names(self) -> set[str]:
        return set().union(*(tree.names() for tree in self.attempt.program.trees()))

    def _as_read(self, tree: Node) -> Node:
        if tree.kind == "either":
            chosen = self.attempt.pins.get(("either", tree), tree.args[0])
            return self._as_read(chosen if isinstance(chosen, Node) else tree.args[0])
        return tree.with_args(*map(self._as_read, tree.args))

    @cached_property
    def answer(self) -> Node | None:
        """The left side with its derivatives worked out, if that passes the same test."""
        with contextlib.suppress(Unreadable, RecursionError):
            answer = worked_out(self._as_read(self.question.left), self.definitions)
            if not answer.has(*DERIVATIVES) and answer != self.question.left and self.fits(answer):
                return answer
        return None

    def fits(self, tree: Node, is_likely: bool = False) -> bool:
        budget = 1 if self.attempt.reading and not self.attempt.pins else 2
        budget = _READINGS_OF_LIKELY if is_likely else budget
        return (
            self.tester.retry(replace(self.question, right=tree), self.attempt, budget) is not None
        )

    def find(self, wanted: Collection[str] = MISTAKES) -> Edit | None:
        """The likeliest edit that mends the claim, among those for the `wanted` mistakes."""
        tried = {self.tree}
        for mistake, kind, most in self._edits():
            for edit in _distinct(kind, tried, most) if mistake in wanted else ():
                if self.fits(edit.tree, edit.is_whole and edit.mistake == "sign"):
                    return edit
        return None

    def _edits(self) -> Iterator[tuple[str, Iterator[Edit], int]]:
        """Each kind of edit and how many of it to try, the likeliest first."""
        tree = self.tree
        if len(tree.walk()) > _MOST_PARTS:
            yield "factor", self._rescaled(tree, lambda node: node), 2
            return
        if self.attempt.reading is None or self.attempt.reading.is_strained:
            yield "shape", edits.of_shapes(tree), 24
        elif self.attempt.pins and self.attempt.hints.is_linear:  # the plainest reading misfits
            yield "shape", edits.of_shapes(tree), 4
        spots = [
            spot
            for spot in edits.places(tree, "add", "list", "cases", "function")
            if spot[0].kind not in ("list", "matrix")
        ]
        yield "factor", (edit for spot in spots for edit in self._rescaled(*spot)), 24
        yield "factor", edits.of_lost_brackets(tree), 1
        nodes = self._nodes()
        if tree.kind == "computed":
            yield "missing-term", self._short_of_the_answer(), 9
            return
        sums = [node for node in nodes if node.kind == "sum" and not node.tex]
        pieces = self._pieces(nodes)
        yield "missing-factor", edits.of_stray_terms(tree, self.question.left), 2
        yield "index", edits.of_kept_sums(tree, index_letters(self.question.left)), 1
        yield "other", edits.of_missing_sums(tree, sums), 6
        yield "index", edits.of_indices(tree, self._letters(nodes), self.sizes), 24
        yield "index", edits.of_exchanged_letters(tree), 3
        yield "index", edits.of_layers(tree), 8
        yield "missing-factor", edits.of_factors(tree, pieces), 30
        if self.attempt.reading and self.attempt.hints.is_linear:
            yield "shape", edits.of_shapes(tree), 16
        yield "missing-term", self._with_another_term(nodes, pieces), 20
        yield "factor", self._rescaled_inside(), 12
        yield "other", edits.of_structure(tree), 20
        yield "other", edits.of_pieces(tree, pieces[:6]), 24

    def _nodes(self) -> list[Node]:
        """The parts of the claim and of what it rests on."""
        trees = [self.answer or ZERO, self.tree, self._as_read(self.question.left)]
        trees += [self._as_read(definition.body) for definition in self.sources]
        return list(dict.fromkeys(node for tree in trees for node in tree.walk()))[:_MOST_PARTS]

    def _letters(self, nodes: list[Node]) -> list[Node]:
        own = (
            n.args[0] for n in self.question.left.walk() if n.kind == "index" and n.name != "layer"
        )
        bound = (
            n.args[1] for n in self.tree.walk() if n.kind == "sum" and n.args[1].kind == "symbol"
        )
        others = (
            n.args[0]
            for n in nodes
            if n.kind == "index" and offset_of(n.args[0])[1] and n.name != "layer"
        )
        free = map(symbol, entry_letters(self.tree))
        return [at for at in dict.fromkeys([*own, *bound, *free, *others]) if "…" not in at.name][
            :4
        ]

    def _short_of_the_answer(self) -> Iterator[Edit]:
        """A function cannot be edited, so see which part of the answer it leaves out."""
        for mistake, parent in (("missing-factor", "mul"), ("missing-term", "add")):
            for part, put in list(edits.places(self.answer, parent))[1:] if self.answer else ():
                short = replace(
                    self.question, left=edits.without(put), background=self.question.left
                )
                if self.answer and self.tester.retry(short, self.attempt):
                    yield Edit(mistake, self.answer, f"the {mistake[8:]} {{}} is missing", (part,))

    def _pieces(self, nodes: list[Node]) -> list[Node]:
        """Parts of the page that the formula might be missing, the likeliest first."""
        hints = self.attempt.hints
        letters = {at.name for at in self._letters(nodes)} | hints.sizes
        factors = [f for n in (self.answer or ZERO).walk() if n.kind == "mul" for f in n.args]
        pieces = [
            factor for factor in factors if factor.names() - letters and not factor.has("sum")
        ]
        entries = [at for n in self.question.left.walk() for at in n.args if at.kind == "index"]
        for node in nodes:
            if (
                node.kind == "symbol"
                and node.name not in letters
                and not node.name.startswith(("…", "the"))
            ):
                if not set(index_letters(node)) <= letters:
                    node = node.with_args(*node.args[:-1], *entries[-1:])
                pieces.append(node)
                if node.name in notation.FEATURES and len(node.args) == 1 and entries:
                    pieces.append(node.with_args(*node.args, entries[-1]))
            elif (
                node.kind in ("call", "pow", "function")
                and node.names()
                and not node.has(*DERIVATIVES, "sum")
            ):
                pieces.append(node)
        for definition in self.sources:
            if layer_of(definition.symbol) and likeliest(definition.body).kind == "call":
                pieces.insert(0, Node("prime", likeliest(definition.body)))
            if definition.body.name in ("relu", "max") and definition.body.kind == "function":
                positive = Node("relation", definition.body.args[-1], ZERO, name=">")
                pieces.insert(0, Node("cases", ONE, positive, ZERO, Node("omitted")))
        pieces = list(dict.fromkeys(pieces))
        outputs = (p for p in pieces if p.kind == "call" or p.name in self.definitions)
        pieces[_LIKELIEST:_LIKELIEST] = [total(ONE, negated(output)) for output in outputs][:3]
        losses = {node.args[0] for node in self.question.left.walk() if node.kind in DERIVATIVES}
        return [
            piece
            for piece in dict.fromkeys(pieces)
            if piece not in losses and not any(piece in loss.args[:1] for loss in losses)
        ]

    def _rescaled(self, term: Node, put: Put) -> Iterator[Edit]:
        is_whole = term is self.tree
        what, shown = _describe(term, is_whole)
        by = self._coefficient(put(ZERO), self.tree) if self.attempt.reading else None
        if by is None or by == MINUS:
            yield Edit(
                "sign", put(scaled(term, MINUS)), f"{what} has the wrong sign", shown, is_whole
            )
        if by is None and not is_whole:
            by = Coefficient(Fraction(0))
        yield from self._with_coefficient(term, put, by)

    def _rescaled_inside(self) -> Iterator[Edit]:
        """Under a power or an inverse a coefficient cannot be solved for, so try the usual ones."""
        usual = [
            Coefficient(Fraction(2)),
            *(UNIT._replace(above=(size,)) for size in self.sizes[:1]),
        ]
        for outer, put_outer in edits.places(self.tree):
            inside = (
                list(edits.places(outer, "add", "function", "call"))[1:]
                if outer.kind in ("pow", "function", "call", "div")
                else []
            )
            for term, put in reversed(inside):
                for by in (*usual, *(by.inverse() for by in usual)):
                    yield from self._with_coefficient(term, _composed(put_outer, put), by)

    def _with_coefficient(self, term: Node, put: Put, by: Coefficient | None) -> Iterator[Edit]:
        is_whole = term is self.tree
        what, shown = _describe(term, is_whole)
        if by and not by.fraction:
            yield Edit(
                "other", edits.without(put), f"{what} does not belong", shown, drops_term=True
            )
        elif by:
            is_large = bool(by.below) if by.above or by.below else abs(by.fraction) < 1
            size = (by.inverse() if is_large else by).tree()
            message = f"{what} is off by a factor of {{}} (too {'large' if is_large else 'small'})"
            message += ", and has the wrong sign" * (by.fraction < 0)
            yield Edit("factor", put(scaled(term, by)), message, (*shown, size), is_whole)

    def _with_another_term(self, nodes: list[Node], pieces: list[Node]) -> Iterator[Edit]:
        left = self.question.left
        variables = [node.args[1] for node in left.walk() if node.kind == "diff"]
        variables = variables or [
            symbol(name) for name in sorted(self.attempt.hints.variables) or "I"
        ]
        constants = [
            piece for piece in pieces if piece.name in notation.CONSTANTS and piece.kind == "symbol"
        ]
        step = [c for c in constants if c in left.symbols()]
        weights = [variables[-1], Node("function", variables[-1], name="sign"), symbol("I")]
        penalties = [product(*step, c, w) for c in constants if c not in step for w in weights]
        written = [t for n in nodes if n.kind == "add" for t in n.args if not t.has(*DERIVATIVES)]
        spots = [spot for spot in edits.places(self.tree) if spot[0].kind == "add"]
        spots += [spot for spot in edits.places(self.tree, "pow") if spot[0].kind == "mul"]
        spots = [(self.tree, lambda node: node), *spots][:4]
        terms = list(dict.fromkeys([*penalties, *written[:8], *weights[:1], ONE]))
        for (node, put), term in itertools.islice(itertools.product(spots, terms), 36):
            parts = node.args if node.kind == "add" else (node,)
            present = put(total(*parts, term))
            by = self._coefficient(self.tree, present)
            if by and by.fraction:
                added = scaled(term, by)
                yield Edit(
                    "missing-term", put(total(*parts, added)), "the term {} is missing", (added,)
                )
            elif term in penalties and node is not self.tree:
                yield Edit("missing-term", present, "the term {} is missing", (term,))

    def _coefficient(self, absent: Node, present: Node) -> Coefficient | None:
        """How many times a term must be there, given the formula without it and with it once."""
        gain, gap = (total(tree, negated(absent)) for tree in (present, self.question.left))
        if absent == ZERO:
            gain, gap = present, self.question.left
        asked = replace(self.question, left=gap, right=gain, up_to_factor=True)
        attempt = self.tester.retry(asked, self.attempt)
        if attempt is None or attempt.comparison.sample is None:
            return None
        ratio, sizes = 1 / attempt.comparison.factor, attempt.comparison.sample.point.sizes
        options = [(), *((size,) for size in self.sizes)]
        found = []
        for above, below in itertools.product(options, options):
            rest = ratio * sizes.value(below[0].name) if below else ratio
            rest /= sizes.value(above[0].name) if above else 1
            fraction = Fraction(rest).limit_denominator(_LARGEST_FRACTION)
            if abs(fraction - rest) < 1e-5 and 0 < abs(fraction.numerator) <= _LARGEST_FRACTION:
                found.append(Coefficient(fraction, above, below))
        found.sort(key=_complexity)
        if len(found) < 2:
            return next(iter(found), None)
        exact = replace(asked, up_to_factor=False)  # at other sizes too
        fitting = (
            by
            for by in found[:4]
            if self.tester.retry(replace(exact, right=scaled(gain, by)), self.attempt)
        )
        return next(fitting, None)


def _distinct(kind: Iterator[Edit], tried: set[Node], most: int) -> Iterator[Edit]:
    for edit in itertools.islice((edit for edit in kind if edit.tree not in tried), most):
        tried.add(edit.tree)
        yield edit


def _complexity(by: Coefficient) -> tuple[bool, int, int]:
    """A size is small here, so 7 may be m. The usual numbers come first."""
    is_usual = {abs(by.fraction.numerator), by.fraction.denominator} <= {1, 2, 3, 4}
    return (
        not is_usual,
        len(by.above + by.below),
        abs(by.fraction.numerator) + by.fraction.denominator,
    )


def _describe(term: Node, is_whole: bool) -> tuple[str, tuple[Node, ...]]:
    unsigned = negated(term) if term.kind == "neg" else term
    return ("the result", ()) if is_whole else ("the term {}", (unsigned,))


def _composed(outer: Put, inner: Put) -> Put:
    return lambda node: outer(inner(node))
