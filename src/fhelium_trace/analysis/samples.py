"""What one side of a comparison is reduced to: a few figures for each run and region."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..data.layout import Calls, Class, Series, Table
from ..data.model import RegionData, RunData
from ..runtime import thresholds
from .evidence import first_calls, pooled
from .findings import Path
from .run_analysis import Analysis

Name = tuple[Path, str | None]
CLOCKS = {"host": Series.HOST, "device": Series.DEVICE, "ready": Series.READY}


class RegionSample(NamedTuple):
    calls: int
    total_ns: float  # of host or ready time, whichever is greater, with first and warm-up calls
    first_calls: int  # one for each process
    first_ns: float  # their part of the total
    is_estimate: bool  # ready time counted, and not every call has one
    means_ns: dict[str, float]  # by clock, without first calls where there are others
    batches_ns: dict[str, list[float]]  # by clock, the mean call in successive stretches of time


class RunSample(NamedTuple):
    wall_ns: float
    processes: tuple[Mapping[str, Any], ...]
    regions: dict[Name, RegionSample]


def _first(region: RegionData) -> dict[str, tuple[float, float]]:
    """For each clock, how many first calls its histogram holds, and their time."""
    classes = first_calls(region)
    timed = pooled(classes)
    placed = pooled(each for kind, each in enumerate(classes) if kind != Class.UNPLACED)
    host = (region.tally(Calls.FIRST), region.tally(Calls.FIRST_NS))
    return {
        "host": (0, 0) if region.tally(Calls.WARMUP) else host,
        "device": (timed.calls, timed.device),
        "ready": (placed.calls, placed.queued + placed.device),
    }


def _batches(region: RegionData, series: int) -> list[float]:
    """Neighbouring windows share the machine's state, so they are taken several at a time. The
    first, with the first call, is left out, and no batch is a single call."""
    if (timeline := region.timelines.get(series)) is None:
        return []
    calls, totals_ns = timeline.calls[1:], timeline.totals_ns[1:]
    middles = (calls.cumsum() - calls / 2) / max(1, calls.sum())
    for count in range(min(thresholds.MOST_BATCHES, len(calls)), thresholds.LEAST_BATCHES - 1, -1):
        batches = (middles * count).astype(int)  # of about equally many calls
        if (sizes := np.bincount(batches, calls, count)).min() > 1:
            return list(map(float, np.bincount(batches, totals_ns) / sizes))
    return []


def _region(region: RegionData) -> RegionSample:
    first, means_ns = _first(region), {}
    for clock, series in CLOCKS.items():
        if (histogram := region.histograms.get(series)) is not None:
            count, ns = first[clock] if histogram.count > first[clock][0] else (0, 0)
            means_ns[clock] = max(0, histogram.total_ns - ns) / (histogram.count - count)
    host_ns = float(region.tables[Table.CALLS, Calls.OUTERMOST_NS])
    first_ns, ready_ns = float(region.tally(Calls.FIRST_NS)), 0.0
    if "ready" in means_ns:
        untimed = max(0, region.count(Series.HOST) - region.count(Series.READY))
        ready_ns = region.histograms[Series.READY].total_ns + untimed * means_ns["ready"]
        # Warm-up calls have only their host time, and the inner calls of a recursion do not count.
        beyond_ns = host_ns - region.histograms[Series.HOST].total_ns
        if beyond_ns < 0:
            ready_ns *= host_ns / (host_ns - beyond_ns)
        ready_ns += max(0, beyond_ns)
    return RegionSample(
        region.calls,
        max(host_ns, ready_ns),
        region.tally(Calls.FIRST),
        first["ready"][1] if ready_ns > host_ns and first["ready"][0] else first_ns,
        ready_ns > host_ns and region.count(Series.READY) < region.calls,
        means_ns,
        {clock: _batches(region, CLOCKS[clock]) for clock in means_ns},
    )


def sample_of(run: RunData) -> RunSample:
    return RunSample(
        max((process["wall_ms"] for process in run.processes), default=0) * 1e6,
        run.processes,
        {
            (path, key): _region(region)
            for path, keyed in Analysis(run).in_order.items()
            for key, region in keyed.items()
            if region.calls
        },
    )
