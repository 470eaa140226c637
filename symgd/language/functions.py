"""The functions that a formula may call. A new one is a row of `TABLE`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
from sympy import Expr
from sympy.core.operations import LatticeOp


class Defined(sympy.Function):
    """A function that is kept whole, because its definition overflows or loses digits.

    SymPy never evaluates it at a number of its own accord, so factorial(9^9) costs nothing.
    """

    nargs = 1
    definition: Callable[[Expr], Expr]
    slope: Callable[[Expr], Expr] | None = None  # where the definition's own reads or runs worse

    def fdiff(self, argindex: int = 1) -> Expr:
        kind, variable = type(self), sympy.Dummy(real=True)
        slope = kind.slope(variable) if kind.slope else kind.definition(variable).diff(variable)
        return slope.xreplace({variable: self.args[0]})

    def _eval_evalf(self, prec: int) -> Any:
        if not self.args[0].is_number:
            return None
        value = sympy.Float(self.args[0].evalf(30), 30) if self.args[0].is_real else sympy.nan
        return type(self).definition(value)._eval_evalf(prec)


def defined(
    name: str,
    definition: Callable[[Expr], Expr],
    slope: Callable[[Expr], Expr] | None = None,
    **assumptions: bool,
) -> Any:
    members = {"definition": definition, "slope": slope, "__module__": __name__, **assumptions}
    return type(name, (Defined,), members)


def _normal_density(u: Expr) -> Expr:
    return sympy.exp(-(u**2) / 2) / sympy.sqrt(2 * sympy.pi)


sigmoid: Any = defined(
    "sigmoid",
    lambda u: 1 / (1 + sympy.exp(-u)),
    lambda u: sigmoid(u) * (1 - sigmoid(u)),
    is_positive=True,
)
softplus = defined("softplus", lambda u: sympy.log(1 + sympy.exp(u)), sigmoid, is_positive=True)
relu = defined("relu", lambda u: sympy.Max(0, u), is_nonnegative=True)
log10 = defined("log10", lambda u: sympy.log(u, 10))
log2 = defined("log2", lambda u: sympy.log(u, 2))
log1p = defined("log1p", lambda u: sympy.log(1 + u))
expm1 = defined("expm1", lambda u: sympy.exp(u) - 1)
normal_cdf = defined(
    "normal_cdf",
    lambda u: (1 + sympy.erf(u / sympy.sqrt(2))) / 2,
    _normal_density,
    is_positive=True,
)
trigamma = defined("trigamma", lambda u: sympy.polygamma(1, u))
digamma = defined("digamma", lambda u: sympy.polygamma(0, u), trigamma)
gammaln = defined("gammaln", sympy.loggamma, digamma)
gamma: Any = defined("gamma", sympy.gamma, lambda u: gamma(u) * digamma(u))
factorial: Any = defined(
    "factorial", lambda u: sympy.gamma(u + 1), lambda u: factorial(u) * digamma(u + 1)
)
# Only stable rewrites bring these in.
log_cosh = defined("log_cosh", lambda u: sympy.log(sympy.cosh(u)), sympy.tanh)
log_normal_cdf: Any = defined(
    "log_normal_cdf",
    lambda u: sympy.log(normal_cdf(u)),
    lambda u: sympy.exp(-(u**2) / 2 - log_normal_cdf(u)) / sympy.sqrt(2 * sympy.pi),
)
capped_exp: Any = defined("capped_exp", sympy.exp, lambda u: capped_exp(u), is_positive=True)
nonnegative = defined("nonnegative", lambda u: u, is_real=True)  # undefined below 0


class floored_log(Defined):
    """log(u), but finite at 0, so that the log of u^b is right there: 0^0 is 1."""

    definition = sympy.log

    @classmethod
    def eval(cls, argument: Expr) -> Expr | None:
        is_plain = isinstance(argument, sympy.exp) or (argument.is_number and argument != 0)
        return sympy.log(argument) if is_plain else None


class held_max(Expr, LatticeOp):
    """The largest argument, as a shift that cancels. So it has neither a slope nor a kink."""

    zero, identity = sympy.oo, -sympy.oo
    is_real = True

    def _eval_derivative(self, variable: Expr) -> Expr:
        return sympy.S.Zero


class softmax(sympy.Function):
    """exp(z) over the sum of its entries, for a vector z."""

    nargs = 1
    is_positive = True


class Dot(sympy.Function):
    """Σ_j w_j x_j for two symbols, the parameter first. A matrix w gives a vector."""

    nargs = 2
    is_real = True


class Total(sympy.Function):
    """The sum over the entries of a vector, or of a matrix in a penalty."""

    nargs = 1
    is_real = True


class Stack(sympy.Function):
    """A tuple of columns, as one vector."""

    is_real = True


class Row(NamedTuple):
    names: str  # what a formula may call it
    function: Any
    code: str  # NumPy, with `special` for scipy.special
    latex: str = ""  # if not its name, upright
    text: str = ""


TABLE = (
    Row("exp", sympy.exp, "np.exp({0})", r"\exp"),
    Row("log ln", sympy.log, "np.log({0})", r"\log"),
    Row("log10", log10, "np.log10({0})", r"\log_{10}", "log₁₀"),
    Row("log2", log2, "np.log2({0})", r"\log_2", "log₂"),
    Row("log1p", log1p, "np.log1p({0})"),
    Row("expm1", expm1, "np.expm1({0})"),
    Row("abs", sympy.Abs, "np.abs({0})"),
    Row("sign", sympy.sign, "np.sign({0})"),
    Row("max", sympy.Max, "np.maximum({0}, {1})", r"\max"),
    Row("min", sympy.Min, "np.minimum({0}, {1})", r"\min"),
    Row("relu", relu, "np.maximum({0}, 0)", r"\mathrm{ReLU}", "ReLU"),
    Row("sin", sympy.sin, "np.sin({0})", r"\sin"),
    Row("cos", sympy.cos, "np.cos({0})", r"\cos"),
    Row("tan", sympy.tan, "np.tan({0})", r"\tan"),
    Row("asin arcsin", sympy.asin, "np.arcsin({0})", r"\arcsin", "arcsin"),
    Row("acos arccos", sympy.acos, "np.arccos({0})", r"\arccos", "arccos"),
    Row("atan arctan", sympy.atan, "np.arctan({0})", r"\arctan", "arctan"),
    Row("sinh", sympy.sinh, "np.sinh({0})", r"\sinh"),
    Row("cosh", sympy.cosh, "np.cosh({0})", r"\cosh"),
    Row("tanh", sympy.tanh, "np.tanh({0})", r"\tanh"),
    Row("sigmoid", sigmoid, "(1/(1 + np.exp(-({0}))))", r"\sigma", "σ"),
    # Several times faster than np.logaddexp, which is not vectorised.
    Row("softplus", softplus, "(np.maximum({0}, 0) + np.log1p(np.exp(-np.abs({0}))))"),
    Row("erf", sympy.erf, "special.erf({0})"),
    Row("normal_cdf", normal_cdf, "special.ndtr({0})", r"\Phi", "Φ"),
    Row("gamma", gamma, "special.gamma({0})", r"\Gamma", "Γ"),
    Row("gammaln", gammaln, "special.gammaln({0})", r"\log \Gamma", "log Γ"),
    Row("factorial", factorial, "special.gamma({0} + 1)"),
    Row("", digamma, "special.digamma({0})", r"\psi", "ψ"),
    Row("", trigamma, "special.zeta(2, {0})", r"\psi'", "ψ′"),
    Row("", log_normal_cdf, "special.log_ndtr({0})", r"\log \Phi", "log Φ"),
    # Only a term with a coefficient of 0 reaches the cap, which keeps 0·∞ out of it and its slopes.
    Row("", capped_exp, "np.exp(np.minimum({0}, 300))"),
    Row("", floored_log, "(np.log({0} + ({0} == 0)) - 1e30*({0} == 0))"),
    Row("", held_max, "np.maximum({0}, {1})"),
    Row("", nonnegative, "np.where({0} < 0, np.nan, {0})"),
    # Exact near 0, and a straight line to within rounding beyond 20.
    Row(
        "",
        log_cosh,
        "(np.log1p(2*np.sinh(np.minimum(np.abs({0}), 20)/2)**2) + np.maximum(np.abs({0}) - 20, 0))",
        r"\log \cosh",
        "log cosh",
    ),
)
ROWS = {row.function: row for row in TABLE}


def _sqrt(argument: Expr, evaluate: bool = True) -> Expr:
    return sympy.Pow(argument, sympy.S.Half, evaluate=evaluate)


FUNCTIONS: dict[str, Any] = {"sqrt": _sqrt} | {
    name: row.function for row in TABLE for name in row.names.split()
}
