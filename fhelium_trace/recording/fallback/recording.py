"""One recording: its cells and its tree, as in native/core/recording.c."""

import os

from ...data import layout
from . import state
from .call_records import Latest
from .region_stats import Stats
from .store import Cells
from .store_file import StoreFile
from .tree import Tree


class Store:
    def __init__(self, origin_ns: int, epoch_ns: int, most_regions: int, /) -> None:
        self.origin_ns, self.to_epoch_ns = origin_ns, epoch_ns - origin_ns
        self.running = 0
        self._file: StoreFile | None = None
        self._cells = cells = Cells()
        self.process = Stats(cells, layout.PROCESS, (Latest(cells), Latest(cells)))
        self.tree = Tree(self.process, most_regions)

    def describe(self, text: bytes, /) -> None:
        with state.lock:
            self._cells.add_text(layout.PROCESS, text)

    def place(self, path: bytes, owner_pid: int, is_private: bool, prunes: bool, /) -> int:
        self._file = StoreFile(os.fsdecode(path), owner_pid)
        with state.lock:
            return self._file.place(self._cells, prunes=prunes)

    def withdraw(self) -> None:
        """Whoever placed the store removes its files."""
        with state.lock:
            self._file = None
            self._cells.attach(None)

    def flush(self) -> int:
        return self._file.update_copy() if self._file else 0

    def read(self) -> bytes:
        with state.lock:
            return self._cells.copy()

    def error(self) -> int:
        return self._cells.error


current: Store | None = None
