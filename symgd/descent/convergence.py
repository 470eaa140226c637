"""The optimality test of the methods that use only gradients."""

from __future__ import annotations

import numpy as np

from symgd.descent.auto import finish, local_minimum
from symgd.descent.loop import Reason, Stop
from symgd.descent.newton import TOLERANCE
from symgd.descent.objective import EPSILON, Objective, Point
from symgd.descent.settings import Settings


class ConvergenceTest:
    """Says whether a point is optimal, by how far its loss is above the nearest minimum.

    A slow descent changes little from one epoch to the next, so a small change proves nothing.
    The minimum comes from `auto`, which is run only once an epoch has changed the loss very little.
    """

    def __init__(self, objective: Objective, start: Point):
        self.objective, self.start = objective, start
        self._minimum: tuple[Point, Stop] | None = None
        self._is_smooth = not objective.has_kinks and not objective.region.has_l1
        self._calls, self._typical = 0, objective.typical_loss(start)

    def minimum(self, point: Point) -> tuple[Point, Stop]:
        if self._minimum is None or not self.objective.is_convex:
            ending = finish(local_minimum(self.objective, point, TOLERANCE))
            self._minimum = ending or (point, Stop(Reason.STALLED))
        return self._minimum

    def stop_at(self, point: Point, change: float, tolerance: float) -> Stop | None:
        offset = 1e-8 * self._typical  # for a perfect fit, whose loss has no size of its own
        if change > (tolerance**2 + 1e4 * EPSILON) * (abs(point.loss) + offset):
            return None
        self._calls += 1
        is_due = self._minimum is None or self._calls.bit_count() == 1
        known = self.minimum(point) if is_due else self._minimum
        assert known is not None
        if not self._is_near(point, known[0], tolerance, offset):
            return None
        best, stop = known if is_due else self.minimum(point)
        return stop if self._is_near(point, best, tolerance, offset) else None

    def _is_near(self, point: Point, best: Point, tolerance: float, offset: float) -> bool:
        if self.objective.data is None:
            # A plain function may have any offset, so go by its variables.
            reach = np.abs([best.theta, self.start.theta - best.theta]).max()
            return bool(np.abs(point.theta - best.theta).max() <= tolerance * reach)
        gap = point.loss - best.loss
        if self._is_smooth and gap < 1e-12 * (abs(best.loss) + self._typical):
            # The same gap, near a minimum, without the cancellation.
            gap = abs(float(point.gradient @ (point.theta - best.theta))) / 2
        allowed = tolerance**2 * (self.objective.noise_level(best.loss) + offset)
        return gap <= allowed

    def final_stop(self, point: Point, change: float, tolerance: float, settings: Settings) -> Stop:
        """Why the descent ends, now that its epochs are used up."""
        self._calls = 0
        stop = self.stop_at(point, change, tolerance)
        if stop is not None and stop.reason is Reason.CONVERGED:
            return stop
        if not settings.has_fixed_epochs and self.minimum(point)[1].reason is Reason.RUNS_OFF:
            return Stop(Reason.RUNS_OFF)
        return Stop(Reason.EPOCHS)
