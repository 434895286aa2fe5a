"""The report as text: findings first, then the tables and remarks."""

import shlex
from collections.abc import Iterator

from rich.text import Text

from .layout import Screen
from .remarks import finding_places, finding_title, leading_findings, opening, remarks_on
from .tables import all_tables
from .text import provenance
from .view import Report


def _heading(report: Report, screen: Screen) -> Iterator[Text]:
    if report.emptiness:
        yield from screen.paragraph("", f"fhelium_trace: {report.emptiness}")
        return
    title, *facts = provenance(report.run.processes, screen.width)
    yield from screen.paragraph("", "", title)
    for fact in facts:
        yield from screen.paragraph("  ", fact)


def _opening(report: Report, screen: Screen) -> Iterator[Text]:
    if report.regions and (text := opening(report)):
        yield from screen.paragraph("", text)


def _findings(report: Report, screen: Screen) -> Iterator[Text]:
    findings, sentence = leading_findings(report)
    for number, finding in enumerate(findings, 1):
        body = f" {finding.reason} {finding.advice}"
        yield from screen.paragraph(f"{number}. ", body, finding_title(finding))
        for place, text in finding_places(report, finding):  # not wrapped: a path is for copying
            yield Text(screen.writable(f"{' ' * len(f'{number}. ')}{place}  {text}".rstrip()))
    if sentence:
        yield from screen.paragraph("", sentence)


def _remarks(report: Report, screen: Screen) -> Iterator[Text]:
    for remark in remarks_on(report):
        yield from screen.paragraph("- ", remark)
    for remark in report.remarks:
        yield Text(f"- {screen.writable(remark)}")  # not wrapped: it has paths to copy


def render(report: Report, screen: Screen | None = None) -> str:
    screen = screen or Screen()
    command = screen.writable(shlex.join(["fhelium-trace", "report", *report.sources]))
    return screen.text(
        [
            _heading(report, screen),
            _opening(report, screen),
            _findings(report, screen),
            *(
                map(screen.table, all_tables(report, narrow=screen.is_narrow))
                if report.regions
                else ()
            ),
            _remarks(report, screen),
            [Text(command, "dim")] if report.sources and report.regions else [],
        ]
    )
