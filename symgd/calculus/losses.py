"""What a loss's expression tells about it. Behaviour follows from this, never from a name."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy
from sympy import Expr

from symgd.calculus.slopes import derivative
from symgd.language import PREDICTION, TARGET, Specification, evaluated
from symgd.language.expressions import symbol
from symgd.language.functions import gammaln
from symgd.language.likelihoods import log_terms, read_likelihood


@dataclass(frozen=True)
class LossProperties:
    term: Expr  # one row's loss for one output, in canonical form, with the loss's factor

    @cached_property
    def _with_logs_split(self) -> Expr:
        return self.term.replace(sympy.log, lambda u: evaluated(sympy.Add(*log_terms(u))))

    @cached_property
    def conditions(self) -> tuple[Expr, ...]:
        """What may not be negative, or the loss would fall without end: the c of −c·log h."""
        found, log = [], sympy.Dummy(real=True)
        for probability in (PREDICTION, 1 - PREDICTION) if self.term.has(sympy.log) else ():
            term = self._with_logs_split.xreplace({sympy.log(probability): log})
            weight = -derivative(term, log)
            if weight.has(TARGET) and not weight.has(log, PREDICTION):
                found.append(weight)
        return tuple(found)

    @cached_property
    def is_binary(self) -> bool:
        """Whether h is the probability of a label from 0 to 1, as in the log-loss."""
        ends = zip(self.conditions, (0, 1), strict=False)
        return [condition.subs(TARGET, end) for condition, end in ends] == [0, 0]

    @cached_property
    def any_target(self) -> Expr:
        """An expression that ranges over the targets that this loss allows, for proofs of sign."""
        if self.is_binary:
            return 1 / (1 + sympy.Dummy(positive=True))
        is_count = any((condition / TARGET).is_positive for condition in self.conditions)
        return sympy.Dummy(positive=True) if is_count else sympy.Dummy(real=True)

    @cached_property
    def is_margin(self) -> bool:
        """Whether it falls off with y·h alone, as the hinge does. The labels are then ±1."""
        by_margin = self.term.xreplace({PREDICTION: PREDICTION / TARGET})
        if by_margin.has(TARGET) or not by_margin.atoms(sympy.Function, sympy.Max):
            return False
        ones = dict.fromkeys(by_margin.free_symbols, sympy.S.One)
        margins = ({PREDICTION: sympy.Integer(margin)} for margin in (-1, 1, 9))
        wrong, right, sure = (by_margin.xreplace(ones | margin).evalf() for margin in margins)
        return bool(wrong.is_real and sure.is_real and wrong > right >= sure)

    def is_scale(self, parameter: Expr) -> bool:
        """Whether a parameter is a factor, or a divisor, in the argument of a log."""
        scale = sympy.Dummy(positive=True)  # so that it comes out of roots and powers
        for call in self.term.atoms(sympy.log, gammaln):
            summands = sympy.Add.make_args(call.args[0])
            for part in summands:
                powers = part.xreplace({parameter: scale}).as_powers_dict()
                power = sympy.S(powers.get(scale, 0))
                if power != 0 and (not summands[1:] or power.is_negative):
                    return True
        return False

    def as_likelihood(self, is_softmax: bool) -> tuple[str, Expr, Expr] | None:
        """The name of a log-density f, and the c and d(y) that make f = d − loss/c, if any do."""
        slope = derivative(self._with_logs_split, PREDICTION)
        for name in ("categorical",) if is_softmax else ("bernoulli", "poisson"):
            density = TARGET * sympy.log(PREDICTION) if is_softmax else read_likelihood(name).term
            ratio = sympy.cancel(-slope / derivative(evaluated(density), PREDICTION))
            if ratio.is_number:
                rest = (evaluated(density) + self.term / ratio).xreplace({PREDICTION: sympy.S.Half})
                return name, ratio, sympy.expand_mul(rest)
        return None


def properties_of(spec: Specification) -> LossProperties:
    return _properties(spec.loss.factor, spec.loss.term)


@lru_cache(maxsize=64)
def _properties(factor: Expr, term: Expr) -> LossProperties:
    return LossProperties(evaluated(factor) * evaluated(term))


def least_values(spec: Specification) -> dict[str, float]:
    """For each parameter that must stay above zero, how near to zero it may come."""
    names = (name for name in spec.loss.names if name in spec.params)
    scales = [name for name in names if properties_of(spec).is_scale(symbol(name))]
    return {name: spec.loss.parameters.get(name, 0.0) for name in scales}
