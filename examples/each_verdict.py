"""For each verdict, code that earns it and the same after following the advice. Needs a GPU."""

import numpy as np
import torch

import fhelium_trace as ft

if not torch.cuda.is_available():
    raise SystemExit("This example needs an NVIDIA GPU.")
matrix = torch.rand(4096, 4096, device="cuda")
halves, vector = matrix.bfloat16(), torch.ones(256, device="cuda")
array = np.random.default_rng(0).random((2048, 2048))
resident = torch.from_numpy(array).cuda()


def prepare():
    """CPU work, of about the length of one product."""
    return np.sin(array[:128])


def launch_only():
    with ft.timed_region("x"):
        matrix @ matrix


def launch_and_wait():
    with ft.timed_region("x", sync=True):
        matrix @ matrix


def read_then_prepare():
    product = matrix @ matrix
    with ft.timed_region("x"):
        product[0, 0].item()
    prepare()


def prepare_then_read():
    product = matrix @ matrix
    with ft.timed_region("x"):
        prepare()
        product[0, 0].item()


@ft.timed("x")
def there_and_back():
    on_gpu = torch.from_numpy(array).cuda()
    (on_gpu @ on_gpu).cpu()


@ft.timed("x", sync=True)
def stay_on_the_gpu():
    resident @ resident


def small_steps():
    for _ in range(300):
        vector.mul_(0.5)


small_steps()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    small_steps()


@ft.timed("x", sync=True)
def sine_on_the_cpu():
    rows = torch.from_numpy(np.sin(array[:512])).cuda()
    rows @ resident


@ft.timed("x", sync=True)
def sine_on_the_gpu():
    torch.sin(resident[:512]) @ resident


@ft.timed("x", sync=True)
def in_bfloat16():
    halves @ halves


def each_step():
    for _ in range(300):
        with ft.timed_region("x"):
            vector.mul_(0.5)


CASES = {
    "wait for the product inside the region": (launch_only, launch_and_wait),
    "do the CPU work before .item()": (read_then_prepare, prepare_then_read),
    "keep the matrix on the GPU": (there_and_back, stay_on_the_gpu),
    "replay 300 launches as a graph": (
        ft.timed(small_steps, name="x"),
        ft.timed(graph.replay, name="x", sync=True),
    ),
    "take the sine on the GPU": (sine_on_the_cpu, sine_on_the_gpu),
    "multiply in bfloat16": (launch_and_wait, in_bfloat16),
    "time the loop, not one launch": (each_step, ft.timed(small_steps, name="x")),
}


def outcome(function):
    """The verdict and host time of region x, and the time of the whole step with its GPU work."""
    ft.reset()
    for _ in range(30):
        with ft.timed_region("step", sync=True):
            function()
    snapshot = ft.snapshot(wait=True)
    x, step = snapshot.named("x"), snapshot.named("step")
    return f"{x.verdict + ' !' * x.diverges:17}{x.host.p50_ms:7.2f}{step.host.p50_ms:7.2f}"


ft.configure(mode="exact", report=False, output=False)
print(f"{'before':17}{'x, ms':>7}{'step':>7}   {'after':17}{'x, ms':>7}{'step':>7}   change")
for change, (before, after) in CASES.items():
    print(f"{outcome(before)}   {outcome(after)}   {change}")
