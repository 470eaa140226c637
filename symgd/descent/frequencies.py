"""Starts for the parameters inside a sine or cosine, from the periodogram of the target.

The loss has a local minimum about every cycle across the data, so guesses seldom find the best.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from symgd.descent.objective import Objective
from symgd.descent.rows import Array, Rows, sample

_MOST_ROWS = 4_000_000
_WINDOW = 2**15  # rows in one periodogram
_BINS_A_GAP = 8  # rounding a row to its bin then shifts its phase by at most π/16
_OVERSAMPLING = 8  # frequencies tried across the width of a peak
_MOST_BINS = 2**21
_ZOOM = 4  # by which a window grows while its peak is followed
_SPARE_PEAKS = 2  # beyond one for each frequency, as a trend or a harmonic may come first
_ROUNDING = 1e-9  # relative; a phase that varies less across the rows is constant


class Frequencies:
    """Sets the unknown parameters of each phase in a guess: its frequency, and its offset."""

    def __init__(self, objective: Objective, unknown: Array, guess: Array):
        assert objective.data is not None
        self._model = objective.data.model
        self.peaks: dict[int, list[float]] = {}  # by entry, its likely values, best first
        self.offsets: dict[int, float] = {}  # by entry, the change that turns a phase by one radian
        self._powers: dict[int, float] = {}
        if not self._model.functions.phases:
            return
        rows = sample(objective.data.store, _MOST_ROWS)
        found: dict[int, tuple[Array, float]] = {}
        for phase in range(len(self._phases(rows, guess))):
            for entry in unknown.tolist():
                times, power = self._dependence(rows, phase, entry, guess)
                if not (np.isfinite(times).all() and times.any()):
                    continue
                if np.ptp(times) > _ROUNDING * np.abs(times).max():
                    found.setdefault(entry, (times, power))
                elif math.isclose(power, 1, rel_tol=1e-3):
                    self.offsets[entry] = 1 / float(times[0])
        for entry, (times, power) in found.items():
            limits = np.array([objective.region.lower[entry], objective.region.upper[entry]])
            band = np.sort(np.maximum(limits, 0.0) ** power)
            peaks = _all_peaks(
                times, rows.target.reshape(rows.length, -1), band, len(found) + _SPARE_PEAKS
            )
            if values := [float(np.power(peak, 1 / power)) for peak in peaks]:
                self.peaks[entry], self._powers[entry] = values, power

    def _phases(self, rows: Rows, theta: Array) -> tuple[Array, ...]:
        assert self._model.functions.phases is not None
        return self._model.apply(self._model.functions.phases, rows, theta)

    def _dependence(self, rows: Rows, phase: int, entry: int, guess: Array) -> tuple[Array, float]:
        """t and p, such that the phase is θᵖ·t and terms without this θ: p is −1 for a period."""
        values = []
        for value in (1.0, 2.0, 4.0):
            theta = guess.copy()
            theta[entry] = value
            values.append(np.broadcast_to(self._phases(rows, theta)[phase], rows.length))
        first, second = values[1] - values[0], values[2] - values[1]
        ratio = np.abs(second).max() / np.abs(first).max()
        return first / (ratio - 1), float(np.log2(ratio))

    def plainness(self, theta: Array, is_linear: Array) -> tuple[float, ...]:
        """Sorts equal fits: positive frequencies first, then low ones, then positive amplitudes."""
        if not self.peaks:
            return ()
        entries = list(self.peaks)
        speed = np.sum(np.abs(theta[entries]) ** [self._powers[entry] for entry in entries])
        return sum(theta[entries] < 0), float(f"{speed:.3g}"), sum(theta[is_linear] < 0)

    def tuned(self, guesses: Iterator[Array]) -> Iterator[Array]:
        """The guesses, with each frequency at a different peak and the offsets drawn afresh."""
        random = np.random.default_rng(0)
        most = max(len(self.peaks), *map(len, self.peaks.values()))
        for theta in guesses:
            # Half of the guesses use only the strongest peaks.
            order = random.permutation(most if random.integers(2) else len(self.peaks))
            for (entry, values), rank in zip(self.peaks.items(), order, strict=False):
                theta[entry] = values[rank % len(values)]
            for entry, radian in self.offsets.items():
                theta[entry] = random.uniform(-np.pi, np.pi) * radian
            yield theta


def _all_peaks(times: Array, target: Array, band: Array, count: int) -> list[float]:
    """With many rows, a thinned sample shows the slow cycles, and one stretch the fast ones."""
    if len(times) <= _WINDOW:
        return _peaks(times, target, band, count)
    order, random = np.argsort(times), np.random.default_rng(0)
    times, target = times[order] - times.min(), target[order] - target.mean(axis=0)
    thinned = random.choice(len(times), _WINDOW, replace=False)
    slow = _peaks(times[thinned], target[thinned], band, count)
    if not times[_WINDOW - 1]:
        return slow
    fast, length = _peaks(times[:_WINDOW], target[:_WINDOW], band, count), _WINDOW
    while length < len(times):
        # Each longer stretch narrows the peak, so look for it again within its last width.
        reach, length = np.pi / times[length - 1], min(len(times), length * _ZOOM)
        rows = random.choice(length, _WINDOW // _ZOOM, replace=False)
        for k, peak in enumerate(fast):
            near = peak + np.linspace(-reach, reach, _ZOOM * _OVERSAMPLING + 1)
            spectrum = np.exp(1j * np.outer(near, times[rows])) @ target[rows]
            fast[k] = float(near[np.linalg.norm(spectrum, axis=1).argmax()])
    return slow + fast


def _peaks(times: Array, target: Array, band: Array, count: int) -> list[float]:
    """The strongest angular frequencies up to the sampling limit, each removed before the next."""
    times = times - times.min()
    span = times.max()
    gaps = np.diff(np.unique(times))
    gap = max(np.median(gaps[gaps > _ROUNDING * span]), span * _BINS_A_GAP * 2 / _MOST_BINS)
    width = gap / _BINS_A_GAP
    bins = np.rint(times / width).astype(int)
    size = min(_MOST_BINS, 2 ** math.ceil(math.log2(_OVERSAMPLING * (bins.max() + 1))))
    steps = np.arange(1, size // (2 * _BINS_A_GAP))
    steps = steps[(band[0] <= 2 * np.pi * steps / size / width)]
    steps = steps[(2 * np.pi * steps / size / width <= band[1])]
    if not len(steps):
        return []
    window = np.fft.rfft(np.bincount(bins), size)[2 * steps] / len(times)
    basis, peaks = [np.ones(len(times)), times / span], []
    for _ in range(count):
        columns = np.column_stack(basis)
        residuals = target - columns @ np.linalg.lstsq(columns, target)[0]
        power = np.zeros(len(steps))
        for residual in residuals.T:
            # Lomb and Scargle's power: what a least-squares sinusoid explains at each frequency.
            spectrum = np.fft.rfft(np.bincount(bins, residual), size)[steps]
            explained = np.abs(spectrum) ** 2 - (window.conj() * spectrum**2).real
            power += explained / np.maximum(1 - np.abs(window) ** 2, _ROUNDING)
        peaks.append(float(2 * np.pi * steps[power.argmax()] / size / width))
        basis += [np.sin(peaks[-1] * times), np.cos(peaks[-1] * times)]
    return peaks
