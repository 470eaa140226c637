"""Derive, fit and check regression models."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from symgd.errors import DivergenceError, SymgdError, SymgdWarning

if TYPE_CHECKING:
    from symgd.check import Report, check_file, check_text
    from symgd.fitting.result import Fit, compare, load
    from symgd.model import Model
    from symgd.plain import derive, maximize, minimize
    from symgd.render.derivation import Derivation
    from symgd.tables import read_table

__all__ = [
    "Derivation",
    "DivergenceError",
    "Fit",
    "Model",
    "Report",
    "SymgdError",
    "SymgdWarning",
    "check_file",
    "check_text",
    "compare",
    "derive",
    "load",
    "maximize",
    "minimize",
    "read_table",
]

# Loaded on first use, so that each command, and the pytest plugin, pays only for what it needs.
_HOMES = {
    "Derivation": "render.derivation",
    "Fit": "fitting.result",
    "Model": "model",
    "Report": "check",
    "check_file": "check",
    "check_text": "check",
    "compare": "fitting.result",
    "derive": "plain",
    "load": "fitting.result",
    "maximize": "plain",
    "minimize": "plain",
    "read_table": "tables",
}


def __getattr__(name: str) -> Any:
    if name in ("sklearn", "testing"):
        return import_module(f"symgd.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'symgd' has no attribute '{name}'")
    globals()[name] = getattr(import_module(f"symgd.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
