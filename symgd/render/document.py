"""A derivation as data: headings, paragraphs and equations, each of which writes itself out."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from symgd.render.boxes import Box, broken, columns

_PAGE_EMS = 46  # 10 pt type between margins of an inch
_TERMINAL_COLUMNS = 100
_NOTHING = Box("", "", 0)

EQUALS, BECOMES = Box("=", "=", 1.4), Box(":=", ":=", 1.7)


@dataclass(frozen=True)
class Heading:
    title: str

    def latex(self) -> str:
        return rf"\subsection*{{{self.title}}}"

    def markdown(self) -> str:
        return f"## {self.title}"

    def text(self) -> str:
        return f"{self.title}\n{'─' * len(self.title)}"


@dataclass(frozen=True)
class Paragraph:
    """Plain words, and maths within the line. The words are ours, so need no escaping."""

    parts: tuple[str | Box, ...]

    def latex(self) -> str:
        return "".join(p if isinstance(p, str) else f"${p.latex}$" for p in self.parts)

    markdown = latex

    def text(self) -> str:
        words = "".join(part if isinstance(part, str) else part.text for part in self.parts)
        return textwrap.fill(words, _TERMINAL_COLUMNS)


Phrase = str | Box | Paragraph


def say(template: str, *phrases: Phrase) -> Paragraph:
    """Puts the phrases where the template has {}."""
    first, *rest = template.split("{}")
    parts: list[str | Box] = [first]
    for phrase, words in zip(phrases, rest, strict=True):
        parts += [*(phrase.parts if isinstance(phrase, Paragraph) else [phrase]), words]
    return Paragraph(tuple(parts))


def sentences(paragraphs: Iterable[Paragraph]) -> Paragraph:
    found = list(paragraphs)
    return say(" ".join(["{}"] * len(found)), *found)


def listing(phrases: Iterable[Phrase]) -> Paragraph:
    """a, b and c; or a, b, …, z if there are many."""
    items = list(phrases)
    if len(items) > 8:
        return say("{}, {}, {}, {}", *items[:2], Box(r"\dots", "…", 1.4), items[-1])
    return say(" and ".join(filter(None, [", ".join(["{}"] * (len(items) - 1)), "{}"])), *items)


class Line(NamedTuple):
    """One equation. `left` is None where it goes on from the line above."""

    left: Box | None
    relation: Box
    right: Box
    rule: str = ""


@dataclass(frozen=True)
class Equations:
    """Lines that are aligned at their relation, with each rule at the right."""

    lines: tuple[Line, ...]

    def _fitted(self, room: float, measure: Callable[[Box], float]) -> Iterator[Line]:
        room -= max(measure(line.left or _NOTHING) + measure(line.relation) for line in self.lines)
        for line in self.lines:
            first, *rest = broken(line.right, room, measure)
            yield line._replace(right=first)
            yield from (Line(None, _NOTHING, part) for part in rest)

    def rows(self) -> list[tuple[str, str, str]]:
        """The LaTeX left of the alignment point and right of it, and the rule, for each row."""
        longest = max(len(line.rule) for line in self.lines)
        room = _PAGE_EMS - (0.46 * longest + 1.5 if longest else 0)
        start = {"": r"\qquad"}
        return [
            ((left or _NOTHING).latex, f"{start.get(is_.latex, is_.latex)} {right.latex}", rule)
            for left, is_, right, rule in self._fitted(room - 1, lambda box: box.width)
        ]

    def _aligned(self, environment: str) -> str:
        rows = []
        for left, right, rule in self.rows():
            start = f"{left}\n  " if left and rule else f"{left} " if left else "  "
            rows.append(f"{start}&{right}" + (rf" && \text{{{rule}}}" if rule else ""))
        body = " \\\\\n".join(rows)
        return f"\\begin{{{environment}}}\n{body}\n\\end{{{environment}}}"

    def latex(self) -> str:
        return self._aligned("align*")

    def markdown(self) -> str:
        return f"$$\n{self._aligned('aligned')}\n$$"

    def text(self) -> str:
        def pad(text: str, width: int) -> str:
            return " " * (width - columns(text))

        room = _TERMINAL_COLUMNS - max(len(line.rule) for line in self.lines) - 7
        lines = list(self._fitted(room, lambda box: columns(box.text)))
        lefts = [(line.left or _NOTHING).text for line in lines]
        rights = [f"{line.relation.text or '   '} {line.right.text}" for line in lines]
        left_width, right_width = max(map(columns, lefts)), max(map(columns, rights))
        return "\n".join(
            f"  {pad(left, left_width)}{left} {right}{pad(right, right_width)}   {rule}".rstrip()
            for left, right, (*_, rule) in zip(lefts, rights, lines, strict=True)
        )


Block = Heading | Paragraph | Equations

_PDFLATEX = r"""\usepackage[T1]{fontenc}
\usepackage{lmodern}
"""
_XELATEX = r"""% Some names are not in Latin letters: compile with xelatex.
\usepackage{fontspec}
\IfFontExistsTF{DejaVu Serif}{\setmainfont{DejaVu Serif}[Scale=0.85]}{}
"""
_CJK = r"""% Some names are in Chinese, Japanese or Korean: compile with xelatex.
\usepackage{xeCJK}
\IfFontExistsTF{Noto Serif CJK SC}{\setCJKmainfont{Noto Serif CJK SC}}{}
"""


def complete_document(fragment: str) -> str:
    fonts = _XELATEX if re.search(r"[^\x00-\u017f]", fragment) else _PDFLATEX
    if columns(re.sub(r"[\u0300-\u0fff]", "", fragment)) > len(fragment):
        fonts = _CJK
    return (
        "\\documentclass{article}\n\\usepackage[margin=1in]{geometry}\n"
        f"\\usepackage{{amsmath,amssymb,parskip}}\n{fonts}\\allowdisplaybreaks\n\\sloppy\n"
        f"\\begin{{document}}\n\n{fragment}\n\\end{{document}}\n"
    )
