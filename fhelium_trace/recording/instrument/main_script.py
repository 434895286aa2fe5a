"""Finds the main script's functions, which are defined and called in one go, with no import.

A trace function runs before each top-level statement. It removes itself after the script's last
`def` or `class`, which is usually before the real work begins.
"""

import sys
import types
from collections.abc import Callable
from typing import Any

_NAMES = ("__main__", "__mp_main__")
_NAMELESS = ("<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")
_WORKER_STARTERS = frozenset({"multiprocessing.spawn", "multiprocessing.forkserver"})
Look = Callable[[types.ModuleType], None]


def _last_line(code: types.CodeType) -> int:
    inner = (_last_line(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return max([code.co_firstlineno, *inner, *(line or 0 for _, _, line in code.co_lines())])


def _definition_lines(script: types.CodeType) -> set[int]:
    return {
        line
        for code in script.co_consts
        if isinstance(code, types.CodeType) and code.co_name not in _NAMELESS
        for line in range(code.co_firstlineno, _last_line(code) + 1)
    }


def _is_the_script(frame: types.FrameType) -> bool:
    code = frame.f_code
    if code.co_name != "<module>" or frame.f_globals.get("__name__") not in _NAMES:
        return False
    return "__file__" in frame.f_globals or _WORKER_STARTERS.isdisjoint(code.co_names)


def _follow(script: types.FrameType, look: Look) -> Any:
    """The trace function for the script's own frame."""
    module, definitions = (
        sys.modules[script.f_globals["__name__"]],
        _definition_lines(script.f_code),
    )
    last, visited, may_have_defined = max(definitions, default=0), set[int](), False

    def on_line(frame: types.FrameType, event: str, argument: object) -> Any:
        nonlocal may_have_defined
        if may_have_defined:
            look(module)
        line = frame.f_lineno or 0
        may_have_defined = line in definitions or line not in visited  # a loop stays quick
        visited.add(line)
        if event != "return" and line <= last:
            return on_line
        if sys.gettrace() is _ignore:
            sys.settrace(None)
        frame.f_trace = None
        return None

    return on_line


def _ignore(frame: types.FrameType, event: str, argument: object) -> None:
    """A frame's own trace function is called only while the thread has one."""


def watch_main(look: Look) -> None:
    """Call `look` whenever the script may have defined something."""

    def on_call(frame: types.FrameType, event: str, argument: object) -> Any:
        if frame.f_code.co_name == "_bootstrap" and "multiprocessing" in frame.f_code.co_filename:
            sys.settrace(None)  # a worker that has no script to load
        elif _is_the_script(frame):
            sys.settrace(_ignore)
            return _follow(frame, look)
        return None

    if sys.gettrace() is None:  # a debugger or a coverage tool comes first
        sys.settrace(on_call)
