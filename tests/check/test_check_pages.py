"""Whole pages reuse names, keep their mathematics in odd places, and leave things unsaid."""

import csv
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

import symgd

LOSS = r"$$C = \sum_{i=1}^m (a u_i - v_i)^2$$" + "\n"
SLOPE = r"\frac{\partial C}{\partial a} = ⟦2|5⟧ \sum_{i=1}^m (a u_i - v_i) u_i"

PLACES = {
    "script tag": f'<script type="math/tex; mode=display">{SLOPE}</script>',
    "image": "![](https://latex.codecogs.com/svg.latex?"
    + re.sub(r"[\\ ]", lambda c: quote(c[0]), SLOPE)
    + ")",
    "directive": f"```{{tip}}\n$${SLOPE}$$\n```",
    "labelled fence": f"```{{math}}\n:label: slope\n{SLOPE}\n```",
    "role": f"So {{math}}`{SLOPE}`.",
    "entities": f"$$\\begin{{align}}{SLOPE.replace('=', '&amp;=', 1)}\\end{{align}}$$",
    "doubled backslashes": "$$" + SLOPE.replace("\\", "\\\\") + "$$",
    "typed number": f"$${SLOPE} ~~~~ (7)$$",
    "plain text": "\ndC/da = ⟦2|5⟧ * sum((a*u_i - v_i) * u_i)\n",
    "table": "| a | b |\n|-|-|\n| $" + SLOPE.replace("=", "$ | $", 1) + "$ |",
}
PAGES = {
    "a loss of the model's output": r"""$$h(x) = w x$$ $$L(h(x_i), y_i) = (h(x_i) - y_i)^2$$
        $$J = \sum_{i=1}^m L(h(x_i), y_i)$$
        $$\frac{dJ}{dw} = ⟦2|4⟧ \sum_{i=1}^m (h(x_i) - y_i) x_i$$""",
    "two definitions in a row": r"""$$p = w x \hspace{1in} E = (p - 1)^2$$
        $$\frac{dE}{dw} = ⟦2|4⟧ (p - 1) x$$""",
    "a name that is reused": r"""$$p = w x$$ $$\frac{dp}{dw} = x$$
        ## Another model
        $$p = \tanh(w x)$$ $$\frac{dp}{dw} = ⟦(1 - p^2)|(1 + p^2)⟧ x$$""",
    "a definition that follows": r"""$$E = (r - 1)^2$$ $$\frac{dE}{dw} = ⟦2|4⟧ (r - 1) x$$
        where $r = w x$.""",
    "one loss under two names": r"""$$MSE = \frac1n \sum_{i=1}^n (w x_i - y_i)^2$$
        $$\frac{\partial L}{\partial w} = \frac{⟦2|-2⟧}{n} \sum_{i=1}^n (w x_i - y_i) x_i$$""",
    "one term of a loss": r"""$$E = \sum_i (w x_i - y_i)^2$$
        $$\frac{\partial E_i}{\partial w} = ⟦2|-2⟧ (w x_i - y_i) x_i$$""",
    "probabilities": r"""$$P(y = 1 | x) = \sigma(w x)$$ $$L = \prod_i P(y_i | x_i)$$
        $$\frac{\partial \log L}{\partial w} = \sum_i (y_i ⟦-|+⟧ \sigma(w x_i)) x_i$$""",
    "a condition on indices": r"""$$s_a = e^{z_a} / \sum_k e^{z_k}$$
        $$\frac{\partial s_i}{\partial z_j} = ⟦-|⟧s_i s_j, \quad i \ne j$$""".replace("_a", "_i"),
    "class labels": r"""$$p_k = e^{z_k} / \sum_j e^{z_j}$$ $$L = -\log p_y$$
        $$\frac{\partial L}{\partial z_k} = p_k ⟦-|+⟧ [y = k]$$""",
    "any layer": r"""$$z^{[l]} = W^{[l]} a^{[l-1]} + b^{[l]}$$ $$a^{[l]} = \tanh(z^{[l]})$$
        $$\frac{\partial z^{[l+1]}}{\partial z^{[l]}} = W^{[l+1]} (1 ⟦-|+⟧ (a^{[l]})^2)$$""",
    "a determinant": r"$$f = \log \det A$$ $$\nabla_A f = ⟦A^{-T}|2 A^{-T}⟧$$",
    "a trace": r"$$f = \operatorname{tr}(A X B)$$ $$\nabla_X f = ⟦|-⟧A^T B^T$$",
    "powers": r"""$$E = \sum_n (\sum_{m'=0}^M w_{m'} x_n^{m'} - t_n)^2$$
        $$\frac{\partial E}{\partial w_m} = ⟦2|⟧\sum_n (\sum_{m'=0}^M w_{m'} x_n^{m'} - t_n) x_n^m$$""",  # noqa: E501
    "braces under a root": r"$$\frac{d}{ds} \sqrt{2\pi} s = ⟦|2⟧\sqrt{2\pi}$$",
    "a table of data": """| x | y |\n|---|---|\n| 1 | 3 |\n| 2 | 4 |\n
        $$J = \\sum_i (w x_i - y_i)^2$$ At $w = 1$, $$\\frac{dJ}{dw} = ⟦-12|-14⟧$$""",
    "rounded numbers": r"$$f(x) = e^x$$ $$f'(2) = ⟦7.39|8.39⟧$$",
}


def both(note):
    note = re.sub(r"\n +", "\n", note)
    return [symgd.check_text(re.sub(r"⟦(.*?)\|(.*?)⟧", rf"\{k}", note)) for k in (1, 2)]


@pytest.mark.parametrize(
    "note", [*(LOSS + place for place in PLACES.values()), *PAGES.values()], ids=[*PLACES, *PAGES]
)
def test_the_slip_decides(note):
    right, wrong = both(note)
    assert (right.verdict, wrong.verdict) == ("correct", "wrong"), (right, wrong)


@pytest.mark.parametrize(
    "cells",
    [
        lambda source: {"cells": [{"cell_type": "code", "source": "%%latex\n" + source}]},
        lambda source: {"cells": [{"cell_type": "raw", "source": source}]},
        lambda source: {"worksheets": [{"cells": [{"cell_type": "markdown", "source": [source]}]}]},
    ],
    ids=["magic", "raw", "format 3"],
)
def test_kinds_of_cell(check_text, cells):
    notebook = cells(LOSS + "$$" + SLOPE.replace("⟦2|5⟧", "5") + "$$")
    assert check_text(json.dumps(notebook), ".ipynb").verdict == "wrong"


def test_one_cause_is_reported_once():
    report = symgd.check_text(
        "$$J = \\int w$$\n$$dJ/dw = 1 + w$$\n$$dJ/dw = w + 1$$\n$$d^2J/dw^2 = w$$"
    )
    assert str(report).count(r"\int is outside") == 2  # the definition, and what needs it
    assert "also blocks: line 4" in str(report)


@pytest.mark.parametrize(
    "note",
    [
        r"$$g\,d = \frac{1}{m} g\,d$$",
        r"$$P(y=1|x) = P(x|y=1) P(y=1) / P(x) = 2 P(x|y=1) P(y=1) / P(x)$$",
        r"$$\Delta\exp(x) = \exp(x) \Delta x$$",
    ],
)
def test_what_is_not_an_identity_stays_unchecked(note):
    assert symgd.check_text(note).verdict == "unchecked"


def test_a_result_that_is_never_used_is_no_pass():
    note = LOSS + "$$" + SLOPE.replace("⟦2|5⟧", "2") + "$$\n" + r"$$G = \sum_i (a u_i + v_i) u_i$$"
    assert "never used" in str(symgd.check_text(note))


@pytest.mark.parametrize(
    ("comment", "suffix"), [("<!-- symgd: {} -->", ".md"), ("% symgd: {}", ".tex")]
)
def test_comments_skip_and_define(check_text, comment, suffix):
    lines = [comment.format("r = w x"), "$$dr/dw = x$$", comment.format("skip"), "$$dr/dw = 7x$$"]
    report = check_text("\n".join(lines), suffix)
    assert (report.summary, report.as_dict()["skipped"]) == ("correct (1 claim; 1 skipped)", 1)
    assert check_text("\n".join(lines[1:]), suffix).verdict == "unchecked"


def test_threads_do_not_disturb_each_other():
    notes = [re.sub(r"⟦(.*?)\|.*?⟧", r"\1", LOSS + place) for place in PLACES.values()]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(symgd.check_text, notes))


def run(folder, *arguments):
    command = [sys.executable, "-m", "symgd", "check", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, encoding="utf-8")


def test_a_folder_with_given_definitions_and_a_report(tmp_path):
    (tmp_path / "notes" / "week 1").mkdir(parents=True)
    (tmp_path / "given.md").write_text(LOSS)
    (tmp_path / "notes" / "README.md").write_text("No mathematics.")
    for name, factor in [("right.md", "2"), ("week 1/wrong.md", "5")]:
        note = "Is 1 <i 2? $$" + SLOPE.replace("⟦2|5⟧", factor) + r"$$ $\href{http://a.b}{c}$"
        (tmp_path / "notes" / name).write_text(note)
    result = run(tmp_path, "notes", "--given", "given.md", "--report", "out.html", "--json")
    found = [(Path(note["file"]).name, note["verdict"]) for note in json.loads(result.stdout)]
    assert (result.returncode, found) == (1, [("right.md", "correct"), ("wrong.md", "wrong")])
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert re.findall(r'class="row (\w+)"', page) == ["correct", "wrong"]
    assert "1 &lt;i 2" in page and "<mfrac>" in page and "href=" not in page
    assert symgd.check_file(tmp_path / "notes" / "right.md").verdict == "unchecked"


def test_the_hook_passes_over_a_readme(tmp_path):
    hook = (Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text()
    options = re.search(r"entry: symgd check(.*)", hook)[1].split()
    (tmp_path / "README.md").write_text("No mathematics.")
    assert run(tmp_path, *options, "README.md").returncode == 0
    assert run(tmp_path, "README.md").returncode == 2


@pytest.mark.parametrize(("name", "least"), [("notes", 60), ("traps", 78), ("vector-notes", 23)])
def test_labelled_notes(shared, name, least):
    """A note may be left unchecked, but never gets a false verdict."""
    with (shared / name / "expected.tsv").open(encoding="utf-8") as table:
        labels = list(csv.DictReader(table, delimiter="\t"))
    exact = 0
    for label in labels:
        report = symgd.check_file(shared / name / label["file"])
        first = next((claim for claim in report.claims if claim.verdict == "wrong"), None)
        found = (report.verdict, str(first.cell or first.line) if first else "")
        assert found in [(label["verdict"], label["line"]), ("unchecked", "")], report
        exact += found[0] == label["verdict"]
    assert exact >= least
