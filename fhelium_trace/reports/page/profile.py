"""What the page's scripts are given of the profile: its lines, and their stacks. Times are
nanoseconds. Only frames that have time are given, and so only their source text."""

from collections import defaultdict
from typing import Any

from ...analysis.profile import Place
from ...analysis.stats import LineStats
from ...analysis.words import kernel_names, printable, short_function
from ...data.layout import Code
from ...runtime.sources import Source
from ..stacks import MEASURES, THREADS, WeightedStack, weighted_stacks
from ..summary import short_place
from ..view import Report


def _ns(ms: float | None) -> int:
    return round((ms or 0) * 1e6)


class PageProfile:
    """A line of the profile is a frame too, so both have one numbering."""

    def __init__(self, report: Report) -> None:
        self._report, self._stacks = report, report.analysis.profiler.stacks
        self._frames: list[list[str]] = []
        self._frame_numbers: dict[Place, int] = {}
        self._own: set[int] = set()  # the frames of the user's code
        self._tree = [(0, 0)]  # each stack's caller and frame. Stack 0 is empty
        self._stack_numbers = {0: 0}
        everything = weighted_stacks(report.analysis) if report.profile else ()
        parts = [each for each in everything if _ns(each.host_ms or each.kernel_ms)]
        self._rows: dict[LineStats, list[WeightedStack]] = defaultdict(list)
        for part in parts:
            self._rows[part.row].append(part)
        self._kernels = kernel_names(part.kernel for part in parts if part.kernel)
        self._kernel_numbers = {name: number for number, name in enumerate(self._kernels)}
        for row in self._rows:
            self._frame(row)
        self._lines = dict(self._frame_numbers)

    def line_of(self, line: LineStats) -> int | None:
        return self._lines.get((line.file, line.line))

    def _frame(self, source: Source | LineStats) -> int:
        """A line is one frame. A function's name is preferred to that of a comprehension in it."""
        number = self._frame_numbers.setdefault((source.file, source.line), len(self._frames))
        if number == len(self._frames):
            names = printable(source.function), printable(short_place(source))
            self._frames.append([*names, *self._report.place_and_text(source)])
        elif self._frames[number][0].startswith("<") and not source.function.startswith("<"):
            self._frames[number][0] = printable(source.function)
        return number

    def _stack(self, stack: int) -> int:
        new = []
        while stack not in self._stack_numbers:
            new.append(stack)
            stack = self._stacks.profile.stacks[stack][0]
        number = self._stack_numbers[stack]
        for each in reversed(new):
            frame = self._stacks.frame(each)
            self._tree.append((number, self._frame(frame.source)))
            if frame.owner == Code.USERS:
                self._own.add(self._tree[-1][1])
            number = self._stack_numbers[each] = len(self._tree) - 1
        return number

    def _part(self, part: WeightedStack) -> list[Any]:
        """Its stack, that of its line's callers, what the line called, its kernel, and times."""
        callers = self._stacks.profile.stacks[self._stacks.blamed(part.stack)][0]
        has_line = self._stacks.facts[part.stack].blamed  # or the whole stack is a library's
        times = part.host_ms, part.steady_ms, part.idle_ms, part.steady_idle_ms, part.kernel_ms
        return [
            self._stack(part.stack),
            self._stack(callers),
            printable(short_function(part.inside or "")) if has_line else "",
            self._kernel_numbers.get(part.kernel),
            *map(_ns, times),
        ]

    def _row(self, row: LineStats) -> dict[str, Any]:
        return {
            "line": self.line_of(row),
            "thread": row.thread,
            "cause": row.cause or "not sampled",
            "isWatched": row.idle_ms is not None,
            "copied": row.copied_bytes,
            "parts": list(map(self._part, self._rows[row])),
        }

    def data(self) -> dict[str, Any]:
        rows = list(map(self._row, self._rows))  # this fills the frames and the tree
        return {
            "rows": rows,
            "frames": [[*each, int(at in self._own)] for at, each in enumerate(self._frames)],
            "stacks": self._tree,
            "kernels": [[short, printable(name)] for name, short in self._kernels.items()],
            "repeats": self._report.analysis.repeats,
            "threads": THREADS,
            "measures": list(MEASURES.values()),
        }
