"""When a run began and ended, and whose time is the run's."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any


def elapsed_ms(process: Mapping[str, Any]) -> float:
    """From its start to its end, but for the time between a notebook's cells. The wall time of
    folded workers is a sum."""
    return float(process.get("span_ms", process["wall_ms"]))


def between_cells_ms(process: Mapping[str, Any]) -> float:
    """The time in which an IPython shell waited for input. It is no part of the wall time."""
    return float(process.get("between_cells_ms", 0))


def span_of_run_ns(processes: Sequence[Mapping[str, Any]]) -> tuple[int, int]:
    """The run's start and end, from 1970. A process's start is known to the millisecond."""
    starts = [int(datetime.fromisoformat(p["started"]).timestamp() * 1e3 + 0.01) for p in processes]
    ends = [
        start + 2 + math.ceil(elapsed_ms(p) + between_cells_ms(p))
        for start, p in zip(starts, processes, strict=True)
    ]
    return min(starts, default=0) * 10**6, max(ends, default=0) * 10**6


def elapsed_ns(processes: Sequence[Mapping[str, Any]]) -> float:
    """The time during which any of the processes ran."""
    spans = sorted((span_of_run_ns([each])[0], elapsed_ms(each) * 1e6) for each in processes)
    total = reached = 0.0
    for start_ns, ns in spans:
        start = start_ns - spans[0][0]  # a float could not hold the time from 1970 exactly
        total += max(0, start + ns - max(start, reached))
        reached = max(reached, start + ns)
    return total


def role_of(process: Mapping[str, Any]) -> str:
    """A root is a program of its own. A subprocess is one that the run's own Python started."""
    if process.get("worker"):
        return "worker"
    if process["rank"] is not None:
        return "rank"
    return "subprocess" if process.get("subprocess") else "root"


def wall_ns_by_role(processes: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    walls = dict.fromkeys(map(role_of, processes), 0.0)
    for each in processes:
        walls[role_of(each)] += each["wall_ms"] * 1e6
    return walls


def main_role(processes: Sequence[Mapping[str, Any]]) -> str | None:
    """That of the processes whose time is the run's. Above ranks, a root is only their launcher."""
    roles = set(map(role_of, processes))
    return next((each for each in ("rank", "root", "subprocess") if each in roles), None)


def main_processes(processes: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    role = main_role(processes)
    return [each for each in processes if role_of(each) == role]


def whole_ms(processes: Sequence[Mapping[str, Any]]) -> float:
    """What shares are of: the main processes' wall time. With none, or if they are a server's
    workers, it is the time from the first start to the last end."""
    mains = main_processes(processes)
    if processes[1:] and all(each.get("sibling") for each in mains):
        start_ns, end_ns = span_of_run_ns(processes)
        return (end_ns - start_ns) / 1e6
    folded_ms = sum(each.get("roots_ms", 0) for each in processes)
    return float(sum(each["wall_ms"] for each in mains or processes) + folded_ms)
