"""The report's main table: a row for each entry of the outline."""

from collections.abc import Sequence

from ...analysis.groups import Group
from ...data.layout import Series
from ...runtime import thresholds
from ..columns import CLOCK_LABELS, RATE_COLUMNS, REGION_COLUMNS
from ..outline import Entry
from ..view import Report
from .rows import Row, Table

_SHARES = ("share", "self")


def _tails(groups: Sequence[Group]) -> tuple[str, list[str]]:
    """The heading and the cells. With few calls, the 99th percentile is just the maximum."""
    hosts = [group.histograms.get(Series.HOST) for group in groups]
    keys = [("max" if x.count < thresholds.TAIL_CALLS else "p99") if x else "" for x in hosts]
    cells = [REGION_COLUMNS[key or "p99"].text(x) for key, x in zip(keys, groups, strict=True)]
    if {"max", "p99"} <= set(keys):
        marked = [x + ("*" if key == "max" else " ") for key, x in zip(keys, cells, strict=True)]
        return "host p99/max*", marked
    return REGION_COLUMNS["max" if "max" in keys else "p99"].label, cells


def _columns(report: Report, entries: Sequence[Entry]) -> dict[str, list[str]]:
    """The cells under each heading."""
    groups, keys = [each.group for each in entries], ["calls", *_SHARES, "host", "p99"]
    if report.has_gpu:
        keys += "device", "busy"
    elif report.has_many_rates:
        keys += (x.key for x in RATE_COLUMNS if any(x.value(each) is not None for each in groups))
    columns = {}
    for key in [*keys, "stake"] if report.view.sort == "stake" else keys:
        column = REGION_COLUMNS[key]
        label, cells = _tails(groups) if key == "p99" else (column.label, map(column.text, groups))
        if key == "device":
            cells = ["idle" if x.leaves_gpu_idle else y for x, y in zip(groups, cells, strict=True)]
        columns[CLOCK_LABELS[key] if key == "device" else label] = [
            f"({cell})" if key in _SHARES and entry.repeats_time and cell != "-" else cell
            for entry, cell in zip(entries, cells, strict=True)
        ]
    return columns


def region_table(report: Report, entries: Sequence[Entry]) -> Table:
    columns = _columns(report, entries)
    # Where the verdicts say nothing, the rates can have their room.
    is_all_host = all(each.group.verdict == "host-only" for each in entries)
    has_verdicts = report.has_gpu or not (report.has_many_rates and is_all_host)
    rows = [
        Row(x.name, cells, x.group.verdict if has_verdicts else "", x.depth, x.group.diverges)
        for x, *cells in zip(entries, *columns.values(), strict=True)
    ]
    if report.outside_share:
        cells = [report.outside_share if heading in _SHARES else "" for heading in columns]
        rows.append(Row("(outside all regions)", cells, is_aside=True))
    heading = Row("region", list(columns), "verdict" if has_verdicts else "")
    return Table(heading, rows, None if report.view.sort == "self" else "self")
