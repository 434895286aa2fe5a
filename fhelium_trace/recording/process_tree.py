"""How a root tells the processes below it where to record, and how they know to listen."""

import contextlib
import json
import os
import sys
from typing import NamedTuple

from ..runtime import launchers
from ..runtime.settings import Settings, changed

VARIABLE = "_FHELIUM_TRACE_ROOT"
_WORKER_SIGNS = ("--multiprocessing-fork", "multiprocessing.forkserver", "loky.backend.popen_loky")


def is_worker() -> bool:
    """A worker is part of the program that started it. Any other subprocess is its own."""
    return any(sign in argument for argument in sys.orig_argv for sign in _WORKER_SIGNS)


class Root(NamedTuple):
    folder: str  # for the children's stores
    settings: Settings
    rank: int | None
    supervised: bool  # it is `fhelium-trace run`, or under it
    tree_id: str  # in the names of its workers' stores
    owner_pid: int  # the id of the process that will save and remove the folder

    def hosts_this_program(self) -> bool:
        """Under `run`, programs record as guests in one folder. Only other ranks have their own."""
        launch = launchers.launch()
        return self.supervised and (launch is None or launch.rank == self.rank)

    def announce(self) -> None:
        os.environ[VARIABLE] = json.dumps(self)


def announced_root() -> Root | None:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        folder, values, rank, supervised, tree_id, owner_pid = json.loads(os.environ[VARIABLE])
        settings = changed(Settings(), dict(zip(Settings._fields, values, strict=True)))
        return Root(os.fspath(folder), settings, rank, supervised, str(tree_id), int(owner_pid))
    return None
