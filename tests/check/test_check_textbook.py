"""Slips in the formulas that every course shares. A note holds ⟦right¦wrong⟧."""

import pytest
from shorthand import claims, right_and_wrong, verdicts

BELL = r"\exp(-\frac{(x - \mu)^2}{2 \sigma^2})"
SLIPS = {
    "a mirrored sigmoid": r"\sigma(z) = \frac{1}{1 + e^{⟦-¦⟧z}}",
    "a pole": r"% The sigmoid is; g(z) = \frac{1}{1 ⟦+¦-⟧ e^{-z}}",
    "a root too many": r"p(x) = \frac{1}{\sqrt{2 \pi \sigma⟦^2¦⟧}} " + BELL,
    "a rising bell": r"p = \frac{1}{\sqrt{2\pi} \sigma} e^{⟦-¦⟧\frac{(y - wx)^2}{2\sigma^2}}",
    "a narrow bell": r"L = \prod_i \frac{1}{\sqrt{2\pi} \sigma} e^{-\frac{r_i^2}{⟦2¦⟧\sigma^2}}",
    "opposite signs": r"J = -\frac1m \sum_i [y_i \log h_i ⟦+¦-⟧ (1 - y_i) \log(1 - h_i)]",
    "a label less one": r"J = -[t \log a + ⟦(1 - t)¦(t - 1)⟧ \log(1 - a)]",
    "no complement": r"J = -y \log p - (1 - y) \log(⟦1 - ¦⟧p)",
    "a complement outside": r"J = -y \log p - (1 - y) ⟦\log(1 - p)¦(1 - \log p)⟧",
    "a cost to maximise": r"cost = ⟦-¦⟧(y \log p + (1 - y) \log(1 - p))",
    "no square": r"MSE = \frac1n \sum_i (y_i - \hat y_i)⟦^2¦⟧",
    "a late bracket": r"J = \sum_i (⟦h(x^{(i)}) - y^{(i)}¦h(x^{(i)} - y^{(i)})⟧)^2",
    "a lost bracket": r"J = \sum_i (h(x^{(i)}⟦)¦⟧ - y^{(i)})^2 \quad (2)",
    "no intercept": r"x_0^{(i)} = ⟦1¦0⟧",
}

HARMLESS = {
    "weights of the other sign": r"% Logistic regression; h(x) = \frac{1}{1 + e^{w x}}",
    "a variance named σ": r"p = \frac{1}{\sqrt{2 \pi \sigma}} \exp(-\frac{(x - \mu)^2}{2 \sigma})",
    "a slash": r"p = \frac{1}{\sqrt{2 \pi} \sigma} e^{-(x - \mu)^2 / 2 \sigma^2}",
    "a wider bell": r"p = \frac{1}{2 \sigma \sqrt{2 \pi}} e^{-(x - 2 \mu)^2 / (8 \sigma^2)}",
    "two dimensions": r"p = \frac{1}{2 \pi \sigma^2} \exp(-\frac{u^2 + v^2}{2 \sigma^2})",
    "a minus for the first term": r"J = -\sum_i y_i \log h_i - (1 - y_i) \log(1 - h_i)",
    "a minus for both": r"J = -\sum_i y_i \log h_i + (1 - y_i) \log(1 - h_i)",
    "a likelihood": r"L = y \log p + (1 - y) \log(1 - p)",
    "a convolution": r"g(x) = \sum_y f(x - y) h(y)",
    "a density's slope": r"D[p|\mu] = \frac{1}{\sqrt{2 \pi} \sigma^3} (x - \mu) " + BELL,
    "a half-normal": r"p(x) = \frac{2}{\sqrt{2 \pi} \sigma} " + BELL,
    "a loss of the residual": r"f(r) = r^2; J = \sum_i f(a_i - y_i); D[J|a_i] = 2 (a_i - y_i)",
    "a log-loss in the score": r"loss = y \log(1 + e^{-z}) + (1 - y) \log(1 + e^z)",
    "a starting point": r"x_0 = 0",
}


@pytest.mark.parametrize("note", SLIPS.values(), ids=SLIPS)
def test_a_slip_is_mended_to_a_formula_that_passes(note):
    right, wrong = right_and_wrong(note)
    assert verdicts(right) == ""
    (claim,) = claims(wrong)
    assert claim.verdict == "wrong"
    assert verdicts(wrong.partition("=")[0] + "= " + claim.correction) == ""


@pytest.mark.parametrize("note", HARMLESS.values(), ids=HARMLESS)
def test_a_look_alike_is_not_accused(note):
    assert "wrong" not in verdicts(note)


def test_later_lines_use_the_mended_formula():
    note = r"\sigma(z) = \frac{1}{1 + e^z}; \sigma'(z) = \sigma(z) (1 - \sigma(z))"
    assert verdicts(note) == "wrong correct"
