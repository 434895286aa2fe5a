"""What the page's scripts are given. Times are nanoseconds, unless a name says otherwise."""

import functools
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...analysis.lines import line_stats
from ...analysis.notes import MEANINGS
from ...analysis.ranks import mean_calls_ns
from ...analysis.slow_calls import cause_in_words
from ...analysis.stats import CLOCKS, Activity, LineStats, RegionStats
from ...analysis.units import duration, significant, size, size_cell, time_cell
from ...analysis.words import full_name, kernel_name, printable
from ...data.buckets import bucket_range
from ...data.histogram import Histogram
from ...data.layout import Series
from ...data.run_times import span_of_run_ns
from ...data.timeline import Timeline
from ..remarks import (
    delivered_rates,
    finding_places,
    finding_subject,
    finding_worth,
    leading_findings,
    opening,
    remarks_on,
)
from ..text import provenance
from ..view import Report

# The percentile curve's points: even steps up to the median, then halvings of what is left.
_SHARES = np.concatenate([np.arange(5) / 10, 1 - 0.5 ** np.arange(1, 31, 0.5)])
_MOST_PROCESSES = 64


@functools.cache
def _top_ns(bucket: int) -> int:
    return bucket_range(bucket)[1]


def _curve(histogram: Histogram) -> list[int]:
    """Up to the share at which only the greatest value is left."""
    count = histogram.count
    ranks = np.ceil(_SHARES[1 : _SHARES.searchsorted(1 - 1 / count) + 1] * count)
    buckets = histogram.buckets[histogram.counts.cumsum()[:-1].searchsorted(ranks)].tolist()
    return [histogram.min_ns, *(min(_top_ns(each), histogram.max_ns) for each in buckets)]


def _windows(timeline: Timeline, histogram: Histogram, span_ns: tuple[int, int]) -> Any:
    """Rows of starts and ends in ms, calls, means, medians and 99th percentiles."""
    times, calls = (timeline.spans_within_ns(*span_ns) - span_ns[0]) // 10**6, timeline.calls
    values = np.array([timeline.totals_ns / calls, *timeline.percentiles_ns(0.5, 0.99)])
    values = np.maximum(histogram.min_ns, np.minimum(min(histogram.max_ns, 2**62), values))
    return np.concatenate([times, calls[None], values + 0.5]).astype(np.int64).tolist()


def _facts(region: RegionStats) -> list[str]:
    facts = [f"{note}: {MEANINGS[note]}" for note in region.notes]
    if region.first_call_ms is not None:
        facts.append(f"first call: {duration(region.first_call_ms * 1e6)}")
    counts = {
        "raised": region.errors,
        "warm-up": region.warmup_calls,
        "still open": region.open_calls,
        **{f"no device time ({reason})": count for reason, count in region.untimed.items()},
    }
    facts += [f"{name}: {count:,}" for name, count in counts.items() if count > 0]
    return facts + [f"{unit} delivered: {figure}" for unit, figure in delivered_rates(region)]


def _breakdown(activity: Activity) -> dict[str, Any]:
    """Groups of bars. Each bar has a name, its time, a remark, and perhaps a longer name."""

    def bars(*entries: tuple[str, float, str, str]) -> list[Any]:
        return [[name, round(ms * 1e6), *words] for name, ms, *words in entries if ms > 0]

    copies = [
        (
            "copies "
            + each.direction.replace("_", " ")
            + (f", {each.memory}" if each.memory else ""),
            each.copy_ms,
            f"{significant(each.copies)} × {size(each.copied_bytes / each.copies)}",
            "",
        )
        for each in activity.copies
    ]
    waits = [
        (
            "… for " + (printable(full_name(each.path, each.key)) or "work outside all regions"),
            each.wait_ms,
            "",
            "",
        )
        for each in activity.waited_for
    ]
    kernels = [
        (
            kernel_name(each.name),
            each.kernel_ms,
            f"{significant(each.launches)} ×",
            printable(each.name),
        )
        for each in activity.top_kernels
    ]
    mode = "auto" if activity.estimated else "exact"
    return {
        "calls": activity.calls,
        "mode": mode,
        "On the GPU": bars(
            ("kernels", activity.kernel_ms or 0, f"{significant(activity.launches or 0)} ×", ""),
            ("graphs", activity.unseen_graph_ms, f"{significant(activity.unseen_graphs)} ×", ""),
            *copies,
            ("memsets", activity.memset_ms, "", ""),
        ),
        "On the host": bars(
            ("launching", activity.launching_ms, f"{significant(activity.launch_calls)} ×", ""),
            (f"… for mode {mode}", activity.overhead_ms, "estimated", ""),
            ("waiting", activity.wait_ms, "", ""),
            *waits,
            ("allocating", activity.allocation_ms, "", ""),
            ("loading kernels", activity.loading_ms, "", ""),
        ),
        "Top kernels": bars(*kernels),
    }


def _lines(report: Report, lines: Sequence[LineStats]) -> list[list[str]]:
    return [
        [
            *report.place_and_text(line),
            line.kind.replace("_", " "),
            f"{line.count:,}",
            *map(time_cell, (line.host_ms, line.wait_ms)),
            *map(size_cell, (line.copied_bytes, line.unchanged_bytes)),
        ]
        for line in lines
    ]


def _slow_calls(report: Report, region: RegionStats) -> list[list[Any]]:
    """Those that stand out: each with its number, its start in ms, its host time and its cause."""
    return [
        [call.number, round(call.at_ms, 3), round(call.host_ms * 1e6), cause_in_words(call)]
        for call, *_, is_stall in report.analysis.slowest(report.data(region))
        if is_stall or call.cause or call.child
    ]


def _region(report: Report, region: RegionStats, span_ns: tuple[int, int]) -> dict[str, Any]:
    data, clocks = report.data(region), {}
    seen, defined = report.analysis.later_activity(data), report.definition(region.path, region.key)
    for series, name in enumerate(CLOCKS):
        if (figures := getattr(region, name)) is None:
            continue
        count, *times_ms = vars(figures).values()
        clock: dict[str, Any] = {"count": count, "figures": [round(ms * 1e6) for ms in times_ms]}
        if series in (Series.HOST, Series.DEVICE):
            clock["curve"] = _curve(data.histograms[series])
        if series in data.timelines:
            clock["windows"] = _windows(data.timelines[series], data.histograms[series], span_ns)
        clocks[name] = clock
    return {
        "path": printable(full_name(region.path, region.key)),
        "calls": region.calls,
        "share": region.run_share,
        "self": None if region.self_ms is None else region.self_ms * 1e6,
        "busy": region.busy_share,
        "busyMark": report.busy_mark(region),
        "activity": seen and _breakdown(seen),
        "stake": region.at_stake_ms * 1e6,
        "verdict": region.verdict,
        "diverges": region.diverges,
        "flagged": report.is_flagged(region),
        "reason": region.reason,
        "advice": region.advice,
        "facts": _facts(region) + ([f"defined at {defined}"] if defined else []),
        "lines": _lines(report, region.lines),
        "slow": _slow_calls(report, region),
        "clocks": clocks,
        "ranks": sorted((rank, round(ns)) for rank, ns in mean_calls_ns(data).items()),
        "median": region.ranks and region.ranks.median_ms * 1e6,
        "stragglers": region.ranks.stragglers if region.ranks else (),
    }


def _processes(report: Report) -> list[list[str]]:
    return [
        [
            "-" if process["rank"] is None else str(process["rank"]),
            printable(process["hostname"]),
            str(process["pid"]),
            duration(process["wall_ms"] * 1e6),
            printable(shlex.join(map(str, process["command"]))),
        ]
        for process in report.run.processes[:_MOST_PROCESSES]
    ]


def page_data(report: Report) -> dict[str, Any]:
    processes = report.run.processes
    span_ns = span_of_run_ns(processes)
    numbers: dict[tuple[Any, ...], int] = {}
    for number, region in enumerate(report.regions):
        numbers[region.path, region.key] = number
        numbers.setdefault((region.path,), number)  # a finding may be of all keys
    regions = [_region(report, region, span_ns) for region in report.regions]
    for shown, place in zip(regions, report.places, strict=True):
        shown.update(place._asdict())
    findings = [
        {
            "region": numbers.get((each.path, each.key), numbers.get((each.path,))),
            "path": printable(finding_subject(each)),
            "kind": each.kind,
            "worth": finding_worth(each),
            "places": finding_places(report, each),
            "reason": printable(each.reason),
            "advice": printable(each.advice),
        }
        for each in report.findings
    ]
    return {
        "regions": regions,
        "opening": printable(opening(report) or ""),
        "findings": findings,
        "lines": [] if report.view.selects else _lines(report, line_stats(report.analysis.lines)),
        "noFindings": leading_findings(report)[1] or "None: no GPU work was timed here.",
        "shares": _SHARES.tolist(),
        "runMs": (span_ns[1] - span_ns[0]) // 10**6,
        "wall": report.analysis.wall_ms * 1e6,
        "outside": None if report.view.selects else report.analysis.outside_ms * 1e6,
        "ratio": report.analysis.ratio,
        "remarks": [printable(each) for each in (*remarks_on(report), *report.remarks)],
        "provenance": [printable(each) for each in provenance(processes)[1:]] if processes else [],
        "processes": _processes(report),
        "processCount": len(processes),
    }
