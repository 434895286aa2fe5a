"""The layout's records as `struct` packs them, and its columns by name. Needs no NumPy."""

import struct
from collections.abc import Iterable, Sequence
from mmap import mmap
from typing import Any

from . import layout

MAGIC = layout.STORE_MAGIC.encode()
HEADER = MAGIC + struct.pack("<I", layout.STORE_VERSION)


def packing(fields: Iterable[Sequence[Any]]) -> struct.Struct:
    """`fields` is one of the layout's lists of fields, or a part of one."""
    codes = (f"{length[0] if length else ''}{code[1:]}" for _, code, *length in fields)
    return struct.Struct("<" + "".join(codes))


CELL_HEADER = packing(layout.CELL_HEADER_FIELDS)


_STATE = packing(layout.STORE_HEADER_FIELDS[2:])  # it follows HEADER


def header(count: int, *, is_behind: bool) -> bytes:
    return HEADER + _STATE.pack(is_behind, count)


def _state(content: bytes) -> tuple[int, ...]:
    """A snapshot file has none."""
    has_state = content.startswith(MAGIC) and len(content) >= len(HEADER) + _STATE.size
    return _STATE.unpack_from(content, len(HEADER)) if has_state else (not content, 0)


def is_behind(content: bytes) -> bool:
    return bool(_state(content)[0])


def is_whole(content: bytes) -> bool:
    has_part_of_cell = content.startswith(MAGIC) and len(content) % layout.CELL_BYTES
    return len(content) >= max(1, _state(content)[1]) * layout.CELL_BYTES and not has_part_of_cell


def has_record(content: bytes) -> bool:
    """False while a store is being made."""
    return bool(content[layout.CELL_BYTES : 2 * layout.CELL_BYTES].strip(b"\0"))


def covered_ns(table: Sequence[float], age_ns: float) -> float:
    """How long any region has been open, from the table of a process of that age."""
    since = table[layout.Process.COVERED_SINCE_NS]
    return table[layout.Process.COVERED_NS] + (max(0, age_ns + 1 - since) if since else 0)


def process_table(content: bytes | mmap) -> Sequence[float]:
    """A live store's sums by `layout.Process`."""
    for start in range(layout.CELL_BYTES, len(content), layout.CELL_BYTES):
        owner, _, series, kind = CELL_HEADER.unpack_from(content, start)
        if (owner, series, kind) == (layout.PROCESS, 0, layout.Kind.SUMS):
            return struct.unpack_from(f"<{layout.WORDS}d", content, start + CELL_HEADER.size)
    return [0] * layout.WORDS


def column_numbers(columns: type, names: Iterable[str]) -> list[int]:
    """The numbers in one of the layout's classes for these names: "host" finds HOST_NS."""
    numbers = {name.removesuffix("_NS").lower(): value for name, value in vars(columns).items()}
    return [numbers[name] for name in names]
