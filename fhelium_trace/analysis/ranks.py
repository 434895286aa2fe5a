"""How a region's time is spread over ranks, and which ranks hold the others up."""

import re
import statistics

from ..data.model import RegionData
from ..runtime import thresholds
from .stats import Finding, RankSpread, RegionStats
from .units import duration, listed

# In a collective, it is the ranks that arrive early that take long.
_WAITING = re.compile(
    r"all_?(reduce|gather|to_?all)|reduce_?scatter|barrier|b(road)?cast|recv|wait", re.I
)


def mean_calls_ns(region: RegionData) -> dict[int, float]:
    """By rank, without each process's first call where there are others."""
    means = {}
    for rank, (calls, ns, firsts, first_ns) in region.by_rank.items():
        if calls > 0:
            means[rank] = max(0, ns - first_ns) / (calls - firsts) if calls > firsts else ns / calls
    return means


def spread(region: RegionData, name: str, gap_ns: float) -> RankSpread | None:
    means = mean_calls_ns(region)
    if len(means) < 2:
        return None
    usual = statistics.median_low(means.values())
    line = max(thresholds.STRAGGLER_RATIO * usual, usual + gap_ns)
    slow = [] if _WAITING.search(name) else [rank for rank in means if means[rank] > line]
    return RankSpread(
        count=len(means),
        min_ms=min(means.values()) / 1e6,
        median_ms=usual / 1e6,
        max_ms=max(means.values()) / 1e6,
        slowest=max(sorted(means), key=lambda rank: means[rank]),
        stragglers=tuple(sorted(slow, key=lambda rank: (-means[rank], rank))),
    )


def straggler_finding(region: RegionStats, wall_ms: float) -> Finding | None:
    """`wall_ms` is the longest process's. What is at stake is the slowest rank's extra time."""
    ranks = region.ranks
    if ranks is None or not ranks.stragglers:
        return None
    at_stake_ms = (ranks.max_ms - ranks.median_ms) * region.calls / ranks.count
    if at_stake_ms < thresholds.STRAGGLER_SHARE * wall_ms:
        return None
    advice = "Look at that rank's data, GPU and machine."
    if ranks.count == 2:
        advice += " If this region waits for the other rank, then that one is the late one."
    return Finding(
        "straggler",
        region.path,
        region.key,
        at_stake_ms,
        f"A call takes up to {duration(ranks.max_ms * 1e6)} on"
        f" {listed([f'rank {rank}' for rank in ranks.stragglers])}, against"
        f" {duration(ranks.median_ms * 1e6)} on the median of {ranks.count:,} ranks.",
        advice,
    )
