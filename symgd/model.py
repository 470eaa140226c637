"""A hypothesis with its loss: the object that users derive, fit and check."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from symgd.language import specify

if TYPE_CHECKING:
    import sympy

    from symgd.check import Report
    from symgd.render.derivation import Derivation


class Model:
    def __init__(
        self,
        formula: Any,
        *,
        loss: Any = "mse",
        params: Any = None,
        penalty: Any = None,
        constants: Mapping[Any, float] | None = None,
        weights: Any = None,
    ):
        self.spec = specify(formula, loss, params, penalty, constants, weights)

    @property
    def params(self) -> tuple[str, ...]:
        return self.spec.params

    def derive(
        self, form: str = "index", wrt: Any = None, notation: str = "superscript"
    ) -> Derivation:
        from symgd.render.derivation import derive_model

        return derive_model(self.spec, form, wrt, notation)

    @cached_property
    def gradient(self) -> Mapping[str, sympy.Expr]:
        from symgd.calculus.gradient import gradient_of

        return gradient_of(self.spec)

    def code(self) -> str:
        from symgd.codegen.standalone import module_source

        return module_source(self.spec)

    def check(self, claims: Any) -> Report:
        from symgd.check import check_claims

        return check_claims(self.spec, claims)
