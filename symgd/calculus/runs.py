"""Many like terms as one indexed sum: w1*x1 + … + w1000*x1000 is Σ w_k x_k."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import multimode

import sympy
from sympy import Expr

from symgd.calculus.written import (
    Entry,
    Over,
    add,
    factors_of,
    mul,
    negated,
    nodes_of,
    rebuilt,
    substituted,
    terms_of,
)
from symgd.language import Dot, Total
from symgd.language.expressions import symbol
from symgd.language.letters import Letters, split

MOST_WRITTEN_OUT = 12


def linear_term(term: Expr, parameters: Collection[Expr]) -> tuple[Expr, Expr] | None:
    """The parameter and its coefficient, if the term is one parameter times data."""
    factors = factors_of(term)
    varying = [f for f in factors if any(node in parameters for node in nodes_of(f))]
    if len(varying) != 1 or not varying[0].is_Symbol:
        return None
    return varying[0], mul(*(factor for factor in factors if factor is not varying[0]))


def _numbered(node: Expr) -> tuple[str, int] | None:
    stem, subscript = split(node.name) if node.is_Symbol else ("", "")
    return (stem, int(subscript)) if subscript.isdigit() and len(subscript) < 10 else None


@dataclass
class Runs:
    """Finds the runs of like terms in a hypothesis and its penalty, or in a plain function."""

    parameters: set[Expr]
    data: set[Expr]
    index: Expr
    letters: Letters
    entries: dict[Expr, Expr] = field(default_factory=dict)  # w7 → Entry(w, 7)
    ranges: dict[Expr, range] = field(default_factory=dict)  # of each parameter's vector
    legends: list[dict[Expr, Expr]] = field(default_factory=list)  # new name → what it stands for
    _vectors: dict[tuple[str, bool], Expr] = field(default_factory=dict)

    def gathered(self, *expressions: Expr) -> list[Expr]:
        """The expressions with their runs gathered, or unchanged if that would hide a parameter."""
        if len(self.parameters) <= MOST_WRITTEN_OUT:
            return list(expressions)
        # A run's range is set where it is first met, so the order matters.
        # Renaming is for when the user's own names give no run, or leave many terms out of it.
        ways = [(1, False), (-1, False), (1, True), (1, False), (-1, False)]
        for attempt, (step, is_renamed) in enumerate(ways):
            written = self._renamed(*expressions) if is_renamed else expressions
            results = list(map(self._gather, written[::step]))[::step]
            loose = self.parameters.intersection(n for result in results for n in nodes_of(result))
            is_enough = attempt >= 2 or len(loose - self.ranges.keys()) <= MOST_WRITTEN_OUT
            if self.ranges and is_enough and loose.isdisjoint(self.entries):
                return results
            self.entries, self.ranges, self.legends = {}, {}, []
        return list(expressions)

    def _gather(self, expression: Expr) -> Expr:
        if not expression.is_Add or len(terms := terms_of(expression)) <= MOST_WRITTEN_OUT:
            return rebuilt(expression, map(self._gather, expression.args))
        groups: dict[Expr, dict[int, int]] = defaultdict(dict)  # pattern → number → place
        for place, term in enumerate(terms):
            if (number := self._number(term)) is not None:
                for pattern in self._patterns(term, number):
                    groups[pattern].setdefault(number, place)
        for pattern, places in groups.items():
            vectors = self.parameters.intersection(nodes_of(pattern))
            known = [self.ranges[vector] for vector in vectors if vector in self.ranges]
            numbers = known[0] if known else _longest_stretch(places)
            is_run = len(numbers) > MOST_WRITTEN_OUT and all(other == numbers for other in known)
            if is_run and all(n in places and terms[places[n]] != 0 for n in numbers):
                self.ranges.update(dict.fromkeys(vectors, numbers))
                for number in numbers:
                    self._record(terms[places[number]], number)
                    terms[places[number]] = sympy.S.Zero
                terms[places[numbers[0]]] = Over(pattern, self.index, numbers[0], numbers[-1])
        return add(*(t if isinstance(t, Over) else self._gather(t) for t in terms if t != 0))

    def _number(self, term: Expr) -> int | None:
        """The number that all the term's numbered parameters share."""
        nodes = list(nodes_of(term))
        numbers = {found[1] for n in nodes if n in self.parameters and (found := _numbered(n))}
        is_plain = not any(isinstance(node, Dot | Total) for node in nodes)
        return numbers.pop() if len(numbers) == 1 and is_plain else None

    def _vector(self, node: Expr, number: int) -> Expr | None:
        found = _numbered(node)
        is_parameter = node in self.parameters
        if not found or found[1] != number or not (is_parameter or node in self.data):
            return None
        if (found[0], is_parameter) not in self._vectors:
            vector = self._vectors[found[0], is_parameter] = sympy.Dummy(found[0])
            (self.parameters if is_parameter else self.data).add(vector)
        return self._vectors[found[0], is_parameter]

    def _patterns(self, term: Expr, number: int) -> list[Expr]:
        """The general term. The 7 of x^7 may be the index, or a 7 that every term has."""
        vectors = {node: self._vector(node, number) for node in nodes_of(term)}
        general = {
            n: Entry(vector, self.index) for n, vector in vectors.items() if vector is not None
        }
        patterns = [substituted(term, general)]
        for own, index in ((number, self.index), (-number, negated(self.index))):
            if sympy.Integer(own) in vectors:
                patterns.append(substituted(patterns[0], {sympy.Integer(own): index}))
        return patterns

    def _record(self, term: Expr, number: int) -> None:
        for node in nodes_of(term):
            if (vector := self._vector(node, number)) is not None:
                self.entries[node] = Entry(vector, number)

    def _renamed(self, first: Expr, *others: Expr) -> list[Expr]:
        """Numbers the terms of the longest linear sum, so that they become a run."""
        longest = max((n for n in nodes_of(first) if n.is_Add), key=_length, default=first)
        uses = Counter(nodes_of(first))
        found = {term: linear_term(term, self.parameters) for term in terms_of(longest)}
        pairs = {t: pair for t, pair in found.items() if pair and pair[1] != 1}
        pairs = {term: pair for term, pair in pairs.items() if uses[pair[0]] == 1}
        # One that the penalty treats unlike the rest keeps its name and its own term.
        uses.update(node for other in others for node in nodes_of(other))
        usual = multimode(uses[parameter] for parameter, _ in pairs.values())[:1]
        count, pairs = len(pairs), {t: pair for t, pair in pairs.items() if uses[pair[0]] in usual}
        if len(pairs) <= MOST_WRITTEN_OUT:
            return [first, *others]
        old, coefficients = zip(*pairs.values(), strict=True)
        stem, start = _numbered(old[0]) or ("", 1)
        numbers = range(start, start + len(old))
        new = old
        if len(old) < count or list(map(_numbered, old)) != [(stem, number) for number in numbers]:
            numbers = range(1, len(old) + 1) if start else numbers
            new = self._new_names("θβγ", numbers, old)
            self.parameters.update(new)
        columns = self._new_names("xφu", numbers, coefficients)
        self.data.update(columns)
        changes = dict(zip(pairs, map(mul, new, columns), strict=True))
        changes.update(zip(old, new, strict=True))
        return [substituted(expression, changes) for expression in (first, *others)]

    def _new_names(
        self, choices: str, numbers: range, meanings: tuple[Expr, ...]
    ) -> tuple[Expr, ...]:
        letter = self.letters.fresh(choices)
        names = tuple(symbol(f"{letter}_{number}") for number in numbers)
        self.legends.append(dict(zip(names, meanings, strict=True)))
        return names

    def entry_of(self, parameter: Expr) -> Expr:
        """How the derivation writes one of the user's parameters."""
        for legend in self.legends:
            parameter = next((new for new, old in legend.items() if old == parameter), parameter)
        return self.entries.get(parameter, parameter)

    def variables(self, parameters: list[Expr], index: Expr) -> list[Expr]:
        """The parameters, with one general entry in place of each run."""
        renamed = {old: new for legend in self.legends for new, old in legend.items()}
        entries = (self.entries.get(renamed.get(p, p), p) for p in parameters)
        general = (Entry(e.args[0], index) if isinstance(e, Entry) else e for e in entries)
        return list(dict.fromkeys(general))


def _length(total: Expr) -> int:
    return len(total.args)


def _longest_stretch(numbers: Collection[int]) -> range:
    stretches = []
    for start in (number for number in numbers if number - 1 not in numbers):
        stop = start
        while stop in numbers:
            stop += 1
        stretches.append(range(start, stop))
    return max(stretches, key=len)
