"""The state of tracing in this process: its settings, its run and its recording."""

import os
import sys
import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ..data import directory
from ..runtime import settings, thresholds
from ..runtime.alerts import is_the_programs, pass_on_if_the_programs, warn_once
from . import backend
from .live_recording import Recording, Start
from .options import Spec
from .streams import Getter, stream_getters
from .tree import Place

if TYPE_CHECKING:
    from ..data.model import RunData
    from ._native import Node

T = TypeVar("T")
_POLL_S = 0.0005
_NOTICES = {
    "own-context": "this program made its own CUDA context. Only the primary context, which the"
    " CUDA runtime, torch and CuPy use, can be timed safely; these calls count as no_device.",
    "no-such-device": "a region names a CUDA device that this process cannot see;"
    " its calls count as no_device.",
}


class Session:
    def __init__(self) -> None:
        self.settings = settings.from_environment()
        self.run = directory.new_run_name()
        self.is_root = True
        self._closed = False
        # Outputs in which forked children may have left stores.
        self._outputs: set[str] = set()
        self._begin()
        backend.core.connect(self)
        self._apply()

    def _begin(self) -> None:
        # Guards the recording and its tree. It is re-entrant because a signal handler or a
        # finalizer may enter a region at any point.
        self._lock = threading.RLock()
        self._finding = False
        self._recording: Recording | None = None
        self._start = Start()
        self.ended_ns: int | None = None  # set at exit, so that reporting is not part of the run

    def _apply(self) -> None:
        backend.core.configure(
            self.settings.mode != "off",
            self.settings.mode == "sampled",
            self.settings.ratio,
            self.settings.gap_ms * 1e6,
            thresholds.DRAIN_GAPS,
            thresholds.DRAIN_SHARE,
        )
        if output := self.settings.directory():
            self._outputs.add(output)

    def configure(self, changes: Mapping[str, Any]) -> None:
        with self._lock:
            before, self.settings = self.settings, settings.changed(self.settings, changes)
            self._apply()
            if self._recording is not None:
                if (before.ratio, before.gap_ms) != (self.settings.ratio, self.settings.gap_ms):
                    warn_once(
                        "thresholds",
                        "the calls so far were classed with the old ratio and gap_ms. Set those"
                        " before the first call, or call reset().",
                    )
                if self.settings != before:
                    self._recording.save_description(self.settings)
                if self.settings.output != before.output:
                    self._recording.move_to(self.settings.directory(), self.run)

    def reset(self) -> None:
        """Drop everything. A root starts a new run, so that an earlier dump is not overwritten."""
        with self._lock:
            backend.core.use(None)
            recording, self._recording = self._recording, None
            if recording is not None:
                recording.move_to(None, self.run)
                recording.tree.dissolve()
            if self.is_root:
                for store in self.child_stores():
                    directory.remove_stores(os.path.dirname(store), [store])
                self.run = directory.new_run_name()
            self._start, self.ended_ns = Start(), None

    def close(self) -> None:
        """At exit: remove the run's live stores. Any later call is recorded in memory only."""
        with self._lock:
            self.settings = self.settings._replace(output=False)
            self.reset()
            self._closed = True

    def after_fork(self) -> None:
        """In the child: it joins the parent's run, with a recording of its own."""
        self.is_root = False
        self._begin()

    def child_stores(self) -> list[str]:
        own = self._recording.file if self._recording else None
        folders = (os.path.join(out, self.run + directory.LIVE_SUFFIX) for out in self._outputs)
        return [store for each in folders for store in directory.stores_in(each) if store != own]

    @property
    def has_recorded(self) -> bool:
        return self._recording is not None

    def wait(self, limit_s: float | None) -> None:
        """Let the GPU finish the calls that have exited so far."""
        deadline = time.monotonic() + (float("inf") if limit_s is None else limit_s)
        queued, filed = backend.core.resolve()
        while filed < queued and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            filed = backend.core.resolve()[1]

    def read(self) -> "RunData":
        """This process's figures, without waiting for the GPU."""
        backend.core.resolve()
        recording = self._recording or Recording(self._start)
        return recording.read(self.settings, self.ended_ns)

    # The recorder calls the methods below, and absorbs their errors.

    def find_node(
        self, parent: Place | None, spec: Spec, key: str | None, ident: Any
    ) -> "Node | None":
        with self._lock:
            if self._finding or sys.is_finalizing():  # the first: what we call is itself timed
                return None
            self._finding = True
            try:
                tree = (self._recording or self._open()).tree
                if parent is not None and not tree.holds(parent):  # a reset came in between
                    parent = None
                return tree.find(parent, spec, key, ident)
            except RecursionError:  # the program's stack is nearly full: not our fault to report
                return None
            except Exception as error:
                pass_on_if_the_programs(error)
                warn_once("fault", f"a call of {spec.name!r} was not recorded: {error!r}")
                return None
            finally:
                self._finding = False

    def _open(self) -> Recording:
        from ..runtime import driver

        if self._closed:
            warn_once(
                "late",
                "a region ran after the report. To include an exit handler, register it after"
                " importing fhelium_trace.",
            )
        if backend.fallback_reason:
            warn_once(
                "fallback",
                "using the Python recorder, which is slower, times only torch's GPU work and has"
                f" no busy share, because {backend.fallback_reason}.",
            )
        backend.core.load_driver(driver.LIBRARY)
        recording = Recording(self._start)
        recording.save_description(self.settings)
        recording.move_to(self.settings.directory(), self.run)
        self._recording = recording
        backend.core.use(recording.store)
        return recording

    def notice(self, what: str, detail: int | str) -> None:
        if what == "device":
            self._met_device()
        elif what == "error":
            from ..runtime import driver

            cause = driver.error_name(detail) if isinstance(detail, int) else detail
            warn_once(
                what,
                f"device timing is off from here on, after {cause}. Host times are still recorded,"
                " and the calls count as device_error.",
            )
        else:
            warn_once(what, _NOTICES[what])

    def _met_device(self) -> None:
        with self._lock:
            if self._recording is not None:
                self._recording.save_description(self.settings)
        if os.environ.get("CUDA_DEVICE_MAX_CONNECTIONS", "").strip() == "1":
            warn_once(
                "connections",
                "with CUDA_DEVICE_MAX_CONNECTIONS=1, a timing event can stop streams from"
                " overlapping and so slow the program. Unset it, or pass device='cpu' to regions"
                " around overlapping work.",
            )

    def is_the_programs(self, error: BaseException) -> bool:
        return is_the_programs(error)

    def stream_getters(self) -> tuple[Getter, ...]:
        return stream_getters()

    async def ready(self, value: T) -> T:
        return value


current = Session()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: current.after_fork())
