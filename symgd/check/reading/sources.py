"""Find the mathematics in Markdown, LaTeX and notebooks."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from symgd.check.limits import MAX_FILE_BYTES, MAX_TEXT
from symgd.errors import SymgdError

LATEX_SUFFIXES = (".tex", ".latex")
SUFFIXES = (".md", ".markdown", ".rmd", ".qmd", ".mdx", ".ipynb", *LATEX_SUFFIXES)

_OPENER = re.compile(
    r"""(?P<macro>\\(?:(?:re)?newcommand|providecommand|DeclareMathOperator|def)(?![a-zA-Z]))
      | \\begin\{(?P<environment>(?:equation|align|aligned|alignat|flalign|gather|gathered
                                   |multline|eqnarray|displaymath|math|split|dmath)\*?)\}
      | \\?(?P<display>\$\$)|(?P<delimiter>\$`|\$|\\\\?\(|\\\[|\\\\\[(?![\d.]+[a-z]{2}\]))
      | \\.""",
    re.VERBOSE,
)
_CLOSERS = {"$`": "`$", r"\(": r"\)", r"\[": r"\]", r"\\(": r"\\)", r"\\[": r"\\]"}
_INLINE = re.compile(r"(?:[^$\\\n]|\\.|\n(?![ \t]*\n))++\$", re.DOTALL)
_PRICE = re.compile(r"\d[\d,.]*[kKM]?[\s,.;:)/-][^\\=^_]*[\s(/-]\$|\d[^\\=^_]*\$\d")
_GOES_ON = re.compile(r"[-+*/·×^(\d]|(?:[b-z]|times|plus|minus|over|of|\w+ed by)\b|[乘除加减]")
_DOCUMENTER = re.compile(r"(?<!`)``([^`$]+)``(?!`)")  # inline mathematics, in Julia's manuals
_LATEX_HIDDEN = re.compile(
    r"\\begin\{(verbatim|lstlisting|minted|comment|tikzpicture)\}.*?(?:\\end\{\1\}|\Z)"
    r"|\\verb(\W)[^\n]*?\2|\\end\{document\}.*|(?P<kept>\\[\\%])|%[^\n]*",
    re.DOTALL,
)
_MARKDOWN_HIDDEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<(pre|code|script|style)\b.*?(?:</\1>|\Z)|<br ?/?>|^(?: {0,3}>)+"
    r"|(?P<kept>\$`[^`]+`\$)|(`+)[^`\n]+\3",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class Passage:
    """A stretch of mathematics, with the prose that leads up to it."""

    text: str
    line: int
    cell: int | None
    prose: str
    stray: bool = False  # an equation with no delimiters around it, or with one missing


def read_passages(path: Path) -> list[Passage]:
    """The passages of a note, in order. Each text ends in an empty one, for its last prose."""
    suffix = path.suffix.lower()
    try:
        if path.is_file() and suffix not in SUFFIXES:
            raise SymgdError(f"{path}: a note must be Markdown (.md), LaTeX (.tex) or .ipynb.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SymgdError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Split the note.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SymgdError(f"Cannot read {path}: {error.strerror}. Name a note's file.") from None
    except UnicodeDecodeError:
        raise SymgdError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    parts = _markdown_cells(text, path) if suffix == ".ipynb" else [(None, text)]
    if sum(len(part) for _, part in parts) > MAX_TEXT:
        raise SymgdError(f"{path} has more than {MAX_TEXT:,} characters of text. Split the note.")
    return [
        passage
        for cell, part in parts
        for passage in _joined(find_passages(part, cell, latex=suffix in LATEX_SUFFIXES))
    ]


def _joined(passages: Iterator[Passage]) -> Iterator[Passage]:
    """Make one formula of `$h$ = $a$ + $b$`, unless part of it is left out in the prose."""
    parts: list[Passage] = []
    for passage in passages:
        link = passage.prose.strip(" ")
        is_open = parts[1:] or (parts and link == "=")
        if is_open and passage.text and not passage.stray and link in ("", *"=+-*/"):
            parts.append(passage)
            continue
        if parts[1:] and not _GOES_ON.match(link):
            rest = "".join(part.prose + part.text for part in parts[1:])
            parts = [replace(parts[0], text=parts[0].text + rest)]
        yield from parts
        parts = [passage]
    yield from parts


def _markdown_cells(text: str, path: Path) -> list[tuple[int | None, str]]:
    try:
        return [
            (number, "".join(cell["source"]))
            for number, cell in enumerate(json.loads(text)["cells"], 1)
            if cell["cell_type"] == "markdown"
        ]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise SymgdError(f"{path} is not a Jupyter notebook. Save it again from Jupyter.") from None


def find_passages(text: str, cell: int | None = None, *, latex: bool = False) -> Iterator[Passage]:
    if not latex and "```math" in text and "$" not in text:
        text = _DOCUMENTER.sub(r"\\(\1\\)", text)
    text = _hide(_LATEX_HIDDEN, text) if latex else _hide(_MARKDOWN_HIDDEN, _without_fences(text))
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
        for offset, row in enumerate(prose.split("\n")):
            if "=" in row and re.search(r"\\(partial|nabla|frac|sum)|[∂∇]", row):
                yield Passage(row, line + offset, cell, "", stray=True)
        line += text.count("\n", prose_start, start)
        yield Passage(text[start:stop], line, cell, prose)
        if not opener:
            return
        line += text.count("\n", start, position)
        prose_start = position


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


def _hide(pattern: re.Pattern[str], text: str) -> str:
    """Remove comments and code, keeping the line numbers."""
    return pattern.sub(lambda found: found["kept"] or " " + "\n" * found[0].count("\n"), text)


def _without_fences(text: str) -> str:
    """Blank out fenced code, and turn `math` fences into display mathematics."""
    if "```" not in text and "~~~" not in text:
        return text
    from markdown_it import MarkdownIt

    lines = text.split("\n")
    for block in MarkdownIt().disable(["code", "html_block", "inline"]).parse(text):
        if block.type == "fence" and block.map:
            first, end = block.map
            if block.info.strip(" {}") in ("math", "katex"):
                lines[first] = lines[end - 1] = "$$"
            else:
                lines[first:end] = [""] * (end - first)
    return "\n".join(lines)
