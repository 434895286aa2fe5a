"""Finds the source lines of native frames, with binutils' addr2line."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..runtime.sources import Source, stamp_of

_PATIENCE_S = 20
# Headers whose functions are inlined into the user's, and the stubs that nvcc writes.
_NOT_USERS = re.compile(
    r"^/usr/(include|lib)/|/include/(c\+\+|cuda|cccl|thrust|cub|crt|fhelium_trace\.h)|/tmpxft_"
    r"|/nvtx3/"
)
# addr2line 2.40 can give these the line in their header, but the file that includes it.
_NVTX_FUNCTION = re.compile(r"nvtx(Domain)?Range(Push|Start)")
_PLACE = re.compile(r"(?P<file>.+):(?P<line>[1-9]\d{0,8})( \(discriminator \d+\))?")


class NativeFrame(NamedTuple):
    binary: str
    offset: int
    stamp: str  # the binary's size and time of change


_lines: dict[NativeFrame, Source | None] = {}


def checked_frames(frames: Any) -> list[NativeFrame]:
    found = [NativeFrame(*each) for each in frames]
    if any(list(map(type, each)) != [str, int, str] or each.offset < 0 for each in found):
        raise ValueError("a native frame is damaged")
    return found


def _users_line(answer: Sequence[str], built_ns: int) -> Source | None:
    """`answer` has a function and a place for each inlined call, innermost first."""
    for function, place in zip(answer[::2], answer[1::2], strict=False):
        if (found := _PLACE.fullmatch(place)) and found["file"] != "??":
            file = os.path.normpath(found["file"])
            if not (_NOT_USERS.search(file) or _NVTX_FUNCTION.match(function)):
                stamp = stamp_of(file, latest_ns=built_ns)
                return Source(file, int(found["line"]), function.partition("(")[0], stamp)
    return None


def _ask(binary: str, stamp: str, offsets: Sequence[int]) -> list[Source | None]:
    import subprocess

    if not stamp or stamp_of(binary) != stamp or not os.path.isfile(binary):  # it was built again
        return []
    command = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle"]
    try:
        text = subprocess.run(
            [*command, f"--exe={binary}"],
            input="".join(f"{offset:#x}\n" for offset in offsets).encode(),
            capture_output=True,
            timeout=_PATIENCE_S,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    answers = re.split(r"(?m)^0x[0-9a-f]+\n", os.fsdecode(text))[1:]
    return [_users_line(each.split("\n"), int(stamp.partition(":")[2])) for each in answers]


def look_up(frames: Iterable[NativeFrame]) -> None:
    """All at once, so that each binary is read only once."""
    offsets = defaultdict(list)
    for frame in set(frames).difference(_lines):
        offsets[frame.binary, frame.stamp].append(frame.offset)
        _lines[frame] = None
    for (binary, stamp), wanted in offsets.items():
        for offset, line in zip(wanted, _ask(binary, stamp, wanted), strict=False):
            _lines[NativeFrame(binary, offset, stamp)] = line


def line_of(frames: Sequence[NativeFrame]) -> Source | None:
    """The innermost line of the user's own."""
    look_up(frames)
    return next(filter(None, map(_lines.get, frames)), None)
