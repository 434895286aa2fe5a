"""Turns paths into data: a snapshot file, a live store, a live run or an output directory."""

import os
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from . import archive, directory, layout
from .live import read_store
from .model import RunData, merge_runs

# What a parser raises when a file has the right start and the wrong inside.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    zipfile.BadZipFile,
    zlib.error,
)
_UNFINISHED = "The run is still going or was killed; its wall time ends at its last entry or exit."


def read_file(path: str) -> RunData:
    """A snapshot file or a live store, told apart by content."""
    with open(path, "rb") as file:
        start = file.read(len(layout.MAGIC))
        try:
            if start == layout.MAGIC:
                return read_store(start + file.read())
            if start.startswith(archive.MAGIC):
                return archive.read_archive(file)
            raise ValueError("it is not a fhelium_trace snapshot" if start else "it is empty")
        except (ValueError, OSError) as error:
            raise ValueError(f"cannot read {path}: {error}") from None
        except _DAMAGE as error:
            raise ValueError(f"cannot read {path}: it is damaged or cut short ({error})") from None


def _wall_ms(run: RunData) -> float:
    return float(sum(process["wall_ms"] for process in run.processes))


@dataclass
class Loader:
    """Reads paths, and keeps what the user should be told about how it did."""

    remarks: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # the remarks that a program should hear too

    def read_apart(self, paths: Iterable[str]) -> list[RunData]:
        """Each path's data, without what a later reading of the same processes holds too."""
        kept: list[RunData] = []
        seen: set[tuple[str, str]] = set()
        parts = [(self.read(path), path) for path in paths]
        for run, path in sorted(parts, key=lambda part: -_wall_ms(part[0])):
            processes = {(process["id"], process["started"]) for process in run.processes}
            if processes.isdisjoint(seen):
                kept.append(run)
                seen |= processes
            elif not processes <= seen:
                raise ValueError(f"cannot merge {path}: part of it is in another of the files too")
        return kept

    def read(self, path: str) -> RunData:
        if not os.path.isdir(path):
            self.sources.append(path)
            return read_file(path)
        if directory.stores_in(path):
            self.sources.append(path)
            self.remarks.append(_UNFINISHED)
            return self._merged(path, self.read_each(directory.stores_in(path)))
        runs = directory.runs_in(path)
        if not runs:
            raise ValueError(f"cannot read {path}: it holds no saved run")
        if len(runs) > 1:
            self.remarks.append(
                f"{path} holds {len(runs)} runs; this is the newest, {os.path.basename(runs[0])}."
            )
            if not all(map(directory.is_named_by_us, runs)):
                self.losses.append(f"{self.remarks[-1]} To merge files, name each.")
        return self._read_run(runs[0])

    def read_each(self, paths: list[str]) -> list[RunData]:
        """The files that can be read. The others become remarks."""
        parts = []
        for path in paths:
            try:
                parts.append(read_file(path))
            except (ValueError, OSError) as error:
                self.remarks.append(f"Left out: {error}.")
                self.losses.append(self.remarks[-1])
        return parts

    def _merged(self, path: str, parts: list[RunData]) -> RunData:
        if not parts:
            raise ValueError(f"nothing in {path} can be read. {self.remarks[-1]}")
        return merge_runs(parts)

    def _read_run(self, run: str) -> RunData:
        """A run has both forms after a dump(), or when a child outlived it."""
        saved_path, live_path = run + directory.SNAPSHOT_SUFFIX, run + directory.LIVE_SUFFIX
        if not os.path.exists(saved_path):
            return self.read(live_path)
        saved, stores = read_file(saved_path), self.read_each(directory.stores_in(live_path))
        saved_ids = {process["id"] for process in saved.processes}
        if stores and saved_ids <= {store.processes[0]["id"] for store in stores}:
            self.sources.append(live_path)
            self.remarks.append(_UNFINISHED)
            return merge_runs(stores)
        self.sources.append(saved_path)
        return merge_runs([saved, *(s for s in stores if s.processes[0]["id"] not in saved_ids)])
