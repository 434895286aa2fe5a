"""How often `compare --fail-above 2%` fails five runs a side, wrongly and rightly.

The runs are made with `record`, so that the truth is known. Each has 2% of noise that all its
regions share, as a machine's state does; the second kind of noise is each region's own.
"""

import dataclasses
import random
import sys

from targets import Targets, print_machine

import fhelium_trace as ft

TRIALS, RUNS, CALLS, NOISE, SLOWDOWN = 200, 5, 20, 0.02, 1.10
draw = random.Random(0).lognormvariate


def one_run(regions, shared, slowdown):
    """The slowdown is planted in the first region, on both clocks."""
    ft.reset()
    factor, wall_ms = draw(0, NOISE), 0
    for region in range(regions):
        ms = (factor if shared else draw(0, NOISE)) * (1 if region else slowdown)
        for _ in range(CALLS):
            host_ms, device_ms = (part * ms * draw(0, 0.01) for part in (2, 1))
            ft.record(f"region {region}", host_ms=host_ms, device_ms=device_ms)
            wall_ms += host_ms
    run = ft.snapshot()._run
    process = {**run.processes[0], "wall_ms": wall_ms}
    return ft.Snapshot(dataclasses.replace(run, processes=(process,)))


def failures(regions, shared, slowdown):
    def side(slowdown):
        return [one_run(regions, shared, slowdown) for _ in range(RUNS)]

    return sum(ft.compare(side(1), side(slowdown), fail_above=0.02).failed for _ in range(TRIALS))


def main():
    ft.configure(report=False, output=False)
    print_machine()
    targets = Targets()
    for regions, shared in ((1, True), (10, True), (10, False), (50, False)):
        false, caught = failures(regions, shared, 1), failures(regions, shared, SLOWDOWN)
        targets.check(
            false <= 0.05 * TRIALS and caught >= 0.9 * TRIALS,
            f"{regions} regions, {'shared' if shared else 'own'} noise: of {TRIALS}, {false} false"
            f" failures ({0.05 * TRIALS:.0f}), {caught} slowdowns caught ({0.9 * TRIALS:.0f})",
        )
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
