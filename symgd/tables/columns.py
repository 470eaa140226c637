"""A column's cells, read as numbers or as categories."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.cells import GAPS, decimal_mark, fold, is_ambiguous, is_number, label, readings
from symgd.tables.table import Table, as_array, listing, quoted

_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?")
_QUANTITY = re.compile(r"[-+(]?([$€£¥₹]?) ?-?\d[\d., ]*([^\d\s)+-]*[23]?)\)?")

Kind = Literal["numbers", "categories", "either"]


@dataclass
class Categories:
    codes: np.ndarray  # positions in `levels`, with -1 for a gap
    levels: list[str]
    declared: bool  # stored with a categorical type, so the user chose the levels and their order

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __getitem__(self, rows: Any) -> Categories:
        return Categories(self.codes[rows], self.levels, self.declared)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.codes.ravel(), minlength=len(self.levels)).tolist()
        return {level: count for level, count in zip(self.levels, counts, strict=True) if count}


def read_column(value: Any, name: str, table: Table, kind: Kind) -> np.ndarray | Categories:
    """One column, or a single value with no dimension. Gaps among numbers become NaN."""
    array = as_array(value, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim > 1:
        raise SymgdError(
            f"{name!r} must be one column, but has shape {array.shape}. For several features, "
            f"write dot(w, {name}) in the formula."
        )
    declared = _declared_levels(value)
    if kind == "either" and declared is not None:
        kind = "categories"
    if array.dtype == np.float64 and kind != "categories":
        return array

    cells = array.ravel().tolist()
    try:
        distinct = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:
        raise SymgdError(f"The cells of {name!r} hold lists. Pass a 2-D array instead.") from None
    codes = np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells))
    if kind != "categories":
        numbers = _as_numbers(list(distinct), codes, name, table, kind)
        if numbers is not None:
            return numbers[codes].reshape(array.shape)
    texts = [label(cell) for cell in distinct]
    levels = [text for text in dict.fromkeys([*(declared or ()), *texts]) if text not in GAPS]
    position = {level: code for code, level in enumerate(levels)}
    recoded = np.array([position.get(text, -1) for text in texts], dtype=np.intp)
    return Categories(recoded[codes].reshape(array.shape), levels, declared is not None)


def _declared_levels(value: Any) -> list[str] | None:
    dtype = getattr(value, "dtype", None)
    if type(dtype).__name__ in ("CategoricalDtype", "Enum"):
        return [label(level) for level in dtype.categories]  # type: ignore[union-attr]
    return None


def _as_numbers(
    distinct: list[Any], codes: np.ndarray, name: str, table: Table, kind: Kind
) -> np.ndarray | None:
    """The value of each distinct cell, or None for a column of text where text is allowed."""
    both = [readings(cell) for cell in distinct]
    counts = np.bincount(codes, minlength=len(distinct))
    words = counts[[reading == (None, None) for reading in both]].sum()
    numbers = counts[[is_number(reading) for reading in both]].sum()
    mostly_text = words > numbers if numbers else not GAPS.issuperset(map(label, distinct))
    if mostly_text and kind == "either":
        return None

    def cell_at(code: int) -> str:
        row = int(np.argmax(codes == code))
        return f"Column {name!r} has {quoted(distinct[code])} at {table.place(row)}"

    mark = table.decimal or decimal_mark(both)
    for code, reading in enumerate(both if mark is None else ()):
        if is_ambiguous(reading):
            assumed = table.assumed.get("." if "." in label(distinct[code]) else ",")
            if assumed is None or mark not in (None, assumed):
                raise SymgdError(
                    f"{cell_at(code)}, which is ambiguous: {reading[0]:g} with a decimal point, "
                    f"{reading[1]:g} with a decimal comma. Say which with --decimal . or "
                    '--decimal , (in Python, symgd.read_table(path, decimal=",")).'
                )
            mark = assumed
    values = [reading[mark == ","] for reading in both]
    if None not in values:
        return np.array(values, dtype=np.float64)
    code = values.index(None)
    if is_number(both[code]):
        fix = f"The decimal mark of this column is {mark!r}: write every number that way."
    elif mostly_text:
        fix = (
            "Write plain numbers, without units, and classes as 0 and 1. To use a text column as "
            "a feature with categories, put it in dot(w, column)."
        )
    elif code == 0:
        fix = "Correct the cell, or delete the row if it holds units or a second header."
    else:
        fix = "Correct the cell, or empty it if the value is missing."
    raise SymgdError(f"{cell_at(code)}, which is not a number. {fix}")


def choose_levels(name: str, counts: Mapping[str, int], declared: bool, alone: bool) -> list[str]:
    """The levels of a text column, baseline first. `alone` is for the g of dot(w, g)."""
    if declared:
        return list(counts)
    levels = sorted(counts)
    if not alone and (all(map(_DATE.fullmatch, levels)) or _share_a_unit(levels)):
        raise SymgdError(
            f"Column {name!r} holds dates, or numbers with a unit, as text: {listing(levels, 3)}. "
            "Write plain numbers, leave it out with features= (--features), or give it a dot "
            "term of its own to use it as categories."
        )
    rows = sum(counts.values())
    if len(levels) > max(2, 0.9 * rows) or len(levels) > max(20, 0.5 * rows):
        raise SymgdError(
            f"Column {name!r} looks like an identifier, not a category: it has {len(levels):,} "
            f"different values in {rows:,} rows ({listing(levels, 3)}). Leave it out by naming "
            "the columns to use with features= (--features)."
        )
    spellings: dict[str, str] = {}
    for level in levels:
        other = spellings.setdefault(fold(level).rstrip("."), level)
        # Case can matter in short codes, such as the genotypes AA, Aa and aa.
        if other != level and not (alone and len(level) <= 2):
            raise SymgdError(
                f"Column {name!r} has both {quoted(other)} and {quoted(level)}. Spell them alike "
                "if they are one category, and tell them apart more clearly if they are two."
            )
    return levels


def _share_a_unit(levels: Sequence[str]) -> bool:
    units = {match and match.groups() for match in map(_QUANTITY.fullmatch, levels)}
    return len(units) == 1 and None not in units
