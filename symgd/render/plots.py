"""Single plots, each drawn on axes that it is given."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.ticker import MaxNLocator

from symgd.render.mesh import cell_areas, valley_mesh
from symgd.render.scene import Array, Sample, Scene

_MOST_POINTS = 4000
_GRID = 70
_DATA, _MODEL = "#4c78a8", "#d1495b"
_PATHS = (_MODEL, "#00798c", "#e59500", "#6a4c93", "#3a7d44", "#555555")


def draw_fit(ax: Any, scene: Scene, theta: Array | None = None) -> Any:
    """The data with the fitted curve, or predicted against actual. Returns what depends on θ."""
    sample, theta = _sample(scene), scene.path[-1] if theta is None else theta
    if sample.feature is None:
        points = _scatter(ax, sample.targets, sample.predict(theta))
        ends = [sample.targets.min(), sample.targets.max()]
        ax.plot(ends, ends, color=_MODEL, label="perfect fit")
        name = sample.target_name
        label(ax, f"Predicted against actual{_of(sample)}", f"actual {name}", f"predicted {name}")
        return points
    feature = sample.feature
    _scatter(ax, feature.values, sample.targets).set_label("data")
    grid = np.linspace(feature.values.min(), feature.values.max(), 300)
    (curve,) = ax.plot(grid, feature.curve(theta, grid), color=_MODEL, linewidth=2, label="model")
    label(ax, f"Data and fit{_of(sample)}", feature.name, sample.target_name)
    return curve


def move_fit(artist: Any, scene: Scene, theta: Array) -> None:
    sample = _sample(scene)
    if sample.feature is None:
        artist.set_ydata(sample.predict(theta))
    else:
        artist.set_ydata(sample.feature.curve(theta, artist.get_xdata()))


def draw_residuals(ax: Any, scene: Scene) -> None:
    sample = _sample(scene)
    predicted = sample.predict(scene.path[-1])
    _scatter(ax, predicted, sample.targets - predicted)
    ax.axhline(0, color=_MODEL)
    label(ax, f"Residuals{_of(sample)}", f"predicted {sample.target_name}", "actual − predicted")


def draw_loss(ax: Any, *scenes: Scene) -> None:
    for scene, colour in zip(scenes, _colours(scenes), strict=True):
        steps = _thinned(len(scene.losses))
        marker = "o" if len(steps) < 40 else None
        name = scene.name if len(scenes) > 1 else None
        (line,) = ax.plot(steps, scene.losses[steps], color=colour, marker=marker, markersize=3)
        line.set(label=name, zorder=10 - len(ax.lines) / 10)
    losses = np.concatenate([scene.losses for scene in scenes])
    if losses.min() > 0 and losses.max() > 20 * losses.min():
        ax.set_yscale("log")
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
    paths = [scene.path[_thinned(len(scene.path))][:, shown] for scene in scenes]
    # A run that diverged would leave no room for the others.
    calm = [path[: 3 if _has_grown(s) else None] for path, s in zip(paths, scenes, strict=True)]
    axes = [_span(np.concatenate(calm)[:, k], theta[j], len(shown)) for k, j in enumerate(shown)]

    def height(*position: float) -> float:
        theta[shown] = position
        return first.loss(theta)  # type: ignore[misc]

    names, is_solid = [first.labels[j] for j in shown], ax.name == "3d"
    is_contour = len(shown) == 2 and not is_solid
    depth = (lambda *position: -height(*position)) if first.is_ascent else height
    grids = valley_mesh(depth, *axes) if is_contour else np.meshgrid(*axes)
    heights = np.ma.masked_invalid(np.vectorize(depth if is_contour else height)(*grids))
    if len(shown) == 1:
        ax.plot(axes[0], heights, color=_DATA)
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
            *grids, heights, levels, colors=_DATA, linewidths=0.7, alpha=0.6, linestyles="solid"
        )
    limits = (axes[0][[0, -1]], axes[1][[0, -1]] if len(shown) == 2 else ax.get_ylim())
    lines: list[Any] = []
    for scene, path, colour in zip(scenes, paths, _colours(scenes), strict=True):
        needs_height = is_solid or len(shown) == 1
        points = [*path.T, *([np.vectorize(height)(*path.T)] if needs_height else [])]
        style = {"color": colour, "linewidth": 1.2, "markersize": 3, "zorder": 10 - len(lines) / 10}
        name = scene.name if len(scenes) > 1 else None
        lines += ax.plot(*points, marker="o" if len(path) < 150 else None, label=name, **style)
        is_alone = name is None
        ax.plot(*(p[:1] for p in points), "o", color="black", zorder=11, label="start" * is_alone)
        end = {"color": colour, "markersize": 13, "markeredgecolor": "white", "zorder": 12}
        ax.plot(*(p[-1:] for p in points), "*", label="end" * is_alone, **end)
    ax.set(xlim=limits[0], ylim=limits[1])
    held = " (others at their last values)" * (len(first.labels) > len(shown))
    label(ax, f"Descent{held}", *names, *[first.loss_name] * (is_solid or len(shown) == 1))
    return lines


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


def _colours(scenes: Sequence[Scene]) -> list[str]:
    return [_PATHS[k % len(_PATHS)] for k in range(len(scenes))]


def _sample(scene: Scene) -> Sample:
    assert scene.sample is not None
    return scene.sample


def _of(sample: Sample) -> str:
    drawn = len(sample.targets)
    return f" ({drawn:,} of {sample.total:,} rows)" if drawn < sample.total else ""


def _scatter(ax: Any, x: Array, y: Array) -> Any:
    size, opacity = (5, 0.8) if len(x) < 300 else (2.5, 0.35)
    return ax.plot(x, y, "o", color=_DATA, markersize=size, alpha=opacity, markeredgewidth=0)[0]


def label(ax: Any, title: str, *names: str) -> None:
    """Adds titles and a legend. Users' names stay text, in a font that has their letters."""
    texts = [ax.set_title(title, fontsize=11)]
    for axis, name in zip("xyz", names, strict=False):
        texts.append(getattr(ax, f"set_{axis}label")(name if len(name) < 50 else name[:48] + "…"))
    if ax.get_legend_handles_labels()[0]:
        texts += ax.legend(fontsize=9).get_texts()
    if ax.name != "3d":
        ax.spines[["top", "right"]].set_visible(False)
        ax.locator_params(axis="x", nbins=6)
    for text in texts:
        text.set_parse_math(False)
        letters = frozenset(letter for letter in text.get_text() if not letter.isascii())
        text.set_fontfamily([*rcParams["font.family"], *_fonts_for(letters)])


@cache
def _fonts_for(letters: frozenset[str]) -> tuple[str, ...]:
    def lacking(path: str, wanted: frozenset[str]) -> frozenset[str]:
        font = font_manager.get_font(path)
        return frozenset(letter for letter in wanted if not font.get_char_index(ord(letter)))

    families: tuple[str, ...] = ()
    missing = lacking(font_manager.findfont(font_manager.FontProperties()), letters)
    for font in sorted(
        font_manager.fontManager.ttflist, key=lambda f: ("Sans" not in f.name, f.name)
    ):
        # Matplotlib's own last resort has a placeholder for every letter.
        if (
            missing
            and "Last Resort" not in font.name
            and (left := lacking(font.fname, missing)) != missing
        ):
            families, missing = (*families, font.name), left
    return families
