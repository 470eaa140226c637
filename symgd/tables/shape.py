"""Finds the table in a file's rows: separator, header, decimal mark, and a row of totals."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.cells import decimal_mark, is_number, label, readings
from symgd.tables.columns import read_column
from symgd.tables.table import Table

# A row's number in the file, and its cells.
Record = tuple[int, list[Any]]

_END_CELLS = 20
_TOTAL = re.compile(
    r"(?i)((grand |sub-? ?)?(totals?|totale|totaal|totaux)( general| général)?|sum|summe|summa"
    r"|suma|somme|gesamt|gesamtergebnis|итого|всего|合计|总计|合計|總計|합계|Σ) ?:?"
)
_AVERAGE = re.compile(r"(?i)(average|avg|mean|mittelwert|moyenne|promedio|平均) ?:?")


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


def find_header(head: Sequence[Record]) -> tuple[int, bool]:
    """Which record is the header, and whether it looks like data instead."""
    kinds = [_kinds(cells) for _, cells in head]
    usual = _usual(kinds)

    def merit(position: int) -> tuple[int, int, bool, bool]:
        (line, cells), row = head[position], kinds[position]
        names = {label(cell) for cell, kind in zip(_ends(cells), row, strict=True) if kind == "t"}
        saved_index = row.startswith("-t")
        is_comment = label(cells[0]).startswith("#")
        touches_next = position + 1 < len(head) and head[position + 1][0] == line + 1
        filled = len(row) - row.count("-")
        return len(names) + saved_index, filled + saved_index, not is_comment, touches_next

    position = max(range(kinds.index(usual) + 1), key=merit)
    return position, "n" in kinds[position] and kinds[position].count("t") <= usual.count("t")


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


def refuse_totals(table: Table, rows: int) -> None:
    """Stop at a last row that sums up the others: it would be fitted as a huge outlier."""
    columns = [table.column(p) for p in range(min(len(table.names), 2 * _END_CELLS))]
    for row in range(max(2, rows - 3), rows):
        texts = [label(np.asarray(column[row : row + 1])[0]) for column in columns]
        total = next((p for p, text in enumerate(texts) if _TOTAL.fullmatch(text)), None)
        average = any(map(_AVERAGE.fullmatch, texts))
        if total is None and not average and row < rows - 1:
            continue
        numeric = [p for p, text in enumerate(texts) if is_number(readings(text))]
        matches = _summaries(table, numeric, row, average)
        if total is not None:
            # A label that also occurs above may be a category.
            above = map(label, np.asarray(columns[total][:row]))
            found = bool(matches) or texts[total] not in above
        elif 2 * len(matches) <= len(numeric):
            found = False
        else:
            # Without a label it takes two unrelated columns: y = 2x at 1, 2, 3, 4, 10 is no total.
            shares = [values / values[-1] for values in matches.values()]
            unrelated = not np.allclose(shares, shares[0], equal_nan=True)
            found = average or (row >= 4 and unrelated)
        if found:
            sign = f"has {texts[total]!r}" if total is not None else "sums up the rows above"
            name = table.names[min(matches) if total is None else total]
            raise SymgdError(
                f"There is a totals row at {table.place(row)}: column {name!r} {sign}. It is not "
                "a sample, so delete that row."
            )


def _summaries(
    table: Table, positions: list[int], row: int, average: bool
) -> dict[int, np.ndarray]:
    """The columns whose value in `row` is the sum, or the mean, of those above."""
    matches = {}
    for position in positions:
        column = table.column(position)
        try:
            # A sum of many rows stands out from the last few, which spares reading the rest.
            if not average and row > 1000:
                tail = np.abs(_numbers(table, column[row - 50 : row + 1]))
                if not tail[-1] > np.nansum(tail[:-1]):
                    continue
            values = _numbers(table, column[: row + 1])
        except SymgdError:
            continue
        above = values[:-1][np.isfinite(values[:-1])]
        if np.count_nonzero(above) > 1 and values[-1] != 0:
            expected, tolerance = (above.mean(), 5e-3) if average else (above.sum(), 1e-9)
            if abs(values[-1] - expected) <= tolerance * abs(expected):
                matches[position] = values
    return matches


def _numbers(table: Table, cells: Any) -> np.ndarray:
    return np.asarray(read_column(cells, "", table, "numbers"))
