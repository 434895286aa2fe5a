"""Several regions as one: the figures that are true of them together, and which are unlike."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from ..data.histogram import merge_histograms
from ..data.layout import Calls, Series, Table
from ..data.model import Histograms, RegionData
from ..runtime import thresholds
from .stats import MAIN_CLOCKS, RegionStats
from .units import duration

_RATES = {"tflops": Calls.FLOPS, "gbps": Calls.BYTES}


class Member(NamedTuple):
    stats: RegionStats
    data: RegionData


def _sum(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values))


@dataclass(frozen=True, eq=False)
class Group:
    """None of the members is inside another. A figure that some members lack is None."""

    members: Sequence[Member]
    wall_ms: float  # the run's

    @cached_property
    def regions(self) -> list[RegionStats]:
        return [each.stats for each in self.members]

    @property
    def diverges(self) -> bool:
        return any(each.diverges for each in self.regions)

    @property
    def leaves_gpu_idle(self) -> bool:
        """Its events then only time an idle stream, and can read more than its parent's work."""
        return all(x.device and x.activity and x.busy_share == 0 for x in self.regions)

    @property
    def run_share(self) -> float | None:
        return _sum([each.run_share for each in self.regions if each.calls] or [None])

    @property
    def self_share(self) -> float | None:
        ms = _sum([each.self_ms for each in self.regions if each.host] or [None])
        return None if ms is None or not self.wall_ms else ms / self.wall_ms

    @cached_property
    def histograms(self) -> Histograms:
        """The histograms of all members' calls."""
        return merge_histograms([each.data.histograms for each in self.members])

    def total_ns(self, series: int) -> float:
        return sum(each.data.total_ns(series) for each in self.members)

    @cached_property
    def time_ns(self) -> float:
        """The total on the clock that read more."""
        return max(map(self.total_ns, MAIN_CLOCKS))

    @property
    def busy_share(self) -> float | None:
        """Each member counts by its device time."""
        timed = [each for each in self.members if each.stats.device] or self.members
        shares = [each.stats.busy_share for each in timed]
        if len(shares) == 1 or None in shares:
            return shares[0] if len(shares) == 1 else None
        weights = [each.data.total_ns(Series.DEVICE) or 1 for each in timed]
        return sum((x or 0) * ns for x, ns in zip(shares, weights, strict=True)) / sum(weights)

    def host_rate(self, name: str) -> float | None:
        """The delivered `tflops` or `gbps` of members that have no device time."""
        rates = [getattr(getattr(each, name), "delivered", None) for each in self.regions]
        if None in rates:
            return None
        times = [each.data.tables.item(Table.CALLS, _RATES[name] + 1) or 1 for each in self.members]
        return float(sum((x or 0) * ns for x, ns in zip(rates, times, strict=True)) / sum(times))

    @cached_property
    def verdicts(self) -> frozenset[str]:
        return frozenset(f"{x.verdict} !" if x.diverges else x.verdict for x in self.regions)

    @property
    def verdict(self) -> str:
        """The verdict with its flag. `mixed` has the flag if any member does."""
        if len(self.verdicts) == 1:
            return min(self.verdicts)
        return "mixed !" if self.diverges else "mixed"


class _Measure(NamedTuple):
    """A way in which siblings can differ, and how far apart they must be."""

    words: str
    of: Callable[[Group], float]
    ratio: float
    least_ns: float

    def side(self, ns: float, usual_ns: float) -> int:
        """1 if much slower than usual, -1 if much faster, and else 0."""
        less, more = sorted((ns, usual_ns))
        is_apart = more > max(self.ratio * less, less + self.least_ns)
        return 0 if not is_apart else 1 if ns > usual_ns else -1

    def usual(self, siblings: Sequence[Group]) -> float:
        return statistics.median_low(map(self.of, siblings))


def _measures(wall_ns: float) -> list[_Measure]:
    """The total shows what the median does not: a stall, a slow first call, or more calls."""
    median = thresholds.UNLIKE_MEDIAN_RATIO, thresholds.UNLIKE_MEDIAN_NS
    total = thresholds.UNLIKE_TOTAL_RATIO, thresholds.UNLIKE_TOTAL_SHARE * wall_ns
    return [
        _Measure(f"{clock} {name}", partial(read, series=series), *limits)
        for name, read, limits in (("p50", _median_ns, median), ("total", Group.total_ns, total))
        for series, clock in MAIN_CLOCKS.items()
    ]


def _median_ns(group: Group, series: int) -> float:
    return group.histograms[series].median_ns if series in group.histograms else 0


def _by_time(siblings: list[Group], measures: Sequence[_Measure]) -> list[list[Group]]:
    for measure in measures:
        usual_ns, sides = measure.usual(siblings), dict[int, list[Group]]()
        for each in siblings:
            sides.setdefault(measure.side(measure.of(each), usual_ns), []).append(each)
        if len(sides) > 1:
            return [part for side in sides.values() for part in _by_time(side, measures)]
    return [siblings]


def alike_parts(siblings: Sequence[Group]) -> list[list[Group]]:
    """The siblings in parts that each have one verdict and similar times, the largest first."""
    by_verdict: dict[frozenset[str], list[Group]] = {}
    for each in siblings:
        by_verdict.setdefault(each.verdicts, []).append(each)
    measures = _measures(siblings[0].wall_ms * 1e6)
    parts = [part for same in by_verdict.values() for part in _by_time(same, measures)]
    return sorted(parts, key=len, reverse=True)


class Difference(NamedTuple):
    words: str  # "host p50 9.00 ms against 1.00 ms"
    is_notable: bool  # slower, or of another verdict


def difference(part: Sequence[Group], usual: Sequence[Group]) -> Difference | None:
    """How one of `alike_parts` is unlike the largest. The times are each part's median member's."""
    words = [part[0].verdict] if part[0].verdicts != usual[0].verdicts else []
    is_notable = bool(words)
    times = [(x, x.usual(part), x.usual(usual)) for x in _measures(part[0].wall_ms * 1e6)]
    apart = [(each, ns, theirs) for each, ns, theirs in times if each.side(ns, theirs) and ns]
    if apart := [each for each in apart if each[2]]:  # 0 is a clock that was not measured
        measure, ns, theirs = next((each for each in apart if each[1] > each[2]), apart[0])
        words.append(f"{measure.words} {duration(ns)} against {duration(theirs)}")
        is_notable |= ns > theirs
    return Difference(", ".join(words), is_notable) if words else None
