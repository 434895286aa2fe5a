"""What a region around each step adds while another Python thread computes.

Whoever lets go of the GIL then waits a switch interval, 5 ms, to get it back. torch and CuPy let
go at each launch, and many extension modules never do. The listener is on in both cases.
"""

import argparse
import contextlib
import statistics
import sys
import threading
import time

from spin import Spinner
from targets import Targets, print_machine

import fhelium_trace as ft

LIMIT, ROUNDS = 0.05, 45  # many short rounds, as the host's speed drifts
STEPS = [(1, False), (40, True), (200, True)]  # launches, and whether they keep the GIL


def seconds_a_step(region, gpu, launches, seconds):
    steps, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < seconds:
        with region("step"):
            for _ in range(launches):
                gpu.launch(0)
        steps += 1
    gpu.synchronize()
    return spent / steps


def compute():
    while True:
        pass


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.1, help="a block (default: 0.1)")
    seconds, targets = parser.parse_args().seconds, Targets()
    ft.configure(report=False, mode="auto")
    gpus = {keeps_gil: Spinner(keeps_gil=keeps_gil) for keeps_gil in (False, True)}
    seconds_a_step(ft.timed_region, gpus[True], 1, 0.1)
    print_machine()
    threading.Thread(target=compute, daemon=True).start()
    for launches, keeps_gil in STEPS:
        block = gpus[keeps_gil], launches, seconds
        added = statistics.median(
            seconds_a_step(ft.timed_region, *block) / seconds_a_step(contextlib.nullcontext, *block)
            for _ in range(ROUNDS)
        )
        step = f"launches a step: {launches}, which {'keep' if keeps_gil else 'release'} the GIL"
        targets.limit(added - 1 <= LIMIT, f"{step}: {added - 1:+.1%}; at most {LIMIT:+.0%}")
    targets.check(ft.snapshot().to_dict()["processes"][0]["mode"] == "auto", "the mode is auto")
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
