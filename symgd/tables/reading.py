"""The columns that a request uses: interpreted, of one length, and without gaps."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.cells import fold
from symgd.tables.columns import Categories, Kind, read_column
from symgd.tables.names import Layout, Request, Source, resolve
from symgd.tables.table import BY_POSITION, FLOAT, Places, Table, as_array, is_pandas, shape_of

_BLOCK_CELLS = 1 << 16


@dataclass
class ColumnGroup:
    """A column, or several columns of numbers that are already one matrix."""

    names: list[str]
    values: Any  # an array, a csr_array or Categories
    single: bool = False  # one row that stands for every row
    scan: bool = True


def surely_finite(array: np.ndarray) -> bool:
    """One pass with no temporary. An overflow gives False too, so False needs a closer look."""
    if array.ndim == 1 and len(array) < 10_000:
        return math.isfinite(np.vdot(array, array))
    # A longer product would wake BLAS threads, which then spin on the cores that the fit needs.
    return math.isfinite(np.einsum("ij->" if array.ndim == 2 else "i->", array))


class Reading:
    """Pieces for each scalar and vector name. With a `layout`, single values are broadcast."""

    def __init__(
        self, table: Table, request: Request, layout: Layout | None, missing: str, scan: bool = True
    ):
        self.table, self.request, self.layout, self.place = table, request, layout, table.place
        self.scan = scan or missing == "drop"
        self.index: tuple[str, Any] | None = None
        self.coded = set(map(fold, request.categorical))
        positions, self.sources = resolve(table, request, layout)
        self.scalars = {name: self._scalar(name, p) for name, p in positions.items()}
        self.vectors = {name: self._vector(name, source) for name, source in self.sources.items()}
        self.pieces = [*self.scalars.values(), *(p for v in self.vectors.values() for p in v)]
        self.rows = self._common_length()
        self.dropped = 0
        self.kept: np.ndarray | None = None
        self._remove_gaps(missing)

    def _scalar(self, name: str, position: int) -> ColumnGroup:
        if name != self.request.classes:
            return self._column(self.table, position, "numbers")
        if self.request.keeps_numbers and not (self.layout and name in self.layout):
            kind: Kind = "target" if self.layout is None else "numbers"
            return self._column(self.table, position, kind)
        value = self.table.column(position)
        shape = shape_of(value)
        if shape[1:] in ((), (1,)):
            return self._column(self.table, position, "labels", value)
        self._check_index(name, value)
        matrix = as_array(value.toarray() if hasattr(value, "toarray") else value, name)
        names = [f"{name}[{j}]" for j in range(shape[1])]
        columns = zip(names, matrix.swapaxes(0, 1), strict=True)
        numbers: Any = [read_column(column, n, self.table, "numbers") for n, column in columns]
        return ColumnGroup(names, np.column_stack(numbers))

    def _kind(self, name: str, entry: dict | None) -> Kind:
        if entry is None:
            return "codes" if fold(name) in self.coded else "feature"
        if name not in entry.get("levels", ()):
            return "numbers"
        return "codes" if all(map(str.isdecimal, entry["levels"][name])) else "categories"

    def _column(self, table: Table, position: int, kind: Kind, value: Any = None) -> ColumnGroup:
        name = table.names[position]
        value = table.column(position) if value is None else value
        self._check_index(name, value if table.frame is None else table.frame)
        values = read_column(value, name, table, kind)
        single = values.shape == ()
        if single and self.layout is None:
            raise SymgdError(
                f"{name!r} is a single value, not a column. Pass one value for each row, or give "
                "it to the model in constants=."
            )
        return ColumnGroup([name], values[None] if single else values, single)

    def _check_index(self, name: str, value: Any) -> None:
        if not (is_pandas(value, "Series") or is_pandas(value, "DataFrame")):
            return
        if self.index is None:
            self.index = name, value.index
            if self.place is BY_POSITION:
                self.place = Places(labels=value.index)
        elif len(value) == len(self.index[1]) and not value.index.equals(self.index[1]):
            raise SymgdError(
                f"{self.index[0]!r} and {name!r} have different indexes, so their rows may not "
                "match. Join them in one data frame, or pass .to_numpy() to pair them by position."
            )

    def _vector(self, vector: str, source: Source) -> list[ColumnGroup]:
        table, positions = source.table, source.positions
        entry = None if self.layout is None else self.layout[vector]
        if source.whole:
            return self._own_entry(vector, table, positions[0], entry)
        kinds = [self._kind(name, entry) for name in (entry or {}).get("columns") or source.names]
        if table.frame is not None and {*kinds} <= {"numbers", "feature"}:
            first, stop = positions[0], positions[-1] + 1
            block = table.frame.iloc[:, first:stop]
            if positions == list(range(first, stop)) and set(block.dtypes) == {FLOAT}:
                self._check_index(vector, block)
                return [ColumnGroup(source.names, block.to_numpy(), scan=self.scan)]
        if table.unabridged is not None and len(table.place.labels) > _BLOCK_CELLS:
            with ThreadPoolExecutor(os.cpu_count()) as pool:  # Arrow converts without the GIL
                return list(pool.map(partial(self._column, table), positions, kinds))
        return list(map(partial(self._column, table), positions, kinds))

    def _own_entry(self, vector: str, table: Table, position: int, entry: Any) -> list[ColumnGroup]:
        """The pieces of a vector that the data has under its own name."""
        value = table.column(position)
        is_sparse = hasattr(value, "tocsr")
        array = value if is_sparse else as_array(value, vector)
        names = (entry or {}).get("columns")
        width = entry and (entry.get("width") or len(names or ()))
        is_numbers = array.dtype.kind in "biuf"
        if width in (None, 1) and (array.ndim < 2 or (array.shape[1:] == (1,) and not is_numbers)):
            kind = self._kind(names[0] if names else table.names[position], entry)
            return [self._column(table, position, kind, value)]
        single = array.ndim == 1 and table.frame is None and table.place.labels is None
        matrix = array[None] if single else array
        if matrix.ndim != 2 or matrix.shape[1] == 0 or width not in (None, matrix.shape[1]):
            needed = "a column for each feature" if width is None else f"{width} columns, as fitted"
            raise SymgdError(
                f"{vector!r} has shape {array.shape}, but needs a row for each sample and {needed}."
            )
        if not single:
            self._check_index(vector, value)
        names = names or [f"{vector}[{j}]" for j in range(matrix.shape[1])]
        if is_numbers and not (entry and entry.get("levels")):
            if is_sparse:
                from scipy.sparse import csr_array

                return [ColumnGroup(names, csr_array(matrix, dtype=FLOAT))]
            scan = self.scan or getattr(value, "dtype", None) != FLOAT or hasattr(value, "mask")
            return [ColumnGroup(names, matrix.astype(FLOAT, copy=False), single, scan)]
        return [
            ColumnGroup(
                [name], read_column(column, name, table, self._kind(name, entry or {})), single
            )
            for name, column in zip(names, as_array(matrix, vector).T, strict=True)
        ]

    def _common_length(self) -> int:
        if not self.pieces:
            shapes = (shape_of(self.table.column(p)) for p in range(len(self.table.names)))
            return next((shape[0] for shape in shapes if shape), 1)
        lengths = {p.values.shape[0]: p.names[0] for p in reversed(self.pieces) if not p.single}
        if len(lengths) > 1:
            sizes = ", ".join(f"{name!r} has {rows:,}" for rows, name in reversed(lengths.items()))
            raise SymgdError(f"The columns need the same number of rows, but {sizes}.")
        rows = next(iter(lengths), 1)
        for piece in self.pieces:
            if piece.single:
                piece.values = piece.values[np.zeros(rows, dtype=np.intp)]
        return rows

    def _remove_gaps(self, missing: str) -> None:
        keep = None
        for piece in self.pieces:
            for rows, columns, values in _not_finite(piece):
                for at in np.flatnonzero(np.isinf(values)):
                    raise SymgdError(
                        f"Column {piece.names[columns[at]]!r} is infinite at "
                        f"{self.place(rows[at])}. Correct the value or remove the row."
                    )
                if len(rows) and missing == "error":
                    raise SymgdError(
                        f"Column {piece.names[columns[0]]!r} has a missing value at "
                        f"{self.place(rows[0])}. Fill it in, or leave such rows out with "
                        'missing="drop" (--missing drop).'
                    )
                if len(rows):
                    keep = np.ones(self.rows, dtype=bool) if keep is None else keep
                    keep[rows] = False
        if keep is not None:
            self.kept = np.flatnonzero(keep)
            self.rows, self.dropped = len(self.kept), self.rows - len(self.kept)
            for piece in self.pieces:
                piece.values = piece.values[self.kept]


def _not_finite(piece: ColumnGroup) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The rows, columns and values of gaps and infinities, a block at a time."""
    values = piece.values
    if isinstance(values, Categories):
        rows = np.flatnonzero(values.codes < 0)
        yield rows, 0 * rows, 0 * rows
    elif not isinstance(values, np.ndarray):
        at = np.flatnonzero(~np.isfinite(values.data))
        yield np.searchsorted(values.indptr, at, "right") - 1, values.indices[at], values.data[at]
    elif piece.scan and not surely_finite(values):
        step = max(1, _BLOCK_CELLS // len(piece.names))
        for start in range(0, len(values), step):
            block = values[start : start + step].reshape(-1, len(piece.names))
            rows, columns = np.nonzero(~np.isfinite(block))
            yield start + rows, columns, block[rows, columns]
