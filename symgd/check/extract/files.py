"""Read a note's file into texts: the whole of it, or a notebook's cells."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from symgd.check.limits import MAX_FILE_BYTES
from symgd.errors import SymgdError

LATEX_SUFFIXES = (".tex", ".latex")
SUFFIXES = (".md", ".markdown", ".rmd", ".qmd", ".mdx", ".ipynb", *LATEX_SUFFIXES)
_MAGICS = ("%%latex", "%%markdown")


class Text(NamedTuple):
    content: str
    cell: int | None = None
    is_latex: bool = False


def read_texts(path: Path) -> list[Text]:
    suffix = path.suffix.lower()
    try:
        if path.is_file() and suffix not in SUFFIXES:
            raise SymgdError(f"{path}: a note must be Markdown (.md), LaTeX (.tex) or .ipynb.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SymgdError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Split the note.")
        content = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SymgdError(f"Cannot read {path}: {error.strerror}. Name a note's file.") from None
    except UnicodeDecodeError:
        raise SymgdError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if suffix != ".ipynb":
        return [Text(content, is_latex=suffix in LATEX_SUFFIXES)]
    try:
        return list(_cells(json.loads(content)))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise SymgdError(f"{path} is not a Jupyter notebook. Save it again from Jupyter.") from None


def notes_in(folder: Path) -> list[Path]:
    """The notes below a folder, leaving out hidden ones such as a notebook's checkpoints."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def _cells(notebook: Any) -> Iterator[Text]:
    sheets = notebook.get("worksheets", [notebook])  # format 3 keeps its cells in worksheets
    cells = [cell for sheet in sheets for cell in sheet["cells"]]
    for number, cell in enumerate(cells, 1):
        source = "".join(cell.get("source", cell.get("input", "")))
        if cell["cell_type"] == "heading":
            yield Text("# " + source, number)
        elif cell["cell_type"] in ("markdown", "raw"):
            yield Text(source, number)
        elif source.startswith(_MAGICS):
            yield Text("\n" + source.partition("\n")[2], number)


def as_texts(text: str) -> list[Text]:
    if not isinstance(text, str):
        raise SymgdError(
            f"A note must be text, not {type(text).__name__}. For a file, use check_file."
        )
    is_latex = bool(
        re.search(r"^\s*(\\documentclass|\\begin\{document\}|% ?symgd:)", text, re.MULTILINE)
    )
    return [Text(text.replace("\r\n", "\n"), is_latex=is_latex)]
