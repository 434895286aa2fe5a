"""A run's data as a tree of judged regions, and its findings."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from ..data.activity import ActivityData
from ..data.identities import RegionId
from ..data.journal import mark_of, slowest
from ..data.layout import Calls, LineSeries, Readback, Series, Table
from ..data.lines import Lines
from ..data.model import RegionData, RunData, merge_regions
from ..data.profile import Sums
from ..data.run_times import elapsed_ms, elapsed_ns, main_processes, span_of_run_ns, whole_ms
from ..runtime import thresholds
from .activity import busy_ns, judged_rows, region_activity, run_activity, seen_busy_share, summed
from .blas import is_cublas
from .findings.copies import pinned_rate
from .findings.costs import OUTSIDE, Costs, Home, total_ms
from .findings.gpu_idle import GpuUse, gpu_use, idle_findings
from .findings.of_regions import region_findings, with_blame
from .findings.ranking import faults_of, ranked_findings
from .findings.slow_calls import (
    Explained,
    SlowOnDevice,
    explain,
    slow_on_device,
    stalled_children,
    stalls_finding,
)
from .findings.wording import Wording
from .groups import Group, Member
from .lines import Line, file_stamps, line_stats, summed_lines
from .profile import ProfileAnalysis
from .ranks import spread, straggler_findings
from .remedies import SET_UP_ADVICE
from .siblings import Path
from .stats import (
    Activity,
    Counts,
    Finding,
    LineStats,
    Rate,
    RegionStats,
    RunActivity,
    TimeSplit,
    summarise,
)
from .time_split import time_split
from .tree import Keyed, region_tree, shown_paths
from .verdicts.by_activity import judge_by_activity
from .verdicts.by_events import Context, judge
from .verdicts.evidence import by_class, pooled, whole
from .verdicts.notes import first_call_ns, notes_on


def _may_have_missed_work(region: RegionData) -> bool:
    """True if the run has stored busy samples that found next to nothing on the stream."""
    calls = pooled(by_class(region))
    is_seen = calls.share(calls.in_use) >= thresholds.IN_USE_SHARE
    outlasts_host = calls.tracking < thresholds.EXPLAINED_SHARE * calls.calls
    return calls.watched > 0 and not (is_seen or outlasts_host) and judged_rows(region) is None


def _rate(
    region: RegionData,
    columns: tuple[int, int],
    seen: Sequence[float],
    unit: float,
    most_on_cpu: float,
) -> Rate | None:
    """From the calls with device time; if there are none, from those that had no device.

    `seen` is the work of the calls with activity, and their kernel time.
    """
    host_column, device_column = columns
    work, delivered_ns, device_ns = region.tables[Table.READBACK, device_column:][:3].tolist()
    if delivered_ns <= 0:
        work, delivered_ns = region.tables[Table.CALLS, host_column:][:2].tolist()
    if delivered_ns <= 0:
        return None
    pairs = (work, delivered_ns), (work, device_ns), seen
    rates = [amount * 1e9 / unit / ns if ns > 0 else None for amount, ns in pairs]
    if any(rate and rate > most_on_cpu for rate in rates) and _may_have_missed_work(region):
        rates[:2] = (None if rate is None or rate > most_on_cpu else rate for rate in rates[:2])
    return Rate(*rates)


def _outermost_ns(regions: Iterable[RegionData]) -> float:
    return sum(float(region.tables[Table.CALLS, Calls.OUTERMOST_NS]) for region in regions)


class Analysis:
    def __init__(self, run: RunData) -> None:
        self._run = run
        self.wall_ms = whole_ms(run.processes)
        mains = main_processes(run.processes) or run.processes
        wall_ms, outside_ms = (
            sum(each[name] for each in mains) for name in ("wall_ms", "outside_ms")
        )
        self.outside_ms: float = wall_ms and outside_ms * (self.wall_ms / wall_ms)
        self.profiler = ProfileAnalysis(run)
        self.ratio: float = max(
            (p["ratio"] for p in run.processes), default=thresholds.DEFAULT_RATIO
        )
        self._gap_ms = max((p["gap_ms"] for p in run.processes), default=thresholds.DEFAULT_GAP_MS)
        self._listened = any(process["mode"] in ("auto", "exact") for process in run.processes)
        self.shown_paths = shown_paths(run)
        self.tree = region_tree(run, self.shown_paths)
        self._children: dict[Path, list[RegionData]] = defaultdict(list)
        self._whole = cache(whole)  # a region is also its parent's child
        self.origin_ns = span_of_run_ns(run.processes)[0]
        self.slowest = cache(self._explain)
        self._context = cache(self._context_of)
        self._synced: set[Path] = set()
        self._partial = {  # a function goes untimed under all its parents
            path[-1]
            for path, keyed in self.tree.items()
            if any(region.tally(Calls.PARTIAL) for region in keyed.values())
        }
        for path, keyed in self.tree.items():
            self._children[path[:-1]].extend(keyed.values())
            if any(region.tally(Calls.SYNCED) for region in keyed.values()):
                self._synced.update(path[: depth + 1] for depth in range(len(path)))

    def _context_of(self, *paths: Path) -> Context:
        own = [region for path in paths for region in self.tree[path].values()]
        children = [region for path in paths for region in self._children.get(path, ())]
        return Context(
            ratio=self.ratio,
            gap_ns=self._gap_ms * 1e6,
            own=pooled(map(self._whole, own)),
            children=pooled(map(self._whole, children)),
            keyed=any(len(self.tree[path]) > 1 for path in paths),
            own_busy_ns=busy_ns(own),
            children_busy_ns=busy_ns(children),
            listened=self._listened,
        )

    def _path_of(self, region: RegionId) -> Path:
        return self.shown_paths.get(region) or tuple(label.name for label in region.path)

    def later_activity(self, data: ActivityData | None) -> Activity | None:
        """The first call loads and tunes, so it is left out where there are others."""
        return region_activity(data and data.without_first_calls(), self._path_of)

    def _awaited(self, activity: Activity | None) -> Activity | None:
        """That of the region whose work it waited for most."""
        if activity is None or not activity.waited_for:
            return None
        most = activity.waited_for[0]
        if not most.path:
            return self.activity.outside if self.activity else None
        region = self.tree.get(most.path, {}).get(most.key)
        return self.later_activity(region.activity if region else None)

    def group(self, regions: Iterable[RegionStats]) -> Group:
        return Group([Member(x, self.tree[x.path][x.key]) for x in regions], self.wall_ms)

    @cached_property
    def activity(self) -> RunActivity | None:
        return run_activity(self._run.activity, self._path_of)

    @cached_property
    def gpu_use(self) -> GpuUse | None:
        return gpu_use(self._run, self.tree)

    @property
    def busy_share(self) -> float | None:
        return None if self.gpu_use is None else self.gpu_use.busy_share

    @cached_property
    def lines(self) -> list[Line]:
        return summed_lines([self._run.lines], [LineSeries.ALL])

    @cached_property
    def profile(self) -> tuple[LineStats, ...]:
        return self.profiler.rows(self.lines)

    @property
    def setup_ms(self) -> float | None:
        """The main threads'."""
        if not self.profiler.has_samples:
            return None
        return sum(row.setup_ms or 0 for row in self.profile if row.thread == "main")

    @cached_property
    def stamps(self) -> dict[str, str]:
        lines = [self._run.lines, *(each.lines for each in self._run.regions.values())]
        frames = (frame.source for frame in self._run.profile.frames)
        return file_stamps([*frames, *(identity.source for each in lines for identity in each)])

    @cached_property
    def _identities(self) -> dict[RegionData, list[RegionId]]:
        """For each region in the tree, those that it was merged from."""
        found = defaultdict(list)
        for identity, path in self.shown_paths.items():
            if identity.key in self.tree.get(path, ()):
                found[self.tree[path][identity.key]].append(identity)
        return found

    @cached_property
    def _sampled(self) -> dict[Path, dict[str | None, Sums]]:
        """The samples of each path by cause, with those of the paths inside it."""
        found: dict[Path, dict[str | None, Sums]] = defaultdict(lambda: defaultdict(Sums))
        for share in self.profiler.shares:
            path = () if share.is_kernel else self._home_of(share.row.region).path
            for depth in range(len(path)):
                causes = found[path[: depth + 1]]
                causes[share.cause] = causes[share.cause].plus(share.sums)
        return found

    def _steady_causes(self, paths: Iterable[Path]) -> dict[str | None, float]:
        found: dict[str | None, float] = defaultdict(float)
        for cause, sums in (x for path in paths for x in self._sampled.get(path, {}).items()):
            found[cause] += sums.ns - sums.setup_ns
        return found

    def _is_set_up(self, region: RegionData, paths: Iterable[Path]) -> bool:
        parts = [sums for path in paths for sums in self._sampled.get(path, {}).values()]
        ns, setup_ns = sum(each.ns for each in parts), sum(each.setup_ns for each in parts)
        return region.calls < thresholds.FEW_CALLS and setup_ns > thresholds.TYPICAL_SHARE * ns

    @cached_property
    def _names(self) -> dict[int, str]:
        return {mark_of(identity): path[-1] for identity, path in self.shown_paths.items()}

    def _explain(self, region: RegionData) -> list[Explained]:
        identities = self._identities.get(region, ())
        causes = self._sampled.get(self.shown_paths[identities[0]], {}) if identities else {}
        sampled = {cause: sums.ns for cause, sums in causes.items()}
        return explain(region, self.origin_ns, self._names.get, sampled, self._ranks)

    @cached_property
    def _ranks(self) -> dict[int, int | None]:
        return {mark_of(each["id"]): each["rank"] for each in self._run.processes}

    @cached_property
    def _slowest_on_device(self) -> dict[int, list[int]]:
        """Places in the journal, by the regions' marks."""
        found, calls = defaultdict(list), self._run.journal
        for at in slowest(calls, "device_ns").nonzero()[0].tolist():
            found[calls["region"].item(at)].append(at)
        return found

    def slow_on_device(self, region: RegionData) -> list[SlowOnDevice]:
        places = [
            x for each in self._identities[region] for x in self._slowest_on_device[mark_of(each)]
        ]
        return slow_on_device(region, self._run.journal.take(places), self.origin_ns, self._ranks)

    def _stats(self, path: Path, key: str | None, region: RegionData, *paths: Path) -> RegionStats:
        """`region` is shown under `path`, and has the calls of `paths`."""
        context = self._context(*paths)
        activity, first_ns = region_activity(region.activity, self._path_of), first_call_ns(region)
        later = self.later_activity(region.activity)
        steady = self._steady_causes(paths)
        judgement = judge_by_activity(region, later, self._awaited(later), context, steady)
        judgement = judgement or judge(region, context)
        is_host_side = judgement.diverges and judgement.verdict not in ("async", "backlog")
        if is_host_side and self._is_set_up(region, paths):
            judgement = judgement._replace(advice=SET_UP_ADVICE)
        seen = None if region.activity is None else summed(region.activity.tables)
        flops = (seen.flops, seen.flops_kernel) if seen else (0, 0)
        moved = (seen.bytes, seen.bytes_kernel) if seen else (0, 0)
        seen_share = seen_busy_share(region)
        has_self = region.count(Series.HOST) and not region.tally(Calls.OVERLAPPED)
        lines = summed_lines([region.lines])
        parts = (
            [region]
            if region in self._identities
            else [x for each in paths for x in self.tree[each].values()]
        )
        has_share = self.wall_ms and region.calls
        return RegionStats(
            path=path,
            key=key,
            calls=region.calls,
            errors=region.tally(Calls.ERRORS),
            warmup_calls=region.tally(Calls.WARMUP),
            open_calls=region.tally(Calls.OPEN),
            first_call_ms=None if first_ns is None else first_ns / 1e6,
            run_share=_outermost_ns([region]) / 1e6 / self.wall_ms if has_share else None,
            self_ms=region.tally(Calls.SELF_NS) / 1e6 if has_self else None,
            at_stake_ms=judgement.at_stake_ns / 1e6,
            host=summarise(region.histograms.get(Series.HOST)),
            device=summarise(region.histograms.get(Series.DEVICE)),
            queued=summarise(region.histograms.get(Series.QUEUED)),
            ready=summarise(region.histograms.get(Series.READY)),
            host_corrected=summarise(region.histograms.get(Series.CORRECTED)),
            untimed=Counts(region.untimed()),
            busy_share=pooled(by_class(region)).busy_share if seen_share is None else seen_share,
            tflops=_rate(region, (Calls.FLOPS, Readback.FLOPS), flops, 1e12, thresholds.CPU_TFLOPS),
            gbps=_rate(region, (Calls.BYTES, Readback.BYTES), moved, 1e9, thresholds.CPU_GBPS),
            ranks=spread(region, path[-1], context.gap_ns),
            activity=activity,
            verdict=judgement.verdict,
            diverges=judgement.diverges,
            reason=judgement.reason,
            advice=judgement.advice,
            notes=notes_on(
                region,
                partial=path[-1] in self._partial,
                forced_sync=not self._synced.isdisjoint(paths),
                estimated=judgement.estimated,
                costs=self._run.costs,
                gap_ns=context.gap_ns,
            ),
            lines=line_stats(lines),
            slowest=tuple(each.call for each in self.slowest(region)),
            defined_at=region.defined_at and f"{region.defined_at.file}:{region.defined_at.line}",
            profile=self.profiler.rows(
                lines, (x for each in parts for x in self._identities[each])
            ),
        )

    def region(self, path: Path, key: str | None) -> RegionStats:
        return self._stats(path, key, self.tree[path][key], path)

    def named(self, name: str) -> RegionStats:
        paths = [path for path in self.tree if path[-1] == name]
        region = merge_regions([each for path in paths for each in self.tree[path].values()])
        return self._stats((name,), None, region, *paths)

    @cached_property
    def in_order(self) -> dict[Path, Keyed]:
        """Parents before their children, and siblings by the time that they take."""
        times = {path: _outermost_ns(keyed.values()) for path, keyed in self.tree.items()}

        def position(path: Path) -> list[tuple[float, str]]:
            return [(-times.get(path[: i + 1], 0), name) for i, name in enumerate(path)]

        def by_time(keyed: Keyed) -> Keyed:
            keys = sorted(keyed, key=lambda key: (-_outermost_ns([keyed[key]]), key or ""))
            return {key: keyed[key] for key in keys}

        return {path: by_time(self.tree[path]) for path in sorted(self.tree, key=position)}

    @cached_property
    def regions(self) -> tuple[RegionStats, ...]:
        return tuple(self.region(path, key) for path, keys in self.in_order.items() for key in keys)

    def _least_busy_share(self, path: Path) -> float:
        context, keys = self._context(path), list(self.tree[path].values())
        calls = pooled(each for region in keys for each in by_class(region))
        if calls.device < context.gap_ns * calls.calls:
            return 0.0
        if context.own_busy_ns and (share := seen_busy_share(merge_regions(keys))) is not None:
            return share
        return context.least_busy_share if calls.busy_share is None else calls.busy_share

    @cached_property
    def _owners(self) -> list[tuple[Home, Lines]]:
        return [(OUTSIDE, self._run.lines)] + [
            (Home(path, key), region.lines)
            for path, keyed in self.in_order.items()
            for key, region in keyed.items()
            if region.lines
        ]

    def _home_of(self, region: RegionId | None) -> Home:
        return Home(self._path_of(region), region.key) if region else OUTSIDE

    @cached_property
    def _costs(self) -> Costs:
        repeated = (x for x in self._run.regions.values() if x.calls >= thresholds.FEW_CALLS)
        repeat = any(x.total_ns(Series.HOST) >= thresholds.LEAST_SAVING_NS for x in repeated)
        return Costs(self.profiler, self.profile, self._owners, self._home_of, repeat)

    @property
    def repeats(self) -> bool:
        """Whether the run has steady work. If not, its findings are on the set-up."""
        return self._costs.repeats

    @cached_property
    def at_once(self) -> float:
        """How many main processes ran side by side."""
        mains = main_processes(self._run.processes)
        return max(1.0, self.wall_ms * 1e6 / (elapsed_ns(mains) or math.inf))

    @cached_property
    def time_split(self) -> TimeSplit | None:
        return time_split(self.profile, self._costs) if self.profiler.has_samples else None

    def _stalls(self) -> Iterator[Finding]:
        """A parent's finding speaks for the children that it names. Where a region's verdict is
        about queued work, an occasional wait for that work is no news."""
        told = set[Path]()
        for region in self.regions:
            data = self.tree[region.path][region.key]
            found = stalls_finding(region.path, region.key, data, self.slowest(data))
            if not found or (found.cause == "gpu-wait" and region.verdict in ("async", "backlog")):
                continue
            if region.path not in told:
                yield found
            told |= {(*region.path, child) for child in stalled_children(self.slowest(data))}

    def _symptoms(self) -> list[Finding]:
        """A cuBLAS call is meant to return at once. What matters is the region around it."""
        hooks = {path for identity, path in self.shown_paths.items() if is_cublas(identity)}
        found = region_findings(
            [region for region in self.regions if region.path not in hooks],
            {path: self._least_busy_share(path) for path in self.tree if path in self._children},
        )
        found += self._stalls()
        found += idle_findings(self.gpu_use, self.regions) if self.gpu_use else ()
        return found

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Without samples, the steady time is taken to be the GPU's span."""
        processes, costs = self._run.processes, self._costs
        devices = [each for p in processes for each in p["cuda"].get("devices", ())]
        symptoms = self._symptoms()
        faults = faults_of(costs, self.lines, pinned_rate(self.lines, devices), symptoms)
        span_ms = self.gpu_use.span_ns / 1e6 if self.gpu_use else self.wall_ms
        steady_ms = min(
            self.wall_ms, max(total_ms(costs.main), 0 if costs.has_samples else span_ms)
        )
        has_graphs = self.activity is not None and self.activity.launches is None
        longest_ms = max(map(elapsed_ms, processes), default=0)
        found = ranked_findings(
            faults,
            costs,
            Wording(costs, has_gpu=self.gpu_use is not None, has_graphs=has_graphs),
            symptoms,
            straggler_findings(self.regions, self.tree, longest_ms),
            steady_ms,
            self.at_once,
        )
        return tuple(x if x.lines else with_blame(x, self._owners) for x in found)
