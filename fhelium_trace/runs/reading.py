"""Reads single files, and the stores of a run, and says which calls they lack."""

import io
import itertools
import os
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

from ..data import archive, cells, checks
from ..data.live import read_store
from ..data.model import RunData, merge_runs, run_since
from . import names
from .live_run import LiveRun, Store
from .local_folders import program_of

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
FOLDED_IDS = "folded_ids"  # in the record of folded workers: the keys of the latest of them
_LONGEST_CAUSE, _MOST_LOSSES = 200, 20


def is_saved_run(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(cells.MAGIC)).startswith((cells.MAGIC, archive.MAGIC))


def _brief(error: Exception) -> str:
    """A parser's message may quote any amount of the file."""
    text = str(error) if str(error).isprintable() else repr(str(error))[1:-1]
    return text if len(text) <= _LONGEST_CAUSE else text[:_LONGEST_CAUSE] + "..."


def _parse(path: str, file: BinaryIO, earlier: RunData | None = None) -> RunData:
    """A snapshot file or a live store, told apart by content."""
    start = file.read(len(cells.MAGIC))
    try:
        if start == cells.MAGIC:
            run = checks.checked_run(read_store(start + file.read()))
            return run_since(run, earlier) if earlier else run
        if start.startswith(archive.MAGIC):
            return checks.checked_run(archive.read_archive(file))
        raise ValueError("it is not a fhelium_trace snapshot" if start else "it is empty")
    except (ValueError, OSError) as error:
        cause = _brief(error)
    except _DAMAGE as error:
        cause = f"it is damaged or cut short ({_brief(error)})"
    except MemoryError:
        cause = "it is damaged, or too large for the memory that is left"
    raise ValueError(f"cannot read {path}: {cause}")


def read_file(path: str) -> RunData:
    folder, name = os.path.split(os.path.abspath(path))
    if name.endswith(names.STORE_SUFFIX) and os.path.isfile(path):
        stores, reader = LiveRun(program_of(folder), [folder]).stores(), StoreReader()
        if (run := reader.merged(reader.each([x for x in stores if x.name == name]))).processes:
            return run
    with open(path, "rb") as file:
        return _parse(path, file)


def baseline_of(store: Store) -> RunData | None:
    found = store.baseline()
    return found and _parse(found[0], io.BytesIO(found[1]))


def with_losses(run: RunData, losses: Sequence[str]) -> RunData:
    """The first process's record tells of them, so that they are saved with the run."""
    if not (losses and run.processes):
        return run
    said = list(dict.fromkeys([*run.processes[0].get("lost", ()), *losses]))
    said[_MOST_LOSSES:] = ["Calls of further processes were lost."] if said[_MOST_LOSSES:] else []
    return replace(run, processes=({**run.processes[0], "lost": said}, *run.processes[1:]))


def with_kills(run: RunData) -> RunData:
    """For processes that are all gone. In a saved run, a missing `ended` could be a dump's."""
    marked = (
        each if each.get("ended") or each.get("worker") else {**each, "killed": True}
        for each in run.processes
    )
    return replace(run, processes=tuple(marked))


def key_of(process: Mapping[str, Any]) -> str:
    """A worker keeps its id across its root's reset, but not its start."""
    return f"{process['id']} {process['started']}"


def walls_of(processes: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """How much of each process is held. Those that have been folded are held to their end."""
    walls = {}
    for each in processes:
        walls[key_of(each)] = each["wall_ms"]
        walls.update(dict.fromkeys(each.get(FOLDED_IDS, ()), float("inf")))
    return walls


class StoreReader:
    def __init__(self) -> None:
        self.lost: list[str] = []
        self.unread: set[str] = set()  # the stores that had something, and gave nothing

    def _read(self, store: Store) -> RunData | None:
        try:
            path, content, cause = store.read()
            if cause:
                self.lost.append(f"Calls of {names.process_of(store.name)} were lost: {cause}.")
            if content and (cause or store.has_ended() or cells.has_record(content)):
                run = _parse(path, io.BytesIO(content), earlier := baseline_of(store))
                # A worker that has been idle since a reset has the key that it will have after
                # the next, and is no part of this run.
                is_idle = earlier and not run.processes[0]["wall_ms"]
                return None if is_idle and not any(x.calls for x in run.regions.values()) else run
        except (ValueError, OSError) as error:
            self.lost += [] if store.error else [f"Left out: {error}."]
            self.unread.update([] if store.error else [store.name])
        return None

    def each(self, stores: Sequence[Store], without: Collection[str] = ()) -> Iterator[RunData]:
        """A store is still there for a moment after it has been folded, and so is an earlier fold.
        Version 0.2.0 named folded workers by their ids alone."""
        folded = filter(None, (self._read(x) for x in stores if names.is_folded(x.name)))
        single = filter(None, (self._read(x) for x in stores if not names.is_folded(x.name)))
        seen = set(without)
        for run in itertools.chain(
            sorted(folded, key=lambda x: -len(walls_of(x.processes))), single
        ):
            if seen.isdisjoint([*(walls := walls_of(run.processes)), run.processes[0]["id"]]):
                seen.update(walls)
                yield run

    def merged(self, parts: Iterable[RunData]) -> RunData:
        run = with_losses(merge_runs(parts), self.lost)
        if run.processes:
            self.lost = []
        return run
