"""What torchrun, MPI and Slurm tell a process about the launch that it is part of."""

import os
import zlib
from typing import NamedTuple

from .environment import LAUNCHERS

_LAUNCHERS = [each.split() for each in LAUNCHERS]


class Launch(NamedTuple):
    rank: int
    size: int
    mark: str  # equal within a launch; successive launches may have the same


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isascii() and text.isdecimal() else None


def rank() -> int | None:
    numbers = (_number(variable) for variable, *_ in _LAUNCHERS)
    return next((number for number in numbers if number is not None), None)


def launch() -> Launch | None:
    """None unless this process is one of several ranks. native/core/launchers.c does the same."""
    for rank_variable, size_variable, *shared in _LAUNCHERS:
        number, size = _number(rank_variable), _number(size_variable)
        if number is not None and size is not None and size > 1:
            values = "".join(f"{os.environ.get(each, '')}\0" for each in (size_variable, *shared))
            return Launch(number, size, f"{zlib.crc32(os.fsencode(values)):08x}")
    return None
