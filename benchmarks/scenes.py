"""Scenes with a known cause on a real GPU: their verdicts, and the clocks against the truth."""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from spin import Spinner, cpu_work
from targets import Targets, print_machine

import fhelium_trace as ft


class Scene(NamedTuple):
    inside: Callable
    verdict: str
    flagged: bool | None  # None: either is right
    earlier_ms: float = 0
    stream: object = None


def make_scenes(gpu):
    scalar, side = torch.ones(1, device="cuda"), torch.cuda.Stream()
    matrix = np.random.default_rng(0).random((2048, 2048))
    batch = torch.rand(512, 8192)

    def wait_then_cpu(gpu_ms, cpu_ms):
        return lambda: (gpu.launch(gpu_ms), gpu.synchronize(), cpu_work(cpu_ms))

    def tiny_kernels():
        for _ in range(600):
            scalar.add_(1)

    def round_trip():
        on_gpu = torch.from_numpy(matrix).cuda()
        return (on_gpu @ on_gpu).cpu().numpy()

    def wait_in_a_copy():
        on_gpu = batch.cuda()
        gpu.launch(20)
        return on_gpu[:, :16].cpu()

    return {
        "1 ms behind 5 ms, return": Scene(lambda: gpu.launch(1), "async", True, 5),
        "5 ms, synchronise": Scene(wait_then_cpu(5, 0), "device-bound", False),
        "5 ms of CPU work": Scene(lambda: cpu_work(5), "host-bound", False),
        "2 ms GPU, wait, 3 ms CPU": Scene(wait_then_cpu(2, 3), "host-bound", True),
        "1 ms GPU, wait, 9 ms CPU": Scene(wait_then_cpu(1, 9), "host-bound", True),
        "600 tiny kernels": Scene(tiny_kernels, "host-bound", None),
        ".item() behind 5 ms": Scene(scalar.item, "backlog", True, 5),
        "5 ms on a side stream, return": Scene(
            lambda: gpu.launch(5, side.cuda_stream), "async", True, stream=side
        ),
        "NumPy 2048² to GPU, GEMM, back": Scene(round_trip, "host-bound", True),
        "5 ms CPU over 3 ms earlier": Scene(lambda: cpu_work(5), "host-bound", False, 3),
        "5 ms CPU over 8 ms earlier": Scene(lambda: cpu_work(5), "host-bound", False, 8),
        ".cpu() behind 5 ms": Scene(scalar.cpu, "backlog", True, 5),
        "2 ms behind 5 ms, synchronise": Scene(wait_then_cpu(2, 0), "backlog", True, 5),
        "5 ms, .item()": Scene(lambda: (gpu.launch(5), scalar.item()), "device-bound", False),
        "upload, 20 ms, .cpu()": Scene(wait_in_a_copy, "device-bound", False),
    }


def repeat(gpu, inside, seconds, earlier_ms=0, **options):
    ft.reset()
    until, calls = time.perf_counter() + seconds, 0
    while time.perf_counter() < until or calls < 10:
        if earlier_ms:
            gpu.launch(earlier_ms)
        with ft.timed_region("scene", **options):
            inside()
        gpu.synchronize()
        calls += 1
    return ft.snapshot(wait=True).region("scene")


def play(gpu, scene, seconds=0.7):
    """The region, and whether it got the right verdict."""
    scene.inside()
    gpu.synchronize()
    region = repeat(gpu, scene.inside, seconds, scene.earlier_ms, stream=scene.stream)
    return region, region.verdict == scene.verdict and scene.flagged in (None, region.diverges)


def saturated_training():
    """A snapshot of 30 training steps that keep the GPU busy."""
    layers = [torch.nn.Linear(4096, 4096, device="cuda") for _ in range(6)]
    model = torch.nn.Sequential(*(each for layer in layers for each in (layer, torch.nn.ReLU())))
    optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(4096, 4096, device="cuda")
    ft.reset()
    for _ in range(30):
        with ft.timed_region("step"):
            with ft.timed_region("zero_grad"):
                optimizer.zero_grad()
            with ft.timed_region("forward"):
                loss = model(batch).square().mean()
            with ft.timed_region("backward"):
                loss.backward()
            with ft.timed_region("optimizer"):
                optimizer.step()
            with ft.timed_region("log"):
                loss.item()
    return ft.snapshot(wait=True)


def check_accuracy(gpu, targets, ms):
    region = repeat(gpu, lambda: gpu.launch(ms), 0.3, earlier_ms=2)
    error_us, limit_us = (region.device.p50_ms - ms) * 1e3, 20 * ms + 15
    targets.check(
        abs(error_us) <= limit_us, f"{ms:4g} ms queued: device {error_us:+.1f} µs ({limit_us:g})"
    )
    for cpu_ms in (0, ms, 4 * ms):
        region = repeat(gpu, lambda c=cpu_ms: (gpu.launch(ms), gpu.synchronize(), cpu_work(c)), 2)
        truth = ms / region.device.mean_ms
        targets.check(
            region.busy_share is not None and abs(region.busy_share - truth) <= 0.05,
            f"{ms:4g} ms, wait, {cpu_ms:g} ms CPU: busy share {region.busy_share or 0:.3f},"
            f" truth {truth:.3f}",
        )


def main():
    if not torch.cuda.is_available():
        raise SystemExit("These scenes need an NVIDIA GPU.")
    ft.configure(report=False)
    gpu, targets = Spinner(), Targets()
    print_machine()
    for name, scene in make_scenes(gpu).items():
        region, right = play(gpu, scene)
        busy = "   -" if region.busy_share is None else f"{region.busy_share:.2f}"
        targets.check(
            right,
            f"{name:32} host {region.host.p50_ms:6.2f}  device {region.device.p50_ms:6.2f}"
            f"  busy {busy}  {region.verdict}{' !' * region.diverges}",
        )
        if not right:
            print(f"        {region.reason}")
    snapshot = saturated_training()
    kinds = [finding.kind for finding in snapshot.findings]
    flags = sum(region.diverges for region in snapshot.regions)
    targets.check(kinds == ["gpu-limited"], f"a saturated training step: {flags} flags, {kinds}")
    for ms in (0.1, 0.3, 1, 5, 50):
        check_accuracy(gpu, targets, ms)
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
