"""This process's part among the processes that record one run.

A *root* has settings and a run of its own. Its *workers*, which are forked children and those of
multiprocessing, record into its folder. The *supervisor* is `fhelium-trace run`, and the programs
below it are its *guests*: roots of their own workers, which leave saving and reporting to it.
*Siblings* are the workers of a process that has not imported the package, as a server's often are.
Each is a root, but they leave their stores in one folder.
"""

import contextlib
import json
import os
import sys
from typing import NamedTuple

from ..data import directory
from ..runtime import ancestors, launchers
from ..runtime.settings import Settings, changed

VARIABLE = "_FHELIUM_TRACE_ROOT"
_WORKER_SIGNS = ("--multiprocessing-fork", "multiprocessing.forkserver", "loky.backend.popen_loky")


def is_worker() -> bool:
    """A worker is part of the program that started it. Any other subprocess is its own program."""
    return any(sign in argument for argument in sys.orig_argv for sign in _WORKER_SIGNS)


class Announcement(NamedTuple):
    """What a root tells the processes below it, through their environment."""

    folder: str  # for their stores
    settings: Settings
    rank: int | None
    supervised: bool  # the root is `fhelium-trace run`, or under it
    tree_id: str  # in the names of its workers' stores
    owner_pid: int  # of the process that will save the run and remove the folder

    def hosts_this_program(self) -> bool:
        """Under `run`, programs record as guests in one folder. Only other ranks have their own."""
        launch = launchers.launch()
        return self.supervised and (launch is None or launch.rank == self.rank)

    def publish(self) -> None:
        os.environ[VARIABLE] = json.dumps(self)


def _read_announcement() -> Announcement | None:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        folder, values, rank, supervised, tree_id, pid = json.loads(os.environ[VARIABLE])
        settings = changed(Settings(), dict(zip(Settings._fields, values, strict=True)))
        tree_id = f"{int(tree_id, 16):08x}"
        return Announcement(os.fspath(folder), settings, rank, supervised, tree_id, int(pid))
    return None


def _user() -> int | None:
    return os.geteuid() if hasattr(os, "geteuid") else None


class Role:
    def __init__(self) -> None:
        above = self.above = _read_announcement()
        self.is_root = above is None or not is_worker()
        self.is_guest = self.is_root and above is not None and above.hosts_this_program()
        self.is_supervisor = False
        self.supervised = above is not None and above.supervised
        self.tree_id = above.tree_id if above and not self.is_root else os.urandom(4).hex()
        self.owner_pid = above.owner_pid if above and not self.owns_folder else os.getpid()
        self.siblings_run: str | None = None  # its name
        self._first_user = _user()
        may_have_siblings = self.owns_folder and not self.supervised and not launchers.launch()
        if may_have_siblings and (origin := ancestors.origin(is_spawned=is_worker())):
            self.owner_pid = origin.pid
            self.siblings_run = directory.shared_run_name(origin.pid, origin.started_s)

    @property
    def owns_folder(self) -> bool:
        return self.is_root and not self.is_guest

    @property
    def shares_folder(self) -> bool:
        """With the trees of other roots."""
        return self.is_guest or self.siblings_run is not None

    @property
    def has_changed_user(self) -> bool:
        """As a server's workers do. The root then cannot find their mapped files."""
        return _user() != self._first_user

    def inherited_settings(self) -> Settings | None:
        inherits = self.supervised or not self.is_root
        return self.above.settings if self.above and inherits else None

    def has_own_output(self, settings: Settings) -> bool:
        """Whether the program chose another directory than the one that it was handed."""
        handed = self.above and self.above.settings.directory()
        return settings.directory() not in (None, handed)

    def become_supervisor(self) -> None:
        self.is_root = self.supervised = self.is_supervisor = True
        self.is_guest, self.owner_pid, self.siblings_run = False, os.getpid(), None

    def become_worker(self) -> None:
        self.is_root = self.is_guest = False
        self.siblings_run = None
