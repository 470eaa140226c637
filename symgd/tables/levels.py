"""The levels of text columns and the labels of a class target: learned once, then followed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgd.errors import SymgdError
from symgd.tables.cells import fold, label, readings
from symgd.tables.columns import Categories
from symgd.tables.names import MATCHES, Layout
from symgd.tables.reading import Reading
from symgd.tables.table import listing, quoted
from symgd.text import counted

MAX_CLASSES = 1000
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?")
_QUANTITY = re.compile(r"[-+(]?([$€£¥₹]?) ?-?\d[\d., ]*([^\d\s)+-]*[23]?)\)?")


# A column, by the model's name for what it belongs to and by its own.
Key = tuple[str, str]


class Survey(NamedTuple):
    """What one partition of the data says about the levels."""

    counts: dict[Key, Counter[str]]
    orders: dict[Key, list[Any] | None]
    ones: set[Key]  # columns of ones, which absorb a reference level as an intercept does


def survey(reading: Reading) -> Survey:
    found = Survey({}, {}, set())
    for owner, pieces in [
        *reading.vectors.items(),
        *((n, [p]) for n, p in reading.scalars.items()),
    ]:
        for piece in pieces:
            key, values = (owner, piece.names[0]), piece.values
            if isinstance(values, Categories):
                found.counts[key], found.orders[key] = values.counts(), values.order
            elif owner in reading.request.all_levels and len(pieces) > 1 and (values == 1).all():
                found.ones.add(key)
    return found


def learn_layout(reading: Reading, surveys: Sequence[Survey]) -> Layout:
    request, layout = reading.request, Layout()
    counts: dict[Key, Counter[str]] = {}
    for found in surveys:
        for key, some in found.counts.items():
            counts.setdefault(key, Counter()).update(some)
    for vector, source in reading.sources.items():
        names = [name for piece in reading.vectors[vector] for name in piece.names]
        if source.whole and names != source.names:
            layout[vector] = {"width": len(names)}
            continue
        levels, keys = {}, [(vector, name) for name in names]
        for _, name in filter(counts.get, keys):
            orders = [order for found in surveys if (order := found.orders.get((vector, name)))]
            if orders or fold(name) in reading.coded:
                levels[name] = _chosen_levels(counts[vector, name], orders)
            else:
                levels[name] = _text_levels(name, counts[vector, name], alone=source.whole)
        layout[vector] = {"columns": names, "levels": levels}
        has_ones = set(keys).intersection(*(found.ones for found in surveys))
        if levels and vector in request.all_levels and not has_ones:
            layout[vector]["all_levels"] = next(iter(levels))
    for name in request.categorical:
        if not any(fold(name) in map(fold, entry.get("columns", ())) for entry in layout.values()):
            raise SymgdError(
                f"categorical= (--categorical) has {name!r}, which is not a named column of a dot "
                f"term. Check its spelling, or add dot(w, {name}) to the formula."
            )
    if (target := request.classes) is not None:
        names = reading.scalars[target].names
        if len(names) > 1:
            layout[target] = {"classes": _classes(target, [*range(len(names))])}
        elif (target, names[0]) in counts:
            key = target, names[0]
            values = (value for found in surveys for value in found.orders.get(key) or ())
            # Dask turns booleans with gaps into text.
            is_text = any(isinstance(v, str) and v not in ("True", "False") for v in values)
            classes = sorted(counts[key]) if is_text else _sorted_values([*counts[key]])
            layout[target] = {"classes": _classes(target, classes)}
    columns = {name: p.names[0] for name, p in reading.scalars.items() if len(p.names) == 1}
    if matched := {name: column for name, column in columns.items() if name != column}:
        layout[MATCHES] = {"matched": matched}
    return layout


def _value(level: str) -> Any:
    """A level as the boolean or the number that it spells, or else as it is."""
    if level.lower() in ("true", "false"):
        return level.lower() == "true"
    number = next((n for n in readings(level) if n is not None and np.isfinite(n)), None)
    if number is None:
        return level
    return int(level) if level.isdecimal() else int(number) if number.is_integer() else number


def _sorted_values(levels: Sequence[str]) -> list[Any]:
    values = set(map(_value, levels))
    return sorted(levels if any(isinstance(value, str) for value in values) else values)


def _classes(name: str, classes: list[Any]) -> list[Any]:
    fractions = [value for value in classes if isinstance(value, float)]
    if fractions or not 2 <= len(classes) <= MAX_CLASSES:
        problem = f"the fraction {fractions[0]}" if fractions else counted(len(classes), "value")
        raise SymgdError(
            f"{name!r} must hold classes, but has {problem} ({listing(classes, 3)}). Give it from "
            f"2 to {MAX_CLASSES:,} different labels, as text or whole numbers."
        )
    return classes


def _chosen_levels(counts: Counter[str], orders: list[list[Any]]) -> list[str]:
    """The levels of a column that the user marked as categories, reference first."""
    if not orders:
        return [str(value) for value in _sorted_values([*counts])]
    # Partitions that each inferred their own categories have no common order.
    is_agreed = all(order == orders[0] for order in orders)
    order = orders[0] if is_agreed else sorted(set().union(*orders))
    return [level for level in dict.fromkeys(map(label, order)) if counts[level]]


def _text_levels(name: str, counts: Counter[str], alone: bool) -> list[str]:
    """The levels of plain text, unless it is not categories. `alone` is for the g of dot(w, g)."""
    levels, rows = sorted(counts), counts.total()
    units = {match and match.groups() for match in map(_QUANTITY.fullmatch, levels)}
    if not alone and (all(map(_DATE.fullmatch, levels)) or (len(units) == 1 and None not in units)):
        raise SymgdError(
            f"Column {name!r} holds dates, or numbers with a unit, as text: {listing(levels, 3)}. "
            "Write plain numbers, leave it out with features= (--features), or give it a dot "
            "term of its own to use it as categories."
        )
    if len(levels) > max(2, 0.9 * rows) or len(levels) > max(20, 0.5 * rows):
        raise SymgdError(
            f"Column {name!r} looks like an identifier, not a category: it has {len(levels):,} "
            f"different values in {rows:,} rows ({listing(levels, 3)}). Leave it out by naming "
            "the columns to use with features= (--features)."
        )
    spellings: dict[str, str] = {}
    for level in levels:
        other = spellings.setdefault(fold(level).rstrip("."), level)
        # Case can matter in short codes, such as the genotypes AA, Aa and aa.
        if other != level and not (alone and len(level) <= 2):
            raise SymgdError(
                f"Column {name!r} has both {quoted(other)} and {quoted(level)}. Spell them alike "
                "if they are one category, and tell them apart more clearly if they are two."
            )
    return levels


def level_codes(
    name: str, text: Categories, levels: list[Any], place: Callable[[int], str]
) -> np.ndarray:
    """Each row's position in `levels`. A number is the same level as 5, "5" or "5.0"."""
    position = {_value(str(level)): code for code, level in enumerate(levels)}
    position |= {str(level): code for code, level in enumerate(levels)}
    known = [position.get(level, position.get(_value(level), -1)) for level in text.levels]
    codes = np.array(known, dtype=np.intp)[text.codes]
    if (codes < 0).any():
        row = int(codes.argmin())
        raise SymgdError(
            f"Column {name!r} has the level {quoted(text.levels[text.codes[row]])} at "
            f"{place(row)}, which the fit has not seen. Use one of {listing(levels)}."
        )
    return codes
