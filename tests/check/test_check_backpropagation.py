"""The equations of backpropagation for any layer, each derived by hand, and their usual slips."""

import pytest
from shorthand import claims, verdicts

FORWARD = r"z^l = w^l a^{l-1} + b^l; a^l = S(z^l);"
NETWORKS = {
    "any loss": FORWARD + r"\delta_j^l = D[C|z_j^l];",
    "by entries": r"z_j^l = \sum_k w_{jk}^l a_k^{l-1} + b_j^l; a_j^l = S(z_j^l);"
    r"\delta_j^l = D[C|z_j^l];",
    "only rules for δ": FORWARD + r"C = \frac12 \|a^L - y\|^2; \delta^L = (a^L - y) \odot S'(z^L);",
}
EQUATIONS = {
    r"\delta^l = ((w^{l+1})^T \delta^{l+1}) \odot S'(z^l)": [
        r"\delta^l = (w^{l+1} \delta^{l+1}) \odot S'(z^l)",
        r"\delta^l = ((w^l)^T \delta^{l+1}) \odot S'(z^l)",
        r"\delta^l = ((w^{l+1})^T \delta^{l+1}) \odot S'(z^{l+1})",
    ],
    r"\delta_j^l = \sum_k w_{kj}^{l+1} \delta_k^{l+1} S'(z_j^l)": [
        r"\delta_j^l = \sum_k w_{jk}^{l+1} \delta_k^{l+1} S'(z_j^l)",
        r"\delta_j^l = \sum_k w_{kj}^{l+1} \delta_k^{l+1} S'(z_k^l)",
    ],
    r"D[C|w^l] = \delta^l (a^{l-1})^T": [
        r"D[C|w^l] = \delta^l (a^l)^T",
        r"D[C|w^l] = -\delta^l (a^{l-1})^T",
    ],
    r"D[C|w_{jk}^l] = \delta_j^l a_k^{l-1}": [r"D[C|w_{jk}^l] = \delta_k^l a_j^{l-1}"],
    r"D[C|b_j^l] = \delta_j^l": [r"D[C|b_j^l] = \delta_j^{l+1}"],
    r"\delta^L = \nabla_a C \odot S'(z^L)": [],
}


@pytest.mark.parametrize("activation", [r"\sigma", "f"])
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("equation", EQUATIONS)
def test_an_equation_is_confirmed_and_its_slips_are_found(equation, network, activation):
    def last(line):
        return verdicts((NETWORKS[network] + line).replace("S", activation)).split()[-1]

    assert last(equation) == "correct"
    assert [last(slip) for slip in EQUATIONS[equation]] == ["wrong"] * len(EQUATIONS[equation])


def test_the_layer_is_named():
    note = NETWORKS["any loss"] + r"D[C|w_{jk}^l] = \delta_j^l a_k^l"
    assert claims(note.replace("S", "f"))[-1].message == "a_k^{[l]} should be a_k^{[l - 1]}"


def test_a_delta_may_be_the_negative_slope():
    note = FORWARD + r"C = \frac12 \|a^L - y\|^2; \delta^L = (y - a^L) \odot S'(z^L);"
    note = note.replace("S", r"\sigma")
    assert verdicts(note + r"D[C|b^l] = -\delta^l") == "correct correct"
    assert verdicts(note + r"D[C|b^l] = \delta^l") == "correct wrong"


def test_what_holds_for_some_function_is_not_accused():
    note = NETWORKS["any loss"].replace("S", "f")
    assert verdicts(note + r"D[a^l|z^l] = a^l (1 - a^l)") == "unchecked"
    assert verdicts(note + r"D[C|w^l] = \frac1m \delta^l (a^{l-1})^T") == "unchecked"


@pytest.mark.parametrize(
    "start",
    [r"(a^L + y) \odot S'(z^L)", r"(a^L - y) \odot S(z^L)", r"(a^L - y) \odot S'(a^L)", "a^L - y"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_right_step_between_layers_does_not_vouch_for_the_last_layer(start, order):
    rules = [rf"\delta^L = {start}", r"\delta^l = ((w^{l+1})^T \delta^{l+1}) \odot S'(z^l)"]
    note = FORWARD + r"C = \frac12 \|a^L - y\|^2;" + ";".join(rules[::order])
    assert verdicts(note.replace("S", r"\sigma")).split()[::order] == ["unchecked", "correct"]


def test_another_delta_is_judged_by_the_line_that_uses_it():
    note = FORWARD + r"C = \frac12 \|a^L - y\|^2; \delta^L = 2 (a^L - y) \odot S'(z^L);"
    note = note.replace("S", r"\sigma")
    assert verdicts(note + r"D[C|b^L] = \delta^L / 2") == "correct"
    assert verdicts(note + r"D[C|b^L] = \delta^L") == "wrong"
