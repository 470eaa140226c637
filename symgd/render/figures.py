"""Whole figures: a fit's plots, a comparison of descents, an animation."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from symgd.errors import SymgdError
from symgd.render import plots
from symgd.render.scene import Scene

_DRAW: dict[str, Callable[..., Any]] = {
    "fit": plots.draw_fit,
    "residuals": plots.draw_residuals,
    "contour": plots.draw_descent,
    "loss": plots.draw_loss,
    "surface": plots.draw_descent,
}
_FRAMES = 50


def _kinds(scene: Scene) -> list[str]:
    """The plots that this scene can make, most useful first."""
    kinds = ["fit", "residuals"] if scene.sample else []
    kinds += ["contour", "loss"] if scene.loss else ["loss"]
    return kinds + ["surface"] * (scene.loss is not None and len(scene.shown) == 2)


class _Figure(Figure):
    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """A notebook is showing this as a value, so pyplot must not show it again."""
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


def _panels(count: int, **options: Any) -> tuple[Figure, list[Any]]:
    rows, columns = (2, 2) if count == 4 else (1, count)
    size = (5.2 * columns, 3.9 * rows)
    figure, axes = plt.subplots(
        rows,
        columns,
        figsize=size,
        layout="constrained",
        squeeze=False,
        FigureClass=_Figure,
        **options,
    )
    figure.get_layout_engine().set(hspace=0.07, wspace=0.05)  # type: ignore[union-attr,call-arg]
    return figure, list(axes.flat)


def plot(scene: Scene, kind: str | None = None, ax: Any = None) -> Any:
    kinds = _kinds(scene)
    if kind is None and ax is None:
        kinds = [kind for kind in kinds if kind != "surface"]
        figure, axes = _panels(len(kinds))
        for kind, ax in zip(kinds, axes, strict=True):
            _DRAW[kind](ax, scene)
        return figure
    kind = kind or kinds[0]
    if kind not in kinds:
        why = " A loaded fit has no data." if kind in _DRAW and scene.loss is None else ""
        raise SymgdError(f"This fit has no {kind!r} plot.{why} Choose from {', '.join(kinds)}.")
    if ax is None:
        _, (ax,) = _panels(1, subplot_kw={"projection": "3d" if kind == "surface" else None})
    if (kind == "surface") != (ax.name == "3d"):
        raise SymgdError('The surface plot, and only that one, needs axes with projection="3d".')
    _DRAW[kind](ax, scene)
    return ax


def compare(scenes: Sequence[Scene], axes: Any = None) -> Figure:
    if not scenes:
        raise SymgdError("There are no fits to compare.")
    has_paths = scenes[0].loss is not None and all(s.labels == scenes[0].labels for s in scenes)
    axes = _panels(1 + has_paths)[1] if axes is None else list(np.ravel(axes))
    plots.draw_loss(axes[-1], *scenes)
    if has_paths and len(axes) > 1:
        plots.draw_descent(axes[0], *scenes)
    return axes[0].figure  # type: ignore[no-any-return]


def image(scene: Scene, format: str) -> bytes:
    """The default figure as the contents of a file."""
    figure, buffer = plot(scene), io.BytesIO()
    try:
        if format not in (formats := figure.canvas.get_supported_filetypes()):
            raise SymgdError(f"Cannot save a plot as '.{format}'. Use one of {', '.join(formats)}.")
        figure.savefig(buffer, format=format, dpi=130)
    finally:
        plt.close(figure)
    return buffer.getvalue()


def animation(scene: Scene) -> bytes:
    """A GIF of the fitted line moving as the parameters descend."""
    if scene.loss is None:
        raise SymgdError("A loaded fit has no data to animate. Animate it before saving.")
    figure, axes = _panels(2 if scene.sample else 1)
    try:
        plots.draw_descent(axes[-1], scene)
        model = plots.draw_fit(axes[0], scene, scene.path[-1]) if scene.sample else None
        (marker,) = axes[-1].plot(
            [], [], "o", color="gold", markeredgecolor="black", markersize=9, zorder=20
        )
        caption, frames = figure.suptitle(" "), []
        figure.canvas.draw()
        figure.set_layout_engine("none")  # so that nothing shifts between frames
        # A descent does most of its moving early.
        for step in np.unique(np.geomspace(1, len(scene.path), _FRAMES).round().astype(int) - 1):
            theta, loss = scene.path[step], scene.losses[step]
            marker.set_data(*np.transpose([[*theta[list(scene.shown)], loss][:2]]))
            if model is not None:
                plots.move_fit(model, scene, theta)
            caption.set_text(f"{'update' if scene.by_update else 'epoch'} {step:,}: {loss:.5g}")
            figure.savefig(still := io.BytesIO(), format="png", dpi=80)
            frames.append(Image.open(still).convert("RGB"))
    finally:
        plt.close(figure)
    film, pauses = io.BytesIO(), [150] * (len(frames) - 1) + [1500]
    frames[0].save(film, "GIF", save_all=True, append_images=frames[1:], duration=pauses, loop=0)
    return film.getvalue()
