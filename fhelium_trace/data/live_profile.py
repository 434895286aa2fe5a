"""Reads a live store's profile."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime import thresholds
from ..runtime.sources import loops_of
from . import checks, layout
from .causes import Stacks, starts_stack
from .identities import RegionId
from .layout import Code, Doing, Kind
from .live_activity import UNNAMED_KERNELS
from .live_causes import read_sources
from .profile import LEFT_OUT, Frame, Profile, ProfileBuilder, RowId, Sums, unsampled_row
from .run_times import role_of
from .set_up import Sampled, SetUp

_GPU_WORK = [Doing.KERNEL, Doing.COPYING]


def records_of(cells: NDArray[np.void], kind: int, fields: Any, count: int) -> NDArray[np.void]:
    record = np.dtype(fields)
    payloads = cells["payload"][cells["kind"] == kind, : count * record.itemsize]
    return np.asarray(np.ascontiguousarray(payloads).view(record).ravel())


class StoredStacks(NamedTuple):
    builder: ProfileBuilder
    stacks: Stacks
    numbers: Mapping[int, int]  # the builder's number for each of the store's


def read_stacks(cells: NDArray[np.void]) -> StoredStacks:
    """A stack may lack callers yet to be written."""
    builder = ProfileBuilder()
    functions, numbers = read_sources(cells, Kind.FUNCTION), {0: 0}
    records = records_of(cells, Kind.STACKS, layout.STACK_RECORD_FIELDS, layout.STACKS_A_CELL)
    loops_in = functools.cache(loops_of)
    for number, caller, line, function, owner in sorted(records[records["number"] > 0].tolist()):
        frame = LEFT_OUT
        if (source := functions.get(function)) and line < 2**31:
            loops = loops_in(source.file, source.stamp) if owner == Code.USERS else {}
            frame = Frame(source._replace(line=line), owner, loops.get(line, ()))
        caller = 0 if starts_stack(frame) else numbers.get(caller, 0)
        numbers[number] = builder.stack(caller, builder.frame(frame))
    return StoredStacks(builder, Stacks(builder.result()), numbers)


def _rows(cells: NDArray[np.void]) -> NDArray[np.void]:
    rows = records_of(cells, Kind.PROFILE, layout.PROFILE_ROW_FIELDS, layout.ROWS_A_CELL)
    return rows[(rows["ns"] > 0) & (rows["doing"] < Doing.COUNT)]


def latest_sample_ns(cells: NDArray[np.void]) -> int:
    return int(_rows(cells)["last_ns"].max(initial=0))


def read_profile(
    cells: NDArray[np.void],
    process: Mapping[str, Any],
    regions: Mapping[int, RegionId],
    stored: StoredStacks,
    names: Mapping[int, str],
) -> Profile:
    """A process that has given no GPU any work has no idle time of a GPU."""
    if not len(rows := _rows(cells)):
        return Profile()
    role, has_gpu = role_of(process), bool(np.isin(rows["doing"], _GPU_WORK).any())
    builder, stacks, numbers = stored
    timing = rows[["doing", "ns", "count", "first_ns", "last_ns", "first_visit_ns", "kernel"]]
    sampled = [
        Sampled(numbers.get(stack, 0), *rest)
        for stack, rest in zip(rows["stack"].tolist(), timing.tolist(), strict=True)
    ]
    set_up, on_main = SetUp(stacks), (rows["on_main"] > 0).tolist()
    setup_ns: dict[Sampled, float] = {}
    for wanted in (False, True):
        setup_ns |= set_up.of([x for x, own in zip(sampled, on_main, strict=True) if own == wanted])
    others = rows[["region", "watched_ns", "idle_ns"]].tolist()
    for row, is_main, (region, watched_ns, idle_ns) in zip(sampled, on_main, others, strict=True):
        is_kernel = row.doing == Doing.KERNEL
        name = names.get(row.kernel, UNNAMED_KERNELS) if is_kernel else ""
        watched_ns = min(row.ns, watched_ns) if has_gpu else 0
        parts = min(row.ns, setup_ns.get(row, 0)), watched_ns, min(watched_ns, idle_ns)
        builder.add(
            RowId(row.stack, row.doing, role, is_main, regions.get(region), name),
            checks.checked_sums(Sums(row.ns, row.visits if is_kernel else 0, *parts)),
        )
    own = [
        x
        for x, is_main in zip(sampled, on_main, strict=True)
        if is_main and x.doing != Doing.KERNEL
    ]
    rest_ns = process["wall_ms"] * 1e6 - sum(row.ns for row in own)
    if own and rest_ns >= thresholds.DEFAULT_GAP_MS * 1e6:
        before_ns = max(0, min(rest_ns, *(row.first_ns for row in own)))
        builder.add(unsampled_row(role), Sums(rest_ns, 0, before_ns))
    return builder.result()
