"""Row weights and counts: a column's name, or an expression in columns and constants."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import sympy

from symgd.errors import SymgdError
from symgd.language.expressions import Reader, symbol
from symgd.language.from_sympy import as_text, name_of
from symgd.language.functions import FUNCTIONS
from symgd.language.syntax import parse

# A hyphen between words, as in "sample-weight", is part of a name.
_ARITHMETIC = re.compile(r"[*/^+`²×÷]|\s-|\b\w-")


class Weights(NamedTuple):
    value: sympy.Expr = sympy.S.One
    names: tuple[str, ...] = ()
    has_decimals: bool = False


def weights_text(weights: Any, role: str) -> str | None:
    if isinstance(weights, sympy.Symbol):
        return name_of(weights) if weights.name.isidentifier() else as_text(weights)
    if not isinstance(weights, str | sympy.Expr | None):
        raise SymgdError(
            f"{role} must be the name of a column, or an expression in columns. "
            "Put the numbers in the data."
        )
    return None if weights is None else as_text(weights)


def read_weights(text: str | None) -> Weights:
    """Text with no arithmetic in it, such as "weight (kg)" or "2020", is a column's name."""
    if text is None:
        return Weights()
    is_call = "(" in text and text.partition("(")[0].strip() in FUNCTIONS
    if not (is_call or _ARITHMETIC.search(text)):
        return Weights(symbol(text), (text,))
    reader = Reader(text)
    return Weights(reader.read(parse(text)), tuple(reader.places), reader.has_decimals)
