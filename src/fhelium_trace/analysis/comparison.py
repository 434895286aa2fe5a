"""Compares the runs of two versions of a program. docs/comparing.md has the method."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from ..runtime import thresholds
from .intervals import ratio_verdict
from .pairing import pair_up
from .samples import CLOCKS, Name, RegionSample, RunSample
from .student import ratio_interval
from .units import listed


@dataclass(frozen=True)
class Change:
    """New over base, on one clock. Without an interval, `low` and `high` are None."""

    base_ms: float
    new_ms: float
    ratio: float
    low: float | None
    high: float | None
    verdict: str
    basis: str | None
    fails: bool


@dataclass(frozen=True)
class RegionChange:
    """One region in both versions, as means of their runs. A side that lacks it has None."""

    path: tuple[str, ...]
    key: str | None
    base_path: tuple[str, ...] | None
    status: str
    base_calls: float | None
    new_calls: float | None
    base_total_ms: float | None
    new_total_ms: float | None
    is_estimate: bool
    break_even_calls: int | None
    host: Change | None = None
    device: Change | None = None
    ready: Change | None = None

    def changes(self) -> Iterator[tuple[str, Change]]:
        return ((clock, each) for clock in CLOCKS if (each := getattr(self, clock)) is not None)


@dataclass(frozen=True)
class BreakEven:
    """How many calls of one region would make the whole run as quick as the base."""

    path: tuple[str, ...]
    key: str | None
    calls: int
    calls_made: float


@dataclass(frozen=True)
class Outcome:
    base_runs: int
    new_runs: int
    fail_above: float | None
    failed: bool
    wall: Change
    break_even: BreakEven | None
    regions: tuple[RegionChange, ...]
    warnings: tuple[str, ...]


class _Judge:
    def __init__(self, tests: int, fail_above: float | None) -> None:
        self._risk, self._fail_above = thresholds.COMPARISON_RISK / tests, fail_above

    def change(
        self, base_ns: Sequence[float], new_ns: Sequence[float], basis: str | None
    ) -> Change:
        """Each side has a value for each run or batch. With no `basis` there is no interval."""
        base, new = fmean(base_ns), fmean(new_ns)
        if basis is None:
            ratio = max(1, new) / max(1, base)
            return Change(base / 1e6, new / 1e6, ratio, None, None, "undecided", None, False)
        ratio, low, high = ratio_interval(base_ns, new_ns, self._risk)
        same = thresholds.EQUIVALENT_SHARE if self._fail_above is None else self._fail_above
        verdict = ratio_verdict((low, high), min(same, thresholds.CHANGE_SHARE))
        if verdict == "undecided" and ratio_verdict((low, high), same) == "equivalent":
            verdict = "equivalent"
        fails = self._fail_above is not None and low > 1 + self._fail_above
        return Change(base / 1e6, new / 1e6, ratio, low, high, verdict, basis, fails)

    def clock(
        self, clock: str, base: Sequence[RegionSample], new: Sequence[RegionSample]
    ) -> Change | None:
        """Work that used no GPU was ready when it returned: that is what an offload must beat."""
        has_clock = [any(clock in run.means_ns for run in side) for side in (base, new)]
        read = [clock if has or clock != "ready" else "host" for has in has_clock]
        sides = [
            [(run.means_ns[own], run.batches_ns[own]) for run in side if own in run.means_ns]
            for side, own in zip((base, new), read, strict=True)
        ]
        if not all(sides) or not any(has_clock):
            return None
        means = [[mean for mean, _ in side] for side in sides]
        if min(map(len, means)) > 1:
            return self.change(means[0], means[1], "runs")
        plain = self.change(means[0], means[1], None)
        batches = [[ns for _, each in side for ns in each] for side in sides]
        if not all(batches):
            return plain
        judged = self.change(batches[0], batches[1], "windows")
        return replace(judged, base_ms=plain.base_ms, new_ms=plain.new_ms)


def _may_be_faster(host: Change | None, ready: Change | None) -> bool:
    """By the clock that reads more, or without an interval, by its means."""
    if host is None:
        return False
    is_async = ready is not None and ready.new_ms > (1 + thresholds.EQUIVALENT_SHARE) * host.new_ms
    change = ready if ready is not None and is_async else host
    return change.verdict == "faster" if change.basis else change.ratio < 1


def _first_and_later_ns(side: Sequence[RegionSample]) -> tuple[float, float] | None:
    """A run's first calls in all, and the mean of its later ones."""
    later_calls = sum(run.calls - run.first_calls for run in side)
    if not later_calls or not all(run.first_calls for run in side):
        return None
    later_ns = sum(run.total_ns - run.first_ns for run in side) / later_calls
    return fmean(run.first_ns for run in side), later_ns


def _break_even(base: Sequence[RegionSample], new: Sequence[RegionSample]) -> int | None:
    """From how many calls on the new total is the smaller, if it starts dearer and runs cheaper."""
    before, after = _first_and_later_ns(base), _first_and_later_ns(new)
    if before is None or after is None:
        return None
    set_up_ns, saving_ns = after[0] - before[0], before[1] - after[1]
    if set_up_ns < thresholds.COLD_START_NS or saving_ns <= thresholds.CHANGE_SHARE * before[1]:
        return None
    return round(fmean(run.first_calls for run in new)) + math.floor(set_up_ns / saving_ns) + 1


def _region(
    name: Name,
    base_name: Name | None,
    base: Sequence[RegionSample],
    new: Sequence[RegionSample],
    judge: _Judge,
) -> RegionChange:
    changes = {clock: judge.clock(clock, base, new) for clock in CLOCKS}
    is_faster = _may_be_faster(changes["host"], changes["ready"])
    return RegionChange(
        path=name[0],
        key=name[1],
        base_path=base_name and base_name[0],
        status="added" if not base else "gone" if not new else "matched",
        base_calls=fmean(run.calls for run in base) if base else None,
        new_calls=fmean(run.calls for run in new) if new else None,
        base_total_ms=fmean(run.total_ns for run in base) / 1e6 if base else None,
        new_total_ms=fmean(run.total_ns for run in new) / 1e6 if new else None,
        is_estimate=any(run.is_estimate for run in (*base, *new)),
        break_even_calls=_break_even(base, new) if is_faster else None,
        **changes,
    )


def _run_break_even(
    wall: Change, regions: Sequence[RegionChange], later_savings_ms: Sequence[float]
) -> BreakEven | None:
    """Set-up is often outside the region that it serves: an import, or an upload. So if the run
    got slower while a region got faster, count all the difference against that region."""
    gains = [
        (saving * region.new_calls, saving, region)
        for region, saving in zip(regions, later_savings_ms, strict=True)
        if saving > 0 and region.new_calls and _may_be_faster(region.host, region.ready)
    ]
    is_slower = (
        wall.verdict == "slower" if wall.basis else wall.ratio > 1 + thresholds.EQUIVALENT_SHARE
    )
    if not (is_slower and gains):
        return None
    _, saving, region = max(gains, key=lambda gain: gain[0])
    made = region.new_calls or 0
    needed = math.floor(made + (wall.new_ms - wall.base_ms) / saving) + 1
    return BreakEven(region.path, region.key, needed, made)


def _facts(process: Mapping[str, Any]) -> dict[str, object]:
    devices = process["cuda"].get("devices", ())
    return {
        "CPU": process["cpu"].get("model"),
        "usable cores": process["resources"].get("usable_cores"),
        "GPU": listed(sorted({str(device.get("name")) for device in devices})) or None,
        "driver": process["cuda"].get("driver"),
        "host": process["hostname"],
        "mode": process["mode"],
        "recorder": process["recorder"],
    }


def _warnings(base: Sequence[RunSample], new: Sequence[RunSample]) -> Iterator[str]:
    """A side that uses no GPU is no other machine: that is what an offload is compared with."""
    sides = [[_facts(each) for run in side for each in run.processes] for side in (base, new)]
    for fact in sides[0][0]:
        before, after = ({str(p[fact]) for p in side if p[fact] is not None} for side in sides)
        if before and after and before != after:
            kind = "modes" if fact in ("mode", "recorder") else "machines"
            yield (
                f"The {kind} differ: {fact} {listed(sorted(before))} in the base,"
                f" {listed(sorted(after))} in the new."
            )
    for label, side in (("base", base), ("new", new)):
        if len({tuple(sorted(run.regions, key=str)) for run in side}) > 1:
            yield f"The {label} runs do not all have the same regions. Are they of one program?"
    if min(len(base), len(new)) == 1:
        which = "a side" if len(base) == len(new) else "on one side"
        yield (
            f"With one run {which}, run-to-run noise cannot be seen: the intervals show only the"
            " variation within a run, and are too narrow. Save five runs a side."
        )


def _by_name(runs: Sequence[RunSample]) -> dict[Name, list[RegionSample]]:
    samples: dict[Name, list[RegionSample]] = {}
    for run in runs:
        for name, sample in run.regions.items():
            samples.setdefault(name, []).append(sample)
    return samples


def compare_runs(
    base: Sequence[RunSample],
    new: Sequence[RunSample],
    renamed: Mapping[str, str],
    fail_above: float | None,
) -> Outcome:
    before, after = _by_name(base), _by_name(new)
    pairs = pair_up(before, after, renamed)
    judge = _Judge(len(pairs) + 1, fail_above)
    walls = [[run.wall_ns for run in side] for side in (base, new)]
    wall = judge.change(walls[0], walls[1], "runs" if min(len(base), len(new)) > 1 else None)
    regions, savings_ms = [], []
    for name, samples in after.items():
        earlier = before[pairs[name]] if name in pairs else []
        regions.append(_region(name, pairs.get(name), earlier, samples, judge))
        then, now = _first_and_later_ns(earlier), _first_and_later_ns(samples)
        savings_ms.append((then[1] - now[1]) / 1e6 if then and now else 0)
    break_even = _run_break_even(wall, regions, savings_ms)
    taken = set(pairs.values())
    regions += [
        _region(name, name, before[name], [], judge) for name in before if name not in taken
    ]
    failed = wall.fails or any(each.fails for region in regions for _, each in region.changes())
    warnings = list(_warnings(base, new))
    if not pairs:
        warnings.append("No region is on both sides. Pair those that were renamed.")
    return Outcome(
        len(base), len(new), fail_above, failed, wall, break_even, tuple(regions), tuple(warnings)
    )
