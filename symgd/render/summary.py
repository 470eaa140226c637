"""A fit's results as a table, in text and in HTML."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from symgd.text import printable, width

Row = Sequence[str]


class Summary(str):
    """Text for a terminal, which renders as a table in a notebook."""

    _parts: tuple[str, Sequence[Row], Sequence[str]]

    def __new__(cls, title: str, table: Sequence[Row], notes: Sequence[str]) -> Summary:
        widths = [max(map(width, column)) for column in zip(*table, strict=True)]

        def line(row: Row) -> str:
            pads = [" " * (room - width(cell)) for cell, room in zip(row, widths, strict=True)]
            return "   ".join([row[0] + pads[0], *map(str.__add__, pads[1:], row[1:])]).rstrip()

        header, *rows = map(line, table)
        rule = "─" * (sum(widths) + 3 * (len(widths) - 1))
        summary = super().__new__(cls, "\n".join([title, "", header, rule, *rows, "", *notes]))
        summary._parts = title, table, notes
        return summary

    def __getnewargs__(self) -> tuple:  # type: ignore[override]
        return self._parts

    def __str__(self) -> str:
        return printable(super().__str__())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<p><code>{escape(self._parts[0])}</code></p>{self.html()}"

    def html(self) -> str:
        """The table and its notes, without the title."""
        _, table, notes = self._parts

        def row(cells: Row, tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        body = "".join(row(cells, "td") for cells in table[1:])
        return (
            f"<table><thead>{row(table[0], 'th')}</thead><tbody>{body}</tbody></table>"
            f"<p>{'<br>'.join(map(escape, notes))}</p>"
        )
