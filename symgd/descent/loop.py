"""The one descent loop.

A step rule is an iterator. It yields the start, then each new iterate, and attaches a `Stop` to its
last one. The loop counts epochs, keeps the history, calls back, and catches divergence and Ctrl-C.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from symgd.descent.rows import Array

# A loss diverges once it is this many times its start: after a long climb, or after any rise.
_RISING_EPOCHS = 10
_AFTER_A_CLIMB, _AT_ONCE = 10, 1e8


class Reason(Enum):
    CONVERGED = "converged"
    EPOCHS = "ran out of epochs"
    CALLBACK = "stopped by the callback"
    INTERRUPTED = "interrupted"
    DIVERGED = "diverged"
    UNDEFINED = "undefined at the start"
    STALLED = "stalled"
    FLAT = "flat"
    NOISE = "settled into noise"
    SADDLE = "at a saddle or a maximum"
    SINGULAR = "has a singular Hessian"
    RUNS_OFF = "has no finite minimum"
    LIMIT = "levels off towards a limit"
    SATURATED = "saturated"
    COLLAPSED = "has a scale that shrinks to nothing"
    ROUNDING = "lost in rounding"


class Stop(NamedTuple):
    reason: Reason
    entries: Sequence[int] = ()  # the parameters to name: the collinear, flat or growing ones
    is_on_edge: bool = False  # of where the loss is defined


# θ, the loss there, whether an epoch ends here, and why the rule stops, if it does.
Iterate = tuple[Array, float, bool, Stop | None]


class Run(NamedTuple):
    thetas: list[Array]
    losses: list[float]
    epochs: int
    stop: Stop


def descend(
    rule: Iterator[Iterate],
    epochs: int,
    callback: Callable[[int, Array, float], object] | None = None,
    loss_at_zeros: Callable[[], float] = lambda: math.inf,
) -> Run:
    """Runs a rule. A loss that climbs far above both its start and `loss_at_zeros` diverges."""
    theta, loss, _, stop = next(rule)
    thetas, losses = [theta], [loss]
    epoch, rising, previous, ceiling = 0, 0, loss, None
    if not math.isfinite(loss):
        stop = Stop(Reason.UNDEFINED)
    try:
        while stop is None and epoch < epochs:
            theta, loss, ends_epoch, stop = next(rule)
            if not math.isfinite(loss):
                stop = Stop(Reason.DIVERGED)
                break
            thetas.append(theta)
            losses.append(loss)
            if not ends_epoch:
                continue
            epoch += 1
            rising, previous = rising + 1 if loss > previous else 0, loss
            if rising and loss > losses[0] and stop is None:
                ceiling = ceiling or max(abs(losses[0]), loss_at_zeros()) or loss
                if loss > ceiling * (_AFTER_A_CLIMB if rising >= _RISING_EPOCHS else _AT_ONCE):
                    stop = Stop(Reason.DIVERGED)
            if callback is not None and callback(epoch, theta, loss) and stop is None:
                stop = Stop(Reason.CALLBACK)
    except KeyboardInterrupt:
        del thetas[len(losses) :]
        stop = Stop(Reason.INTERRUPTED)
    return Run(thetas, losses, epoch, stop or Stop(Reason.EPOCHS))
