"""Minutes of threads, captures, forks, stream callbacks and mode changes: nothing lost or stuck."""

import argparse
import ctypes
import os
import sys
import tempfile
import threading
import time
import warnings
from collections import defaultdict

from memory import resident_mb
from spin import Spinner
from targets import Targets, print_machine

import fhelium_trace as ft

THREADS, LAUNCHES, TURNS = 16, 10, 15
MODES = ("auto", "sampled", "auto", "exact", "auto", "events")


def work(gpu, number, stopping, steps):
    gpu.attach()
    stream = gpu.stream() if number else 0
    while not stopping.is_set():
        with ft.timed_region("step", stream=stream):
            for _ in range(LAUNCHES):
                with ft.timed_region("launch", stream=stream, every="auto" if number % 2 else 1):
                    gpu.launch(0.01, stream)
        gpu.synchronize(stream)
        steps[number] += 1


def capture(gpu, stopping, switching, captures):
    """Mode exact must not start in the middle of a capture."""
    gpu.attach()
    stream = gpu.stream()
    while not stopping.wait(0.001):
        with switching, gpu.capturing(stream), ft.timed_region("captured", stream=stream):
            gpu.launch(0.01, stream)
        captures[0] += 1


def call_back(gpu, stopping, counts):
    """Each time, the stream's queue fills up behind a function that needs the GIL."""
    gpu.attach()
    stream, function = gpu.stream(), ctypes.CFUNCTYPE(None, ctypes.c_void_p)(counts.append)
    while not stopping.wait(0.2):
        gpu.launch(100, stream)
        gpu.call_back(function, stream)
        for _ in range(200):
            with ft.timed_region("behind a callback", stream=stream):
                for _ in range(5):
                    gpu.launch(0.001, stream)
        gpu.synchronize(stream)


def fork():
    if (child := os.fork()) == 0:
        ft.record("child", host_ms=1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="(default: 300)")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*multi-threaded, use of fork")
    Spinner()
    ft.configure(report=False)
    stopping, steps, sizes = threading.Event(), [0] * THREADS, defaultdict(list)
    switching, captures = threading.Lock(), [0]
    threads = [
        threading.Thread(target=work, args=(Spinner(), n, stopping, steps)) for n in range(THREADS)
    ]
    threads.append(
        threading.Thread(target=capture, args=(Spinner(), stopping, switching, captures))
    )
    callbacks, forks = [], 0
    threads.append(threading.Thread(target=call_back, args=(Spinner(), stopping, callbacks)))
    for thread in threads:
        thread.start()
    began, broken = time.monotonic(), 0
    while (age := time.monotonic() - began) < arguments.seconds:
        turn = int(TURNS * age / arguments.seconds)
        with switching:
            ft.configure(mode=MODES[turn % len(MODES)])
        time.sleep(min(1, arguments.seconds / TURNS / 2))
        forks += fork()
        for region in ft.snapshot().regions:
            timed = region.device.count if region.device else 0
            broken += region.calls != timed + sum(max(0, n) for n in region.untimed.values())
        sizes[turn].append(resident_mb())
    survivors = sum(thread.is_alive() for thread in threads)
    stopping.set()
    for thread in threads:
        thread.join()

    print_machine()
    targets, snapshot = Targets(), ft.snapshot(wait=True)
    step, launch = snapshot.region("step"), snapshot.region("step", "launch")
    targets.check(
        (step.calls, launch.calls, broken) == (sum(steps), LAUNCHES * sum(steps), 0)
        and set(step.untimed) | set(launch.untimed) == {"sampled_out"},
        f"{step.calls + launch.calls:,} calls of {(1 + LAUNCHES) * sum(steps):,}; untimed"
        f" {step.untimed} and {launch.untimed}; {broken} inconsistent snapshots",
    )
    targets.check(
        (step.activity.launches, launch.activity.launches) == (LAUNCHES, 1),
        f"heard {launch.activity.calls:,} calls, of {launch.activity.launches} launches",
    )
    targets.check(
        survivors == len(threads)
        and snapshot.region("captured").untimed == {"capture": captures[0]},
        f"{captures[0]:,} captures; {survivors} of {len(threads)} threads ran to the end",
    )
    with tempfile.TemporaryDirectory() as folder:
        children = ft.load(ft.dump(folder)).region("child")
    behind = snapshot.region("behind a callback")
    targets.check(
        (behind.calls, children.calls) == (200 * len(callbacks), forks),
        f"{behind.calls:,} calls behind {len(callbacks)} callbacks;"
        f" {children.calls} of {forks} forks",
    )
    # Mode exact's buffers stay at their peak, which depends on what else the GPU has to do. So
    # growth is taken from the turn after each of that mode's to the turn before the next.
    starts = range(MODES.index("exact") + 1, TURNS, len(MODES))
    growth = sum(max(sizes[turn + len(MODES) - 2]) - max(sizes[turn]) for turn in starts)
    print("MB after each turn:", *(f"{max(each):.1f}" for each in sizes.values()))
    targets.check(growth < 5, f"memory grew by {growth:.1f} MB between the turns of exact (5)")
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
