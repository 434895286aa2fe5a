"""Benchmark methods against CUPTI's kernel time. Needs CuPy and Triton.

A large GEMM really runs up to a fifth slower in one loop than in another, as the card's power
management responds. So each method runs twice: alone for its figure, and under CUPTI for the time
that the kernels take in that method's own loop, at its own cache state.
"""

import statistics
import sys
import time
import warnings

import cupyx.profiler
import torch
import torch.utils.benchmark
import triton.testing
from spin import Spinner
from targets import Targets, print_machine
from torch.profiler import ProfilerActivity, profile

import fhelium_trace as ft

CALLS = 100


def workloads():
    gpu = Spinner()
    x, y = (torch.randn(4096, 4096, device="cuda", dtype=torch.float16) for _ in range(2))
    corners = {n: x[:n, :n].contiguous() for n in (256, 1024)}
    return {
        **{f"spin {us} µs": lambda us=us: gpu.launch(us / 1e3) for us in (2, 10, 100, 1000)},
        **{f"fp16 GEMM {n}": lambda a=a: a @ a for n, a in corners.items()},
        "fp16 GEMM 4096": lambda: x @ y,
        "x + x, 4096² fp16": lambda: x + x,
        "x + y": lambda: x + y,
    }


def ours(method, cache):
    return lambda fn: ft.bench_cuda(fn, method=method, cache=cache)["median_ms"] * 1e3


def torch_utils(fn):
    timer = torch.utils.benchmark.Timer("fn()", globals={"fn": fn})
    return timer.blocked_autorange(min_run_time=0.1).median * 1e6


def cupy_benchmark(fn):
    times = cupyx.profiler.benchmark(fn, n_repeat=CALLS, n_warmup=20).gpu_times[0]
    return statistics.median(times.tolist()) * 1e6


# do_bench always empties L2, and the other two peers never do.
METHODS = {
    "warm": {
        "kernel": ours("kernel", "warm"),
        "events": ours("events", "warm"),
        "torch.utils": torch_utils,
        "cupyx": cupy_benchmark,
    },
    "cold": {
        "kernel": ours("kernel", "cold"),
        "events": ours("events", "cold"),
        "do_bench": lambda fn: triton.testing.do_bench(fn, return_mode="median") * 1e3,
    },
}


def after_a_rest(name, timer, fn):
    time.sleep(1.5 if name == "fp16 GEMM 4096" else 0.05)  # for the power cap to lift
    return timer(fn)


def cupti(name, timer, fn):
    """The median time of a call's kernels and memsets, in µs."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        after_a_rest(name, timer, fn)
    times = {}
    for event in profiler.profiler.kineto_results.events():  # far quicker than profiler.events()
        harness = "FillFunctor" in event.name() or "spin_kernel" in event.name()
        if event.device_type() == torch.autograd.DeviceType.CUDA and not harness:
            times.setdefault(event.name(), []).append(event.duration_ns() / 1e3)
    calls = max(map(len, times.values()))
    return sum(statistics.median(each) * round(len(each) / calls) for each in times.values())


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs an NVIDIA GPU.")
    warnings.simplefilter("ignore")
    functions, targets = workloads(), Targets()
    print_machine()
    runs = {
        (cache, name, method): (name, timer, fn)
        for name, fn in functions.items()
        for cache, methods in METHODS.items()
        for method, timer in methods.items()
    }
    found = {case: after_a_rest(*run) for case, run in runs.items()}
    truth = {case: cupti(*run) for case, run in runs.items()}  # last: launches stay slower after it
    errors = {case: found[case] - truth[case] for case in runs}
    for cache, methods in METHODS.items():
        print(f"\n{cache + ' cache, µs':20}{'CUPTI':>17}" + "".join(f"{m:>13}" for m in methods))
        for name in functions:
            times = [truth[cache, name, method] for method in methods]
            cells = "".join(f"{errors[cache, name, method]:+13.1f}" for method in methods)
            print(f"{name:20}{f'{min(times):.1f} to {max(times):.1f}':>17}{cells}")
        means = {m: statistics.fmean(abs(errors[cache, n, m]) for n in functions) for m in methods}
        print(f"{'mean error':37}" + "".join(f"{means[method]:13.1f}" for method in methods))
        cases = [(cache, name, "kernel") for name in functions]
        beyond = [case[1] for case in cases if abs(errors[case]) > 1.5 + truth[case] / 100]
        targets.check(not beyond, f"'kernel' within 1.5 µs + 1%; beyond it: {beyond or 'none'}")
        targets.check(min(means, key=means.get) == "kernel", "'kernel' has the smallest mean error")
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
