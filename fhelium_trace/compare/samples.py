"""What one side of a comparison is reduced to: a few figures for each run, region and line."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..analysis.overflow import overflow_of
from ..analysis.run_analysis import Analysis
from ..analysis.siblings import Path
from ..analysis.stats import LineStats
from ..data.clips import sample_period_ns
from ..data.layout import Calls, Readback, Series, Table
from ..data.model import RegionData, RunData
from ..data.run_times import elapsed_ms
from ..runtime import thresholds

Name = tuple[Path, str | None]
CLOCKS = {"host": Series.HOST, "device": Series.DEVICE, "ready": Series.READY}


class RegionSample(NamedTuple):
    calls: int
    errors: int
    processes: int  # that made a first call
    total_ns: float  # on the host or the device, whichever reads more, with first and warm-up calls
    later_ns: float  # a mean later call's part of that
    is_estimate: bool  # not every call has that clock
    overcounts: bool  # its total is of device spans that overlap each other
    is_queued: bool  # its ready time is largely that of earlier work
    follows_work: bool  # its device span went to other streams than that of its events
    means_ns: dict[str, float]  # by clock, without first calls where there are others
    batches_ns: dict[str, list[float]]  # by clock, the mean call in successive stretches of time

    @property
    def outlasts_host(self) -> bool:
        host_ns = self.means_ns.get("host", 0)
        return self.means_ns.get("device", 0) > (1 + thresholds.EQUIVALENT_SHARE) * host_ns


class RunSample(NamedTuple):
    wall_ns: float
    processes: tuple[Mapping[str, Any], ...]
    regions: dict[Name, RegionSample]
    overflow: RegionData | None
    profile: tuple[LineStats, ...]  # empty if the run was not sampled
    stamps: Mapping[str, str]  # of the profile's files
    sample_period_ms: float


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


def _total_and_later_ns(region: RegionData, series: int) -> tuple[float, float]:
    """Warm-up calls have only their host time, and the inner calls of a recursion do not count."""
    outermost_ns = region.tables.item(Table.CALLS, Calls.OUTERMOST_NS)
    if Series.HOST not in region.histograms:
        return outermost_ns, 0
    host_ns = region.histograms[Series.HOST].total_ns
    share = outermost_ns / host_ns if outermost_ns < host_ns else 1
    total_ns = share * region.total_ns(series) + max(0, outermost_ns - host_ns)
    return total_ns, share * region.later_mean_ns(series)


def _region(region: RegionData, wall_ns: float) -> RegionSample:
    """Ready time is never summed: calls that queue up would count the queue again and again."""
    means_ns = {c: region.later_mean_ns(s) for c, s in CLOCKS.items() if s in region.histograms}
    series = max(Series.HOST, Series.DEVICE, key=region.total_ns)
    is_span = series == Series.DEVICE and "ready" in means_ns  # not a time given to `record`
    own_ns = (1 + thresholds.QUEUED_SHARE) * means_ns.get("device", 0)
    return RegionSample(
        region.calls,
        region.tally(Calls.ERRORS),
        region.tally(Calls.FIRST),
        *_total_and_later_ns(region, series),
        is_estimate=region.count(series) < region.count(Series.HOST),
        overcounts=is_span and region.total_ns(series) > wall_ns,
        is_queued=means_ns.get("ready", 0) > own_ns,
        follows_work=region.tables.item(Table.READBACK, Readback.WIDENED) > 0,
        means_ns=means_ns,
        batches_ns={clock: _batches(region, CLOCKS[clock]) for clock in means_ns},
    )


def sample_of(run: RunData) -> RunSample:
    analysis = Analysis(run)
    return RunSample(
        max(map(elapsed_ms, run.processes), default=0) * 1e6,
        run.processes,
        {
            (path, key): _region(region, sum(each["wall_ms"] for each in run.processes) * 1e6)
            for path, keyed in analysis.in_order.items()
            for key, region in keyed.items()
            if region.calls
        },
        overflow_of(run),
        analysis.profile if analysis.profiler.has_samples else (),
        analysis.stamps,
        sample_period_ns(run.clips) / 1e6,
    )
