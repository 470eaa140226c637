"""Arrow shortcuts for large text files. They give what the plain reader gives, or step aside."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from symgd.tables.cells import NUMBER_GAPS, decimal_mark, is_number, readings
from symgd.tables.table import Table


def read_regular(
    content: bytes, separator: str, encoding: str, first: int, width: int
) -> tuple[list[Any], np.ndarray] | None:
    """Text columns and line numbers, if each line from `first` on is one row of `width` cells."""
    keys = [str(position) for position in range(width)]
    has_quotes = b'"' in content
    if has_quotes and f'{separator} "'.encode() in content:
        return None
    try:
        stored = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                skip_rows=first - 1,
                column_names=keys,
                block_size=max(1 << 20, 2000 * width),
                encoding="utf8" if encoding == "utf-8-sig" else encoding,
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns, lines = stored.columns, np.arange(first, first + stored.num_rows)
    if has_quotes and content.count(b"\n") + (content[-1:] != b"\n") != first + len(lines) - 1:
        return None  # a quoted cell spans lines, or a quote is never closed
    filled = np.zeros(len(lines), dtype=bool)
    for column in columns:
        filled |= _to_numpy(pc.binary_length(pc.utf8_trim_whitespace(column))) > 0
        if filled.all():
            return columns, lines
    return [column.filter(filled) for column in columns], lines[filled]


def convert_numbers(columns: list[Any], table: Table) -> list[Any]:
    """Columns of plain numbers as float64, correctly rounded. The others stay as they are."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(lambda column: _convert(column, table), columns))


def _convert(column: Any, table: Table) -> Any:
    text = pa.chunked_array([column], pa.string()) if isinstance(column, np.ndarray) else column
    top = [readings(cell) for cell in text[:20].to_pylist()]
    if (None, None) in top or not any(map(is_number, top)):
        return column
    mark = table.decimal or decimal_mark(top) or table.assumed.get(".")
    if mark != "." and pc.any(pc.match_substring(text, ".")).as_py():
        return column
    if mark == ",":
        text = pc.replace_substring(text, ",", ".")
    with suppress(pa.ArrowInvalid):
        return _to_numpy(pc.cast(text, pa.float64()))
    with suppress(pa.ArrowInvalid):
        text = pc.utf8_trim_whitespace(text)
        gaps = pc.is_in(text, pa.array(NUMBER_GAPS))
        return _to_numpy(pc.cast(pc.if_else(gaps, "nan", text), pa.float64()))
    return column


def _to_numpy(column: Any) -> np.ndarray:
    # Arrow's own to_numpy imports pandas, which takes longer than reading most files.
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks])
