"""The run as a whole: how busy the GPU was, and the regions through which it stood idle."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.layout import FIRST_ACTIVITY_TABLES, Account, ActivityColumn
from ...data.model import RegionData, RunData
from ...runtime import thresholds
from ..activity import summed
from ..remedies import remedy
from ..siblings import Path
from ..stats import Finding, RegionStats
from ..units import duration, percent


class Idle(NamedTuple):
    """The time in a path's calls during which the GPU had no work of anybody's."""

    ns: float
    watched_ns: float  # the time of those calls
    own_ns: float  # the part of `ns` outside its children
    start_ns: float  # what first calls have above later ones, if that is most of `own_ns`; else 0


class GpuUse(NamedTuple):
    span_ns: float  # from the GPU's first work to its last, summed over the processes
    busy_share: float
    idle: Mapping[Path, Idle]
    is_of_cells: bool  # the span is the time in which a notebook's cells ran, as that is shorter


def _idle_figures(region: RegionData) -> list[float]:
    """Idle time, watched time, and the idle time that first calls have above later ones."""
    assert region.activity
    columns = [ActivityColumn.GPU_IDLE_NS, ActivityColumn.WATCHED_NS, ActivityColumn.CALLS]
    tables = region.activity.tables[:, columns]
    ns, watched_ns, calls = tables.sum(axis=0).tolist()
    first_ns, _, firsts = tables[FIRST_ACTIVITY_TABLES].sum(axis=0).tolist()
    return [ns, watched_ns, first_ns - firsts * (ns - first_ns) / max(1, calls - firsts)]


def gpu_use(run: RunData, tree: Mapping[Path, Mapping[str | None, RegionData]]) -> GpuUse | None:
    """None unless mode auto or exact saw GPU work."""
    seen = None if run.activity is None else summed(run.activity.tables[[Account.ALL]])
    if seen is None or seen.busy_share is None:
        return None
    sums, in_children = {}, defaultdict[Path, NDArray[np.float64]](lambda: np.zeros(3))
    for path, keyed in tree.items():
        if figures := [_idle_figures(each) for each in keyed.values() if each.activity]:
            sums[path] = np.sum(figures, axis=0)
            in_children[path[:-1]] += sums[path]
    wall_ns = sum(each["wall_ms"] for each in run.processes) * 1e6  # threads may add up to more
    idle = {}
    for path, total in sums.items():
        ns, watched_ns, _ = total.tolist()
        own_ns, _, start_ns = (total - in_children[path]).tolist()
        own_ns = min(wall_ns, max(0, own_ns))
        is_repeated = any(each.calls > 1 for each in tree[path].values())
        is_at_start = is_repeated and start_ns > own_ns / 2
        if ns > 0:
            idle[path] = Idle(ns, watched_ns, own_ns, min(own_ns, start_ns) if is_at_start else 0)
    # The GPU's first and last work may have a notebook's idle time between them.
    has_idled = any("between_cells_ms" in each for each in run.processes)
    span_ns = min(seen.span, max(wall_ns, seen.busy)) if has_idled else seen.span
    return GpuUse(span_ns, min(1.0, seen.busy / span_ns), idle, span_ns < seen.span)


def idle_findings(use: GpuUse, regions: Sequence[RegionStats]) -> Iterator[Finding]:
    """A flagged region has a finding already, and a parent leaves its children's time to them.

    A slow first call loads and compiles, which no overlap would hide.
    """
    flagged = {region.path for region in regions if region.diverges}
    run_ns = max([use.span_ns, *(idle.watched_ns for idle in use.idle.values())])
    run_ns = max(thresholds.LEAST_SAVING_NS, run_ns - sum(x.start_ns for x in use.idle.values()))
    for path, idle in use.idle.items():
        ns, watched_ns, own_ns = (each - idle.start_ns for each in idle[:3])
        is_throughout = ns >= thresholds.IDLE_THROUGH_SHARE * watched_ns
        is_large = own_ns >= thresholds.IDLE_RUN_SHARE * run_ns
        if is_throughout and is_large and path not in flagged:
            aside = ", start-up aside" if idle.start_ns > 0 else ""
            yield Finding(
                "gpu-idle",
                path,
                None,
                own_ns / 1e6,
                f"The GPU stands idle for {percent(min(1, ns / watched_ns))} of the"
                f" {duration(watched_ns)} spent in it{aside}.",
                remedy(None),
            )
