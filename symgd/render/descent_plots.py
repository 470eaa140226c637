"""Plots of a descent: its loss, and its path."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from symgd.render.mesh import cell_areas, valley_mesh
from symgd.render.scene import Array, Scene
from symgd.render.style import DATA, colour, label

_MOST_POINTS = 4000
_GRID = 70
_STILL = 1e-6  # a relative change in the loss that is not worth zooming in on


def draw_loss(ax: Any, *scenes: Scene) -> None:
    for k, scene in enumerate(scenes):
        steps = _thinned(len(scene.losses))
        marker = "o" if len(steps) < 40 else None
        name = scene.name if len(scenes) > 1 else None
        (line,) = ax.plot(steps, scene.losses[steps], color=colour(k), marker=marker, markersize=3)
        line.set(label=name, zorder=10 - len(ax.lines) / 10)
    losses = np.concatenate([scene.losses for scene in scenes])
    if losses.min() > 0 and losses.max() > 20 * losses.min():
        ax.set_yscale("log")
    elif _is_still(losses) and losses[-1]:
        ax.set_ylim(losses[-1] + 0.05 * abs(losses[-1]) * np.array([-1, 1]))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    unit = "update" if any(scene.by_update for scene in scenes) else "epoch"
    name = scenes[0].loss_name
    label(ax, f"{'Loss' if name == 'loss' else 'Value'} by {unit}", unit, name)


def draw_descent(ax: Any, *scenes: Scene) -> list[Any]:
    """Paths over the first scene's loss: on its curve, contours or, with 3-D axes, surface.

    The parameters that are not shown are held at their last values. Returns the paths' lines.
    """
    first = scenes[0]
    assert first.loss is not None
    shown, theta = list(first.shown), first.path[-1].copy()
    paths = [scene.path[:, shown][_thinned(len(scene.path))] for scene in scenes]
    # A run that diverged would leave no room for the others.
    calm = [path[: 3 if _has_grown(s) else None] for path, s in zip(paths, scenes, strict=True)]
    visited = np.concatenate(calm)
    if _is_still(np.concatenate([scene.losses for scene in scenes])):
        visited = theta[None, shown]
    axes = [_span(visited[:, k], theta[j], len(shown)) for k, j in enumerate(shown)]

    def height(*position: float) -> float:
        theta[shown] = position
        return first.loss(theta)  # type: ignore[misc]

    names, is_solid = [first.labels[j] for j in shown], ax.name == "3d"
    is_contour = len(shown) == 2 and not is_solid
    depth = (lambda *position: -height(*position)) if first.is_ascent else height
    grids = valley_mesh(depth, *axes) if is_contour else np.meshgrid(*axes)
    heights = np.ma.masked_invalid(np.vectorize(depth if is_contour else height)(*grids))
    if len(shown) == 1:
        ax.plot(axes[0], heights, color=DATA)
    elif is_solid:
        ax.plot_surface(*grids, heights, cmap="Blues_r", alpha=0.6, linewidth=0)
        ax.set_box_aspect(None, zoom=0.88)
        ax.locator_params(nbins=5)
    elif heights.count() and heights.max() > heights.min():
        # The root of a bowl is a cone, which straight lines between grid points follow well.
        heights = np.ma.sqrt(heights - heights.min())
        areas = cell_areas(*grids)[~np.ma.getmaskarray(heights)]
        shares = np.linspace(0.08, 0.98, 13) ** 2  # of the picture that each contour encloses
        levels = np.unique(
            np.quantile(heights.compressed(), shares, weights=areas, method="inverted_cdf")
        )
        ax.contour(
            *grids, heights, levels, colors=DATA, linewidths=0.7, alpha=0.6, linestyles="solid"
        )
    limits = (axes[0][[0, -1]], axes[1][[0, -1]] if len(shown) == 2 else ax.get_ylim())
    lines: list[Any] = []
    for k, (scene, path) in enumerate(zip(scenes, paths, strict=True)):
        needs_height = is_solid or len(shown) == 1
        points = [*path.T, *([np.vectorize(height)(*path.T)] if needs_height else [])]
        style = {
            "color": colour(k),
            "linewidth": 1.2,
            "markersize": 3,
            "zorder": 10 - len(lines) / 10,
        }
        name = scene.name if len(scenes) > 1 else None
        lines += ax.plot(*points, marker="o" if len(path) < 150 else None, label=name, **style)
        is_alone = name is None
        ax.plot(*(p[:1] for p in points), "o", color="black", zorder=11, label="start" * is_alone)
        end = {"color": colour(k), "markersize": 13, "markeredgecolor": "white", "zorder": 12}
        ax.plot(*(p[-1:] for p in points), "*", label="end" * is_alone, **end)
    ax.set(xlim=limits[0], ylim=limits[1])
    held = " (others at their last values)" * (len(first.labels) > len(shown))
    label(ax, f"Descent{held}", *names, *[first.loss_name] * (is_solid or len(shown) == 1))
    return lines


def _is_still(losses: Array) -> bool:
    """As when the search for a start has already found the minimum."""
    return bool(np.ptp(losses) <= _STILL * abs(losses[-1]))


def _has_grown(scene: Scene) -> bool:
    return bool(abs(scene.losses[-1]) > 10 * abs(scene.losses[0]) and scene.losses[-1] > 0)


def _span(values: Array, end: float, dimensions: int) -> Array:
    """The path's range, and enough beyond its end to show the far side of the valley."""
    reach = np.ptp(values) or abs(end) or 1.0
    low, high = min(values.min(), end - 0.6 * reach), max(values.max(), end + 0.6 * reach)
    return np.linspace(low - 0.1 * reach, high + 0.1 * reach, _GRID if dimensions == 2 else 300)


def _thinned(count: int) -> Array:
    """Evenly spaced positions, and the first few, where a descent moves fastest."""
    spaced = np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int)
    return np.union1d(spaced, np.arange(min(count, 200)))
