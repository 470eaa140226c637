"""Verify hand derivations.

A note passes through `sources`, `macros`, `lexer`, `layout` and `parser` (how it looks), then
`meaning` and `note` (what it says), and `judge` compares the sides of each `=` with `evaluate`.
Nothing here uses the rules or the code that symgd derives, so it can judge them too.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symgd.check.report import Claim, Report
from symgd.errors import SymgdError

if TYPE_CHECKING:
    from symgd.language import Specification

__all__ = ["Claim", "Report", "check_claims", "check_file"]


def check_file(path: str | os.PathLike[str]) -> Report:
    """Check a Markdown, LaTeX or notebook file, which defines its own hypothesis and loss."""
    from symgd.check.judge import Judge
    from symgd.check.limits import OverLimit
    from symgd.check.note import Note
    from symgd.check.sources import read_passages

    try:
        note = Note(read_passages(Path(path)))
    except OverLimit as error:
        raise SymgdError(f"{path}:{error.line}: {error}") from None
    return Report(tuple(Judge(note).run()), os.fspath(path))


def check_claims(spec: Specification, claims: Any) -> Report:
    """Check claimed derivatives of a model's loss."""
    from symgd.check.claims import judge_claims

    return Report(tuple(judge_claims(spec, claims)))
