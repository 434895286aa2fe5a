"""A table as cells of text, whatever shows it."""

from collections.abc import Sequence
from typing import NamedTuple


class Row(NamedTuple):
    name: str
    figures: Sequence[str]
    remark: str = ""  # the last column, which is words
    depth: int = 0
    is_flagged: bool = False
    is_aside: bool = False
    source: str = ""  # the text of the row's line, for a format that has room for it


class Table(NamedTuple):
    heading: Row
    rows: Sequence[Row]
    spare: str | None = None  # the heading of a column that may go, if names need its room
