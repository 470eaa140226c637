"""Between the user's named parameters and the flat vector that the descent works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from symgd.descent.region import Region
from symgd.errors import SymgdError
from symgd.language.from_sympy import name_of
from symgd.text import listed

Array = np.ndarray


class Parameters:
    """`features` has, for each vector parameter, the label of the column that each entry weighs."""

    def __init__(self, names: Sequence[str], features: Mapping[str, Sequence[str]]):
        self.names, self.features = tuple(names), features
        self.entries: dict[str, slice] = {}
        self.size = 0
        for name in names:
            width = len(features[name]) if name in features else 1
            self.entries[name] = slice(self.size, self.size + width)
            self.size += width

    @cached_property
    def labels(self) -> list[str]:
        """One for each entry: b, w[area], w[0]."""
        labels = []
        for name in self.names:
            if name not in self.features:
                labels.append(name)
            for j, feature in enumerate(self.features.get(name, ())):
                labels.append(f"{name}[{j if feature.endswith(f'[{j}]') else feature}]")
        return labels

    def unpack(self, values: Array) -> dict[str, Any]:
        """By name: numbers or arrays for one θ, and a row for each iterate of a path."""
        scalars = values.tolist() if values.ndim == 1 else values.T
        return {
            name: values[..., entries].copy() if name in self.features else scalars[entries.start]
            for name, entries in self.entries.items()
        }

    def locate(self, key: Any, argument: str) -> slice:
        """The entries of a parameter, or the one entry with a label such as w[area]."""
        name = name_of(key)
        if name in self.entries:
            return self.entries[name]
        if name in self.labels:
            return slice(position := self.labels.index(name), position + 1)
        known = listed(self.labels)
        raise SymgdError(f"{argument} names '{name}', which is not a parameter. They are {known}.")

    def pack(self, given: Any, argument: str, default: float = np.nan) -> Array:
        """A flat vector from a mapping by name, or from a sequence in parameter order."""
        theta = np.empty(self.size)
        theta.fill(default)
        if given is None:
            return theta
        for key, value in given.items() if isinstance(given, Mapping) else [(None, given)]:
            entries = slice(0, self.size) if key is None else self.locate(key, argument)
            width = entries.stop - entries.start
            try:
                numbers = np.asarray(value, dtype=float).ravel()
            except (TypeError, ValueError):
                numbers = np.array([np.nan])
            is_whole = numbers.size == width or (numbers.size == 1 and np.ndim(value) == 0)
            if not is_whole or not (np.isfinite(numbers) | (numbers == default)).all():
                wanted = "a finite number" if width == 1 else f"{width} finite numbers"
                place = argument if key is None else f"{argument} for '{name_of(key)}'"
                raise SymgdError(f"{place} must be {wanted}, not {value!r}.")
            theta[entries] = numbers
        return theta

    def region(self, fixed: Any, bounds: Any, l1: Array | None) -> Region:
        for argument, given in (("fixed", fixed), ("bounds", bounds)):
            if not (given is None or isinstance(given, Mapping)):
                example = "{'b': 0}" if argument == "fixed" else "{'w': (0, None)}"
                raise SymgdError(f"{argument} must be a dict by name, such as {example}.")
        if not fixed and not bounds:
            return Region(self.size, l1=l1)
        lows, highs = {}, {}
        for key, pair in (bounds or {}).items():
            if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
                raise SymgdError(f"bounds for '{name_of(key)}' must be a pair such as (0, None).")
            lows[key] = -np.inf if pair[0] is None else pair[0]
            highs[key] = np.inf if pair[1] is None else pair[1]
        lower, upper = self.pack(lows, "bounds", -np.inf), self.pack(highs, "bounds", np.inf)
        held = self.pack(fixed, "fixed")
        for j in np.flatnonzero((lower > upper) | (held < lower) | (held > upper)):
            fault = (
                "are reversed" if lower[j] > upper[j] else f"exclude its fixed value, {held[j]:g}"
            )
            raise SymgdError(
                f"The bounds ({lower[j]:g}, {upper[j]:g}) of {self.labels[j]} {fault}."
            )
        is_free = np.isnan(held)
        return Region(self.size, np.where(is_free, lower, held), np.where(is_free, upper, held), l1)
