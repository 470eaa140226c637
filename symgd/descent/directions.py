"""Which way to go, given a gradient. How far is decided elsewhere."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from symgd.descent.rows import Array

MOMENTUM = 0.9
_SQUARE_MEMORY = 0.999
_ADAM_EPSILON = 1e-8

Direction = Callable[[Array], Array]


def steepest(gradient: Array) -> Array:
    return gradient


class Momentum:
    """The heavy ball: v := 0.9·v + g."""

    def __init__(self) -> None:
        self.velocity: Any = 0.0

    def __call__(self, gradient: Array) -> Array:
        self.velocity = MOMENTUM * self.velocity + gradient
        return self.velocity  # type: ignore[no-any-return]


class Adam:
    """Kingma and Ba's running means of g and g², with their usual constants."""

    def __init__(self) -> None:
        self.mean: Any = 0.0
        self.square: Any = 0.0
        self.count = 0

    def __call__(self, gradient: Array) -> Array:
        self.count += 1
        self.mean = MOMENTUM * self.mean + (1 - MOMENTUM) * gradient
        self.square = _SQUARE_MEMORY * self.square + (1 - _SQUARE_MEMORY) * gradient**2
        size = np.sqrt(self.square / (1 - _SQUARE_MEMORY**self.count))
        return self.mean / (1 - MOMENTUM**self.count) / (size + _ADAM_EPSILON)  # type: ignore[no-any-return]


def direction_for(method: str) -> Direction:
    return Momentum() if method == "momentum" else Adam() if method == "adam" else steepest
