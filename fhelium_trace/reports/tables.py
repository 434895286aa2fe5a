"""The report's tables as cells of text, for the terminal, Markdown and notebooks."""

from collections.abc import Sequence
from typing import NamedTuple

from ..analysis.ranks import mean_calls_ns
from ..analysis.slow_calls import cause_in_words
from ..analysis.stats import Activity, Distribution, RegionStats
from ..analysis.units import duration, percent, significant, size_cell, time_cell
from ..analysis.words import full_name, kernel_name, printable
from ..runtime.sources import Source, shown_place
from .view import Report

_MOST_SPREADS, _MOST_LINES, _MOST_SLOW_CALLS = 10, 8, 8
_LEAST_LINE_SHARE = 0.01  # of all lines' time
_KERNEL_WIDTH = 26


class Row(NamedTuple):
    name: str
    figures: Sequence[str]
    remark: str = ""  # the last column, which is words
    depth: int = 0
    is_flagged: bool = False
    is_aside: bool = False


class Table(NamedTuple):
    heading: Row
    rows: Sequence[Row]


def _median(clock: Distribution | None) -> str:
    return "-" if clock is None else duration(clock.p50_ms * 1e6)


def _share(ms: float | None, wall_ms: float) -> str:
    return "-" if ms is None or not wall_ms else percent(ms / wall_ms)


def _name(region: RegionStats) -> str:
    return printable(full_name(region.path, region.key))


def _extra(region: RegionStats, sort: str | None) -> dict[str, str]:
    """The figure that the rows are sorted by, if the table does not have it anyway."""
    if sort == "p99":
        return {"host p99": "-" if region.host is None else duration(region.host.p99_ms * 1e6)}
    return {"at stake": duration(region.at_stake_ms * 1e6)} if sort == "stake" else {}


def region_table(report: Report) -> Table:
    wall_ms, sort = report.analysis.wall_ms, report.view.sort
    rows, figures = [], dict[str, str]()
    for region, (name, _, depth) in zip(report.regions, report.places, strict=True):
        figures = {
            "calls": f"{region.calls:,}" + "+" * ("partial" in region.notes),
            "share": "-" if region.run_share is None else percent(region.run_share),
            "self": _share(region.self_ms, wall_ms),
            "host p50": _median(region.host),
            "device span": _median(region.device),
            "GPU busy": "-"
            if region.busy_share is None
            else f"{report.busy_mark(region)}{region.busy_share:.0%}",
            **_extra(region, sort),
        }
        verdict = region.verdict + (" !" if region.diverges else "")
        rows.append(Row(name, [*figures.values()], verdict, depth, region.diverges))
    if not report.view.selects:
        outside = _share(report.analysis.outside_ms, wall_ms)
        cells = [outside if heading in ("share", "self") else "" for heading in figures]
        rows.append(Row("(outside all regions)", cells, is_aside=True))
    return Table(Row("region", list(figures), "verdict"), rows)


def _activity_row(row: Row, activity: Activity) -> Row:
    times = activity.kernel_ms, activity.copy_ms, activity.blocked_ms
    (kernels, copies, blocked), copied = map(time_cell, times), size_cell(activity.copied_bytes)
    top = kernel_name(activity.top_kernels[0].name, _KERNEL_WIDTH) if activity.top_kernels else ""
    launches = "-" if activity.launches is None else significant(activity.launches)
    if activity.unseen_graphs:
        top = f"(graphs: {duration(activity.unseen_graph_ms * 1e6)})"
    return row._replace(figures=[launches, kernels, copies, copied, blocked], remark=top)


def _activity_table(report: Report, *, narrow: bool) -> Table:
    """A region is indented under its parent if that has a row, and else has its whole name."""
    rows, depths = [], dict[int | None, int]()
    for index, (region, place) in enumerate(zip(report.regions, report.places, strict=True)):
        seen = report.analysis.later_activity(report.data(region))
        if seen and (seen.busy_ms or seen.blocked_ms):
            depth = depths[index] = depths.get(place.parent, -1) + 1
            rows.append(
                _activity_row(Row(place.name if depth else _name(region), [], "", depth), seen)
            )
    run = report.analysis.activity
    if run and run.outside.busy_ms and not report.view.selects:
        rows.append(_activity_row(Row("(outside, in all)", [], is_aside=True), run.outside))
    heading = Row(
        "mean later call", ["launches", "kernels", "copies", "copied", "blocked"], "top kernel"
    )
    heading, *rows = (row._replace(remark="") if narrow else row for row in (heading, *rows))
    return Table(heading, rows)


def _line_table(report: Report) -> Table:
    lines = [] if report.view.selects else report.analysis.lines
    least_ns, rows = _LEAST_LINE_SHARE * sum(line.host for line in lines), []
    for line in (each.stats for each in lines[:_MOST_LINES] if each.host >= least_ns):
        times, copied = map(time_cell, (line.host_ms, line.wait_ms)), size_cell(line.copied_bytes)
        place = printable(shown_place(Source(line.file, line.line))).rpartition("/")[2]
        rows.append(Row(place, [f"{line.count:,}", *times, copied], line.kind.replace("_", " ")))
    return Table(Row("line, in all", ["calls", "host", "for kernels", "copied"], "kind"), rows)


def _slow_call_table(report: Report) -> Table:
    """The calls behind the findings `stalls`."""
    stalled = {(each.path, each.key) for each in report.findings if each.kind == "stalls"}
    calls = [
        (region, each.call)
        for region in report.regions
        if (region.path, region.key) in stalled
        for each in report.analysis.slowest(report.data(region))
        if each.is_stall
    ]
    rows = []
    for region, call in sorted(calls, key=lambda each: -each[1].host_ms)[:_MOST_SLOW_CALLS]:
        times = (duration(ms * 1e6) for ms in (call.at_ms, call.host_ms))
        rows.append(Row(_name(region), [f"{call.number:,}", *times], cause_in_words(call)))
    return Table(Row("slow call of", ["number", "at", "host"], "cause"), rows)


def _spread_table(report: Report) -> Table:
    """The regions whose ranks differ most."""
    spreads = [(region, region.ranks) for region in report.regions if region.ranks is not None]
    spreads.sort(key=lambda each: (each[1].min_ms - each[1].max_ms) * each[0].calls)
    rows = []
    for region, ranks in spreads[:_MOST_SPREADS]:
        times = (duration(ms * 1e6) for ms in (ranks.min_ms, ranks.median_ms, ranks.max_ms))
        rows.append(Row(_name(region), [f"{ranks.count:,}", *times], f"rank {ranks.slowest}"))
    return Table(Row("mean call across ranks", ["ranks", "min", "median", "max"], "slowest"), rows)


def _each_rank_table(report: Report) -> Table:
    rows = []
    for region in report.regions:
        data, spread = report.data(region), region.ranks
        if means := mean_calls_ns(data):
            rows.append(Row(_name(region), [""] * 4))
        for rank, mean_ns in sorted(means.items()):
            calls, total_ns = data.by_rank[rank][:2]
            is_late = spread is not None and rank in spread.stragglers
            usual_ns = spread.median_ms * 1e6 if spread else 0
            ratio = f"{mean_ns / usual_ns:.2f}x" if usual_ns else "-"
            cells = [f"{calls:,.0f}", duration(total_ns), duration(mean_ns), ratio]
            rows.append(Row(f"rank {rank}", cells, "straggler" * is_late, 1, is_late))
    return Table(Row("by rank", ["calls", "total", "mean call", "of median"]), rows)


def all_tables(report: Report, *, narrow: bool = False) -> list[Table]:
    ranks = _each_rank_table(report) if report.view.by_rank else _spread_table(report)
    others = _activity_table(report, narrow=narrow), _line_table(report), _slow_call_table(report)
    return [region_table(report), *(each for each in (*others, ranks) if each.rows)]
