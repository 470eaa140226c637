"""The `check` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import symgd
from symgd.cli import options as o
from symgd.errors import SymgdError
from symgd.files import write_atomically


def check(
    paths: Annotated[
        list[Path],
        Argument(metavar="PATH...", help="Markdown, LaTeX or notebooks, or folders of them."),
    ],
    given: Annotated[
        Path | None, Option(metavar="FILE", help="A note whose definitions hold in each one.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write the notes with each line marked.")
    ] = None,
    skip_empty: Annotated[
        bool, Option("--skip-empty", help="Pass over a named file that has nothing to check.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Find the wrong lines of a derivation, and say what is wrong with them."""
    from symgd.check.extract.files import notes_in, read_texts

    if given is not None:
        read_texts(given)  # so that a fault in it is reported once
    reports = []
    for path in paths:
        for file in notes_in(path) if path.is_dir() else [path]:
            try:
                found = symgd.check_file(file, given=given)
            except SymgdError as error:
                print(f"error: {error}", file=sys.stderr)
                reports.append(symgd.Report((), str(file)))
                continue
            if found.claims or not (skip_empty or path.is_dir()):
                reports.append(found)
                if not as_json:
                    print(found)
    if not reports and not skip_empty:
        raise SymgdError(f"Found nothing to check in {paths[0]}. Name a note, or a folder of them.")
    if as_json:
        print(json.dumps([found.as_dict() for found in reports], ensure_ascii=False))
    if report is not None:
        from symgd.check.page import as_html

        write_atomically(report, as_html(reports))
    verdicts = {found.verdict for found in reports}
    raise typer.Exit(1 if "wrong" in verdicts else 2 if "unchecked" in verdicts else 0)
