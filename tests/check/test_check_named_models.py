"""Pages that name their model in words, and never write it."""

import pytest
from shorthand import right_and_wrong, verdicts

SQUARES = r"J = \frac1{2m} \sum_{i=1}^m (h_\theta(x^{(i)}) - y^{(i)})^2;"
RESIDUALS = r"\frac1m \sum_{i=1}^m (h_\theta(x^{(i)}) - y^{(i)})"
LOG_LOSS = r"J(w, b) = -\sum_i [y_i \log \hat y_i + (1 - y_i) \log(1 - \hat y_i)];"
NOTES = {
    "any feature": ("Linear regression", SQUARES + rf"D[J|\theta_j] = ⟦¦2⟧{RESIDUALS} x_j^{{(i)}}"),
    "a line": ("Linear regression", SQUARES + rf"D[J|\theta_0] = ⟦¦-⟧{RESIDUALS}"),
    "logistic": ("Logistic regression", LOG_LOSS + r"D[J|b] = ⟦¦-⟧\sum_i (\hat y_i - y_i)"),
    "an update": (
        "Linear regression",
        rf"\theta := \theta ⟦-¦+⟧ \alpha {RESIDUALS} x^{{(i)}}",
    ),
    "a closed form": ("The normal equation", r"\hat\beta = ⟦¦-⟧(X^T X)^{-1} X^T y"),
    "an intercept": ("Least squares", r"\hat\beta_0 = \bar y ⟦-¦+⟧ \hat\beta_1 \bar x"),
}


@pytest.mark.parametrize(("name", "note"), NOTES.values(), ids=NOTES)
def test_only_a_named_model_is_assumed(name, note):
    versions = right_and_wrong(note)
    assert [verdicts(f"% {name}; {version}") for version in versions] == ["correct", "wrong"]
    assert [verdicts(version) for version in versions] == ["unchecked"] * 2


@pytest.mark.parametrize(
    "note",
    [
        r"J = \|Xw - y\|^2 + \lambda \|w\|^2; w = (X^T X)^{-1} X^T y",
        rf"h_\theta(x) = e^{{\theta x}}; {SQUARES} D[J|\theta] = {RESIDUALS} x^{{(i)}}",
        rf"D[J|\theta_j] = {RESIDUALS} x_j^{{(i)}}",  # its constant is anyone's guess
    ],
)
def test_a_name_overrules_no_formula(note):
    assert "correct" not in verdicts(f"% Linear regression by least squares; {note}")


@pytest.mark.parametrize(
    "note",
    [
        r"% Weighted least squares gives; \hat\beta = (X^T X)^{-1} X^T y",
        r"% Linear regression; \hat\beta_0 = \bar y - \hat\beta_1 \bar x_1 - \hat\beta_2 \bar x_2",
        r"% Logistic regression; J(w, b) = -\sum_k y_k \log \hat y_k; D[J|b_k] = \hat y_k - y_k",
    ],
)
def test_a_relative_of_the_model_is_not_assumed(note):
    assert verdicts(note) == "unchecked"
