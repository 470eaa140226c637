"""A fitted model's values on new data."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symgd.descent.row_model import RowModel
from symgd.descent.rows import Array, Rows
from symgd.errors import SymgdError
from symgd.fitting.recipe import Recipe
from symgd.tables import Layout, Request, Selection, is_partitioned, partitions, select


def for_each_row(
    function: Callable[[Rows], Array],
    request: Request,
    recipe: Recipe,
    layout: Layout,
    data: Any,
    missing: str,
) -> Array:
    """A function's values on new data, lined up with its rows: a dropped one gets NaN."""

    def of(selection: Selection) -> Array:
        rows = recipe.rows(selection)
        with np.errstate(all="ignore"):
            values = function(rows) if selection.rows else np.zeros(0)
            if not math.isfinite(np.sum(values)) and not np.isfinite(values).all():
                place = selection.place(np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0])
                raise SymgdError(f"The formula has no finite value at {place}. Check that row.")
        if selection.kept is None and values.shape[:1] == (selection.rows,):
            return values
        every = np.full((selection.rows + selection.dropped, *values.shape[1:]), np.nan)
        every[slice(None) if selection.kept is None else selection.kept] = values
        return every

    if not is_partitioned(data):
        return of(select(data, request, missing=missing, layout=layout))
    parts = [of(p.compute()) for p in partitions(data, request, missing=missing, layout=layout)[1]]
    # A partition with no rows to use does not know how many outputs there are.
    shape = max((part.shape[1:] for part in parts), key=len)
    gaps = (p if p.shape[1:] == shape else np.full((len(p), *shape), np.nan) for p in parts)
    return np.concatenate(list(gaps))


def predictions(model: RowModel, theta: Array, rows: Rows) -> Array:
    """One number for each row, or one row of numbers."""
    return np.transpose(model.apply(model.functions.prediction, rows, theta)[0])
