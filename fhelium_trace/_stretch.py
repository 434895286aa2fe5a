"""What this process and its workers record during a stretch of time, such as a notebook's cell."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ._saving import collect
from ._snapshot import Snapshot
from .data.model import RunData, run_since

Process = Mapping[str, Any]


def _without(fold: Process, earlier: Sequence[Process], main: Process) -> Process:
    """The record of folded workers, less those that were there before `main`'s stretch."""
    sums = {
        name: max(0, fold[name] - sum(each.get(name, 1) for each in earlier))
        for name in ("count", "wall_ms", "outside_ms")
    }
    return {**fold, **sums, "started": main["started"], "span_ms": main["wall_ms"]}


def _added(before: RunData, after: RunData) -> RunData:
    """Meanwhile, ended workers may have been folded, and the program may have called reset()."""
    ids = {each["id"] for each in after.processes}
    kept = tuple(each for each in before.processes if each["id"] in ids)
    if all(each["worker"] for each in kept):
        return after
    folded = [each for each in before.processes if each["id"] not in ids]
    added = run_since(after, replace(before, processes=kept))
    main = next(each for each in added.processes if not each["worker"])
    own = (_without(x, folded, main) if "count" in x else x for x in added.processes)
    return replace(added, processes=tuple(x for x in own if x["wall_ms"] or not x["worker"]))


class Stretch:
    """It begins now."""

    def __init__(self) -> None:
        self._before = collect()

    def snapshot(self, remarks: Sequence[str]) -> Snapshot:
        return Snapshot(_added(self._before, collect()), (), remarks)
