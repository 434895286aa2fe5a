"""Scenes in torch. A product of two 4096 × 4096 float32 matrices takes about 2.7 ms."""

import time

import torch
from spin import Spinner, cpu_work

import fhelium_trace as ft

from . import NO_FLAG, scene


def _matrix():
    return torch.randn(4096, 4096, device="cuda")


@scene(data=NO_FLAG, step="device-bound", cause="off-cpu")
def a_loader_that_starves_the_gpu():
    """Each batch takes 20 ms to read, and 2.7 ms to use."""
    matrix = _matrix()

    def batches():
        for _ in range(3):
            time.sleep(0.02)
            yield matrix

    def step():
        for batch in ft.timed_iter(batches(), "data"):
            with ft.timed_region("step"):
                (batch @ batch).sum().item()

    return step


@scene(log="backlog !", log_slowly="backlog !", mask="backlog !")
def hidden_waits_and_then_host_work():
    """Each region first waits for a product that was launched before it."""
    matrix = _matrix()
    keep = matrix[0] > 2

    def step():
        for name, cpu_ms in (("log", 0.4), ("log_slowly", 6)):
            matrix @ matrix
            with ft.timed_region(name):
                matrix[0, 0].item()
                cpu_work(cpu_ms)
        matrix @ matrix
        with ft.timed_region("mask"):
            matrix[keep].sum()

    return step


@scene(
    tiny="launch-bound !", holds=lambda snapshot: "torch.compile" in snapshot.named("tiny").advice
)
def five_hundred_tiny_kernels():
    """Each takes about 1 µs on the GPU, and 5 µs or more to launch."""
    values = torch.ones(8, device="cuda")

    @ft.timed("tiny")
    def step():
        for _ in range(500):
            values.add_(1)

    return step


@scene(
    update="host-bound !", holds=lambda snapshot: "Allocating" in snapshot.named("update").advice
)
def emptying_the_cache_in_each_call():
    """2 GB go back to the driver and are asked for again, around a tiny kernel."""

    @ft.timed("update")
    def step():
        torch.empty(1 << 29, device="cuda")[:8].zero_()
        torch.cuda.empty_cache()

    return step


@scene(epoch="transfer-bound !", cause="copy")
def a_prefetcher_that_cannot_keep_up():
    """Each pinned batch of 512 MB takes 10 ms or more to go up, and feeds 1.4 ms of kernel."""
    gpu, staged, copier = Spinner(), torch.empty(1 << 27, pin_memory=True), torch.cuda.Stream()
    batch = staged.cuda()

    @ft.timed("epoch")
    def step():
        for _ in range(4):
            with ft.timed_region("prefetch"), torch.cuda.stream(copier):
                batch.copy_(staged, non_blocking=True)
            with ft.timed_region("compute"):
                torch.cuda.current_stream().wait_stream(copier)
                gpu.launch(1.4)
            with ft.timed_region("log"):
                batch[0].item()

    return step


@scene(step="device-bound", forward="async !", log="backlog !", cause="kernel")
def a_training_step_that_saturates_the_gpu():
    """17 products are launched in about 2 ms, and reading the loss waits for all of them."""
    layers = [torch.nn.Linear(4096, 4096, device="cuda") for _ in range(6)]
    model = torch.nn.Sequential(*(each for layer in layers for each in (layer, torch.nn.ReLU())))
    optimizer, batch = torch.optim.AdamW(model.parameters()), _matrix()

    @ft.timed("step")
    def step():
        optimizer.zero_grad()
        with ft.timed_region("forward"):
            loss = model(batch).square().mean()
        with ft.timed_region("backward"):
            loss.backward()
        with ft.timed_region("optimizer"):
            optimizer.step()
        with ft.timed_region("log"):
            loss.item()

    return step


@scene(backward="device-bound", cause="kernel")
def backward_on_autograds_thread():
    """Autograd's own thread launches one product, and the region reads its result."""
    weight = _matrix().requires_grad_()
    loss = (_matrix() @ weight).sum()

    @ft.timed("backward")
    def step():
        weight.grad = None
        loss.backward(retain_graph=True)
        weight.grad[0, 0].item()

    return step


@scene(replay="device-bound", cause="kernel")
def a_graph_of_tiny_kernels():
    """2,000 kernels are one launch, and keep the GPU at work for 2 ms while the region waits."""
    values, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    values.add_(1)
    with torch.cuda.graph(graph):
        for _ in range(2000):
            values.add_(1)
    return ft.timed("replay")(lambda: (graph.replay(), values[0].item()))


@scene(replay="async !")
def a_graph_that_is_not_waited_for():
    """The replay returns long before its three products have run."""
    matrix, graph = _matrix(), torch.cuda.CUDAGraph()
    matrix @ matrix
    with torch.cuda.graph(graph):
        result = (matrix @ matrix @ matrix @ matrix).sum()

    def step():
        with ft.timed_region("replay"):
            graph.replay()
        return result.item(), matrix

    return step


@scene(apply="device-bound", cause="kernel")
def a_compiled_function():
    """A product and a Triton kernel, and the region reads their result."""
    matrix, compiled = _matrix(), torch.compile(lambda x: torch.sin(x @ x) * 2 + 1)
    return ft.timed("apply")(lambda: compiled(matrix)[0, 0].item())
