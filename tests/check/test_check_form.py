"""Slips that show with no definition at all. A note holds ⟦right¦wrong⟧."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shorthand import claims, right_and_wrong, verdicts

SLIPS = {
    "a repeated numerator": (r"D[L|w] = D[L|a] D[a|z] ⟦D[z|w]¦D[a|w]⟧", "derivatives of a"),
    "a repeated denominator": (r"D[L|w] = ⟦D[L|a]¦D[L|z]⟧ D[a|z] D[z|w]", "derivatives by z"),
    "another parameter": (r"D[L|w] = D[L|a] D[a|z] ⟦D[z|w]¦D[z|b]⟧", "ends at b"),
    "another entry": (r"D[L|w_1] = D[L|z] D[z|w_⟦1¦2⟧]", "ends at w_2"),
    "another left side": (r"⟦D[L|b]¦D[a|b]⟧ = D[L|a] D[a|z] D[z|b]", "derivative of L"),
    "another unit": (r"D[L|w] = D[L|a_j] D[a_⟦j¦k⟧|z_j] D[z_j|w]", "from a_j to a_k"),
    "another layer": (r"D[L|v] = D[L|z^{[1]}] D[z^{[⟦1¦2⟧]}|v]", "jumps"),
    "half a derivative": (r"D[L|w] = D[L|a] \frac{⟦\partial¦⟧ a}{\partial w}", "none above"),
    "the step of another": (r"b := b - \alpha ⟦D[J|b]¦D[J|w]⟧", "updates b"),
    "the step of another entry": (r"w_j := w_j - \alpha D[J|w_⟦j¦k⟧]", "updates w_j"),
    "uphill": (r"% Gradient descent repeats; w := w ⟦-¦+⟧ \alpha D[J|w]", "wrong way"),
    "a term twice": (r"h = w_1 x_1 + w_2 x_⟦2¦1⟧ + w_3 x_3", "out of step"),
    "a run's last term": (r"h = w_0 + w_1 x_1 + \dots + w_⟦n¦0⟧ x_n", "out of step"),
    "the left side's index": (r"z_j = \sum_⟦k¦j⟧ w_{jk} a_k", "left side's j"),
    "an idle index": (r"p_i = e^{z_i} / \sum_j e^{z_⟦j¦i⟧}", "runs over j"),
    "a mean of one": (r"J = \frac1m ⟦\sum_i¦⟧ (h(x^{(i)}) - y^{(i)})^2", "sum over i"),
}

HARMLESS = {
    "a last factor of 1": r"D[L|b] = D[L|a] D[a|z]",
    "all the parameters": r"D[L|\theta] = D[L|z] D[z|w]",
    "two names for the loss": r"D[J|w] = D[L|z] D[z|w]",
    "a column of weights": r"z = w_{11} x_1 + \dots + w_{n1} x_n",
    "weights with their own count": r"z = w_5 h_1 + w_6 h_2 + w_7 h_3",
    "a polynomial": r"h = w_1 x_1 + w_2 x_2 + w_3 x_1 x_2 + w_4 x_1^2",
    "one example's share": r"D[J|z^{(i)}] = \frac1m (a^{(i)} - y^{(i)})",
    "a subscript on the sign": r"g = \frac{\partial_w J}{m}",
    "steps in time": r"D[L|w] = D[L|h(t)] D[h(t)|h(t - 1)] D[h(t - 1)|w]",
    "an inner slope in a step": r"w_{ij} := w_{ij} - \eta D[E|u_j] x_i",
    "a running total": r"dw := dw + \frac1m (a^{(i)} - y^{(i)}) x^{(i)}",
    "a product of Jacobians": r"D[g_j|w_k] = \sum_i D[r_i|w_j] D[r_i|w_k]",
    "a reward": r"% Gradient descent on the policy; w := w + \alpha D[J|w]",
}


def accusations(note):
    return [claim.message for claim in claims(note) if claim.verdict == "wrong"]


@pytest.mark.parametrize(("note", "expected"), SLIPS.values(), ids=SLIPS)
def test_only_the_slip_is_accused(note, expected):
    right, wrong = right_and_wrong(note)
    assert accusations(right) == []
    (message,) = accusations(wrong)
    assert expected in message


@pytest.mark.parametrize("note", HARMLESS.values(), ids=HARMLESS)
def test_a_look_alike_is_not_accused(note):
    assert accusations(note) == []


QUOTIENTS = {
    "central": r"D[J|w] \approx \frac{J(w + \epsilon) - J(w - \epsilon)}{⟦2¦⟧\epsilon}",
    "forward": r"f'(x) \approx \frac{f(x + h) ⟦-¦+⟧ f(x)}{h}",
    "backward": r"f'(x) \approx \frac{⟦f(x) - f(x - h)¦f(x - h) - f(x)⟧}{h}",
    "a limit": r"D[f|x] = \lim_{h \to 0} \frac{f(x + h) - f(x)}{⟦¦2⟧h}",
    "one entry": r"D[J|b] \approx \frac{J(w, b + \epsilon) - J(w, b)}{⟦¦2⟧\epsilon}",
    "a root": r"x_{t+1} = x_t ⟦-¦+⟧ \frac{g(x_t)}{g'(x_t)}",
}


@pytest.mark.parametrize("note", QUOTIENTS.values(), ids=QUOTIENTS)
def test_a_quotient_is_judged_for_any_function(note):
    assert [verdicts(version) for version in right_and_wrong(note)] == ["correct", "wrong"]


def test_a_quotient_must_move_its_own_variable():
    note = r"D[J|w] \approx \frac{J(w, b + \epsilon) - J(w, b)}{\epsilon}"
    assert verdicts(note) == "unchecked"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from("aspqrz"), min_size=2, max_size=4, unique=True), st.data())
def test_a_chain_rule_in_any_order_cancels(inner, data):
    links = list(pairwise(["L", *inner, "w"]))
    at = data.draw(st.integers(1, len(links) - 1))
    broken = [*links[:at], (links[at - 1][0], links[at][1]), *links[at + 1 :]]
    for factors, is_slip in ((links, False), (broken, True)):
        shuffled = data.draw(st.permutations(factors))
        note = "D[L|w] = " + " ".join(f"D[{of}|{by}]" for of, by in shuffled)
        assert (verdicts(note) == "wrong") == is_slip
