"""Finds the table in a file's rows: separator, header, decimal mark, and rows of totals."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.cells import decimal_mark, is_number, label, readings
from symgd.tables.columns import read_column
from symgd.tables.table import Table, from_arrow

# A row's number in the file, and its cells.
Record = tuple[int, list[Any]]

HEAD_ROWS = 100
_END_CELLS = 20
_HEADER_ROWS, _FOOTER_ROWS = 2, 10  # where totals are looked for
_ROUNDING = 5e-3  # of a statistic, as people format it
_STATISTICS: dict[str, Any] = {
    "(grand |sub-? ?)?(totals?|totale|totaal|totaux)( general| général)?|sum|summe|summa|suma"
    "|somme|gesamt|gesamtergebnis|итого|всего|合计|总计|合計|總計|합계|Σ": np.sum,
    "average|avg|mean|mittelwert|moyenne|promedio|平均": np.mean,
    "median": np.median,
    "min|minimum": np.min,
    "max|maximum": np.max,
    "sd|std|st(d|andard)?[. ]*dev(iation)?": lambda values: np.std(values, ddof=1),
    "n|count": len,
}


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


def refuse_totals(table: Table, needs_label: bool) -> None:
    """Stop at a row that sums up the others: it would be fitted as a huge outlier."""
    count = len(table.place.labels)
    ends = sorted({*range(count)[:_HEADER_ROWS], *range(count)[-_FOOTER_ROWS:]})
    columns = [table.column(p) for p in range(min(len(table.names), 2 * _END_CELLS))]
    texts = {row: [label(str(column[row])) for column in columns] for row in ends if count > 2}
    named = {row: pair for row, cells in texts.items() if (pair := _statistic(cells))}
    for row, cells in texts.items():
        if row not in named and (needs_label or count < 5 or 0 < row < count - 1):
            continue
        at, statistic = named.get(row, (None, np.sum))
        numeric = [p for p, cell in enumerate(cells) if is_number(readings(cell))]
        matches = {}
        for position in numeric:
            values = _numbers(table, columns[position], row, is_total=at is None)
            others = np.delete(values, [row, *named]) if len(values) else values
            others = others[np.isfinite(others)]
            if np.count_nonzero(others) > 1 and values[row] != 0:
                tolerance = 1e-9 if statistic is np.sum else _ROUNDING
                if np.isclose(values[row], statistic(others), tolerance, 0):
                    matches[position] = others / values[row]
        found = 2 * len(matches) > len(numeric)
        if at is None:
            # Without a label it takes two unrelated columns: y = 2x at 1, 2, 3, 4, 10 is no total.
            found &= len({shares.round(6).tobytes() for shares in matches.values()}) > 1
        else:
            # A label that also occurs elsewhere may be a category.
            is_alone = [*map(label, np.asarray(columns[at]))].count(cells[at]) == 1
            found = (is_alone or bool(matches)) if statistic is np.sum else (is_alone and found)
        if found:
            sign = "sums up the other rows" if at is None else f"has {cells[at]!r}"
            name = table.names[min(matches) if at is None else at]
            raise SymgdError(
                f"There is a totals row at {table.place(row)}: column {name!r} {sign}. It is not "
                "a sample, so delete that row, and any like it."
            )


def _statistic(cells: list[str]) -> tuple[int, Any] | None:
    """The first cell that names a statistic, and its function."""
    for position, cell in enumerate(cells):
        for words, function in _STATISTICS.items():
            if re.fullmatch(f"(?i)({words})[ .:]*", cell):
                return position, function
    return None


def _numbers(table: Table, column: Any, row: int, is_total: bool) -> np.ndarray:
    """A column's values, or none if it is text or its cell in `row` cannot be their total."""
    with suppress(SymgdError):
        # A sum of many rows stands out from the nearest few, which spares reading the rest.
        if is_total and len(column) > 1000:
            near: Any = read_column(column[max(0, row - 50) : row + 51], "", table, "numbers")
            if not 2 * abs(near[min(row, 50)]) > np.nansum(abs(near)):
                return np.empty(0)
        return np.asarray(read_column(column, "", table, "numbers"))
    return np.empty(0)
