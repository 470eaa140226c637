"""Read a Markdown table of numbers as the data of a worked example."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

_NUMBER = re.compile(r"\$?\s*([-−]?\d+(?:\.\d+)?)\s*\$?")
_RULE = re.compile(r"[\s|:-]+")
_NAME = re.compile(r"\$([^$=]+)\$|\(([A-Za-z]\d?)\)|^([A-Za-z]\d?)$")
_ROW_INDEX = re.compile(r"\^\{?\(i\)\}?|_\{?i\}?(?!\w)")


def data_of_tables(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """For each table, its last line and a formula such as `x = [1, 2, 4]` for each variable."""
    for is_table, group in groupby(enumerate(lines), key=lambda row: row[1].count("|") > 1):
        numbered = list(group)
        if not is_table or not any(_RULE.fullmatch(line) for _, line in numbered):
            continue
        rows = [
            [cell.strip() for cell in line.strip().strip("|").split("|")]
            for _, line in numbered
            if not _RULE.fullmatch(line)
        ]
        columns = list(zip(*rows, strict=False))
        yield numbered[-1][0], list(_series(columns)) or list(_series(rows))


def _series(runs: Sequence[Sequence[str]]) -> Iterator[str]:
    for heading, *cells in runs:
        numbers = [found[1] for cell in cells if (found := _NUMBER.fullmatch(cell))]
        named = _NAME.search(heading)
        if named and len(numbers) == len(cells) > 1:
            name = _ROW_INDEX.sub("", named[1] or named[2] or named[3])
            name = re.sub(r"^([A-Za-z])(\d)$", r"\1_\2", name)
            if name.strip() != "i" and not re.search(r"[-+(]", name):
                yield f"{name} = [{', '.join(numbers)}]"
