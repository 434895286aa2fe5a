"""Compares the runs of two versions of a program. docs/comparing.md has the method."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from ..analysis.overflow import may_hold, unless_overflowed
from ..analysis.units import listed
from ..runtime import thresholds
from .changes import Change, Judge, Side, watch_other_streams
from .lines import LineChange, changed_lines
from .pairing import pair_up
from .samples import CLOCKS, Name, RegionSample, RunSample


@dataclass(frozen=True)
class RegionChange:
    """One region in both versions, as means of their runs. A side without the region has None."""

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
    total: Change | None = None

    def changes(self) -> Iterator[tuple[str, Change]]:
        """Of the mean call, on each clock."""
        return ((clock, each) for clock in CLOCKS if (each := getattr(self, clock)) is not None)

    def judged(self) -> list[tuple[str, Change]]:
        """All that the gate looks at."""
        return [*self.changes(), *([("total", self.total)] if self.total else [])]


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
    lines: tuple[LineChange, ...] | None  # None if a side has no profile


class _Match(NamedTuple):
    region: RegionChange
    base: Side
    new: Side


def _may_be_faster(region: RegionChange) -> bool:
    """Judged by the clock that reads most; without a confidence interval, by that clock's means."""
    if (change := region.host) is None:
        return False
    for _, other in region.changes():
        if other.new_ms > (1 + thresholds.EQUIVALENT_SHARE) * change.new_ms:
            change = other
    return change.verdict == "faster" if change.basis else change.ratio < 1


def _saving_ns(base: Side, new: Side) -> float:
    """The time saved on each call after the first."""
    return fmean(run.later_ns for run in base) - fmean(run.later_ns for run in new)


def _break_even(base: Side, new: Side) -> int | None:
    """The number of calls from which the new side takes less time in all, if it starts slower."""
    before, after = (
        fmean(run.total_ns - run.calls * run.later_ns for run in side) for side in (base, new)
    )
    if after - before < thresholds.COLD_START_NS or _saving_ns(base, new) <= 0:
        return None
    return math.floor((after - before) / _saving_ns(base, new)) + 1


def _region(
    name: Name, base_name: Name | None, base: Side, new: Side, judge: Judge
) -> RegionChange:
    region = RegionChange(
        path=name[0],
        key=name[1],
        base_path=base_name and base_name[0],
        status="added" if not base else "gone" if not new else "matched",
        base_calls=fmean(run.calls for run in base) if base else None,
        new_calls=fmean(run.calls for run in new) if new else None,
        base_total_ms=fmean(run.total_ns for run in base) / 1e6 if base else None,
        new_total_ms=fmean(run.total_ns for run in new) / 1e6 if new else None,
        is_estimate=any(run.is_estimate for run in (*base, *new)),
        break_even_calls=None,
        total=judge.total(base, new),
        **{clock: judge.clock(clock, base, new) for clock in CLOCKS},
    )
    calls = _break_even(base, new) if _may_be_faster(region) else None
    return replace(region, break_even_calls=calls)


def _calls_differ(base: Side, new: Side) -> bool:
    calls = [run.calls for run in (*base, *new)]
    return max(calls) > thresholds.CALLS_RATIO * min(calls)


def _run_break_even(wall: Change, matches: Sequence[_Match]) -> BreakEven | None:
    """Set-up is often outside the region that it serves: an import, or an upload. So if the run
    got slower while a region got faster, count all the difference against that region."""
    line = 1 + thresholds.EQUIVALENT_SHARE
    is_slower = wall.verdict == "slower" if wall.basis else wall.ratio > line
    faster = [m for m in matches if _may_be_faster(m.region) and _saving_ns(m.base, m.new) > 0]
    if not (is_slower and faster):
        return None
    region, base, new = max(faster, key=lambda m: _saving_ns(m.base, m.new) * m.new[0].calls)
    # Calls are counted over all processes, which each have to make up the difference.
    gap_ns = (wall.new_ms - wall.base_ms) * 1e6 * max(1, fmean(run.processes for run in new))
    made = fmean(run.calls for run in new)
    needed = math.floor(made + gap_ns / _saving_ns(base, new)) + 1
    return BreakEven(region.path, region.key, needed, made)


def _doubts(matches: Sequence[_Match]) -> Iterator[str]:
    """Signs that the two sides did not do the same work."""
    raising = [
        match.region.path[-1]
        for match in matches
        if fmean(run.errors for run in match.new) > fmean(run.errors for run in match.base)
    ]
    if raising:
        yield f"More calls raised in the new runs, which may have ended early: {listed(raising)}."
    if uneven := [m.region.path[-1] for m in matches if _calls_differ(m.base, m.new)]:
        yield f"The number of calls differs between runs, so read the totals of: {listed(uneven)}."
    if moved := [m.region.path[-1] for m in matches if watch_other_streams(m.base, m.new)]:
        yield (
            "The runs watched different streams, so totals, device and ready times are not"
            f" comparable, and cannot fail: {listed(moved)}."
        )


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
        if overflow := next((run.overflow for run in side if run.overflow), None):
            yield f"A {label} run lacks some rows. {may_hold(overflow, 'calls of any region')}"
        elif len({frozenset(run.regions) for run in side}) > 1:
            yield f"The {label} runs do not all have the same regions. Are they of one program?"
    if len(base) == len(new) == 1:
        yield (
            "With one run a side, run-to-run noise cannot be seen: only a great change shows, and"
            " any interval is too narrow. Save five runs a side."
        )
    elif min(len(base), len(new)) == 1:
        yield "One side has one run. Its run-to-run noise is taken to be like the other's."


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
    remarks: Sequence[str],
) -> Outcome:
    """`remarks` are on how the runs were read."""
    before, after = _by_name(base), _by_name(new)
    pairs = pair_up(before, after, renamed)
    judge = Judge(len(pairs), fail_above, [[run.wall_ns for run in side] for side in (base, new)])
    wall = judge.wall()
    regions, matches = [], []
    for name, samples in after.items():
        earlier = before[pairs[name]] if name in pairs else []
        regions.append(_region(name, pairs.get(name), earlier, samples, judge))
        matches += [_Match(regions[-1], earlier, samples)] if earlier else []
    break_even = _run_break_even(wall, matches)
    taken = set(pairs.values())
    regions += [
        _region(name, name, before[name], [], judge) for name in before if name not in taken
    ]
    # A region that one side seems to lack may be among that side's other regions.
    unsure = {x for x, side in (("added", base), ("gone", new)) if any(r.overflow for r in side)}
    regions = [replace(x, status="unmatched") if x.status in unsure else x for x in regions]
    failed = wall.fails or any(each.fails for region in regions for _, each in region.judged())
    warnings = [*remarks, *_doubts(matches), *_warnings(base, new)]
    if before and not after:
        warnings.append("The new runs entered no region. Did the program end early?")
    elif before and not pairs:
        unless = unless_overflowed(path for path, _ in (*before, *after))
        warnings.append(f"No region is on both sides{unless}. Pair those that were renamed.")
    return Outcome(
        base_runs=len(base),
        new_runs=len(new),
        fail_above=fail_above,
        failed=failed,
        wall=wall,
        break_even=break_even,
        regions=tuple(regions),
        warnings=tuple(warnings),
        lines=changed_lines(base, new),
    )
