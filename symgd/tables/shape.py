"""Finds the table in a file's rows: separator, header and decimal mark."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgd.tables.cells import decimal_mark, is_number, label, readings
from symgd.tables.table import from_arrow

# A row's number in the file, and its cells.
Record = tuple[int, list[Any]]

HEAD_ROWS = 100
_END_CELLS = 20


class Body(NamedTuple):
    """The cells below a header, with the rows in any order."""

    columns: list[Any]
    lines: np.ndarray
    is_empty: np.ndarray
    is_blank: np.ndarray  # without even a separator


def empty_rows(columns: Sequence[Any]) -> np.ndarray:
    is_empty = np.ones(len(columns[0]), dtype=bool)
    for column in columns:
        if not is_empty.any():
            break
        if isinstance(column, np.ndarray):
            is_empty[is_empty] = [not label(cell) for cell in column[is_empty]]
        else:
            from pyarrow.compute import binary_length, utf8_trim_whitespace

            is_empty &= from_arrow(binary_length(utf8_trim_whitespace(column))) == 0
    return is_empty


def _ends(cells: Sequence[Any]) -> list[Any]:
    """Enough of a very wide row to judge it. Labels and targets tend to be first or last."""
    return [*cells[:_END_CELLS], *cells[_END_CELLS:][-_END_CELLS:]]


def _kinds(cells: Sequence[Any]) -> str:
    """A letter for each cell: n for a number, t for text, - for a gap."""
    both = map(readings, _ends(cells))
    return "".join("n" if is_number(r) else "t" if r == (None, None) else "-" for r in both)


def _usual(kinds: Sequence[str]) -> str:
    """The kinds of a typical row of data."""
    counts = Counter(reversed(kinds))
    return max(counts, key=lambda row: ("n" in row, counts[row]), default="")


def likeness(head: Sequence[Record]) -> tuple[bool, bool, bool]:
    """How much rows look like a table: they have numbers, a header as wide, and several columns."""
    kinds = [_kinds(cells) for _, cells in head]
    usual = _usual(kinds)
    width = len(usual.rstrip("-"))
    has_header = any("n" not in row and width <= len(row) <= len(usual) + 1 for row in kinds)
    return "n" in usual, has_header, len(usual) > 1


def find_header(head: Sequence[Record], names: Sequence[str]) -> tuple[int, str]:
    """Which record is the header, and any doubt of that. Given `names`, the first row of data."""
    kinds = [_kinds(cells) for _, cells in head]
    usual = _usual(kinds)
    for position, row in enumerate(kinds) if names else ():
        has_word_for_number = ("t", "n") in zip(row, usual, strict=False)
        is_heading = "n" not in row and (has_word_for_number or len(row) < len(usual))
        if not (is_heading or head[position][1] == names):
            return position, ""

    def merit(position: int) -> tuple[int, int, bool, bool]:
        (line, cells), row = head[position], kinds[position]
        names = {label(cell) for cell, kind in zip(_ends(cells), row, strict=True) if kind == "t"}
        saved_index = row.startswith("-t")
        is_comment = label(cells[0]).startswith("#")
        touches_next = position + 1 < len(head) and head[position + 1][0] == line + 1
        filled = len(row) - row.count("-")
        return len(names) + saved_index, filled + saved_index, not is_comment, touches_next

    merits = [merit(position) for position in range(kinds.index(usual) + 1)]
    # Of equals, the last: details such as "Instrument,DMM" come above the header.
    *above, position = (p for p, value in enumerate(merits) if value == max(merits))
    if "n" in kinds[position] and kinds[position].count("t") <= usual.count("t"):
        fix = "Add a row of column names, or give them with names= (--names)."
        return position, f"It seems to have no header: {{}} holds numbers. {fix}"
    return position, "The header is {}. If that row holds units, delete it." * bool(above)


def assumed_marks(body: Sequence[Record], points_are_decimal: bool) -> Mapping[str, str]:
    """How to read a number like 152.000, going by the columns that leave no doubt."""
    marks = set()
    for column in zip(*(_ends(cells) for _, cells in body), strict=False):
        both = [readings(cell) for cell in column]
        if (None, None) not in both:
            marks.add(decimal_mark(both))
    marks.discard(None)
    if len(marks) == 1:
        return dict.fromkeys(".,", marks.pop() or ".")
    return {".": "."} if points_are_decimal else {}
