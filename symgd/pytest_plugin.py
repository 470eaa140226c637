"""`pytest --symgd` collects each note as a test. Without the option, nothing more is imported."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from symgd.errors import SymgdError


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("symgd").addoption(
        "--symgd",
        action="store_true",
        help="check the derivations in Markdown, LaTeX and notebook files",
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> NoteFile | None:
    if not parent.config.getoption("symgd"):
        return None
    from symgd.check.extract.files import SUFFIXES

    is_note = file_path.suffix.lower() in SUFFIXES
    return NoteFile.from_parent(parent, path=file_path) if is_note else None


class NoteFile(pytest.File):
    def collect(self) -> Iterator[NoteItem]:
        yield NoteItem.from_parent(self, name="derivation")


class NoteItem(pytest.Item):
    def runtest(self) -> None:
        from symgd.check import check_file

        report = check_file(self.path)
        if not report.claims and not self.session.isinitpath(self.path):
            pytest.skip("nothing to check")  # a README beside the notes; naming it makes it fail
        if not report.ok:
            pytest.fail(str(report), pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, SymgdError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"derivation in {self.path.name}"
