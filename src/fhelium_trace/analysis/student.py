"""Welch's interval for a ratio of times. SciPy has this, but is too large to require for it."""

import functools
import math
from collections.abc import Sequence


def _tail(t: float, freedom: float) -> float:
    """The chance that Student's variable is above t ≥ 1, by the incomplete beta's power series."""
    x, a = freedom / (freedom + t * t), freedom / 2
    term, total, n = 1.0, 0.0, 0
    while term > 1e-13 * total:
        total += term
        term *= x * (a + 0.5 + n) / (a + 1 + n)
        n += 1
    log_beta = math.lgamma(a) + math.lgamma(0.5) - math.lgamma(a + 0.5)
    return total * math.exp(a * math.log(x) + math.log1p(-x) / 2 - log_beta) / (2 * a)


@functools.cache
def critical_value(tail: float, freedom: float) -> float:
    """For a tail of at most 10%."""
    low, high = 1.0, 1e9
    while high > low * (1 + 1e-6):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if _tail(middle, freedom) > tail else (low, middle)
    return high


def _log_mean(values_ns: Sequence[float]) -> tuple[float, float]:
    """With that mean's own variance."""
    logs = [math.log(max(1.0, value)) for value in values_ns]
    mean = math.fsum(logs) / len(logs)
    return mean, math.fsum((each - mean) ** 2 for each in logs) / (len(logs) - 1) / len(logs)


def ratio_interval(
    base_ns: Sequence[float], new_ns: Sequence[float], risk: float
) -> tuple[float, float, float]:
    """New over base, in geometric means: the ratio, and ends that miss it with chance `risk`."""
    (base, base_variance), (new, new_variance) = _log_mean(base_ns), _log_mean(new_ns)
    variance, reach = base_variance + new_variance, 0.0
    if variance > 1e-24:
        parts = base_variance**2 / (len(base_ns) - 1) + new_variance**2 / (len(new_ns) - 1)
        freedom = min(200.0, max(1.0, math.floor(10 * variance**2 / parts + 1e-9) / 10))
        reach = min(100.0, critical_value(risk / 2, freedom) * math.sqrt(variance))
    return math.exp(new - base), math.exp(new - base - reach), math.exp(new - base + reach)
