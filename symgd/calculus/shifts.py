"""Softmax's free shift: the parameters that it leaves undetermined."""

from __future__ import annotations

from sympy import Expr

from symgd.calculus.build import program_of
from symgd.calculus.program import ROW_LOSS, Map
from symgd.calculus.slopes import derivative
from symgd.language import PREDICTION, Specification, evaluated, softmax


def shift_free_parameters(spec: Specification) -> list[str]:
    """Those to which a number can be added for every class, with no change to softmax."""
    program = program_of(spec)

    def is_free(name: Expr) -> bool:
        users = [step for step in program.steps if name in step.inputs]
        is_vector = name in program.shapes
        return is_vector and all(isinstance(user, Map) and passes(user, name) for user in users)

    def passes(user: Map, name: Expr) -> bool:
        if isinstance(user.value, softmax):
            return True
        if user.name in (PREDICTION, ROW_LOSS):
            return False
        return not program.axis_of(derivative(evaluated(user.value), name)) and is_free(user.name)

    tied = {t.parameter for s in program.contractions if not is_free(s.name) for t in s.terms}
    return [p.name for p in program.parameters if p not in tied and is_free(p)]
