"""A fit, put in the terms that the plots and the report take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from symgd.descent.rows import Array, MemoryStore, Rows, sample
from symgd.errors import SymgdError
from symgd.fitting.binding import Bound, Training
from symgd.fitting.history import History
from symgd.language import Specification
from symgd.language.specification import read_names
from symgd.render.scene import Feature, Sample, Scene
from symgd.render.summary import Summary
from symgd.tables import Selection, labels

_DRAWN_ROWS = 3000


def scene_of(history: History, params: Any, training: Training | None) -> Scene:
    parameters, settings = history.parameters, history.settings
    entries = range(parameters.size)
    if params is None:
        moving = [j for j in entries if np.ptp(history.path[:, j]) > 0]
        shown = list(dict.fromkeys([*moving, *entries]))[:2]
    else:
        shown = [
            j
            for name in read_names(params) or ()
            for j in entries[parameters.locate(name, "params")]
        ]
        if not 0 < len(set(shown)) == len(shown) <= 2:
            raise SymgdError(f"params must pick one or two numbers, as in {parameters.labels[:2]}.")
    name = settings.method + (
        f", rate {settings.learning_rate:g}" if settings.learning_rate else ""
    )
    scene = Scene(
        name, parameters.labels, tuple(shown), history.path, history.loss, settings.records_updates
    )
    if training is None:
        return scene
    scene = replace(
        scene, loss=_quick_loss(training, history.path[-1]), is_ascent=training.sign < 0
    )
    if training.bound is None:
        return replace(scene, loss_name=training.subject.name)  # type: ignore[union-attr]
    return replace(scene, sample=_sample_of(training.bound))


def _quick_loss(training: Training, end: Array) -> Callable[[Array], float]:
    """The loss from a sample of rows, tilted to agree with the true one where the descent ended."""
    full = quick = training.objective
    if full.data and full.data.store.length > _DRAWN_ROWS:
        quick = full.sampled(_DRAWN_ROWS)
    with np.errstate(all="ignore"):
        exact, rough = full.evaluate(end), quick.evaluate(end)
    tilt = np.nan_to_num(exact.gradient - rough.gradient)

    def loss(theta: Array) -> float:
        with np.errstate(all="ignore"):
            value = quick.evaluate(theta).loss + exact.loss - rough.loss + tilt @ (theta - end)
        return training.sign * float(value)

    return loss


def _sample_of(bound: Bound) -> Sample:
    spec, model, store = bound.compiled.spec, bound.data.model, bound.data.store

    def predicted(theta: Array, rows: Rows) -> Array:
        with np.errstate(all="ignore"):
            return np.broadcast_to(
                model.apply(model.functions.prediction, rows, theta)[0], rows.length
            )

    feature, selection = None, bound.selection
    if selection is None or not isinstance(store, MemoryStore):
        rows = sample(store, _DRAWN_ROWS)
    else:
        chosen = np.random.default_rng(0).choice(
            store.length, min(store.length, _DRAWN_ROWS), replace=False
        )
        rows = store.rows.take(chosen)
        if (only := _only_feature(spec, selection)) is not None:

            def curve(theta: Array, grid: Array) -> Array:
                name = spec.features[0]
                matrices = {name: grid[:, None]} if name in spec.vectors else {}
                along = Selection({name: grid}, matrices, bound.layout, len(grid))
                return predicted(theta, bound.compiled.predicting.rows(along, checks=False))

            feature = Feature(only[0], only[1][chosen], curve)
    return Sample(
        spec.target_text, rows.columns[-1], lambda t: predicted(t, rows), store.length, feature
    )


def _only_feature(spec: Specification, selection: Selection) -> tuple[str, Array] | None:
    if len(spec.features) != 1:
        return None
    (name,) = spec.features
    if name in selection.columns:
        return name, selection.columns[name]
    columns = labels(selection.layout, name)
    return (columns[0], selection.matrices[name][:, 0]) if len(columns) == 1 else None


def report_of(spec: Specification, summary: Summary, scene: Scene) -> str:
    from symgd.codegen.standalone import module_source
    from symgd.render.derivation import derive_model
    from symgd.render.figures import image
    from symgd.render.report import page

    derivation = derive_model(spec, "index", None, "superscript")
    return page(spec.formula, derivation, summary, image(scene, "png"), module_source(spec))
