import pickle

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from symgd.sklearn import Regressor


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_accepts_it():
    results = check_estimator(Regressor(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert len(results) > 40


def test_a_grid_search_agrees_with_ridge():
    x, y = load_diabetes(return_X_y=True, scaled=False)
    ours = make_pipeline(StandardScaler(), Regressor(loss="sse", penalty="lam*dot(w, w)"))
    found = GridSearchCV(ours, {"regressor__constants": [{"lam": 1}, {"lam": 300}]}).fit(x, y)
    expected = GridSearchCV(
        make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 300]}
    ).fit(x, y)
    np.testing.assert_allclose(
        found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"]
    )


def test_columns_by_name_or_position():
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    expected = LinearRegression().fit(x[["bmi"]], y).predict(x[["bmi"]])
    assert Regressor().fit(x, y).fit_.features["w"] == list(x.columns)
    np.testing.assert_allclose(Regressor("y = w*bmi + b").fit(x, y).predict(x), expected)
    np.testing.assert_allclose(
        Regressor("y = w*x2 + b").fit(x.values, y).predict(x.values), expected
    )


@pytest.mark.parametrize("names", ["xyz", "abc", ["w", "id", "Y"]])
@pytest.mark.parametrize("is_listed", [False, True])
def test_columns_may_have_any_names(names, is_listed):
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    x = x.iloc[:, :3].set_axis([*names], axis=1)
    ours = Regressor(features=[*names] if is_listed else None).fit(x, y)
    assert ours.fit_.features["w"] == [*names]
    np.testing.assert_allclose(ours.predict(x), LinearRegression().fit(x, y).predict(x))


def test_the_vector_is_what_the_formula_does_not_name():
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    x = x.iloc[:, :3].set_axis(["y", "b", "BMI"], axis=1)
    ours = Regressor("y = dot(w, x) + k*bmi + b").fit(x, y)
    assert ours.params_["k"] == pytest.approx(LinearRegression().fit(x, y).coef_[2])


def test_it_keeps_its_errors_when_the_data_changes():
    x, y = load_diabetes(return_X_y=True, scaled=False)
    expected, ours = Regressor().fit(x, y).fit_.stderr["w"], Regressor().fit(x, y)
    StandardScaler(copy=False).fit_transform(x)
    y *= 2
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).fit_.stderr["w"], expected)
