"""What a fit gives back."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from symgd.descent.loop import Reason
from symgd.descent.statistics import Statistics, statistics
from symgd.errors import DivergenceError, SymgdError
from symgd.files import write_atomically
from symgd.fitting import storage
from symgd.fitting.binding import Training, predict
from symgd.fitting.program import Program
from symgd.fitting.run import is_failure
from symgd.fitting.storage import Record
from symgd.language import Specification
from symgd.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from symgd.render.scene import Scene
    from symgd.render.summary import Summary


class Fit:
    """Fitted parameters, how they were reached, and what can be done with them.

    `params` maps each name to a float, or to an array for a vector. `converged` is true only if an
    optimality test passed, and `message` says why the descent ended.
    """

    def __init__(
        self, record: Record, training: Training | None = None, program: Program | None = None
    ):
        self.record, self._training = record, training
        self.history, self.message = record.history, record.message
        self.converged = record.reason is Reason.CONVERGED
        self.loss = float(record.history.loss[-1])
        if program is not None:
            self._program = program

    @cached_property
    def params(self) -> dict[str, Any]:
        return self.history.parameters.unpack(self.history.path[-1])

    @property
    def has_failed(self) -> bool:
        """Whether it ended short of a minimum, other than by the user's epochs or callback."""
        return is_failure(self.record.reason, self.history.settings)

    @property
    def target(self) -> str:
        """The formula's left side, which `predict` returns."""
        return self._program.spec.target_text

    def as_dict(self) -> dict[str, Any]:
        """The results as plain lists and numbers, as `symgd fit --json` prints them."""
        keys = ("params", "stderr", "loss", "converged", "message", "features")
        return {key: storage.plain(getattr(self, key)) for key in keys}

    @property
    def features(self) -> dict[str, list[str]]:
        """For each vector parameter, the column that each of its entries weighs."""
        return {name: list(labels) for name, labels in self.history.parameters.features.items()}

    @property
    def stderr(self) -> dict[str, Any] | None:
        """Like `params`, or None. A parameter that has none gets None, or NaN inside a vector."""
        errors = self._statistics().errors
        if errors is None:
            return None
        by_name = self.history.parameters.unpack(errors).items()
        return {name: None if isinstance(e, float) and math.isnan(e) else e for name, e in by_name}

    def _statistics(self) -> Statistics:
        record, training = self.record, self._training
        if record.statistics is None:
            assert training is not None and isinstance(record.subject, Specification)
            is_likelihood = record.subject.loss.name in ("logistic", "poisson")
            with np.errstate(all="ignore"):
                record.statistics = statistics(
                    training.objective,
                    self.history.path[-1],
                    self.loss,
                    is_likelihood,
                    self.converged,
                )
        return record.statistics

    @cached_property
    def _program(self) -> Program:
        if not isinstance(self.record.subject, Specification):
            raise SymgdError("A plain function makes no predictions. Read .params and .loss.")
        return Program(self.record.subject)

    def predict(self, data: Any, *, missing: str = "error") -> np.ndarray:
        """The left side of the formula, as written, for each row. Columns match by name.

        With `missing="drop"`, a row with a gap gets NaN, so that the rows still line up.
        """
        return predict(self._program, self.record.layout, self.history.path[-1], data, missing)

    def summary(self) -> Summary:
        """Estimates, standard errors, 95% intervals, the loss and R², as text that also renders."""
        from symgd.fitting.views import summary_of

        return summary_of(self.record, self._statistics())

    def plot(self, kind: str | None = None, *, params: Any = None, ax: Any = None) -> Any:
        """A figure of the most useful plots or, given a `kind` or an `ax`, one plot's axes.

        The kinds are "fit", "loss", "residuals", "contour" and "surface". The last two show the
        descent over the loss, for the two parameters in `params`.
        """
        from symgd.render import figures

        return figures.plot(self._scene(params), kind, ax)

    def save_plot(self, path: str | os.PathLike[str], *, params: Any = None) -> None:
        """Saves `plot()` in the suffix's format. A .gif is an animation of the descent."""
        from symgd.render import figures

        scene, format = self._scene(params), Path(path).suffix.lower()[1:]
        content = figures.animation(scene) if format == "gif" else figures.image(scene, format)
        write_atomically(path, content)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Saves one HTML file with the model, its derivation, the results, plots and code."""
        from symgd.fitting.views import report_of

        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise SymgdError(f"A report is a web page. End {path} in .html.")
        write_atomically(path, report_of(self._program.spec, self.summary(), self._scene(None)))

    def _scene(self, params: Any) -> Scene:
        from symgd.fitting.views import scene_of

        return scene_of(self.history, params, self._training)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes versioned JSON that `symgd.load` reads back exactly. The data is not in it."""
        self._statistics()
        storage.save(self.record, path)

    def __reduce__(self) -> tuple[Any, ...]:
        self._statistics()
        return _restored, (storage.encoded(self.record),)

    def __repr__(self) -> str:
        with np.printoptions(precision=6, threshold=12):
            pairs = [
                f"{n}={v:.6g}" if isinstance(v, float) else f"{n}={v}"
                for n, v in self.params.items()
            ]
        shown = ", ".join(pairs[:12]) + ", …" * (len(pairs) > 12)
        return printable(f"Fit({shown}, loss={self.loss:.6g}, converged={self.converged})")

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _restored(document: dict[str, Any]) -> Fit:
    return Fit(storage.decoded(document))


def load(path: str | os.PathLike[str]) -> Fit:
    """The fit that `Fit.save` wrote."""
    return Fit(storage.load(path))


def compare(
    fits: Iterable[Fit | DivergenceError] | Mapping[str, Fit | DivergenceError],
    *,
    params: Any = None,
    axes: Any = None,
) -> Figure:
    """Several descents on one figure: their loss curves, and their paths over the first one's loss.

    A dict gives the labels. A `DivergenceError` stands for the run that raised it.
    """
    from symgd.fitting.views import scene_of
    from symgd.render import figures

    named = fits.items() if isinstance(fits, Mapping) else ((None, fit) for fit in fits)
    scenes = []
    for name, fit in named:
        if not isinstance(fit, Fit | DivergenceError):
            raise SymgdError(f"compare takes fits, not a {type(fit).__name__}.")
        scene = fit._scene(params) if isinstance(fit, Fit) else scene_of(fit.history, params, None)
        scenes.append(scene if name is None else replace(scene, name=str(name)))
    return figures.compare(scenes, axes)
