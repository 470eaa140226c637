"""TeX's own layer: split text into commands and characters, expand macros, nest the braces."""

from __future__ import annotations

import re
from typing import NamedTuple

from symgd.check.limits import MAX_EXPANSION, MAX_NESTING, OverLimit, Unreadable

_PIECE = re.compile(r"\\(?:[a-zA-Z]+|.)|#\d|\s+|.", re.DOTALL)
_DEFINERS = {r"\newcommand", r"\renewcommand", r"\providecommand", r"\DeclareMathOperator", r"\def"}

# Commands of common packages that plain LaTeX can spell out.
_PACKAGES = r"""
\def\norm#1{\lVert #1\rVert} \def\abs#1{\lvert #1\rvert} \def\R{\mathbb{R}} \def\T{\top}
\def\pdv#1#2{\frac{\partial #1}{\partial #2}} \def\dv#1#2{\frac{d #1}{d #2}} \def\dd{d}
\def\grad{\nabla} \def\vb#1{\mathbf{#1}} \def\argmin{\arg\min} \def\argmax{\arg\max}
\def\eps{\epsilon} \def\sumin{\sum_{i=1}^n}
"""


class Piece(NamedTuple):
    """A command or a character, or a braced group (`text` is "{") with its `inside`."""

    text: str
    line: int
    inside: tuple[Piece, ...] = ()

    def source(self) -> str:
        return "".join(piece.source() for piece in self.inside) if self.text == "{" else self.text


class _Macro(NamedTuple):
    pattern: list[str]  # "#1" for an argument, anything else for a delimiter
    body: list[Piece]
    default: list[Piece] | None = None  # of an optional first argument


class Macros:
    """The macros of one note, learnt as its formulas are read."""

    def __init__(self) -> None:
        self._known: dict[str, _Macro] = {}
        self._added = 0
        self.read(_PACKAGES, 0)

    def read(self, text: str, line: int) -> tuple[Piece, ...]:
        pending = []
        for found in _PIECE.findall(text):
            pending.append(Piece(" " if found.isspace() else found, line))
            line += found.count("\n")
        pending.reverse()
        done = []
        allowed = min(self._added + MAX_EXPANSION, 10 * MAX_EXPANSION)
        while pending:
            piece = pending.pop()
            if piece.text in _DEFINERS:
                self._define(piece.text, pending)
            elif piece.text in self._known:
                expansion = _expand(self._known[piece.text], piece.line, pending)
                self._added += len(expansion) + 1
                if self._added > allowed:
                    raise OverLimit(
                        piece.line,
                        f"macros expand to more than {MAX_EXPANSION:,} tokens at {piece.text}. "
                        "Look for a macro that uses itself.",
                    )
                pending.extend(reversed(expansion))
            else:
                done.append(piece)
        return _nest(done)

    def _define(self, definer: str, pending: list[Piece]) -> None:
        _take_if("*", pending)
        name = "".join(piece.text for piece in _argument(pending)).strip()
        pattern, default = [], None
        if definer == r"\def":
            while pending and pending[-1].text != "{":
                pattern.append(pending.pop().text)
        elif _take_if("[", pending):
            count = "".join(piece.text for piece in _until("]", pending)).strip()
            pattern = [f"#{k}" for k in range(1, 10) if count.isdecimal() and k <= int(count[:2])]
            default = _until("]", pending) if _take_if("[", pending) else None
        body = _argument(pending)
        if definer == r"\DeclareMathOperator":
            body = [Piece(r"\operatorname", 0), Piece("{", 0), *body, Piece("}", 0)]
        if name.startswith("\\"):
            self._known[name] = _Macro([part for part in pattern if part != " "], body, default)


def _expand(macro: _Macro, line: int, pending: list[Piece]) -> list[Piece]:
    arguments = {}
    for part, following in zip(macro.pattern, [*macro.pattern[1:], "#"], strict=False):
        if not part.startswith("#"):
            _take_if(part, pending)
        elif part == "#1" and macro.default is not None:
            arguments[part] = _until("]", pending) if _take_if("[", pending) else macro.default
        elif following.startswith("#"):
            arguments[part] = _argument(pending)
        else:
            arguments[part] = _until(following, pending)
            pending.append(Piece(following, line))
    expansion: list[Piece] = []
    for piece in macro.body:
        expansion += arguments.get(piece.text, [Piece(piece.text, line)])
        if len(expansion) > MAX_EXPANSION:
            break  # the caller refuses it
    return expansion


def _take_if(text: str, pending: list[Piece]) -> bool:
    while pending and pending[-1].text == " ":
        pending.pop()
    return bool(pending and pending[-1].text == text and pending.pop())


def _until(closer: str, pending: list[Piece]) -> list[Piece]:
    taken, depth = [], 0
    while pending and ((piece := pending.pop()).text != closer or depth):
        depth += {"{": 1, "}": -1}.get(piece.text, 0)
        taken.append(piece)
    return taken


def _argument(pending: list[Piece]) -> list[Piece]:
    if _take_if("{", pending):
        return _until("}", pending)
    return [pending.pop()] if pending else []


def _nest(pieces: list[Piece]) -> tuple[Piece, ...]:
    groups: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece.text == "{":
            groups[-1].append(piece)
            groups.append([])
            if len(groups) > MAX_NESTING:
                raise OverLimit(piece.line, f"braces nest more than {MAX_NESTING} deep.")
        elif piece.text != "}":
            groups[-1].append(piece)
        elif len(groups) > 1:
            inside = tuple(groups.pop())
            groups[-1][-1] = groups[-1][-1]._replace(inside=inside)
        else:
            raise Unreadable("a } has no {")
    if len(groups) > 1:
        raise Unreadable("a { is never closed")
    return tuple(groups[0])
