"""Plain functions, with no data: differentiate, minimise, maximise."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from symgd.language import specify_function

if TYPE_CHECKING:
    from symgd.render.derivation import Derivation


def derive(formula: Any, wrt: Any = None) -> Derivation:
    """The derivative, or each partial derivative, of a function such as "(2*x + 1)^2"."""
    from symgd.render.derivation import derive_function

    return derive_function(specify_function(formula), wrt)
