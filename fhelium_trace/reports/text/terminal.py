"""The report as text: where the time went, the findings, the tables, and remarks."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from ...analysis.units import counted
from ..header import provenance
from ..outline import Entry
from ..remarks import remarks_on, table_remarks, unlike_siblings
from ..summary import finding_places, finding_title, leading_findings, opening
from ..view import Report
from .abridging import EXTENTS, Extent, by_importance, matters
from .layout import Screen
from .line_table import line_table
from .region_table import region_table
from .tables import SideTables, all_tables


def _top(report: Report, screen: Screen) -> list[list[Text]]:
    if report.emptiness:
        return [screen.paragraph("", f"fhelium_trace: {report.emptiness}")]
    title, *facts = provenance(report.run, screen.width)
    header = screen.paragraph("", "", title) + screen.paragraphs("  ", facts)
    return [header, screen.paragraphs("", opening(report))]


def _findings(report: Report, screen: Screen, extent: Extent) -> Iterator[Text]:
    findings, sentence = leading_findings(report, extent.titled)
    for number, finding in enumerate(findings, 1):
        is_explained = extent.explained is None or number <= extent.explained
        body = f" {finding.reason} {finding.advice}" if is_explained else ""
        yield from screen.paragraph(f"{number}. ", body, finding_title(finding))
        # Not wrapped: a path is for copying.
        for place, text in finding_places(report, finding) if is_explained else ():
            yield Text(screen.writable(f"{' ' * len(f'{number}. ')}{place}  {text}".rstrip()))
    if sentence:
        yield from screen.paragraph("", sentence)


def _remarks(report: Report, screen: Screen, remarks: Iterable[str]) -> Iterator[Text]:
    yield from screen.paragraphs("- ", remarks)
    for remark in report.remarks:
        if os.sep in remark:
            yield Text(f"- {screen.writable(remark)}")  # not wrapped: it has a path to copy
        else:
            yield from screen.paragraph("- ", remark)


def _command(report: Report, screen: Screen) -> list[Text]:
    command = screen.writable(shlex.join(["fhelium-trace", "report", *report.arguments]))
    return [Text(command, "dim")] if report.arguments and not report.emptiness else []


def _some_rows(report: Report, screen: Screen, kept: set[Entry]) -> list[list[Text]]:
    """The table of those entries, and an ending that says how to see the rest."""
    entries = [entry for entry in report.outline if entry in kept]
    hidden = len(report.outline) - len(entries)
    text = f"Shortened, with {counted(hidden, 'row')} left out." if hidden else "Shortened."
    if not report.arguments:
        text += " No file was saved; report(full=True) shows the rest."
    elif any(entry.siblings > 1 for entry in report.outline):
        text += " For the rest (--full also unfolds):"
    else:
        text += " For the rest:"
    ending = screen.paragraph("", text) + _command(report, screen)
    return [list(screen.table(region_table(report, entries))), ending]


def _height(sections: Sequence[Sequence[Text]]) -> int:
    return sum(len(each) + 1 for each in sections if each) - 1


def _abridged(report: Report, screen: Screen, sides: SideTables, room: int) -> list[list[Text]]:
    """A report that leaves out what matters least. It has the least extent if none fits."""
    remarks = [*unlike_siblings(report), *remarks_on(report, notes=False)]
    for extent in EXTENTS:
        important = by_importance(report, extent.titled)
        findings = list(_findings(report, screen, extent))
        most = extent.vital_rows if report.analysis.profiler.has_samples else extent.side_rows
        lines = list(screen.table(heavy)) if (heavy := line_table(report, most)).rows else []
        after = [list(screen.table(x)) for x in sides.cut_to(extent.side_rows, extent.vital_rows)]
        after.append(list(_remarks(report, screen, remarks)))
        table, ending = _some_rows(report, screen, set(important[: extent.least_rows]))
        if _height([findings, lines, table, *after, ending]) <= room:
            break
    for count, entry in enumerate(important[extent.least_rows :], extent.least_rows + 1):
        longer = matters(report, entry) and _some_rows(report, screen, set(important[:count]))
        if not longer or _height([findings, lines, *after, *longer]) > room:
            break
        table, ending = longer
    return [findings, lines, table, *after, ending]


def render(report: Report, screen: Screen | None = None, most_lines: int | None = None) -> str:
    screen = screen or Screen()
    top = _top(report, screen)
    tables = [] if report.emptiness else all_tables(report, narrow=screen.is_narrow)
    body = [
        list(_findings(report, screen, Extent() if most_lines is None else EXTENTS[0])),
        *(list(screen.table(each)) for each in tables),
        list(_remarks(report, screen, table_remarks(report))),
        _command(report, screen),
    ]
    if most_lines is not None and report.regions and _height([*top, *body]) > most_lines:
        sides = SideTables(report, narrow=screen.is_narrow)
        body = _abridged(report, screen, sides, most_lines - _height(top) - 1)
    return screen.text([*top, *body])
