"""One process's recording, from its first call to a reset or the end: a store and its record."""

import json
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..data import cells, layout
from ..runtime import clocks, thresholds
from ..runtime.provenance import describe_process
from ..runtime.settings import Settings
from . import backend
from .blas_hooks import has_hooked_blas
from .integrations import pauses
from .modes import Modes

if TYPE_CHECKING:
    from mmap import mmap

    from ..data.model import RunData
    from ._native import Store

_MOST_DESCRIPTIONS = 100  # each takes new cells, and a program may switch modes in a loop
# A store is told of its idle time when that has grown by this share, and by a second. So the
# descriptions of a notebook that stays open for a month are still fewer than a thousand.
_UNTOLD_IDLE_SHARE, _UNTOLD_IDLE_NS = 0.02, 10**9


def is_sampling(settings: Settings) -> bool:
    return backend.core.NAME == "native" and settings.mode in ("sampled", "auto", "exact")


def stop_sampling() -> None:
    if backend.core.NAME == "native":
        backend.core.stop_sampling()


def _outside_ns(age_ns: int, content: "bytes | mmap") -> int:
    """The time so far in which no region was open."""
    return age_ns - round(cells.covered_ns(cells.process_table(content), age_ns))


class Recording:
    """It can be read before it is opened, and then has no calls. Its wall time counts from now,
    but not while it is *idle*: paused, and with no region open."""

    def __init__(self, modes: Modes, more_facts: Callable[[], dict[str, Any]]) -> None:
        self.id = os.urandom(8).hex()
        self.store: Store | None = None
        self._epoch_ns, self._clock_ns = clocks.epoch_ns(), backend.core.now_ns()
        self._modes, self._more_facts = modes, more_facts
        self._descriptions, self._refusal, self._cores = 0, "", 1.0
        self._sampled: Store | None = None
        self._in_force: Settings | None = None
        self._idle_ns = self._told_idle_ns = 0  # in the pauses that have ended
        self._paused_at_ns: int | None = None  # the time outside all regions, as the pause began

    def _make_store(self, settings: Settings) -> "Store":
        record = self._record(settings)
        self._cores = record["resources"]["usable_cores"] or 1
        store = backend.core.Store(self._clock_ns, self._epoch_ns, thresholds.MOST_REGIONS)
        store.describe(json.dumps(record).encode())
        return store

    def open(self, settings: Settings) -> int:
        """Returns 0, or the errno of the output directory."""
        store = self._make_store(settings)
        code, self.store = store.open_file(), store
        backend.core.use(store)
        return code

    def open_for_samples(self, settings: Settings) -> None:
        """The store gets its file only if the process lives for a while, or makes a call."""
        store = self._make_store(settings)
        store.open_file_later()
        self.follow(settings, store)

    def follow(self, settings: Settings, store: "Store | None" = None) -> None:
        """Start or stop sampling, as the mode says."""
        self._sampled = store or self.store or self._sampled
        if not (self._sampled and is_sampling(settings)) or self._paused_at_ns is not None:
            stop_sampling()
        elif not self._refusal:
            pauses.follow_collector()
            if refusal := self._sampled.sample(self._cores):
                self._refusal = refusal
                self.save_description(settings)

    def _content(self) -> "bytes | mmap":
        return self.store.read() if self.store else cells.HEADER.ljust(layout.CELL_BYTES, b"\0")

    def _age_ns(self, ended_ns: int | None = None) -> int:
        return (ended_ns or backend.core.now_ns()) - self._clock_ns

    def _idle_until_ns(self, age_ns: int, content: "bytes | mmap") -> int:
        idle_ns, paused_at_ns = self._idle_ns, self._paused_at_ns  # a reader holds no lock
        if paused_at_ns is None:
            return idle_ns
        return idle_ns + max(0, _outside_ns(age_ns, content) - paused_at_ns)

    def pause(self) -> None:
        if self._paused_at_ns is None:
            stop_sampling()
            self._paused_at_ns = _outside_ns(self._age_ns(), self._content())

    def resume(self, settings: Settings) -> None:
        """Sampling starts again at the next `follow`."""
        if self._paused_at_ns is None:
            return
        content = self._content()
        untold_ns = self._idle_until_ns(self._age_ns(), content) - self._told_idle_ns
        if self.store and untold_ns > max(_UNTOLD_IDLE_NS, _UNTOLD_IDLE_SHARE * self._idle_ns):
            self.store.describe(json.dumps(self._record(settings)).encode())
        self._idle_ns, self._paused_at_ns = self._idle_until_ns(self._age_ns(), content), None

    def _describe(self, settings: Settings) -> dict[str, Any]:
        """The process's record, but for the times that the store holds."""
        if settings.mode != "off" or self._in_force is None:
            self._in_force = settings  # switching off does not change how the figures were taken
        mode, reason = self._modes.outcome(self._in_force.mode)
        seconds, ms = divmod(self._epoch_ns // 10**6, 1000)
        return {
            "id": self.id,
            "started": time.strftime(f"%Y-%m-%dT%H:%M:%S.{ms:03}+00:00", time.gmtime(seconds)),
            "mode": mode,
            "mode_reason": reason,
            **({"heard_late": True} if self._modes.is_late and mode in ("auto", "exact") else {}),
            **({"profile_reason": self._refusal} if self._refusal else {}),
            "recorder": backend.core.NAME,
            "ratio": self._in_force.ratio,
            "gap_ms": self._in_force.gap_ms,
            "blas": has_hooked_blas(),
            **({"nvtx": nvtx} if (nvtx := backend.core.nvtx_outcome()) else {}),
            **({"export": list(settings.export)} if settings.export else {}),
            **self._more_facts(),
            **describe_process(may_ask_driver=backend.core.may_use_cuda()),
        }

    def _record(self, settings: Settings, ended_ns: int | None = None) -> dict[str, Any]:
        """For the store. Its idle time is of the age that it gives."""
        record = self._describe(settings)
        if ended_ns is not None:
            record.update(age_ns=self._age_ns(ended_ns), ended=True)
        if self._idle_ns or self._paused_at_ns is not None:
            age_ns = self._age_ns(ended_ns)
            self._told_idle_ns = self._idle_until_ns(age_ns, self._content())
            record.update(age_ns=age_ns, idle_ns=self._told_idle_ns)
        return record

    def save_description(self, settings: Settings, ended_ns: int | None = None) -> None:
        """Write the process's record into the store, for another process that reads the store."""
        if self.store and (self._descriptions < _MOST_DESCRIPTIONS or ended_ns is not None):
            self._descriptions += 1
            self.store.describe(json.dumps(self._record(settings, ended_ns)).encode())

    def read(self, settings: Settings, ended_ns: int | None) -> "RunData":
        from ..data.live import read_store

        process = self._describe(settings)
        if is_sampling(settings):
            backend.core.flush_samples()
        age_ns, content = self._age_ns(ended_ns), self._content()
        process["idle_ns"] = self._idle_until_ns(age_ns, content)
        return read_store(content, age_ns=age_ns, process=process)
