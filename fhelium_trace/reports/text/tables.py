"""The tables after the regions': rates, activity, slow calls and ranks."""

from collections.abc import Sequence

from ...analysis.findings.slow_calls import cause_in_words
from ...analysis.ranks import is_collective, mean_calls_ns
from ...analysis.siblings import short_path
from ...analysis.stats import Activity, RankSpread, RegionStats
from ...analysis.units import duration, duration_ms, listed, significant, size_cell, time_cell
from ...analysis.words import full_name, kernel_name
from ...data.activity import merge_activity
from ...data.layout import Series
from ..columns import RANK_COLUMNS, RATE_COLUMNS
from ..outline import Entry
from ..view import Report
from .line_table import line_table
from .percentiles import percentile_tables
from .region_table import region_table
from .rows import Row, Table

_MOST_SPREADS, _MOST_RATES, _MOST_SLOW_CALLS = 10, 20, 8
_KERNEL_WIDTH = 26


def _name(region: RegionStats) -> str:
    return full_name(short_path(region.path), region.key)


def _first_rows(table: Table, most: int | None) -> Table:
    """With a last row that counts the others."""
    if most is None or len(table.rows) <= most + bool(most):
        return table
    words = f"({most:,} of {len(table.rows):,} shown)"
    rest = Row(words, [""] * len(table.heading.figures), is_aside=True)
    return table._replace(rows=[*table.rows[:most], rest] if most else [])


def _activity_row(name: str, activity: Activity) -> Row:
    times = activity.kernel_ms, activity.copy_ms, activity.blocked_ms
    (kernels, copies, blocked), copied = map(time_cell, times), size_cell(activity.copied_bytes)
    top = kernel_name(activity.top_kernels[0].name, _KERNEL_WIDTH) if activity.top_kernels else ""
    launches = "-" if activity.launches is None else significant(activity.launches)
    if activity.unseen_graphs:
        top = f"(graphs: {duration_ms(activity.unseen_graph_ms)})"
    return Row(name, [launches, kernels, copies, copied, blocked], top)


def _activity_table(report: Report, *, narrow: bool) -> Table:
    """A region is indented under its parent if that has a row, and else has its whole name."""
    figures = ["launches", "kernels", "copies", "copied", "blocked"]
    rows, depths = [Row("mean later call", figures, "top kernel")], dict[Entry | None, int]()
    for entry in report.outline:
        merged = merge_activity(x.data.activity for x in entry.group.members)
        if (seen := report.analysis.later_activity(merged)) and (seen.busy_ms or seen.blocked_ms):
            depth = depths[entry] = depths.get(entry.parent, -1) + 1
            name = entry.name if depth else entry.subject
            rows.append(_activity_row(name, seen)._replace(depth=depth))
    run = report.analysis.activity
    has_rows = bool(rows[1:]) or report.view.full
    if run and run.outside.busy_ms and has_rows and not report.view.selects:
        rows.append(_activity_row("(outside, in all)", run.outside)._replace(is_aside=True))
    heading, *rows = (row._replace(remark="") if narrow else row for row in rows)
    return Table(heading, rows)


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
        times = (duration_ms(ms) for ms in (call.at_ms, call.host_ms))
        cause = cause_in_words(call) + ("" if call.rank is None else f", on rank {call.rank}")
        rows.append(Row(_name(region), [f"{call.number:,}", *times], cause))
    return Table(Row("slow call of", ["number", "at", "host"], "cause"), rows)


def _rate_cell(region: RegionStats, name: str, over: str) -> str:
    rate = getattr(getattr(region, name), over, None)
    return "-" if rate is None else significant(rate)


def _rate_table(report: Report) -> Table:
    """The greatest time first. With no GPU, the region table has room for the rates."""
    regions = sorted(
        report.rated if report.has_gpu and report.has_many_rates else [],
        key=lambda each: -max(map(report.data(each).total_ns, (Series.HOST, Series.DEVICE))),
    )
    columns = {
        f"{over} {rate.label}": cells
        for rate in RATE_COLUMNS
        for over in ("delivered", "device")
        if set(cells := [_rate_cell(region, rate.key, over) for region in regions]) - {"-"}
    }
    rows = [
        Row(report.short_name(each), cells, "cold start" if "cold-start" in each.notes else "")
        for each, *cells in zip(regions, *columns.values(), strict=True)
    ]
    return Table(Row("rate of all calls", list(columns)), rows)


def _ranks_in_words(report: Report, region: RegionStats, ranks: RankSpread) -> str:
    if is_collective(region.path[-1]):
        means = mean_calls_ns(report.data(region))
        return f"rank {min(sorted(means), key=means.__getitem__)} waits least"
    slow = [str(rank) for rank in ranks.stragglers or [ranks.slowest]]
    return f"rank{'s' if len(slow) > 1 else ''} {listed(slow, 3)}"


def _spread_table(report: Report) -> Table:
    rows = [
        Row(
            _name(each), [x.text(ranks) for x in RANK_COLUMNS], _ranks_in_words(report, each, ranks)
        )
        for each, ranks in report.spreads
    ]
    return Table(Row("mean call across ranks", [x.label for x in RANK_COLUMNS], "slowest"), rows)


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
            rows.append(Row(f"rank {rank}", cells, "straggler" if is_late else "", 1, is_late))
    return Table(Row("by rank", ["calls", "total", "mean call", "of median"]), rows)


class SideTables:
    """The tables after the regions', which can be had at any length."""

    def __init__(self, report: Report, *, narrow: bool = False) -> None:
        view = report.view
        ranks = _each_rank_table(report) if view.by_rank else _spread_table(report)
        has_own_rates = any(each.path not in report.hooked for each in report.rated)
        # Each with its usual length, and whether it has what no finding or other table has.
        self._tables: Sequence[tuple[Table, int | None, bool]] = [
            (_rate_table(report), None if view.full else _MOST_RATES, has_own_rates),
            (_activity_table(report, narrow=narrow), None, False),
            (_slow_call_table(report), None, True),
            (ranks, None if view.full or view.by_rank else _MOST_SPREADS, True),
            *((each, None, False) for each in percentile_tables(report)),
        ]

    def cut_to(self, side_rows: int | None = None, vital_rows: int | None = None) -> list[Table]:
        tables = []
        for table, usual, is_vital in self._tables:
            most = vital_rows if is_vital else side_rows
            tables.append(_first_rows(table, usual if most is None else most))
        return [each for each in tables if each.rows]


def all_tables(report: Report, *, narrow: bool = False) -> list[Table]:
    regions = [region_table(report, report.outline)] if report.regions else []
    lines = [table] if (table := line_table(report)).rows else []
    return [*lines, *regions, *SideTables(report, narrow=narrow).cut_to()]
