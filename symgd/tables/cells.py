"""What one cell means: a number in either decimal convention, a gap, or text."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

GAPS = frozenset({"", "nan", "NaN", "<NA>", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!"})
# CSV files and spreadsheets have no null, so programs write these.
FILE_GAPS = GAPS | {"NA", "N/A", "n/a", "null", "NULL"}
# Among text, these could be real categories.
NUMBER_GAPS = FILE_GAPS | {"None", "-", "--", "–", "—", "?", "."}
_WORDS = {gap.lower(): math.nan for gap in NUMBER_GAPS} | {"true": 1.0, "false": 0.0}
_WORDS |= {s + w: float(s + w) for s in ("", "+", "-") for w in ("inf", "infinity", "nan")}
_TYPOGRAPHY = str.maketrans("−－＋．，’\u00a0\u202f\u2009", "--+.,'   ")
_WITH_POINT = re.compile(
    r"[-+]?(?:(?:\d+|[1-9]\d{0,2}([, '])(?:\d{2,3}\1)*\d{3})(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
)
_SURELY_WITH_POINT = re.compile(r"-?\d+\.(?:\d\d?|\d{4,})")  # most cells, so worth a shortcut
_SWAP_MARKS = str.maketrans(".,", ",.")

Readings = tuple[float | None, float | None]


def readings(cell: Any) -> Readings:
    """The cell's value with a decimal point and with a decimal comma; None where it has none."""
    if type(cell) is str and _SURELY_WITH_POINT.fullmatch(cell):
        return float(cell), None
    if isinstance(cell, Real | Decimal | np.bool_):
        value = float(Decimal(cell) if isinstance(cell, int) else cell)  # a huge int is infinite
        return value, value
    text = label(cell)
    if (word := _WORDS.get(text.lower())) is not None:
        return word, word
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    return _number(text), _number(text.translate(_SWAP_MARKS))


def _number(text: str) -> float | None:
    match = _WITH_POINT.fullmatch(text)
    return match and float(text.replace(match[1], "") if match[1] else text)


def is_number(reading: Readings) -> bool:
    return any(value is not None and not math.isnan(value) for value in reading)


def is_ambiguous(reading: Readings) -> bool:
    """Whether the cell is like 152.000, a different number in each convention."""
    return None not in reading and reading[0] != reading[1] and is_number(reading)


def decimal_mark(column: Sequence[Readings]) -> str | None:
    """The mark that most cells of a column prove, as 12.5 and 1,000,000 do."""
    votes = [point is None for point, comma in column if (point is None) != (comma is None)]
    if not votes:
        return None
    is_comma = 2 * sum(votes) > len(votes)
    if len(votes) == 1:
        # One cell may be a typo, which must not make the others a thousand times larger.
        sizes = (np.abs(np.array(reading)) for reading in column if is_ambiguous(reading))
        if sum(size.argmax() == is_comma for size in sizes) > 1:
            return None
    return "," if is_comma else "."


def label(cell: Any) -> str:
    """The cell as text, the same however it was stored or padded."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return " ".join(unicodedata.normalize("NFC", cell).replace("\0", "").split())
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def fold(name: str) -> str:
    """A name without its letter case, padding, and the difference between space and underscore."""
    plain = unicodedata.normalize("NFKC", name).casefold().replace("\ufeff", "")
    return " ".join(plain.removeprefix("#").replace("_", " ").split()) or plain
