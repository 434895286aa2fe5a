"""Lays text out for a terminal or a log: its width, its colours and its encoding."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from ..analysis.words import printable
from .tables import Row, Table

_WIDEST, _NARROWEST = 100, 60
_AMPLE_NAME, _LEAST_NAME = 30, 8
_DEEPEST_INDENT = 8
_GAP = "  "


class Screen:
    """Where text is shown. With no file, the layout is that of a plain text file."""

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file
        self._encoding = getattr(file, "encoding", None) or "utf-8"
        self.is_terminal = bool(getattr(file, "isatty", bool)())
        self.width = max(_NARROWEST, min(_WIDEST, self._columns() or _WIDEST))
        self.is_narrow = self.width < _WIDEST
        has_style = self.is_terminal and not os.environ.get("NO_COLOR")
        self._console = Console(
            file=io.StringIO(),
            force_terminal=has_style,
            no_color=False,  # rich 13 would take an empty NO_COLOR as set
            force_jupyter=False,
            width=self.width,
        )

    def _columns(self) -> int:
        try:
            if self._file is not None and os.environ.get("COLUMNS"):
                return int(os.environ["COLUMNS"])
            if self._file is not None and self.is_terminal:
                return os.get_terminal_size(self._file.fileno()).columns
        except (OSError, ValueError, AttributeError):
            pass
        return 0

    def writable(self, text: str) -> str:
        """Escape what the encoding lacks. Do so before measuring: an escape is wider."""
        text = printable(text)
        if not text.isascii() and not "µ".encode(self._encoding, "ignore"):
            text = text.replace("µs", "us")
        return text.encode(self._encoding, "backslashreplace").decode(self._encoding)

    def paragraph(self, lead: str, body: str, emphasis: str = "") -> Iterator[Text]:
        """Wrapped, and hanging under `lead`."""
        text = Text.assemble((self.writable(emphasis), "bold"), self.writable(body))
        for number, line in enumerate(text.wrap(self._console, self.width - len(lead))):
            line.rstrip()
            yield Text(" " * len(lead) if number else lead) + line

    def table(self, table: Table) -> Iterator[Text]:
        """The headings take two lines where one line would leave too little room for names."""
        rows = [self._as_written(row) for row in table.rows]
        headings = [table.heading]
        wanted = max(cell_len(row.name) for row in (*headings, *rows))
        if self._room([*headings, *rows]) < min(wanted, _AMPLE_NAME):
            halves = [words.rpartition(" ") for words in table.heading.figures]
            upper, _, lower = zip(*halves, strict=True)
            headings = [Row("", upper)] * any(upper) + [table.heading._replace(figures=lower)]
        widths = _widths([*headings, *rows])
        name_width = min(wanted, max(_LEAST_NAME, self._room([*headings, *rows])))
        for index, row in enumerate([*headings, *rows]):
            cells = _fitted(row.name, name_width), *map(str.rjust, row.figures, widths), row.remark
            style = "yellow" if row.is_flagged else "dim" if row.is_aside else ""
            yield Text(_GAP.join(cells).rstrip(), "bold" if index < len(headings) else style)

    def _as_written(self, row: Row) -> Row:
        indent = _GAP * min(row.depth, _DEEPEST_INDENT)
        figures = [self.writable(cell) for cell in row.figures]
        return row._replace(
            name=indent + self.writable(row.name), figures=figures, remark=self.writable(row.remark)
        )

    def _room(self, rows: Sequence[Row]) -> int:
        widths = [*_widths(rows), max(len(row.remark) for row in rows)]
        return self.width - sum(widths) - len(_GAP) * len(widths)

    def text(self, sections: Iterable[Iterable[Text]]) -> str:
        """With an empty line between the sections that have something."""
        lines = [line for each in map(list, sections) if each for line in (*each, Text())][:-1]
        if not self._console.is_terminal:
            return "".join(f"{line.plain}\n" for line in lines)
        with self._console.capture() as captured:
            self._console.print(Text("\n").join(lines), soft_wrap=True)
        return captured.get()


def _widths(rows: Sequence[Row]) -> list[int]:
    return [max(map(len, column)) for column in zip(*(row.figures for row in rows), strict=True)]


def _fitted(name: str, width: int) -> str:
    """A long name loses its middle: names often differ only at the end."""
    if cell_len(name) > width:
        tail = set_cell_size(name[::-1], (width - 2) // 2)[::-1].lstrip()
        name = set_cell_size(name, width - 2 - cell_len(tail)) + ".." + tail
    return set_cell_size(name, width)
