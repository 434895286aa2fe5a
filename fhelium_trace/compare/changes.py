"""Judges a region's mean call or total, or the wall time, across the two sides of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ..analysis.intervals import ratio_verdict
from ..runtime import thresholds
from .samples import RegionSample
from .student import ratio_interval

Side = Sequence[RegionSample]
Values = Sequence[Sequence[float]]  # the base's, and the new side's


@dataclass(frozen=True)
class Change:
    """New over base, of one figure. Without an interval, `low` and `high` are None."""

    base_ms: float
    new_ms: float
    ratio: float
    low: float | None
    high: float | None
    verdict: str
    basis: str | None
    fails: bool


def _clocks_to_read(clock: str, base: Side, new: Side) -> list[str] | None:
    """The clock to read on each side; None if that would say nothing of the region's own work.

    A call that used no GPU was done when it returned: its host time is what an offload must beat.
    """
    runs = [*base, *new]
    has_clock = [any(clock in run.means_ns for run in side) for side in (base, new)]
    is_queued = any(run.is_queued for run in runs)
    if not any(has_clock) or (clock == "ready" and is_queued):
        return None
    # A span within the host time is no sign of GPU work, and grows as the queue before it shrinks.
    says_little = is_queued or not all(has_clock)
    if clock == "device" and says_little and not any(run.outlasts_host for run in runs):
        return None
    return [clock if has else "host" for has in has_clock]


def does_less(base: Side, new: Side) -> bool:
    """Fewer calls and less time in all, as after batching: a longer call is then no slowdown."""
    line = 1 - thresholds.EQUIVALENT_SHARE
    return all(
        fmean(getattr(run, name) for run in new) < line * fmean(getattr(run, name) for run in base)
        for name in ("calls", "total_ns")
    )


def watch_other_streams(base: Side, new: Side) -> bool:
    """Whether the device spans followed the work in some of the runs, and not in the others."""
    return len({run.follows_work for run in (*base, *new) if "device" in run.means_ns}) > 1


def _has_doubled(before_ns: Sequence[float], after_ns: Sequence[float], least_ns: float) -> bool:
    """In every run against every run, so that more runs make it less likely by chance."""
    before, after = max(before_ns), min(after_ns)
    return after >= thresholds.PLAIN_RATIO * before and after - before >= least_ns


def clears_limit(low: float | None, fail_above: float | None, most_runs: int) -> bool:
    """Whether an interval from `low` fails. `most_runs` is of the side that has more: if that is
    one, the interval lacks the noise between runs, and a small slowdown does not count."""
    if low is None or fail_above is None:
        return False
    return low > 1 + fail_above and (most_runs > 1 or low >= thresholds.ONE_RUN_RATIO)


class Judge:
    """Holds what all the figures of one comparison share: the risk, the limit and the wall time."""

    def __init__(self, regions: int, fail_above: float | None, walls_ns: Values) -> None:
        self._risk = thresholds.COMPARISON_RISK / (2 * regions + 1)
        self._fail_above, self._walls_ns = fail_above, walls_ns
        wall_ns = min(map(fmean, walls_ns))
        self._least_ns = max(thresholds.PLAIN_NS, thresholds.PLAIN_WALL_SHARE * wall_ns)

    def _change(self, runs_ns: Values, batches_ns: Values = ((), ())) -> Change:
        """If only one side has several runs, their noise counts beside that of the windows."""
        base, new = map(fmean, runs_ns)
        ratio, (fewest, most) = max(1, new) / max(1, base), sorted(map(len, runs_ns))
        by_runs, by_windows = most > 1, fewest == 1 and all(batches_ns)
        if not (by_runs or by_windows):
            return Change(base / 1e6, new / 1e6, ratio, None, None, "undecided", None, False)
        ends = [ratio]
        for values, applies in ((runs_ns, by_runs), (batches_ns, by_windows)):
            ends += ratio_interval(values[0], values[1], self._risk) if applies else ()
        interval = min(ends), max(ends)
        same = thresholds.EQUIVALENT_SHARE if self._fail_above is None else self._fail_above
        verdict = ratio_verdict(interval, min(same, thresholds.CHANGE_SHARE))
        if verdict == "undecided" and ratio_verdict(interval, same) == "equivalent":
            verdict = "equivalent"
        fails = clears_limit(interval[0], self._fail_above, most)
        basis = "windows" if by_windows else "runs"
        return Change(base / 1e6, new / 1e6, ratio, *interval, verdict, basis, fails)

    def _sum(self, runs_ns: Values, processes: float = 1) -> Change:
        """A time of the whole run, summed over `processes`. A doubling needs no interval."""
        change, (base, new) = self._change(runs_ns), runs_ns
        if _has_doubled(base, new, processes * self._least_ns):
            is_above = self._fail_above is not None and min(new) > (1 + self._fail_above) * max(
                base
            )
            return replace(change, verdict="slower", fails=change.fails or is_above)
        if _has_doubled(new, base, processes * self._least_ns):
            return replace(change, verdict="faster")
        return change

    def wall(self) -> Change:
        return self._sum(self._walls_ns)

    def total(self, base: Side, new: Side) -> Change | None:
        if not (base and new) or any(run.overcounts for run in (*base, *new)):
            return None
        processes = max(1, fmean(run.processes for run in new))
        change = self._sum([[run.total_ns for run in side] for side in (base, new)], processes)
        return replace(change, fails=change.fails and not watch_other_streams(base, new))

    def clock(self, clock: str, base: Side, new: Side) -> Change | None:
        if (read := _clocks_to_read(clock, base, new)) is None:
            return None
        sides = [
            [(run.means_ns[own], run.batches_ns[own]) for run in side if own in run.means_ns]
            for side, own in zip((base, new), read, strict=True)
        ]
        if not all(sides):
            return None
        change = self._change(
            [[mean for mean, _ in side] for side in sides],
            [[ns for _, batches in side for ns in batches] for side in sides],
        )
        is_excused = does_less(base, new) or (clock != "host" and watch_other_streams(base, new))
        return replace(change, fails=change.fails and not is_excused)
