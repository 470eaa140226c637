"""Text with a separator between its cells. Arrow reads the rows, whatever the file's size."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from symgd.errors import SymgdError
from symgd.tables.cells import label
from symgd.tables.shape import HEAD_ROWS, Body, Record, empty_rows, likeness
from symgd.tables.table import Table, quoted

_FEW_CELLS = 5000  # below this, importing Arrow's functions takes longer than it saves
_LARGEST_BLOCK = 1 << 28  # bytes; a row has to fit in one
_IN_QUOTES = r'[^"]*(?:""[^"]*)*'


def find_separator(content: bytes) -> tuple[str, list[Record]]:
    """The separator that makes the first rows most like a table, and those rows."""
    # On a tie the earlier wins: commas also occur in numbers and titles.
    heads = {mark: list(islice(_records(content, mark), HEAD_ROWS)) for mark in "\t;|, "}
    scores = {mark: likeness(head) for mark, head in heads.items()}
    best = max("\t;|,", key=scores.__getitem__)
    has_numbers, has_header, _ = scores[" "]
    if scores[" "] > scores[best] and has_numbers and (has_header or not scores[best][2]):
        best = " "
    return best, heads[best]


def _records(content: bytes, separator: str) -> Iterator[Record]:
    # numpy.savetxt comments its header out. The mark stays with the first name.
    lines = (re.sub(r'^# ?"', '"# ', line.decode()) for line in io.BytesIO(content))
    if separator == " ":
        lines = (re.sub(r"^# +(\S+)", r'"# \1"', line.replace("\t", " ")) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    while True:
        line = reader.line_num + 1
        with suppress(csv.Error):  # a cell too long for this module is not in the header
            if (cells := next(reader, None)) is None:
                return
            if any(map(label, cells)):
                yield line, cells


def read_body(content: bytes, separator: str, first: int, table: Table) -> Body:
    """The rows from line `first` on, as text."""
    width, mark = len(table.names), re.escape(separator)
    named = max((p + 1 for p, name in enumerate(table.names) if name), default=0)
    has_quotes = b'"' in content
    if separator == " " or (has_quotes and b' "' in content):
        # Arrow does not skip the padding before a cell.
        content = content.replace(b"\t", b" ") if separator == " " else content
        content = re.sub(rf'(?<![^{mark}\n])(?: *("{_IN_QUOTES}")| +)'.encode(), rb"\1", content)
    start = sum(map(len, islice(io.BytesIO(content), first - 1)))
    if start == len(content):
        raise SymgdError(f"{table.place.source} has no rows below its header.")
    body, continued = memoryview(content)[start:], []
    if has_quotes and not _is_plainly_quoted(np.frombuffer(body, np.uint8), separator):
        continued = _continued(content, start, mark, table.place.source)
    stored, ragged = _parse(body, separator, width, bool(continued))
    lines = first + np.delete(np.arange(len(stored) + len(ragged) + len(continued)), continued)

    mended = {}
    for row in ragged:
        line, bare = lines[row.number - 1], row.text.rstrip(separator + " \t")
        cells = row.actual_columns - row.text[len(bare) :].count(separator)
        if row.actual_columns >= named and cells <= width:
            mended[line] = bare + separator * (width - cells) + "\n"
        elif bare and not bare.lstrip().startswith("#"):
            raise SymgdError(
                f"The header has {named} columns, but line {line} of {table.place.source} has "
                f"{row.actual_columns}: {quoted(row.text)}. Give it one cell for each column, with "
                "quotes around any that holds the separator, or delete it if it is a note."
            )
    lines = np.delete(lines, [row.number - 1 for row in ragged])
    if mended:
        more, _ = _parse("".join(mended.values()).encode(), separator, width, True)
        stored, lines = pa.concat_tables([stored, more]), np.append(lines, [*mended])

    columns = stored.columns
    if len(lines) * width < _FEW_CELLS:
        columns = [np.array(column.to_pylist(), dtype=object) for column in columns]
    is_empty, is_blank = empty_rows(columns), np.zeros(len(lines), dtype=bool)
    if is_empty.any():
        texts = content.split(b"\n")
        is_blank[is_empty] = [not texts[line - 1].strip(b" ") for line in lines[is_empty]]
    return Body(columns, lines, is_empty, is_blank)


def _is_plainly_quoted(body: np.ndarray, separator: str) -> bool:
    """Whether quotes only enclose whole cells of one line. Quicker than looking at each."""
    quotes, breaks = (np.flatnonzero(body == ord(letter)) for letter in '"\n')
    opening, closing = quotes[::2], quotes[1::2]
    outside = body.take(np.concatenate([opening - 1, closing + 1]), mode="clip")
    on_one_line = np.array_equal(breaks.searchsorted(opening), breaks.searchsorted(closing))
    return on_one_line and bool(np.isin(outside, [*f'{separator}"\n'.encode()]).all())


def _continued(content: bytes, start: int, mark: str, source: str) -> list[int]:
    """The lines that start inside quotes. Arrow would let a stray quote swallow the rows below."""
    quotation = re.compile(rf'"(?<![^{mark}\n]"){_IN_QUOTES}(" *(?![^{mark}\n]))?'.encode())
    found: list[int] = []
    line = 0
    for cell in quotation.finditer(content, start):
        if not cell[1]:
            line = content.count(b"\n", 0, cell.start()) + 1
            raise SymgdError(f"Cannot read line {line} of {source}. Check its quotation marks.")
        if breaks := cell[0].count(b"\n"):
            line, start = line + content.count(b"\n", start, cell.start()), cell.start()
            found += range(line + 1, line + 1 + breaks)
    return found


def _parse(body: Any, separator: str, width: int, has_line_breaks: bool) -> tuple[Any, list[Any]]:
    """The rows that have `width` cells, and the others."""
    keys, ragged = [str(position) for position in range(width)], []
    reading = pyarrow.csv.ReadOptions(column_names=keys, block_size=max(1 << 20, 2000 * width))
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=has_line_breaks, ignore_empty_lines=False
    )
    options = reading, parsing, pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, "utf8"))
    with suppress(pa.ArrowInvalid):
        return pyarrow.csv.read_csv(pa.BufferReader(body), *options), []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    # Only with one thread does Arrow number the ragged rows.
    reading.use_threads, reading.block_size = False, _LARGEST_BLOCK
    parsing.invalid_row_handler = set_aside
    return pyarrow.csv.read_csv(pa.BufferReader(body), *options), ragged
