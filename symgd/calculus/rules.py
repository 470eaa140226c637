"""The rules of differentiation."""

from __future__ import annotations

import sympy


def derivative(expression: sympy.Expr, variable: sympy.Symbol) -> sympy.Expr:
    """The derivative in canonical form. A kink gives `sign` or cases, and its jump is left out."""
    return expression.diff(variable).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)
