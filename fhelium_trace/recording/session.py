"""The state of tracing in this process: its settings, and the life of its recording."""

import _thread
import os
import sys
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..runs import housekeeping, launchers, local_folders
from ..runs.live_run import Store
from ..runs.membership import Member
from ..runtime import clocks, driver, settings, thresholds
from ..runtime.alerts import absorb_fault, warn_once
from . import backend, code_owners
from .api.options import Spec
from .callbacks import Callbacks
from .integrations.ipython import ShellEvents
from .live_recording import Recording, is_sampling, stop_sampling
from .modes import Modes
from .own_work import own_work

if TYPE_CHECKING:
    from ..data.model import RunData

_MOST_CAVEATS = 500
_MOST_TOLD = 20  # a store takes few descriptions. The one at exit has all the caveats
_FIRST_POLL_S, _POLL_S = 0.00005, 0.0005


def warn_unwritable(output: str, error: OSError) -> None:
    warn_once(
        f"output {output}",
        f"cannot write to {output} ({error.strerror or error}). Timing goes on."
        " Set FHELIUM_TRACE_OUTPUT to another directory, or to 'false' to save nothing.",
    )


class Session:
    def __init__(self) -> None:
        self.member = Member()
        self.settings = self.member.inherited_settings or settings.from_environment()
        self.targets: dict[str, bool] = {}  # those given to instrument(), and whether they matched
        self.caveats: dict[str, str] = {}
        self._caveats_told = 0
        self._closed, self._forks = False, 0
        self._samples_are_asked = False
        self._begin()
        self._apply()

    def _begin(self) -> None:
        # Guards the recording. The lock is re-entrant because a signal handler or a finalizer may
        # enter a region at any point.
        self._lock: Any = _thread.RLock()
        self._is_opening = self._has_done_chores = False
        self.modes = Modes(self._lock)
        self._recording = Recording(self.modes, self._facts)
        self.ended_ns: int | None = None  # set at exit, so that reporting is not part of the run
        backend.core.connect(Callbacks(self.modes, self._open_for_call, self._describe_again))

    def _facts(self) -> dict[str, Any]:
        launch = launchers.launch() or (self.member.launch if self.member.is_root else None)
        return {
            "targets": dict(self.targets),
            "caveats": dict(self.caveats),
            "worker": not self.member.is_root,
            **({"subprocess": True} if self.member.is_subprocess else {}),
            **({"sibling": True} if self.member.master else {}),
            **(
                {"rank": launch.rank, "launch_size": launch.size}
                if launch
                else {"rank": launchers.rank()}
            ),
        }

    def _apply(self) -> None:
        mode = self.settings.mode
        backend.core.configure(
            mode != "off",
            self.settings.nvtx,
            self.settings.ratio,
            self.settings.gap_ms,
            self.settings.budget,
        )
        self.modes.want(
            mode if mode in ("auto", "exact") and not self.member.is_supervisor else None
        )
        self.aim()
        self._follow()

    def sample_from_start(self) -> None:
        """Under `run`, and in the workers of a sampled process, sampling waits for no region."""
        with self._lock:
            if self._wants_samples() and not self._recording.store:
                self._open_safely("the profile")

    def sample_from_now(self) -> None:
        """Wait for no region, now or after a reset."""
        self._samples_are_asked = True
        self.sample_from_start()

    @own_work
    def pause(self) -> None:
        """The shell waits for input: take no samples, and count only the time in regions."""
        with self._lock:
            self._recording.pause()

    @own_work
    def resume(self) -> None:
        with self._lock:
            self._recording.resume(self.settings)
            self._follow()

    def _follow(self) -> None:
        if not (self._closed or self.ended_ns):
            self._recording.follow(self.settings)

    def _wants_samples(self) -> bool:
        member = self.member
        is_asked = member.is_supervised or self._samples_are_asked
        is_wanted = is_asked or (member.is_sampled and not member.is_root)
        return (
            is_wanted and is_sampling(self.settings) and not (self._closed or member.is_supervisor)
        )

    def aim(self) -> None:
        """Tell the recorder where its file goes: a call from C may come before any from Python."""
        member = self.member
        if not self._closed:
            member.follow(self.settings, backend.core.hold_file)
        self._warn_of(
            backend.core.aim_store_file(
                os.fsencode("" if self._closed else member.folder),
                os.fsencode(member.copies),
                os.path.dirname(member.copies) == settings.default_directory(),
                os.fsencode(member.said.tail()),
                int(self._recording.id, 16),
                self.settings.mode,
                not member.is_root,
            )
        )

    def _warn_of(self, code: int) -> None:
        """Workers and guests leave that to the process that chose the output directory."""
        if code and self.member.chooses_output:
            warn_unwritable(os.path.dirname(self.member.copies), OSError(code, os.strerror(code)))

    def supervise(self, changes: Mapping[str, Any]) -> None:
        """Become `fhelium-trace run`: the owner of a run of all processes below."""
        self.member.leave()
        self.member = Member(is_supervisor=True)
        self.configure(changes)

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
            said = self.member.said
            before, self.settings = self.settings, settings.changed(self.settings, changes)
            self._apply()
            if self._recording.store and (
                (before.ratio, before.gap_ms) != (self.settings.ratio, self.settings.gap_ms)
            ):
                warn_once(
                    "thresholds",
                    "the calls so far were classed with the old ratio and gap_ms. Set those"
                    " before the first call, or call reset().",
                )
            if (self.settings, self.member.said) != (before, said):
                self._recording.save_description(self.settings)

    def _drop_recording(self) -> str:
        """Returns its id."""
        stop_sampling()
        backend.core.remove_store_file()
        backend.core.use(None)
        self.modes.forget_use()
        former, self._recording = self._recording, Recording(self.modes, self._facts)
        self.ended_ns = None
        return former.id

    def reset(self) -> None:
        """After a dump, a root's new store at once says which run its folder now holds."""
        with self.member.live.turn(), self._lock:
            self.member.forget(self._drop_recording())
            self._apply()
            if self.member.is_root and self.member.has_dumped and not self._closed:
                self._open()
            self.sample_from_start()

    def close(self, saved: Iterable[Store]) -> None:
        """At exit, with the turn. Any later call is recorded in memory only."""
        with self._lock:
            self._closed = True
            own_id = self._drop_recording()
            self.aim()
            self.member.leave([*saved, *self.member.own_stores(own_id)])

    def save_store(self) -> None:
        """Bring this process's store and its copy up to date, even if it has recorded nothing."""
        with self._lock:
            self.aim()
            if not self._recording.store:
                self._open()
            self._recording.save_description(self.settings, self.ended_ns)
        self._warn_of(backend.core.flush_store_file(self.ended_ns is not None))

    def after_fork(self, *, will_exec: bool) -> None:
        """In the child: it joins the parent's run, with a recording of its own."""
        self.member.become_worker()
        self._begin()
        self._apply()
        if self._wants_samples() and not will_exec:
            self._recording.open_for_samples(self.settings)
            if self._forks % thresholds.FORKS_A_TIDYING == 0:
                housekeeping.do_chores(self.member, False, own_work)

    def count_fork(self) -> None:
        self._forks += 1

    def stores_below(self) -> list[Store]:
        return self.member.stores_below(self._recording.id)

    def own_stores(self) -> list[Store]:
        return self.member.own_stores(self._recording.id)

    @property
    def has_recorded(self) -> bool:
        return self._recording.store is not None or backend.core.has_recording()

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
        self.modes.poll(left_s, for_device_times=limit_s is None)

    def read(self) -> "RunData":
        """This process's figures, without waiting for the GPU."""
        self.modes.poll()
        backend.core.read_back()
        with self._lock:
            if not self._recording.store and backend.core.has_recording():
                self._open()
        return self._recording.read(self.settings, self.ended_ns)

    @own_work
    def _open_for_call(self, spec: Spec) -> bool:
        """Whether there is a store for this call."""
        with self._lock:
            if self._is_opening or sys.is_finalizing():  # the first: opening ran a timed finalizer
                return False
            if not self._recording.store:
                self._open_safely(spec.name)
            return self._recording.store is not None

    @own_work
    def _open_safely(self, name: str) -> None:
        self._is_opening = True
        try:
            self._open()
        except Exception as error:
            absorb_fault(name, error)
        finally:
            self._is_opening = False

    def _describe_again(self) -> None:
        with self._lock:
            self.aim()
            self._recording.save_description(self.settings)

    def _open(self) -> None:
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
        self.member.is_sampled |= is_sampling(self.settings)
        self.aim()
        is_first = not local_folders.has_begun(self.member.folder)
        self._warn_of(self._recording.open(self.settings))
        if not (self._has_done_chores or self._closed):
            self._has_done_chores = True
            housekeeping.do_chores(self.member, is_first, own_work)
        self._follow()


def _after_fork() -> None:
    """`subprocess` forks only to run a `preexec_fn`, which may need to be the only thread."""
    forker = sys._getframe().f_back
    current.after_fork(will_exec=bool(forker and forker.f_globals.get("__name__") == "subprocess"))


if backend.core.NAME == "native":
    backend.core.set_code_rules(*code_owners.rules())
current = Session()
shell_events = ShellEvents(lambda: current.pause(), lambda: current.resume())
shell_events.follow()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: current.count_fork(), after_in_child=_after_fork)
