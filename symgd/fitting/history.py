"""The path that a descent took."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from symgd.descent.settings import Settings
from symgd.fitting.parameters import Parameters


class History:
    """The start, then one entry an epoch, or an update with `record="update"`."""

    def __init__(
        self, parameters: Parameters, path: np.ndarray, loss: np.ndarray, settings: Settings
    ):
        self.parameters, self.settings = parameters, settings
        self.path = path  # one flat parameter vector a row
        self.loss = loss

    @cached_property
    def params(self) -> dict[str, np.ndarray]:
        return self.parameters.unpack(self.path)

    def __repr__(self) -> str:
        return f"<History of {len(self.loss):,} points: loss {self.loss[0]:g} to {self.loss[-1]:g}>"
