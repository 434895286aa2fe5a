"""Everything that was recorded, as plain data that can be merged and subtracted."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..runtime.sources import Source
from .activity import ActivityData, activity_since, merge_activity
from .causes import within_limit
from .clips import Clip, clips_since, merge_clips
from .histogram import Histogram, Integers, PackedHistograms, merge_histograms
from .identities import RegionId
from .journal import Journal, journal_since, merge_journals, no_calls
from .layout import (
    FIRST_EVIDENCE_TABLES,
    LATER_EVIDENCE_TABLES,
    WORDS,
    Calls,
    Class,
    EvidenceColumn,
    Readback,
    Series,
    Table,
)
from .lines import Lines, lines_since, merge_lines
from .profile import Profile, merge_profiles, profile_since
from .run_times import between_cells_ms, wall_ns_by_role
from .slow_calls import NO_SLOW_CALLS, SlowCalls, merge_slow_calls, slow_calls_since
from .timeline import PackedTimelines, Timeline, merge_timelines

Histograms = Mapping[int, Histogram]
# For each rank: calls, their time, and how many and how much of those were first calls.
ByRank = Mapping[int, Sequence[float]]
T = TypeVar("T")
P = TypeVar("P", PackedHistograms, PackedTimelines)
SERIES_BITS, _SERIES_MASK = 8, 0xFF
_BATCH = 32
_COUNTED_REASONS = {
    "no_device": Calls.NO_DEVICE,
    "capture": Calls.CAPTURE,
    "sampled_out": Calls.SAMPLED_OUT,
    "overflow": Calls.OVERFLOW,
    "device_error": Calls.DEVICE_ERROR,
}
UNTIMED_REASONS = (*_COUNTED_REASONS, "pending", "other_stream")


def blank_tables() -> NDArray[np.float64]:
    return np.zeros((Table.COUNT, WORDS))


@dataclass(frozen=True, eq=False)
class RegionData:
    tables: NDArray[np.float64] = field(default_factory=blank_tables)  # by Table and column
    histograms: Histograms = field(default_factory=dict)  # by Series
    by_rank: ByRank = field(default_factory=dict)
    timelines: Mapping[int, Timeline] = field(default_factory=dict)  # of host and device time
    activity: ActivityData | None = None
    lines: Lines = field(default_factory=dict)  # those outside its children
    slow_calls: SlowCalls = field(default_factory=lambda: NO_SLOW_CALLS)
    defined_at: Source | None = None

    def count(self, series: int) -> int:
        return self.histograms[series].count if series in self.histograms else 0

    def tally(self, column: int) -> int:
        """A column of Table.CALLS."""
        return round(self.tables.item(Table.CALLS, column))

    @property
    def calls(self) -> int:
        return self.tally(Calls.WARMUP) + self.count(Series.HOST)

    @property
    def was_entered(self) -> bool:
        return any((self.calls, self.tally(Calls.OPEN), self.histograms, self.tally(Calls.PARTIAL)))

    def first_calls(self, series: int) -> tuple[float, float]:
        """How many first calls (one a process) a clock's histogram holds, and their time."""
        if series == Series.HOST:
            first = self.tally(Calls.FIRST), self.tally(Calls.FIRST_NS)
            return (0, 0) if self.tally(Calls.WARMUP) else first
        calls, ns, *_ = self._evidence(FIRST_EVIDENCE_TABLES, series)
        return calls, ns

    def _evidence(self, tables: list[int], series: int) -> tuple[float, float, float, float]:
        """Calls, their time on a clock, the part before they returned, and their host time."""
        is_ready = series == Series.READY
        if is_ready:
            tables = [table for table in tables if table != tables[Class.UNPLACED]]
        sums = self.tables.take(tables, axis=0).sum(axis=0).tolist()
        ns = sums[EvidenceColumn.DEVICE_NS]
        early_ns = ns - sums[EvidenceColumn.UNREPORTED_NS]
        if is_ready:
            ns += sums[EvidenceColumn.QUEUED_NS]
            early_ns += sums[EvidenceColumn.HIDDEN_NS]
        return sums[EvidenceColumn.CALLS], ns, early_ns, sums[EvidenceColumn.HOST_NS]

    def _mean_from_sample_ns(self, series: int) -> float | None:
        """The mean later call, from those that `every` chose.

        Their sums leave out stalls and the inner calls of a recursion, but host time is known of
        all calls. So the time before a call returns is scaled to the true mean host time, and in a
        recursion all of the time is. Calls that had no GPU to time would spoil that scale.
        """
        calls, ns, early_ns, host_ns = self._evidence(LATER_EVIDENCE_TABLES, series)
        if calls < 1:
            return None
        host = self.histograms.get(Series.HOST)
        without_gpu = self.tally(Calls.NO_DEVICE) + self.tally(Calls.CAPTURE)
        if host is None or host_ns < 1 or without_gpu > self.tally(Calls.FIRST):
            return ns / calls
        scaled_ns = ns if self.tally(Calls.OUTERMOST_NS) < host.total_ns else early_ns
        return max(0, ns - scaled_ns) / calls + max(0, scaled_ns) / host_ns * self.later_mean_ns(
            Series.HOST
        )

    def later_mean_ns(self, series: int) -> float:
        """Without the first calls, where there are others."""
        histogram, (count, ns) = self.histograms[series], self.first_calls(series)
        is_sample = series != Series.HOST and self.tally(Calls.SAMPLED_OUT)
        if is_sample and (mean_ns := self._mean_from_sample_ns(series)) is not None:
            return mean_ns
        if histogram.count <= count:
            return histogram.total_ns / histogram.count
        return max(0, histogram.total_ns - ns) / (histogram.count - count)

    def total_ns(self, series: int) -> float:
        """Calls that lack this clock are taken to be like the later ones that have it."""
        if series not in self.histograms:
            return 0
        lacking = max(0, self.count(Series.HOST) - self.count(series))
        if series != Series.HOST and self.tally(
            Calls.SAMPLED_OUT
        ):  # the sample favours early calls
            firsts, first_ns = self.first_calls(series)
            later = lacking + self.count(series) - firsts
            return first_ns + later * self.later_mean_ns(series)
        estimated_ns = lacking * self.later_mean_ns(series) if lacking else 0.0
        return self.histograms[series].total_ns + estimated_ns

    def untimed(self) -> dict[str, int]:
        """Why calls have no device time. Those that nothing accounts for yet are pending."""
        reasons = {reason: self.tally(column) for reason, column in _COUNTED_REASONS.items()}
        reasons["device_error"] += round(self.tables.item(Table.READBACK, Readback.DEVICE_ERROR))
        reasons["no_device"] -= round(self.tables.item(Table.READBACK, Readback.FOUND_DEVICE))
        reasons["other_stream"] = round(self.tables.item(Table.READBACK, Readback.OTHER_STREAM))
        settled = self.count(Series.DEVICE) + sum(reasons.values())
        reasons["pending"] = self.count(Series.HOST) - settled
        return {reason: count for reason, count in reasons.items() if count}


@dataclass(frozen=True, eq=False)
class RunData:
    """`processes` are JSON-ready records, which nobody may change."""

    processes: tuple[Mapping[str, Any], ...] = ()
    regions: Mapping[RegionId, RegionData] = field(default_factory=dict)
    costs: Histograms = field(default_factory=dict)  # by Cost
    journal: Journal = field(default_factory=no_calls)
    activity: ActivityData | None = None
    lines: Lines = field(default_factory=dict)  # all of them, and those outside all regions
    profile: Profile = field(default_factory=Profile)
    clips: Sequence[Clip] = ()


def has_calls(run: RunData) -> bool:
    return any(region.was_entered for region in run.regions.values())


def has_figures(run: RunData) -> bool:
    return has_calls(run) or bool(run.profile.rows)


def with_rank(region: RegionData, rank: int | None) -> RegionData:
    """All of `region` as one rank's. Its time is that of the clock that read more."""
    if rank is None or Series.HOST not in region.histograms:
        return region
    clocks = [series for series in (Series.HOST, Series.DEVICE) if series in region.histograms]
    series = max(clocks, key=region.later_mean_ns)
    sums = region.count(Series.HOST), region.total_ns(series), *region.first_calls(series)
    return replace(region, by_rank={rank: sums})


def _sum_ranks(parts: Sequence[ByRank]) -> ByRank:
    sums = dict(parts[0])
    for part in parts[1:]:
        for rank, own in part.items():
            sums[rank] = tuple(map(operator.add, sums[rank], own)) if rank in sums else own
    return sums


# What packing leaves alone: `by_rank`, `activity`, `lines`, `slow_calls` and `defined_at`.
Details = tuple[ByRank, ActivityData | None, Lines, SlowCalls, Source | None]


def _merge_details(parts: Sequence[Details]) -> Details:
    if len(parts) == 1:
        return parts[0]
    ranks, activity, lines, slow_calls, definitions = zip(*parts, strict=True)
    sums = _sum_ranks(ranks), merge_activity(activity), merge_lines(lines)
    return *sums, merge_slow_calls(slow_calls), min(filter(None, definitions), default=None)


def _labelled(groups: Iterable[Mapping[int, T]]) -> list[tuple[int, T]]:
    return [
        (owner << SERIES_BITS | series, each)
        for owner, group in enumerate(groups)
        for series, each in group.items()
    ]


def by_owner(labelled: Mapping[int, T]) -> dict[int, dict[int, T]]:
    groups: dict[int, dict[int, T]] = defaultdict(dict)
    for label, each in labelled.items():
        groups[label >> SERIES_BITS][label & _SERIES_MASK] = each
    return groups


@dataclass(frozen=True, eq=False)
class PackedRegions(Mapping[RegionId, RegionData]):
    """Regions in a few long arrays, as files hold them. Checking and merging take that form.

    A region's objects are made only when one is looked up. Making them for each of a thousand ranks
    would take several times as long as the rest of loading. An *owner* is an index of `identities`.
    """

    identities: Sequence[RegionId]
    tables: NDArray[np.float64]  # by owner
    histograms: PackedHistograms  # a label is an owner, and then a series in SERIES_BITS
    timelines: PackedTimelines
    details: Sequence[Details]

    @classmethod
    def of(cls, identities: Iterable[RegionId], regions: Collection[RegionData]) -> "PackedRegions":
        return cls(
            list(identities),
            np.array([each.tables for each in regions]),
            PackedHistograms.of(_labelled(each.histograms for each in regions)),
            PackedTimelines.of(_labelled(each.timelines for each in regions)),
            [(x.by_rank, x.activity, x.lines, x.slow_calls, x.defined_at) for x in regions],
        )

    @classmethod
    def merged(cls, parts: Sequence["PackedRegions"]) -> "PackedRegions":
        owner_of = defaultdict[RegionId, int](itertools.count().__next__)
        owners = [np.fromiter(map(owner_of.__getitem__, x.identities), np.int64) for x in parts]
        tables, details = np.zeros((len(owner_of), Table.COUNT, WORDS)), defaultdict(list)
        histograms, timelines = [], []
        for part, new in zip(parts, owners, strict=True):
            moves, places = new - np.arange(len(new)), np.flatnonzero(part.tables != 0)
            moved = places + moves[places // tables[0].size] * tables[0].size
            np.add.at(tables.ravel(), moved, part.tables.take(places))
            histograms.append(_moved(part.histograms, moves))
            timelines.append(_moved(part.timelines, moves))
            for owner, own in zip(new.tolist(), part.details, strict=True):
                details[owner].append(own)
        series = PackedHistograms.merged(histograms), PackedTimelines.merged(timelines)
        return cls(list(owner_of), tables, *series, list(map(_merge_details, details.values())))

    @cached_property
    def _unpacked(self) -> dict[RegionId, RegionData]:
        histograms = by_owner(self.histograms.unpacked())
        timelines = by_owner(self.timelines.unpacked())
        return {
            identity: RegionData(self.tables[at], histograms[at], own[0], timelines[at], *own[1:])
            for at, (identity, own) in enumerate(zip(self.identities, self.details, strict=True))
        }

    def __getitem__(self, identity: RegionId) -> RegionData:
        return self._unpacked[identity]

    def __iter__(self) -> Iterator[RegionId]:
        return iter(self._unpacked)

    def __len__(self) -> int:
        return len(set(self.identities))


def _moved(pack: P, moves: Integers) -> P:
    return pack._replace(labels=pack.labels + (moves[pack.labels >> SERIES_BITS] << SERIES_BITS))


def packed(regions: Mapping[RegionId, RegionData]) -> PackedRegions:
    if isinstance(regions, PackedRegions):
        return regions
    return PackedRegions.of(regions, regions.values())


def merge_regions(regions: Sequence[RegionData]) -> RegionData:
    if len(regions) == 1:
        return regions[0]
    same = RegionId((), None)
    return PackedRegions.merged([PackedRegions.of([same] * len(regions), regions)])[same]


def merge_runs(runs: Iterable[RunData]) -> RunData:
    """A batch at a time, so that a thousand files need not be in memory at once."""
    merged, rest = RunData(), iter(runs)
    while batch := list(itertools.islice(rest, _BATCH)):
        merged = _merge_batch([merged, *batch])
        batch.clear()
    return replace(merged, regions=dict(merged.regions))


def _merge_batch(runs: Sequence[RunData]) -> RunData:
    filled = [run.regions for run in runs if run.regions] or [{}]
    processes = (process for run in runs for process in run.processes)
    return RunData(
        tuple(sorted(processes, key=lambda process: (process["started"], process["id"]))),
        PackedRegions.merged(list(map(packed, filled))) if filled[1:] else filled[0],
        merge_histograms([run.costs for run in runs]),
        merge_journals([run.journal for run in runs]),
        merge_activity(run.activity for run in runs),
        merge_lines(run.lines for run in runs),
        within_limit(merge_profiles(run.profile for run in runs)),
        merge_clips(clip for run in runs for clip in run.clips),
    )


def _region_since(
    later: RegionData, earlier: RegionData, timelines: dict[int, Timeline]
) -> RegionData:
    tables = later.tables - earlier.tables
    tables[Table.CALLS, Calls.OPEN] = later.tables[Table.CALLS, Calls.OPEN]
    before = earlier.histograms
    added = {
        x: each.since(before[x]) if x in before else each for x, each in later.histograms.items()
    }
    undone = {rank: [-value for value in values] for rank, values in earlier.by_rank.items()}
    return RegionData(
        tables,
        {series: histogram for series, histogram in added.items() if histogram},
        _sum_ranks([later.by_rank, undone]),
        timelines,
        activity_since(later.activity, earlier.activity),
        lines_since(later.lines, earlier.lines),
        slow_calls_since(later.slow_calls, earlier.slow_calls),
        later.defined_at,
    )


def _process_since(later: Mapping[str, Any], earlier: Mapping[str, Any]) -> Mapping[str, Any]:
    if later["wall_ms"] < earlier["wall_ms"]:
        raise ValueError("it was taken after this one")
    started = datetime.fromisoformat(earlier["started"]) + timedelta(
        milliseconds=earlier["wall_ms"] + between_cells_ms(earlier)
    )
    idle_ms = max(0.0, between_cells_ms(later) - between_cells_ms(earlier))
    return {
        **later,
        **({"between_cells_ms": idle_ms} if between_cells_ms(later) else {}),
        "started": started.isoformat(timespec="microseconds"),
        "wall_ms": later["wall_ms"] - earlier["wall_ms"],
        "outside_ms": max(0.0, later["outside_ms"] - earlier["outside_ms"]),
    }


def run_since(later: RunData, earlier: RunData) -> RunData:
    """What was recorded between two snapshots of the same processes."""
    before = {process["id"]: process for process in earlier.processes}
    if not before.keys() <= {process["id"] for process in later.processes}:
        raise ValueError("it is of another process, or from before a reset()")
    processes = tuple(
        _process_since(process, before[process["id"]]) if process["id"] in before else process
        for process in later.processes
    )
    olds = [earlier.regions.get(identity) or RegionData() for identity in later.regions]
    undone = {label: -each for label, each in _labelled(old.timelines for old in olds)}
    whole = dict(_labelled(each.timelines for each in later.regions.values()))
    timelines = by_owner(merge_timelines([whole, undone]))
    regions = {
        identity: _region_since(region, olds[at], timelines[at])
        for at, (identity, region) in enumerate(later.regions.items())
    }
    calls = journal_since(later.journal, earlier.journal)
    return RunData(
        processes,
        regions,
        later.costs,
        calls,
        activity_since(later.activity, earlier.activity),
        lines_since(later.lines, earlier.lines),
        profile_since(later.profile, earlier.profile, wall_ns_by_role(earlier.processes)),
        clips_since(later.clips, processes),
    )
