"""A derivation as data: headings, paragraphs and equations, each of which writes itself out."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from symgd.render.boxes import DOTS, Box, broken
from symgd.render.markdown import maths
from symgd.text import width

_PAGE_EMS = 46  # 10 pt type between margins of an inch
_WIDEST_LEFT = 13  # ems; a wider derivative on the left gets a row to itself
_TERMINAL_COLUMNS = 100
_LONGEST_LISTING = 8
_SHORTEST_ELIDED = 5
_MOST_NAMES = 40  # in a row, with no pattern to them
_NOTHING, _INDENT = Box("", "", 0), Box(r"\qquad", "", 0)

EQUALS, BECOMES = Box("=", "=", 1.4), Box(":=", ":=", 1.7)


@dataclass(frozen=True)
class Heading:
    title: str

    def latex(self) -> str:
        return rf"\paragraph{{{self.title}.}}"

    def markdown(self, may_quote: bool = False) -> str:
        return f"## {self.title}"

    def text(self) -> str:
        return f"{self.title}\n{'─' * len(self.title)}"


@dataclass(frozen=True)
class Paragraph:
    """Plain words, and maths within the line. The words are ours, so need no escaping."""

    parts: tuple[str | Box, ...]

    def latex(self) -> str:
        return "".join(p if isinstance(p, str) else f"${p.latex}$" for p in self.parts)

    def markdown(self, may_quote: bool = False) -> str:
        return "".join(
            p if isinstance(p, str) else maths(p.latex, False, may_quote) for p in self.parts
        )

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


def _step(pair: tuple[Box, Box]) -> tuple[int, ...] | None:
    """How the numbers change from one item to the next, if nothing else does."""
    bare = (re.sub(r"[{}]|\\left|\\right", "", box.latex) for box in pair)
    first, second = (re.split(r"(\d{1,18})", latex) for latex in bare)
    if first[::2] != second[::2]:
        return None
    return tuple(int(b) - int(a) for a, b in zip(first[1::2], second[1::2], strict=True))


def elided(items: list[Box]) -> list[Box]:
    """With "…" for the middle of each stretch that counts on evenly, and for nothing else."""
    if len(items) <= _LONGEST_LISTING:
        return items
    shown = items[:1]
    for step, pairs in groupby(pairwise(items), _step):
        rest = [second for _, second in pairs]
        is_stretch = step is not None and len(rest) + 1 >= _SHORTEST_ELIDED
        shown += [rest[0], DOTS, rest[-1]] if is_stretch else rest
    return shown


def listing(boxes: Iterable[Box]) -> Paragraph:
    """a, b and c; or w₁, w₂, …, w₂₀ and b. Very many bare names are counted instead."""
    items: list[Phrase] = []
    for are_names, group in groupby(elided(list(boxes)), lambda box: box.is_name):
        found = list(group)
        is_counted = are_names and len(found) > _MOST_NAMES
        items += (
            [*found[:3], f"{len(found) - 5:,} more names", *found[-2:]] if is_counted else found
        )
    last = ", " if items[-2:-1] == [DOTS] else " and "
    return say(last.join(filter(None, [", ".join(["{}"] * (len(items) - 1)), "{}"])), *items)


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
            yield from (Line(None, _INDENT, part) for part in rest)

    def _with_narrow_lefts(self) -> Iterator[Line]:
        for line in self.lines:
            if line.left and not line.left.is_name and line.left.width > _WIDEST_LEFT:
                yield from (Line(None, _NOTHING, line.left), line._replace(left=None))
            else:
                yield line

    def rows(self) -> list[tuple[str, str, str]]:
        """The LaTeX left of the alignment point and right of it, and the rule, for each row."""
        longest = max(len(line.rule) for line in self.lines)
        room = _PAGE_EMS - (0.46 * longest + 1.5 if longest else 0)
        narrow = Equations(tuple(self._with_narrow_lefts()))
        return [
            ((left or _NOTHING).latex, f"{relation.latex} {right.latex}", rule)
            for left, relation, right, rule in narrow._fitted(room - 1, lambda box: box.width)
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

    def markdown(self, may_quote: bool = False) -> str:
        return maths(self._aligned("aligned"), True, may_quote)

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
