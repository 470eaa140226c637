"""Assertions for test suites."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from symgd.check import Report, check_file
from symgd.errors import SymgdError

if TYPE_CHECKING:
    from symgd.model import Model


def assert_derivation(subject: Model | str | os.PathLike[str], claims: Any = None) -> Report:
    """Raise AssertionError, with the diagnosis, unless every claim is correct.

    Takes a model and its claims, as `Model.check` does, or the path of a note.
    """
    __tracebackhide__ = True
    if isinstance(subject, str | os.PathLike):
        if claims is not None:
            raise SymgdError("A note makes its own claims. To check others, pass a symgd.Model.")
        report = check_file(subject)
    else:
        report = subject.check(claims)
    if not report.ok:
        raise AssertionError(str(report))
    return report
