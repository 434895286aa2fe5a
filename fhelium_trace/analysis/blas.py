"""The BLAS and LAPACK calls of a run, by routine and shape, whoever made them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..data.journal import mark_of
from ..data.layout import BLAS_MODULE, CUBLAS_MODULE, Calls, OperandColumn, Series, Table
from ..data.model import RegionData, RegionId, RunData
from ..data.run_times import elapsed_ms, span_of_run_ns

_UNSEEN = "A BLAS that is linked statically cannot be seen"
NO_BLAS_SEEN = f"No BLAS, LAPACK or cuBLAS call was seen. {_UNSEEN}; `ldd` lists the shared ones."
_WITHOUT_WORK = ("workspace query", "invalid arguments")
_WORTH_ADVICE = 0.1  # of the run's time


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


def _figures(region: RegionData) -> list[float]:
    columns = [OperandColumn.REUSED_CALLS, OperandColumn.ADDING_CALLS]
    return [
        region.count(Series.HOST),
        region.total_ns(Series.HOST),
        *region.tables[Table.CALLS, [Calls.FLOPS, Calls.BYTES]],
        *region.tables[Table.READBACK, columns],
    ]


def is_cublas(identity: RegionId) -> bool:
    return identity.path[-1].module == CUBLAS_MODULE


def _on_cpu(run: RunData) -> dict[RegionId, RegionData]:
    return {
        identity: region
        for identity, region in run.regions.items()
        if identity.path[-1].module == BLAS_MODULE
        and identity.key not in _WITHOUT_WORK
        and region.count(Series.HOST)
    }


def shape_calls(run: RunData) -> list[ShapeCalls]:
    """Greatest time first."""
    parts = defaultdict(list)
    for identity, region in _on_cpu(run).items():
        parts[identity.path[-1].name, identity.key or ""].append(_figures(region))
    found = []
    for (routine, key), figures in parts.items():
        calls, ns, flops, size, reused, adding = np.sum(figures, axis=0).tolist()
        counts = round(reused), round(adding)
        found.append(ShapeCalls(routine, key, round(calls), ns, flops, size, *counts))
    return sorted(found, key=lambda each: (-each.cpu_ns, each.routine, each.key))


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    total, reached = 0.0, -np.inf
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def elapsed_ns(run: RunData) -> float:
    """The time during which any of the processes ran."""
    starts = [span_of_run_ns([each])[0] for each in run.processes]
    times = [elapsed_ms(each) * 1e6 for each in run.processes]
    origin = min(starts, default=0)
    return _covered((x - origin, x - origin + ns) for x, ns in zip(starts, times, strict=True))


def calls_at_once(run: RunData) -> float:
    """Among how many threads and processes the calls are shared. Only the busiest one's part of
    their time can shorten the run. Threads are judged by the single calls that are kept."""
    regions = _on_cpu(run)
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
        total_ns / (elapsed_ns(run) or 1),
        1.0,
    )


def blas_remark(run: RunData) -> str | None:
    """What a report says of the hooks, if they were on."""
    on_cpu = _on_cpu(run)
    if not on_cpu and not any(map(is_cublas, run.regions)):
        return NO_BLAS_SEEN if any(each.get("blas") for each in run.processes) else None
    cpu_ns = sum(each.total_ns(Series.HOST) for each in on_cpu.values())
    is_worth = cpu_ns > _WORTH_ADVICE * elapsed_ns(run)
    advice = " `fhelium-trace advise` says whether offloading these calls would pay." * is_worth
    return f"{_UNSEEN}, so its calls have no rows.{advice}"
