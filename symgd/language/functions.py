"""The functions that a formula may call."""

from __future__ import annotations

from typing import Any

import sympy


class _Squashing(sympy.Function):
    """A positive function that is kept whole, because its written-out form overflows."""

    nargs = 1
    is_positive = True


class sigmoid(_Squashing):
    """1 / (1 + exp(-z))."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self * (1 - self)

    def _eval_evalf(self, prec: int) -> Any:
        if self.args[0].is_number:
            return (1 / (1 + sympy.exp(-self.args[0])))._eval_evalf(prec)
        return None


class softplus(_Squashing):
    """log(1 + exp(z))."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sigmoid(self.args[0])

    def _eval_evalf(self, prec: int) -> Any:
        if self.args[0].is_number:
            return sympy.log(1 + sympy.exp(self.args[0]))._eval_evalf(prec)
        return None


class Dot(sympy.Function):
    """Σ_j w_j x_j for two vector symbols, the parameter first."""

    nargs = 2
    is_real = True


class Total(sympy.Function):
    """In a penalty, the sum over a vector's entries of an expression in that vector's symbol."""

    nargs = 1
    is_real = True


def _sqrt(argument: sympy.Expr, evaluate: bool = True) -> sympy.Expr:
    return sympy.Pow(argument, sympy.S.Half, evaluate=evaluate)


FUNCTIONS: dict[str, Any] = {
    "exp": sympy.exp,
    "log": sympy.log,
    "ln": sympy.log,
    "sqrt": _sqrt,
    "abs": sympy.Abs,
    "sign": sympy.sign,
    "max": sympy.Max,
    "min": sympy.Min,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "tan": sympy.tan,
    "atan": sympy.atan,
    "arctan": sympy.atan,
    "sinh": sympy.sinh,
    "cosh": sympy.cosh,
    "tanh": sympy.tanh,
    "sigmoid": sigmoid,
    "softplus": softplus,
}
