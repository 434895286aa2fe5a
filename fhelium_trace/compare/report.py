"""A comparison as text or as HTML: wall time, totals, lines, mean calls, and the gate."""

import os
from collections.abc import Iterator, Sequence

from ..analysis.overflow import unless_overflowed
from ..analysis.units import counted, duration_ms, listed, time_cell
from ..analysis.words import full_name
from ..reports.text.layout import Screen
from ..reports.text.line_table import WHOSE, inside_words
from ..reports.text.notebook import escaped, html_block, html_list, html_table
from ..reports.text.rows import Row, Table
from ..runtime.shell import cell_name
from .changes import Change, clears_limit
from .comparison import Outcome, RegionChange
from .lines import LineChange

_MOST_LINES, _MOST_SETUP_LINES, _MOST_HTML_ROWS = 8, 3, 60
_INSIDE_WIDTH = 24
_GREATEST_RATIO = 1e4


def _calls(calls: float | None) -> str:
    return "-" if calls is None else f"{calls:,.0f}"


def _ratio(ratio: float) -> str:
    if not 1 / _GREATEST_RATIO < ratio < _GREATEST_RATIO:
        return ">9999" if ratio > 1 else "<0.0001"
    return f"{ratio:,.0f}" if ratio >= 99.95 else f"{ratio:#.{4 if 0.9995 <= ratio < 2 else 3}g}"


def _interval(change: Change) -> str:
    if change.low is None or change.high is None:
        return "-"
    return f"{_ratio(change.low)}-{_ratio(change.high)}"


def _name(region: RegionChange) -> str:
    name = full_name(region.path, region.key)
    if region.base_path and region.base_path[-1] != region.path[-1]:
        name += f" (was {region.base_path[-1]})"
    return name


def _lead(outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Paragraphs, each as its emphasised start and its rest."""
    wall = outcome.wall
    interval = "" if wall.low is None else f" ({_interval(wall)})"
    yield (
        f"Wall time: {duration_ms(wall.base_ms)} -> {duration_ms(wall.new_ms)},"
        f" {_ratio(wall.ratio)} times{interval}, {wall.verdict}.",
        f" Base: {counted(outcome.base_runs, 'run')}; new: {counted(outcome.new_runs, 'run')}.",
    )
    if (even := outcome.break_even) is not None:
        yield (
            "",
            f"If all else is set-up, the run breaks even at {counted(even.calls, 'call')} of"
            f" {full_name(even.path, even.key)}; it made {_calls(even.calls_made)}.",
        )


def _judged_row(name: str, figures: Sequence[str], change: Change) -> Row:
    verdict = f"{change.verdict} !" if change.fails else change.verdict
    figures = [*figures, _ratio(change.ratio), _interval(change)]
    return Row(name, figures, verdict, is_flagged=change.verdict == "slower")


def _judged_table(title: str, headings: Sequence[str], rows: Sequence[Row]) -> Table:
    """The column of intervals is left out if it has none."""
    heading = Row(title, [*headings, "ratio", "interval"], "verdict")
    if all(row.figures[-1] == "-" for row in rows):
        heading, *rows = (row._replace(figures=row.figures[:-1]) for row in (heading, *rows))
    return Table(heading, rows)


def _total_row(region: RegionChange) -> Row:
    about = "~" if region.is_estimate else ""
    totals = region.base_total_ms, region.new_total_ms
    times = ("-" if ms is None else about + duration_ms(ms) for ms in totals)
    figures = [_calls(region.base_calls), _calls(region.new_calls), *times]
    if region.total is None:
        why = "spans overlap" if region.status == "matched" else region.status
        return Row(_name(region), [*figures, "-", "-"], why)
    row = _judged_row(_name(region), figures, region.total)
    if region.break_even_calls is None:
        return row
    verdict = "" if region.total.verdict == "undecided" else f"{row.remark}, "
    return row._replace(remark=f"{verdict}pays from {counted(region.break_even_calls, 'call')}")


def _totals(outcome: Outcome) -> Table:
    headings = ["base calls", "new calls", "base total", "new total"]
    return _judged_table("with first calls", headings, list(map(_total_row, outcome.regions)))


def _clocks(outcome: Outcome) -> Table:
    rows = [
        _judged_row(
            "" if index else _name(region),
            [clock, duration_ms(change.base_ms), duration_ms(change.new_ms)],
            change,
        )
        for region in outcome.regions
        for index, (clock, change) in enumerate(region.changes())
    ]
    return _judged_table("mean later call", ["clock", "base", "new"], rows)


def _short(place: str) -> str:
    file, colon, number = place.rpartition(":")
    name = cell_name(file)
    return name + colon + number if name else os.path.basename(place)


def _place(line: LineChange) -> str:
    base, new = (_short(each or "") for each in (line.base_place, line.place))
    function = "" if line.function in ("", "<module>") else f" {line.function}"
    if not new:
        return f"{base}{function} (in the base)"
    if base in ("", new):
        return new + function
    return f"{new}{function} (was {base.removeprefix(new.rpartition(':')[0] + ':')})"


def _line_row(line: LineChange) -> Row:
    cause, is_slower = line.cause or "", line.new_ms > line.base_ms
    cause += inside_words(line.inside, _INSIDE_WIDTH, is_kernel=cause == "kernel")
    change = ("+" if is_slower else "-") + duration_ms(abs(line.new_ms - line.base_ms))
    return Row(
        WHOSE.get(line.thread or "", "") + _place(line),
        [time_cell(line.base_ms), time_cell(line.new_ms), change],
        cause,
        depth=int(line.is_setup),
        is_flagged=is_slower and not line.is_setup,
        is_aside=line.is_setup,
    )


def _lines(outcome: Outcome) -> Table:
    rows = []
    for is_setup, most in ((False, _MOST_LINES), (True, _MOST_SETUP_LINES)):
        lines = [each for each in outcome.lines or () if each.is_setup == is_setup]
        if lines and is_setup:
            rows.append(Row("(set-up)", [""] * 3, is_aside=True))
        rows += map(_line_row, lines[:most])
        if lines[most:]:
            more = f"({len(lines) - most:,} more)"
            rows.append(Row(more, [""] * 3, depth=int(is_setup), is_aside=True))
    return Table(Row("lines that changed most", ["base", "new", "change"], "cause"), rows)


def _tables(outcome: Outcome) -> list[Table]:
    return [each for each in (_totals(outcome), _lines(outcome), _clocks(outcome)) if each.rows]


def _remarks(outcome: Outcome) -> Iterator[str]:
    yield from (f"Warning: {each}" for each in outcome.warnings)
    bases = {change.basis for _, change in _figures(outcome)}
    if judged := [basis for basis in ("runs", "windows") if basis in bases]:
        yield (
            f"Ratios are new over base, judged on {' or '.join(judged)}. The intervals of the wall"
            " time, the totals and any one clock hold together at 90%: a 5% risk each way."
        )
    if None in bases:
        yield "An interval takes two runs on a side or, for host and device, a few time windows."
    if any(region.is_estimate for region in outcome.regions):
        yield "~ marks estimates: some calls had no device time."
    if outcome.lines is None:
        yield "Lines are not compared, because one side or both have no profile."
    elif not outcome.lines:
        yield "No line is seen to have changed by more than the noise."
    else:
        yield "Lines never fail the gate. With few runs or a busy machine, some may be noise."


def _figures(outcome: Outcome) -> list[tuple[str, Change]]:
    """All that the gate looks at, by name."""
    return [("wall time", outcome.wall)] + [
        (f"{_name(region)} ({figure})", change)
        for region in outcome.regions
        for figure, change in region.judged()
    ]


def _gate(outcome: Outcome, fail_above: float) -> str:
    limit, figures = f"{100 * fail_above:g}%", _figures(outcome)
    if outcome.failed:
        names = [name for name, change in figures if change.fails]
        return f"FAILED: shown to be more than {limit} slower: {listed(names, 8)}."
    runs = max(outcome.base_runs, outcome.new_runs)
    figures.sort(key=lambda figure: -figure[1].ratio)
    excused = [name for name, each in figures if clears_limit(each.low, fail_above, runs)]
    above = [name for name, each in figures if each.ratio > 1 + fail_above]
    text = f"Passed: no slowdown is shown to be above {limit}."
    if suspects := [name for name in above if name not in excused]:
        text += f" Above it, but undecided: {listed(suspects)}."
    if excused:
        text += f" Longer calls, but fewer and less in all, or not comparable: {listed(excused)}."
    if unless_overflowed(region.path for region in outcome.regions):
        text += " Calls past a limit on regions were not judged by their own regions."
    if runs == 1:
        text += " With one run a side, a total or the wall time fails only if it has doubled."
    return text


def render(outcome: Outcome, screen: Screen | None = None) -> str:
    screen, limit = screen or Screen(), outcome.fail_above
    return screen.text(
        [
            [line for start, rest in _lead(outcome) for line in screen.paragraph("", rest, start)],
            *map(screen.table, _tables(outcome)),
            screen.paragraphs("- ", _remarks(outcome)),
            [] if limit is None else screen.paragraph("", "", _gate(outcome, limit)),
        ]
    )


def _short_html_table(table: Table) -> str:
    rest = len(table.rows) - _MOST_HTML_ROWS
    more = f"<p>And {counted(rest, 'more row')}: <code>print</code> shows all.</p>"
    text = html_table(table._replace(rows=table.rows[:_MOST_HTML_ROWS]))
    return text + more if rest > 0 else text


def render_html(outcome: Outcome) -> str:
    """The gate's result comes first here, since a notebook shows the top of a long output."""
    lead = list(_lead(outcome))
    if outcome.fail_above is not None:
        lead.append((_gate(outcome, outcome.fail_above), ""))
    return html_block(
        [
            *(f"<p><b>{escaped(start)}</b>{escaped(rest)}</p>" for start, rest in lead),
            *map(_short_html_table, _tables(outcome)),
            html_list(_remarks(outcome)),
        ]
    )
