"""The report as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterator

from ...analysis.words import printable
from ..header import provenance
from ..remarks import table_remarks
from ..summary import finding_places, finding_title, leading_findings, opening
from ..view import Report
from .rows import Row, Table
from .tables import all_tables

# What starts emphasis, code, links, tags, entities, maths, mentions and emoji, or ends a cell.
_MARKUP = re.compile(
    r"[\\`*\[\]<|&~$#@]|(?<! )>|(?<![^\W_])_|_(?![^\W_])|(?<!\d):(?=\S)|(?<=www)\.", re.I
)
_LIST_MARK = re.compile(r"^(\d*)([-+.)])")


def escaped(text: str) -> str:
    return _LIST_MARK.sub(
        lambda mark: mark[0] if mark.string[mark.end() :][:1].strip() else f"{mark[1]}\\{mark[2]}",
        _MARKUP.sub(r"\\\g<0>", printable(text).lstrip()),
    )


def _line(row: Row) -> str:
    name = "&emsp;" * row.depth + escaped(row.name)
    figures = (re.sub("[~<*]", r"\\\g<0>", cell.strip()) for cell in row.figures)
    remark = f"**{escaped(row.remark)}**" if row.is_flagged else escaped(row.remark)
    return f"| {' | '.join([name, *figures, remark])} |"


def table_text(table: Table) -> str:
    rule = f"|---|{'---:|' * len(table.heading.figures)}---|"
    return "\n".join([_line(table.heading), rule, *map(_line, table.rows)])


def _blocks(report: Report) -> Iterator[str]:
    if report.emptiness:
        yield escaped(f"fhelium_trace: {report.emptiness}")
    else:
        title, *facts = provenance(report.run)
        yield f"## {escaped(title)}"
        yield "\n".join(f"- {escaped(fact)}" for fact in facts)
        yield from map(escaped, opening(report))
        findings, sentence = leading_findings(report)
        yield "\n".join(
            f"{number}. **{escaped(finding_title(each))}** {escaped(each.reason)}"
            f" {escaped(each.advice)}"
            + "".join(
                f"\n    - {escaped(f'{place} {text}'.rstrip())}"
                for place, text in finding_places(report, each)
            )
            for number, each in enumerate(findings, 1)
        )
        yield sentence or ""
        yield from map(table_text, all_tables(report))
    yield "\n".join(f"- {escaped(remark)}" for remark in (*table_remarks(report), *report.remarks))


def render(report: Report) -> str:
    return "\n\n".join(filter(None, _blocks(report))) + "\n"
