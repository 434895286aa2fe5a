"""Mode `exact`: when CUPTI runs, when it yields to another profiler, and why it cannot run."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from ..runtime.alerts import is_the_programs, warn_once
from . import backend
from .integrations.array_libraries import is_capturing

_POLL_S = 0.002
_ERRORS = {
    15: "it could not start, and may not suit this driver",
    35: "this user may not profile the GPU",
    39: "another profiler is using it",
}


class Unavailable(RuntimeError):
    """CUPTI cannot be used. The message says why."""


class Totals(NamedTuple):
    """Running sums over all GPU work, in a region or not."""

    kernel_ns: float = 0
    other_ns: float = 0  # in copies and memsets
    dropped: float = 0  # records


class CuptiModes:
    """Starts CUPTI after the program starts CUDA: only then is the right libcupti known."""

    def __init__(self, lock: "threading.RLock") -> None:
        self._lock = lock  # shared with the session: a finalizer or signal handler may use both
        self._capturer: threading.Thread | None = None
        self._library: str | None = None
        self._wanted = self._failed = False
        self.is_on = False  # for regions
        self.was_on = False  # since the last reset

    def want(self, wanted: bool) -> None:
        with self._lock:
            if wanted != self._wanted:
                self._wanted, self._failed = wanted, False
                self._pause(at_once=False)
            self.start_if_due()

    def _pause(self, *, at_once: bool) -> None:
        self.is_on = False
        if self._library is not None:
            backend.core.cupti.stop(at_once)

    def _follow_profiler(self, is_on: bool) -> None:
        with self._lock:
            if is_on:
                self._pause(at_once=True)
            elif self._wanted and os.environ.get("TEARDOWN_CUPTI") == "1":
                self.fall_back("TEARDOWN_CUPTI=1 makes torch's profiler shut CUPTI down")
            else:
                self.start_if_due()

    def _load(self) -> None:
        from .cupti_library import candidates

        problems = []
        for path in candidates() if self._library is None else ():
            if (problem := backend.core.cupti.load(path)) is None:
                self._library = path
                break
            problems += [f"{path} cannot be used: {problem}"] * os.path.isabs(path)
        if self._library is None:
            hint = "no CUPTI for this driver was found; install torch for CUDA, or set CUDA_HOME"
            raise Unavailable(problems[0] if problems else hint)

    def _prepare(self) -> bool:
        """Whether CUPTI may be started yet. Raises Unavailable if it never can be."""
        from ..runtime import driver
        from .integrations import torch_hooks

        if backend.core.NAME != "native":
            raise Unavailable("it needs the native recorder")
        if not backend.core.load_driver(driver.LIBRARY):
            raise Unavailable("there is no NVIDIA driver")
        torch_hooks.install(self._follow_profiler)
        if torch_hooks.monitor_has_run:
            raise Unavailable("the cupti_monitor backend of torch's profiler has taken CUPTI")
        return not torch_hooks.profiler_is_on and bool(driver.device_count(initialise=False))

    def _start(self, *, for_regions: bool) -> None:
        from .integrations import torch_hooks

        self._load()
        # torch's profiler keeps its subscription for good, and leaves CUPTI on a clock of its own.
        is_taken, has_clock = backend.core.cupti.other_client()
        torch_hooks.profiler_has_run |= has_clock and "torch" in sys.modules
        is_others = is_taken and not torch_hooks.profiler_has_run
        if code := 39 if is_others else backend.core.cupti.start(for_regions):
            raise Unavailable(f"CUPTI is not available: {_ERRORS.get(code, f'error {code}')}")

    def _must_wait(self) -> bool:
        """Starting CUPTI would break a graph capture, which only the capturing thread can see."""
        current = threading.current_thread()
        if self._capturer is None or self._capturer is current or not self._capturer.is_alive():
            self._capturer = current if is_capturing() else None
        return self._capturer is not None

    def start_if_due(self) -> bool:
        """False if starting CUPTI is put off until the next call that uses a device."""
        with self._lock:
            if not self._wanted or self.is_on or self._failed or not backend.core.may_use_cuda():
                return True
            try:
                if self._prepare():
                    if self._must_wait():
                        backend.core.forget_devices()
                        return False
                    self._start(for_regions=True)
                    self.is_on = self.was_on = True
                    if not self._wanted:  # a signal handler has changed the mode meanwhile
                        self._pause(at_once=True)
            except BaseException as error:
                if is_the_programs(error):
                    backend.core.forget_devices()
                    raise
                self.fall_back(str(error) if isinstance(error, Unavailable) else repr(error))
            return True

    def fall_back(self, reason: str) -> None:
        self.is_on, self._failed = False, True
        mode = "sampled" if backend.core.NAME == "native" else "events"
        warn_once(f"exact: {reason}", f"using mode {mode!r} and not 'exact', because {reason}.")

    def poll(self, limit_s: float = 0.0) -> Totals:
        """Attribute finished work, and wait up to `limit_s` for the rest of the launched work."""
        if self._library is None:
            return Totals()
        since_ns, deadline = backend.core.now_ns(), time.monotonic() + limit_s
        while True:
            attributed_ns, totals = backend.core.cupti.poll()
            if attributed_ns >= since_ns or time.monotonic() >= deadline:
                return Totals(*totals)
            time.sleep(_POLL_S)

    def close(self) -> None:
        with self._lock:
            self._failed = True
            self._pause(at_once=True)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Keep CUPTI running in this block whatever the mode, or raise Unavailable."""
        with self._lock:
            if not self._prepare():
                raise Unavailable("torch's profiler is running, or CUDA has not been started")
            self._start(for_regions=self.is_on)
        try:
            yield
            if not backend.core.cupti.is_running():
                raise Unavailable("another profiler took CUPTI over, or the mode was changed")
        finally:
            with self._lock:
                if not self.is_on:
                    self._pause(at_once=True)
