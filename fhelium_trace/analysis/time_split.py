"""Where the run's time went: into set-up, or to the host alone, both sides, or the GPU alone."""

from collections.abc import Sequence

from .findings.costs import Costs
from .stats import LineStats, TimeSplit


def time_split(rows: Sequence[LineStats], costs: Costs) -> TimeSplit:
    """The GPU is alone at work while the host waits for it, or for a copy that is under way."""
    main = [row for row in rows if row.thread == "main"]
    setup_ms = sum(row.setup_ms or 0 for row in main)
    unsampled_ms = sum(row.host_ms - (row.setup_ms or 0) for row in main if not row.cause)
    host_ms = both_ms = gpu_ms = 0.0
    for cost in costs.steady:
        if cost.row.cause in ("gpu-wait", "copy"):
            idle_ms = cost.ms * min(1, (cost.row.idle_ms or 0) / cost.row.host_ms)
        else:
            idle_ms = cost.gain_ms
        host_ms += idle_ms
        if cost.is_waiting or cost.row.cause in ("gpu-wait", "copy"):
            gpu_ms += cost.ms - idle_ms
        else:
            both_ms += cost.ms - idle_ms
    return TimeSplit(setup_ms, host_ms, both_ms, gpu_ms, unsampled_ms)
