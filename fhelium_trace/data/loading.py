"""Turns paths into data: a snapshot file, a live store, a live run or an output directory."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from . import archive, cells, checks, directory
from .live import read_store
from .model import RunData, merge_runs, readings, run_since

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
FOLDED_IDS = "folded_ids"  # in the record of folded workers: those that were folded last
_LONGEST_CAUSE = 200
_MOST_RANKS = 10**7
_UNFINISHED = "A run is still going or was killed; its wall time ends at its last entry or exit."


def is_saved_run(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(cells.MAGIC)).startswith((cells.MAGIC, archive.MAGIC))


def _brief(error: Exception, path: str) -> str:
    """A parser's message may quote any amount of the file. A baseline's holds its path."""
    text, most = str(error), _LONGEST_CAUSE + (len(path) if path in str(error) else 0)
    text = text if text.isprintable() else repr(text)[1:-1]
    return text if len(text) <= most else text[:most] + "..."


def read_file(path: str) -> RunData:
    """A snapshot file or a live store, told apart by content."""
    with directory.open_newest(path) as file:
        start = file.read(len(cells.MAGIC))
        try:
            if start == cells.MAGIC:
                run = checks.checked_run(read_store(start + file.read()))
                baseline = path + directory.BASELINE_SUFFIX
                return run_since(run, read_file(baseline)) if os.path.exists(baseline) else run
            if start.startswith(archive.MAGIC):
                return checks.checked_run(archive.read_archive(file))
            raise ValueError("it is not a fhelium_trace snapshot" if start else "it is empty")
        except (ValueError, OSError) as error:
            cause = _brief(error, path)
        except _DAMAGE as error:
            cause = f"it is damaged or cut short ({_brief(error, path)})"
        except MemoryError:
            cause = "it is damaged, or too large for the memory that is left"
    raise ValueError(f"cannot read {path}: {cause}")


def _without_folded(runs: list[RunData]) -> list[RunData]:
    """A store is still there for a moment after it has been folded."""
    folded = {x for run in runs for each in run.processes for x in each.get(FOLDED_IDS, ())}
    ours = FOLDED_IDS, directory.DUMPED
    return [
        replace(run, processes=tuple({k: x[k] for k in x if k not in ours} for x in run.processes))
        for run in runs
        if not folded.intersection(each["id"] for each in run.processes)
    ]


def missing_ranks(run: RunData) -> str | None:
    """A remark, if some ranks of a launch are not in `run`."""
    ranks = {each["rank"] for each in run.processes if "launch_size" in each} - {None}
    sizes = {each["launch_size"] for each in run.processes if "launch_size" in each}
    size = min(max(sizes - {None}, default=max(ranks, default=-1) + 1), _MOST_RANKS)
    if not (missing := [str(rank) for rank in range(size) if rank not in ranks]):
        return None
    rest = f" and {len(missing) - 20:,} more" * (len(missing) > 20)
    whole = "the launch" if sizes == {None} else f"the launch's {size:,}"
    cause = "They recorded nothing, or their calls are in files that were not read."
    return f"Missing ranks of {whole}: {', '.join(missing[:20])}{rest}. {cause}"


def _runs_at(folder: str) -> list[list[str]]:
    if run := directory.live_run_at(folder):
        return [run]
    if not (runs := directory.runs_in(folder)):
        raise ValueError(f"cannot read {folder}: it holds no saved run")
    return runs


@dataclass(frozen=True)
class _Held:
    """The processes that a path holds."""

    walls: dict[tuple[str, str], float]
    roots: set[tuple[str, str]]  # those that are not workers
    folded: int  # how many workers have lost their ids

    @classmethod
    def by(cls, run: RunData) -> "_Held":
        roots = readings(each for each in run.processes if not each.get("worker"))
        folded = sum(each.get("count", 0) for each in run.processes)
        return cls(readings(run.processes), set(roots), folded)

    def not_folded_by(self, *others: "_Held") -> set[tuple[str, str]]:
        """Those to look for in `others`: a later snapshot of a root may have folded its workers."""
        later = (each for each in others if each.folded >= max(self.folded, 1))
        is_folded = any(self.roots & each.roots for each in later)
        return self.roots if is_folded else set(self.walls)


@dataclass
class Loader:
    """Reads paths, and keeps what the user should be told about how it did."""

    remarks: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # the remarks that a program should hear too
    every_run: bool = False  # of a directory, and not only the newest

    def read_all(self, paths: Iterable[str]) -> RunData:
        """Read and merge `paths`. Of two snapshots of the same processes, only the later counts."""
        remaining, outdated = list(dict.fromkeys(paths)), list[str]()

        def distinct() -> Iterator[RunData]:
            seen: dict[tuple[str, str], tuple[str, float]] = {}
            held: dict[str, _Held] = {}
            for path in remaining:
                run = self.read(path)
                new = held[path] = _Held.by(run)
                sources = list(dict.fromkeys(seen[each][0] for each in new.walls if each in seen))
                if not sources:
                    seen.update((process, (path, wall)) for process, wall in new.walls.items())
                    yield run
                    continue
                unseen = new.not_folded_by(*(held[each] for each in sources)) - seen.keys()
                if unseen or any(new.walls[x] > seen[x][1] for x in new.walls if x in seen):
                    if any(held[each].not_folded_by(new) - new.walls.keys() for each in sources):
                        raise ValueError(f"cannot merge {path}: part of it is in {sources[0]} too")
                    outdated.extend(sources)
                    return

        while True:  # the files are not all kept in memory, so start again without the earlier one
            merged = merge_runs(distinct())
            if not outdated:
                self.remarks += filter(None, [missing_ranks(merged)])
                return merged
            remaining = [path for path in remaining if path not in outdated]
            for said in (outdated, self.sources, self.remarks, self.losses):
                said.clear()

    def read(self, path: str) -> RunData:
        if not directory.exists(path):
            self.sources.append(path)
            return read_file(path)
        runs = _runs_at(path)
        if self.every_run:
            self.sources += ["--all", path]
            runs = [[rank for ranks in runs for rank in ranks]]
        for ranks in runs:  # a run of which nothing can be read is named, and passed over
            merged = merge_runs(self.read_ranks(ranks))
            if merged.processes:
                break
        else:
            raise ValueError(f"nothing in {path} can be read. {''.join(self.remarks[-1:])}")
        if not self.every_run:
            saved = ranks[0] + directory.SNAPSHOT_SUFFIX
            is_whole = len(ranks) == 1 and not directory.stores_in(ranks[0] + directory.LIVE_SUFFIX)
            self.sources.append(saved if is_whole else path)
        if len(runs) > 1:
            self.remarks.append(
                f"{path} holds {len(runs)} runs; this is the newest, {os.path.basename(ranks[0])}."
                " --all merges them."
            )
            if not all(directory.is_named_by_us(each[0]) for each in runs):
                self.losses.append(self.remarks[-1])
        return merged

    def read_runs(self, path: str) -> Iterator[RunData]:
        """A file, or each run of a directory on its own."""
        if not directory.exists(path):
            yield read_file(path)
            return
        found = False
        for ranks in _runs_at(path):
            if (run := merge_runs(self.read_ranks(ranks))).processes:
                found = True
                yield run
        if not found:
            raise ValueError(f"nothing in {path} can be read. {''.join(self.remarks[-1:])}")

    def read_each(self, paths: list[str]) -> list[RunData]:
        """The files that can be read. The others become remarks."""
        parts = []
        for path in paths:
            try:
                parts.append(read_file(path))
            except (ValueError, OSError) as error:
                self.remarks.append(f"Left out: {error}.")
                self.losses.append(self.remarks[-1])
        return _without_folded(parts)

    def _read_live(self, folder: str) -> list[RunData]:
        """Once more if some stores were folded meanwhile."""
        said, stores = (len(self.remarks), len(self.losses)), directory.stores_in(folder)
        parts = self.read_each(stores)
        if len(self.losses) > said[1] and (now := directory.stores_in(folder)) != stores:
            del self.remarks[said[0] :], self.losses[said[1] :]
            return self.read_each(now)
        return parts

    def read_ranks(self, ranks: Iterable[str]) -> Iterator[RunData]:
        """Each process once: a run has both forms after a dump(), or if a child outlived it."""
        seen: set[tuple[str, str]] = set()
        for rank in ranks:
            saved_path = rank + directory.SNAPSHOT_SUFFIX
            saved = self.read_each([saved_path] if os.path.exists(saved_path) else [])
            stores = self._read_live(rank + directory.LIVE_SUFFIX)
            in_saved = [each for run in saved for each in run.processes]
            # The workers that a dump holds may since have been folded.
            saved_ids = readings([x for x in in_saved if not x.get("worker")] or in_saved).keys()
            if stores and saved_ids <= {each for run in stores for each in readings(run.processes)}:
                saved = []
                processes = (each for run in stores for each in run.processes)
                roots = [each.get("ended") for each in processes if not each.get("worker")]
                if not (roots and all(roots)) and _UNFINISHED not in self.remarks:
                    self.remarks.append(_UNFINISHED)
            for run in (*saved, *stores):
                if seen.isdisjoint(ids := readings(run.processes).keys()):
                    seen.update(ids)
                    yield run
