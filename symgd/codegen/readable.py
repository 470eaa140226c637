"""NumPy source for a person to read. The rows run along the first axis, as in a data frame."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

import sympy
from sympy import Expr
from sympy.printing.precedence import PRECEDENCE, precedence

from symgd.calculus.program import axis_of
from symgd.codegen.printer import NumPyPrinter, accurate_near_zero
from symgd.language.expressions import decimals_in


class inverse_root(sympy.Function):
    """Prints as the helper of that name."""


class ReadablePrinter(NumPyPrinter):
    """Prefers a named NumPy function to the fastest spelling, and keeps the user's decimals."""

    def __init__(
        self,
        names: Mapping[Expr, str],
        shapes: Mapping[Expr, tuple[str, ...]],
        by_row: Set[Expr],
        has_decimals: bool,
    ):
        super().__init__(names, shapes)
        self.by_row, self.has_decimals = by_row, has_decimals
        self._is_in_vector = False

    def is_by_row(self, expression: Expr) -> bool:
        return not self.by_row.isdisjoint(expression.free_symbols)

    def _print_Mul(self, product: Any) -> str:
        """Numbers, then what is the same for all rows, then columns, then calls."""

        def place(factor: Expr) -> tuple[Any, ...]:
            base = factor.as_base_exp()[0] if factor.is_Pow else factor
            by_row, name = self.is_by_row(factor), self.names.get(base, "~")
            return not factor.is_Number, by_row, isinstance(base, sympy.Dummy) or name == "~", name

        return str(super()._print_Mul(sympy.Mul(*sorted(product.args, key=place), evaluate=False)))

    def _print_Add(self, total: Any, order: Any = None) -> str:
        """What is added before what is taken away, and an offset last."""

        def place(term: Expr) -> tuple[bool, ...]:
            return bool(term.as_coeff_Mul()[0] < 0), not self.is_by_row(term), term.is_Atom

        return super()._print_Add(sympy.Add(*sorted(total.args, key=place), evaluate=False))

    def doprint(self, expression: Any) -> str:
        return self._whole(self._with_decimals(accurate_near_zero(expression)))

    def bracketed(self, expression: Expr) -> str:
        code = self.doprint(expression)
        return f"({code})" if precedence(expression) < PRECEDENCE["Mul"] else code

    def _whole(self, expression: Expr) -> str:
        outer, self._is_in_vector = self._is_in_vector, bool(axis_of(expression, self.shapes))
        code = str(self._print(expression))
        self._is_in_vector = outer
        return code

    def _spread(self, number: Expr, code: str) -> str:
        """Beside a vector, a number for each row must stand as a column."""
        is_column = self._is_in_vector and self.is_by_row(number)
        return f"{code}[:, None]" if is_column and not axis_of(number, self.shapes) else code

    def _with_decimals(self, expression: sympy.Expr) -> sympy.Expr:
        decimals = decimals_in(expression) if self.has_decimals else ()
        return expression.xreplace({number: sympy.Float(number, 30) for number in decimals})

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return self._spread(symbol, self.names[symbol])

    _print_Dummy = _print_Symbol

    def _print_Float(self, number: Any) -> str:
        return repr(float(number))

    def _print_sigmoid(self, call: Any) -> str:
        return f"_sigmoid({self._print(call.args[0])})"

    def _print_softplus(self, call: Any) -> str:
        return f"np.logaddexp(0, {self._print(call.args[0])})"

    def _print_log_or_zero(self, call: Any) -> str:
        return f"_log_or_zero({self._print(call.args[0])})"

    def _print_inverse_root(self, call: Any) -> str:
        return f"_inverse_root({self._print(call.args[0])})"

    def _print_Heaviside(self, call: Any) -> str:
        return f"np.heaviside({self._print(call.args[0])}, 0.5)"

    def _print_Relational(self, relation: Any) -> str:
        if not self.is_by_row(relation.lhs):  # SymPy turns |r| <= delta around
            relation = relation.reversed
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"

    def _print_Function(self, call: Any) -> str:
        return super()._print_Function(call).replace("special.", "_")

    def _print_log_cosh(self, call: Any) -> str:
        return f"_log_cosh({self._print(call.args[0])})"

    def _print_softmax(self, call: Any) -> str:
        return f"_softmax({self._print(call.args[0])})"

    def _print_Total(self, call: Any) -> str:
        return self._spread(call, f"np.sum({self._whole(call.args[0])}, axis=-1)")

    def _print_LogSumExp(self, call: Any) -> str:
        return self._spread(call, f"_log_sum_exp({self._whole(call.args[0])})")

    def _print_Stack(self, call: Any) -> str:
        entries = ", ".join(map(self._whole, call.args))
        if all(map(self.is_by_row, call.args)):
            return f"np.column_stack([{entries}])"
        return f"np.column_stack(np.broadcast_arrays({entries}))"

    def _print_Back(self, call: Any) -> str:
        weights, slope = map(self._whole, call.args)
        is_matrix = len(self.shapes[call.args[0]]) > 1
        return f"np.dot({slope}, {weights})" if is_matrix else f"np.outer({slope}, {weights})"
