"""Whether the calls that `every` chose can speak for those that it passed over."""

import math
from collections.abc import Iterable

from ..data.layout import Series
from ..data.model import RegionData
from ..runtime import thresholds
from .evidence import Evidence, pooled


def _error(calls: Evidence) -> float:
    """Of a class's weight, from how many of its calls happened to be chosen."""
    return calls.weight / math.sqrt(calls.calls) if calls.calls > 0 else 0.0


def wins_clearly(region: RegionData, classes: Iterable[Evidence], passed_over: int) -> bool:
    """The heaviest class must lead by more than chance, and by more than the chosen calls differ
    from all in host time, which shows rare long calls that were missed."""
    best, second, *others = sorted(classes, key=lambda calls: -calls.weight)
    chosen, lead = pooled([best, second, *others]), best.weight - second.weight
    unknown = passed_over / (passed_over + max(0, chosen.calls))
    error = math.hypot(_error(best), _error(second)) * math.sqrt(unknown)
    if Series.HOST not in region.histograms or lead < thresholds.SAMPLING_Z * error:
        return False
    missed = abs(region.later_mean_ns(Series.HOST) * chosen.calls - chosen.host)
    return missed <= thresholds.EXPLAINED_SHARE * lead


def is_clear_of(share: float, line: float, calls: Evidence) -> bool:
    """For a busy share. The samples within one call say nothing of the other calls."""
    error = math.sqrt(max(0, line * (1 - line)) / max(1, min(calls.calls, calls.samples)))
    return abs(share - line) >= thresholds.SAMPLING_Z * error
