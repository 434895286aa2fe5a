"""Modes `auto` and `exact`: which of them runs, and why the wanted one does not."""

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from ..runtime import clocks, driver
from ..runtime.alerts import is_the_programs, warn_once
from . import backend
from .integrations import array_libraries, autograd, planners, profilers
from .integrations.getter import instances
from .integrations.profilers import TORCH, TORCH_MONITOR

_POLL_S = 0.002
_RETRY_NS = 10**7
_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg")  # the second under WSL
_ERRORS = {
    15: "it could not start, and may not suit this driver",
    35: "this user may not profile the GPU",
    39: "another profiler is using it",
}


class Unavailable(RuntimeError):
    """A mode cannot run. The message says why."""


class Totals(NamedTuple):
    """Running sums over all GPU work, in a region or not."""

    kernel_ns: float = 0
    other_ns: float = 0  # in copies and memsets
    dropped: float = 0  # records


class _Status(NamedTuple):
    """See native/core/mode_switch.h."""

    mode: str = "auto"
    is_running: bool = False
    for_regions: bool = False
    awaits_cuda: bool = False
    is_late: bool = False
    awaits_work: bool = False
    problem: str | None = None

    @property
    def running(self) -> str | None:
        return self.mode if self.is_running else None


def _is_native() -> bool:
    return backend.core.NAME == "native"


def _status() -> _Status:
    return _Status(*backend.core.modes.status()) if _is_native() else _Status()


def cuda_has_started() -> bool:
    return backend.core.may_use_cuda() and bool(driver.device_count(initialise=False))


@functools.cache
def _redirect_ctypes() -> None:
    """Its function objects, as Numba has them, are on the heap, which the core does not search."""
    if ctypes := sys.modules.get("ctypes"):
        for each in instances(*ctypes._CFuncPtr.__subclasses__()):
            backend.core.modes.redirect(ctypes.addressof(each))


def _install_listener() -> None:
    from .cupti_library import hash_library

    if not _is_native():
        raise Unavailable("it needs the native recorder")
    if problem := backend.core.modes.install(driver.LIBRARY):
        raise Unavailable(problem)
    _redirect_ctypes()
    autograd.follow_backward()
    planners.follow_planners()
    if path := hash_library():
        backend.core.modes.load_hash(os.fsencode(path))


class Modes:
    """The core starts the mode by itself as CUDA starts. Failing that, this class does.

    Mode `auto` stands in for `exact` whenever CUPTI cannot be had.
    """

    def __init__(self, lock: "threading.RLock") -> None:
        self._lock = lock  # shared with the session: a finalizer or signal handler may use both
        self._capturer: threading.Thread | None = None
        self._wanted: str | None = None
        self._awaited = "auto"  # the mode that starts with CUDA, if one does
        self._used: set[str] = set()  # since the last reset
        self._obstacles: dict[str, str] = {}  # why a mode will not be tried again
        self._is_loaded = self._is_closed = False
        profilers.on_change = self._follow_profiler

    def want(self, mode: str | None) -> None:
        with self._lock:
            if mode != self._wanted:
                self._pause(at_once=False)
                self._wanted = mode
                self._obstacles = {} if mode else self._obstacles
            if mode == "auto" and not _is_native():
                self._obstacles[mode] = "it needs the native recorder"
            elif mode == "exact" or any(map(os.path.exists, _DEVICE_FILES)):
                self.start_if_due()
            elif mode:  # a machine without a GPU loads nothing
                backend.core.modes.remind(0)

    @property
    def starts_with_cuda(self) -> bool:
        return _status().awaits_cuda

    @property
    def is_late(self) -> bool:
        return _status().is_late

    def _running(self) -> str | None:
        """The mode in which regions are being recorded."""
        status = _status()
        mode = status.running if status.for_regions else None
        self._used.update([mode] if mode else [])
        self._is_loaded |= mode == "exact"
        return mode

    def forget_use(self) -> None:
        self._used.clear()

    def outcome(self, setting: str) -> tuple[str, str | None]:
        """The mode that the figures were taken in, and any reason why it is not `setting`."""
        self._running()
        if "exact" in self._used:
            return "exact", None
        if setting in ("off", "events") or not _is_native():
            return setting if setting == "off" else "events", None
        if setting == "sampled":
            return setting, None
        reason = self._obstacles.get("auto") or _status().problem
        if reason:
            return "sampled", reason if setting == "auto" else None
        if self.starts_with_cuda:
            return self._awaited, None
        return "auto" if self._used or not backend.core.may_use_cuda() else "sampled", None

    def _pause(self, *, at_once: bool) -> None:
        if _is_native():
            backend.core.modes.cancel_awaiting()
            self._running()
            backend.core.modes.stop(at_once)

    def _follow_profiler(self) -> None:
        with self._lock:
            mode = self._awaited if self.starts_with_cuda else _status().running
            if profilers.running and mode == "exact":
                self._pause(at_once=True)
            self.start_if_due()

    def _load_cupti(self) -> None:
        from .cupti_library import candidates

        problems = []
        for path in () if self._is_loaded else candidates():
            if (problem := backend.core.modes.load_cupti(path)) is None:
                self._is_loaded = True
                break
            problems += [f"{path} cannot be used: {problem}"] * os.path.isabs(path)
        if not self._is_loaded:
            hint = "no CUPTI for this driver was found; install torch for CUDA, or set CUDA_HOME"
            raise Unavailable(problems[0] if problems else hint)

    def _is_cupti_free(self) -> bool:
        """False while a profiler has it. Raises Unavailable if it will never be free again."""
        profilers.install()
        if TORCH_MONITOR in profilers.have_run:
            raise Unavailable(f"{TORCH_MONITOR} has taken CUPTI")
        if TORCH in profilers.have_run and os.environ.get("TEARDOWN_CUPTI") == "1":
            raise Unavailable("TEARDOWN_CUPTI=1 makes torch's profiler shut CUPTI down")
        return not profilers.running

    def _is_taken_from_exact(self) -> bool:
        """torch's profiler keeps its subscription for good, and leaves CUPTI on a clock of its own.
        Mode exact can do without the subscription."""
        self._load_cupti()
        is_taken, has_clock = backend.core.modes.other_client()
        if has_clock and "torch" in sys.modules:
            profilers.have_run.add(TORCH)
        return is_taken and TORCH not in profilers.have_run

    def _start(self, mode: str, *, for_regions: bool) -> None:
        is_taken = mode == "exact" and self._is_taken_from_exact()
        if code := 39 if is_taken else backend.core.modes.start(mode, for_regions):
            raise Unavailable(f"CUPTI is not available: {_ERRORS.get(code, f'error {code}')}")

    def _is_capturing(self) -> bool:
        """Starting mode exact would break a graph capture, which only its own thread can see."""
        current = threading.current_thread()
        if self._capturer is None or self._capturer is current or not self._capturer.is_alive():
            self._capturer = current if array_libraries.is_capturing() else None
        return self._capturer is not None

    def _await_cuda(self, mode: str) -> None:
        from .cupti_library import candidates

        if not (self.starts_with_cuda and self._awaited == mode):
            self._awaited, paths = mode, candidates() if mode == "exact" else []
            backend.core.modes.await_cuda(mode, os.fsencode("\n".join(paths)))

    def _try_to_start(self, mode: str) -> bool:
        """False if mode exact has to be put off."""
        if mode == "exact" and not self._is_cupti_free():
            return False
        if not cuda_has_started():
            self._await_cuda(mode)
        elif self._running() != mode:
            if self._is_capturing() if mode == "exact" else _status().running == "exact":
                backend.core.modes.remind(0 if mode == "exact" else _RETRY_NS)
                return False  # in the second case, mode exact has yet to finish its work
            backend.core.modes.cancel_awaiting()
            self._start(mode, for_regions=True)
        return True

    @contextlib.contextmanager
    def _trying(self, mode: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if is_the_programs(error):
                backend.core.forget_devices()
                raise
            self._give_up(mode, str(error) if isinstance(error, Unavailable) else repr(error))

    def start_if_due(self) -> None:
        """If starting has to be put off, the core gives a reminder."""
        with self._lock:
            wanted, is_started = self._wanted, False
            if not wanted or self._is_closed or not backend.core.may_use_cuda():
                return
            if "auto" not in self._obstacles:
                with self._trying("auto"):
                    _install_listener()
            for mode in dict.fromkeys([wanted, "auto"]):
                if not is_started and self._obstacles.keys().isdisjoint([mode, "auto"]):
                    with self._trying(mode):
                        is_started = self._try_to_start(mode)
            if self._wanted != wanted:  # a signal handler has changed it meanwhile
                self._pause(at_once=True)
                self.start_if_due()

    def _give_up(self, mode: str, reason: str) -> None:
        """Only a mode that was asked for by name is worth a warning."""
        self._obstacles[mode] = reason
        if mode == "auto" or _status().running != "auto":
            self._pause(at_once=True)
        if self._wanted == "exact":
            other = "auto" if mode == "exact" else "sampled" if _is_native() else "events"
            warn_once(
                f"exact: {reason}", f"using mode {other!r} and not 'exact', because {reason}."
            )

    def note_loss(self) -> None:
        """The core has stopped the mode."""
        with self._lock:
            status = _status()
            self._give_up(status.mode, status.problem or "it has stopped")
            self.start_if_due()

    def poll(self, limit_s: float = 0.0, *, for_device_times: bool = False) -> Totals:
        """Attribute finished work, and wait up to `limit_s` for the rest of the launched work.

        With `for_device_times`, wait beyond that while a call's device time needs that work.
        """
        if not _is_native():
            return Totals()
        since_ns, deadline = backend.core.now_ns(), clocks.seconds() + limit_s
        while True:
            attributed_ns, totals = backend.core.modes.poll()
            is_needed = for_device_times and _status().awaits_work
            if attributed_ns >= since_ns or (clocks.seconds() >= deadline and not is_needed):
                return Totals(*totals)
            time.sleep(_POLL_S)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self.starts_with_cuda and self.outcome(self._awaited)[0] == self._awaited:
                self._used.add(self._awaited)  # though CUDA never started
            self._pause(at_once=True)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Neither record nor slow down the GPU work of this block."""
        wanted = self._wanted
        self.want(None)
        try:
            yield
        finally:
            self.want(wanted)

    @contextlib.contextmanager
    def uninspected(self) -> Iterator[None]:
        """Put no events of the listener's between the launches of this block."""
        pause = backend.core.modes.pause_inspections if _is_native() else bool
        pause(True)
        try:
            yield
        finally:
            pause(False)

    @contextlib.contextmanager
    def borrowed(self, mode: str = "exact") -> Iterator[None]:
        """Keep that mode's source running in this block, or raise Unavailable."""
        with self._lock:
            _install_listener()
            if not cuda_has_started() or (mode == "exact" and not self._is_cupti_free()):
                raise Unavailable("a profiler is running, or CUDA has not been started")
            if self._running() != mode:
                self._pause(at_once=True)
        try:
            with self._lock:
                self._start(mode, for_regions=bool(self._running()))
            yield
            if _status().running != mode:
                raise Unavailable("another profiler took CUPTI over, or the mode was changed")
        finally:
            with self._lock:
                if not self._running():
                    self._pause(at_once=True)
                    self.start_if_due()
