"""Every snippet in the docs, every example and the notebook run."""

import io
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbclient import NotebookClient

from symgd.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    for folder in ("examples", "derivations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_and_links(page, capfd):
    text, namespace, printed = page.read_text(encoding="utf-8"), {}, ""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        for line in block.splitlines() if language == "sh" else ():
            if line.startswith("symgd "):
                with pytest.raises(SystemExit) as ending:
                    main(shlex.split(line, comments=True)[1:])
                assert ending.value.code == int(line.partition("# exits ")[2] or 0), line
        printed += "".join(capfd.readouterr())
        if language == "output":
            assert " ".join(block.split()) in " ".join(printed.split())
    for target in re.findall(r"\]\((?!https?:)([\w./-]+)(?:#[\w-]*)?\)", text):
        assert (page.parent / target).exists()


SHOWN = {
    "line.py": ["(2/m) Σᵢ₌₁ᵐ (w x⁽ⁱ⁾ + b − y⁽ⁱ⁾) x⁽ⁱ⁾", "Converged"],
    "many_features.py": ["2 Σᵢ₌₁ᵐ (h(x⁽ⁱ⁾) − y⁽ⁱ⁾) xⱼ⁽ⁱ⁾", "minibatch"],
    "salary.py": ["薪资", "Converged"],
    "calculus.py": ["2x + 2", "8x + 4", "−2.7", "Fit(x=-1,", "Fit(x=3,"],
    "catch_a_slip.py": ["factor of 2"],
    "compare_methods.py": ["methods.png", "descent.gif"],
    "spirals.py": ["⊙", "% of unseen points right", "network.png"],
    "compare_rates.py": ["rates.png", "must be below"],
}


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_examples(name, capsys):
    runpy.run_path(f"examples/{name}", run_name="__main__")
    result = capsys.readouterr().out + " ".join(map(str, Path().iterdir()))
    assert [piece for piece in SHOWN[name] if piece not in result] == []


@pytest.mark.parametrize("name", ["line.py", "salary.py", "calculus.py", "catch_a_slip.py"])
@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_examples_print_where_there_is_no_unicode(name, encoding, monkeypatch):
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    runpy.run_path(f"examples/{name}", run_name="__main__")
    stream.seek(0)
    wanted = (
        "(2/m) sum_(i=1)^m (w x^(i) + b - y^(i)) x^(i)" if name == "line.py" else SHOWN[name][-1]
    )
    assert wanted in stream.read()


def test_everything_renders_in_the_notebook():
    notebook = nbformat.read("examples/tour.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": "examples"}}).execute(
        env={**os.environ, "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    )
    outputs = [cell.outputs[-1].data for cell in notebook.cells if cell.cell_type == "code"]
    shown = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in shown) == 1
    kinds = ["text/latex", "text/markdown", "text/html", "image/png", "text/markdown"]
    assert [kind in output for kind, output in zip(kinds, outputs, strict=True)] == [True] * 5
