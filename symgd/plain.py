"""Plain functions, with no data: differentiate, minimise, maximise."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from symgd.errors import refuse_options
from symgd.language import specify_function

if TYPE_CHECKING:
    from symgd.fitting.result import Fit
    from symgd.render.derivation import Derivation

_OPTIONS = ("method", "learning_rate", "epochs", "tol", "fixed", "bounds", "callback")


def derive(formula: Any, wrt: Any = None) -> Derivation:
    """The derivative, or each partial derivative, of a function such as "(2*x + 1)^2"."""
    from symgd.render.derivation import derive_function

    return derive_function(specify_function(formula), wrt)


def minimize(formula: Any, start: Any = None, **options: Any) -> Fit:
    """Descends a function such as "x^2 + 2*x + 1" from `start` (by default zeros).

    The options are those of `Model.fit` that need no rows: method, learning_rate, epochs, tol,
    fixed, bounds and callback. The result's `loss` is the function's value.
    """
    from symgd.fitting.fits import optimise

    refuse_options(options, _OPTIONS)
    return optimise(specify_function(formula), 1, start, **options)


def maximize(formula: Any, start: Any = None, **options: Any) -> Fit:
    """Like `minimize`, by ascent."""
    from symgd.fitting.fits import optimise

    refuse_options(options, _OPTIONS)
    return optimise(specify_function(formula), -1, start, **options)
