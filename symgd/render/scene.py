"""What the plots need to know of a fit: arrays, names, and a few functions of θ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Array = np.ndarray


@dataclass(frozen=True)
class Feature:
    """The only feature of a model, against which its curve can be drawn."""

    name: str
    values: Array
    curve: Callable[[Array, Array], Array]  # predictions from θ, at these values of the feature


@dataclass(frozen=True)
class Sample:
    """The rows to draw: all of them, or a random few thousand."""

    target_name: str
    targets: Array
    predict: Callable[[Array], Array]
    total: int
    feature: Feature | None


@dataclass(frozen=True)
class Scene:
    name: str  # for a legend
    labels: Sequence[str]  # of the entries of θ
    shown: tuple[int, ...]  # the one or two entries to draw the descent in
    path: Array
    losses: Array
    by_update: bool
    loss_name: str = "loss"
    loss: Callable[[Array], float] | None = None  # None, like `sample`, once the data is gone
    sample: Sample | None = None
    is_ascent: bool = False
