"""Mode `exact`: when CUPTI runs, when it gives way, and why it cannot run."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from ..runtime.alerts import warn_once
from . import backend
from .streams import is_capturing

_POLL_S = 0.002
_ERRORS = {
    15: "it could not start, and may not suit this driver",
    35: "this user may not profile the GPU",
    39: "another profiler is using it",
}


class Unavailable(RuntimeError):
    """Its text says why."""


class Exact:
    """CUPTI starts once the program has started CUDA: only then is it known which copy it uses."""

    def __init__(self) -> None:
        # Guards the fields. It is taken inside the session's lock, never around it.
        self._lock = threading.RLock()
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
            backend.core.exact.stop(at_once)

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
            if (problem := backend.core.exact.load(path)) is None:
                self._library = path
                break
            problems += [f"{path} cannot be used: {problem}"] * os.path.isabs(path)
        if self._library is None:
            hint = "no CUPTI for this driver was found; install torch for CUDA, or set CUDA_HOME"
            raise Unavailable(problems[0] if problems else hint)

    def _prepare(self) -> bool:
        """Whether CUPTI may be started now. Unavailable if it never can be."""
        from ..runtime import driver
        from . import torch_hooks

        if backend.core.NAME != "native":
            raise Unavailable("it needs the native recorder")
        if not backend.core.load_driver(driver.LIBRARY):
            raise Unavailable("there is no NVIDIA driver")
        torch_hooks.install(self._follow_profiler)
        return not torch_hooks.profiler_is_on and bool(driver.device_count(initialise=False))

    def _start(self, *, for_regions: bool) -> None:
        from . import torch_hooks

        self._load()
        # torch's profiler keeps its subscription for good, and leaves CUPTI on a clock of its own.
        is_taken, has_clock = backend.core.exact.other_client()
        torch_hooks.profiler_has_run |= has_clock and "torch" in sys.modules
        is_others = is_taken and not torch_hooks.profiler_has_run
        if code := 39 if is_others else backend.core.exact.start(for_regions):
            raise Unavailable(f"CUPTI is not available: {_ERRORS.get(code, f'error {code}')}")

    def start_if_due(self) -> bool:
        """False if it is put off because of a graph capture, which starting CUPTI would break."""
        with self._lock:
            if not self._wanted or self.is_on or self._failed or not backend.core.may_use_cuda():
                return True
            try:
                if self._prepare():
                    if is_capturing():
                        backend.core.forget_devices()
                        return False
                    self._start(for_regions=True)
                    self.is_on = self.was_on = True
                else:
                    backend.core.forget_devices()
            except Unavailable as reason:
                self.fall_back(str(reason))
            return True

    def fall_back(self, reason: str) -> None:
        self.is_on, self._failed = False, True
        mode = "sampled" if backend.core.NAME == "native" else "events"
        warn_once(f"exact: {reason}", f"using mode {mode!r} and not 'exact', because {reason}.")

    def fold(self, limit_s: float = 0.0) -> int:
        """File what has finished, and wait this long for the rest of what has been launched.

        Returns a running total of the time in which the GPU has had work.
        """
        if self._library is None:
            return 0
        since_ns, deadline = backend.core.now_ns(), time.monotonic() + limit_s
        while True:
            folded_ns, busy_ns = backend.core.exact.fold()
            if folded_ns >= since_ns or time.monotonic() >= deadline:
                return busy_ns
            time.sleep(_POLL_S)

    def close(self) -> None:
        with self._lock:
            self._failed = True
            self._pause(at_once=True)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """CUPTI runs in this block whatever the mode, or it raises Unavailable."""
        with self._lock:
            if not self._prepare():
                raise Unavailable("torch's profiler is running, or CUDA has not been started")
            self._start(for_regions=self.is_on)
        try:
            yield
            if not backend.core.exact.is_running():
                raise Unavailable("another profiler took CUPTI over, or the mode was changed")
        finally:
            with self._lock:
                if not self.is_on:
                    self._pause(at_once=True)
