"""Equations typed as plain text, such as `dJ/dw = (2/m) * sum((h - y)*x)`."""

from __future__ import annotations

import re

from symgd.check import notation

_BULLET = re.compile(r"^\s*(?:[-*+]|\d+\.)\s+|\*\*(?=\D)|(?<=\D)\*\*$")
_EQUATION = re.compile(r"[\w\s()\[\]∂∇/,'^{}]{1,30}:?=[\w\s()\[\]{}∂∇∑·×−+*/^.,'|=-]+")
_DERIVATIVE = re.compile(r"\b[d∂]\w+(\([^()]*\))? ?/ ?[d∂]\w|[∂∇]|\\(partial|nabla|frac|sum)")
_WORD = re.compile(r"[^\W\d_]{3,}")
_SPELLED = re.compile(rf"(?<![a-zA-Z])(d?)({'|'.join(notation.GREEK)}|sum)(?![a-zA-Z])")


def is_mathematical(row: str) -> bool:
    """Whether a line of prose holds an equation that a reader would expect to be checked."""
    return "=" in row and bool(_DERIVATIVE.search(row))


def as_tex(row: str) -> str | None:
    """The TeX for a line that is an equation and nothing else."""
    row = _BULLET.sub("", row).strip()
    if not _EQUATION.fullmatch(row) or not re.search(r"=.*[-+*/^·×−]", row):
        return None
    known = {*notation.GREEK, *notation.FUNCTIONS, *notation.WORDS, "sum", "hat"}
    if any({word, word[1:]}.isdisjoint(known) for word in _WORD.findall(row)):
        return None
    row = re.sub(r"(\w)_hat", r"\\hat{\1}", row).replace("**", "^")
    row = re.sub(r"([_^])(\([^()]*\))", _script, row)
    row = re.sub(r"(?<=[^\W\d_])(\d+)", r"_\1", row)
    row = re.sub(r"_([a-zA-Z\d]+)", r"_{\1}", row)
    return _SPELLED.sub(r"\1\\\2 ", row)


def _script(found: re.Match[str]) -> str:
    """In x^(i) the brackets are part of the script, and in e^(-z) they only group it."""
    is_index = found[2][1:-1] in notation.INDICES
    return f"{found[1]}{{{found[2] if is_index else found[2][1:-1]}}}"
