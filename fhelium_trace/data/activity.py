"""What mode `exact` saw of one region, or of a whole run. Like all data, it adds and subtracts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .layout import ACTIVITY_COLUMNS, Bound, Ranked

Ranking = Mapping[Any, tuple[float, float]]  # a count and nanoseconds for each


def blank_activity_tables() -> NDArray[np.float64]:
    return np.zeros((2 * Bound.COUNT, ACTIVITY_COLUMNS))


@dataclass(frozen=True, eq=False)
class ActivityData:
    # A region's rows are by Bound, and then again for first calls. A run's are by Account.
    tables: NDArray[np.float64] = field(default_factory=blank_activity_tables)
    # By Ranked, and then again for first calls. Kernels are by name, and waits by RegionId, where
    # an empty path is outside all regions.
    rankings: tuple[Ranking, ...] = ({},) * (2 * Ranked.COUNT)

    def ranking(self, which: int) -> Ranking:
        """Of all calls."""
        parts = self.rankings[which :: Ranked.COUNT]
        return ranking_of((name, *figures) for part in parts for name, figures in part.items())

    def without_first_calls(self) -> "ActivityData":
        """Unless there are no others."""
        if self.tables[: Bound.COUNT, 0].sum() < 1:
            return self
        tables = self.tables.copy()
        tables[Bound.COUNT :] = 0
        return ActivityData(tables, self.rankings[: Ranked.COUNT] + ({},) * Ranked.COUNT)


def ranking_of(entries: Iterable[tuple[Any, float, float]]) -> Ranking:
    """Those of one name are added up. One that lost its place between two readings is left out."""
    sums: dict[Any, tuple[float, float]] = defaultdict(lambda: (0.0, 0.0))
    for name, count, ns in entries:
        sums[name] = sums[name][0] + count, sums[name][1] + ns
    return {name: figures for name, figures in sums.items() if min(figures) > 0}


def _combined(parts: list[tuple[int, ActivityData]]) -> ActivityData:
    def ranking(which: int) -> Ranking:
        return ranking_of(
            (name, sign * count, sign * ns)
            for sign, part in parts
            for name, (count, ns) in part.rankings[which].items()
        )

    tables = sum((sign * part.tables for sign, part in parts), blank_activity_tables())
    return ActivityData(np.maximum(0, tables), tuple(map(ranking, range(2 * Ranked.COUNT))))


def merge_activity(parts: Iterable[ActivityData | None]) -> ActivityData | None:
    seen = [(1, part) for part in parts if part is not None]
    return _combined(seen) if seen else None


def activity_since(later: ActivityData | None, earlier: ActivityData | None) -> ActivityData | None:
    if later is None or earlier is None:
        return later
    added = _combined([(1, later), (-1, earlier)])
    return added if added.tables.any() else None
