"""The report as a piece of HTML without scripts or style sheets, for Jupyter."""

import html
from collections.abc import Iterable

from ...analysis.words import printable
from ..remarks import table_remarks
from ..summary import finding_places, finding_title, leading_findings, opening
from ..view import Report
from .rows import Row, Table
from .tables import all_tables

_MOST_ROWS = 100


def escaped(text: str) -> str:
    return html.escape(printable(text))


def _row(row: Row, tag: str) -> str:
    left = '<{0} style="text-align:left;padding-left:{1}em">{2}</{0}>'
    return "".join(
        [
            '<tr style="font-weight:bold">' if row.is_flagged else "<tr>",
            left.format(tag, 0.5 + row.depth, escaped(row.name)),
            *(f'<{tag} style="text-align:right">{escaped(cell)}</{tag}>' for cell in row.figures),
            left.format(tag, 0.5, escaped(row.remark)),
            left.format(tag, 0.5, f"<code>{escaped(row.source)}</code>") if row.source else "",
            "</tr>",
        ]
    )


def html_table(table: Table) -> str:
    body = "".join(_row(row, "td") for row in table.rows[:_MOST_ROWS])
    rest = len(table.rows) - _MOST_ROWS
    more = f'<p>And {rest:,} more rows: see <code>.export("report.html")</code>.</p>'
    text = f"<table><thead>{_row(table.heading, 'th')}</thead><tbody>{body}</tbody></table>"
    return text + more if rest > 0 else text


def html_paragraph(text: str) -> str:
    return f"<p>{escaped(text)}</p>"


def html_list(texts: Iterable[str]) -> str:
    items = "".join(f"<li>{escaped(each)}</li>" for each in texts)
    return items and f"<ul>{items}</ul>"


def html_block(parts: Iterable[str]) -> str:
    """The classes keep MathJax away from a $ in a name."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def render(report: Report) -> str:
    findings, sentence = leading_findings(report)
    found = "".join(
        f"<li><b>{escaped(finding_title(each))}</b> {escaped(f'{each.reason} {each.advice}')}"
        + "".join(
            f"<br><code>{escaped(f'{place}  {text}')}</code>"
            for place, text in finding_places(report, each)
        )
        + "</li>"
        for each in findings
    )
    sentence = f"fhelium_trace: {report.emptiness}" if report.emptiness else sentence
    parts = [
        *map(html_paragraph, opening(report)),
        found and f"<ol>{found}</ol>",
        html_paragraph(sentence) if sentence else "",
        *(() if report.emptiness else map(html_table, all_tables(report))),
        html_list([*table_remarks(report), *report.remarks]),
    ]
    return html_block(parts)
