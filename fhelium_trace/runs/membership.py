"""This process's part in a run.

A *root* has settings and a tree of *workers*, which are forked children and those of
multiprocessing. Most roots also *own* their run: they save it. The *supervisor* is
`fhelium-trace run`, and the programs below it are its *guests*: roots that record into its run.
*Siblings* are the workers of a process that has not imported the package, as a server's often are.
Each is a root, and nobody owns the run that they share.
"""

import contextlib
import json
import os
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..data import cells
from ..runtime import clocks
from ..runtime.alerts import pass_on_if_the_programs, warn_once
from ..runtime.environment import LOCK_SUFFIX
from ..runtime.settings import Settings, changed
from . import ancestors, launchers, local_folders, names
from .live_run import LiveRun, Store
from .names import RunName, StoreName

VARIABLE = "_FHELIUM_TRACE_ROOT"
_WORKER_SIGNS = ("--multiprocessing-fork", "multiprocessing.forkserver", "loky.backend.popen_loky")
_HELPER_SIGNS = (".resource_tracker import main", "multiprocessing.forkserver import main")


def only_serves_workers() -> bool:
    """Whether this is one of the helper processes of multiprocessing or loky."""
    has_sign = any(sign in argument for argument in sys.orig_argv for sign in _HELPER_SIGNS)
    return has_sign and not next(ancestors.lineage()).is_forked


def is_worker() -> bool:
    """A worker is part of the program that started it. Any other subprocess is its own program."""
    return any(sign in argument for argument in sys.orig_argv for sign in _WORKER_SIGNS)


class _Announcement(NamedTuple):
    """What a root tells the processes below it, through their environment."""

    folder: str
    copies: str
    said: StoreName
    settings: Settings
    is_supervised: bool
    is_sampled: bool


def _read_announcement() -> _Announcement | None:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        folder, copies, said, values, *facts = json.loads(os.environ[VARIABLE])
        settings = changed(Settings(), dict(zip(Settings._fields, values, strict=True)))
        return _Announcement(folder + "", copies + "", StoreName(*said), settings, *facts)
    return None


def by_seat(stores: Iterable[Store]) -> dict[str, list[Store]]:
    """A root may learn its rank only after it has started workers."""
    said = [(store, store.said) for store in stores]
    seats, found = {name.tree: name.seat for _, name in said if name.seat}, defaultdict(list)
    for store, name in said:
        found[seats.get(name.tree, "")].append(store)
    return found


class Member:
    def __init__(self, *, is_supervisor: bool = False) -> None:
        above = _read_announcement()
        self.is_supervisor = is_supervisor
        self.is_root = is_supervisor or above is None or not is_worker()
        if is_supervisor or not (above and (above.is_supervised or not self.is_root)):
            above = None
        self.inherited_settings = above and above.settings
        self.is_supervised = is_supervisor or bool(above and above.is_supervised)
        self.is_sampled = bool(above and above.is_sampled)  # it, or a process above it
        self.is_subprocess = self.is_root and self.is_sampled
        self.launch = launchers.launch()
        self.master: int | None = None  # of siblings
        self.tree, self._resets, self.has_dumped = names.random_mark(), 0, False
        self._lock_file: str | None = None
        self._former_copies: list[str] = []
        self._seat = self._first_seat = self.launch.seat if self.launch else ""
        self.owns_run = above is None
        # The name of the run's local folder, and the path of its folder in the output directory.
        self.folder, self.copies = (above.folder, above.copies) if above else (self._begin(), "")
        if above and not self.is_root:
            self.tree, self._resets, self._seat = above.said

    def _begin(self) -> str:
        may_have_siblings = not (self.is_supervisor or self.launch)
        if not (master := may_have_siblings and ancestors.origin(is_spawned=is_worker())):
            program = names.program_name(clocks.epoch_ns() / 1e9, self.tree)
            return local_folders.name_for(program, os.urandom(8).hex())
        self.master, self.owns_run = master.pid, False
        mark = zlib.crc32(f"{os.uname().nodename} {master.pid} {master.start_ticks}".encode())
        program = names.program_name(master.started_s, f"{mark:08x}")
        return local_folders.name_for(program, f"{master.stack_address:x}")

    @property
    def live(self) -> LiveRun:
        copies = dict.fromkeys(filter(None, [self.copies, *self._former_copies]))
        return LiveRun(local_folders.program_of(self.folder), list(copies))

    @property
    def said(self) -> StoreName:
        return StoreName(self.tree, self._resets, self._seat)

    @property
    def chooses_output(self) -> bool:
        return self.owns_run or self.master is not None

    def file_name(self, seat: str = "") -> str:
        """For the snapshot file of this process and those below it, or of one rank among them."""
        program = self.live.program
        if not self.is_root:
            return f"{RunName(program, names.random_mark())}{names.SNAPSHOT_SUFFIX}"
        member = "" if self.owns_run else self.tree
        return (
            f"{RunName(program, member, self._resets, seat or self._seat)}{names.SNAPSHOT_SUFFIX}"
        )

    def follow(self, settings: Settings, hold: Callable[[bytes], int]) -> None:
        """A root takes up its settings and its rank, and tells its future children. From then on it
        holds a lock, so that its workers' stores are kept for it even if it records nothing."""
        if not self.is_root:
            return
        self.launch = self.launch or launchers.launch()  # Lightning's first rank learns it late
        self._seat = self.launch.seat if self.launch else ""
        if self._lock_file is None and settings.mode != "off":
            self._take_lock(hold)
        if self.chooses_output:
            self._use_output(settings.directory())
        text = json.dumps(
            [self.folder, self.copies, self.said, settings, self.is_supervised, self.is_sampled]
        )
        if os.environ.get(VARIABLE) != text:
            os.environ[VARIABLE] = text

    def _take_lock(self, hold: Callable[[bytes], int]) -> None:
        self._lock_file = ""
        for folder in local_folders.all_folders():  # left by programs that never recorded
            local_folders.remove_if_unused(folder)
        for _ in range(3):  # another program may find the new folder empty, and do the same
            with contextlib.suppress(OSError):
                path = f"{local_folders.make(self.folder)}/{self.tree}{LOCK_SUFFIX}"
                if not hold(os.fsencode(path)):
                    self._lock_file = path
                    return

    def _use_output(self, output: str | None) -> None:
        name = f"{self.live.program}{self._first_seat}{names.LIVE_SUFFIX}"
        former, self.copies = self.copies, os.path.join(output, name) if output else ""
        if former and former != self.copies:
            self._former_copies.append(former)
            for folder in self.live.local():
                if local_folders.copies_of(folder) == former:
                    local_folders.unlink(folder)
        if self._lock_file and self.owns_run:
            local_folders.link(os.path.dirname(self._lock_file), self.copies)

    def become_worker(self) -> None:
        self.is_root = self.owns_run = False
        self.master = self._lock_file = None

    def own_stores(self, own_id: str) -> list[Store]:
        return [store for store in self.live.stores() if own_id in store.name]

    def stores_below(self, own_id: str) -> list[Store]:
        """Those of the processes that this one answers for, without its own."""
        stores = self.live.stores() if self.is_root else []
        ours = (x for x in stores if self.owns_run or x.said.tree == self.tree)
        return [store for store in ours if own_id not in store.name]

    def forget(self, own_id: str) -> None:
        """Start a new run. A living worker goes on writing to its store, so readers subtract what
        that holds now. Needs the turn."""
        live = self.live
        # Resets are counted only where that tells a dump from what follows, or ranks' runs apart.
        self._resets += self.is_root and (self.has_dumped or self.launch is not None)
        for store in self.stores_below(own_id):
            try:
                if store.has_ended():
                    store.remove()
                elif cells.has_record(content := store.read()[1]):
                    live.add(store.name + names.BASELINE_SUFFIX, content)
            except OSError as error:
                pass_on_if_the_programs(error)
                warn_once("baseline", f"reset() could not forget a worker's calls: {error}")
        live.settle()
        live.remove(self.own_stores(own_id))

    def leave(self, saved: Iterable[Store] = ()) -> None:
        """At exit: remove the stores whose calls have been saved, and what is then unused."""
        if self._lock_file:
            local_folders.remove(self._lock_file)
        self._lock_file = ""
        self.live.remove(saved)
