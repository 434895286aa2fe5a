"""One clock of one region over time: a few windows, each with a coarse histogram.

A window is 2**level ns wide and starts at a multiple of that, counted from 1970. The level is the
least at which OLDER_WINDOWS span all calls. Once that is above RECENT_LEVEL, the latest
RECENT_WINDOWS stay at RECENT_LEVEL. So a call's window depends only on its own time and on the
first and the last call's, windows only ever widen, and timelines merge in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .buckets import Grid
from .histogram import Buckets, Integers, combine_sparse, run_starts
from .layout import COARSE_BITS, LEVEL_MASK, RECENT_LEVEL

BUCKET_BITS = 9  # a cell is a window's index, then its coarse bucket in this many bits
BUCKET_MASK = (1 << BUCKET_BITS) - 1
Floats = NDArray[np.float64]

_buckets = np.arange(BUCKET_MASK + 2)
_shifts = np.maximum(0, (_buckets >> COARSE_BITS) - 1)
EDGES_NS: Floats = (_buckets - (_shifts << COARSE_BITS)) * 2.0**_shifts  # each bucket's least
MIDDLES_NS: Floats = (EDGES_NS[:-1] + EDGES_NS[1:] - 1) / 2


@dataclass(frozen=True, eq=False)
class Timeline:
    """Never empty, and nor is any of its windows. A call counts where it ended."""

    keys: Integers  # ascending; each is a window's start plus its level
    totals_ns: Floats
    cells: Buckets  # ascending
    counts: Integers  # all above zero

    @property
    def windows(self) -> Integers:
        """The window of each cell."""
        return self.cells.astype(np.int64) >> BUCKET_BITS

    @property
    def buckets(self) -> Integers:
        return self.cells.astype(np.int64) & BUCKET_MASK

    @cached_property
    def calls(self) -> Floats:
        return self.sums(self.counts)

    def sums(self, by_cell: Integers | Floats) -> Floats:
        return np.bincount(self.windows, by_cell, len(self.keys)).astype(np.float64)

    def spans_ns(self) -> tuple[Integers, Integers]:
        """Starts and ends. The last of the older windows ends where the recent ones begin."""
        starts, levels = self.keys & ~LEVEL_MASK, self.keys & LEVEL_MASK
        ends = starts + (1 << levels)
        if levels[0] <= RECENT_LEVEL:
            return starts, ends
        recent_ns = Grid(int(starts[0]), int(starts[-1])).recent_ns
        is_cut = (levels > RECENT_LEVEL) & (starts < recent_ns)
        return starts, np.where(is_cut, np.minimum(ends, recent_ns), ends)

    def spans_within_ns(self, first_ns: int, last_ns: int) -> Integers:
        """The same two rows, cut to the run: the first and last windows reach beyond it."""
        return np.asarray(np.maximum(first_ns, np.minimum(last_ns, self.spans_ns())))

    def percentiles_ns(self, *shares: float) -> Floats:
        """A row for each share, with each window's value: the middle of a bucket 6 to 12% wide."""
        running, calls = self.counts.cumsum(), self.calls
        ranks = calls.cumsum() - calls + np.ceil(np.multiply.outer(shares, calls))
        buckets = self.buckets[np.minimum(running.searchsorted(ranks), len(running) - 1)]
        return np.asarray(MIDDLES_NS[buckets])

    def since(self, earlier: "Timeline") -> "Timeline | None":
        """A store that was read in the middle of a change can leave a count below zero."""
        undone = Timeline(earlier.keys, -earlier.totals_ns, earlier.cells, -earlier.counts)
        return merge_timelines([self, undone])


def _regridded(groups: Integers, keys: Integers) -> Integers:
    """The key of the window that each one lies in, on its group's own grid."""
    starts = run_starts(groups)
    ends = (np.minimum, keys), (np.maximum, keys), (np.maximum, keys & LEVEL_MASK)
    grids = list(map(Grid, *(extreme.reduceat(of, starts).tolist() for extreme, of in ends)))
    sizes = np.diff(starts, append=len(keys))
    levels, recent_ns = np.repeat([(each.level, each.recent_ns) for each in grids], sizes, 0).T
    levels = np.where(keys >= recent_ns, np.minimum(levels, RECENT_LEVEL), levels)
    return np.asarray(keys >> levels << levels | levels)


def timelines_of(
    groups: Integers,
    keys: Integers,
    totals_ns: Floats,
    rows: Integers,
    buckets: Integers,
    counts: Integers,
) -> dict[int, Timeline]:
    """One for each group, from windows of any level that are sorted by nothing but their group.

    `rows` says which window each count is in.
    """
    distinct, ranks = np.unique(_regridded(groups, keys), return_inverse=True)
    windows, moved = np.unique(groups * len(distinct) + ranks, return_inverse=True)
    cells, counts = combine_sparse(moved[rows] << BUCKET_BITS | buckets, counts)
    kept, homes = np.unique(cells >> BUCKET_BITS, return_inverse=True)
    totals_ns = np.maximum(0, np.bincount(moved, totals_ns)[kept])
    groups, keys = windows[kept] // len(distinct), distinct[windows[kept] % len(distinct)]
    own_homes = homes - groups.searchsorted(groups)[homes]
    own_cells = (own_homes << BUCKET_BITS | cells & BUCKET_MASK).astype(np.uint16)
    starts = np.append(run_starts(groups), len(kept))
    borders = zip(
        pairwise(starts.tolist()), pairwise(homes.searchsorted(starts).tolist()), strict=True
    )
    return {
        int(groups[a]): Timeline(keys[a:b], totals_ns[a:b], own_cells[c:d], counts[c:d])
        for (a, b), (c, d) in borders
    }


def merge_timelines(timelines: Sequence[Timeline]) -> Timeline | None:
    if len(timelines) == 1:
        return timelines[0]
    cells = np.concatenate([each.cells for each in timelines]).astype(np.int64)
    offsets = np.cumsum([0, *(len(each.keys) for each in timelines[:-1])])
    keys = np.concatenate([each.keys for each in timelines])
    return timelines_of(
        np.zeros_like(keys),
        keys,
        np.concatenate([each.totals_ns for each in timelines]),
        (cells >> BUCKET_BITS) + offsets.repeat([len(each.cells) for each in timelines]),
        cells & BUCKET_MASK,
        np.concatenate([each.counts for each in timelines]),
    ).get(0)
