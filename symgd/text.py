"""Small pieces of wording and layout that messages and tables share."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Sequence
from itertools import groupby

_SPELLED = dict(zip("−–─·×∂⊤′‖", [*"---**dT'", "||"], strict=True))
_SPELLED |= {"Σ": "sum", "∇": "grad ", "√": "sqrt", "≤": "<=", "≥": ">=", "≠": "!=", "⊙": ".*"}
_SPELLED |= {"∈": " in ", "Π": "prod", "…": "...", "ℓ": "l", "∞": "inf", "≈": "~"}


def width(text: str) -> int:
    """The columns that text takes in a terminal."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(unicodedata.category(letter) == "Mn" for letter in text)


def listed(names: Sequence[str], most: int = 8) -> str:
    """a, b and c; or a, b and 98 more."""
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """The text, spelled out where standard output cannot encode it, as in a pipe on Windows."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if _fits(text, encoding):
        return text
    pieces = []
    for form, group in groupby(text, lambda letter: unicodedata.decomposition(letter)[:4]):
        run, mark = "".join(group), {"<sup": "^", "<sub": "_"}.get(form)
        if mark and not _fits(run, encoding):
            run = unicodedata.normalize("NFKC", run)
            run = mark + (run if len(run) == 1 or run[0] == "(" else f"({run})")
        pieces += [letter if _fits(letter, encoding) else _spelled(letter) for letter in run]
    return "".join(pieces)


def _fits(text: str, encoding: str) -> bool:
    return text.encode(encoding, "ignore").decode(encoding) == text


def _spelled(letter: str) -> str:
    greek = re.fullmatch(r"GREEK \w+ LETTER (\w+)", unicodedata.name(letter, ""))
    name = greek[1].lower().replace("lamda", "lambda") if greek else ascii(letter)[1:-1]
    return _SPELLED.get(letter, name)
