"""Resident memory as calls and regions pile up. With a GPU, every call has device time too."""

import random
import sys

import psutil
from spin import spinner_if_any
from targets import Targets, print_machine

import fhelium_trace as ft


def resident_mb():
    return psutil.Process().memory_info().rss / 1e6


def call(times):
    for _ in range(times):
        with ft.timed_region("x"):
            pass


def many_regions():
    for region in range(1000):
        name = f"region {region}"
        for _ in range(1000):
            with ft.timed_region(name):
                pass


def many_scattered_regions():
    """Durations spread evenly from 10 µs to 100 ms fill far more buckets than real ones do."""
    draw = random.Random(0).uniform
    for region in range(1000):
        for _ in range(1000):
            ft.record(f"region {region}", host_ms=10 ** draw(-2, 2), device_ms=10 ** draw(-2, 2))


def check_launches(gpu, targets, mode):
    def launch(times):
        for _ in range(times // 100):
            with ft.timed_region("x"):
                for _ in range(100):
                    gpu.launch(0)
        return resident_mb()

    ft.reset()
    ft.configure(mode=mode)
    after_one = launch(1_000_000)
    growth = launch(4_000_000) - after_one
    snapshot = ft.snapshot(wait=True)
    seen, lost = snapshot.region("x").activity, snapshot.activity.dropped_records
    targets.check(
        growth < 5 and (seen.calls * seen.launches, lost) == (5_000_000, 0),
        f"mode {mode}, 1 to 5 million launches: {growth:+.2f} MB (5); {lost} records lost",
    )


def main():
    ft.configure(report=False, mode="sampled")
    gpu = spinner_if_any()
    print_machine()
    targets = Targets()
    call(1_000_000)
    after_one = resident_mb()
    call(9_000_000)
    growth = resident_mb() - after_one
    untimed = ft.snapshot(wait=True).region("x").untimed
    targets.check(growth < 5, f"1 to 10 million calls: {growth:+.2f} MB (5); untimed {untimed}")
    for fill, kind in ((many_regions, "empty"), (many_scattered_regions, "scattered")):
        ft.reset()
        before = resident_mb()
        fill()
        size = resident_mb() - before
        targets.check(size < 100, f"1,000 regions of 1,000 {kind} calls: {size:.1f} MB (100)")
    if gpu:
        for mode in ("auto", "exact"):
            check_launches(gpu, targets, mode)
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
