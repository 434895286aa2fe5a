"""The profile as rows: where each thread's time went, by line and by cause.

Samples give most of it. Where the listener has measured a line's CUDA calls, its figure takes the
place of the samples in those calls, and the other samples share what is left of the thread's time.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ..data.causes import Stacks
from ..data.identities import RegionId
from ..data.layout import Doing, LineKind
from ..data.model import RunData
from ..data.profile import RowId, Sums
from ..data.run_times import main_role
from ..runtime import thresholds
from ..runtime.sources import NOT_SAMPLED, UNKNOWN, Source
from .lines import Line
from .stats import LineStats

Place = tuple[str, int]  # a file and a line
IN_CUDA = ("gpu-wait", "copy", "allocation")  # the causes that the listener measures


class Share(NamedTuple):
    """One row of the profile's data, with its meaning."""

    row: RowId
    sums: Sums
    source: Source
    thread: str
    cause: str | None  # None for time that was not sampled
    inside: str | None

    @property
    def is_kernel(self) -> bool:
        return self.row.doing == Doing.KERNEL

    @property
    def is_in_call(self) -> bool:
        return self.cause in IN_CUDA


@dataclass
class _Row:
    source: Source
    host: Sums = field(default_factory=Sums)
    kernels: Sums = field(default_factory=Sums)
    insides: dict[str | None, float] = field(default_factory=lambda: defaultdict(float))
    kernel_names: dict[str | None, float] = field(default_factory=lambda: defaultdict(float))
    calls: list[LineStats] = field(default_factory=list)  # the measured ones in it
    is_estimate: bool = False


def steady_ms(row: LineStats) -> float:
    return max(0.0, row.host_ms - (row.setup_ms or 0))


def _total_ns(shares: Iterable[Share]) -> float:
    return sum(each.sums.ns for each in shares)


def _measured_parts(line: Line) -> Iterator[tuple[str, float, float, LineStats]]:
    """Each cause, with its time, the part in which the GPU had no work, and its calls."""
    if line.kind == LineKind.WAIT:
        yield "gpu-wait", line.host, 0, line.stats
        return
    if wait_ns := min(line.wait, line.host):
        yield "gpu-wait", wait_ns, 0, replace(line.stats, copied_bytes=0, unchanged_bytes=None)
    cause = "allocation" if line.kind == LineKind.ALLOCATE else "copy"
    yield cause, line.exposed, max(0, line.exposed - line.copy), replace(line.stats, wait_ms=0)


class _Table:
    """The rows of one region, or of the run."""

    def __init__(self, shares: Sequence[Share], lines: Sequence[Line]) -> None:
        self._rows: dict[tuple[Place, str, str | None], _Row] = {}
        self._samples: dict[Place, list[Share]] = defaultdict(list)
        self._left_ns: dict[str, float] = defaultdict(float)  # of each thread's sampled time
        for share in sorted(shares, key=lambda x: -x.sums.ns):  # the first names a row's function
            if share.is_kernel:
                row = self._row(share.source, share.thread, share.cause)
                row.kernels, row.is_estimate = row.kernels.plus(share.sums), True
                row.kernel_names[share.inside] += share.sums.ns
            elif share.cause is None:
                row = self._row(share.source, share.thread, None)
                row.host = row.host.plus(share.sums)
            else:
                self._samples[share.source[:2]].append(share)
                self._left_ns[share.thread] += share.sums.ns
        measured: dict[Place, float] = defaultdict(float)
        for line in lines:
            if line.source == UNKNOWN and self._samples:  # of a library's own threads
                self._add_calls(
                    line, {"other": Sums(1, setup_ns=line.calls < thresholds.FEW_CALLS)}
                )
            else:
                self._add_measured(line)
                measured[line.source[:2]] += line.host
        self._add_samples(measured)

    def _row(self, source: Source, thread: str, cause: str | None) -> _Row:
        key = source[:2], thread, cause
        return self._rows.get(key) or self._rows.setdefault(key, _Row(source))

    def _add_calls(self, line: Line, threads: Mapping[str, Sums]) -> list[_Row]:
        """Shared out as the threads' sums are. Returns the rows."""
        rows, all_ns = [], sum(each.ns for each in threads.values())
        for thread, sums in threads.items():
            for cause, ns, idle_ns, calls in _measured_parts(line):
                rows.append(row := self._row(line.source, thread, cause))
                part = Sums(ns, 0, ns * sums.setup_ns / sums.ns, ns, idle_ns)
                row.host = row.host.plus(part.times(sums.ns / all_ns))
                row.calls.append(_scaled(calls, sums.ns / all_ns))
                row.is_estimate |= calls.estimated
        return rows

    def _add_measured(self, line: Line) -> None:
        """The line's samples say which threads made the calls, and how much of it was set-up. Calls
        with no sample may be from before the sampling."""
        samples = self._samples.get(line.source[:2], [])
        samples = [each for each in samples if each.is_in_call] or samples
        threads: dict[str, Sums] = defaultdict(Sums)
        for each in samples:
            threads[each.thread] = threads[each.thread].plus(each.sums)
        unsampled = self._row(NOT_SAMPLED, "main", None)
        early_ns = 0 if samples else min(unsampled.host.setup_ns, line.host)
        unsampled.host = unsampled.host.plus(Sums(-early_ns, 0, -early_ns))
        self._left_ns["main"] += early_ns
        threads = threads or {"main": Sums(1, setup_ns=line.calls < thresholds.FEW_CALLS)}
        for row in self._add_calls(line, threads):
            for each in samples:
                row.insides[each.inside] += each.sums.ns
        for thread, sums in threads.items():
            self._left_ns[thread] -= line.host * sums.ns / (_total_ns(samples) or 1)

    def _add_samples(self, measured: Mapping[Place, float]) -> None:
        """A call that is still under way has not been measured, so its samples count. Some measured
        time is in no call, as in a loop that polls, so it takes the place of other samples."""
        in_call = {
            place: _total_ns(x for x in samples if x.is_in_call)
            for place, samples in self._samples.items()
        }
        seen_ns, heard_ns = sum(in_call.values()), sum(measured.values())
        excess_ns = sum(max(0, ns - measured.get(place, 0)) for place, ns in in_call.items())
        is_unheard = (
            seen_ns > thresholds.UNHEARD_RATIO * heard_ns + thresholds.UNHEARD_NS or not heard_ns
        )
        unheard = (seen_ns - heard_ns) / excess_ns if is_unheard and excess_ns else 0
        kept: list[tuple[Share, float]] = []
        for place, samples in self._samples.items():
            beyond_ns = in_call[place] - measured.get(place, 0)
            other_ns = _total_ns(samples) - in_call[place]
            of_calls = unheard * max(0, beyond_ns) / (in_call[place] or 1)
            of_others = max(0, 1 + min(0, beyond_ns) / (other_ns or 1))
            kept += [(each, of_calls if each.is_in_call else of_others) for each in samples]
        kept_ns: dict[str, float] = defaultdict(float)
        for share, part in kept:
            kept_ns[share.thread] += part * share.sums.ns
        for share, part in kept:
            if part and self._left_ns[share.thread] > 0:
                sums = share.sums.times(part * self._left_ns[share.thread] / kept_ns[share.thread])
                row = self._row(share.source, share.thread, share.cause)
                row.host, row.is_estimate = row.host.plus(sums), True
                row.insides[share.inside] += sums.ns

    def stats(self, *, has_samples: bool, has_kernels: bool) -> tuple[LineStats, ...]:
        rows = [
            _row_stats(row, thread, cause, has_samples, has_kernels)
            for (_, thread, cause), row in self._rows.items()
            if row.host.ns or row.kernels.launches
        ]
        return tuple(
            sorted(
                rows,
                key=lambda x: (
                    -x.host_ms,
                    -(x.kernel_ms or 0),
                    x.file,
                    x.line,
                    x.cause or "",
                    x.thread or "",
                ),
            )
        )


def _scaled(calls: LineStats, weight: float) -> LineStats:
    return replace(
        calls,
        count=round(weight * calls.count),
        wait_ms=weight * calls.wait_ms,
        copied_bytes=round(weight * calls.copied_bytes),
        unchanged_bytes=calls.unchanged_bytes and round(weight * calls.unchanged_bytes),
    )


def _row_stats(
    row: _Row, thread: str, cause: str | None, has_samples: bool, has_kernels: bool
) -> LineStats:
    host, kinds = row.host, {each.kind for each in row.calls}
    unchanged = [x.unchanged_bytes for x in row.calls if x.unchanged_bytes is not None]
    insides = row.kernel_names if row.kernels.ns > host.ns else row.insides
    return LineStats(
        *row.source[:3],
        kind=kinds.pop() if len(kinds) == 1 else "other",
        count=sum(each.count for each in row.calls) + round(row.kernels.launches),
        host_ms=host.ns / 1e6,
        wait_ms=sum(each.wait_ms for each in row.calls),
        copied_bytes=sum(each.copied_bytes for each in row.calls),
        unchanged_bytes=sum(unchanged) if unchanged else None,
        estimated=row.is_estimate,
        cause=cause,
        thread=thread,
        setup_ms=host.setup_ns / 1e6 if has_samples else None,
        idle_ms=host.idle_ns / 1e6 if host.watched_ns or row.kernels.ns else None,
        kernel_ms=row.kernels.ns / 1e6 if has_kernels else None,
        inside=max(insides, key=insides.__getitem__, default=None),
    )


class ProfileAnalysis:
    def __init__(self, run: RunData) -> None:
        self._run, self._main_role = run, main_role(run.processes)

    @cached_property
    def stacks(self) -> Stacks:
        return Stacks(self._run.profile)

    def _shares_of(self, row: RowId, sums: Sums) -> Iterator[Share]:
        stacks = self.stacks
        thread = "worker" if row.role != self._main_role else "main" if row.on_main else "other"
        facts = stacks.facts[row.stack]
        if thread != "main" and (facts.is_shells or stacks.waits_for_work(row.stack, row.doing)):
            return
        if row.doing == Doing.NOT_SAMPLED:
            yield Share(row, sums, NOT_SAMPLED, thread, None, None)
            return
        source, inside = stacks.source(row.stack), row.kernel or stacks.inside(row.stack)
        share = Share(row, sums, source, thread, stacks.cause(row.stack, row.doing), inside)
        busy = (sums.watched_ns - sums.idle_ns) / sums.ns
        if share.cause == "off-cpu" and busy and stacks.may_wait_for_gpu(row.stack):
            waited = sums.times(busy)._replace(watched_ns=busy * sums.ns, idle_ns=0)
            yield share._replace(sums=waited, cause="gpu-wait")
            share = share._replace(sums=sums.plus(waited.times(-1)))
        if share.sums.ns >= 1:
            yield share

    @cached_property
    def shares(self) -> list[Share]:
        """Without the time in which other threads and workers only wait for work, and without
        the threads of a notebook's kernel."""
        return [
            x for row, sums in self._run.profile.rows.items() for x in self._shares_of(row, sums)
        ]

    @cached_property
    def has_samples(self) -> bool:
        return any(row.doing != Doing.KERNEL for row in self._run.profile.rows)

    @cached_property
    def _has_kernels(self) -> bool:
        return any(row.doing == Doing.KERNEL for row in self._run.profile.rows)

    @cached_property
    def _by_region(self) -> Mapping[RegionId | None, list[Share]]:
        found = defaultdict(list)
        for share in self.shares:
            found[share.row.region].append(share)
        return found

    def rows(
        self, lines: Sequence[Line], regions: Iterable[RegionId] | None = None
    ) -> tuple[LineStats, ...]:
        """Of those regions, or of the run. `lines` are the measured CUDA calls of the same."""
        shares = (
            self.shares
            if regions is None
            else [x for each in regions for x in self._by_region.get(each, ())]
        )
        if not (shares or lines):
            return ()
        return _Table(shares, lines).stats(
            has_samples=self.has_samples, has_kernels=self._has_kernels
        )
