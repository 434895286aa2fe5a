"""Folds the stores of a run's ended workers into one file, with one entry in `processes`."""

import io
import os
from collections import defaultdict
from dataclasses import replace

from ..data import journal
from ..data.archive import write_archive
from ..data.model import RunData
from ..data.run_times import role_of, span_of_run_ns
from . import names
from .housekeeping import foldable_stores
from .live_run import LiveRun, Store
from .membership import by_seat
from .reading import FOLDED_IDS, StoreReader, key_of, with_losses

_ENDED_TREES = "0" * 8  # in the place of a tree's id
_MOST_IDS = 10_000


def _as_one(run: RunData, identity: str) -> RunData:
    start_ns, end_ns = span_of_run_ns(run.processes)
    keys = [x for each in run.processes for x in (*each.get(FOLDED_IDS, ()), key_of(each))]
    record = {
        **{name: x for name, x in run.processes[0].items() if name != "between_cells_ms"},
        "id": identity,
        "worker": True,
        "count": sum(each.get("count", 1) for each in run.processes),
        "wall_ms": sum(each["wall_ms"] for each in run.processes),
        "outside_ms": sum(each["outside_ms"] for each in run.processes),
        "roots_ms": sum(
            each.get("roots_ms", 0) + (role_of(each) in ("root", "rank")) * each["wall_ms"]
            for each in run.processes
        ),
        "span_ms": (end_ns - start_ns) / 1e6,
        FOLDED_IDS: keys[-_MOST_IDS:],
    }

    def as_its(calls: journal.Journal) -> journal.Journal:
        calls = calls.copy()
        calls["process"] = journal.mark_of(identity)
        return calls

    regions = {k: replace(x, slow_calls=as_its(x.slow_calls)) for k, x in run.regions.items()}
    clips = [replace(each, process=identity) for each in run.clips]
    folded = replace(
        run, processes=(record,), regions=regions, journal=as_its(run.journal), clips=clips
    )
    return with_losses(folded, [x for each in run.processes[1:] for x in each.get("lost", ())])


def _fold_group(live: LiveRun, stores: list[Store], said: names.StoreName) -> None:
    """One root stays as it is, and gives the run its title. Until the other stores are gone, the
    new file names them, so that nobody counts them twice."""
    reader, identity, kept = StoreReader(), os.urandom(8).hex(), list[str]()

    def is_wanted(run: RunData) -> bool:
        if not kept and not run.processes[0].get("worker"):
            kept.append(run.processes[0]["id"])
        return run.processes[0]["id"] not in kept

    run = reader.merged(filter(is_wanted, reader.each(stores)))
    if len(run.processes) > 1:
        write_archive(_as_one(run, identity), content := io.BytesIO())
        live.add(f"0-{identity}{said.tail()}", content.getvalue())
        live.settle()
        for store in stores:
            if store.name not in reader.unread and not any(x in store.name for x in kept):
                store.remove()


def fold(live: LiveRun, tree: str = "") -> None:
    """A living root reads only its own tree, so that is folded apart, and so is each rank. A tree
    that lives on another machine is folded there. Needs the turn."""
    if not (ended := {store.name for store in foldable_stores(live, tree)}):
        return
    here = LiveRun(live.program, []).living_trees()
    elsewhere = live.living_trees() - here
    for seat, stores in by_seat(live.stores()).items():
        groups = defaultdict(list)
        for store in (x for x in stores if x.name in ended and x.said.tree not in elsewhere):
            groups[store.said.tree if store.said.tree in here else _ENDED_TREES].append(store)
        for name, group in groups.items():
            _fold_group(live, group, names.StoreName(name, 0, seat))
