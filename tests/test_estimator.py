import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.datasets import load_diabetes, load_iris, make_moons
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from symgd import SymgdError
from symgd.sklearn import Classifier, Regressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [Regressor, Classifier])
def test_scikit_learn_accepts_it(estimator):
    results = check_estimator(estimator(), on_fail=None)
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


def peer(strength):
    return LogisticRegression(C=strength, solver="newton-cg", tol=1e-12)


def test_a_grid_search_agrees_with_logistic_regression():
    x, y = load_iris(return_X_y=True)
    y = np.array(["setosa", "versicolor", "virginica"])[y]
    options = {"cv": 3, "scoring": "neg_log_loss"}
    # A fold has 100 rows, so lam is 1/(200 C).
    grid = {"classifier__constants": [{"lam": 0.005}, {"lam": 1e-4}]}
    found = GridSearchCV(make_pipeline(StandardScaler(), Classifier()), grid, **options).fit(x, y)
    grid = {"logisticregression__C": [1, 50]}
    expected = GridSearchCV(make_pipeline(StandardScaler(), peer(1)), grid, **options).fit(x, y)
    np.testing.assert_allclose(
        found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], 1e-6
    )
    copy = pickle.loads(pickle.dumps(found))
    assert "W[virginica, 2]" in copy.best_estimator_[-1].fit_.summary()
    assert copy.predict(x[:1]) == ["setosa"]


@pytest.mark.parametrize("labels", [["10", "2"], [3, 7], ["", "b"], [False, True], ["no", "yes"]])
@pytest.mark.parametrize("formula", ["y = sigmoid(dot(w, x) + b)", "y = softmax(dot(W, x) + b)"])
def test_probabilities_follow_the_order_of_the_classes(labels, formula):
    x, y = make_moons(noise=0.3, random_state=0)
    y = np.array(labels)[y]
    ours, expected = Classifier(formula, penalty=None).fit(x, y), peer(np.inf).fit(x, y)
    np.testing.assert_allclose(ours.predict_proba(x), expected.predict_proba(x), atol=1e-6)
    assert list(ours.predict(x)) == list(expected.predict(x))


def test_hinge_gives_scores_and_a_network_bends():
    x, y = make_moons(noise=0.1, random_state=0)
    machine = Classifier("y = dot(w, x)", loss="hinge", constants={"lam": 0.005})
    assert not hasattr(machine, "predict_proba")
    expected = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-12, max_iter=10**6).fit(x, y)
    found = machine.fit(x, y).decision_function(x)
    np.testing.assert_allclose(found, expected.decision_function(x), atol=1e-4)
    network = Classifier("a = tanh(dot(W1, x) + b1); y = sigmoid(dot(w2, a) + b2)", sizes={"a": 5})
    assert network.fit(x, y).score(*make_moons(noise=0.1, random_state=1)) > 0.97


@pytest.mark.parametrize("formula", ["y = dot(w, x) + b", "y = dot(w, x) + k*x3 + b"])
def test_sparse_data_stays_sparse(formula):
    random, size = np.random.default_rng(0), 6000
    x = sparse.csc_array((np.ones(3 * size), random.integers(size, size=(2, 3 * size))), [size] * 2)
    y = x @ random.normal(size=size)
    ours = Regressor(formula, loss="sse", penalty="dot(w, w)" + " + k^2" * ("k" in formula))
    tracemalloc.start()
    found = ours.fit(x, y).predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * size**2
    np.testing.assert_allclose(found, Ridge(tol=1e-12).fit(x, y).predict(x), atol=1e-6)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_and_codes_are_categories(frame):
    random = np.random.default_rng(0)
    columns = {"t": random.normal(size=90), "site": np.arange(90) % 3}
    columns["city"] = random.choice(["Oslo", "Rome"], 90).tolist()
    x, y = frame(columns), random.poisson(3, 90)
    options = {"categorical": ["site"], "likelihood": "poisson", "errors": "robust"}
    ours = Regressor("y = exp(dot(w, x) + b)", **options).fit(x, y)
    expected = sm.formula.poisson("y ~ t + C(site) + city", pd.DataFrame(columns | {"y": y}))
    expected = expected.fit(cov_type="HC0", disp=0)
    np.testing.assert_allclose(ours.predict(x[:1]), expected.predict()[:1], 1e-6)
    np.testing.assert_allclose(ours.fit_.stderr["w"], expected.bse.iloc[[4, 1, 2, 3]], 1e-6)
    dummies = pd.get_dummies(pd.DataFrame(columns), drop_first=True)
    found = Classifier().fit(x, y % 3).predict_proba(x)
    expected = peer(1 / (2e-4 * 90)).fit(dummies, y % 3).predict_proba(dummies)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("formula", ["(u, v) = dot(W, x) + b", "y = dot(w, x) + b"])
def test_several_outputs_and_weights_that_repeat_rows(formula):
    x, y = np.hsplit(load_iris().data, 2)
    counts = np.arange(150) % 3
    ours = Regressor(formula).fit(x, y, sample_weight=counts)
    expected = sm.OLS(y[:, 1].repeat(counts), sm.add_constant(x).repeat(counts, axis=0)).fit()
    np.testing.assert_allclose(ours.predict(x)[:, 1], expected.predict(sm.add_constant(x)))
    assert ours.fit_.stderr["b"][1] == pytest.approx(expected.bse[0])


@pytest.mark.parametrize(
    ("estimator", "y", "says"),
    [
        (Regressor("(u, v) = dot(W, x)"), [1, 2, 3], "2 outputs"),
        (Regressor("(u, v) = dot(W, x)"), pd.DataFrame(np.eye(3, 2), columns=[*"vu"]), "order"),
        (Regressor("(log(u), v) = dot(W, x)"), np.ones((3, 2)), "predicts y itself"),
        (Classifier("y = dot(w, x)", loss="mse"), [0, 1, 1], "use Regressor"),
        (Classifier("y = dot(w, x)"), [0, 1, 1], "Put sigmoid"),
        (Classifier("y = sigmoid(dot(w, x))"), [0, 1, 2], "softmax"),
    ],
)
def test_a_formula_that_does_not_suit_y(estimator, y, says):
    with pytest.raises(SymgdError, match=says):
        estimator.fit(np.eye(3), y)


def test_an_array_of_codes_alone():
    ours = Regressor(categorical=["x0"]).fit([[1], [1], [2], [3], [3]], [1, 3, 7, 4, 6])
    np.testing.assert_allclose(ours.predict([[1], [2], [3]]), [2, 7, 5])
