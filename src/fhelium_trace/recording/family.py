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


class Root(NamedTuple):
    folder: str  # for the children's stores
    settings: Settings
    rank: int | None
    supervised: bool  # it is `fhelium-trace run`, or under it

    def adopts_this_process(self) -> bool:
        """Under `run`, all but other ranks. Else only workers: a subprocess is its own program."""
        if any(sign in argument for argument in sys.orig_argv for sign in _WORKER_SIGNS):
            return True
        launch = launchers.launch()
        return self.supervised and (launch is None or launch.rank == self.rank)

    def announce(self) -> None:
        os.environ[VARIABLE] = json.dumps(self)


def announced_root() -> Root | None:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        folder, values, rank, supervised = json.loads(os.environ[VARIABLE])
        settings = changed(Settings(), dict(zip(Settings._fields, values, strict=True)))
        return Root(os.fspath(folder), settings, rank, supervised)
    return None
