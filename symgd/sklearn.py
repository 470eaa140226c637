"""A symgd model as a scikit-learn estimator. It needs the `sklearn` extra."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from symgd.errors import SymgdError
from symgd.model import Model
from symgd.tables import fold

_WEIGHT = "sample weight"


class Regressor(RegressorMixin, BaseEstimator):
    """Takes the arguments of `symgd.Model` and `Model.fit`, and keeps the result in `fit_`.

    `y` is the formula's target. The columns of an array `X` are x0, x1, …, and a data frame's have
    their own names. In `dot(w, x)`, x is all the columns that the formula does not name.
    """

    def __init__(
        self,
        formula: Any = "y = dot(w, x) + b",
        *,
        loss: Any = "mse",
        params: Any = None,
        penalty: Any = None,
        constants: Any = None,
        method: str | None = None,
        learning_rate: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        tol: float | None = None,
        start: Any = None,
        shuffle: bool = True,
        seed: int | None = 0,
        features: Any = None,
        fixed: Any = None,
        bounds: Any = None,
    ):
        self.formula = formula
        self.loss = loss
        self.params = params
        self.penalty = penalty
        self.constants = constants
        self.method = method
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.batch_size = batch_size
        self.tol = tol
        self.start = start
        self.shuffle = shuffle
        self.seed = seed
        self.features = features
        self.fixed = fixed
        self.bounds = bounds

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Regressor:
        # The fit works out its errors and plots on demand, so it needs data that nobody changes.
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, copy=True)
        options = self.get_params(deep=False)
        stated = {
            name: options.pop(name)
            for name in ("formula", "loss", "params", "penalty", "constants")
        }
        self.model_ = Model(**stated, weights=None if sample_weight is None else _WEIGHT)
        spec = self.model_.spec
        if not spec.target.is_Symbol:
            # Predictions would be scored against a y in other units.
            raise SymgdError(
                f"The left side is {spec.target_text}, but an estimator predicts y itself. "
                "Write y there, and wrap the estimator in TransformedTargetRegressor."
            )
        data = {**self._named(X), spec.targets[0]: y.copy()}
        if sample_weight is not None:
            data[_WEIGHT] = _checked_weights(sample_weight, len(y))
        if self.features is None:
            options["features"] = {v: [*c] for v, c in data.items() if isinstance(c, dict)} or None
        self.fit_ = self.model_.fit(data, **options)
        self.params_ = self.fit_.params
        self.n_iter_ = len(self.fit_.history.loss) - 1
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.fit_.predict(self._named(validate_data(self, X, dtype=np.float64, reset=False)))

    def _named(self, X: np.ndarray) -> dict[str, Any]:
        spec, names = self.model_.spec, getattr(self, "feature_names_in_", None)
        vectors = [name for name in spec.features if name in spec.vectors]
        if self.features is None and names is None and len(vectors) == len(spec.features) == 1:
            return {vectors[0]: X}
        if len(spec.features) == X.shape[1] == 1 and (names is None or not vectors):
            return {spec.features[0]: X[:, 0]}
        names = [f"x{j}" for j in range(X.shape[1])] if names is None else names
        columns = dict(zip(names, X.T, strict=True))
        reserved = {*spec.params, *spec.constants, *spec.targets, _WEIGHT}
        data: dict[str, Any] = {n: column for n, column in columns.items() if n not in reserved}
        # Inside a vector, a column's name cannot clash with the target's or a parameter's.
        scalars = {*spec.features} - ({"x", "X"} & {*vectors})
        loose = {fold(name) for name in scalars - {*columns}}
        others = {n: c for n, c in columns.items() if n not in scalars and fold(n) not in loose}
        for vector in vectors:
            if self.features is not None and (len(vectors) == 1 or vector in self.features):
                data[vector] = columns
            elif vector in ("x", "X"):
                data[vector] = others
        return data


def _checked_weights(given: Any, rows: int) -> np.ndarray:
    given = np.full(rows, given) if np.isscalar(given) else given
    weights = check_array(
        given, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (rows,) or not weights.any():
        raise SymgdError(f"sample_weight needs one number for each of {rows:,} rows, not all zero.")
    return np.asarray(weights)
