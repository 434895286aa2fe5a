"""How often `compare --fail-above 2%` fails, wrongly and rightly.

The runs are made with `record`, so that the truth is known and the machine does not matter. A run's
noise is shared by its regions, as a machine's state is, or is each region's own. Each first call,
and a wait outside the regions, have noise of their own besides.
"""

import dataclasses
import random
import sys
from collections import Counter
from typing import NamedTuple

import numpy as np
from targets import Targets, print_machine, print_table

import fhelium_trace as ft
from fhelium_trace.data.layout import Series
from fhelium_trace.data.timeline import BUCKET_BITS, Timeline

TRIALS, CALLS, CALL_MS, WAIT_MS, FIRST_CALL_NOISE = 200, 20, 20, 200, 0.1
SLOWDOWNS = ("each call", "more calls", "first call", "wall time")
draw = random.Random(0).lognormvariate


class Scene(NamedTuple):
    runs: int
    regions: int
    noise: float
    is_shared: bool
    slowdown: float  # of the first region's total, or of the wall time
    least_caught: float = 0  # a share, of each kind of slowdown
    is_too_noisy: bool = False  # for so few runs; it is only in the table, to show the limit


SCENES = (
    Scene(5, 1, 0.02, True, 1.1, 0.9),
    Scene(5, 10, 0.02, True, 1.1, 0.8),
    Scene(5, 10, 0.02, False, 1.1, 0.8),
    Scene(5, 50, 0.02, False, 1.1),
    Scene(5, 1, 0.2, False, 2.5, 0.9),
    Scene(5, 10, 0.2, False, 2.5, 0.9),
    Scene(1, 1, 0.02, True, 2.5, 0.9),
    Scene(1, 10, 0.02, False, 2.5, 0.9),
    Scene(1, 10, 0.05, False, 2.5, 0.9),
    Scene(1, 1, 0.1, True, 2.5, 0.9),
    Scene(1, 10, 0.1, False, 2.5, 0.9, is_too_noisy=True),
)


def windows(calls_ms):
    """A window for each call, as if the calls had taken their time."""
    at = np.arange(len(calls_ms))
    return Timeline(at, np.array(calls_ms) * 1e6, at << BUCKET_BITS, np.ones_like(at))


def one_run(scene, kind):
    """A slowdown of that kind is planted in the first region, on both clocks, or in the wait."""
    ft.reset()
    shared, calls_ms = draw(0, scene.noise), {}
    for region in range(scene.regions):
        factor = dict.fromkeys(SLOWDOWNS, 1) | ({} if region else {kind: scene.slowdown})
        ms = CALL_MS * factor["each call"] * (shared if scene.is_shared else draw(0, scene.noise))
        times = [ms * draw(0, 0.01) for _ in range(round(CALLS * factor["more calls"]))]
        times[0] = ms * (draw(0, FIRST_CALL_NOISE) + CALLS * (factor["first call"] - 1))
        for each in times:
            ft.record(f"region {region}", host_ms=each, device_ms=each / 2 * draw(0, 0.01))
        calls_ms[f"region {region}"] = times
    wall_ms = WAIT_MS * draw(0, scene.noise) + sum(map(sum, calls_ms.values()))
    wall_ms *= scene.slowdown if kind == "wall time" else 1
    run = ft.snapshot()._run
    regions = {
        name: dataclasses.replace(
            region, timelines={Series.HOST: windows(calls_ms[name.path[0].name])}
        )
        for name, region in run.regions.items()
        if region.calls
    }
    process = {**run.processes[0], "wall_ms": wall_ms}
    return ft.Snapshot(dataclasses.replace(run, processes=(process,), regions=regions))


def failures(scene):
    """By the kind of slowdown, and under None with no change."""
    counts = Counter()
    for _ in range(TRIALS):
        base = [one_run(scene, None) for _ in range(scene.runs)]
        for kind in (None, *SLOWDOWNS):
            new = [one_run(scene, kind) for _ in range(scene.runs)]
            counts[kind] += ft.compare(base, new, fail_above=0.02).failed
    return counts


def main():
    ft.configure(report=False, output=False, mode="events")
    print_machine()
    targets, rows = Targets(), []
    for scene in SCENES:
        counts = failures(scene)
        noise = f"{scene.noise:.0%} {'shared' if scene.is_shared else 'own'}"
        caught = [counts[kind] for kind in SLOWDOWNS]
        if not scene.is_too_noisy:
            targets.check(
                counts[None] < 0.05 * TRIALS and min(caught) >= scene.least_caught * TRIALS,
                f"{scene.runs} against {scene.runs}, {scene.regions} regions, noise {noise}:"
                f" of {TRIALS}, {counts[None]} false failures (under {0.05 * TRIALS:.0f}),"
                f" {caught} slowdowns caught ({scene.least_caught * TRIALS:.0f})",
            )
        figures = scene.runs, scene.regions, counts[None], f"{scene.slowdown} times", *caught
        rows.append([noise, *map(str, figures)])
    header = ["noise", "runs a side", "regions", "false failures", "slowdown", *SLOWDOWNS]
    print_table("comparing.md", header, rows)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
