"""What an empty region costs the host, beside every other way to time one.

All timers run in one process, interleaved, and each is charged for reading its results back.
The host-only rows run first, before CUDA is started. The others need CuPy and a C compiler.
A host's speed drifts, so the timers of a target run back to back, and in thrice as many rounds.
"""

import argparse
import contextlib
import statistics
import sys
import time

import c_peers
import codetiming
import torch
import torch._dynamo  # most torch programs load it, and it makes a decorator's check dearer
from targets import Targets, print_machine

import fhelium_trace as ft
from fhelium_trace.analysis.intervals import median_interval

RING = 256
losses = []
OURS, CPU, OFF = 'timed_region("x")', 'timed_region("x", device="cpu")', "timed_region, mode off"
HOST = 'timed_region("x"), no GPU in use'
CODETIMING, NULL = 'codetiming.Timer("x", logger=None)', "contextlib.nullcontext()"
FLOOR, CUPY = "two bare cuEventRecord calls from C", "tuned ring of CuPy events"
USUAL = "the usual fresh pair of torch events"


def region(calls):
    for _ in range(calls):
        with ft.timed_region("x"):
            pass


def cpu_region(calls):
    for _ in range(calls):
        with ft.timed_region("x", device="cpu"):
            pass


def region_with_flops(calls):
    for _ in range(calls):
        with ft.timed_region("x", flops=2e9):
            pass


def decorated(calls):
    @ft.timed("x")
    def function():
        pass

    for _ in range(calls):
        function()


def ours(loop, mode="sampled", *, on_device=False):
    """Charged up to and including a snapshot that holds every call."""

    def run(calls):
        loop(calls)
        regions = ft.snapshot(wait=True).regions
        clocks = [each.device if on_device else each.host for each in regions]
        counts = [clock and clock.count for clock in clocks]
        if counts != ([] if mode == "off" else [calls]):
            losses.append([each.untimed for each in regions])

    def prepare():
        ft.reset()
        ft.configure(mode=mode)

    run.prepare = prepare
    return run


def codetiming_timer(calls):
    for _ in range(calls):
        with codetiming.Timer("x", logger=None):
            pass
    codetiming.Timer.timers.clear()


def null_context(calls):
    for _ in range(calls):
        with contextlib.nullcontext():
            pass


def reusing(timer):
    def run(calls):
        for _ in range(calls):
            with timer:
                pass

    return run


class Ring:
    """Pooled events, no checks, and each pair read back when its turn comes again."""

    __slots__ = ("calls", "elapsed", "pairs", "stream", "total_ms")

    def __init__(self, new_event, elapsed, stream):
        self.pairs = [(new_event(), new_event()) for _ in range(RING)]
        self.elapsed, self.stream = elapsed, stream
        self.calls = self.total_ms = 0

    def __enter__(self):
        start, end = self.pairs[self.calls % RING]
        if self.calls >= RING:
            self.total_ms += self.elapsed(start, end)
        start.record(self.stream)

    def __exit__(self, kind, error, traceback):
        self.pairs[self.calls % RING][1].record(self.stream)
        self.calls += 1


def usual_pair(calls):
    pairs = []
    for _ in range(calls):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        end.record()
        pairs.append((start, end))
        if len(pairs) == 1000:
            torch.cuda.synchronize()
            sum(start.elapsed_time(end) for start, end in pairs)
            pairs.clear()


def record_function(calls):
    for _ in range(calls):
        with torch.profiler.record_function("x"):
            pass


def synchronizing(calls):
    for _ in range(calls):
        torch.cuda.synchronize()
        start = time.perf_counter()
        torch.cuda.synchronize()
        time.perf_counter() - start


def gpu_timers():
    import cupy

    torch.zeros(1, device="cuda")
    peers = c_peers.build()
    return {
        FLOOR: peers.bare_records,
        "C context manager, pooled events": reusing(peers.Timer()),
        "timed_region, mode events": ours(region, "events", on_device=True),
        "timed_region with flops": ours(region_with_flops, on_device=True),
        "@timed": ours(decorated, on_device=True),
        "tuned ring of torch events": reusing(
            Ring(
                lambda: torch.cuda.Event(enable_timing=True),
                torch.cuda.Event.elapsed_time,
                torch.cuda.current_stream(),
            )
        ),
        "record_function, no profiler": record_function,
        "synchronize() on both sides": synchronizing,
        CUPY: reusing(Ring(cupy.cuda.Event, cupy.cuda.get_elapsed_time, cupy.cuda.Stream.null)),
        OURS: ours(region, on_device=True),
        USUAL: usual_pair,
    }


def compare(timers, often, calls, rounds, settle):
    """Prints µs a call, and returns each timer's list of them."""
    costs = {name: [] for name in timers}
    for number in range(-1, 3 * rounds):  # round -1 warms up
        names = [name for name in timers if name in often or number % 3 == 2]
        for name in names[:: 1 if number % 2 else -1]:
            getattr(timers[name], "prepare", lambda: None)()
            start = time.perf_counter()
            timers[name](calls if number >= 0 else 1000)
            settle()
            if number >= 0:
                costs[name].append((time.perf_counter() - start) / calls * 1e6)
    for name, each in costs.items():
        print(f"{name:40}{statistics.median(each):8.3f} µs  ({min(each):.3f} to {max(each):.3f})")
    print()
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help="a round (default: 100,000)")
    parser.add_argument("--rounds", type=int, default=5, help="of every timer (default: 5)")
    arguments = parser.parse_args()
    size = arguments.calls, arguments.rounds
    ft.configure(report=False)
    host_timers = {
        HOST: ours(region),
        CPU: ours(cpu_region),
        "@timed, no GPU in use": ours(decorated),
        CODETIMING: codetiming_timer,
        OFF: ours(region, "off"),
        NULL: null_context,
    }
    costs = compare(host_timers, host_timers, *size, lambda: None)
    limits = [(HOST, CODETIMING, 1 / 2), (CPU, CODETIMING, 1 / 2), (OFF, NULL, 1)]
    if torch.cuda.is_available():
        costs |= compare(gpu_timers(), (CUPY, OURS, USUAL), *size, torch.cuda.synchronize)
        limits += [(OURS, USUAL, 1 / 6), (OURS, CUPY, 1)]
    else:
        print("No GPU: the device rows are left out.\n")
    print_machine()
    targets = Targets()
    targets.check(not losses, f"calls lost: {losses or 'none'}")
    for name, peer, limit in limits:
        ratios = [a / b for a, b in zip(costs[name], costs[peer], strict=True)]
        ratio, interval = statistics.median(ratios), median_interval(ratios)
        spread = "95%: {:.3f} to {:.3f}; ".format(*interval) if interval else ""
        text = f"{name} / {peer} = {ratio:.3f} ({spread}at most {limit:.3f})"
        targets.check(ratio <= limit, text)
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
