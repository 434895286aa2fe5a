"""A sparse HDR histogram of nanoseconds, with an exact count, total, minimum and maximum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .buckets import bucket_range
from .layout import HALF_BUCKET_BITS

Integers = NDArray[np.int64]
Buckets = NDArray[np.uint16]


def combine(buckets: Buckets, counts: Integers) -> tuple[Buckets, Integers]:
    """The same counts with each bucket once, in order, and none empty."""
    least = int(buckets.min(initial=0xFFFF))
    sums = np.zeros(int(buckets.max(initial=least)) - least + 1, np.int64)
    np.add.at(sums, buckets.astype(np.intp) - least, counts)
    filled = sums.nonzero()[0]
    return (filled + least).astype(np.uint16), sums[filled]


def run_starts(values: Integers) -> Integers:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]])[: len(values)])


def combine_sparse(places: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """Like `combine`, for places that may lie far apart. It keeps only sums above zero."""
    if places.max(initial=0) <= 0xFFFF:  # as in merging, where it is far quicker
        buckets, sums = combine(places.astype(np.uint16), counts)
        places = buckets.astype(np.int64)
    else:
        order = places.argsort(kind="stable")
        starts = run_starts(places := places[order])
        places, sums = places[starts], np.add.reduceat(counts[order], starts)
    return places[sums > 0], sums[sums > 0]


def bucket_ranges_ns(buckets: Integers) -> tuple[Integers, Integers]:
    shifts = np.maximum(0, (buckets >> HALF_BUCKET_BITS) - 1)
    least = np.left_shift(buckets - (shifts << HALF_BUCKET_BITS), shifts)
    return least, least + (np.left_shift(1, shifts) - 1)


class Percentiles(NamedTuple):
    p50: int
    p90: int
    p99: int
    p999: int


@dataclass(frozen=True, eq=False)
class Histogram:
    """Never empty: where nothing was measured there is no histogram."""

    buckets: Buckets  # ascending
    counts: Integers  # all above zero
    total_ns: int
    min_ns: int
    max_ns: int

    @cached_property
    def count(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def percentiles_ns(self) -> Percentiles:
        """Nearest-rank percentiles, each the top of its bucket as HdrHistogram reports it."""
        ranks = [-(-self.count * thousandths // 1000) for thousandths in (500, 900, 990, 999)]
        buckets = self.buckets[self.counts.cumsum().searchsorted(ranks)].tolist()
        return Percentiles(
            *[min(self.max_ns, max(self.min_ns, bucket_range(b)[1])) for b in buckets]
        )

    @property
    def median_ns(self) -> int:
        return self.percentiles_ns.p50

    def log_deviation(self) -> float:
        """The standard deviation of the values' base-2 logarithms."""
        logs, weights = np.log2(self.ranges_ns()[1] + 1.0), self.counts / self.count
        return float(np.sqrt((logs - logs @ weights) ** 2 @ weights))

    def ranges_ns(self) -> tuple[Integers, Integers]:
        """The least and the greatest value of each of its buckets."""
        return bucket_ranges_ns(self.buckets.astype(np.int64))

    def since(self, earlier: "Histogram") -> "Histogram | None":
        """The values added after `earlier`. An old extreme is only known to its bucket."""
        buckets, counts = combine(
            np.concatenate([self.buckets, earlier.buckets]),
            np.concatenate([self.counts, -earlier.counts]),
        )
        if (counts < 0).any():
            raise ValueError("it holds calls that the later one lacks")
        if not len(buckets):
            return None
        total = self.total_ns - earlier.total_ns
        if counts.sum() == 1:
            return Histogram(buckets, counts, total, total, total)
        least = max(self.min_ns, bucket_range(int(buckets[0]))[0])
        greatest = min(self.max_ns, bucket_range(int(buckets[-1]))[1])
        return Histogram(buckets, counts, total, least, greatest)


def merge_histograms(histograms: Sequence[Histogram]) -> Histogram:
    if len(histograms) == 1:
        return histograms[0]
    return Histogram(
        *combine(
            np.concatenate([histogram.buckets for histogram in histograms]),
            np.concatenate([histogram.counts for histogram in histograms]),
        ),
        total_ns=sum(histogram.total_ns for histogram in histograms),
        min_ns=min(histogram.min_ns for histogram in histograms),
        max_ns=max(histogram.max_ns for histogram in histograms),
    )
