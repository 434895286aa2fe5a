"""Scenes in CuPy."""

from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import numpy as np
from spin import Spinner, cpu_work

import fhelium_trace as ft

from . import Script, scene


def _says(name, words):
    return lambda snapshot: words in snapshot.named(name).reason + snapshot.named(name).advice


@scene(offload="device-bound", cause="kernel")
def numpy_in_numpy_out_with_a_heavy_kernel():
    """48 kB go up and come back around a 17 ms kernel. The copy back waits for the kernel."""
    gpu, points = Spinner(), np.ones((2048, 3))

    def heavy(on_gpu):
        gpu.launch(17)
        return on_gpu

    return ft.timed("offload")(lambda: cp.asnumpy(heavy(cp.asarray(points))))


@scene(offload="transfer-bound !")
def numpy_in_numpy_out_with_a_light_kernel():
    """64 MB go up and come back, in over 10 ms, around a kernel of 0.1 ms."""
    values = np.ones(8_000_000)
    return ft.timed("offload")(lambda: cp.asnumpy(cp.sin(cp.asarray(values))))


def _conjugate_gradients(b, iterations):
    x, r, p, norm = cp.zeros_like(b), b.copy(), b.copy(), (b * b).sum()
    for _ in range(iterations):
        product = 2.0001 * p
        product[1:] -= p[:-1]
        product[:-1] -= p[1:]
        length = norm / (p * product).sum()
        x += length * p
        r -= length * product
        former, norm = norm, (r * r).sum()
        if cp.sqrt(norm) < 1e-30:
            break
        p = r + (norm / former) * p
    return x


@scene(solve="device-bound")
def conjugate_gradients_on_a_large_system():
    """Each vector is 480 MB, so a kernel takes 0.3 ms or more, and its launch 15 µs."""
    b = cp.ones(60_000_000)
    return ft.timed("solve")(lambda: _conjugate_gradients(b, 4))


@scene(solve="launch-bound !", holds=_says("solve", "cupy.fuse"))
def conjugate_gradients_on_a_small_system():
    """Each vector is 16 kB, so a kernel takes 2 µs, and its launch 15 µs."""
    b = cp.asarray(np.random.default_rng(0).random(2000))
    return ft.timed("solve")(lambda: _conjugate_gradients(b, 40))


@scene(count="host-bound !|transfer-bound !|launch-bound !", holds=_says("count", "1,000 waits"))
def a_loop_over_elements():
    """Each of 1,000 comparisons launches a kernel, and waits for one byte."""
    values = cp.asarray(np.random.default_rng(0).random(1000))
    return ft.timed("count")(lambda: sum(1 for index in range(1000) if values[index] > 0.5))


@scene(update="host-bound !", holds=_says("update", "Allocating takes"))
def allocating_in_each_call():
    """Getting and freeing 512 MB from the driver takes far longer than the tiny kernel between."""
    values = cp.ones(256)

    @ft.timed("update")
    def step():
        scratch = cp.cuda.runtime.malloc(512 << 20)
        cp.sin(values, out=values)
        cp.cuda.runtime.free(scratch)

    return step


@scene(update="host-bound !", holds=_says("update", "CPU work takes"))
def mostly_cpu_work_with_some_copies():
    """17 ms of CPU work, and about 3 ms for 8 MB each way."""
    values = np.ones(1_000_000)
    return ft.timed("update")(lambda: (cpu_work(17), cp.asnumpy(cp.sin(cp.asarray(values)))))


@scene(
    multiply="device-bound",
    holds=lambda snapshot: min(snapshot.named("multiply").busy_share, snapshot.busy_share) > 0.8,
)
def four_threads_that_saturate_the_gpu():
    """Each runs DGEMMs of 137 GFLOP on its own stream and waits. Any one of them fills the GPU."""
    matrix, pool = cp.ones((4096, 4096)), ThreadPoolExecutor(4)
    streams = [cp.cuda.Stream(non_blocking=True) for _ in range(4)]

    def work(stream):
        for _ in range(4):
            with cp.cuda.Device(0), stream, ft.timed_region("multiply"):
                matrix @ matrix
                stream.synchronize()

    return lambda: list(pool.map(work, streams))


@scene(main="device-bound")
def cuda_starts_in_main():
    """One call starts CUDA, in under 2 s, and then waits for 4 s of DGEMMs."""
    return Script("""
        import cupy as cp

        def main():
            matrix = cp.ones((8192, 8192))
            for _ in range(220):
                product = matrix @ matrix
            print(float(product[0, 0]))

        main()
    """)


@scene(multiply="device-bound", holds=lambda snapshot: "BLOCKING=1" in snapshot.render())
def blocking_launches():
    """With CUDA_LAUNCH_BLOCKING=1, the launch itself waits for its DGEMM of 2.5 ms."""
    source = """
        import cupy as cp

        def multiply(matrix):
            return matrix @ matrix

        matrix = cp.ones((4096, 4096))
        for _ in range(60):
            multiply(matrix)
    """
    return Script(source, (("CUDA_LAUNCH_BLOCKING", "1"),))
