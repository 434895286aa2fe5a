"""Finds the main script's functions, which are defined and called in one go, with no import.

So the script's globals are looked at between its top-level statements.
"""

import atexit
import dis
import itertools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from .. import code_owners
from . import in_place
from .in_place import monitoring

_NAMES = ("__main__", "__mp_main__")
_NAMELESS = ("<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")
_WORKER_STARTERS = frozenset({"multiprocessing.spawn", "multiprocessing.forkserver"})
_IN_BETWEEN = ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE", "EXTENDED_ARG")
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


def _lines_of_bare_functions(script: types.CodeType) -> set[int]:
    """The first lines of the `def`s with no decorator. In place, one look at them is enough."""
    steps = [each for each in dis.get_instructions(script) if each.opname not in _IN_BETWEEN]
    return {
        load.argval.co_firstlineno
        for load, store in itertools.pairwise(steps)
        if isinstance(load.argval, types.CodeType) and store.opname.startswith("STORE_")
    }


def _runs_a_module(frame: types.FrameType) -> bool:
    """And not what `exec` or `eval` runs in a module's globals."""
    namespace, file = frame.f_globals, frame.f_code.co_filename
    if frame.f_code.co_name != "<module>" or frame.f_locals is not namespace:
        return False
    if not file.startswith("<"):
        return True
    is_from_itself = frame.f_back is not None and frame.f_back.f_globals is namespace
    return not is_from_itself and namespace.get("__file__", file) == file


def is_the_script(frame: types.FrameType) -> bool:
    code = frame.f_code
    if not _runs_a_module(frame) or frame.f_globals.get("__name__") not in _NAMES:
        return False
    return "__file__" in frame.f_globals or _WORKER_STARTERS.isdisjoint(code.co_names)


def is_worker_without_script(code: types.CodeType) -> bool:
    return code.co_name == "_bootstrap" and "multiprocessing" in code.co_filename


class Statements:
    """Calls `look` whenever the script may have defined something."""

    def __init__(self, script: types.FrameType, look: Look) -> None:
        # Holding the module would change the order in which Python frees things at exit.
        self._module, self._look = weakref.ref(sys.modules[script.f_globals["__name__"]]), look
        self.definitions = _definition_lines(script.f_code)
        self._visited, self._may_have_defined, self._was_definition = set[int](), False, False

    def before(self, line: int) -> bool:
        """Returns False if the line need not be reported again, so that a loop stays quick."""
        if self._may_have_defined and (module := self._module()):
            self._look(module)
        is_new, follows_definition = line not in self._visited, self._was_definition
        self._visited.add(line)
        self._was_definition = line in self.definitions
        self._may_have_defined = is_new or self._was_definition
        return self._may_have_defined or follows_definition


def watch(look: Look, on_module: Callable[[types.FrameType], Look | None] | None = None) -> bool:
    """Through sys.monitoring; False if that has no room for us.

    `on_module` hears of each module whose code starts, and may give a function for its end.
    Hearing of all code takes an id of its own, which is given back as soon as possible.
    """
    events, timers = monitoring.events, in_place.tool.acquire()
    if (finder := in_place.take_tool_id()) is None:
        in_place.tool.release()
        return False
    scripts: dict[types.CodeType, Statements] = {}
    at_end: dict[types.CodeType, Callable[[], object]] = {}

    def on_line(code: types.CodeType, line: int) -> Any:
        return None if scripts[code].before(line) else monitoring.DISABLE

    def follow(frame: types.FrameType) -> bool:
        """Returns whether the finder is still needed: a launcher may go on to run a script, and
        no line comes after a definition at the end."""
        statements = scripts[frame.f_code] = Statements(frame, look)
        monitoring.set_local_events(timers, frame.f_code, events.LINE)
        if _last_line(frame.f_code) in statements.definitions:
            at_end[frame.f_code] = lambda: statements.before(0)
        statements.definitions -= _lines_of_bare_functions(frame.f_code)
        return bool(at_end) or code_owners.is_installed(frame.f_code.co_filename)

    def on_start(code: types.CodeType, offset: int) -> Any:
        is_needed = not is_worker_without_script(code)
        if _runs_a_module(frame := sys._getframe(1)):
            name, after = frame.f_globals.get("__name__", ""), on_module and on_module(frame)
            if is_the_script(frame):
                is_needed = follow(frame)
            elif after and type(module := sys.modules.get(name)) is types.ModuleType:
                at_end[code] = lambda: after(module)
            if code in at_end:
                monitoring.set_local_events(finder, code, events.PY_RETURN)
        if is_needed or on_module:
            return monitoring.DISABLE
        drop_callbacks()
        monitoring.free_tool_id(finder)
        return None

    def on_return(code: types.CodeType, offset: int, value: object) -> None:
        if react := at_end.pop(code, None):
            react()

    def stop() -> None:
        """As Python ends, callbacks in Python would find their globals gone."""
        monitoring.register_callback(timers, events.LINE, None)
        if monitoring.get_tool(finder) == in_place.TOOL_NAME:
            drop_callbacks()

    def drop_callbacks() -> None:
        monitoring.set_events(finder, 0)
        for event in (events.PY_START, events.PY_RETURN):
            monitoring.register_callback(finder, event, None)

    atexit.register(stop)
    monitoring.register_callback(timers, events.LINE, on_line)
    monitoring.register_callback(finder, events.PY_START, on_start)
    monitoring.register_callback(finder, events.PY_RETURN, on_return)
    monitoring.set_events(finder, events.PY_START)
    return True
