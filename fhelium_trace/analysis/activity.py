"""The sums of modes `auto` and `exact`, and the figures that users read from them."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.activity import ActivityData, Ranking
from ..data.cells import column_numbers
from ..data.identities import RegionId
from ..data.layout import (
    FIRST_ACTIVITY_TABLES,
    LATER_ACTIVITY_TABLES,
    ROUTE_COLUMNS,
    Account,
    ActivityColumn,
    Bound,
    Ranked,
    Readback,
    Route,
    Series,
    Table,
)
from ..data.model import RegionData
from ..runtime import thresholds
from .stats import Activity, CopyStats, KernelStats, RunActivity, WaitStats
from .verdicts.certainty import is_alike

PathOf = Callable[[RegionId], tuple[str, ...]]
_ROUTES = {  # the direction, and the kind of host memory
    Route.PAGEABLE_UP: ("to_device", "pageable"),
    Route.PINNED_UP: ("to_device", "pinned"),
    Route.PAGEABLE_DOWN: ("to_host", "pageable"),
    Route.PINNED_DOWN: ("to_host", "pinned"),
    Route.ON_DEVICE: ("on_device", None),
    Route.PEER: ("between_devices", None),
    Route.ON_HOST: ("on_host", None),
}


class Seen(NamedTuple):
    """Sums over some calls. Times are nanoseconds."""

    calls: float
    weight: float  # the greater of host and span: what decides between classes
    host: float
    span: float  # the device span, widened to the work on other streams
    busy: float  # the union of the calls' own kernels, copies and memsets
    ready: float  # from entry until the last of that work ended
    hidden: float  # host time during which the stream still ran earlier work
    unreported: float  # busy time after the host had returned
    idle: float  # host time that neither earlier work nor its own accounts for
    launches: float  # kernels; in mode exact, also those in graphs
    kernel: float
    memset: float
    other_stream: float  # work on streams that the events are not on
    transfer: float  # copies to, from or between devices, on the clock that read more
    launch_calls: float  # host calls that queued work and did not block,
    overhead: float  # an estimate of what tracing added to them,
    launching: float  # and their time, with the short gaps between them
    blocked: float  # the union of the waits, allocations and loading
    waits: float
    wait: float
    backlog: float  # the part of the waits and frees that went on other calls' work
    allocation: float
    loading: float
    flops: float
    flops_kernel: float
    bytes: float
    bytes_kernel: float
    dropped: float  # records, or launches that could not be timed
    estimated: float  # calls that mode auto saw
    graphs: float  # replays whose kernels were not seen,
    graph: float  # and their time
    helper: float  # the busy time that other threads launched for these calls
    unowned: float  # other threads' work that may or may not have been for them
    contended: float  # waiting time in which only other threads' streams had the GPU
    gpu_idle: float  # time in which the GPU had no work of anybody's,
    watched: float  # out of this much
    staging: float  # the part of `transfer` in which the CPU filled pinned buffers
    overlapped: float  # kernel time that mode auto saw beside other streams' kernels
    routes: tuple[CopyStats, ...]  # as totals

    @property
    def copy(self) -> float:
        return sum(route.copy_ms for route in self.routes) * 1e6

    @property
    def busy_share(self) -> float | None:
        busy = self.busy + self.contended
        return min(1.0, max(0.0, busy / self.span)) if self.span > 0 else None

    @property
    def is_mostly_copies(self) -> bool:
        """Whether more of the busy time went on copies to or from the host than on all else."""
        ms = sum(route.copy_ms for route in self.routes if route.direction != "on_device")
        return ms * 1e6 > self.kernel + self.graph


_COLUMNS = column_numbers(ActivityColumn, (name for name in Seen._fields if name != "routes"))


def summed(rows: NDArray[np.float64]) -> Seen:
    sums: list[Any] = rows.sum(axis=0).tolist()
    figures = (sums[ROUTE_COLUMNS[route] :][:3] for route in _ROUTES)
    routes = (
        CopyStats(*route, count, size, ns / 1e6)
        for route, (count, size, ns) in zip(_ROUTES.values(), figures, strict=True)
        if count >= 1
    )
    return Seen._make([*(sums[column] for column in _COLUMNS), tuple(routes)])


def judged_rows(region: RegionData) -> NDArray[np.float64] | None:
    """The activity tables to judge a region by, indexed by Bound.

    The first call is left out where there are others. None if no such call was seen, no GPU use in
    those calls, or only some untypical calls.
    """
    if region.activity is None:
        return None
    tables = region.activity.tables
    rows, first = tables[LATER_ACTIVITY_TABLES], tables[FIRST_ACTIVITY_TABLES]  # copies
    has_only_first = first[:, 0].sum() >= region.count(Series.HOST)
    rows[Bound.UNCLASSIFIED] = first[Bound.UNCLASSIFIED] = 0
    if rows[:, 0].sum() < 1 and has_only_first:
        rows = first
    seen = summed(rows)
    has_gpu = region.count(Series.DEVICE) or seen.busy or seen.blocked or seen.unowned
    if seen.calls < 1 or not has_gpu or Series.HOST not in region.histograms:
        return None
    saw_most = unseen_factor(region) * thresholds.TYPICAL_SHARE <= 1
    typical_ns = max(1, region.later_mean_ns(Series.HOST))
    return rows if saw_most or is_alike(seen.host / seen.calls / typical_ns) else None


def seen_busy_share(region: RegionData) -> float | None:
    """A call in which CUDA starts has no events, so its device span is that of its work alone."""
    if (rows := judged_rows(region)) is None:
        return None
    seen, device = summed(rows), region.histograms.get(Series.DEVICE)
    if (
        device
        and device.count == seen.calls == region.tables[Table.READBACK, Readback.FOUND_DEVICE]
    ):
        seen = seen._replace(span=device.total_ns)
    return seen.busy_share


def unseen_factor(region: RegionData) -> float:
    """How many of the region's calls each call with activity stands for."""
    seen = 0 if region.activity is None else float(region.activity.tables[:, 0].sum())
    return max(1.0, region.count(Series.HOST) / seen) if seen >= 1 else 0.0


def busy_ns(regions: Iterable[RegionData]) -> float:
    """Estimated busy time over all calls of the regions, to compare with a parent or children."""
    seen = ((region, region.activity) for region in regions if region.activity is not None)
    return sum(summed(data.tables).busy * unseen_factor(region) for region, data in seen)


def heaviest(ranking: Ranking) -> list[tuple[Any, tuple[float, float]]]:
    entries = sorted(ranking.items(), key=lambda entry: (-entry[1][1], str(entry[0])))
    return entries[: thresholds.TOP_KERNELS]


def _activity(seen: Seen, data: ActivityData, path_of: PathOf) -> Activity:
    calls = max(1.0, seen.calls)
    ms = 1 / (calls * 1e6)
    return Activity(
        calls=round(calls),
        launches=None if seen.graphs else seen.launches / calls,
        launch_calls=seen.launch_calls / calls,
        kernel_ms=None if seen.graphs else seen.kernel * ms,
        copy_ms=seen.copy * ms,
        memset_ms=seen.memset * ms,
        busy_ms=seen.busy * ms,
        copied_bytes=sum(route.copied_bytes for route in seen.routes) / calls,
        launching_ms=seen.launching * ms,
        blocked_ms=seen.blocked * ms,
        wait_ms=seen.wait * ms,
        allocation_ms=seen.allocation * ms,
        loading_ms=seen.loading * ms,
        overhead_ms=seen.overhead * ms,
        copies=tuple(
            CopyStats(
                each.direction,
                each.memory,
                each.copies / calls,
                each.copied_bytes / calls,
                each.copy_ms / calls,
            )
            for each in seen.routes
        ),
        top_kernels=tuple(
            KernelStats(name, count / calls, ns * ms)
            for name, (count, ns) in heaviest(data.ranking(Ranked.KERNELS))
        ),
        waited_for=tuple(
            WaitStats(path_of(region), region.key, ns * ms)
            for region, (_, ns) in heaviest(data.ranking(Ranked.WAITED))
        ),
        unseen_graphs=seen.graphs / calls,
        unseen_graph_ms=seen.graph * ms,
        estimated=seen.estimated > 0,
    )


def region_activity(data: ActivityData | None, path_of: PathOf) -> Activity | None:
    if data is None or (seen := summed(data.tables)).calls < 1:
        return None
    return _activity(seen, data, path_of)


def run_activity(data: ActivityData | None, path_of: PathOf) -> RunActivity | None:
    if data is None:
        return None
    outside, unclaimed, everything = (
        summed(data.tables[[account]])
        for account in (Account.OUTSIDE, Account.UNCLAIMED, Account.ALL)
    )
    moved_ms = sum(x.copy_ms for x in everything.routes if x.direction != "on_device")
    work_ns = everything.kernel + everything.graph + everything.memset + everything.copy
    computing_ns = max(0, min(everything.busy, work_ns - moved_ms * 1e6))
    return RunActivity(
        launches=None if everything.graphs else round(everything.launches),
        dropped_records=round(everything.dropped),
        overhead_ms=everything.overhead / 1e6,
        outside=_activity(outside, data, path_of),
        unclaimed=_activity(unclaimed, ActivityData(), path_of),
        estimated=everything.estimated > 0,
        kernel_ms=computing_ns / 1e6,
        copy_ms=(everything.busy - computing_ns) / 1e6,
    )
