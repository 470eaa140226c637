"""Every model as one objective, small enough for SymPy whatever the number of features.

    J = factor · (mean or sum over rows of) row_loss(core(z₁ … z_k, data), y) + penalty

Each predictor z is linear in its parameters, so ∂J/∂θ_j needs only ∂row_loss/∂core, ∂core/∂z
and the coefficient of θ_j in z.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import sympy

from symgd.calculus.convexity import is_convex
from symgd.calculus.rules import derivative
from symgd.calculus.stable import defined_at_zero_base, defined_where_level, smoothed, stabilised
from symgd.calculus.written import factors_of, terms_of
from symgd.errors import SymgdError
from symgd.language import PREDICTION, TARGET, Dot, Specification, evaluated, sigmoid

MAX_PREDICTORS = 200

CORE = sympy.Dummy("core", real=True)
RESIDUAL = sympy.Dummy("residual", real=True)  # CORE − TARGET


@dataclass(frozen=True)
class Term:
    """A parameter times its coefficient: data as written, or the vector in a dot."""

    parameter: str
    coefficient: sympy.Expr
    is_dot: bool = False

    @property
    def column(self) -> sympy.Expr:
        """The coefficient as it is computed."""
        return (
            stabilised(evaluated(self.coefficient)) if self.coefficient.args else self.coefficient
        )


@dataclass(frozen=True)
class Predictor:
    """A sum of terms. It may be one bare parameter, which is then the same for all rows."""

    symbol: sympy.Dummy
    terms: tuple[Term, ...]

    @property
    def is_bare(self) -> bool:
        return len(self.terms) == 1 and self.terms[0].coefficient == 1


@dataclass(frozen=True)
class SymbolicObjective:
    """The sum over rows, in stable forms. The penalty is in `calculus.penalty`."""

    predictors: tuple[Predictor, ...]
    core: sympy.Expr  # in the predictors' symbols, scalar data and constants
    link: sympy.Expr  # the prediction from CORE: a sigmoid or exp that the loss undoes, or CORE
    row_loss: sympy.Expr  # in RESIDUAL where that is enough, else in CORE and TARGET

    @property
    def loss_variable(self) -> sympy.Dummy:
        return RESIDUAL if self.row_loss.has(RESIDUAL) else CORE

    @cached_property
    def loss_slope(self) -> sympy.Expr:
        """∂row_loss/∂core."""
        return derivative(self.row_loss, self.loss_variable)

    @cached_property
    def loss_curvature(self) -> sympy.Expr:
        return derivative(self.loss_slope, self.loss_variable)

    @cached_property
    def core_slopes(self) -> tuple[sympy.Expr, ...]:
        """∂core/∂z for each predictor."""
        symbols = [predictor.symbol for predictor in self.predictors]
        return tuple(
            defined_where_level(slope_of(self.core, z), self.core, set(symbols)) for z in symbols
        )

    @cached_property
    def is_squared(self) -> bool:
        """Whether the row loss is a quadratic in the core, the same for every row."""
        is_polynomial = self.row_loss.is_polynomial(self.loss_variable)
        return bool(is_polynomial and self.loss_curvature.is_number and self.loss_curvature != 0)

    def has_convex_loss(self, factor: float, constants: Mapping[sympy.Symbol, float]) -> bool:
        """Whether `factor` times the row loss is proved convex in the core, for any target."""
        loss = self.row_loss.xreplace(constants) if constants else self.row_loss
        return _is_convex(loss, self.loss_variable, factor < 0)

    @cached_property
    def nonlinear_parameters(self) -> frozenset[str]:
        """With these held still, the core is linear in the other parameters."""
        linear: set[sympy.Dummy] = set()
        names: set[str] = set()
        for predictor, slope in zip(self.predictors, self.core_slopes, strict=True):
            is_flat = slope == 0 or self.core.has(sympy.sign)
            if not is_flat and slope.free_symbols.isdisjoint({predictor.symbol, *linear}):
                linear.add(predictor.symbol)
            else:
                names.update(term.parameter for term in predictor.terms)
        return frozenset(names)

    @cached_property
    def roles(self) -> tuple[str, ...]:
        """How each predictor meets the data: "position" (x − z), "rate" (z·x) or "width" (x/z)."""
        roles = dict.fromkeys((predictor.symbol for predictor in self.predictors), "")
        for node in sympy.preorder_traversal(self.core):
            if (node.is_Add or node.is_Mul) and node.free_symbols - roles.keys():
                for part in node.args:
                    base, power = part.as_coeff_Mul()[1].as_base_exp()
                    if base in roles and power.is_number:
                        roles[base] = (
                            "position" if node.is_Add else "rate" if power > 0 else "width"
                        )
        return tuple(roles.values())

    @property
    def phases(self) -> list[sympy.Expr]:
        """The arguments of the core's sines and cosines that hold parameters."""
        symbols = [predictor.symbol for predictor in self.predictors]
        calls = sympy.ordered(self.core.atoms(sympy.sin, sympy.cos))
        return list(dict.fromkeys(call.args[0] for call in calls if call.has(*symbols)))

    @cached_property
    def smooth(self) -> SymbolicObjective:
        """This objective with its kinks rounded off; itself if it has none."""
        symbols = {predictor.symbol for predictor in self.predictors}
        core = smoothed(self.core, symbols, roots=False)
        row_loss = smoothed(self.row_loss, {CORE, RESIDUAL}, roots=False)
        unchanged = (core, row_loss) == (self.core, self.row_loss)
        return self if unchanged else replace(self, core=core, row_loss=row_loss)

    @cached_property
    def least_squares(self) -> SymbolicObjective:
        """The same hypothesis under the squared loss."""
        core = self.link.xreplace({CORE: self.core})
        return SymbolicObjective(self.predictors, core, CORE, RESIDUAL**2)


@lru_cache(maxsize=64)
def _is_convex(loss: sympy.Expr, variable: sympy.Dummy, is_negated: bool) -> bool:
    return is_convex(-loss if is_negated else loss, variable, {})


def slope_of(function: sympy.Expr, variable: sympy.Symbol) -> sympy.Expr:
    """The derivative as it is computed."""
    return defined_at_zero_base(derivative(function, variable), function)


def objective_of(spec: Specification) -> SymbolicObjective:
    gatherer = _Gatherer(frozenset(spec.params))
    core = stabilised(gatherer.gather(spec.hypothesis))
    term, link = evaluated(spec.loss.term), CORE
    undoes_link = any(
        call.has(PREDICTION) for call in term.atoms(sympy.log) if call.args[0].is_Symbol
    )
    if undoes_link:
        link, core = _split_link(
            core, [p.symbol for p in gatherer.predictors.values()], spec.loss.name
        )
    row_loss = stabilised(term.xreplace({PREDICTION: link}))
    by_residual = row_loss.xreplace({CORE: RESIDUAL + TARGET})
    if link == CORE and not by_residual.has(TARGET):
        row_loss = by_residual
    return SymbolicObjective(tuple(gatherer.predictors.values()), core, link, row_loss)


def _split_link(
    prediction: sympy.Expr, predictors: list[sympy.Dummy], loss: str
) -> tuple[sympy.Expr, sympy.Expr]:
    """The link, in CORE, and the core. The loss is stable and convex in the core of these links."""
    if isinstance(prediction, sigmoid | sympy.exp):
        return prediction.func(CORE), prediction.args[0]
    complement = 1 - prediction
    if isinstance(complement, sigmoid):
        return sigmoid(CORE), -complement.args[0]
    if (
        loss == "logistic"
        and isinstance(complement, sympy.exp)
        and isinstance(-complement.args[0], sympy.exp)
    ):
        return 1 - sympy.exp(-sympy.exp(CORE)), (-complement.args[0]).args[0]
    exposure, rate = prediction.as_independent(*predictors, as_Add=False)
    if loss == "poisson" and isinstance(rate, sympy.exp):
        return sympy.exp(CORE), rate.args[0] + sympy.log(exposure)
    return CORE, prediction


class _Gatherer:
    """Replaces the linear parts of a hypothesis by predictors."""

    def __init__(self, parameters: frozenset[str]):
        self.parameters = parameters
        self.predictors: dict[tuple[Term, ...], Predictor] = {}

    def gather(self, expression: sympy.Expr) -> sympy.Expr:
        if expression.is_Add:
            found = [(part, self._term(part)) for part in terms_of(expression)]
            terms = tuple(term for _, term in found if term)
            # A lone k*x stays outside, where SymPy can cancel it: (k*x)^b has a slope at x = 0.
            if len(terms) > 1:
                others = (self.gather(part) for part, term in found if not term)
                return sympy.Add(self._predictor(terms), *others)
        elif (expression.is_Symbol or isinstance(expression, Dot)) and (
            term := self._term(expression)
        ):
            return self._predictor((term,))
        if not expression.args:
            return expression
        return expression.func(*map(self.gather, expression.args))

    def _predictor(self, terms: tuple[Term, ...]) -> sympy.Dummy:
        if terms not in self.predictors:
            if len(self.predictors) == MAX_PREDICTORS:
                raise SymgdError(
                    f"The formula has more than {MAX_PREDICTORS} parts that cannot be gathered "
                    "into sums such as w1*x1 + w2*x2. Use fewer nonlinear terms."
                )
            symbol = sympy.Dummy(f"z{len(self.predictors)}", real=True)
            self.predictors[terms] = Predictor(symbol, terms)
        return self.predictors[terms].symbol

    def _has_parameter(self, expression: sympy.Expr) -> bool:
        if expression.is_Symbol:
            return expression.name in self.parameters
        return any(map(self._has_parameter, expression.args))

    def _term(self, expression: sympy.Expr) -> Term | None:
        if isinstance(expression, Dot):
            return Term(expression.args[0].name, expression.args[1], is_dot=True)
        factors = factors_of(expression)
        varying = [factor for factor in factors if self._has_parameter(factor)]
        if len(varying) != 1 or not varying[0].is_Symbol:
            return None
        others = [factor for factor in factors if factor is not varying[0]]
        coefficient = others[0] if len(others) == 1 else sympy.Mul(*others, evaluate=False)
        return Term(varying[0].name, coefficient)
