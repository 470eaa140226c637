"""SymPy expressions as NumPy source, and as functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

# Python's compiler recurses once for each operator in a sum.
_LONGEST_CHAIN = 200
_NUMPY_NAMES = {"Abs": "abs", "atan": "arctan"}


class NumPyPrinter(StrPrinter):
    """Prints code that works on arrays, and under Numba on numbers. It needs `np` in scope."""

    printmethod = "_symgd_code"  # none has it, so objects cannot print themselves

    def _print_Function(self, call: Any) -> str:
        name = type(call).__name__
        return f"np.{_NUMPY_NAMES.get(name, name)}({self._print(call.args[0])})"

    def _print_sigmoid(self, call: Any) -> str:
        return f"(1/(1 + np.exp({self._print(-call.args[0])})))"

    def _print_softplus(self, call: Any) -> str:
        # Several times faster than np.logaddexp, which is not vectorised.
        argument = self._print(call.args[0])
        return f"(np.maximum({argument}, 0) + np.log1p(np.exp(-np.abs({argument}))))"

    def _print_log_or_zero(self, call: Any) -> str:
        argument = self._print(call.args[0])
        return f"np.log({argument} + ({argument} == 0))"

    def _print_nan_as_zero(self, call: Any) -> str:
        return f"np.nan_to_num({self._print(call.args[0])}, nan=0.0)"

    def _print_Heaviside(self, call: Any) -> str:
        return f"(0.5 + 0.5*np.sign({self._print(call.args[0])}))"

    def _print_LatticeOp(self, call: Any) -> str:
        name = "np.maximum" if isinstance(call, sympy.Max) else "np.minimum"
        return str(reduce(lambda a, b: f"{name}({a}, {b})", map(self._print, call.args)))

    def _print_Piecewise(self, cases: Any) -> str:
        *conditional, (code, _) = cases.args
        code = self._print(code)
        for value, condition in reversed(conditional):
            code = self.choice(self._print(condition), self._print(value), code)
        return str(code)

    def choice(self, condition: str, then: str, otherwise: str) -> str:
        return f"np.where({condition}, {then}, {otherwise})"

    def _print_Relational(self, relation: Any) -> str:
        return f"({self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)})"

    def _print_Pow(self, power: Any, rational: bool = False) -> str:
        if abs(power.exp) is sympy.S.Half:
            root = f"np.sqrt({self._print(power.base)})"
            return root if power.exp > 0 else f"1/{root}"
        return str(super()._print_Pow(power, rational))

    def _print_Add(self, total: Any, order: Any = None) -> str:
        if len(total.args) > _LONGEST_CHAIN:
            return f"sum(({self.stringify(total.args, ', ')}))"
        return str(super()._print_Add(total, order))

    def _print_Integer(self, number: Any) -> str:
        return str(number.p) if abs(number.p) < 2**53 else repr(float(number))

    def _print_Rational(self, number: Any) -> str:
        small = max(abs(number.p), number.q) < 2**53
        return f"{number.p}/{number.q}" if small else repr(float(number))

    def _print_Pi(self, _: Any) -> str:
        return "np.pi"

    def _print_Exp1(self, _: Any) -> str:
        return "np.e"

    def _print_NaN(self, _: Any) -> str:
        return "np.nan"

    _print_ComplexInfinity = _print_ImaginaryUnit = _print_NaN

    def bracketed(self, expression: sympy.Expr) -> str:
        """The code of an expression, ready to be multiplied."""
        return str(self.parenthesize(expression, PRECEDENCE["Mul"], strict=True))


Definitions = Sequence[tuple[sympy.Symbol, sympy.Expr]]


def function_source(
    name: str,
    groups: Sequence[Sequence[sympy.Symbol]],
    results: Sequence[sympy.Expr],
    definitions: Definitions = (),
    printer: type[NumPyPrinter] = NumPyPrinter,
) -> str:
    """A function with one argument for each group of symbols, which returns a tuple.

    `definitions` are worked out first, in order, if the results need them, and shared terms once.
    Every symbol is renamed, so nothing that a user typed reaches the source.
    """
    needed = set().union(*(result.free_symbols for result in results))
    used: list[tuple[sympy.Symbol, sympy.Expr]] = []
    for symbol, value in reversed(definitions):
        if symbol in needed:
            used.insert(0, (symbol, value))
            needed |= value.free_symbols
    names: dict[sympy.Symbol, sympy.Symbol] = {}
    lines = [f"def {name}({', '.join(f'group{g}' for g in range(len(groups)))}):"]

    def assign(symbol: sympy.Symbol, code: str) -> None:
        names[symbol] = sympy.Symbol(f"v{len(names)}")
        lines.append(f"    {names[symbol]} = {code}")

    class Renaming(printer):  # type: ignore[valid-type,misc]
        def _print_Symbol(self, symbol: sympy.Symbol) -> str:
            return str(names[symbol].name)

        _print_Dummy = _print_Symbol

        def _as_ordered_terms(self, total: sympy.Expr, order: Any = None) -> list[sympy.Expr]:
            # b - a is one pass over an array, and -a + b is two.
            return sorted(total.args, key=lambda term: bool(term.as_coeff_Mul()[0] < 0))

    code = Renaming({"order": "none"}).doprint
    for g, group in enumerate(groups):
        for position, symbol in enumerate(group):
            if symbol in needed:
                assign(symbol, f"group{g}[{position}]")
    values = [*(value for _, value in used), *results]
    shared, values = sympy.cse(values, sympy.numbered_symbols(cls=sympy.Dummy), order="none")
    waiting = dict([*shared, *zip((symbol for symbol, _ in used), values, strict=False)])

    def define(expression: sympy.Expr) -> None:
        for symbol in sympy.preorder_traversal(expression):
            if symbol in waiting:
                value = waiting.pop(symbol)
                define(value)
                assign(symbol, code(value))

    for result in values[len(used) :]:
        define(result)
    lines.append(f"    return ({''.join(f'{code(result)}, ' for result in values[len(used) :])})")
    return "\n".join(lines) + "\n"


def lambdify(
    groups: Sequence[Sequence[sympy.Symbol]],
    results: Sequence[sympy.Expr],
    definitions: Definitions = (),
) -> Callable[..., tuple[Any, ...]]:
    """Like `sympy.lambdify`, through the same source that the compiled kernels use."""
    import numpy

    namespace: dict[str, Any] = {"np": numpy}
    exec(function_source("derived", groups, results, definitions), namespace)
    return namespace["derived"]  # type: ignore[no-any-return]
