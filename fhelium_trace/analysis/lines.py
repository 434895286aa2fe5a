"""The sums of source lines, and the figures that users read from them."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..data.cells import column_numbers
from ..data.layout import LineColumn, LineKind, LineSeries
from ..data.lines import Lines, LineSums
from ..runtime import thresholds
from ..runtime.sources import REST, Source
from .stats import LineStats

OWN = (LineSeries.LATER, LineSeries.FIRST)
_KINDS = {
    LineKind.WAIT: "wait",
    LineKind.TO_DEVICE: "to_device",
    LineKind.TO_HOST: "to_host",
    LineKind.ALLOCATE: "allocate",
    LineKind.OTHER: "other",
}


class Line(NamedTuple):
    """Sums over one kind of CUDA call on one line. Times are nanoseconds."""

    source: Source
    kind: int
    origin: Source | None
    calls: float
    host: float
    wait: float  # the part of `host` in which kernels were running
    bytes: float
    pageable_bytes: float  # those that came from or went to pageable memory, even by way of pinned
    copy: float  # the copies' time on the GPU
    staging: float  # the part of `host` in which the CPU filled pinned buffers
    hashed_bytes: float
    judged_bytes: float  # those that were compared with earlier ones, or are like some that were
    repeated_bytes: float  # of those, the ones that this line had uploaded before,
    returned_bytes: float  # and the ones that came from a download
    matches: float  # the uploads of either sort
    overlaps: float  # waits after which the host worked while the GPU idled,
    overlap: float  # and the time in which the two could have run together
    estimated: float

    @property
    def exposed(self) -> float:
        """The host's time in which no kernel ran: what the run would be shorter by without it."""
        return max(0.0, self.host - self.wait)

    def share_of(self, matched_bytes: float) -> float:
        return min(1.0, matched_bytes / self.bytes) if self.bytes else 0.0

    @property
    def stats(self) -> LineStats:
        is_judged = self.kind == LineKind.TO_DEVICE and self.judged_bytes > 0
        unchanged = self.bytes * self.share_of(self.repeated_bytes + self.returned_bytes)
        return LineStats(
            *self.source[:3],
            kind=_KINDS[self.kind],
            count=round(self.calls),
            host_ms=self.host / 1e6,
            wait_ms=self.wait / 1e6,
            copied_bytes=round(self.bytes),
            unchanged_bytes=round(unchanged) if is_judged else None,
            estimated=self.estimated > 0 or (is_judged and self.hashed_bytes < self.bytes),
        )


_COLUMNS = column_numbers(LineColumn, Line._fields[3:])


def _line(source: Source, kind: int, parts: Iterable[LineSums]) -> Line:
    sums, origin = functools.reduce(LineSums.plus, parts)
    return Line(source, kind, origin, *(sums[column] for column in _COLUMNS))


def summed_lines(parts: Iterable[Lines], series: Collection[int] = OWN) -> list[Line]:
    """Greatest host time first, and beyond MOST_LINES as one row, which comes last."""
    rows = defaultdict(list)
    for lines in parts:
        for identity, sums in lines.items():
            if identity.series in series:
                rows[identity.source._replace(stamp=""), identity.kind].append(sums)
    rest = [sums for key in [*rows] if key[0] == REST for sums in rows.pop(key)]
    named = sorted(
        (_line(*key, each) for key, each in rows.items()), key=lambda x: (-x.host, x[:2])
    )
    rest += [sums for each in named[thresholds.MOST_LINES :] for sums in rows[each[:2]]]
    return named[: thresholds.MOST_LINES] + ([_line(REST, LineKind.OTHER, rest)] if rest else [])


def line_stats(lines: Iterable[Line]) -> tuple[LineStats, ...]:
    return tuple(line.stats for line in lines)


def file_stamps(sources: Iterable[Source]) -> dict[str, str]:
    """A file that differed between the processes has an empty one."""
    stamps: dict[str, str] = {}
    for source in sources:
        is_same = stamps.get(source.file, source.stamp) == source.stamp
        stamps[source.file] = source.stamp if is_same else ""
    return stamps
