"""What symgd raises and warns."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from typing import Any


class SymgdError(ValueError):
    """A refusal. The message names the cause, the place and the fix."""


class DivergenceError(SymgdError):
    """The descent ran away.

    `history` holds the iterates up to that point. `max_learning_rate` is the largest stable
    rate, or None where it cannot be computed.
    """

    def __init__(self, message: str, history: Any = None, max_learning_rate: float | None = None):
        super().__init__(message)
        self.history = history
        self.max_learning_rate = max_learning_rate


class SymgdWarning(UserWarning):
    """A result that needs a second look, such as a fit that stopped short."""


def refuse_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in given if name not in known):
        close = "".join(f" Did you mean {n}?" for n in difflib.get_close_matches(name, known, 1))
        raise SymgdError(f"There is no option '{name}'.{close} Choose from {', '.join(known)}.")
