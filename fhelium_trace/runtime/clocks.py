"""Real time, also in a test that has frozen the clocks of the `time` module, as freezegun does."""

import functools
import time
from collections.abc import Callable

now_ns: Callable[[], int]
epoch_ns: Callable[[], int]
if hasattr(time, "clock_gettime_ns"):
    now_ns = functools.partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC)
    epoch_ns = functools.partial(time.clock_gettime_ns, time.CLOCK_REALTIME)
else:
    now_ns, epoch_ns = time.perf_counter_ns, time.time_ns


def seconds() -> float:
    return now_ns() / 1e9


def perf_counter() -> Callable[[], float]:
    """`time.perf_counter`, unless that stands still."""
    return seconds if time.perf_counter.__module__.startswith("freezegun") else time.perf_counter
