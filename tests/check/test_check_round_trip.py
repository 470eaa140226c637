"""What symgd derives passes the checker, and a change to any line of it is caught at that line."""

import re
from functools import cache

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import symgd

MODELS = [
    ("y = w*x + b", {}),
    ("y = m*x + c", {"loss": "half_mse"}),
    ("y = theta0 + dot(theta, x)", {"loss": "sse"}),
    ("y = dot(w, x) + b", {"penalty": "lam*dot(w, w)", "weights": "v"}),
    ("y = sigmoid(dot(w, x) + b)", {"loss": "logistic"}),
    ("y = exp(dot(w, x) + b)", {"loss": "poisson"}),
    ("y = a*exp(-k*t) + c", {}),
    ("y = w*x + b", {"loss": "huber"}),
    ("y = dot(w, x) + b", {"loss": "half_sse", "penalty": "lam*sum(abs(w))"}),
    ("y = dot(w, x)", {"loss": "mae", "penalty": "sum(w)^2"}),
    ("y = dot(w, x) + tanh(dot(theta, z))", {"loss": "mean(log(cosh(h - y)))"}),
    ("y = a*x^b", {}),
    ("y = max(0, w*x + b)", {}),
    ("薪资 = w1*发量 + w2*年龄", {}),
    ("log(price) = b0 + b1*area^2 + b2*`lot size`", {}),
    ("n = slope*i + offset", {"params": "slope offset"}),
    ("y = " + " + ".join(f"w{k}*x{k}" for k in range(2, 21)), {}),
    ("y = max(b*x + c, softplus(a*x))", {}),
    ("y = " + " + ".join(f"w{k}*x{k}" for k in range(1, 1001)), {}),
]


@pytest.mark.parametrize(("formula", "options"), MODELS, ids=[f[:40] for f, _ in MODELS])
def test_every_form_of_a_model(tmp_path, formula, options):
    model = symgd.Model(formula, **options)
    for name, form in [
        ("a.md", {}),
        ("b.tex", {"notation": "subscript"}),
        ("c.md", {"form": "matrix"}),
    ]:
        model.derive(**form).save(tmp_path / name)
        assert (report := symgd.check_file(tmp_path / name)).ok, report


@pytest.mark.parametrize(("formula", "options"), MODELS[:-1], ids=[f for f, _ in MODELS[:-1]])
def test_the_gradient_and_the_generated_code(formula, options):
    model, module = symgd.Model(formula, **options), {}
    exec(model.code(), module)
    for claims in (model.gradient, module["gradient"]):
        assert (report := model.check(claims)).ok, report


@pytest.mark.parametrize("function", ["(2*x + 1)^2", "3*x1 - 2.7*x2 + 7.9", "sin(x*y)/x + abs(y)"])
def test_plain_functions(check_text, function):
    assert (report := check_text(symgd.derive(function).markdown())).ok, report


hypotheses = st.recursive(
    st.sampled_from(["dot(w, u)", "b*x", "k*t", "(a + x)"]),
    lambda parts: st.builds(
        str.format,
        st.sampled_from(["({} + {})", "{}*{}", "sigmoid({})", "({})^2", "{}/(1 + ({})^2)"]),
        parts,
        parts,
    ),
    max_leaves=3,
)


@settings(max_examples=8)
@given(
    hypotheses,
    st.sampled_from(["mse", "half_sse", "mae", "huber", "mean((h - y)^4)"]),
    st.sampled_from([None, "v"]),
    st.sampled_from(["index", "matrix"]),
)
def test_random_models(check_text, hypothesis, loss, weights, form):
    model = symgd.Model(f"y = {hypothesis}", loss=loss, weights=weights)
    assert (report := check_text(model.derive(form=form).markdown())).ok, report


STEP = re.compile(r"(.*&:?= )(.*?)( && .*| \\cr)?")

# An edit inside a derivative may leave the value alone, so the last three skip such lines.
CHANGES = [
    lambda side: rf"3 \left({side}\right)",
    lambda side: rf"-\left({side}\right)",
    lambda side: side if "partial" in side else side.replace("x_j", "x_1", 1),
    lambda side: side if "partial" in side or "nabla" in side else side.replace(" - ", " + ", 1),
    lambda side: side if "partial" in side else side.replace(" - y^{(i)}", "", 1),
]
REWRITINGS = [
    lambda side: rf"\frac{{1}}{{2}} \cdot 2 \Bigl[{side}\Bigr]",
    lambda side: rf"3 \left({side}\right) - 2 \left({side}\right)",
    lambda side: side.replace(r"\left(", "[").replace(r"\right)", "]").replace(r"\top", "T"),
    lambda side: side.replace(r"\sum_{i=1}^{m}", r"\sum\limits^m_{i = 1}"),
    lambda side: side.replace("x_j^{(i)}", "{x}^{(i)}_{j}").replace(r"\frac", r"\dfrac"),
]


@cache
def lines_of(number, form):
    formula, options = MODELS[number]
    return tuple(symgd.Model(formula, **options).derive(form=form).markdown().splitlines())


@st.composite
def edited_notes(draw, edits):
    """A derivation with one whole step edited, and the number of that line."""
    lines = list(lines_of(draw(st.integers(0, 6)), draw(st.sampled_from(["index", "matrix"]))))
    edit, start = draw(st.sampled_from(edits)), lines.index("## Gradient")
    steps = {at: STEP.fullmatch(lines[at]) for at in range(start, len(lines) - 1)}
    places = [
        at
        for at, step in steps.items()
        if step and edit(step[2]) != step[2] and "qquad" not in lines[at + 1]
    ]
    assume(places)
    at = draw(st.sampled_from(places))
    lines[at] = steps[at][1] + edit(steps[at][2]) + (steps[at][3] or "")
    return "\n".join(lines), at + 1


@settings(max_examples=20)
@given(edited_notes(CHANGES))
def test_a_change_of_value_is_caught_at_its_line(check_text, edited):
    note, line = edited
    report = check_text(note)
    assert [claim.line for claim in report.claims if claim.verdict != "correct"] == [line], report
    is_stochastic = "stochastic" in note.splitlines()[line - 1]  # it has several right forms
    assert report.verdict == "wrong" or is_stochastic, report


@settings(max_examples=10)
@given(edited_notes(REWRITINGS))
def test_an_equivalent_rewriting_is_not(check_text, edited):
    assert (report := check_text(edited[0])).ok, report
