"""One process's recording, from its first call to a reset or the end: a store and its file."""

import json
import os
from typing import TYPE_CHECKING, Any

from ..data import cells, directory, layout
from ..runtime import clocks, launchers, thresholds
from ..runtime.alerts import pass_on_if_the_programs, warn_once
from ..runtime.settings import Settings, default_directory
from . import backend
from .blas_hooks import has_hooked_blas
from .cupti_modes import CuptiModes
from .fold_trigger import count_process
from .process_tree import Role

if TYPE_CHECKING:
    from ..data.model import RunData
    from ._native import Store

_EMPTY_STORE = cells.HEADER.ljust(layout.CELL_BYTES, b"\0")
_MOST_DESCRIPTIONS = 100  # each takes new cells, and a program may switch modes in a loop


def warn_unwritable(output: str, error: OSError) -> None:
    warn_once(
        f"output {output}",
        f"cannot write to {output} ({error.strerror or error}). Timing goes on in memory."
        " Set FHELIUM_TRACE_OUTPUT to another directory, or to 'false' to save nothing.",
    )


class Start:
    """The identity of a recording, and the moment from which its wall time counts."""

    def __init__(self) -> None:
        self.id = os.urandom(8).hex()
        self.epoch_ns = clocks.epoch_ns()
        self.clock_ns = backend.core.now_ns()


class Recording:
    """A recording can be read before it is opened, and then has no calls."""

    store: "Store"

    def __init__(
        self,
        start: Start,
        targets: dict[str, dict[str, Any]],
        role: Role,
        cupti: CuptiModes,
    ) -> None:
        self._targets, self._role = targets, role
        self.file: str | None = None
        self._start, self._cupti = start, cupti
        self._descriptions, self._is_open = 0, False
        self._in_force: Settings | None = None
        self._is_dumped = False

    def open(self, settings: Settings) -> None:
        start = self._start
        self.store = backend.core.Store(start.clock_ns, start.epoch_ns, thresholds.MOST_REGIONS)
        self._is_open = True
        self.save_description(settings)

    def describe(self, settings: Settings) -> dict[str, Any]:
        """The process's record, but for the times that the store holds."""
        from datetime import datetime, timezone

        from ..runtime.provenance import describe_process

        if settings.mode != "off" or self._in_force is None:
            self._in_force = settings  # switching off does not change how the figures were taken
        mode, reason = self._cupti.outcome(self._in_force.mode)
        started = datetime.fromtimestamp(self._start.epoch_ns / 1e9, timezone.utc)
        return {
            "id": self._start.id,
            "started": started.isoformat(timespec="milliseconds"),
            "mode": mode,
            "mode_reason": reason,
            "recorder": backend.core.NAME,
            "ratio": self._in_force.ratio,
            "gap_ms": self._in_force.gap_ms,
            **{name: dict(entries) for name, entries in self._targets.items()},
            "worker": not self._role.is_root,
            "blas": has_hooked_blas(),
            **({"export": list(settings.export)} if settings.export else {}),
            **describe_process(may_ask_driver=backend.core.may_use_cuda()),
        }

    def save_description(self, settings: Settings, ended_ns: int | None = None) -> None:
        """Write the process's record into the store, for another process that reads the store."""
        if self._descriptions < _MOST_DESCRIPTIONS or ended_ns is not None:
            self._write_description(settings, ended_ns)

    def _write_description(self, settings: Settings, ended_ns: int | None = None) -> None:
        record = self.describe(settings)
        if self._is_dumped:
            record[directory.DUMPED] = True
        if ended_ns is not None:
            record.update(age_ns=ended_ns - self._start.clock_ns, ended=True)
        self._descriptions += 1
        self.store.describe(json.dumps(record).encode())

    def note_dump(self, settings: Settings) -> None:
        """Keep this process from being folded: its id is how readers count its calls once."""
        if not self._is_dumped:
            self._is_dumped = True
            self._write_description(settings)

    def move_to(self, folder: str | None) -> None:
        """Keep the store in `folder`, or in memory if that is None."""
        former, role = self.file, self._role
        self.store.withdraw()
        self.file = folder and os.path.join(folder, directory.new_store_name(role.tree_id))
        if folder and self.file:
            output = os.path.dirname(folder)
            prunes = role.owns_folder and output == default_directory() and not launchers.rank()
            code = self.store.place(
                os.fsencode(self.file), role.owner_pid, directory.is_private(output), prunes
            )
            self._warn_of(code)
            if not role.owns_folder and role.has_changed_user:
                warn_once(
                    "other user",
                    f"worker {os.getpid()} runs as another user than its parent, so the run may"
                    " lack its calls. Start the whole program as that user.",
                )
            try:
                count_process(folder)
            except OSError as error:
                pass_on_if_the_programs(error)  # a TimeoutError is an OSError
        if former is not None:
            directory.remove_stores(os.path.dirname(former), [former])

    def _warn_of(self, code: int) -> None:
        """Others leave that to the process that saves the run."""
        if code and self.file and self._role.owns_folder:
            warn_unwritable(
                os.path.dirname(os.path.dirname(self.file)), OSError(code, os.strerror(code))
            )

    def copy_store(self) -> None:
        self._warn_of(self.store.flush())

    def read(self, settings: Settings, ended_ns: int | None) -> "RunData":
        from ..data.live import read_store

        if self.file is not None and (code := self.store.error()):
            warn_once(
                "growth",
                f"the live store cannot grow ({os.strerror(code)}). Timing goes on in memory.",
            )
        process = self.describe(settings)
        content = self.store.read() if self._is_open else _EMPTY_STORE
        age_ns = (ended_ns or backend.core.now_ns()) - self._start.clock_ns
        return read_store(content, age_ns=age_ns, process=process)
