"""From the user's data to the arrays of one fit or one prediction."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.columns import Categories
from symgd.tables.files import read_table
from symgd.tables.levels import learn_layout, level_codes, survey
from symgd.tables.names import Layout, Request, indicated, labels
from symgd.tables.reading import ColumnGroup, Reading, surely_finite
from symgd.tables.table import BY_POSITION, FLOAT, Places, Table, as_table, is_pandas, listing
from symgd.tables.totals import refuse_totals

MAX_INDICATOR_CELLS = 500_000_000


@dataclass
class Selection:
    """Float64 arrays by the model's names. They may be the caller's own: never write to them."""

    columns: dict[str, np.ndarray]
    matrices: dict[str, Any]  # a csr_array where the data is sparse
    layout: Layout
    rows: int
    dropped: int = 0
    kept: np.ndarray | None = None  # the rows of the data that remain, if any were dropped
    places: Places = field(default=BY_POSITION, repr=False)

    def place(self, row: Any) -> str:
        """Where a row of these arrays is in the user's data."""
        return self.places(int(row if self.kept is None else self.kept[row]))


def select(
    data: Any,
    request: Request,
    *,
    missing: str = "error",
    layout: Layout | None = None,
    scan: bool = True,
) -> Selection:
    """The arrays that `request` names. With the `layout` of a fit, the same ones from new data.

    `scan=False` leaves it to the caller to notice NaN and infinity in 2-D float64 arrays.
    """
    check_missing(missing)
    if type(data) is dict and (ready := _ready_arrays(data, request, layout, scan, missing)):
        return ready
    reading = Reading(_open(data, request, layout), request, layout, missing, scan)
    if reading.rows == 0:
        cause = ": each has a missing value in a column that is used" if reading.dropped else ""
        raise SymgdError(f"There are no rows to use in {reading.place.source}{cause}.")
    return assemble(reading)


def check_missing(missing: str) -> None:
    if missing not in ("error", "drop"):
        raise SymgdError(f'missing must be "error" or "drop", not {missing!r}.')


def _ready_arrays(
    data: Any, request: Request, layout: Layout | None, scan: bool, missing: str
) -> Selection | None:
    """A shortcut for clean float64 arrays, where a whole fit may take only microseconds."""
    names = data.keys()
    if request.features is not None or request.categorical:
        return None
    if request.classes is not None and not request.keeps_numbers:
        return None
    if not (names.isdisjoint(request.parameters) and names.isdisjoint(request.constants)):
        return None
    columns, matrices, found, lengths = {}, {}, {}, set()
    for name in request.columns:
        column = columns[name] = data.get(name)
        if not (_is_ready(column, 1) and surely_finite(column)):
            return None
        lengths.add(len(column))
    for name in request.vectors:
        matrix = matrices[name] = data.get(name)
        if not _is_ready(matrix, 2) or ((scan or missing == "drop") and not surely_finite(matrix)):
            return None
        lengths.add(len(matrix))
        found[name] = {"width": matrix.shape[1]}
    if len(lengths) != 1 or layout not in (None, found):
        return None
    return Selection(columns, matrices, found, lengths.pop())


def _is_ready(value: Any, ndim: int) -> bool:
    return (
        type(value) is np.ndarray and value.dtype is FLOAT and value.ndim == ndim and value.size > 0
    )


def _open(data: Any, request: Request, layout: Layout | None) -> Table:
    data = read_table(data) if isinstance(data, str | os.PathLike) else data
    if isinstance(data, Table) and data.unabridged is not None:
        refuse_totals(data, needs_label=layout is not None)
        # Predictions have to line up with the rows, so there an empty row is a gap.
        return data if layout is None else data.unabridged
    names = request.columns + request.vectors
    if layout is not None and is_pandas(data, "Series") and data.index.inferred_type == "string":
        wanted = {*names, *(name for entry in layout.values() for name in entry.get("columns", ()))}
        data = data.to_dict() if wanted & {*data.index} else data  # one row of a frame
    table = as_table(data)
    if table is None and layout is not None and len(names) <= 1 and data is not None:
        table = Table(names or ("data",), lambda _: data)
    if table is None:
        example = ", ".join(f"{name!r}: ..." for name in names[:6])
        raise SymgdError(
            f"The data needs named columns, which a {type(data).__name__} does not have. Pass a "
            f"dict such as {{{example}}}, a data frame or the path of a file."
        )
    return table


def assemble(reading: Reading) -> Selection:
    layout = learn_layout(reading, [survey(reading)]) if reading.layout is None else reading.layout
    result = Selection({}, {}, layout, reading.rows, reading.dropped, reading.kept, reading.place)
    for name, piece in reading.scalars.items():
        if isinstance(piece.values, Categories):
            codes = level_codes(name, piece.values, layout[name]["classes"], result.place)
            result.columns[name] = codes.astype(FLOAT)
        elif piece.values.ndim == 2:
            result.matrices[name] = _probabilities(name, piece.values, result)
        else:
            result.columns[name] = piece.values
    for vector, pieces in reading.vectors.items():
        result.matrices[vector] = _matrix(vector, pieces, result)
    return result


def _probabilities(name: str, matrix: np.ndarray, selection: Selection) -> np.ndarray:
    count = len(selection.layout[name]["classes"])
    if matrix.shape[1] != count:
        raise SymgdError(f"{name!r} has {matrix.shape[1]} columns, but there are {count} classes.")
    return matrix


def _matrix(vector: str, pieces: list[ColumnGroup], selection: Selection) -> Any:
    if len(pieces) == 1 and not isinstance(values := pieces[0].values, Categories):
        return values if values.ndim == 2 else values[:, None]
    names = labels(selection.layout, vector)
    entry = selection.layout[vector]
    sources = entry.get("columns", names)
    if not names:
        raise SymgdError(f"{listing(sources)} has only one level, so {vector} has nothing to fit.")
    if (len(names) - len(sources)) * selection.rows > MAX_INDICATOR_CELLS:
        raise SymgdError(
            f"The categories of {vector} need {len(names):,} columns of {selection.rows:,} rows, "
            f"above the limit of {MAX_INDICATOR_CELLS:,} cells. Merge the rare levels."
        )
    matrix = np.zeros((selection.rows, len(names)), order="F")
    start = 0
    for name, piece in zip(sources, pieces, strict=True):
        if isinstance(piece.values, Categories):
            levels, width = entry["levels"][name], len(indicated(entry, name))
            codes = level_codes(name, piece.values, levels, selection.place) - (len(levels) - width)
            rows = np.flatnonzero(codes >= 0)
            matrix[rows, start + codes[rows]] = 1.0
        else:
            matrix[:, start], width = piece.values, 1
        start += width
    return matrix
