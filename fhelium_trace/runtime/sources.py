"""Lines of the program's source, as they were recorded and as they are shown."""

import contextlib
import functools
import linecache
import os
from typing import NamedTuple

from .shell import cell_name

_LONGEST_TEXT = 120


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


def _is_unchanged(source: Source) -> bool:
    return (
        bool(source.stamp) and stamp_of(source.file) == source.stamp and os.path.isfile(source.file)
    )


def text_of_line(source: Source) -> str | None:
    """None unless the file is here, and unchanged since it ran, or is a cell of this process."""
    if not (cell_name(source.file) or _is_unchanged(source)):
        return None
    linecache.checkcache(source.file)
    text = linecache.getline(source.file, source.line).strip()
    return (text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "...") or None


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
