"""When a run began and ended."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any


def elapsed_ms(process: Mapping[str, Any]) -> float:
    """From its start to its end. The wall time of folded workers is a sum."""
    return float(process.get("span_ms", process["wall_ms"]))


def span_of_run_ns(processes: Sequence[Mapping[str, Any]]) -> tuple[int, int]:
    """The run's start and end, from 1970. A process's start is known to the millisecond."""
    starts = [int(datetime.fromisoformat(p["started"]).timestamp() * 1e3 + 0.01) for p in processes]
    ends = [
        start + 2 + math.ceil(elapsed_ms(p)) for start, p in zip(starts, processes, strict=True)
    ]
    return min(starts, default=0) * 10**6, max(ends, default=0) * 10**6
