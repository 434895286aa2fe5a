"""Lines of the program's source, as they were recorded and as they are shown."""

import contextlib
import functools
import linecache
import os
import re
from typing import NamedTuple

from .shell import cell_name

_LONGEST_TEXT, _MOST_DECORATOR_LINES = 120, 20
# What file systems, archives and copies round a file's time to, from FAT and zip down to NTFS.
_TIME_STEPS_NS = (2 * 10**9, 10**9, 10**7, 10**6, 10**3, 100, 1)
_STAMP = re.compile(r"([0-9]{1,20}):([0-9]{1,20})")


class Source(NamedTuple):
    file: str
    line: int  # 0 in a row that stands for no one line
    function: str = ""
    stamp: str = ""  # the file's size and time of change; empty if it may not be what had run


UNKNOWN, REST = Source("(no source line)", 0), Source("(other lines)", 0)
NOT_SAMPLED, OWN_WORK = Source("(not sampled)", 0), Source("(fhelium_trace)", 0)
SHELL = Source("(IPython)", 0)


def shown_place(source: Source) -> str:
    """As file:line, and from the working directory if the file is under it. A cell of this
    process's notebook has its name in place of the file's."""
    try:
        file = cell_name(source.file) or source.file.removeprefix(os.getcwd() + os.sep)
    except FileNotFoundError:  # the directory has been removed
        file = source.file
    return f"{file}:{source.line}" if source.line else file


def stamp_of(path: str, *, latest_ns: int | None = None) -> str:
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(path)
        if latest_ns is None or status.st_mtime_ns <= latest_ns:
            return f"{status.st_size}:{status.st_mtime_ns}"
    return ""


def _step_ns(time_ns: int) -> int:
    return next(step for step in _TIME_STEPS_NS if time_ns % step == 0)


def _is_unchanged(source: Source, started_ns: int = 0) -> bool:
    """A copy may have rounded the file's time, before the run or after it. Rounding could hide an
    edit, so such a file must also be older than the run, however its time was rounded."""
    now = stamp_of(source.file) if os.path.isfile(source.file) else ""
    if now == source.stamp:
        return bool(now)
    was, found = _STAMP.fullmatch(source.stamp), _STAMP.fullmatch(now)
    if not (was and found and was[1] == found[1]):
        return False
    was_ns, now_ns = int(was[2]), int(found[2])
    is_rounded = abs(was_ns - now_ns) < max(_step_ns(was_ns), _step_ns(now_ns))
    return is_rounded and now_ns + _step_ns(now_ns) <= started_ns


def text_of_line(source: Source, started_ns: int = 0) -> str | None:
    """None unless it is of a cell of this process, or the file is here and unchanged since it ran.
    With the run's start, a copy of the file counts too."""
    if not (cell_name(source.file) or _is_unchanged(source, started_ns)):
        return None
    linecache.checkcache(source.file)
    text = linecache.getline(source.file, source.line).strip()
    return (text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "...") or None


def text_of_definition(source: Source, started_ns: int) -> str | None:
    """Python places a function at its first decorator, but the line with `def` says more."""
    text = text_of_line(source, started_ns)
    if not (text and text.startswith("@")):
        return text
    below = range(source.line + 1, source.line + _MOST_DECORATOR_LINES)
    texts = (text_of_line(source._replace(line=line), started_ns) or "" for line in below)
    return next((each for each in texts if each.startswith(("def ", "async def "))), text)


@functools.lru_cache(256)
def _loops_in(text: str) -> dict[int, tuple[int, ...]]:
    import ast
    import warnings

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(text)
    loops: dict[int, tuple[int, ...]] = {}
    for node in ast.walk(tree):  # outer statements come first
        if isinstance(node, ast.For | ast.AsyncFor | ast.While):
            for line in range(node.lineno, (node.body[-1].end_lineno or 0) + 1):
                loops[line] = (*loops.get(line, ()), node.lineno)
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            for line in range(node.lineno, (node.end_lineno or 0) + 1):
                loops[line] = (*loops.get(line, ()), -node.lineno)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for line in range(node.lineno, (node.end_lineno or 0) + 1):
                loops.pop(line, None)
    return loops


def loops_of(file: str, stamp: str) -> dict[int, tuple[int, ...]]:
    """For each line in a loop of its own function: the first line of each loop around it, outermost
    first. That of a comprehension is negative.

    Empty unless the file is unchanged since it ran, or is a notebook's cell in this process.
    """
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        if not os.path.exists(file) or _is_unchanged(Source(file, 0, stamp=stamp)):
            linecache.checkcache(file)
            return _loops_in("".join(linecache.getlines(file)))
    return {}
