"""What the page's scripts are given. Times are nanoseconds, unless a name says otherwise."""

import shlex
from collections.abc import Iterable
from typing import Any

from ...analysis.lines import line_stats
from ...analysis.overflow import unless_overflowed
from ...analysis.units import duration_ms
from ...analysis.words import printable
from ...data.run_times import elapsed_ms, span_of_run_ns
from ..columns import CLOCK_LABELS, LINE_COLUMNS, RANK_COLUMNS, Column
from ..header import provenance
from ..outline import Outliner
from ..remarks import remarks_on
from ..summary import (
    finding_label,
    finding_places,
    finding_subject,
    finding_worth,
    if_no_gain,
    leading_findings,
    opening,
)
from ..text.line_table import line_table
from ..view import Report
from .rows import COLUMNS, SHARES, line_cells, row_data

_MOST_PROCESSES = 64


def _processes(report: Report) -> list[list[str]]:
    return [
        [
            "-" if process["rank"] is None else str(process["rank"]),
            printable(process["hostname"]),
            str(process["pid"]),
            duration_ms(elapsed_ms(process)),
            printable(shlex.join(map(str, process["command"]))),
        ]
        for process in report.run.processes[:_MOST_PROCESSES]
    ]


def _profile(report: Report) -> list[list[str]]:
    """The headings, and then the rows. With no samples, they would only repeat the CUDA calls."""
    heading, rows, *_ = line_table(report)
    shown = [heading, *rows] if report.analysis.profiler.has_samples else []
    return [
        ["\N{EM SPACE}" * x.depth + printable(x.name), *x.figures, printable(x.remark)]
        for x in shown
    ]


def _described(columns: Iterable[Column[Any]]) -> list[dict[str, str]]:
    return [{"id": each.key, "name": each.label, "meaning": each.meaning} for each in columns]


def page_data(report: Report) -> dict[str, Any]:
    processes = report.run.processes
    span_ns = span_of_run_ns(processes)
    shown = {(each.path, each.key) for each in report.regions}
    in_order = [each for each in report.analysis.regions if (each.path, each.key) in shown]
    rows = {row: at for at, row in enumerate(Outliner(in_order, report.analysis, {}).entries())}
    numbers: dict[tuple[Any, ...], int] = {}
    for row, number in rows.items():
        region = row.group.regions[0]
        numbers.setdefault((region.path,), number)  # a finding may be of all keys
        if len(row.group.regions) == 1:
            numbers[region.path, region.key] = number
    findings = [
        {
            "region": numbers.get((each.path, each.key), numbers.get((each.path,))),
            "path": printable(finding_subject(each)),
            "kind": finding_label(each),
            "worth": finding_worth(each),
            "places": finding_places(report, each),
            "reason": printable(each.reason),
            "advice": printable(each.advice),
        }
        for each in report.findings
    ]
    return {
        "regions": [
            row_data(report, x, span_ns) | {"parent": x.parent and rows[x.parent]} for x in rows
        ],
        "columns": _described(COLUMNS),
        "lineColumns": _described(LINE_COLUMNS),
        "rankColumns": _described(RANK_COLUMNS),
        "clockNames": CLOCK_LABELS,
        "spreads": [
            [numbers[region.path, region.key], *(each.text(ranks) for each in RANK_COLUMNS)]
            for region, ranks in report.spreads
        ],
        "sort": report.view.sort,
        "opening": printable(
            " ".join([*opening(report), *(if_no_gain(report) if findings else ())])
        ),
        "findings": findings,
        "profile": _profile(report),
        "lines": line_cells(report, line_stats(report.lines)),
        "noFindings": leading_findings(report)[1] or "None: no GPU work was timed here.",
        "noMatch": f"No region matches{unless_overflowed(report.analysis.tree)}.",
        "shares": SHARES.tolist(),
        "runMs": max(1, (span_ns[1] - span_ns[0]) / 1e6),
        "wall": report.analysis.wall_ms * 1e6,
        "outside": report.outside_share,
        "ratio": report.analysis.ratio,
        "remarks": [printable(each) for each in (*remarks_on(report, notes=True), *report.remarks)],
        "provenance": [printable(each) for each in provenance(report.run)[1:]] if processes else [],
        "processes": _processes(report),
        "processCount": len(processes),
    }
