"""A run's BLAS and LAPACK calls on the CPU, by routine and shape, whoever made them."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from ..analysis.blas import NO_BLAS_SEEN, is_cublas, is_hooked, on_cpu
from ..analysis.overflow import may_hold, overflow_of
from ..data.journal import mark_of
from ..data.layout import Calls, OperandColumn, Series, Table
from ..data.model import RunData
from ..data.run_times import elapsed_ns


class ShapeCalls(NamedTuple):
    """Warm-up calls are left out."""

    routine: str
    key: str
    calls: int
    cpu_ns: float
    flops: float
    bytes: float
    reused_calls: int
    adding_calls: int  # those that add to their result, and so read it too


def shape_calls(run: RunData) -> list[ShapeCalls]:
    """Greatest time first."""
    parts, operands = defaultdict(list), [OperandColumn.REUSED_CALLS, OperandColumn.ADDING_CALLS]
    for (path, key), region in on_cpu(run).items():
        host = region.count(Series.HOST), region.total_ns(Series.HOST)
        work = region.tables[Table.CALLS, [Calls.FLOPS, Calls.BYTES]]
        parts[path[-1].name, key or ""].append(
            [*host, *work, *region.tables[Table.READBACK, operands]]
        )
    found = []
    for (routine, key), figures in parts.items():
        calls, ns, flops, size, reused, adding = np.sum(figures, axis=0).tolist()
        counts = round(reused), round(adding)
        found.append(ShapeCalls(routine, key, round(calls), ns, flops, size, *counts))
    return sorted(found, key=lambda each: (-each.cpu_ns, each.routine, each.key))


def why_no_shapes(run: RunData) -> str:
    if is_hooked(run) and (overflow := overflow_of(run)):
        return f"there is no shape to advise on. {may_hold(overflow, 'BLAS or LAPACK calls')}"
    if any(map(is_cublas, run.regions)):
        return "this run has only cuBLAS calls, which are on the GPU already. Read its report."
    if is_hooked(run):
        return f"there is nothing to advise on. {NO_BLAS_SEEN}"
    return (
        "this run has no BLAS or LAPACK calls. Record them with `fhelium-trace run --blas`, or"
        " instrument_blas()."
    )


def calls_at_once(run: RunData) -> float:
    """Among how many threads and processes the calls are shared. Only the busiest one's part of
    their time can shorten the run. Threads are judged by the single calls that are kept."""
    regions = on_cpu(run)
    marks = np.array(list(map(mark_of, regions)), np.uint64)
    calls = run.journal[np.isin(run.journal["region"], marks)]
    by_thread = Counter[tuple[int, int]]()
    for process, thread, ns in calls[["process", "thread", "host_ns"]].tolist():
        by_thread[process, thread] += ns
    times = [(x.total_ns(Series.HOST), max(1, x.tally(Calls.FIRST))) for x in regions.values()]
    total_ns = sum(ns for ns, _ in times)
    return max(
        by_thread.total() / (max(by_thread.values(), default=0) or 1),
        total_ns / (sum(ns / processes for ns, processes in times) or 1),
        total_ns / (elapsed_ns(run.processes) or 1),
        1.0,
    )
