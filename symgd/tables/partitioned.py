"""Dask data frames and arrays: one lazy selection for each partition."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.columns import choose_levels
from symgd.tables.names import Layout, Request, resolve
from symgd.tables.reading import Reading
from symgd.tables.selection import Selection, assemble, check_missing, select
from symgd.tables.table import Places, Table, as_array, as_table, is_pandas


def is_partitioned(data: Any) -> bool:
    """Whether the data is a Dask data frame, or a dict that holds Dask collections."""
    values = data.values() if isinstance(data, Mapping) else (data,)
    return any(type(value) is not np.ndarray and _is_dask(value) for value in values)


def _is_dask(value: Any) -> bool:
    return hasattr(type(value), "to_delayed")


def _is_frame(value: Any) -> bool:
    return hasattr(type(value), "iterrows")


def partitions(
    data: Any, request: Request, *, missing: str = "error", layout: Layout | None = None
) -> tuple[Layout, list[Any]]:
    """One layout, and a `Delayed` for each partition that yields its `Selection`, perhaps empty.

    Nothing is computed here, but for one pass to learn the levels of text columns.
    """
    import dask

    check_missing(missing)
    text: set[str] = set()
    stand_in = _stand_in(data, "", text)
    table = as_table(stand_in)
    if table is None:
        raise SymgdError(
            "The data needs named columns. Pass a Dask data frame or a dict of arrays."
        )
    scalars, sources = resolve(table, request, layout)
    used = {*scalars.values()}
    for source in sources.values():
        used.update(source.positions if source.within is None else [source.within])
    keys = [key for position, key in enumerate(stand_in) if position in used or not used]
    parts = data[keys].to_delayed() if _is_dask(data) else _split({key: data[key] for key in keys})

    if layout is None:
        layout = select(stand_in, request).layout
        if any(text.intersection(entry.get("columns", ())) for entry in layout.values()):
            named = {v: source.names for v, source in sources.items() if not source.whole}
            fixed = replace(request, features=named or None)
            survey = dask.delayed(lambda part, n: _count_levels(_table(part, n), fixed, missing))
            surveys = dask.compute(*(survey(part, n) for n, part in enumerate(parts)))
            for vector, name in dict.fromkeys(key for found in surveys for key in found):
                found = [found[vector, name] for found in surveys if (vector, name) in found]
                layout[vector]["levels"][name] = _merge_levels(name, found, sources[vector].whole)

    def read(part: Any, number: int) -> Selection:
        return assemble(Reading(_table(part, number), request, layout, missing))

    return layout, [dask.delayed(read)(part, number) for number, part in enumerate(parts)]


def _stand_in(value: Any, name: str, text: set[str]) -> Any:
    """One row of numbers with the names and shapes of `value`. Notes in `text` what was not."""
    if isinstance(value, Mapping):
        return {key: _stand_in(entry, str(key), text) for key, entry in value.items()}
    if _is_frame(value):
        return {
            key: _stand_in_column(dtype, (), str(key), text) for key, dtype in value.dtypes.items()
        }
    value = value if hasattr(value, "dtype") else np.asarray(value)
    return _stand_in_column(value.dtype, value.shape[1:] if value.ndim > 1 else (), name, text)


def _stand_in_column(dtype: Any, shape: tuple[int, ...], name: str, text: set[str]) -> np.ndarray:
    if dtype.kind not in "biuf":
        text.add(name)
    return np.full((1, *shape), 0.0 if dtype.kind in "iu" else 0.5)


def _split(data: Mapping[Any, Any]) -> list[Any]:
    """Dicts of the same rows of every entry."""
    import dask.array as da

    counts = {v.npartitions if hasattr(v, "to_dask_array") else None for v in data.values()}
    if len(counts) == 1 and None not in counts:
        blocks = [value.to_delayed() for value in data.values()]
    else:
        arrays: list[Any] = []
        for name, value in data.items():
            if _is_frame(value):
                raise SymgdError(
                    f"{name!r} is a data frame, but the other entries are not partitioned like it. "
                    "Put them all in one Dask data frame."
                )
            if hasattr(value, "to_dask_array"):
                value = value.to_dask_array(lengths=True)
            if _is_dask(value) and np.isnan(value.shape[0]):
                value = value.copy().compute_chunk_sizes()
            arrays.append(value if _is_dask(value) else as_array(value, name))
        if len({array.shape[:1] for array in arrays}) > 1:
            shapes = ", ".join(
                f"{k!r} has shape {a.shape}" for k, a in zip(data, arrays, strict=True)
            )
            raise SymgdError(f"The columns need the same number of rows, but {shapes}.")
        widest = max(arrays, key=lambda array: (_is_dask(array), array.size))
        rows = widest.chunks[0] if _is_dask(widest) else -1
        blocks = []
        for array in arrays:
            chunks = (rows, *array.shape[1:])
            array = array.rechunk(chunks) if _is_dask(array) else da.from_array(array, chunks)
            blocks.append(array.to_delayed().ravel())
    return [dict(zip(data, part, strict=True)) for part in zip(*blocks, strict=True)]


def _table(part: Any, number: int) -> Table:
    table = as_table(part)
    assert table is not None
    wording = "row {row} of {source}" + (" (index {label})" if is_pandas(part, "DataFrame") else "")
    return replace(table, place=Places(wording, table.place.labels, f"partition {number}"))


def _count_levels(table: Table, request: Request, missing: str) -> dict[tuple[str, str], Any]:
    return {
        (vector, name): (text.counts(), text.levels if text.declared else None)
        for vector, name, text in Reading(table, request, None, missing).text_columns()
    }


def _merge_levels(name: str, found: list[Any], alone: bool) -> list[str]:
    total: Counter[str] = Counter()
    for counts, _ in found:
        total.update(counts)
    # Partitions that each inferred their own categories have no common order.
    declared = found[0][1]
    agreed = declared is not None and all(order == declared for _, order in found)
    ordered = {
        level: total[level] for level in (declared if agreed else sorted(total)) if total[level]
    }
    return choose_levels(name, ordered, declared is not None, alone)
