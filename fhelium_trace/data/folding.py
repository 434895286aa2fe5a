"""Folds the stores of a run's ended workers into one file, with one entry in `processes`."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..runtime.thresholds import KEPT_WORKERS
from . import directory, journal, local_stores
from .archive import write_archive
from .layout import CELL_BYTES
from .loading import FOLDED_IDS, read_file
from .model import RunData, merge_runs
from .run_times import span_of_run_ns

_FINISHED_TREES = "0" * 8  # in the place of a tree's id
_BATCH = 256  # stores that are in memory at a time


def _as_one(run: RunData, ids: list[str]) -> RunData:
    first, identity = run.processes[0], os.urandom(8).hex()
    start_ns, end_ns = span_of_run_ns(run.processes)
    record = {
        **first,
        "id": identity,
        "worker": True,
        "count": sum(each.get("count", 1) for each in run.processes),
        "wall_ms": sum(each["wall_ms"] for each in run.processes),
        "outside_ms": sum(each["outside_ms"] for each in run.processes),
        "span_ms": (end_ns - start_ns) / 1e6,
        FOLDED_IDS: ids,
    }

    def as_its(calls: journal.Journal) -> journal.Journal:
        calls = calls.copy()
        calls["process"] = journal.mark_of(identity)
        return calls

    regions = {k: replace(x, slow_calls=as_its(x.slow_calls)) for k, x in run.regions.items()}
    return replace(run, processes=(record,), regions=regions, journal=as_its(run.journal))


def _write(run: RunData, path: str) -> None:
    """If the output directory takes nothing, the file stays on this machine, in whole cells."""
    try:
        if local_stores.mapped_file(path):
            raise FileExistsError(path)
        write_archive(run, path)
    except OSError:
        if not (folders := local_stores.folders_of(os.path.dirname(path))):
            raise
        write_archive(run, local := os.path.join(folders[0], os.path.basename(path)))
        with open(local, "ab") as file:
            file.write(b"." * (-file.tell() % CELL_BYTES))
        with contextlib.suppress(OSError):
            os.unlink(path)


def _fold_into(path: str, parts: Mapping[str, RunData]) -> None:
    """Until the stores are gone, the file names them, so that nobody counts them twice."""
    former = [read_file(path)] if path in directory.stores_in(os.path.dirname(path)) else []
    known = {x for run in former for x in run.processes[0].get(FOLDED_IDS, ())}
    ids = [run.processes[0]["id"] for run in parts.values()]
    new = [run for run in parts.values() if run.processes[0]["id"] not in known]
    _write(_as_one(merge_runs([*former, *new]), ids), path)
    directory.remove_stores(os.path.dirname(path), list(parts))


def _readable(stores: Sequence[str]) -> Iterator[tuple[str, RunData]]:
    for store in stores:
        with contextlib.suppress(ValueError, OSError):  # the report names it
            yield store, read_file(store)


def _is_root(process: Mapping[str, Any]) -> bool:
    return not process.get("worker")


def fold(live_directory: str) -> None:
    """A living root reads only its own tree's stores, so those are folded apart. Ranks stay as they
    are, and so do processes that have dumped, and the first root, which gives the run its title."""
    stores = directory.stores_in(live_directory)
    ended = [each for each in stores if directory.has_ended(each)]
    single = [x for x in ended if not x.endswith(directory.folded_store_name(directory.tree_of(x)))]
    if len(ended) <= KEPT_WORKERS and single == ended:
        return
    records = {store: run.processes[0] for store, run in _readable(ended)}
    roots = sorted(
        (x for x in records if _is_root(records[x])), key=lambda x: records[x]["started"]
    )
    finished = set(map(directory.tree_of, roots)) - set(
        map(directory.tree_of, {*stores} - {*ended})
    )
    kept = {*roots[:1], *(each for each in roots if records[each]["rank"] is not None)}
    kept.update(each for each in records if records[each].get(directory.DUMPED))
    groups = defaultdict(list)
    for store in (each for each in records if each not in kept):
        tree = directory.tree_of(store)
        name = directory.folded_store_name(_FINISHED_TREES if tree in finished else tree)
        if store != (path := os.path.join(live_directory, name)):
            groups[path].append(store)
    for path, members in groups.items():
        for start in range(0, len(members), _BATCH):
            _fold_into(path, dict(_readable(members[start : start + _BATCH])))
