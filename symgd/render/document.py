"""A derivation as data: headings, paragraphs and equations, each of which writes itself out."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from symgd.render.boxes import DOTS, Box, broken
from symgd.text import width

_PAGE_EMS = 46  # 10 pt type between margins of an inch
_TERMINAL_COLUMNS = 100
_LONGEST_LISTING = 8
_NOTHING = Box("", "", 0)

EQUALS, BECOMES = Box("=", "=", 1.4), Box(":=", ":=", 1.7)


@dataclass(frozen=True)
class Heading:
    title: str

    def latex(self) -> str:
        return rf"\paragraph{{{self.title}.}}"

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


def enough_for_listing(items: list[Any]) -> list[Any]:
    """Enough of the items to make the same listing, so that thousands need not be printed."""
    return items if len(items) <= _LONGEST_LISTING else [*items[:_LONGEST_LISTING], items[-1]]


def listing(phrases: Iterable[Phrase]) -> Paragraph:
    """a, b and c; or a, b, …, z if there are many."""
    items = list(phrases)
    if len(items) > _LONGEST_LISTING:
        return say("{}, {}, {}, {}", *items[:2], DOTS, items[-1])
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
        def pad(text: str, room: int) -> str:
            return " " * (room - width(text))

        room = _TERMINAL_COLUMNS - max(len(line.rule) for line in self.lines) - 7
        lines = list(self._fitted(room, lambda box: width(box.text)))
        lefts = [(line.left or _NOTHING).text for line in lines]
        rights = [f"{line.relation.text or '   '} {line.right.text}" for line in lines]
        left_width, right_width = max(map(width, lefts)), max(map(width, rights))
        return "\n".join(
            f"  {pad(left, left_width)}{left} {right}{pad(right, right_width)}   {rule}".rstrip()
            for left, right, (*_, rule) in zip(lefts, rights, lines, strict=True)
        )


Block = Heading | Paragraph | Equations

_CLASS = r"""\documentclass[a4paper]{article}
\usepackage[hmargin=2cm,vmargin=1.3cm,footskip=0.7cm]{geometry}
\usepackage{amsmath,amssymb}
"""
_BEGIN = r"""\allowdisplaybreaks
\sloppy
\setlength{\parindent}{0pt}
\begin{document}
\setlength{\abovedisplayskip}{4pt plus 2pt minus 2pt}
\setlength{\belowdisplayskip}{4pt plus 2pt minus 2pt}
"""
_PDFLATEX = r"""\usepackage[T1]{fontenc}
\usepackage{lmodern}
"""
_XELATEX = r"""% Some names are not in Latin letters: compile with xelatex.
\usepackage{fontspec}
\IfFontExistsTF{DejaVu Serif}{\setmainfont{DejaVu Serif}[Scale=0.85]}{}
"""
_CJK = r"""\usepackage{xeCJK}
\IfFontExistsTF{Noto Serif CJK SC}{\setCJKmainfont{Noto Serif CJK SC}}{}
"""


def complete_document(fragment: str) -> str:
    """With the fonts that its names need."""
    foreign = set(re.findall(r"[^\x00-\u017f]", fragment))
    has_wide = any(width(letter) == 2 for letter in foreign)
    fonts = _XELATEX + _CJK * has_wide if foreign else _PDFLATEX
    # Editors read this line to pick the compiler.
    return (
        "% !TEX program = xelatex\n" * bool(foreign)
        + f"{_CLASS}{fonts}{_BEGIN}\n{fragment}\n\\end{{document}}\n"
    )
