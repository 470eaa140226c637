"""The `check` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

import symgd
from symgd.cli import options as o
from symgd.errors import SymgdError


def check(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Markdown, LaTeX or notebooks.")],
    as_json: o.Json = False,
) -> None:
    """Find the first wrong line of a derivation, and say what is wrong with it."""
    results = []
    for file in files:
        try:
            report = symgd.check_file(file)
        except SymgdError as error:
            print(f"error: {error}", file=sys.stderr)
            results.append({"file": str(file), "verdict": "unchecked", "claims": []})
            continue
        results.append(report.as_dict())
        if not as_json:
            print(report)
    if as_json:
        print(json.dumps(results, ensure_ascii=False))
    verdicts = {result["verdict"] for result in results}
    raise typer.Exit(1 if "wrong" in verdicts else 2 if "unchecked" in verdicts else 0)
