"""What mode `exact` adds to a launch, beside torch.profiler, and what stays after it is off.

Whoever starts CUPTI slows the process for good, so each case has a process of its own. They take
turns on one core. A shared host switches between two speeds, so each figure is the lower decile of
its blocks.
"""

import contextlib
import multiprocessing
import os
import random
import statistics
import sys
import time

import torch
from targets import Targets, print_machine

import fhelium_trace as ft

LAUNCHES, ROUNDS = 500, 100
CASES = ("untouched", "exact", "after exact", "exact after profiler", "torch.profiler")
UNTOUCHED, EXACT, AFTER, LATE, PROFILER = CASES


def serve(case, pipe):
    """For each request, the µs of a launch, of a kernel in a graph, and of stopping, by kernel."""
    ft.configure(mode="sampled")  # before CUDA starts, or CUPTI would start with it
    scalar, graph = torch.ones(16, device="cuda"), torch.cuda.CUDAGraph()

    def launches():
        for _ in range(LAUNCHES):
            scalar.add_(1)

    def cost_us(name, work):
        work()
        torch.cuda.synchronize()
        start = time.perf_counter()
        with ft.timed_region(name):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / LAUNCHES * 1e6

    launches()
    with torch.cuda.graph(graph):
        launches()
    with torch.profiler.profile() if case == LATE else contextlib.nullcontext():
        launches()
    ft.configure(mode="exact" if case in (EXACT, AFTER, LATE) else "sampled")
    cost_us("warm-up", lambda: (launches(), graph.replay()))
    ft.configure(mode="exact" if case in (EXACT, LATE) else "sampled")
    cores = os.sched_getaffinity(0)
    while pipe.recv():
        with torch.profiler.profile() if case == PROFILER else contextlib.nullcontext():
            os.sched_setaffinity(0, {max(cores)})  # of this thread only
            costs = cost_us("launches", launches), cost_us("graph", graph.replay)
            os.sched_setaffinity(0, cores)
            left = time.perf_counter()
        pipe.send((*costs, (time.perf_counter() - left) / (4 * LAUNCHES) * 1e6))
    seen = ft.snapshot(wait=True).region("launches").activity
    pipe.send(seen and seen.overhead_ms * 1e3 / LAUNCHES)


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This needs an NVIDIA GPU.")
    ft.configure(report=False, output=False)
    spawn, pipes = multiprocessing.get_context("spawn"), {}
    for case in CASES:
        pipes[case], theirs = spawn.Pipe()
        spawn.Process(target=serve, args=(case, theirs), daemon=True).start()
        theirs.close()

    def ask(case, more):
        pipes[case].send(more)
        return pipes[case].recv()

    blocks, shuffled = {case: [] for case in CASES}, random.Random(0).sample
    for _ in range(ROUNDS):
        for case in shuffled(CASES, len(CASES)):
            blocks[case].append(ask(case, True))
    stated = {case: ask(case, False) for case in CASES}

    print_machine()
    eager = {}
    print(f"{'µs':22}{'a launch':>8}{'a graph kernel':>19}{'stopping, each':>19}")
    for case, pairs in blocks.items():
        eager[case], in_graph, stopping = (
            statistics.quantiles(each, n=10)[0] for each in zip(*pairs, strict=True)
        )
        print(f"{case:22}{eager[case]:8.2f}{in_graph:19.2f}{stopping:19.2f}")
    for case in (EXACT, LATE):
        taken = 1 - eager[UNTOUCHED] / eager[case]
        estimated = stated[case] / statistics.mean(each for each, *_ in blocks[case])
        print(f"{case} takes {taken:.0%} of the time, and estimates {estimated:.0%}.")
    targets = Targets()
    ratio = (eager[EXACT] - eager[UNTOUCHED]) / (eager[PROFILER] - eager[UNTOUCHED])
    targets.check(ratio <= 0.6, f"added to a launch: {ratio:.2f} of torch.profiler's (0.6)")
    is_sound = eager[UNTOUCHED] < eager[AFTER] < eager[EXACT]
    targets.check(is_sound, "the baselines are in order; else the host was too noisy to tell")
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
