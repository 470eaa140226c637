"""Say what is wrong with a wrong claim: try small edits until one makes it hold."""

from __future__ import annotations

import decimal
import itertools
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction

import numpy as np

from symgd.check import repairs, values
from symgd.check.compare import Finding, Sample, Trial
from symgd.check.limits import Unreadable
from symgd.check.lookup import Trace
from symgd.check.points import Address, small_points, trial_points
from symgd.check.printing import latex
from symgd.check.repairs import Coefficient, Put, Repair
from symgd.check.report import WRONG, Claim
from symgd.check.tree import (
    DERIVATIVES,
    EXAMPLE,
    ZERO,
    Node,
    free_names,
    number,
    product,
    symbol,
    total,
)
from symgd.check.values import Misfit, Value, is_array

MAX_SEARCH_STEPS = 150_000
_FAILURES = (ArithmeticError, Misfit, Unreadable)


def diagnose(finding: Finding, better: Node | None = None) -> Claim:
    """`better` is a right form of the formula, shown if no edit mends it."""
    trial = finding.trial
    assert trial
    repair = find_repair(trial, finding.misfit is not None)
    mistake, message = ("other", "the two sides differ") if not repair else repair[:2]
    if finding.misfit and (mistake in ("shape", "other") or finding.misfit.operation != "equate"):
        mistake = "shape" if mistake == "other" else mistake
        message = _describe(finding.misfit, trial) + (f"; {message}" if repair else "")
    mended = repair.tree if repair else better and _as_read(better, trial)
    correction = latex(mended) if mended and not mended.has("rows") else None
    example = None if finding.misfit else counterexample(trial)
    return Claim(WRONG, message, mistake=mistake, correction=correction, counterexample=example)


def find_repair(trial: Trial, misfits: bool = False) -> Repair | None:
    with decimal.localcontext(values.ARITHMETIC):
        return _Search(trial).first(misfits)


def _as_read(tree: Node, trial: Trial) -> Node:
    if tree.kind == "either":
        return _as_read(trial.shapes.reading.choose(tree, tree.args), trial)
    return tree.with_args(*(_as_read(arg, trial) for arg in tree.args))


class _Search:
    def __init__(self, trial: Trial):
        self.trial, self.tree = trial, _as_read(trial.right, trial)
        self.targets: list[tuple[Sample, Value]] = []
        for point in itertools.islice(trial_points(trial.shapes), 8):
            try:
                samples = list(trial.samples(point))
                self.targets += [
                    (s, trial.evaluate(trial.left, s)) for s in samples[:1] + samples[1:][-2:]
                ]
            except _FAILURES:
                continue
            if len({sample.point for sample, _ in self.targets}) == 3:
                break
        sizes = trial.shapes.sizes
        self.sizes = [
            s for s in dict.fromkeys(self._mentioned()) if s.kind == "symbol" and s.name in sizes
        ]
        self.stop = trial.steps + MAX_SEARCH_STEPS

    def _mentioned(self) -> Iterator[Node]:
        trees = (self.trial.left, self.tree, *self.trial.shapes.claim, *self.trial.shapes.given)
        return (node for tree in trees for node in tree.walk())

    def first(self, misfits: bool) -> Repair | None:
        if not self.targets or sum(1 for _ in self.tree.walk()) > 3000:
            return None
        for repair in self._candidates(misfits):
            if self.trial.steps > self.stop:
                return None
            if self._fits(repair.tree):
                return repair
        return None

    def _fits(self, tree: Node) -> bool:
        try:
            return all(
                self.trial.agree(want, self.trial.evaluate(tree, at)) for at, want in self.targets
            )
        except _FAILURES:
            return False

    def _candidates(self, misfits: bool) -> Iterator[Repair]:
        tree, nodes = self.tree, list(dict.fromkeys(self._mentioned()))
        positions = [
            n.args[0] for n in nodes if n.kind == "index" and n.args[0].name[:1] not in "·…"
        ]
        letters = [*dict.fromkeys([*positions, *self.sizes])][:8]
        pool = self._pool(nodes, letters)
        if misfits:
            yield from repairs.shape_edits(tree)
        for term, put in repairs.terms(tree):
            yield from self._rescaled(term, put)
        yield from repairs.index_edits(tree, letters)
        yield from repairs.factor_edits(tree, pool[:30])
        if not misfits and tree.has("transpose"):
            yield from repairs.shape_edits(tree)
        yield from self._with_another_term(pool, nodes)
        sums = [node for node in nodes if node.kind == "sum" and node.args[1].name == EXAMPLE]
        yield from repairs.other_edits(tree, pool[:20], sums[:1])

    def _pool(self, nodes: list[Node], letters: list[Node]) -> list[Node]:
        """Pieces of the note that the formula might be missing, smallest first."""
        shapes = self.trial.shapes
        free = [n for n in letters if n.name in free_names(self.trial.left) or n.kind == "number"]
        rows = [n for n in nodes if n.kind == "index" and n.name == EXAMPLE and n.tex][:1]
        pool = []
        for node in nodes:
            if node.kind == "symbol" and node not in letters:
                is_data = shapes.is_data(node.name) and not node.name.isupper()
                own = [i for i in node.args if i.name == EXAMPLE] or (rows if is_data else [])
                pool += [node.with_args(*own), node]
                if node.name in shapes.note.parameters or node.name in ("x", "φ"):
                    indices = (Node("index", at, name="feature", tex="sub1") for at in free)
                    pool += [node.with_args(*own, index) for index in indices]
                pool += [Node("transpose", node)] * node.name.isupper()
            elif node.kind in ("call", "pow", "function", "add") and not node.has(
                *DERIVATIVES, "sum"
            ):
                pool.append(node)
            if node.kind == "call" or (node.kind == "symbol" and node.name in shapes.definitions):
                pool.append(total(number(1), Node("neg", node)))
        pool = [
            n
            for n in dict.fromkeys(pool)
            if not n.names() & shapes.note.differentiated or shapes.varies(n)
        ]
        return sorted(
            pool,
            key=lambda node: sum(
                1 for n in node.walk() if n.kind != "index" and not n.args or n.kind == "add"
            ),
        )

    def _rescaled(self, term: Node, put: Put) -> Iterator[Repair]:
        is_whole = term is self.tree
        what = "the result" if is_whole else f"the term {latex(term).removeprefix('-')}"
        flipped = put(repairs.scaled(term, Coefficient(Fraction(-1))))
        uphill = ", so a step along it goes the wrong way" * (is_whole and self._is_gradient())
        yield Repair("sign", f"{what} has the wrong sign{uphill}", flipped, is_whole)
        by = self._coefficient(put(ZERO), self.tree)
        if by is None:
            return
        if not by.fraction:
            yield Repair("other", f"{what} does not belong", repairs.without(self.tree, term, put))
            return
        is_small = abs(by.fraction) < 1 if not (by.above or by.below) else bool(by.below)
        size = latex((by.inverse() if is_small else by).tree())
        message = f"{what} is off by a factor of {size} (too {'large' if is_small else 'small'})"
        is_step = (
            self.trial.left.has("diff") and self.tree.kind == "add" and term in self.tree.args[1:]
        )
        is_step &= (
            self.tree.args[:1] == self.trial.shapes.claim[0:1]
            or self.trial.shapes.claim[0] in self.tree.args[:1]
        )
        if by.fraction < 0:
            message += ", and has the wrong sign"
        elif (is_whole and self._is_gradient()) or (is_step and len(self.tree.args) == 2):
            message += "; the direction is right, so a learning rate can absorb it"
        yield Repair("factor", message, put(repairs.scaled(term, by)), is_whole)

    def _is_gradient(self) -> bool:
        head, shapes = self.trial.shapes.claim[0], self.trial.shapes
        is_first_order = head.kind in DERIVATIVES and not head.args[0].has(*DERIVATIVES)
        return (
            is_first_order
            and any(address.examples for address in self.trial.trace.reads)
            and "y" in {shapes.stored_as(n) for n in shapes.names}
        )

    def _with_another_term(self, pool: list[Node], nodes: list[Node]) -> Iterator[Repair]:
        shapes = self.trial.shapes
        constants = [
            n for n in pool if n.kind == "symbol" and not n.args and not shapes.is_data(n.name)
        ]
        weights = [n for n in pool if n.kind == "symbol" and n.name in shapes.note.parameters]
        weights += [Node("function", weight, name="sign") for weight in weights] + [symbol("I")]
        factors = [
            c
            for c in constants
            if c.name not in shapes.note.parameters and c.name not in shapes.definitions
        ]
        penalties = [
            product(*some, w)
            for n in (1, 2)
            for some in itertools.combinations(factors, n)
            for w in weights
        ]
        written = [
            term
            for node in nodes
            if node.kind == "add"
            for term in node.args
            if not term.has(*DERIVATIVES)
        ]
        spots = [
            (n, put)
            for n, put, parent in repairs.places(self.tree)
            if n.kind == "add" or parent.kind in ("omitted", "list")
        ]
        for term in dict.fromkeys([*penalties, *written, *pool[:20], number(1)]):
            for node, put in spots:
                parts = node.args if node.kind == "add" else (node,)
                if self.trial.steps > self.stop or node.kind == "list":
                    continue
                by = self._coefficient(self.tree, put(total(*parts, term)))
                if by and by.fraction:
                    added = repairs.scaled(term, by)
                    message = f"the term {latex(added)} is missing"
                    yield Repair("missing-term", message, put(total(*parts, added)))

    def _coefficient(self, absent: Node, present: Node) -> Coefficient | None:
        """How many times a term must be there, given the formula without it and with it once."""
        found = []
        for sample, target in self.targets:
            try:
                once = self.trial.aligned(target, self.trial.evaluate(present, sample))
                none = self.trial.aligned(target, self.trial.evaluate(absent, sample))
                gain, gap = np.ravel(once - none), np.ravel(target - none)
                at = int(np.argmax(abs(gain)))
                if abs(gain[at]) > 1e-20:
                    found.append((sample, gap[at] / gain[at]))
            except _FAILURES:
                return None
            if len(found) == 1 and _simple(found[0][1], 5040) is None:
                return None
        options = [(), *((size,) for size in self.sizes)]
        for above, below in itertools.product(options, options):
            unit = Coefficient(Fraction(1), above, below)
            rests = {
                _simple(ratio / self.trial.evaluate(unit.tree(), at), 64) for at, ratio in found
            }
            if len(rests) == 1 and (rest := rests.pop()) is not None:
                return unit._replace(fraction=rest)
        return None


def _simple(ratio: Decimal, denominator: int) -> Fraction | None:
    if abs(ratio) > 10**6:
        return None
    fraction = Fraction(ratio).limit_denominator(denominator)
    return fraction if abs(fraction - Fraction(ratio)) < 1e-13 else None


def _describe(misfit: Misfit, trial: Trial) -> str:
    sizes = trial.shapes.sizes
    rows = next((name for name, axis in sizes.items() if axis == EXAMPLE), "examples")
    examples = next(trial_points(trial.shapes)).examples
    columns = next((name for name, axis in sizes.items() if axis == "feature"), "features")

    def shape(lengths: tuple[int, ...]) -> str:
        named = ({1: "1", examples: rows}.get(length, columns) for length in lengths)
        return f"({' × '.join(named)})" if lengths else "a number"

    shapes = [shape(lengths) for lengths in misfit.shapes]
    if misfit.operation == "equate":
        return f"this is {shapes[1]}, but should be {shapes[0]}"
    return f"cannot {misfit.operation} {' and '.join(shapes)}"


def counterexample(trial: Trial) -> str | None:
    """Small numbers at which the two sides differ."""
    small = () if trial.place else small_points(trial.shapes)
    for point in itertools.chain(small, itertools.islice(trial_points(trial.shapes), 12)):
        try:
            for sample in trial.samples(point):
                trial.trace = Trace()
                expected, found = (
                    trial.evaluate(side, sample) for side in (trial.left, trial.right)
                )
                if _show(expected) != _show(found) and not trial.agree(expected, found):
                    given = ", ".join(_givens(trial, sample))
                    result = f"this gives {_show(found)}, but should give {_show(expected)}"
                    return f"at {given}, {result}" if given else result
        except _FAILURES:
            continue
    return None


def _givens(trial: Trial, sample: Sample) -> Iterator[str]:
    by_name: dict[str, dict[tuple[int, ...], list[Address]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for address in sorted(trial.trace.reads):
        by_name[address.name][address.examples].append(address)
    for name, rows in by_name.items():
        numbers = [[sample.point.numbers[address] for address in row] for row in rows.values()]
        yield f"{name} = {_listed([_listed(list(map(_show, row))) for row in numbers])}"
    yield from (f"{letter} = {at}" for letter, at in sample.indices.items())


def _listed(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"[{', '.join(parts[:8] + ['…'] * (len(parts) > 8))}]"


def _show(value: Value) -> str:
    if is_array(value):
        return _listed([_listed(list(map(_show, row))) for row in value])
    return f"{float(value) if abs(value) > 1e-20 else 0:.5g}"
