"""The store's file, as in native/core/store_copier.c.

With no thread, the copy is written only at the first call, at exit, and by a later process.
"""

import contextlib
import os
import time
from pathlib import Path

from ...data import directory, local_stores
from ...data.layout import CELL_BYTES
from ...runtime.alerts import pass_on_if_the_programs
from ...runtime.environment import COPIED_MARK
from ...runtime.thresholds import UNCOPIED_STORE_S
from .store import Cells


def _copy(mapped: str, store: str, mode: str) -> None:
    with open(mapped, "rb") as source, open(store, mode) as target:
        content = source.read()
        target.write(content[: -(-len(content.rstrip(b"\0")) // CELL_BYTES) * CELL_BYTES])


def _remove_if_temporary(live_directory: str) -> None:
    """A rank's folder is for `run` to read, once the rank has ended."""
    if directory.is_temporary(live_directory) and not directory.is_of_a_rank(live_directory):
        ended = filter(directory.has_ended, directory.stores_in(live_directory))
        directory.remove_stores(live_directory, list(ended))
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(live_directory))


def _settle_ended_stores() -> None:
    for folder in local_stores.all_folders():
        if not (owner := local_stores.owner_of(folder)):
            continue
        has_owner = directory.is_alive(owner[0])
        for mapped in filter(directory.has_ended, directory.stores_in(folder)):
            with contextlib.suppress(OSError):
                if has_owner or os.path.isdir(owner[1]):
                    store = os.path.join(owner[1], os.path.basename(mapped))
                    changed = os.stat(store if os.path.exists(store) else mapped).st_mtime_ns
                    _copy(mapped, store, "r+b" if has_owner else "wb")
                    os.utime(store, ns=(changed, changed))
                elif not os.path.exists(os.path.join(folder, COPIED_MARK)) and (
                    time.time() - os.path.getmtime(mapped) < UNCOPIED_STORE_S
                ):
                    continue
                os.unlink(mapped)
        if not has_owner:
            local_stores.remove_if_unused(folder)
            _remove_if_temporary(owner[1])


class StoreFile:
    def __init__(self, path: str, owner_pid: int) -> None:
        self._path, self._local = path, local_stores.create(path, owner_pid)

    def place(self, cells: Cells, *, prunes: bool) -> int:
        """Returns 0 or an errno."""
        folder = os.path.dirname(self._path)
        try:
            if self._local:
                cells.attach(self._local)
                _settle_ended_stores()
            directory.make(os.path.dirname(folder))
            os.makedirs(folder, exist_ok=True)
            with open(self._path, "xb"):
                pass
            if self._local:
                Path(self._local).with_name(COPIED_MARK).touch()
            else:
                cells.attach(self._path)
            code = self.update_copy()
            if prunes:
                directory.prune(os.path.dirname(folder))
        except OSError as error:
            pass_on_if_the_programs(error)  # a TimeoutError is an OSError
            return error.errno or 1
        return code

    def update_copy(self) -> int:
        try:
            if self._local:
                _copy(self._local, self._path, "r+b")
        except OSError as error:
            pass_on_if_the_programs(error)
            return error.errno or 1
        return 0
