"""CSV, TSV, spreadsheet and Parquet files, as people save them."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.cells import FILE_GAPS, label
from symgd.tables.shape import Record, assumed_marks, find_header, likeness, refuse_totals
from symgd.tables.table import Places, Table, as_table, listing

# On a tie the earlier wins: commas also occur in numbers and titles.
_SEPARATORS = "\t;|,"
_HEAD_ROWS = 100
# Below this many bytes, importing Arrow takes longer than it saves.
_LARGE = 200_000


def read_table(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a CSV, TSV, spreadsheet or Parquet file, to pass as the data of `fit` or `predict`.

    `decimal` ("." or ",") settles numbers like 152.000. `sheet` is a sheet's name or its position
    from 0, by default the first that holds a table. `encoding` is for text that is not UTF-8.
    """
    check_decimal(decimal)
    file = Path(path).expanduser()
    try:
        content = file.read_bytes()
    except (OSError, ValueError) as error:
        raise SymgdError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    suffix = file.suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return _read_workbook(content, file.name, sheet, decimal)
    if sheet is not None:
        raise SymgdError(f"{file.name} is not a workbook, so it has no sheet {sheet!r}.")
    if suffix in (".parquet", ".pq"):
        return _read_parquet(content, file.name, decimal)
    try:
        return _read_text(content, file.name, encoding or "utf-8-sig", decimal)
    except (UnicodeError, LookupError):
        raise SymgdError(
            f'{file.name} is not text in the encoding {encoding or "UTF-8"}. Save it as "CSV '
            'UTF-8", or name its encoding, such as cp1252, gbk or utf-16, with --encoding (in '
            'Python, symgd.read_table(path, encoding="cp1252")).'
        ) from None


def check_decimal(decimal: str | None) -> str | None:
    if decimal not in (None, ".", ","):
        raise SymgdError(f'decimal must be "." or ",", not {decimal!r}.')
    return decimal


def _read_parquet(content: bytes, name: str, decimal: str | None) -> Table:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        stored = pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise SymgdError(f"{name} is not a readable Parquet file: {error}") from None
    table = as_table(stored)
    assert table is not None
    return replace(table, place=Places("row {row} of {source}", source=name), decimal=decimal)


def _read_workbook(
    content: bytes, name: str, sheet: str | int | None, decimal: str | None
) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    def records(title: str) -> list[Record]:
        rows = book.get_sheet_by_name(title).to_python(skip_empty_area=False)
        return [(number, row) for number, row in enumerate(rows, 1) if any(map(label, row))]

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = book.sheet_names
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        elif sheet in titles or sheet in range(len(titles)):
            shown = [titles[sheet] if isinstance(sheet, int) else sheet]
        else:
            raise SymgdError(f"{name} has no sheet {sheet!r}. Its sheets are {listing(titles)}.")
        sheets = ((title, records(title)) for title in shown)
        tables = (pair for pair in sheets if all(likeness(pair[1][:_HEAD_ROWS])))
        title, rows = next(tables, None) or (shown[0], records(shown[0]))
    except CalamineError as error:
        raise SymgdError(f"{name} is not a readable workbook: {error}") from None
    source = name if len(titles) == 1 else f"sheet {title!r} of {name}"
    place = Places("row {label} of {source}", source=source)
    blank, header = _outline(rows[:_HEAD_ROWS], place, decimal, points_are_decimal=True)
    if len(titles) > 1:
        remark = f"Its sheets are {listing(titles)}: choose with sheet= (--sheet). {blank.remark}"
        blank = replace(blank, remark=remark.strip())
    return _fill(blank, *_transpose(rows[header + 1 :], blank))


def _read_text(content: bytes, name: str, encoding: str, decimal: str | None) -> Table:
    def records(separator: str, strict: bool) -> Iterator[Record]:
        text = io.TextIOWrapper(io.BytesIO(content), encoding)
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for cells in reader:
                if any(map(label, cells)):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise SymgdError(
                    f"Cannot read line {line} of {name}: {error}. Check its quotation marks."
                ) from None

    heads = {s: list(islice(records(s, strict=False), _HEAD_ROWS)) for s in _SEPARATORS}
    separator = max(heads, key=lambda s: likeness(heads[s]))
    head = heads[separator]
    # A locale that writes 152.000 for thousands does not separate its fields with commas.
    commas = separator == "," or not any(len(cells) > 1 for _, cells in head)
    place = Places("line {label} of {source}", source=name)
    blank, header = _outline(head, place, decimal, points_are_decimal=commas)
    body = head[header + 1 :]
    rows = (record for record in records(separator, strict=True) if record[0] > head[header][0])
    if len(content) <= _LARGE or not body:
        return _fill(blank, *_transpose(rows, blank))

    from symgd.tables import large

    regular = large.read_regular(content, separator, encoding, body[0][0], len(blank.names))
    columns, lines = regular or _transpose(rows, blank)
    return _fill(blank, large.convert_numbers(columns, blank), lines)


def _outline(
    head: Sequence[Record], place: Places, decimal: str | None, points_are_decimal: bool
) -> tuple[Table, int]:
    """The table without its cells, and the position of its header among the records."""
    if not head:
        raise SymgdError(f"{place.source} is empty.")
    header, is_data = find_header(head)
    line, cells = head[header]
    names = [label(cell) for cell in cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    remark = ""
    if is_data:
        where = replace(place, labels=[line])(0)
        remark = f"It seems to have no header: {where} holds numbers. Add a row of column names."
    assumed = assumed_marks(head[header + 1 :], points_are_decimal)
    return Table(
        names, [].__getitem__, place, decimal, assumed, remark=remark, gaps=FILE_GAPS
    ), header


def _transpose(records: Iterable[Record], blank: Table) -> tuple[list[Any], np.ndarray]:
    width = len(blank.names)
    named = max((p + 1 for p, name in enumerate(blank.names) if name), default=0)
    lines, rows = [], []
    for line, cells in records:
        if len(cells) < named or any(map(label, cells[width:])):
            if label(cells[0]).startswith("#"):
                continue
            raise SymgdError(
                f"The header has {named} columns, but line {line} of {blank.place.source} has "
                f"{len(cells)}: {listing(cells, 6)}. Give it one cell for each column, with quotes "
                "around any that holds the separator, or delete it if it is a note."
            )
        lines.append(line)
        rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
    return list(np.array(rows, dtype=object).reshape(-1, width).T), np.array(lines)


def _fill(blank: Table, columns: list[Any], lines: np.ndarray) -> Table:
    if len(lines) == 0:
        raise SymgdError(f"{blank.place.source} has no rows below its header.")
    used = [p for p, name in enumerate(blank.names) if name or _has_values(columns[p])]
    table = replace(
        blank,
        names=[blank.names[p] for p in used],
        column=[columns[p] for p in used].__getitem__,
        place=replace(blank.place, labels=lines),
    )
    refuse_totals(table, len(lines))
    return table


def _has_values(column: Any) -> bool:
    return any(label(cell) not in ("", "nan") for cell in np.asarray(column))
