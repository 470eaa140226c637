"""The columns that a request uses: interpreted, of one length, and without gaps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.columns import Categories, Kind, read_column
from symgd.tables.names import Layout, Request, Source, resolve
from symgd.tables.table import BY_POSITION, FLOAT, Places, Table, as_array, is_pandas

_BLOCK_CELLS = 1 << 16


@dataclass
class Piece:
    """A column, or several columns of numbers that are already one matrix."""

    names: list[str]
    values: Any  # an array or Categories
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
        self.table, self.layout, self.place = table, layout, table.place
        self.scan = scan or missing == "drop"
        self.index: tuple[str, Any] | None = None
        positions, self.sources = resolve(table, request, layout)
        self.scalars = {name: self._column(table, p, "numbers") for name, p in positions.items()}
        self.vectors = {name: self._vector(name, source) for name, source in self.sources.items()}
        self.pieces = [*self.scalars.values(), *(p for v in self.vectors.values() for p in v)]
        self.rows = self._common_length()
        self.dropped = 0
        self.kept: np.ndarray | None = None
        self._remove_gaps(missing)

    def _column(self, table: Table, position: int, kind: Kind, value: Any = None) -> Piece:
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
        return Piece([name], values[None] if single else values, single)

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

    def _vector(self, vector: str, source: Source) -> list[Piece]:
        table, positions = source.table, source.positions
        entry = None if self.layout is None else self.layout[vector]
        levels = {} if entry is None else entry.get("levels", {})
        if source.whole:
            return self._own_entry(vector, table, positions[0], entry)
        if table.frame is not None and not levels:
            first, stop = positions[0], positions[-1] + 1
            block = table.frame.iloc[:, first:stop]
            if positions == list(range(first, stop)) and set(block.dtypes) == {FLOAT}:
                self._check_index(vector, block)
                return [Piece(source.names, block.to_numpy(), scan=self.scan)]
        if entry is None:
            return [self._column(table, position, "either") for position in positions]
        names = entry.get("columns") or source.names
        return [
            self._column(table, position, "categories" if name in levels else "numbers")
            for position, name in zip(positions, names, strict=True)
        ]

    def _own_entry(self, vector: str, table: Table, position: int, entry: Any) -> list[Piece]:
        """The pieces of a vector that the data has under its own name."""
        value = table.column(position)
        array = as_array(value, vector)
        width, levels = None, {}
        if entry is not None:
            width, levels = entry.get("width") or len(entry["columns"]), entry.get("levels", {})
        is_column = array.ndim < 2 or (array.shape[1:] == (1,) and array.dtype != FLOAT)
        if is_column and width in (None, 1):
            kind: Kind = "either" if entry is None else "categories" if levels else "numbers"
            return [self._column(table, position, kind, value)]
        single = array.ndim == 1 and table.frame is None and table.place.labels is None
        matrix = array[None] if single else array
        if matrix.ndim != 2 or matrix.shape[1] == 0 or width not in (None, matrix.shape[1]):
            raise SymgdError(
                f"{vector!r} has shape {array.shape}, but needs a row for each sample and "
                + (
                    "a column for each feature."
                    if width is None
                    else f"{width} columns, as fitted."
                )
            )
        if not single:
            self._check_index(vector, value)
        names = (entry or {}).get("columns") or [f"{vector}[{j}]" for j in range(matrix.shape[1])]
        if matrix.dtype == FLOAT and not levels:
            scan = self.scan or getattr(value, "dtype", None) != FLOAT or hasattr(value, "mask")
            return [Piece(names, matrix, single, scan)]
        kinds: list[Kind] = ["categories" if name in levels else "numbers" for name in names]
        return [
            Piece([name], read_column(column, name, table, kind), single)
            for name, column, kind in zip(names, matrix.T, kinds, strict=True)
        ]

    def _common_length(self) -> int:
        if not self.pieces:
            shapes = (np.shape(self.table.column(p)) for p in range(len(self.table.names)))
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

    def _gaps(self, piece: Piece) -> Iterator[tuple[np.ndarray, str]]:
        """Rows with a missing value, a block at a time, and the column of the first of them."""
        if isinstance(piece.values, Categories):
            if len(rows := np.flatnonzero(piece.values.codes < 0)):
                yield rows, piece.names[0]
        elif piece.scan and not surely_finite(piece.values):
            matrix = piece.values if piece.values.ndim == 2 else piece.values[:, None]
            step = max(1, _BLOCK_CELLS // matrix.shape[1])
            for start in range(0, self.rows, step):
                block = matrix[start : start + step]
                for row, column in np.argwhere(np.isinf(block)):
                    raise SymgdError(
                        f"Column {piece.names[column]!r} is infinite at {self.place(start + row)}. "
                        "Correct the value or remove the row."
                    )
                rows, columns = np.nonzero(np.isnan(block))
                if len(rows):
                    yield start + rows, piece.names[columns[0]]

    def _remove_gaps(self, missing: str) -> None:
        keep = None
        for piece in self.pieces:
            for rows, name in self._gaps(piece):
                if missing == "error":
                    raise SymgdError(
                        f"Column {name!r} has a missing value at {self.place(rows[0])}. Fill it "
                        'in, or leave such rows out with missing="drop" (--missing drop).'
                    )
                keep = np.ones(self.rows, dtype=bool) if keep is None else keep
                keep[rows] = False
        if keep is not None:
            self.kept = np.flatnonzero(keep)
            self.rows, self.dropped = len(self.kept), self.rows - len(self.kept)
            for piece in self.pieces:
                piece.values = piece.values[self.kept]

    def text_columns(self) -> Iterator[tuple[str, str, Categories]]:
        for vector, pieces in self.vectors.items():
            for piece in pieces:
                if isinstance(piece.values, Categories):
                    yield vector, piece.names[0], piece.values
