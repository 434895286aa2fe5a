"""What mode `exact` adds to a launch, beside torch.profiler, and what stays after it is off.

Blocks of launches take turns. A shared host switches between two speeds, so each figure is the
lower decile of its blocks. "Untouched" cannot take turns: it comes before CUPTI is first started.
"""

import contextlib
import random
import statistics
import sys
import time

import torch
from targets import Targets, print_machine

import fhelium_trace as ft

LAUNCHES, ROUNDS = 500, 60


def decile(values):
    return statistics.quantiles(values, n=10)[0]


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This needs an NVIDIA GPU.")
    ft.configure(report=False)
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

    def block(name, costs):
        ft.configure(mode="exact" if name == "exact" else "sampled")
        with torch.profiler.profile() if name == "torch.profiler" else contextlib.nullcontext():
            costs.setdefault(name, []).append(
                (cost_us(name, launches), cost_us("graph", graph.replay))
            )

    launches()
    with torch.cuda.graph(graph):
        launches()
    costs, shuffle = {}, random.Random(0).shuffle
    for _ in range(3 * ROUNDS):
        block("untouched", costs)
    order = ["off again", "exact", "torch.profiler"]
    for _ in range(ROUNDS):
        shuffle(order)
        for name in order:
            block(name, costs)

    print_machine()
    eager = {name: decile([pair[0] for pair in each]) for name, each in costs.items()}
    for name, each in costs.items():
        in_graph = decile([pair[1] for pair in each])
        print(f"{name:16}{eager[name]:6.2f} µs a launch, {in_graph:5.2f} µs a kernel in a graph")
    stated = ft.snapshot(wait=True).region("exact").activity.overhead_ms * 1e3 / LAUNCHES
    mean = statistics.mean(pair[0] for pair in costs["exact"])
    added = 1 - eager["untouched"] / eager["exact"]
    print(f"Its share of the time: {added:.1%}, and by its own estimate {stated / mean:.1%}.\n")
    targets = Targets()
    for base in ("off again", "untouched"):
        ratio = (eager["exact"] - eager[base]) / (eager["torch.profiler"] - eager[base])
        targets.check(ratio <= 0.6, f"added to {base!r}: {ratio:.2f} of torch.profiler's (0.6)")
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
