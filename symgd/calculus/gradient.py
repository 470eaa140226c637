"""Derivatives as ordinary SymPy expressions, for users to substitute into."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import sympy
from sympy import Expr

from symgd.calculus.backpropagation import Backpropagation
from symgd.calculus.entries import Entries
from symgd.calculus.index_form import IndexForm
from symgd.calculus.rules import Dependence
from symgd.calculus.slopes import derivative
from symgd.calculus.statement import IndexStatement, Statement
from symgd.calculus.steps import written_out
from symgd.calculus.written import Entry, Over, add, rewritten
from symgd.language import PlainFunction, Specification, evaluated
from symgd.language.expressions import symbol
from symgd.language.functions import Defined, Stack


class _Derivatives(Mapping[str, Expr]):
    """Works each derivative out when it is first asked for."""

    def __init__(self, names: Sequence[str], work_out: Callable[[str], Expr]):
        self._found: dict[str, Expr | None] = dict.fromkeys(names)
        self._work_out = work_out

    def __getitem__(self, name: str) -> Expr:
        name = getattr(name, "name", name)
        if self._found[name] is None:
            self._found[name] = self._work_out(name)
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def __repr__(self) -> str:
        return repr(dict(self))


def _ordinary(node: Expr, special: Callable[[Expr], Expr | None]) -> Expr:
    """Evaluated, over symbols with no assumptions, and with only SymPy's own functions."""
    if (found := special(node)) is not None:
        return found
    if isinstance(node, Defined):
        return _ordinary(written_out(node.func, node.args[0]), special)
    if node.is_Symbol:
        return sympy.Symbol(node.name)
    return node.func(*(_ordinary(part, special) for part in node.args)) if node.args else node


class _ModelGradient:
    def __init__(self, spec: Specification):
        self.spec = spec
        self._names: dict[Expr, Expr] = {}

    @cached_property
    def form(self) -> IndexForm:
        return IndexForm(IndexStatement(self.spec, gathers_runs=False))

    def __call__(self, name: str) -> Expr:
        (partial,) = self.form.partials(self.form.statement.variables([name]))
        return self.form.statement.sign * _ordinary(partial.chain.result, self._indexed)

    @property
    def statement(self) -> Statement:
        return self.form.statement

    def _indexed(self, node: Expr) -> Expr | None:
        statement = self.statement
        if node == statement.weight != statement.spec.weight:
            return _ordinary(statement.spec.weight, self._indexed)
        if node in statement.definitions:
            if node not in self._names:
                self._names[node] = _ordinary(statement.definitions[node], self._indexed)
            return self._names[node]
        if isinstance(node, Over):
            summand, *limits = (_ordinary(part, self._indexed) for part in node.args)
            return sympy.Sum(summand, tuple(limits))
        base, *indices = node.args if isinstance(node, Entry) else (node,)
        indices = [statement.row, *indices] if base in statement.by_row else indices
        if not indices:
            return None
        return sympy.IndexedBase(base.name)[tuple(sympy.Symbol(index.name) for index in indices)]


class _BackpropagatedGradient(_ModelGradient):
    @cached_property
    def statement(self) -> Backpropagation:
        return Backpropagation(self.spec)

    def __call__(self, name: str) -> Expr:
        model, entries = self.statement, Entries(self.statement)
        values = {name: v for name, v in model.definitions.items() if not isinstance(v, Stack)}
        results = {chain.left.args[1]: chain.result for chain in model.backward}
        values |= {delta: results[name] for name, delta in model.deltas.items()}
        if model.divisor not in (1, model.count):
            values[model.divisor] = model.over_rows(model.weight)

        def opened(node: Expr) -> Expr | None:
            return rewritten(values[node], opened) if node in values else None

        rank = len(self.spec.shapes.get(name, ()))
        at = (entries.output, entries.input)[2 - rank :]
        result = entries(rewritten(model.of_parameter(symbol(name)).result, opened), at)
        return model.sign * _ordinary(result, self._indexed)


def gradient_of(spec: Specification) -> Mapping[str, Expr]:
    """The last line of each parameter's derivation, with its names written out.

    A column is x[i], for i from 1 to m, and a vector's entries are w[j] and x[i, j]. A matrix's
    are W[k, j].
    """
    kind = _BackpropagatedGradient if spec.equations or spec.output_axis else _ModelGradient
    return _Derivatives(spec.params, kind(spec))


class _FunctionGradient:
    def __init__(self, function: PlainFunction):
        self.function, self.dependence = function, Dependence()

    def __call__(self, name: str) -> Expr:
        terms = self.dependence.terms_with(self.function.expression, symbol(name))
        slope = _ordinary(derivative(evaluated(add(*terms)), symbol(name)), lambda _: None)
        if self.function.has_decimals:
            exact = [number for number in slope.atoms(sympy.Rational) if number.q > 2]
            return slope.xreplace({n: sympy.Float(n) for n in exact if 10**30 % n.q == 0})
        return slope


def gradient_of_function(function: PlainFunction) -> Mapping[str, Expr]:
    return _Derivatives(function.variables, _FunctionGradient(function))
