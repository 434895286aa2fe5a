"""What mode `exact` saw of one region, or of a whole run. Like all data, it adds and subtracts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .layout import ACTIVITY_COLUMNS, Bound

Ranking = Mapping[Any, tuple[float, float]]  # a count and nanoseconds for each


def blank_activity_tables() -> NDArray[np.float64]:
    return np.zeros((2 * Bound.COUNT, ACTIVITY_COLUMNS))


@dataclass(frozen=True, eq=False)
class ActivityData:
    # A region's rows are by Bound, and then again for first calls. A run's are by Account.
    tables: NDArray[np.float64] = field(default_factory=blank_activity_tables)
    kernels: Ranking = field(default_factory=dict)  # by name
    waited: Ranking = field(default_factory=dict)  # by RegionId; an empty path is outside them all


def ranking_of(entries: Iterable[tuple[Any, float, float]]) -> Ranking:
    """Those of one name are added up. One that lost its place between two readings is left out."""
    sums: dict[Any, tuple[float, float]] = defaultdict(lambda: (0.0, 0.0))
    for name, count, ns in entries:
        sums[name] = sums[name][0] + count, sums[name][1] + ns
    return {name: figures for name, figures in sums.items() if min(figures) > 0}


def _combined(parts: list[tuple[int, ActivityData]]) -> ActivityData:
    def ranking(which: str) -> Ranking:
        return ranking_of(
            (name, sign * count, sign * ns)
            for sign, part in parts
            for name, (count, ns) in getattr(part, which).items()
        )

    tables = sum((sign * part.tables for sign, part in parts), blank_activity_tables())
    return ActivityData(np.maximum(0, tables), ranking("kernels"), ranking("waited"))


def merge_activity(parts: Iterable[ActivityData | None]) -> ActivityData | None:
    seen = [(1, part) for part in parts if part is not None]
    return _combined(seen) if seen else None


def activity_since(later: ActivityData | None, earlier: ActivityData | None) -> ActivityData | None:
    if later is None or earlier is None:
        return later
    added = _combined([(1, later), (-1, earlier)])
    return added if added.tables.any() else None
