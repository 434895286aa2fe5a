"""Mode `exact` on a real GPU: scenes with a known cause, and kernels against torch.profiler."""

import contextlib
import sys
import threading
from collections import Counter

import torch
import workloads
from scenes import Scene, make_scenes, play, saturated_training
from spin import Spinner
from targets import Targets, print_machine

import fhelium_trace as ft

# The scenes in which mode `exact` gives a more precise verdict than the default mode.
SHARPER = {"600 tiny kernels": "launch-bound", "NumPy 2048² to GPU, GEMM, back": "transfer-bound"}


def more_scenes(gpu):
    """Each with what else must be true of its activity, and of its notes."""
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    matrix = torch.randn(4096, 4096, device="cuda")
    weight, graph = matrix.clone().requires_grad_(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(5):
            gpu.launch(1, torch.cuda.current_stream().cuda_stream)
    compiled = torch.compile(lambda x: torch.sin(x @ x) * 2 + 1)

    def overlapping():
        gpu.launch(5, first.cuda_stream)
        gpu.launch(5, second.cuda_stream)
        gpu.synchronize()

    def backward():
        weight.grad = None
        loss.backward(retain_graph=True)
        gpu.synchronize()

    loss = (matrix @ weight).sum()
    return {
        "5 ms on a side stream, not given": (
            Scene(lambda: gpu.launch(5, first.cuda_stream), "async", True),
            lambda seen, notes: "other-stream" in notes and abs(seen.kernel_ms - 5) < 0.05,
        ),
        "5 ms on each of two streams, wait": (
            Scene(overlapping, "device-bound", False),
            lambda seen, notes: abs(seen.kernel_ms - 10) < 0.1 and seen.busy_ms < 5.5,
        ),
        "a graph of 5 × 1 ms, return": (
            Scene(graph.replay, "async", True),
            lambda seen, notes: seen.launches == 5 and "other-stream" not in notes,
        ),
        "a compiled function, wait": (
            Scene(lambda: (compiled(matrix), gpu.synchronize()), "device-bound", False),
            lambda seen, notes: any("triton" in each.name for each in seen.top_kernels),
        ),
        "backward(), wait": (
            Scene(backward, "device-bound", False),
            lambda seen, notes: any("gemm" in each.name for each in seen.top_kernels),
        ),
    }


def two_threads():
    """A snapshot of two threads on one stream: each waits for its own kernels and the other's."""

    def work(name, ms):
        spinner = Spinner()
        for _ in range(50):
            with ft.timed_region(name):
                spinner.launch(ms)
            spinner.synchronize()

    ft.reset()
    threads = [threading.Thread(target=work, args=each) for each in (("one", 1), ("three", 3))]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    return ft.snapshot(wait=True)


def check_scenes(gpu, targets):
    scenes = {
        name: (
            scene._replace(verdict=SHARPER[name], flagged=True) if name in SHARPER else scene,
            None,
        )
        for name, scene in make_scenes(gpu).items()
    }
    for name, (scene, holds) in (scenes | more_scenes(gpu)).items():
        region, right = play(gpu, scene, seconds=0.2)
        seen = region.activity
        busy = "   -" if region.busy_share is None else f"{region.busy_share:.2f}"
        right = right and seen.calls == region.calls and (not holds or holds(seen, region.notes))
        targets.check(
            right,
            f"{name:34} host {region.host.p50_ms:6.2f}  kernels {seen.kernel_ms:6.2f}  copies"
            f" {seen.copy_ms:5.2f}  busy {busy}  {region.verdict}"
            f"{' !' * region.diverges}",
        )
        if not right:
            print(f"        {region.reason} {region.notes} {seen}")
    found = {
        each.path[0]: (each.verdict, round(each.activity.kernel_ms, 2))
        for each in two_threads().regions
    }
    targets.check(found == {"one": ("async", 1), "three": ("async", 3)}, f"two threads: {found}")
    kinds = [finding.kind for finding in saturated_training().findings]
    targets.check(kinds == ["gpu-limited"], f"a saturated training step: {kinds}")


def profiled_kernels(step, repeats):
    """Each region's kernels and their ms, by when torch.profiler saw them launched."""
    with torch.profiler.profile() as profile:
        for _ in range(repeats):
            step(torch.profiler.record_function)
    events = profile.profiler.kineto_results.events()
    on_host = [each for each in events if each.device_type() == torch.autograd.DeviceType.CPU]
    launched = {e.correlation_id(): e.start_ns() for e in on_host if e.name().startswith("cu")}
    regions = [(e.name(), e.start_ns(), e.end_ns()) for e in on_host if e.is_user_annotation()]
    counts, times = Counter(), Counter()
    for event in set(events) - set(on_host):
        if not event.is_user_annotation() and not event.name().startswith(("Memcpy", "Memset")):
            for name, start, end in regions:
                if start <= launched[event.correlation_id()] <= end:
                    counts[name] += 1
                    times[name] += event.duration_ns() / 1e6
    return counts, times


def check_against_profiler(targets, title, step, rounds=4, repeats=3):
    """The two tools alternate, so that both see the same clocks and temperature."""
    for _ in range(3):
        step(contextlib.nullcontext)
    ft.reset()
    counts, times = Counter(), Counter()
    for _ in range(rounds):
        step(contextlib.nullcontext)  # the GPU was idle while the last trace was read
        for _ in range(repeats):
            step(ft.timed_region)
        for total, part in zip((counts, times), profiled_kernels(step, repeats), strict=True):
            total.update(part)
    for region in ft.snapshot(wait=True).regions:
        name, seen = region.path[-1], region.activity
        ours, ratio = round(seen.launches * seen.calls), seen.kernel_ms * seen.calls / times[name]
        targets.check(
            ours == counts[name] and abs(ratio - 1) <= 0.03,
            f"{title}, {name:10} {ours:6,} kernels, theirs {counts[name]:6,}; {ratio - 1:+.2%}",
        )


def main():
    if not torch.cuda.is_available():
        raise SystemExit("These scenes need an NVIDIA GPU.")
    gpu, targets = Spinner(), Targets()
    ft.configure(report=False, mode="exact")
    print_machine()
    check_scenes(gpu, targets)
    check_against_profiler(targets, "ResNet-18 training", workloads.training_step())
    check_against_profiler(targets, "GPT-2 decoding", workloads.decoding_step(workloads.gpt2()))
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
