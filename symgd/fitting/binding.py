"""A model's derived functions on one set of data."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symgd.descent.objective import Data, Objective, Point
from symgd.descent.rows import Array, MemoryStore, PartitionedStore, Rows, Store
from symgd.errors import SymgdError
from symgd.fitting.program import Program
from symgd.language import PlainFunction, Specification
from symgd.tables import Layout, is_partitioned, partitions, select


def _total_weight(rows: Rows) -> tuple[float]:
    assert rows.weights is not None
    return (float(rows.weights.sum()),)


class Bound:
    """The loss and its gradient as functions of one flat vector, in the order of `model.params`.

    They plug into `scipy.optimize`. `labels` names the vector's entries.
    """

    def __init__(
        self,
        program: Program,
        data: Any,
        features: Any = None,
        missing: str = "error",
        fixed: Any = None,
        bounds: Any = None,
    ):
        spec, recipe = program.spec, program.training
        request = program.training_request
        if features is not None:
            request = replace(request, features=features)
        self.program, self.selection, self.dropped = program, None, 0
        store: Store
        if is_partitioned(data):
            import dask

            self.layout, parts = partitions(data, request, missing=missing)
            store = PartitionedStore([dask.delayed(recipe.rows)(part) for part in parts])
            if missing == "drop":
                self.dropped = sum(dask.compute(*(part.dropped for part in parts)))
        else:
            self.selection = select(data, request, missing=missing, scan=False)
            self.layout, self.dropped = self.selection.layout, self.selection.dropped
            store = MemoryStore(recipe.rows(self.selection))
        count = store.reduce(_total_weight)[0] if spec.weights and store.length else store.length
        if not count:
            raise SymgdError("There are no rows to fit, or all their weights are 0.")
        self.parameters, model, nonlinear = program.arranged(self.layout)
        if spec.counts_rows:
            model = model._replace(constants=(*model.constants[:-2], float(count), 0.0))
        penalty, l1 = program.penalty.bind(self.parameters.entries, model.size, model.constants)
        if l1 is not None and (l1 < 0).any():
            raise SymgdError("The penalty rewards large parameters. Make its constant 0 or more.")

        # Partitions are looked through as they are read.
        verify = partial(select, data, request, missing=missing) if self.selection else None
        self.data = Data(model, store, program.factor, spec.loss.is_mean, count, verify)
        region = self.parameters.region(fixed, bounds, l1)
        self.objective = Objective(self.data, penalty, region, model.constants, nonlinear)

    def verify(self) -> None:
        """Looks for missing values now, rather than when a first pass shows signs of them."""
        if self.data.verify is not None:
            self.data.verify()
            self.data.verify = None

    @property
    def labels(self) -> list[str]:
        return self.parameters.labels

    def _evaluate(self, theta: Any) -> Point:
        size = self.parameters.size
        if not (type(theta) is np.ndarray and theta.shape == (size,) and theta.dtype == float):
            theta = self.parameters.pack(theta, "θ")
            for j in np.flatnonzero(np.isnan(theta)):
                raise SymgdError(f"θ has no value for {self.labels[j]}. Give all the parameters.")
        with np.errstate(all="ignore"):
            return self.objective.evaluate(theta)

    def loss(self, theta: Any) -> float:
        return self._evaluate(theta).loss

    def gradient(self, theta: Any) -> Array:
        return self.loss_and_gradient(theta)[1]

    def loss_and_gradient(self, theta: Any) -> tuple[float, Array]:
        theta, loss, gradient = self._evaluate(theta)
        return loss, self.objective.region.with_l1_slope(theta, gradient)

    def update(self, theta: Any, learning_rate: float) -> Array:
        """θ − learning_rate·∇J(θ), as a new array."""
        theta, _, gradient = self._evaluate(theta)
        return theta - learning_rate * self.objective.region.with_l1_slope(theta, gradient)  # type: ignore[no-any-return]

    def undefined_at(self, theta: Array) -> str:
        """Where the first row is whose loss or slope is not finite, if that can be told."""
        if self.selection is None or not isinstance(store := self.data.store, MemoryStore):
            return ""
        self.program.check_data(self.selection)
        model = self.data.model
        values = sum(model.apply(model.functions.loss_and_slopes, store.rows, theta))
        rows = np.flatnonzero(~np.isfinite(values))
        return f" at {self.selection.place(int(rows[0]))}" if len(rows) else ""


class Training(NamedTuple):
    """What a fit keeps of its data, until it is saved or pickled."""

    objective: Objective
    subject: Specification | PlainFunction
    bound: Bound | None = None
    sign: int = 1  # −1 where the objective is minus the user's function


def predict(program: Program, layout: Layout, theta: Array, data: Any, missing: str) -> Array:
    request, model = program.predicting_request, program.arranged(layout)[1]

    def of(selection: Any) -> Array:
        rows = program.predicting.rows(selection)
        with np.errstate(all="ignore"):
            (values,) = model.apply(model.functions.prediction, rows, theta)
            if not math.isfinite(np.sum(values)) and not np.isfinite(values).all():
                place = selection.place(int(np.isfinite(values).argmin()))
                raise SymgdError(f"The formula has no finite value at {place}. Check that row.")
        if selection.kept is None and np.ndim(values):
            return values  # type: ignore[no-any-return]
        every = np.full(selection.rows + selection.dropped, np.nan)
        every[slice(None) if selection.kept is None else selection.kept] = values
        return every

    if is_partitioned(data):
        return np.concatenate(
            [of(p.compute()) for p in partitions(data, request, missing=missing, layout=layout)[1]]
        )
    return of(select(data, request, missing=missing, layout=layout))
