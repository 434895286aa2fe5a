"""Chooses the calls that every="auto" times on the device. native/core/budget.c says how."""

from ...runtime.thresholds import EVENT_PAIR_NS, LEAST_BUDGET_SHARE, RATE_MEMORY_NS
from . import state


class CallRate:
    """A call rate: a number of calls and the time over which they came, both decaying with age."""

    def __init__(self) -> None:
        self.calls = self.ns = 0.0
        self._latest_ns = 0

    def count(self, now: int) -> tuple[float, float]:
        """Returns the time since the previous call, and the factor by which the sums decayed."""
        gap_ns = min(max(0, now - self._latest_ns), RATE_MEMORY_NS) if self.calls else 0
        kept = 1 - gap_ns / RATE_MEMORY_NS
        self.calls, self.ns, self._latest_ns = self.calls * kept + 1, self.ns * kept + gap_ns, now
        return gap_ns, kept


class Spending:
    def __init__(self) -> None:
        self._all = CallRate()
        self._regions_ns = 0.0
        self._costs_ns = [0.0, 0.0]

    def chance(self, region: CallRate, now: int) -> float:
        everyone = self._all
        self._regions_ns = self._regions_ns * everyone.count(now)[1] + region.count(now)[0]
        allowed_ns = state.budget * everyone.ns
        spent_ns = min(everyone.calls * self._costs_ns[0], (1 - LEAST_BUDGET_SHARE) * allowed_ns)
        share = region.ns / (max(self._regions_ns, everyone.ns) + 1)
        return (allowed_ns - spent_ns) * share / region.calls / (self._costs_ns[1] + EVENT_PAIR_NS)

    def note_cost(self, timed: bool, ns: int) -> None:
        cost = self._costs_ns[timed]
        self._costs_ns[timed] = cost + (min(ns, 2 * cost) - cost) / 8 if cost else ns


spending = Spending()
