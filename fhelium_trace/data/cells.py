"""The layout's records as `struct` packs them, and its columns by name. Needs no NumPy."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

from . import layout

MAGIC = layout.STORE_MAGIC.encode()
HEADER = MAGIC + struct.pack("<I", layout.STORE_VERSION)


def packing(fields: Iterable[Sequence[Any]]) -> struct.Struct:
    """`fields` is one of the layout's lists of fields, or a part of one."""
    codes = (f"{length[0] if length else ''}{code[1:]}" for _, code, *length in fields)
    return struct.Struct("<" + "".join(codes))


CELL_HEADER = packing(layout.CELL_HEADER_FIELDS)


def column_numbers(columns: type, names: Iterable[str]) -> list[int]:
    """The numbers in one of the layout's classes for these names: "host" finds HOST_NS."""
    numbers = {name.removesuffix("_NS").lower(): value for name, value in vars(columns).items()}
    return [numbers[name] for name in names]
