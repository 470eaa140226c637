"""What a note says on the side must never get a right line called wrong, nor hide a slip."""

import re

import pytest

LOSS = r"$$L = \sum_i (y_i - w x_i - b)^2$$ "
STEP = r"2 \eta \sum_i x_i (y_i - w x_i - b)"
SLOPE = r"2 \sum_i x_i (y_i - w x_i - b)"
FORM = r"$$q(x) = x^T B x$$ $$\nabla q = 2 B x$$"
BIASED = r"$$J = \sum_i (w^T x_i + b - y_i)^2$$ "
FOLDED = r"$$\nabla_w J = 2 X^T (Xw - y)$$"

SLIPS = {
    "arrow": LOSS + rf"$$w \to w ⟦+|-⟧ {STEP}$$",
    "typed arrow": LOSS + rf"$$w <- w ⟦+|-⟧ {STEP}$$",
    "name on its own row": LOSS + rf"$$\text{{batch:}} \\ w \\ &:= w ⟦+|-⟧ {STEP}$$",
    "step alone": LOSS + rf"$$w := w + \Delta w$$ $$\Delta w = ⟦|-⟧{STEP}$$",
    "is for equals": LOSS + rf"Then $\partial L / \partial w$ is $⟦-|⟧{SLOPE}$.",
    "one side of a kink": r"$$L = |w - 3|$$ For $w ⟦>|<⟧ 3$, $$\frac{dL}{dw} = w / w$$",
    "centred": LOSS + r"Let $\bar x ⟦=|>⟧ 0$. $$\partial_b L = 2 \sum_i (b - y_i)$$",
    "derivative last": LOSS + rf"$$⟦-|⟧{SLOPE} = \frac{{\partial L}}{{\partial w}}$$",
    "nabla on the parameter": LOSS + rf"$$\nabla w = ⟦-|⟧{SLOPE}$$",
    "nabla alone": LOSS + rf"$$\nabla_w = ⟦-|⟧{SLOPE}$$",
    "grad": LOSS + rf"$$\text{{grad}}_w = ⟦-|⟧{SLOPE}$$",
    "other case": r"$$J = \||XW - y\||^2$$ $$\partial J / \partial w = ⟦2|⟧X^T (XW - y)$$",
    "lag": r"""$$r_t = y_t - \phi y_{t-1}, \quad SS_r = \sum_{t=1}^T r_t^2$$
        $$\frac{d SS_r}{d\phi} = -2 \sum_{t=1}^T r_t y_{⟦t-1|t⟧}$$""",
    "log-likelihood": r"""$$\log L = \sum_i (y_i x_i'\beta - e^{x_i'\beta})$$
        $$\frac{\partial \log L}{\partial \beta} = \sum_i (y_i ⟦-|+⟧ e^{x_i'\beta}) x_i$$""",
    "y as the model": r"""$$y(x) = w x$$ $$E = \sum_n (y(x_n) - t_n)^2 + w^2$$
        $$\frac{dE}{dw} = 2 \sum_n (y(x_n) - t_n) x_n ⟦+ 2w|⟧$$""",
    "basis matrix": r"$$E = \|\Phi w - t\|^2$$ $$\nabla E = ⟦2|⟧\Phi^T (\Phi w - t)$$",
    "h as data": r"""$$h = k x$$ $$S = \sum_i (h_i - k x_i)^2$$
        $$\frac{dS}{dk} = ⟦-|⟧2 \sum_i (h_i - k x_i) x_i$$""",
    "stated symmetry": r"Take ⟦$B = B^T$|any $B$⟧. " + FORM,
    "folded intercept": BIASED + "Give X a column of ones. " + FOLDED.replace("2", "⟦2|⟧"),
    "what is absorbed": LOSS
    + "The ⟦2|intercept⟧ is absorbed. "
    + r"$$w := w + \eta \sum_i x_i (y_i - w x_i - b)$$",
    "one label": r"$$L = (p - y)^2$$ When $y = 1$, $$\partial_p L = 2 (p ⟦-|+⟧ 1)$$",
    "loss by its word": "The cost: " + LOSS + rf"$$\partial Cost / \partial w = ⟦-|⟧{SLOPE}$$",
    "prediction by substitution": r"""$$L = \sum_i (y_i - \hat y_i)^2$$
        $$L = \sum_i (y_i - (w x_i + b))^2$$ $$\partial_b L = ⟦-|⟧2 \sum_i (y_i - \hat y_i)$$""",
    "numbered in front": rf"$$(1) {LOSS[2:]} $$(2) \partial_w L = ⟦-|⟧{SLOPE}$$",
    "formula in pieces": r"""$p_i$ = $w$ $\cdot$ $x_i$ + $b$ predicts. $$L = \sum_i (p_i - y_i)^2$$
        $$\partial_b L = ⟦2|⟧\sum_i (p_i - y_i)$$""",
    "both cases": r"""$$J(w) = \sum_i (w^T x_i - y_i)^2 + W^T W$$
        $$\nabla_w J = 2 X^T (XW - Y) ⟦+|-⟧ 2W$$""",
    "y inside the model": r"""$$h(x) = y = w x$$ $$L = \sum_i (h(x_i) - y_i)^2$$
        $$\partial_w L = ⟦|-⟧2 \sum_i (h(x_i) - y_i) x_i$$""",
    "y before the model": r"""$$Y = f(x) = \sigma(w x)$$ $$L = \sum_i Y_i \log f(x_i)$$
        $$\partial_w L = \sum_i Y_i ⟦(1 - f(x_i))|⟧ x_i$$""",
    "y beside the true y": r"""$$y(x) = w x$$ $$L = \sum_i (y(x_i) - y_{true}^{(i)})^2$$
        $$\partial_w L = ⟦2|⟧\sum_i (y(x_i) - y_{true}^{(i)}) x_i$$""",
    "at a point": r"$$f(x, y) = x^2 y$$ $$\nabla f(3, 3) = (18, ⟦9|6⟧)$$",
}


@pytest.mark.parametrize("note", SLIPS.values(), ids=SLIPS)
def test_a_slip_is_found_in_any_spelling(check_text, note):
    right, wrong = (check_text(re.sub(r"⟦(.*?)\|(.*?)⟧", rf"\{k}", note)) for k in (1, 2))
    assert (right.verdict, wrong.verdict) == ("correct", "wrong"), (str(right), str(wrong))


@pytest.mark.parametrize(
    ("note", "reason"),
    [
        ("Olkoon B matriisi, joka on oma transpoosinsa. " + FORM, "B to be symmetric"),
        (BIASED + "Vakiotermi sisältyy nyt painoihin: " + FOLDED, "column of ones"),
        (r"$$L = |w|^3$$ When positive, $$\frac{dL}{dw} = 3w^2$$", "one side of a kink"),
        (LOSS + r"Take $w = 0$, $b$ and $x$. $$\partial_b L = 2 \sum_i (b - y_i)$$", "values set"),
        (LOSS + rf"Up to a constant, $$\partial_w L = -3 \cdot {SLOPE}$$", "off by a constant"),
        (
            LOSS + rf"$$\partial_w L = -{SLOPE}$$ With absolute errors it is "
            r"$$\partial_w L = \frac1n \sum_i x_i \operatorname{sign}(w x_i + b - y_i)$$",
            "no one slip",
        ),
        (
            r"\def\a{xxxxxxxxxx}\def\b{\a\a\a\a\a\a\a\a\a\a}\def\c{\b\b\b\b\b\b\b\b\b\b}"
            r"\def\d{\c\c\c\c\c\c\c\c\c\c} $$\frac{d}{dx} \d\d\d\d\d\d\d\d\d\d = 1$$",
            "20,000 symbols",
        ),
        (LOSS + r"Summed over the rows: $$\partial_b L = 2 (w x_i + b - y_i)$$", "implied"),
    ],
    ids=range(8),
)
def test_a_line_that_may_be_meant_otherwise_is_unchecked(check_text, note, reason):
    report = check_text(note)
    assert report.verdict == "unchecked", report
    assert reason in report.claims[-1].message


@pytest.mark.parametrize(("factor", "verdict"), [(2, "correct"), (3, "wrong")])
def test_labelled_derivatives_in_double_backticks(check_text, factor, verdict):
    note = "```math\nL(w) = \\|Xw - y\\|^2\n```\n*Gradient*: ``2 X^T (Xw - y)``\n\n"
    report = check_text(note + f"*Hessian*: ``{factor} X^T X``")
    assert [claim.verdict for claim in report.claims] == ["correct", verdict]


def test_a_formula_that_goes_on_in_words_is_not_judged(check_text):
    report = check_text(LOSS + r"So $\partial_b L$ = $-2$ times the sum of the residuals.")
    assert not report.claims


def test_a_layer_takes_the_sizes_that_the_note_gives(check_text):
    note = r"""$W$ is $p \times q$, $x \in \mathbb{R}^q$ and $b, y \in \mathbb{R}^p$.
        $$L = \|Wx + b - y\|^2$$ $$\nabla_b L = 2 (Wx + b - y)$$"""
    assert (report := check_text(note)).ok, report
