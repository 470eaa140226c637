"""Cut a text into passages of mathematics, each with the prose that leads up to it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from symgd.check.extract import plain
from symgd.check.extract.files import Text
from symgd.check.extract.markup import END, SKIP, START, from_latex, from_markdown

_OPENER = re.compile(
    r"""(?P<macro>\\(?:(?:re)?newcommand|providecommand|DeclareMathOperator|def)(?![a-zA-Z]))
      | \\begin\{(?P<environment>(?:equation|align|aligned|alignat|flalign|gather|gathered
                                   |multline|eqnarray|displaymath|math|split|dmath)(?:\\?\*)?)\}
      | \\?(?P<display>\$\$)|(?P<delimiter>\x02|\$`|\$|\\\\?\(|\\\[|\\\\\[(?![\d.]+[a-z]{2}\]))
      | \\.""",
    re.VERBOSE,
)
_CLOSERS = {"$`": "`$", r"\(": r"\)", r"\[": r"\]", r"\\(": r"\\)", r"\\[": r"\\]"}
_CLOSERS[START] = END
_INLINE = re.compile(r"(?:[^$\\\n]|\\.|\n(?![ \t]*\n))++\$", re.DOTALL)
_PRICE = re.compile(r"\d[\d,.]*[kKM]?[\s,.;:)/-][^\\=^_]*[\s(/-]\$|\d[^\\=^_]*\$\d")
_GOES_ON = re.compile(r"[-+*/·×^(\d]|(?:[b-z]|times|plus|minus|over|of|\w+ed by)\b|[乘除加减]")
_DOUBLED = re.compile(r"(?<!\\)\\\\(?=[,;!{}|])(?!\{\\(?!begin))")
_COMMAND = re.compile(r"(?<!\\)(\\+)[a-zA-Z]{2}")


@dataclass(frozen=True)
class Passage:
    text: str
    line: int = 1
    cell: int | None = None
    prose: str = ""
    is_display: bool = True
    is_stray: bool = False  # an equation with no delimiters around it, or with one missing
    is_skipped: bool = False  # by a `symgd: skip` comment


def read_passages(texts: list[Text]) -> list[Passage]:
    """The passages of a note, in order. Each text ends in an empty one, for its last prose."""
    passages = []
    is_skipping = False
    for passage in (found for text in texts for found in _joined(_find(text))):
        is_skipping |= SKIP in passage.prose
        if is_skipping and (passage.is_display or "=" in passage.text) and passage.text.strip():
            passage, is_skipping = replace(passage, is_skipped=True), False
        passages.append(passage)
    return passages


def _find(source: Text) -> Iterator[Passage]:
    text = (from_latex if source.is_latex else from_markdown)(source.content)
    position = prose_start = 0
    line = 1
    absent: set[str] = set()
    while True:
        opener = _OPENER.search(text, position)
        span = _extent(text, opener, absent) if opener else (len(text),) * 3
        if opener and not span:
            position = opener.end()
            continue
        assert span
        start, stop, position = span
        prose = text[prose_start : opener.start() if opener else start]
        rows = prose.split("\n")
        said = 0  # how many rows of the prose have been handed on
        for at, row in enumerate(rows):
            is_whole = (at > 0 or not prose_start) and (at < len(rows) - 1 or not opener)
            tex = plain.as_tex(row) if is_whole and not source.is_latex else None
            if tex or plain.is_mathematical(row):
                lead, said = "\n".join(["", *rows[said:at], ""]), at + 1
                yield Passage(tex or row, line + at, source.cell, lead, is_stray=not tex)
        line += text.count("\n", prose_start, start)
        formula = text[start:stop] if source.is_latex else _undoubled(text[start:stop])
        is_inline = not opener or opener["delimiter"] in ("$", "$`", r"\(", r"\\(")
        stands_alone = not rows[-1].strip() and text[position : position + 1] in ("", "\n")
        prose = "\n".join(rows[said:]) + "\n\n" * (not opener)
        yield Passage(formula, line, source.cell, prose, stands_alone or not is_inline)
        if not opener:
            return
        line += text.count("\n", start, position)
        prose_start = position


def _undoubled(formula: str) -> str:
    """Markdown eats backslashes, so authors double some of them, or all."""
    if {len(slashes) for slashes in _COMMAND.findall(formula)} == {2}:
        return formula.replace("\\\\", "\\")
    return _DOUBLED.sub(r"\\", formula)


def _joined(passages: Iterator[Passage]) -> Iterator[Passage]:
    """Make one formula of `$h$ = $a$ + $b$`, unless part of it is left out in the prose."""
    parts: list[Passage] = []
    for passage in passages:
        link = passage.prose.strip(" ")
        is_open = parts[1:] or (parts and link == "=")
        if is_open and passage.text and not passage.is_stray and link in ("", *"=+-*/"):
            parts.append(passage)
            continue
        if parts[1:] and not _GOES_ON.match(link):
            rest = "".join(part.prose + part.text for part in parts[1:])
            parts = [replace(parts[0], text=parts[0].text + rest)]
        yield from parts
        parts = [passage]
    yield from parts


def _extent(text: str, opener: re.Match[str], absent: set[str]) -> tuple[int, int, int] | None:
    """Where the mathematics starts and stops, and where prose resumes."""
    start = opener.end()
    if opener["macro"]:
        stop = _end_of_macro(text, start)
        return opener.start(), stop, stop
    if opener["delimiter"] == "$":
        inline = _INLINE.match(text, start)
        if not inline or _PRICE.match(text, start, min(start + 500, inline.end() + 1)):
            return None
        return start, inline.end() - 1, inline.end()
    if opener["environment"]:
        closer = rf"\end{{{opener['environment']}}}"
    else:
        closer = opener["display"] or _CLOSERS.get(opener["delimiter"], "")
    if not closer or closer in absent:
        return None
    stop = text.find(closer, start)
    if stop < 0:
        absent.add(closer)
        return None
    if opener["environment"]:
        return opener.start(), stop + len(closer), stop + len(closer)
    return start, stop, stop + len(closer)


def _end_of_macro(text: str, start: int) -> int:
    depth = 0
    name = re.compile(r"\*?\s*(\{\s*\\\w+\s*\})?").match(text, start)
    for brace in re.compile(r"\\.|[{}]").finditer(text, name.end() if name else start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if brace[0] == "}" and depth <= 0:
            return brace.end()
    return len(text)
