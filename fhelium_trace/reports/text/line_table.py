"""The table of the lines that take most time."""

from collections.abc import Callable, Sequence

from ...analysis.profile import steady_ms
from ...analysis.stats import LineStats
from ...analysis.units import percent, size_cell, time_cell
from ...analysis.words import kernel_name, short_function
from ...runtime import thresholds
from ..stacks import idle_part_ms
from ..summary import short_place
from ..view import Report
from .rows import Row, Table

_MOST_LINES, _MOST_BESIDE, _MOST_KERNEL_LINES = 8, 3, 2
_LEAST_SHARE = 0.01  # of the steady time
_INSIDE_WIDTH = 26
WHOSE = {"other": "thread ", "worker": "worker "}


def _setup_ms(line: LineStats) -> float:
    return line.setup_ms or 0


def _greatest(
    lines: Sequence[LineStats], by: Callable[[LineStats], float], least_ms: float, most: int | None
) -> list[LineStats]:
    return sorted((x for x in lines if by(x) and by(x) >= least_ms), key=by, reverse=True)[:most]


def inside_words(name: str | None, width: int, *, is_kernel: bool) -> str:
    """What follows a line's cause: its kernel, or the library function that it called."""
    if not name:
        return ""
    return f": {kernel_name(name, width)}" if is_kernel else f" in {short_function(name)[:width]}"


def _inside(line: LineStats) -> str:
    is_kernel = (line.kernel_ms or 0) > line.host_ms
    return inside_words(line.inside, _INSIDE_WIDTH, is_kernel=is_kernel)


def line_table(report: Report, most: int | None = None) -> Table:
    """The main thread's steady work, the lines whose kernels take longest, what other threads and
    workers do beside that, and then set-up. With `most`, there are about that many rows."""
    wall_ms, setup_ms = report.analysis.wall_ms, report.analysis.setup_ms or 0
    main = [each for each in report.profile if each.thread == "main"]
    beside = [each for each in report.profile if each.thread != "main" and each.cause]
    least_ms = _LEAST_SHARE * max(sum(map(steady_ms, main)), setup_ms / 10)

    def limit(usual: int) -> int | None:
        return None if report.view.full else usual if most is None else usual * most // _MOST_LINES

    steady = _greatest(main, steady_ms, least_ms, limit(_MOST_LINES))
    launching = [each for each in main if each.count >= thresholds.FEW_CALLS]
    steady += _greatest(
        launching, lambda x: x.kernel_ms or 0, 10 * least_ms, limit(_MOST_KERNEL_LINES)
    )
    steady += _greatest(beside, steady_ms, 5 * least_ms, limit(_MOST_BESIDE))
    # The report's opening has set-up's largest parts.
    lists_setup = report.view.full or not steady
    setup = _greatest(main, _setup_ms, _LEAST_SHARE * wall_ms, limit(_MOST_LINES))
    setup_beside = _greatest(beside, _setup_ms, 5 * _LEAST_SHARE * wall_ms, limit(1))

    def row(line: LineStats, ms: float, depth: int) -> Row:
        part = ms / line.host_ms if line.host_ms else 1
        cells = [time_cell(ms), percent(ms / wall_ms) if wall_ms else "-"]
        cells.append(time_cell(idle_part_ms(line, ms)))
        cells.append(time_cell(line.kernel_ms) if line.kernel_ms and not depth else "")
        cells.append(size_cell(line.copied_bytes * part) if line.copied_bytes else "")
        name = WHOSE.get(line.thread or "", "") + short_place(line)
        cause, source = (line.cause or "") + _inside(line), report.place_and_text(line)[1]
        return Row(name, cells, cause, depth, is_aside=depth > 0, source=source)

    rows = [row(each, steady_ms(each), 0) for each in dict.fromkeys(steady)]
    if setup and lists_setup and wall_ms:
        cells = [time_cell(setup_ms), percent(setup_ms / wall_ms), "", "", ""]
        rows += [
            Row("(set-up)", cells, is_aside=True),
            *(row(x, _setup_ms(x), 1) for x in setup),
        ]
    if setup_beside and lists_setup:
        rows.append(Row("(set-up of others)", [""] * 5, is_aside=True))
        rows += (row(x, _setup_ms(x), 1) for x in setup_beside)
    heading = Row("line", ["host", "share", "GPU idle", "kernels", "copied"], "cause")
    used = [at for at in range(5) if any(x.figures[at] not in ("", "-") for x in rows)]
    heading, *rows = (x._replace(figures=[x.figures[at] for at in used]) for x in (heading, *rows))
    return Table(heading, rows)
