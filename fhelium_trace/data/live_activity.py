"""Reads the cells that modes `auto` and `exact` add to a live store."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ..runtime.demangling import demangled
from . import checks, layout
from .activity import ActivityData, Ranking, blank_activity_tables, ranking_of, ranks_kernels
from .identities import RegionId
from .layout import WORDS, Kind

_ENTRY = np.dtype(layout.RANKING_ENTRY_FIELDS)
UNNAMED_KERNELS = "(other kernels)"


def read_names(cells: NDArray[np.void], kind: int) -> dict[int, bytes]:
    texts: dict[int, bytes] = defaultdict(bytes)
    for payload in map(bytes, cells["payload"][cells["kind"] == kind]):
        texts[int.from_bytes(payload[:4], "little")] += payload[4:].rstrip(b"\0")
    return {number: text for number, text in texts.items() if number}


def read_kernel_names(cells: NDArray[np.void]) -> dict[int, str]:
    return {number: demangled(text) for number, text in read_names(cells, Kind.NAME).items()}


def read_activity(
    cells: NDArray[np.void], identities: Mapping[int, RegionId], names: Mapping[int, str]
) -> dict[int, ActivityData]:
    """By owner. `names` are the kernels'."""
    tables: dict[int, NDArray[np.float64]] = defaultdict(blank_activity_tables)
    for cell in cells[cells["kind"] == Kind.ACTIVITY]:
        owner, series, start = int(cell["owner"]), int(cell["series"]), int(cell["part"]) * WORDS
        if series < layout.ACTIVITY_TABLES and start < layout.ACTIVITY_COLUMNS:
            tables[owner][series, start : start + WORDS] = cell["payload"].view("<f8")
    entries: dict[tuple[int, int], list[tuple[int, float, float]]] = defaultdict(list)
    for cell in cells[cells["kind"] == Kind.RANKING]:
        listed = cell["payload"][: layout.RANKED_A_CELL * _ENTRY.itemsize].view(_ENTRY)
        entries[int(cell["owner"]), int(cell["series"])] += listed.tolist()
    regions = {**identities, layout.PROCESS: RegionId((), None)}

    def ranking(owner: int, series: int) -> Ranking:
        listed = entries[owner, series]
        if ranks_kernels(series):
            return ranking_of(
                (names.get(each, UNNAMED_KERNELS), count, ns) for each, count, ns in listed
            )
        return ranking_of(
            (regions[each], count, ns) for each, count, ns in listed if each in regions
        )

    found = {
        owner: ActivityData(own, tuple(ranking(owner, each) for each in range(layout.RANKINGS)))
        for owner, own in tables.items()
    }
    checks.check_activities(found.values())
    return found
