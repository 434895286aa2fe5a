"""The lines and causes whose time changed, though an edit may have moved them.

A run keeps no source text. So in an edited file, a function's time with one cause is compared as a
whole, which no shift can change. Only where that has changed are the function's lines paired.
"""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from ..analysis.stats import LineStats
from ..runtime import thresholds
from ..runtime.shell import cell_name
from .samples import RunSample


@dataclass(frozen=True)
class LineChange:
    """One line and cause, as means of the runs. A place is None if that side has no such line."""

    place: str | None
    base_place: str | None
    function: str
    cause: str | None
    thread: str | None
    inside: str | None
    base_ms: float
    new_ms: float
    is_setup: bool


class _Group(NamedTuple):
    """What stands for the same code on both sides."""

    file: str  # without its folder; empty if only one side has that name, as after a renaming
    line: int  # 0 unless the file is known to be unedited
    function: str  # empty if there is a line: one line can be in two functions
    cause: str | None
    thread: str | None


class _Time(NamedTuple):
    """Of a line, or of a function's lines, on one side."""

    place: str | None
    inside: str | None
    runs_ms: Sequence[float]
    setup_ms: float

    @property
    def ms(self) -> float:
        return fmean(self.runs_ms)


_Rows = list[tuple[int, LineStats]]  # each with the index of its run
_Pair = tuple[_Time, _Time]


def _time(rows: _Rows, runs: int) -> _Time:
    """The place has a line number if all the rows are of one line."""
    runs_ms = [0.0] * runs
    if not rows:
        return _Time(None, None, runs_ms, 0)
    for run, row in rows:
        runs_ms[run] += row.host_ms
    top = max((row for _, row in rows), key=lambda row: row.host_ms)
    is_one_line = top.line and all(row.line == top.line for _, row in rows)
    setup_ms = sum(row.setup_ms or 0 for _, row in rows) / runs
    return _Time(
        f"{top.file}:{top.line}" if is_one_line else top.file, top.inside, runs_ms, setup_ms
    )


def _times_by_line(rows: _Rows, runs: int) -> list[_Time]:
    """In the order of the source. The runs of a side may have been made in different folders."""
    lines: dict[tuple[str, int], _Rows] = defaultdict(list)
    for run, row in rows:
        lines[os.path.basename(row.file), row.line].append((run, row))
    return [_time(lines[each], runs) for each in sorted(lines)]


def _direction(base: _Time, new: _Time, period_ms: float) -> int:
    """1 for slower and -1 for faster; 0 if sampling, or the noise between runs, can explain it."""
    less, more = sorted((base, new), key=lambda each: each.ms)
    error_ms = math.sqrt(period_ms * sum(each.ms / len(each.runs_ms) for each in (base, new)))
    least_ms = max(
        thresholds.LEAST_SAMPLED_MS,
        thresholds.SAMPLING_Z * error_ms,
        thresholds.EQUIVALENT_SHARE * less.ms,
    )
    if more.ms - less.ms < least_ms or min(more.runs_ms) <= max(less.runs_ms):
        return 0
    return 1 if more is new else -1


def _likeness(base: _Time, new: _Time) -> float:
    """The time that two lines have in common. It counts for more if they call the same function,
    and a little more if their times are alike."""
    less, more = sorted((base.ms, new.ms))
    return less * (1 + (base.inside == new.inside) + 0.2 * less / more)


def _aligned(base: Sequence[_Time], new: Sequence[_Time], nothing: _Pair) -> Iterator[_Pair]:
    """The pairs with most likeness in all that keep the lines' order, as a diff would find them.
    A line that is left over gets the other side's `nothing`."""
    best = [[0.0] * (len(new) + 1) for _ in range(len(base) + 1)]
    for i, old in enumerate(base):
        for j, fresh in enumerate(new):
            paired = best[i][j] + _likeness(old, fresh)
            best[i + 1][j + 1] = max(paired, best[i][j + 1], best[i + 1][j])
    i, j = len(base), len(new)
    while i or j:
        is_gone = i > 0 and best[i][j] == best[i - 1][j]
        is_added = not is_gone and best[i][j] == best[i][j - 1]
        yield nothing[0] if is_added else base[i - 1], nothing[1] if is_gone else new[j - 1]
        i, j = i - (not is_added), j - (not is_gone)


def _changes(
    group: _Group, sides: Sequence[_Rows], runs: Sequence[int], period_ms: float
) -> Iterator[LineChange]:
    """The lines that changed as their group did. If no one line shows it, the group as a whole."""
    whole = _time(sides[0], runs[0]), _time(sides[1], runs[1])
    if not (direction := _direction(*whole, period_ms)):
        return
    before, after = map(_times_by_line, sides, runs)
    pairs = _aligned(before, after, (_time([], runs[0]), _time([], runs[1])))
    for base, new in [each for each in pairs if _direction(*each, period_ms) == direction] or [
        whole
    ]:
        more, less = (new, base) if direction > 0 else (base, new)
        steady_ms = more.ms - more.setup_ms - (less.ms - less.setup_ms)
        same_place = more.place if group.line else None
        yield LineChange(
            place=new.place or same_place,
            base_place=base.place or same_place,
            function=group.function
            or max((x for _, x in (*sides[0], *sides[1])), key=lambda x: x.host_ms).function,
            cause=group.cause,
            thread=group.thread,
            inside=more.inside,
            base_ms=base.ms,
            new_ms=new.ms,
            is_setup=steady_ms < (more.ms - less.ms) / 2,
        )


def _parts(row: LineStats, with_kernels: bool) -> Iterator[LineStats]:
    """The row's host time and its kernels' time as a row each, in `host_ms`."""
    kernel_ms = row.kernel_ms or 0
    names_kernel = kernel_ms > row.host_ms
    if row.host_ms > 0:
        yield replace(row, inside=None) if names_kernel else row
    if kernel_ms > 0 and with_kernels:
        setup_ms = kernel_ms if row.count < thresholds.FEW_CALLS else 0
        inside = row.inside if names_kernel else None
        yield replace(row, cause="kernel", host_ms=kernel_ms, setup_ms=setup_ms, inside=inside)


def _unedited(runs: Sequence[RunSample]) -> set[str]:
    """The files that all the runs have, with the same size and time of change. An edited cell
    of a notebook is another file."""
    return {
        file
        for file, stamp in runs[0].stamps.items()
        if (stamp or cell_name(file)) and all(run.stamps.get(file) == stamp for run in runs)
    }


def changed_lines(
    base: Sequence[RunSample], new: Sequence[RunSample]
) -> tuple[LineChange, ...] | None:
    """Steady work before set-up, and the greatest change first. None if a side has no profile."""
    sides = [[run for run in side if run.profile] for side in (base, new)]
    if not all(sides):
        return None
    runs = [*sides[0], *sides[1]]
    names = [{os.path.basename(x.file) for run in side for x in run.profile} for side in sides]
    shared, unedited = names[0] & names[1], _unedited(runs)
    with_kernels = all(run.profile[0].kernel_ms is not None for run in runs)
    groups: dict[_Group, tuple[_Rows, _Rows]] = defaultdict(lambda: ([], []))
    for at, side in enumerate(sides):
        for index, run in enumerate(side):
            for row in (part for each in run.profile for part in _parts(each, with_kernels)):
                name = os.path.basename(row.file)
                line = row.line if row.file in unedited else 0
                file = name if name in shared or line else ""
                group = _Group(file, line, "" if line else row.function, row.cause, row.thread)
                groups[group][at].append((index, row))
    counts, period_ms = list(map(len, sides)), max(run.sample_period_ms for run in runs)
    changes = (
        each for group, rows in groups.items() for each in _changes(group, rows, counts, period_ms)
    )
    return tuple(sorted(changes, key=lambda x: (x.is_setup, -abs(x.new_ms - x.base_ms))))
