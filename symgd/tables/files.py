"""CSV, TSV, spreadsheet and Parquet files, as people save them."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.cells import FILE_GAPS, label
from symgd.tables.shape import (
    HEAD_ROWS,
    Body,
    Record,
    assumed_marks,
    empty_rows,
    find_header,
    likeness,
)
from symgd.tables.table import Places, Table, as_table, listing

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_UNREAD = [
    ".zip",
    ".xz",
    ".7z",
    ".dta",
    ".sav",
    ".sas7bdat",
    ".rds",
    ".feather",
    ".npy",
    ".npz",
    ".mat",
    ".h5",
    ".pkl",
    ".json",
]
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # unless a byte-order mark names another


def read_table(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    names: Sequence[str] | None = None,
) -> Table:
    """Read a text, spreadsheet or Parquet file, to pass as the data of `fit` or `predict`.

    The path "-" is standard input. `decimal` ("." or ",") settles numbers like 152.000. `sheet` is
    a sheet's name or its position from 0, by default the first that holds a table. `encoding` is
    for text that is not UTF-8, UTF-16 or cp1252. `names` is for columns that have no header.
    """
    if decimal not in (None, ".", ","):
        raise SymgdError(f'decimal must be "." or ",", not {decimal!r}.')
    file, is_piped = Path(os.path.expanduser(path)), str(path) == "-"
    try:
        content = sys.stdin.buffer.read() if is_piped else file.read_bytes()
    except (OSError, ValueError) as error:
        raise SymgdError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    suffix, name = file.suffix.lower(), "standard input" if is_piped else file.name
    names = names.split(",") if isinstance(names, str) else names or ()
    place = Places("line {label} of {source}", source=name)
    given = Table([*map(label, names)], [].__getitem__, place, decimal, gaps=FILE_GAPS)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return _read_workbook(content, sheet, given)
    if sheet is not None:
        raise SymgdError(f"{name} is not a workbook, so it has no sheet {sheet!r}.")
    if suffix in _UNREAD:
        raise SymgdError(
            f"{name} is a {suffix} file, which symgd does not read. Save the table as CSV, Excel "
            "or Parquet, or load it in Python and pass the columns."
        )
    if suffix in (".parquet", ".pq"):
        return _read_parquet(content, given)
    return _read_text(content, _COMPRESSIONS.get(suffix), encoding, given)


def _read_parquet(content: bytes, given: Table) -> Table:
    import pyarrow as pa
    import pyarrow.parquet

    name = given.place.source
    if given.names:
        raise SymgdError(f"{name} has column names of its own. Leave out names= (--names).")
    try:
        table = as_table(pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read())
    except (pa.ArrowException, OSError) as error:
        raise SymgdError(f"{name} is not a readable Parquet file: {error}") from None
    assert table is not None
    return replace(table, place=Places("row {row} of {source}", source=name), decimal=given.decimal)


def _read_workbook(content: bytes, sheet: str | int | None, given: Table) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    def read(title: str) -> tuple[str, list, list[Record]]:
        rows = book.get_sheet_by_name(title, load_merged_cells=False).to_python(False)
        filled = ((number, row) for number, row in enumerate(rows, 1) if any(map(label, row)))
        return title, rows, list(islice(filled, HEAD_ROWS))

    name = given.place.source
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = book.sheet_names
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        elif sheet in titles or sheet in range(len(titles)):
            shown = [titles[sheet] if isinstance(sheet, int) else sheet]
        else:
            raise SymgdError(f"{name} has no sheet {sheet!r}. Its sheets are {listing(titles)}.")
        tables = (found for found in map(read, shown) if all(likeness(found[2])))
        title, rows, head = next(tables, None) or read(shown[0])
    except CalamineError as error:
        raise SymgdError(f"{name} is not a readable workbook: {error}") from None
    if len(titles) > 1:
        name = f"sheet {title!r} of {name}"
        remark = f"Its sheets are {listing(titles)}: choose with sheet= (--sheet)."
        given = replace(given, remark=remark)
    given = replace(given, place=Places("row {label} of {source}", source=name))
    table, first = _outline(head, given, is_text=False, points_are_decimal=True)
    columns = list(np.array(rows, dtype=object)[first - 1 :].T)
    lines = np.arange(first, len(rows) + 1)
    return _fill(table, Body(columns, lines, empty_rows(columns), np.zeros(len(lines), bool)))


def _read_text(
    content: bytes, compression: str | None, encoding: str | None, given: Table
) -> Table:
    import pyarrow as pa
    from bs4.dammit import UnicodeDammit

    from symgd.tables.delimited import find_separator, read_body

    name = given.place.source
    try:
        if compression:
            content = pa.input_stream(pa.py_buffer(content), compression).read()
    except OSError as error:
        raise SymgdError(f"Cannot decompress {name}: {error}. Get the file again.") from None
    try:
        text = (
            content.decode(encoding)
            if encoding
            else str(UnicodeDammit(content or b"\n", user_encodings=_ENCODINGS).unicode_markup)
        )
    except (UnicodeError, LookupError):
        raise SymgdError(f"{name} is not text in the encoding {encoding}. Name another.") from None
    if not (text.isascii() and len(text) == len(content)):
        content = text.removeprefix("\ufeff").encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    separator, head = find_separator(content)
    # A locale that writes 152.000 for thousands does not separate its fields with commas.
    commas = separator in ", " or not any(len(cells) > 1 for _, cells in head)
    table, first = _outline(head, given, is_text=True, points_are_decimal=commas)
    if not "".join(table.names).isascii() and not encoding:
        advice = "If its letters look wrong, give its encoding= (--encoding), such as gbk."
        table = replace(table, remark=f"{table.remark} {advice}")
    return _fill(table, read_body(content, separator, first, table))


def _outline(
    head: list[Record], table: Table, is_text: bool, points_are_decimal: bool
) -> tuple[Table, int]:
    """The table without its cells, and the line where they start."""
    if not head:
        raise SymgdError(f"{table.place.source} is empty.")
    header, remark = find_header(head, table.names)
    line, cells = head[header]
    table = replace(table, assumed=assumed_marks(head[header + 1 :], points_are_decimal))
    if table.names:
        if any(map(label, cells[len(table.names) :])):
            raise SymgdError(f"names= (--names) needs a name for each of {len(cells)} columns.")
        return table, line
    names = [label(cell) for cell in cells]
    names[0] = names[0].removeprefix("# ")
    remark = remark.format(replace(table.place, labels=[line])(0))
    last = line + ("".join(cells).count("\n") if is_text else 0)
    return replace(table, names=names, remark=f"{table.remark} {remark}"), last + 1


def _fill(outline: Table, body: Body) -> Table:
    def having(chosen: np.ndarray) -> Table:
        rows = np.flatnonzero(chosen)[np.argsort(body.lines[chosen], kind="stable")]
        is_all = np.array_equal(rows, np.arange(len(chosen)))
        return replace(
            outline,
            names=[name for name, _ in used],
            column=lambda p: used[p][1] if is_all else used[p][1].take(rows),
            place=replace(outline.place, labels=body.lines[rows]),
        )

    if body.is_empty.all():
        raise SymgdError(f"{outline.place.source} has no rows below its header.")
    pairs = zip(outline.names, body.columns, strict=False)
    used = [(name, cells) for name, cells in pairs if name or any(map(label, np.asarray(cells)))]
    # Empty rows at the end shift no prediction. In a lone column, a gap may be a blank line.
    is_inside = body.lines <= body.lines[~body.is_empty].max()
    is_row = is_inside | ~body.is_blank if len(body.columns) == 1 else is_inside & ~body.is_blank
    return replace(having(~body.is_empty), unabridged=having(is_row))
