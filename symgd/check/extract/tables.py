"""Read a table of numbers, in Markdown or LaTeX, as the data and results of a worked example."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import isclose

_NUMBER = re.compile(
    r"\$?\s*([-−+]?\d+(?:\.\d+)?(?: ?\\times 10\^\{?-?\d+\}?)?|-?10\^\{-?\d+\})\s*\$?"
)
_PLAIN = re.compile(r"-?\d+(\.\d+)?")
_RULE = re.compile(r"[\s|:-]+")
_BAR = re.compile(r"(?<!\\)\|")
_AMPERSAND = re.compile(r"(?<!\\)&")
_TABULAR = re.compile(r"\\(begin|end)\{tabular\}(?:\{[^{}]*\})?")
_RULES = re.compile(r"\\\\.*|\\(?:hline|toprule|midrule|bottomrule)")
_NAME = re.compile(r"\$`?([^$=`]+)(?:=[^$]*)?`?\$|\(([A-Za-z]\d?)\)|^([A-Za-z]\d?)$")
_TEXT = r"\\(?:text|mathrm)\{(?:\\.|[^{}\\]|\{\})*\}"
_ROW_INDEX = re.compile(r"\^\{\([a-z]\)\}|\^\([a-z]\)|_\{?[in]\}?(?![\w,])")
_LAYER_AND_ROW = re.compile(r"(\^\{\[\d+\])\([a-z]\)\}")
_COUNTS_ROWS = re.compile(r"i|#|no\.?|row|example|sample|point", re.IGNORECASE)
_COUNTS_STEPS = re.compile(r"\b(step|iter\w*|epoch)s?\b|^\$?k\$?$", re.IGNORECASE)
_TOTAL = re.compile(r"\b(totals?|sums?|means?|average|avg)\b|Sigma|[Σ∑]|[合总]计|平均", re.I)
_BEFORE = re.compile(r"\b(old|before|initial|start\w*|current)\b", re.IGNORECASE)
_SLOPE = re.compile(r"grad|deriv|partial|∂", re.IGNORECASE)
_AFTER = re.compile(r"\b(new|after|updated|next)\b", re.IGNORECASE)

Row = tuple[int, list[str]]  # its line and its cells


def data_of_tables(lines: list[str]) -> Iterator[tuple[int, str]]:
    """For each line of a table, what it says, such as `x^{(2)} = 4, \\quad y^{(2)} = 7`."""
    for table in (*_in_markdown(lines), *_in_latex(lines)):
        rows = [*table[:1], *(row for row in table[1:] if not _is_summary(row, table))]
        cells = [[(at, cell) for cell in row] for at, row in rows]
        found = list(_series(list(zip(*cells, strict=False)))) or list(_series(cells))
        for at, group in groupby(sorted(found, key=lambda pair: pair[0]), lambda pair: pair[0]):
            yield at, r", \quad ".join(formula for _, formula in group)


def _in_markdown(lines: list[str]) -> Iterator[list[Row]]:
    for is_table, group in groupby(enumerate(lines), key=lambda row: row[1].count("|") > 1):
        numbered = list(group)
        if is_table and any(_RULE.fullmatch(line) for _, line in numbered):
            rows = ((at, line.strip().strip("|")) for at, line in numbered)
            yield [(at, _cells(_BAR, line)) for at, line in rows if not _RULE.fullmatch(line)]


def _in_latex(lines: list[str]) -> Iterator[list[Row]]:
    rows: list[Row] | None = None
    for at, line in enumerate(lines):
        edge = _TABULAR.search(line)
        rows = [] if edge and edge[1] == "begin" else rows
        if rows is not None and "&" in line:
            rows.append((at, _cells(_AMPERSAND, _RULES.sub("", _TABULAR.sub("", line)))))
        if rows is not None and edge and edge[1] == "end":
            yield rows
            rows = None


def _is_summary(row: Row, table: list[Row]) -> bool:
    """A row of totals says so, or is the last one, has no label, and has the sum of each column."""
    if _TOTAL.search(row[1][0]):
        return True
    columns = zip(*(cells for _, cells in table[1:]), strict=False)
    plain = (column for column in columns if all(map(_PLAIN.fullmatch, column)))
    numbers = [[*map(float, column)] for column in plain]
    is_last = row is table[-1] and not row[1][0] and bool(numbers)
    return is_last and all(isclose(sum(column[:-1]), column[-1]) for column in numbers)


def _cells(separator: re.Pattern[str], line: str) -> list[str]:
    return [cell.strip(" *\t") for cell in separator.split(line)]


def _series(runs: Sequence[Sequence[tuple[int, str]]]) -> Iterator[tuple[int, str]]:
    """Each run is a heading and its cells. The first may number the examples."""
    if not runs or _COUNTS_STEPS.search(runs[0][0][1]):
        return
    stages = " ".join(cell for _, cell in runs[0][1:])
    if _AFTER.search(stages) and (_BEFORE.search(stages) or _SLOPE.search(stages)):
        yield from _update(runs)
        return
    examples = [str(number) for number in range(1, len(runs[0]))]
    first, *labels = (cell.strip("$ ") for _, cell in runs[0])
    is_index = _COUNTS_ROWS.fullmatch(first) or any(f"({first})" in run[0][1] for run in runs[1:])
    if is_index and all(map(str.isdecimal, labels)):
        examples, runs = labels, runs[1:]
    for (_, heading), *cells in runs:
        numbers = [(at, found[1]) for at, cell in cells if (found := _NUMBER.fullmatch(cell))]
        if (name := _name(heading)) and len(numbers) == len(examples):
            for example, (at, number) in zip(examples, numbers, strict=True):
                yield at, f"{name.replace('(#)', f'({example})')} = {number}"


def _update(runs: Sequence[Sequence[tuple[int, str]]]) -> Iterator[tuple[int, str]]:
    """The first run names stages, such as old, gradient and new. Each other is a parameter's."""
    for (_, heading), *cells in runs[1:]:
        name = (_name(heading) or "").removesuffix("^{(#)}")
        for (_, stage), (at, cell) in zip(runs[0][1:], cells, strict=True):
            if not (name and (number := _NUMBER.fullmatch(cell))):
                continue
            if _AFTER.search(stage):
                yield at, rf"{name}^{{\text{{new}}}} = {number[1]}"
            elif _BEFORE.search(stage):
                yield at, f"{name} = {number[1]}"


def _name(heading: str) -> str | None:
    """With (#) where the example's number goes."""
    if not (named := _NAME.search(heading)):
        return None
    name = _ROW_INDEX.sub("", (named[1] or named[2] or named[3]).strip())
    name = re.sub(r"^([A-Za-z])(\d)$", r"\1_\2", name)
    layered = _LAYER_AND_ROW.sub(r"\1(#)}", name)
    if re.search(r"[-+(/^]|\\frac|\\partial|\\sum", re.sub(_TEXT, "", name)) and layered == name:
        return None
    return layered if layered != name else name + "^{(#)}"
