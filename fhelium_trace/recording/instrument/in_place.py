"""Times Python functions where they are, through sys.monitoring, so the program sees no change.

Events belong to code objects, and functions can share one: all those under one decorator do. So
each code object has a `Watch` with its timers, and a timer may be for one function only, or for one
instance or class. native/bindings/python/monitoring.c has the callbacks.
"""

import contextlib
import inspect
import os
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import backend
from .call_regions import Regions, Timing, parameter_names

monitoring: Any = getattr(sys, "monitoring", None)
# The others are set aside for debuggers, coverage, profilers and optimisers.
_FREE_IDS = (4, 3)
TOOL_NAME = "fhelium_trace"
_lock = threading.RLock()

if TYPE_CHECKING or backend.core.NAME == "native":
    from .._native import Timer as _Timer
    from .._native import Watch as _Watch
else:
    _Timer = _Watch = object


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if monitoring:
    os.register_at_fork(after_in_child=_after_fork)


def take_tool_id() -> int | None:
    for number in _FREE_IDS:
        with contextlib.suppress(ValueError):  # it is in use
            monitoring.use_tool_id(number, TOOL_NAME)
            return number
    return None


class _Tool:
    """Our id, which is held only while something uses it."""

    def __init__(self) -> None:
        self.id: int | None = None
        self._users = 0

    def acquire(self) -> int:
        with _lock:
            if self.id is None:
                if (number := take_tool_id()) is None:
                    raise RuntimeError("other tools have taken sys.monitoring's ids")
                events, core = monitoring.events, backend.core
                for event, callback in {
                    events.PY_START: core.on_start,
                    events.PY_RETURN: core.on_return,
                    events.PY_YIELD: core.on_yield,
                    events.PY_RESUME: core.on_resume,
                    events.PY_UNWIND: core.on_unwind,
                    events.PY_THROW: core.on_throw,
                }.items():
                    monitoring.register_callback(number, event, callback)
                monitoring.set_events(number, events.PY_UNWIND | events.PY_THROW)  # never local
                self.id = number
            self._users += 1
            return self.id

    def release(self) -> None:
        with _lock:
            self._users -= 1
            if not self._users:
                monitoring.set_events(self.id, 0)
                monitoring.free_tool_id(self.id)
                self.id = None


tool = _Tool()


def is_available() -> bool:
    if monitoring is None or backend.core.NAME != "native":
        return False
    return tool.id is not None or any(monitoring.get_tool(each) is None for each in _FREE_IDS)


class Watch(_Watch):
    def __init__(self, code: types.CodeType) -> None:
        super().__init__(code)
        self._code, self._is_on = weakref.ref(code), False

    def update_events(self) -> None:
        """Events are on as long as there are timers, or calls that have yet to end."""
        with _lock:
            is_needed, code = bool(self.timers or self.open_frames), self._code()
            if is_needed == self._is_on:
                return
            self._is_on, events = is_needed, monitoring.events
            number = tool.acquire() if is_needed else tool.id
            if code is not None:
                wanted = events.PY_START | events.PY_RETURN
                if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
                    wanted |= events.PY_YIELD | events.PY_RESUME
                monitoring.set_local_events(number, code, wanted * is_needed)
            if not is_needed:
                tool.release()


def _on_death(value: object, react: Callable[[], object]) -> Any:
    """While the result is kept, `react` is called when `value` is freed, so that its id is never
    taken for another object's. A value that has no weak references is kept alive instead."""
    is_finalizing = sys.is_finalizing  # by then, this module's globals may be gone
    try:
        return weakref.ref(value, lambda reference: is_finalizing() or react())
    except TypeError:
        return value


class Timer(_Timer):
    """Its users share it, so that a function is timed only once."""

    def __init__(self, code: types.CodeType, key: int | None, timing: Timing | None) -> None:
        with _lock:
            self._watch = weakref.ref(_Watch.of(code) or Watch(code))  # the watch owns its timers
        self._key, self.timing, self.users = key, timing, 1
        self._references: dict[int, Any] = {}  # of the objects whose ids stand for them
        self._chooser: Timer | None = None  # which hands it the calls on its instances
        if timing is None:
            self.instances = {}
            return
        regions = Regions(timing)
        self.replace_auto = regions.site.replace_auto
        if not timing.needs_arguments:
            self.region = regions.for_any_call()
            return
        names = parameter_names(code)
        # Reading f_locals would keep the arguments alive.
        self.make_region = lambda function, frame: regions.for_values(
            function, backend.core.read_variables(frame, names)
        )

    def switch(self, is_on: bool) -> None:
        """Timers for single instances come first, then those for a class, then the general one."""
        with _lock:
            if (watch := self._watch()) is None:
                return
            timers = [each for each in watch.timers.get(self._key, ()) if each is not self]
            timers += [self] if is_on and self.users > 0 else []
            timers.sort(key=lambda each: (each.instances is None, each.owner is None))
            if timers:
                watch.timers[self._key] = tuple(timers)
            else:
                watch.timers.pop(self._key, None)
            watch.update_events()

    def _end(self) -> None:
        self.switch(False)
        self._references.clear()

    def follow(self, function: types.FunctionType) -> None:
        self._references[id(function)] = _on_death(function, self._end)
        self.switch(True)

    def add_instance(self, instance: object, chooser: "Timer") -> None:
        """Time the calls on `instance` too."""
        key, references, timers = id(instance), self._references, chooser.instances

        def forget() -> None:
            del references[key], timers[key]

        references[key], timers[key], self._chooser = _on_death(instance, forget), self, chooser

    def is_for(self, function: object) -> bool:
        return (
            type(function) is types.FunctionType and _Watch.of(function.__code__) is self._watch()
        )

    def release(self) -> None:
        with _lock:
            self.users -= 1
            if self.users:
                return
            if self._chooser is not None:
                for key in list(self._references):
                    del self._chooser.instances[key]
                if not self._chooser.instances:
                    self._chooser.release()
            self._end()


def timers_of(code: types.CodeType, key: int | None = None) -> tuple[Any, ...]:
    """Those for the function with that id; by default, for all functions with this code."""
    is_in_use = tool.id is not None and backend.core.NAME == "native"
    return watch.timers.get(key, ()) if is_in_use and (watch := _Watch.of(code)) else ()


def timing_of(function: types.FunctionType) -> Timing | None:
    """How all the calls of this function are timed, if they are."""
    timers = timers_of(function.__code__, id(function)) + timers_of(function.__code__)
    return next((x.timing for x in timers if x.instances is None and x.owner is None), None)


def stop_timing(code: types.CodeType) -> None:
    """Its function is about to be timed from outside, and must not be counted twice."""
    for timer in timers_of(code):
        timer.users = 1
        timer.release()


def _instance_timers(function: types.FunctionType) -> Timer | None:
    timers = timers_of(function.__code__, id(function))
    return next((each for each in timers if each.instances is not None), None)


def _timing_for(function: types.FunctionType, timing: Timing) -> Timing:
    return timing.of_callable(function, function.__code__.co_flags)


def _share(timer: Timer) -> Timer:
    timer.users += 1
    timer.left = 0  # it has been asked for by name, so it stays even if it is tiny
    return timer


def time_function(function: types.FunctionType, timing: Timing, owner: type | None = None) -> Timer:
    """With `owner`, only the calls on that class and its instances.

    A `def` that is timed under its own name stays timed when it is run again, as in a loop.
    """
    code = function.__code__
    name = getattr(code, "co_qualname", "")
    is_own_code = (function.__qualname__, function.__name__) == (name, code.co_name)
    is_own_code &= owner is None and "<" not in name
    with _lock:
        for timer in timers_of(code, id(function)) + timers_of(code) * is_own_code:
            if timer.instances is None and timer.owner is owner:
                return _share(timer)
        if is_own_code and timing.spec.name == name:
            (timer := Timer(code, None, _timing_for(function, timing))).switch(True)
            return timer
        timer = Timer(code, id(function), _timing_for(function, timing))
        if owner is not None:
            timer.owner = owner
        timer.follow(function)
        return timer


def time_method(function: types.FunctionType, instance: object, timing: Timing) -> Timer:
    """Only the calls on `instance`."""
    with _lock:
        if (chooser := _instance_timers(function)) is None:
            (chooser := Timer(function.__code__, id(function), None)).follow(function)
        if id(instance) in chooser.instances:
            return _share(chooser.instances[id(instance)])  # type: ignore[arg-type]
        timer = Timer(function.__code__, id(function), _timing_for(function, timing))
        timer.add_instance(instance, chooser)
        return timer


def time_copy(function: Any, original: object, duplicate: object) -> None:
    """If this method is timed on `original`, time it on `duplicate` too."""
    with _lock:
        chooser = _instance_timers(function) if type(function) is types.FunctionType else None
        if chooser and (timer := chooser.instances.get(id(original))):
            timer.add_instance(duplicate, chooser)  # type: ignore[attr-defined]
