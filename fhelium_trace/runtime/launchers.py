"""What torchrun, MPI and Slurm tell a process about the launch that it is part of."""

import functools
import itertools
import os
import zlib
from typing import NamedTuple

from . import ancestors
from .environment import LAUNCHER_DEPTH, LAUNCHERS

_LAUNCHERS = [each.split() for each in LAUNCHERS]


class Launch(NamedTuple):
    rank: int
    size: int | None
    mark: str  # equal within a launch; successive launches may have the same


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isascii() and text.isdecimal() else None


def rank() -> int | None:
    numbers = (_number(variable) for variable, *_ in _LAUNCHERS)
    return next((number for number in numbers if number is not None), None)


@functools.cache
def _option_above(name: str) -> str:
    """MPICH's launcher sets no variable that tells two jobs apart."""
    for process in itertools.islice(ancestors.lineage(), 1, 1 + LAUNCHER_DEPTH):
        if name in (words := process.arguments)[:-1]:
            return words[words.index(name) + 1]
    return ""


def _value(name: str) -> str:
    return _option_above(name) if name.startswith("--") else os.environ.get(name, "")


def launch() -> Launch | None:
    """None unless this process is one of several ranks. native/core/launchers.c does the same."""
    is_alone = False
    for rank_variable, size_variable, *shared in _LAUNCHERS:
        if (number := _number(rank_variable)) is None:
            continue
        size = _number(size_variable)
        is_alone |= size == 1
        if not is_alone if size_variable == "-" else (size or 0) > 1:
            values = "".join(f"{_value(each)}\0" for each in (size_variable, *shared))
            return Launch(number, size, f"{zlib.crc32(os.fsencode(values)):08x}")
    return None
