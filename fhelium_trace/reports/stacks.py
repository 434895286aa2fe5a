"""The profile's rows shared out over their stacks, for the flame graph and for speedscope.

The rows have the best figures, since the listener measured some of them. Samples only say how a
row's time divides among its stacks. So the stacks of a line add up to that line's rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..analysis.profile import Place, Share, steady_ms
from ..analysis.run_analysis import Analysis
from ..analysis.stats import LineStats

THREADS = {"main": "main thread", "other": "other threads", "worker": "workers"}
MEASURES = {"host_ms": "host time", "idle_ms": "GPU idle time", "kernel_ms": "kernel time"}


class WeightedStack(NamedTuple):
    """A part of a row of the profile: of its host time, or of one kernel's time."""

    row: LineStats
    stack: int  # 0 if no sample has met the row's line
    inside: str | None = None  # the library function that the line called
    kernel: str = ""
    host_ms: float = 0
    steady_ms: float = 0  # the part of `host_ms` that is not set-up
    idle_ms: float = 0
    steady_idle_ms: float = 0
    kernel_ms: float = 0

    @property
    def ending(self) -> str:
        """The name of one more frame: the kernel, or the cause in brackets."""
        return self.kernel or f"[{self.row.cause or 'not sampled'}]"


def idle_part_ms(row: LineStats, ms: float) -> float | None:
    """The GPU's idle time in that much of the row's host time."""
    return row.idle_ms and row.idle_ms * (ms / row.host_ms if row.host_ms else 1)


def _divided(total: float | None, *choices: Sequence[float]) -> list[float]:
    """In proportion to the first of those lists of weights that has any."""
    weights = next(each for each in choices if sum(each) > 0)
    scale = (total or 0) / sum(weights)
    return [scale * each for each in weights]


def _on_host(row: LineStats, samples: Sequence[Share]) -> Iterator[WeightedStack]:
    """A measured call that no sample has met takes the stacks of its line's other samples."""
    own = [each for each in samples if each.cause == row.cause]
    stacks = [(x.row.stack, x.inside) for x in own or samples] or [(0, None)]
    sums = [each.sums for each in own or samples]
    whole = [each.ns for each in sums] or [1]
    steady = _divided(steady_ms(row), [max(0, x.ns - x.setup_ns) for x in sums], whole)
    setup = _divided(row.host_ms - steady_ms(row), [x.setup_ns for x in sums], whole)
    idle = [x.idle_ns / x.ns for x in sums]

    def idle_in(parts: list[float]) -> list[float]:
        weights = [share * ms for share, ms in zip(idle, parts, strict=False)]
        return _divided(idle_part_ms(row, sum(parts)), weights, parts, whole)

    times = zip(steady, setup, idle_in(steady), idle_in(setup), strict=True)
    for (stack, inside), (ms, setup_ms, idle_ms, setup_idle_ms) in zip(stacks, times, strict=True):
        if ms + setup_ms > 0:
            whole_idle_ms = idle_ms + setup_idle_ms
            yield WeightedStack(row, stack, inside, "", ms + setup_ms, ms, whole_idle_ms, idle_ms)


def weighted_stacks(analysis: Analysis) -> Iterator[WeightedStack]:
    """Without samples there are only kernels: the rows then have little of the host's time."""
    profiler = analysis.profiler
    by_line: dict[tuple[Place, str | None, bool], list[Share]] = defaultdict(list)
    for share in profiler.shares:
        by_line[share.source[:2], share.thread, share.is_kernel].append(share)
    for row in analysis.profile:
        place = row.file, row.line
        if profiler.has_samples and row.host_ms > 0:
            yield from _on_host(row, by_line[place, row.thread, False])
        for each in by_line[place, row.thread, True]:
            if each.cause == row.cause:
                stack, ms = each.row.stack, each.sums.ns / 1e6
                inside = profiler.stacks.inside(stack)
                yield WeightedStack(row, stack, inside, each.row.kernel, kernel_ms=ms)
