"""Verify hand derivations.

`reading` turns a note into equations, `verdicts` decides what each one claims, `trials` compares
its sides through `evaluation`, and `diagnosis` explains a difference. Nothing here uses the rules
or the code that symgd derives, so it can judge them too.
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
    from symgd.check.limits import OverLimit
    from symgd.check.reading.note import Note
    from symgd.check.reading.sources import read_passages
    from symgd.check.verdicts.judge import Judge

    try:
        return Report(tuple(Judge(Note(read_passages(Path(path)))).run()), os.fspath(path))
    except OverLimit as error:
        raise SymgdError(f"{path}:{error.line}: {error}") from None
    except RecursionError:
        raise SymgdError(
            f"{path}: a formula stacks too many scripts or accents. Flatten it."
        ) from None


def check_claims(spec: Specification, claims: Any) -> Report:
    """Check claimed derivatives of a model's loss."""
    from symgd.check.models.claims import judge_claims

    return Report(tuple(judge_claims(spec, claims)))
