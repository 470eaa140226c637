import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import typer

from symgd.cli import main
from symgd.cli.commands import app

ROOT = Path(__file__).parents[1]
LINE = "y = w*x + b"


def test_longley(run, shared):
    formula = "y = b0 + b1*x1 + b2*x2 + b3*x3 + b4*x4 + b5*x5 + b6*x6"
    certified = json.loads((shared / "nist/certified.json").read_text())["Longley"]["params"]
    found = json.loads(run("fit", formula, shared / "nist/Longley.csv", "--json"))
    assert found["params"] == pytest.approx({k: float(v) for k, v in certified.items()}, rel=1e-12)
    assert "chain rule" in run("derive", formula)


def test_fit_save_predict(run):
    found = json.loads(run("fit", LINE, "b.csv", "--json", "--save", "fit.json"))
    assert found["params"] == pytest.approx({"w": 1.99, "b": 1.05})
    assert found["stderr"]["w"] == pytest.approx((0.107 / 3 / 10) ** 0.5)
    header, *values = run("predict", "fit.json", "b.csv").split()
    assert header == "y"
    np.testing.assert_allclose(np.array(values, float), 1.99 * np.arange(1, 6) + 1.05)


@pytest.mark.parametrize(
    ("left", "header"), [("log(y)", "log(y)"), ("-y", "'-y"), ("max(y, 4)", '"max(y, 4)"')]
)
def test_predictions_are_headed_by_the_left_side(run, left, header):
    run("fit", "--save", "fit.json", "--", f"{left} = w*x", "b.csv")
    assert run("predict", "fit.json", "b.csv").splitlines()[0] == header


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--bounds", "w=:1.5"], {"w": 1.5, "b": 2.52}),
        (["--fixed", "b=2"], {"w": 95.2 / 55, "b": 2}),
        (["--penalty", "lam*w^2", "--constant", "lam=2"], {"w": 0.995, "b": 7.02 - 3 * 0.995}),
        (
            ["--start", "w=1,b=2", "--learning-rate", "0.01", "--epochs", "1"],
            {"w": 1.1608, "b": 2.0404},
        ),
    ],
)
def test_options(run, options, expected):
    assert json.loads(run("fit", LINE, "b.csv", "--json", *options))["params"] == pytest.approx(
        expected
    )


def test_minimize(run):
    assert json.loads(run("minimize", "x^2 + 2*x + 1", "--start", "x=10", "--json"))[
        "params"
    ] == pytest.approx({"x": -1})
    assert "maximum" in run("minimize", "-(x - 3)^2", "--maximize")


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (["--version"], 0, "symgd 0."),
        (["fit", "--help"], 0, "Examples"),
        (["derive", LINE], 0, r"\begin{align*}"),
        (["derive", "(2*x + 1)^2", "--format", "text"], 0, "8x + 4"),
        (["code", LINE], 0, "def gradient(w, b, x, y)"),
        (["fit", LINE, "b.csv", "--learning-rate", "1"], 1, "must be below 0.0845"),
        (["minimize", "exp(-x) + 1"], 1, "no minimum"),
        (["check", ROOT / "examples/slip.md"], 1, "factor"),
        (["check", "nowhere.md"], 2, "nowhere.md"),
        (["derive", "wx + b"], 2, "w*x"),
        (["fit", "y = w*z", "b.csv"], 2, "no column 'z'"),
        (["fit", LINE, "b.csv", "--start", "w"], 2, "w=1"),
        (["fit", LINE, "b.csv", "--save", "b.csv"], 2, "already an input"),
        (["fit", LINE, "b.csv", "--plot", "a.doc"], 2, "png"),
        (["predict", "b.csv", "b.csv"], 2, "not JSON"),
    ],
)
def test_exit_status(run, arguments, status, says):
    assert says in " ".join(run(*arguments, status=status).split())


def test_check_as_json(run):
    (report,) = json.loads(run("check", ROOT / "examples/slip.md", "--json", status=1))
    wrong = next(claim for claim in report["claims"] if claim["verdict"] == "wrong")
    assert (report["verdict"], wrong["mistake"]) == ("wrong", "factor")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(source, tmp_path):
    def python(*arguments, **options):
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=tmp_path, text=True, **options
        )

    if source == "wheel":
        python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    python(
        "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--target", ".", package
    )
    assert python("-c", "import symgd; print(symgd.__file__)").startswith(str(tmp_path))
    assert (tmp_path / "symgd/py.typed").exists()
    python("-m", "symgd", "derive", LINE, "-o", "note.md")
    assert "correct" in python("-m", "symgd", "check", "note.md")
    assert "Converged" in python(
        "-m", "symgd", "fit", "price = w*area + b", ROOT / "examples/houses.csv"
    )


@pytest.mark.parametrize(("command", "shown"), [("code", "def gradient"), ("derive", r"\frac")])
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_output_is_appended_to_a_log(tmp_path, command, shown, name):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as stream:
        arguments = [sys.executable, "-m", "symgd", command, LINE, "-o", name]
        subprocess.run(arguments, stdout=stream, check=True)
    assert log.read_text().startswith("earlier\n")
    assert shown in log.read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_one_error():
    with open("/dev/full", "w") as full:
        arguments = [sys.executable, "-m", "symgd", "code", LINE]
        ended = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, len(ended.stderr.splitlines())) == (2, 1)
    assert "No space left" in ended.stderr


def test_running_out_of_memory_is_one_error(run, monkeypatch):
    monkeypatch.setattr("symgd.Model.fit", lambda *_, **__: np.empty(2**59))
    assert "error: Out of memory" in run("fit", LINE, "b.csv", status=2)


def test_windows_does_not_take_a_formula_for_a_file_pattern(run, monkeypatch, capfd):
    Path("a.xlsx").touch()
    core = sys.modules[type(typer.main.get_command(app)).main.__module__]
    monkeypatch.setattr(core, "os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    monkeypatch.setattr("sys.argv", ["symgd", "derive", "a*x", "--format", "text"])
    with pytest.raises(SystemExit):
        main()
    assert "∂f/∂a" in capfd.readouterr().out


def test_a_piped_table_without_a_header(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"1 3\n2 5\n4 9\n")))
    found = json.loads(run("fit", LINE, "-", "--names", "x,y", "--json"))
    assert found["params"] == pytest.approx({"w": 2, "b": 1})
