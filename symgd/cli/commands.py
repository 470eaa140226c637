"""The commands. Each only turns options into one call of the Python interface."""

import csv
import io
import json
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import symgd
from symgd.cli import options as o
from symgd.cli.check import check
from symgd.errors import SymgdError, SymgdWarning
from symgd.files import open_descriptor, refuse_read_only, write_atomically

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_FORMATS = {"latex": ".tex", "markdown": ".md", "text": ".txt"}
# So that a formula may start with a minus sign.
_LENIENT = {"ignore_unknown_options": True}


def _examples(*lines: str) -> str:
    return "Examples:\n\n" + "\n\n".join(f"symgd {line}" for line in lines)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"symgd {version('symgd')}")
        raise typer.Exit


@app.callback(
    epilog=_examples(
        'derive "y = w*x + b" --format text', 'fit "y = w*x + b" data.csv', "check notes.md"
    )
)
def _symgd(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Derive, fit and check regression models."""


def _model(formula: str, loss: Any, params: Any, penalty: Any, constants: Any, weights: Any) -> Any:
    values = o.values(constants, "--constant")
    return symgd.Model(
        formula,
        loss=loss or "mse",
        params=params,
        penalty=penalty,
        constants=values,
        weights=weights,
    )


def _emit(text: str, output: Path | None) -> None:
    text = text.rstrip("\n") + "\n"
    if output is None:
        sys.stdout.write(text)
    else:
        write_atomically(output, text)


def _protect(inputs: list[Path], *outputs: Path | None) -> None:
    """Refuses, before any work, an output that would destroy an input or cannot be made."""
    taken = {path.resolve() for path in inputs}
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise SymgdError(f"{output} is already an input or an output. Choose another name.")
        if output.is_dir() or not output.parent.is_dir():
            raise SymgdError(f"Cannot write {output}. Name a file in a folder that exists.")
        if open_descriptor(output) is None:
            refuse_read_only(output)
            taken.add(output.resolve())


@app.command(
    context_settings=_LENIENT,
    epilog=_examples(
        'derive "y = w*x + b" --format text',
        'derive "y = dot(w, x) + b" --penalty "lam*dot(w, w)" --form matrix -o ridge.tex',
        'derive "(2*x + 1)^2"',
    ),
)
def derive(
    formula: o.Formula,
    loss: o.Loss = None,
    params: o.Params = None,
    penalty: o.Penalty = None,
    constants: o.Constants = None,
    weights: o.Weights = None,
    form: Annotated[str, Option(help="index or matrix.")] = "index",
    wrt: Annotated[str | None, Option(metavar="NAME", help="Only this parameter.")] = None,
    notation: Annotated[str, Option(help="superscript, x⁽ⁱ⁾, or subscript, xᵢ.")] = "superscript",
    format: Annotated[
        str | None, Option(help="latex (default), markdown or text; with -o, by its suffix.")
    ] = None,
    output: o.Output = None,
) -> None:
    """Print a model's gradient, one rule a line. With no target, differentiate a plain function."""
    from symgd.language.specification import is_plain_function

    if format not in (None, *_FORMATS):
        raise SymgdError(f"There is no format {format!r}. Choose from {', '.join(_FORMATS)}.")
    if not any([loss, params, penalty, constants, weights, form != "index"]) and is_plain_function(
        formula
    ):
        derivation = symgd.derive(formula, wrt)
    else:
        derivation = _model(formula, loss, params, penalty, constants, weights).derive(
            form, wrt, notation
        )
    is_file = output is not None and open_descriptor(output) is None
    if output and is_file and (format is None or output.suffix.lower() == _FORMATS[format]):
        derivation.save(output)
    else:
        views = {"markdown": derivation.markdown, "text": derivation.__str__}
        _emit(views.get(format or "", derivation.latex)(), output)


@app.command(
    epilog=_examples(
        'fit "price = w*area + b" houses.csv --plot fit.png',
        'fit "y = w*x + b" data.csv --method sgd --learning-rate 0.01 --epochs 20',
        'fit "y = a*exp(-k*t) + c" cooling.xlsx --bounds k=0: --report fit.html',
    )
)
def fit(
    formula: o.Formula,
    table: o.Table,
    loss: o.Loss = None,
    params: o.Params = None,
    penalty: o.Penalty = None,
    constants: o.Constants = None,
    weights: o.Weights = None,
    method: o.Method = None,
    learning_rate: o.Rate = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    tol: o.Tolerance = None,
    start: o.Start = None,
    fixed: o.Fixed = None,
    bounds: o.Bounds = None,
    shuffle: o.Shuffle = True,
    seed: o.Seed = 0,
    record: o.Record = "epoch",
    features: o.Features = None,
    missing: o.Missing = "error",
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    names: o.Names = None,
    as_json: o.Json = False,
    save: o.Save = None,
    plot: o.Plot = None,
    report: o.Report = None,
) -> None:
    """Fit a model to a table."""
    if os.path.isfile(formula) and not table.exists():
        raise SymgdError(f'The formula comes first, as in: symgd fit "{table}" {formula}')
    _protect([table], save, plot, report)
    model = _model(formula, loss, params, penalty, constants, weights)
    result = _quietly(
        model.fit,
        symgd.read_table(table, decimal=decimal, sheet=sheet, encoding=encoding, names=names),
        **_descent(method, learning_rate, epochs, tol, start, fixed, bounds),
        batch_size=batch_size,
        shuffle=shuffle,
        seed=seed,
        record=record,
        features=o.columns(features),
        missing=missing,
    )
    _conclude(result, as_json, save, plot, report)


@app.command(
    context_settings=_LENIENT,
    epilog=_examples(
        'minimize "x^2 + 2*x + 1" --start x=10 --learning-rate 0.1 --plot steps.png',
        'minimize "-(x - 3)^2" --maximize',
    ),
)
def minimize(
    formula: Annotated[str, Argument(metavar="FORMULA", help='Such as "x^2 + 2*x + 1".')],
    maximize: Annotated[bool, Option("--maximize", help="Climb instead.")] = False,
    method: o.Method = None,
    learning_rate: o.Rate = None,
    epochs: o.Epochs = None,
    tol: o.Tolerance = None,
    start: o.Start = None,
    fixed: o.Fixed = None,
    bounds: o.Bounds = None,
    as_json: o.Json = False,
    save: o.Save = None,
    plot: o.Plot = None,
) -> None:
    """Find a minimum of a plain function."""
    _protect([], save, plot)
    descent = _descent(method, learning_rate, epochs, tol, start, fixed, bounds)
    result = _quietly(symgd.maximize if maximize else symgd.minimize, formula, **descent)
    _conclude(result, as_json, save, plot, None)


def _descent(
    method: Any, rate: Any, epochs: Any, tol: Any, start: Any, fixed: Any, bounds: Any
) -> Any:
    return {
        "method": method,
        "learning_rate": rate,
        "epochs": epochs,
        "tol": tol,
        "start": o.values(start, "--start"),
        "fixed": o.values(fixed, "--fixed"),
        "bounds": o.intervals(bounds),
    }


def _quietly(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """A fit's warnings are also in its message, which is printed."""
    with warnings.catch_warnings(action="ignore", category=SymgdWarning):
        return function(*arguments, **keywords)


def _conclude(
    result: Any, as_json: bool, save: Path | None, plot: Path | None, report: Path | None
) -> None:
    print(json.dumps(result.as_dict(), ensure_ascii=False) if as_json else result.summary())
    if save:
        result.save(save)
    if plot:
        result.save_plot(plot)
    if report:
        result.report(report)
    if result.has_failed:
        raise typer.Exit(1)


@app.command(epilog=_examples("predict fit.json new.csv -o predictions.csv"))
def predict(
    fit: Annotated[Path, Argument(metavar="FIT", help="A file from fit --save.")],
    table: o.Table,
    missing: o.Missing = "error",
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    names: o.Names = None,
    output: o.Output = None,
) -> None:
    """Print a saved fit's prediction for each row of a table, as CSV."""
    _protect([fit, table], output)
    if output and output.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".json"):
        raise SymgdError(f"Predictions are written as CSV. End {output} in .csv.")
    saved = symgd.load(fit)
    rows = symgd.read_table(table, decimal=decimal, sheet=sheet, encoding=encoding, names=names)
    values = saved.predict(rows, missing=missing)
    # A spreadsheet would run a cell that starts like a formula.
    name = f"'{saved.target}" if saved.target[0] in "=+-@" else saved.target
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow([name])
    _emit(header.getvalue() + "\n".join(map(repr, values.tolist())), output)


app.command(epilog=_examples("check homework.tex notes.md lab.ipynb"))(check)


@app.command(epilog=_examples('code "y = sigmoid(dot(w, x) + b)" --loss logistic -o logistic.py'))
def code(
    formula: o.Formula,
    loss: o.Loss = None,
    params: o.Params = None,
    penalty: o.Penalty = None,
    constants: o.Constants = None,
    weights: o.Weights = None,
    output: o.Output = None,
) -> None:
    """Print a standalone NumPy module with predict, loss, gradient and update."""
    _emit(_model(formula, loss, params, penalty, constants, weights).code(), output)
