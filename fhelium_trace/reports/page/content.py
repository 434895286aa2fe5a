"""What the page's scripts are given. Times are nanoseconds, unless a name says otherwise."""

import shlex
from collections.abc import Iterable
from typing import Any

from ...analysis.lines import line_stats
from ...analysis.overflow import unless_overflowed
from ...analysis.stats import Finding
from ...analysis.units import duration_ms
from ...analysis.words import printable
from ...data.run_times import elapsed_ms, span_of_run_ns
from ..columns import CLOCK_LABELS, LINE_COLUMNS, RANK_COLUMNS, Column
from ..header import caveats, provenance
from ..outline import Outliner
from ..remarks import remarks_on
from ..summary import (
    finding_label,
    finding_places,
    finding_subject,
    finding_worth,
    if_no_gain,
    leading_findings,
    line_to_change,
    opening,
    short_place,
)
from ..view import Report
from .profile import PageProfile
from .rows import COLUMNS, SHARES, line_cells, row_data
from .steps import StepsContent
from .terms import TERMS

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


def _notices(report: Report) -> list[str]:
    """What the reader must know before any figure: what is missing, and how the run was read."""
    gaps = caveats(report.run) if report.run.processes else []
    sentences = (f"{each[0].upper()}{each[1:]}." for each in gaps)
    return [printable(each) for each in (*sentences, *report.remarks)]


def _split(report: Report) -> list[tuple[str, float]]:
    """The parts of the main thread's time."""
    if (split := report.analysis.time_split) is None:
        return []
    steady = {"the host alone": split.host_ms, "both": split.both_ms, "the GPU alone": split.gpu_ms}
    if report.analysis.gpu_use is None:
        steady = {"steady work": sum(steady.values())}
    parts = {"set-up": split.setup_ms, **steady, "not sampled": split.unsampled_ms}
    return [(name, ms * 1e6) for name, ms in parts.items() if ms > 0]


def _finding(
    report: Report, finding: Finding, region: int | None, profile: PageProfile
) -> dict[str, Any]:
    """Each place has its text and, if the profile has that line, its number and thread there."""
    line = line_to_change(finding)
    lines = {report.place_and_text(x)[0]: x for x in reversed(finding.lines)}
    return {
        "region": region,
        "line": line and printable(short_place(line)),
        "path": printable(finding_subject(finding)) if finding.path or not line else None,
        "isInside": line and line.thread == "main",
        "kind": finding_label(finding),
        "cause": finding.cause,
        "worth": finding_worth(finding),
        "places": [
            [place, text, *([profile.line_of(x), x.thread] if (x := lines.get(place)) else [])]
            for place, text in finding_places(report, finding)
        ],
        "reason": printable(finding.reason),
        "advice": printable(finding.advice),
    }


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
    profile, steps = PageProfile(report), StepsContent(report)
    findings = [
        _finding(report, x, numbers.get((x.path, x.key), numbers.get((x.path,))), profile)
        | {"step": steps.place_of(x)}
        for x in report.findings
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
        "terms": TERMS,
        "notices": _notices(report),
        "split": _split(report),
        "opening": [printable(each) for each in opening(report)],
        "findings": findings,
        "noGain": " ".join(if_no_gain(report)),
        "profile": profile.data(),
        "steps": steps.data(),
        "lines": line_cells(report, line_stats(report.lines)),
        "noFindings": leading_findings(report)[1] or "None: no GPU work was timed here.",
        "noMatch": f"No region matches{unless_overflowed(report.analysis.tree)}.",
        "shares": SHARES.tolist(),
        "runMs": max(1, (span_ns[1] - span_ns[0]) / 1e6),
        "wall": report.analysis.wall_ms * 1e6,
        "outside": report.outside_share,
        "ratio": report.analysis.ratio,
        "remarks": [printable(each) for each in remarks_on(report, notes=True)],
        "provenance": [printable(each) for each in provenance(report.run)[1:]] if processes else [],
        "processes": _processes(report),
        "processCount": len(processes),
    }
