"""Which line is blamed, what the report says, and which files are read."""

import json
import re
from pathlib import Path

import pytest

import symgd

SLIP = Path(__file__).parents[2] / "examples" / "slip.md"
LOSS = r"$$J = \sum_{i=1}^m (w x_i + b - y_i)^2$$" + "\n"
RIGHT = r"\frac{\partial J}{\partial b} = 2 \sum_i (w x_i + b - y_i)"
WRONG = RIGHT.replace("2", "3")


def verdicts(report):
    return [(claim.line, claim.verdict) for claim in report.claims]


def test_the_forgotten_two():
    report = symgd.check_file(SLIP)
    assert verdicts(report) == [(9, "wrong"), (13, "correct")]
    assert not report
    first, correction, example, summary = str(report).splitlines()
    assert first.startswith(f"{SLIP}:9: wrong (factor): the result is off by a factor of 2")
    assert "a learning rate can absorb it" in first
    assert correction.startswith(r"    should be: 2 \sum_{i=1}^{m} (h_{\theta}(x^{(i)}) - y")
    assert summary.endswith("wrong (2 claims: 1 wrong, 1 correct)")
    x, y, theta = (json.loads(found) for found in re.findall(r"= (\[.*?\])(?=, [^\[])", example))
    errors = [sum(t * v for t, v in zip(theta, row, strict=True)) for row in x]
    by_hand = sum((h - target) * row[0] for h, target, row in zip(errors, y, x, strict=True))
    assert example.endswith(f"j = 1, this gives {by_hand}, but should give {2 * by_hand}")


def test_json_and_jupyter():
    report = symgd.check_file(SLIP)
    shown = json.loads(json.dumps(report.as_dict()))
    assert (shown["file"], shown["verdict"]) == (str(SLIP), "wrong")
    assert [(c["line"], c["mistake"]) for c in shown["claims"]] == [(9, "factor"), (13, None)]
    assert r"Should be: $2 \sum" in report._repr_markdown_()


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["2(2x + 1) \\cdot 3", "8x + 4"], ["wrong", "correct"]),  # right again at the end
        (["2(2x + 1)", "4x + 2"], ["wrong", "correct"]),  # carried forward
        (["2(2x + 1)", "4x + 1"], ["wrong", "wrong"]),  # a second slip
        (["\\int x", "8x + 5"], ["unchecked", "wrong"]),
    ],
)
def test_blame_along_a_chain(check_text, steps, expected):
    report = check_text("$$\\frac{d}{dx} (2x + 1)^2\n= " + "\n= ".join(steps) + "$$")
    assert verdicts(report) == list(enumerate(expected, 2))


def test_a_correction_is_right_even_when_no_small_edit_mends_the_line(check_text):
    slips = [
        (r"\sum_i (a e^{-k x_i} - y_i)^2", "k", r"\sum_i \sin(a k x_i y_i)"),
        (r"\sum_i \log \cosh(w x_i - y_i) / (1 + w^2)", "w", r"\sum_i \sin(w x_i y_i)"),
        (r"\|Xw - y\|^2 + \lambda w^T w", "w", r"\sin(\lambda w + X^T y)"),
    ]
    for loss, variable, slip in slips:
        start = rf"$J = {loss}$, $\frac{{\partial J}}{{\partial {variable}}} = "
        (claim,) = check_text(start + slip + "$").claims
        assert claim.verdict == "wrong"
        assert "partial" not in claim.correction
        assert check_text(start + claim.correction + "$").ok


def test_a_note_keeps_to_one_reading(check_text):
    note = r"$f(x) = 1/2x$, $df/dx = \frac12$, $df/dx = -\frac{1}{2x^2}$"
    assert [claim.verdict for claim in check_text(note).claims] == ["correct", "unchecked"]


@pytest.mark.parametrize(
    "layout",
    [
        "${}$",
        "$`{}`$",
        r"\({}\)",
        r"\\[ {} \\]",
        r"\$$ {} $$",
        "```math\n{}\n```",
        "> $$\n> {}\n> $$",
        r"It costs $5, or $7 a day, and ${}$.",
        r"\begin{{align*}} {} \tag{{1}} \end{{align*}}",
        r"$$\left\{{ \begin{{aligned}} {} \\ u &= 1 \end{{aligned}} \right.$$",
        "$$u = v \\\n{}$$",
        r"$$\boxed{{\color{{red}} {}}} \qquad (3)$$",
        r"$${} \quad \text{{chain rule}}$$",
    ],
)
def test_layouts(check_text, layout):
    assert check_text(LOSS + layout.format(RIGHT)).ok
    assert check_text(LOSS + layout.format(WRONG)).verdict == "wrong"


@pytest.mark.parametrize(
    ("hidden", "suffix"),
    [
        ("```python\n$${}$$\n```", ".md"),
        ("`${}$`", ".md"),
        ("<!-- ${}$ -->", ".md"),
        ("% ${}$", ".tex"),
        ("\\begin{{verbatim}}${}$\\end{{verbatim}}", ".tex"),
    ],
)
def test_code_and_comments_are_not_claims(check_text, hidden, suffix):
    assert check_text(f"{LOSS}${RIGHT}$\n\n{hidden.format(WRONG)}", suffix).ok


def test_macros_and_a_file_from_windows(check_text):
    note = (
        "\ufeff\\newcommand{\\pd}[2][J]{\\frac{\\partial #1}{\\partial #2}}\r\n"
        "\\def\\err(#1){(w x_#1 + b - y_#1)}\\DeclareMathOperator{\\cost}{cost}\r\n"
        "\\[ J = \\cost = \\sum_i \\err(i)^2 \\]\r\n"
        "\\[ \\pd{b} = 2 \\sum_i \\err(i), \\quad \\pd[\\cost]{b} =\r\n \\sum_i \\err(i) \\]"
    )
    assert verdicts(check_text(note, ".tex")) == [(4, "correct"), (5, "wrong")]


def test_a_notebook_names_the_cell(check_text):
    sources = [("markdown", LOSS), ("code", f"'${WRONG}$'"), ("markdown", ["So\n", f"${WRONG}$"])]
    cells = [{"cell_type": kind, "source": source} for kind, source in sources]
    (claim,) = check_text(json.dumps({"cells": cells}), ".ipynb").as_dict()["claims"]
    assert (claim["cell"], claim["line"], claim["verdict"]) == (3, 2, "wrong")


@pytest.mark.parametrize("text", ["", "No mathematics.", LOSS + r"$\alpha = 0.1$"])
def test_nothing_to_check_is_no_pass(check_text, text):
    report = check_text(text)
    assert (report.verdict, report.claims) == ("unchecked", ())
    assert "nothing to check" in str(report)


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        ("$" + "{" * 99 + "x" + "}" * 99 + " = 1$", ".md", r"md:1: braces nest"),
        ("\n$" + "(" * 99 + "x" + ")" * 99 + " = 1$", ".md", r"md:2: brackets nest"),
        (r"\def\a{\a\a} $\a = 1$", ".tex", "a macro that uses itself"),
        ("$" + r"\hat" * 3000 + " x = 1$", ".md", "too many scripts or accents"),
        ("x" * 2_000_001, ".md", "Split the note"),
        ("[1, 2]", ".ipynb", "not a Jupyter notebook"),
        ("$x = 1$", ".docx", "must be Markdown"),
    ],
    ids=["braces", "brackets", "macro", "accents", "size", "notebook", "suffix"],
)
def test_refusals(check_text, text, suffix, message):
    with pytest.raises(symgd.SymgdError, match=message):
        check_text(text, suffix)


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "old.md").write_bytes("é".encode("latin-1"))
    for name, message in [("old.md", "UTF-8"), ("absent.md", "No such"), ("", "directory")]:
        with pytest.raises(symgd.SymgdError, match=message):
            symgd.check_file(tmp_path / name)
