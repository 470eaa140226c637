"""A column's cells, read as numbers or as categories."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.cells import NUMBER_GAPS, decimal_mark, is_ambiguous, is_number, label, readings
from symgd.tables.table import Table, as_array, from_arrow, is_arrow, quoted

# A feature is categories if it is text or has a categorical type, and a target only if it is text.
# Codes are categories that may be written as numbers, and labels are a target's codes.
Kind = Literal["numbers", "categories", "codes", "labels", "feature", "target"]
_ALWAYS_CATEGORIES = ("categories", "codes", "labels")


@dataclass
class Categories:
    codes: np.ndarray  # positions in `levels`, with -1 for a gap
    levels: list[str]
    order: list[Any] | None  # the values of a column with a categorical type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __getitem__(self, rows: Any) -> Categories:
        return Categories(self.codes[rows], self.levels, self.order)

    def counts(self) -> Counter[str]:
        counts = np.bincount(self.codes.ravel(), minlength=len(self.levels)).tolist()
        return +Counter(dict(zip(self.levels, counts, strict=True)))


def read_column(value: Any, name: str, table: Table, kind: Kind) -> np.ndarray | Categories:
    """One column, or a single value with no dimension. Gaps among numbers become NaN."""
    if hasattr(getattr(value, "dtype", None), "pyarrow_dtype"):
        value = value.array.__arrow_array__()
    order = _declared_order(value, name in table.categorical)
    is_categories = kind in _ALWAYS_CATEGORIES or (kind == "feature" and order is not None)
    if not is_categories and is_arrow(value) and (plain := _cast(value, table)) is not None:
        return plain
    array = as_array(value, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim > 1:
        raise SymgdError(
            f"{name!r} must be one column, but has shape {array.shape}. For several features, "
            f"write dot(w, {name}) in the formula. For several outputs, give "
            f"sizes={{{name!r}: {array.shape[-1]}}} (--size)."
        )
    if array.dtype.kind in "biuf" and not is_categories:
        return array.astype(np.float64, copy=False)

    cells = array.ravel().tolist()
    try:
        distinct = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:
        raise SymgdError(f"The cells of {name!r} hold lists. Pass a 2-D array instead.") from None
    codes = np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells)).reshape(array.shape)
    numbers = None if is_categories else _as_numbers([*distinct], codes.ravel(), name, table, kind)
    if numbers is not None:
        return np.asarray(numbers[codes])
    texts, gaps = [label(cell) for cell in distinct], table.gaps
    if kind in ("codes", "labels") and (None, None) not in map(readings, distinct):
        gaps = NUMBER_GAPS
    position = {text: code for code, text in enumerate(sorted(set(texts) - gaps))}
    if order == [] or (order is None and kind == "labels" and _is_typed_text(distinct, table)):
        order = sorted((cell for cell in distinct if label(cell) in position), key=_by_type)
    recoded = np.array([position.get(text, -1) for text in texts], dtype=np.intp)
    return Categories(np.asarray(recoded[codes]), [*position], order)


def _by_type(cell: Any) -> tuple[bool, Any]:
    return isinstance(cell, str), cell


def _is_typed_text(cells: Iterable[Any], table: Table) -> bool:
    """Whether "01" was given as text. In a text file or a sheet, it could as well be a number."""
    return table.unabridged is None and any(isinstance(cell, str) for cell in cells)


def _declared_order(value: Any, was_pandas: bool) -> list[Any] | None:
    """The values of a categorical type, or [] if it gives them no order. None for other types."""
    kind = type(getattr(value, "dtype", None)).__name__
    if kind in ("CategoricalDtype", "Enum"):
        return list(value.dtype.categories)
    if is_arrow(value) and hasattr(value.type, "index_type"):
        # Other writers list the values as they happen to meet them.
        return value.unique().dictionary.to_pylist() if was_pandas or value.type.ordered else []
    return [] if was_pandas or kind == "Categorical" else None


def _cast(text: Any, table: Table) -> np.ndarray | None:
    """A shortcut for Arrow text that spells plain numbers. It gives what `_as_numbers` would."""
    if text.type != "string" or text.null_count or not hasattr(text, "chunks"):
        return None
    import pyarrow as pa
    import pyarrow.compute as pc

    top = [readings(cell) for cell in text[:20].to_pylist()]
    mark = table.decimal or decimal_mark(top) or table.assumed.get(".")
    if not any(map(is_number, top)) or (
        mark != "." and pc.any(pc.match_substring(text, ".")).as_py()
    ):
        return None
    text = pc.replace_substring(text, ",", ".") if mark == "," else text
    for is_padded in (False, True):
        if is_padded:
            text = pc.utf8_trim_whitespace(text)
            text = pc.if_else(pc.is_in(text, pa.array(NUMBER_GAPS)), "nan", text)
        with suppress(pa.ArrowInvalid):
            return from_arrow(text.cast("double"))
    return None


def _as_numbers(
    distinct: list[Any], codes: np.ndarray, name: str, table: Table, kind: Kind
) -> np.ndarray | None:
    """The value of each distinct cell, or None for a column of text where text is allowed."""
    both = [readings(cell) for cell in distinct]
    counts = np.bincount(codes, minlength=len(distinct))
    words = counts[[reading == (None, None) for reading in both]].sum()
    numbers = counts[[is_number(reading) for reading in both]].sum()
    mostly_text = words > numbers if numbers else not table.gaps.issuperset(map(label, distinct))
    if mostly_text and kind != "numbers":
        return None

    def cell_at(code: int) -> str:
        row = int(np.argmax(codes == code))
        return f"Column {name!r} has {quoted(distinct[code])} at {table.place(row)}"

    mark = table.decimal or decimal_mark(both)
    for code, reading in enumerate(both if mark is None else ()):
        if is_ambiguous(reading):
            assumed = table.assumed.get("." if "." in label(distinct[code]) else ",")
            if assumed is None or mark not in (None, assumed):
                raise SymgdError(
                    f"{cell_at(code)}, which is ambiguous: {reading[0]:g} with a decimal point, "
                    f"{reading[1]:g} with a decimal comma. Say which with --decimal . or "
                    '--decimal , (in Python, symgd.read_table(path, decimal=",")).'
                )
            mark = assumed
    values = [reading[mark == ","] for reading in both]
    if None not in values:
        return np.array(values, dtype=np.float64)
    code = values.index(None)
    if is_number(both[code]):
        fix = f"The decimal mark of this column is {mark!r}: write every number that way."
    elif mostly_text:
        fix = (
            "Write plain numbers, without units. To predict classes, use the logistic or "
            "cross_entropy loss. To use a text column as a feature with categories, put it in "
            "dot(w, column)."
        )
    elif code == 0:
        fix = "Correct the cell, or delete the row if it holds units or a second header."
    else:
        fix = "Correct the cell, or empty it if the value is missing."
    raise SymgdError(f"{cell_at(code)}, which is not a number. {fix}")
