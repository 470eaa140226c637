"""How a name reads as a letter and a subscript, and which letters are still free."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from itertools import chain, count

import sympy

from symgd.language.expressions import symbol

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
_LETTERS = {name: letter for letter, name in GREEK.items()} | {"lam": "λ", "lmbda": "λ"}
GREEK["ℓ"] = "ell"  # not Greek, but set by a command as they are
_SUBSCRIPTED = re.compile(r"([^\W\d_]+)(?:_?([0-9₀-₉]+)|_([A-Za-z][A-Za-z0-9]*))")


def is_letter(stem: str) -> bool:
    return stem in GREEK or (len(stem) == 1 and stem.isascii() and stem.isalpha())


def split(name: str) -> tuple[str, str]:
    """`theta0` is (θ, 0) and `w_age` is (w, age), but `lot_size` is one word."""
    if match := _SUBSCRIPTED.fullmatch(name):
        stem = _LETTERS.get(match[1], match[1])
        if match[2] or is_letter(stem):
            return stem, unicodedata.normalize("NFKC", match[2] or match[3])
    return _LETTERS.get(name, name), ""


class Letters:
    """Hands out letters that clash neither with the user's names nor with each other."""

    def __init__(self, names: Iterable[str]):
        self.taken = {part for name in names for part in (name, *split(name))}

    def fresh(self, choices: str) -> sympy.Symbol:
        """The first free letter of `choices`, or else the first with a number."""
        numbered = (f"{choices[0]}{number}" for number in count(1))
        used = (name for name in chain(choices, numbered) if name not in self.taken)
        name = next(used)
        self.taken.add(name)
        return symbol(name)
