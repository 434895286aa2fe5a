"""Benchmark methods against CUPTI's kernel time, at the same cache state. Needs CuPy."""

import statistics
import sys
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


def cupti(fn, cache):
    """The median time of a call's kernels, in µs."""
    filler = torch.empty(256 * 10**6, dtype=torch.int8, device="cuda")
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(CALLS):
            if cache == "cold":
                filler.zero_()
            fn()
            torch.cuda.synchronize()
    times = {}
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA and "FillFunctor" not in event.name:
            times.setdefault(event.name, []).append(event.time_range.elapsed_us())
    return sum(statistics.median(each) * round(len(each) / CALLS) for each in times.values())


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs an NVIDIA GPU.")
    warnings.simplefilter("ignore")
    functions, targets = workloads(), Targets()
    print_machine()
    found = {
        (cache, name, method): timer(fn)
        for name, fn in functions.items()
        for cache, methods in METHODS.items()
        for method, timer in methods.items()
    }
    for cache, methods in METHODS.items():  # CUPTI comes last: launches stay slower after it
        truth = {name: cupti(fn, cache) for name, fn in functions.items()}
        errors = {m: {name: found[cache, name, m] - truth[name] for name in truth} for m in methods}
        means = {m: statistics.fmean(map(abs, errors[m].values())) for m in methods}
        print(f"\n{cache + ' cache, µs':20}{'CUPTI':>9}" + "".join(f"{m:>13}" for m in methods))
        for name, time in truth.items():
            print(f"{name:20}{time:9.1f}" + "".join(f"{errors[m][name]:+13.1f}" for m in methods))
        print(f"{'mean error':29}" + "".join(f"{means[m]:13.1f}" for m in methods))
        beyond = [n for n, error in errors["kernel"].items() if abs(error) > 1.5 + truth[n] / 100]
        targets.check(not beyond, f"'kernel' within 1.5 µs + 1%; beyond it: {beyond or 'none'}")
        targets.check(min(means, key=means.get) == "kernel", "'kernel' has the smallest mean error")
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
