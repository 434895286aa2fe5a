"""The state of tracing in this process: its settings, and the life of its recording."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..data import directory
from ..runtime import clocks, settings, thresholds
from ..runtime.alerts import absorb_fault, warn_once
from . import backend, code_owners
from .api.options import Spec
from .callbacks import Callbacks
from .cupti_modes import CuptiModes
from .fold_trigger import no_folding
from .live_recording import Recording, Start, warn_unwritable
from .own_work import own_work
from .process_tree import Role
from .run_folder import RunFolder

if TYPE_CHECKING:
    from ..data.model import RunData

_MOST_CAVEATS = 500
_MOST_TOLD = 20  # a store takes few descriptions. The one at exit has all the caveats
_FIRST_POLL_S, _POLL_S = 0.00005, 0.0005


class Session:
    def __init__(self) -> None:
        self.role = Role()
        self.settings = self.role.inherited_settings() or settings.from_environment()
        self.folder = RunFolder(self.role)
        self.targets: dict[str, bool] = {}  # those given to instrument(), and whether they matched
        self.caveats: dict[str, str] = {}
        self._caveats_told = 0
        self._closed = False
        self._begin()
        self._apply()

    def _begin(self) -> None:
        # Guards the recording. The lock is re-entrant because a signal handler or a finalizer may
        # enter a region at any point.
        self._lock = threading.RLock()
        self._is_opening = False
        self.cupti = CuptiModes(self._lock)
        self._recording: Recording | None = None
        self._start = Start()
        self.ended_ns: int | None = None  # set at exit, so that reporting is not part of the run
        backend.core.connect(Callbacks(self.cupti, self._open_for_call, self._describe_again))

    @property
    def _cupti_mode(self) -> str | None:
        uses_cupti = self.settings.mode in ("auto", "exact") and not self.role.is_supervisor
        return self.settings.mode if uses_cupti else None

    def _apply(self) -> None:
        backend.core.configure(
            self.settings.mode != "off",
            self.settings.mode in ("sampled", "auto", "exact"),
            self.settings.nvtx,
            self.settings.ratio,
            self.settings.gap_ms,
            self.settings.budget,
        )
        self.cupti.want(self._cupti_mode)
        self.folder.follow(self.settings)
        if not self._closed:
            self.folder.tell_supervisor()
        self._share_run()

    def _share_run(self) -> None:
        """A call from C or Fortran may come first, and must survive a kill too."""
        role = self.role
        wants_file = not role.owns_folder or self.folder.has_reader(self.settings)
        folder = os.fsencode(self.folder.path) if wants_file and not self._closed else b""
        backend.core.share_run(
            folder, self.settings.mode, int(role.tree_id, 16), role.owner_pid, not role.is_root
        )

    def _adopt_native_store(self) -> None:
        if self._recording is None and backend.core.has_recording():
            self.describe_in_store()

    def _place_store(self) -> None:
        if self._recording is not None:
            wants_file = self.folder.has_reader(self.settings) and not self._closed
            self._recording.move_to(self.folder.path if wants_file else None)

    def supervise(self, changes: Mapping[str, Any]) -> None:
        """Become `fhelium-trace run`: the root of all processes below."""
        self.role.become_supervisor()
        self.configure(changes)
        if output := self.settings.directory():
            try:
                directory.make(output)
                os.mkdir(self.folder.path)
                os.rmdir(self.folder.path)
            except OSError as error:  # the figures must still reach us, for the table
                warn_unwritable(output, error)
                self.configure({"output": False})

    @own_work
    def note_target(self, text: str, *, matched: bool) -> None:
        with self._lock:
            if text not in self.targets or matched > self.targets[text]:
                self.targets[text] = matched
                self._describe_again()

    @own_work
    def note_caveats(self, caveats: dict[str, str]) -> None:
        """Take what the report must say of some targets: see _CAVEATS in reports/remarks.py."""
        with self._lock:
            before = len(self.caveats)
            self.caveats.update(list(caveats.items())[: _MOST_CAVEATS - before])
            caveats.clear()
            if len(self.caveats) > before and self.has_recorded and self._caveats_told < _MOST_TOLD:
                self._caveats_told += 1
                self._describe_again()

    @own_work
    def forget_targets(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.targets.pop(text, None)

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
                if self.role.owns_folder and self.settings.output != before.output:
                    self._place_store()

    def reset(self) -> None:
        """Drop everything. A root starts a new run, so that an earlier dump is not overwritten."""
        with no_folding(self.folder.path) if self.role.is_root else contextlib.nullcontext():
            self._reset(())

    def _reset(self, keeping: Collection[str]) -> None:
        with self._lock:
            backend.core.use(None)
            self.cupti.forget_use()
            recording, self._recording = self._recording, None
            if recording is not None:
                recording.move_to(None)
            if self.role.is_root:
                self.folder.start_new_run(keeping, is_closing=self._closed)
                self._apply()
            self._start, self.ended_ns = Start(), None

    def close(self, keeping: Collection[str]) -> None:
        """At exit: remove the run's other stores. Any later call is recorded in memory only."""
        with self._lock:
            self._closed = True
            self._reset(keeping)
            self._share_run()
            self.folder.clean_up()

    def describe_in_store(self) -> None:
        """Give this process a store even if only its workers record. At exit, note the end."""
        with self._lock:
            (self._recording or self._open()).save_description(self.settings, self.ended_ns)

    def note_dump(self) -> None:
        with self._lock:
            self._adopt_native_store()
            if self._recording is not None:
                self._recording.note_dump(self.settings)

    def copy_store(self) -> None:
        """At exit: bring the store's copy in the output directory up to date."""
        self._adopt_native_store()
        if self._recording is not None:
            self._recording.copy_store()

    def after_fork(self) -> None:
        """In the child: it joins the parent's run, with a recording of its own."""
        self.role.become_worker()
        self._begin()
        self.cupti.want(self._cupti_mode)
        self._share_run()

    def child_stores(self) -> list[str]:
        self._adopt_native_store()
        own = self._recording.file if self._recording else None
        return [store for store in self.folder.stores() if store != own]

    @property
    def has_recorded(self) -> bool:
        return self._recording is not None or backend.core.has_recording()

    def wait(self, limit_s: float | None) -> None:
        """Let the GPU finish the calls that have exited so far."""
        deadline = clocks.seconds() + (float("inf") if limit_s is None else limit_s)
        queued, stored = backend.core.read_back()
        pause_s = _FIRST_POLL_S
        while stored < queued and clocks.seconds() < deadline:
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, _POLL_S)
            stored = backend.core.read_back()[1]
        left_s = min(deadline - clocks.seconds(), thresholds.EXIT_WAIT_S)
        self.cupti.poll(left_s, for_device_times=limit_s is None)

    def read(self) -> "RunData":
        """This process's figures, without waiting for the GPU."""
        self.cupti.poll()
        backend.core.read_back()
        self._adopt_native_store()
        return (self._recording or self._new_recording()).read(self.settings, self.ended_ns)

    def _new_recording(self) -> Recording:
        return Recording(
            self._start,
            {"targets": self.targets, "caveats": self.caveats},
            self.role,
            self.cupti,
        )

    @own_work
    def _open_for_call(self, spec: Spec) -> bool:
        """Whether there is a store for this call."""
        with self._lock:
            if self._is_opening or sys.is_finalizing():  # the first: opening ran a timed finalizer
                return False
            if self._recording is None:
                self._is_opening = True
                try:
                    self._open()
                except Exception as error:
                    absorb_fault(spec.name, error)
                finally:
                    self._is_opening = False
            return self._recording is not None

    def _describe_again(self) -> None:
        with self._lock:
            if self._recording is not None:
                self._recording.save_description(self.settings)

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
        recording = self._new_recording()
        recording.open(self.settings)
        self._recording = recording
        backend.core.use(recording.store)
        self._place_store()
        return recording


if backend.core.NAME == "native":
    backend.core.set_code_rules(*code_owners.rules())
current = Session()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: current.after_fork())
