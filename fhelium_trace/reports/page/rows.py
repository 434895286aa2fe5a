"""What the page's scripts are given for each row of the table of regions. Times are nanoseconds,
unless a name says otherwise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...analysis.activity import Seen, summed
from ...analysis.findings.slow_calls import SlowOnDevice, cause_in_words
from ...analysis.groups import Group
from ...analysis.ranks import mean_calls_ns
from ...analysis.stats import CLOCKS, Activity, LineStats, RegionStats, SlowCall, summarise
from ...analysis.units import duration_ms, significant, size
from ...analysis.verdicts.notes import MEANINGS
from ...analysis.words import full_name, kernel_names, printable
from ...data.histogram import Histogram
from ...data.layout import Series
from ...data.model import RegionData
from ...data.timeline import Timeline, merge_timelines
from ..columns import LINE_COLUMNS, REGION_COLUMNS
from ..outline import Entry
from ..remarks import delivered_rates
from ..view import Report, searchable

# The percentile curve's points: even steps up to the median, then halvings of what is left.
SHARES = np.concatenate([np.arange(5) / 10, 1 - 0.5 ** np.arange(1, 31, 0.5)])
_MOST_SLOW_CALLS = 8
COLUMNS = list(REGION_COLUMNS.values())[: list(REGION_COLUMNS).index("stake") + 1]


def _curve(histogram: Histogram) -> list[int]:
    """Up to the share at which only the greatest value is left."""
    count = histogram.count
    ranks = np.ceil(SHARES[1 : SHARES.searchsorted(1 - 1 / count) + 1] * count)
    return [histogram.min_ns, *histogram.at_ranks_ns(ranks)]


def _windows(timeline: Timeline, histogram: Histogram, span_ns: tuple[int, int]) -> Any:
    """Rows of starts and ends in ms, calls, means, medians and 99th percentiles."""
    times, calls = (timeline.spans_within_ns(*span_ns) - span_ns[0]) // 10**6, timeline.calls
    values = np.array([timeline.totals_ns / calls, *timeline.percentiles_ns(0.5, 0.99)])
    values = np.maximum(histogram.min_ns, np.minimum(min(histogram.max_ns, 2**62), values))
    return np.concatenate([times, calls[None], values + 0.5]).astype(np.int64).tolist()


def _facts(region: RegionStats) -> list[str]:
    facts = [f"{note}: {MEANINGS[note]}" for note in region.notes]
    if region.first_call_ms is not None:
        facts.append(f"first call: {duration_ms(region.first_call_ms)}")
    counts = {
        REGION_COLUMNS["errors"].label: region.errors,
        "warm-up": region.warmup_calls,
        REGION_COLUMNS["open_calls"].label: region.open_calls,
        **{f"no device time ({reason})": count for reason, count in region.untimed.items()},
    }
    facts += [f"{name}: {count:,}" for name, count in counts.items() if count > 0]
    return facts + [f"{unit} delivered: {figure}" for unit, figure in delivered_rates(region)]


def _bar(name: str, ms: float | None, remark: str = "", full_name: str = "") -> list[Any]:
    return [name, round(ms * 1e6), remark, full_name] if ms and ms >= 1e-6 else []


def _kernel_bars(seen: Activity, sums: Seen) -> list[list[Any]]:
    """They add up to the time of all kernels that were seen."""
    top, names = seen.top_kernels, kernel_names(each.name for each in seen.top_kernels)
    bars = [
        _bar(names[x.name], x.kernel_ms, f"{significant(x.launches)} ×", printable(x.name))
        for x in top
    ]
    rest_ms = sums.kernel / seen.calls / 1e6 - sum(each.kernel_ms for each in top)
    rest = sums.launches / seen.calls - sum(each.launches for each in top)
    count = f"{significant(rest)} ×" if rest * seen.calls >= 0.5 else ""
    return [*bars, _bar("other kernels", rest_ms, count)] if top else []


def _breakdown(seen: Activity, sums: Seen) -> dict[str, Any]:
    """Groups of bars. `sums` are of the same calls as the means in `seen`."""
    mode = "auto" if seen.estimated else "exact"
    launches = sums.launches / seen.calls
    own_ms = (sums.host - sums.launching - sums.blocked) / seen.calls / 1e6
    gpu = [
        _bar("kernels", sums.kernel / seen.calls / 1e6, f"{significant(launches)} ×"),
        _bar("graphs", seen.unseen_graph_ms, f"{significant(seen.unseen_graphs)} ×"),
    ]
    for copy in seen.copies:
        route = ", ".join(filter(None, (copy.direction.replace("_", " "), copy.memory)))
        amount = f"{significant(copy.copies)} × {size(copy.copied_bytes / copy.copies)}"
        gpu.append(_bar(f"copies {route}", copy.copy_ms, amount))
    waits = ((printable(full_name(x.path, x.key)), x.wait_ms) for x in seen.waited_for)
    groups = {
        "On the GPU": [*gpu, _bar("memsets", seen.memset_ms)],
        "On the host": [
            _bar("launching", seen.launching_ms, f"{significant(seen.launch_calls)} ×"),
            _bar(f"… for mode {mode}", seen.overhead_ms, "estimated"),
            _bar("waiting", seen.wait_ms),
            *(_bar(f"… for {name or 'work outside all regions'}", ms) for name, ms in waits),
            _bar("allocating", seen.allocation_ms),
            _bar("loading kernels", seen.loading_ms),
            _bar("all else", own_ms),
        ],
        "Kernels": _kernel_bars(seen, sums),
    }
    return {"calls": seen.calls, "mode": mode} | {x: [*filter(None, groups[x])] for x in groups}


def line_cells(report: Report, lines: Sequence[LineStats]) -> list[list[str]]:
    return [
        [
            *report.place_and_text(line),
            line.kind.replace("_", " "),
            *(column.text(line) for column in LINE_COLUMNS),
        ]
        for line in lines
    ]


def _slow_calls(report: Report, region: RegionStats) -> list[dict[str, Any]]:
    """The calls that stand out on either clock. `clock` is the one on which each does."""
    data = report.data(region)
    on_host = {(each.process, each.ended_ns): each for each in report.analysis.slowest(data)}

    def times(call: SlowCall | SlowOnDevice) -> dict[str, Any]:
        device_ns = None if call.device_ms is None else round(call.device_ms * 1e6)
        own = {"atMs": round(call.at_ms, 3), "host": round(call.host_ms * 1e6), "device": device_ns}
        return own | {"rank": call.rank}

    calls = {
        identity: times(x.call)
        | {"number": x.call.number, "clock": "host", "isStall": x.is_stall}
        | {"cause": cause_in_words(x.call)}
        for identity, x in on_host.items()
        if x.is_stall or x.call.cause or x.call.child
    }
    for each in report.analysis.slow_on_device(data):
        known = on_host.get(identity := (each.process, each.ended_ns))
        is_stall = each.is_stall and not (known and known.call.number == 0)
        calls[identity] = (
            times(each)
            | {"number": known and known.call.number, "clock": "device"}
            | {"isStall": is_stall or bool(known and known.is_stall)}
            | {"cause": "its work on the GPU"}
        )
    return sorted(calls.values(), key=_slowest_first)


def _slowest_first(call: dict[str, Any]) -> int:
    return -int(call[call["clock"]])


def _clocks(data: RegionData, span_ns: tuple[int, int]) -> dict[str, Any]:
    clocks = {}
    for series, name in enumerate(CLOCKS):
        if (figures := summarise(data.histograms.get(series))) is None:
            continue
        count, *times_ms = vars(figures).values()
        clock: dict[str, Any] = {"count": count, "figures": [round(ms * 1e6) for ms in times_ms]}
        if series in (Series.HOST, Series.DEVICE):
            clock["curve"] = _curve(data.histograms[series])
        if series in data.timelines:
            clock["windows"] = _windows(data.timelines[series], data.histograms[series], span_ns)
        clocks[name] = clock
    return clocks


def _one_region(report: Report, region: RegionStats, span_ns: tuple[int, int]) -> dict[str, Any]:
    data = report.data(region)
    seen = report.analysis.later_activity(data.activity)
    sums = data.activity and summed(data.activity.without_first_calls().tables)
    return {
        "key": None if region.key is None else printable(region.key),
        "searched": searchable(full_name(region.path, region.key)),
        "activity": seen and sums and _breakdown(seen, sums),
        "verdict": region.verdict,
        "reason": f"{region.reason} {region.advice}",
        "facts": _facts(region),
        "lines": line_cells(report, region.lines),
        "slow": _slow_calls(report, region),
        "clocks": _clocks(data, span_ns),
        "ranks": sorted((rank, round(ns)) for rank, ns in mean_calls_ns(data).items()),
        "median": region.ranks and region.ranks.median_ms * 1e6,
        "stragglers": region.ranks.stragglers if region.ranks else (),
    }


def _all_keys(report: Report, group: Group, span_ns: tuple[int, int]) -> dict[str, Any]:
    keys, verdicts = group.regions, {each.verdict for each in group.regions}
    timelines = merge_timelines(each.data.timelines for each in group.members)
    data = RegionData(histograms=group.histograms, timelines=timelines)
    slow: list[dict[str, Any]] = [
        call | {"key": each.key and printable(each.key)}
        for each in keys
        for call in _slow_calls(report, each)
        if call["isStall"]
    ]
    return {
        "key": None,
        "keyCount": len(keys),
        "verdict": verdicts.pop() if len(verdicts) == 1 else "mixed",
        "reason": f"This row sums the {len(keys):,} keys below it. Each key is judged alone.",
        "facts": [],
        "lines": [],
        "slow": sorted(slow, key=_slowest_first)[:_MOST_SLOW_CALLS],
        "clocks": _clocks(data, span_ns),
        "ranks": [],
    }


def _without_device_times(row: dict[str, Any]) -> dict[str, Any]:
    """For a region that gave the GPU no work. As in the text, its device span reads `idle`."""
    cells = [
        (None, "idle") if column.key.startswith("device") else cell
        for column, cell in zip(COLUMNS, row["cells"], strict=True)
    ]
    clocks = {name: clock for name, clock in row["clocks"].items() if name.startswith("host")}
    slow = [call | {"device": None} for call in row["slow"] if call["clock"] == "host"]
    return row | {"cells": cells, "clocks": clocks, "slow": slow, "isIdle": True}


def row_data(report: Report, entry: Entry, span_ns: tuple[int, int]) -> dict[str, Any]:
    """A path with several keys has a row `all-keys`, and under that a row `key` for each."""
    group, (first, *others) = entry.group, entry.group.regions
    is_key = entry.parent is not None and entry.parent.group.regions[0].path == first.path
    row = {
        "kind": "all-keys" if others else "key" if is_key else "region",
        "path": [printable(name) for name in first.path],
        "cells": [column.cell(group) for column in COLUMNS],  # each a value and its text
        "diverges": group.diverges,
        "flagged": any(map(report.is_flagged, group.regions)),
        "defined": report.definition(first.path, first.key),
        **(_all_keys(report, group, span_ns) if others else _one_region(report, first, span_ns)),
    }
    return _without_device_times(row) if group.leaves_gpu_idle else row
