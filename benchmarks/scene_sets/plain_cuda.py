"""Scenes on the bare driver and on cuBLAS, as a C library would use them.

A Spinner's kernel runs for just as long as it is told to.
"""

import ctypes
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cupy as cp
import numpy as np
from spin import PER_THREAD_STREAM, Spinner, cpu_work

import fhelium_trace as ft

from . import NO_FLAG, scene


def _offload(gpu, ms, stream=0):
    gpu.launch(ms, stream)
    gpu.synchronize(stream)


def _kernel_ms(name, ms):
    return lambda snapshot: abs(snapshot.named(name).activity.kernel_ms / ms - 1) < 0.03


@scene(launch="async !", wait="backlog !")
def launch_and_wait_in_two_regions():
    """The first region returns at once, and the second waits out its 5 ms."""
    gpu = Spinner()

    def step():
        with ft.timed_region("launch"):
            gpu.launch(5)
        with ft.timed_region("wait"):
            gpu.synchronize()

    return step


@scene(offload="device-bound", cause="kernel", holds=_kernel_ms("offload", 5))
def a_kernel_and_its_wait():
    """5 ms on the GPU, and nothing else."""
    gpu = Spinner()
    return ft.timed("offload")(lambda: _offload(gpu, 5))


@scene(offload="host-bound !")
def a_short_kernel_and_then_cpu_work():
    """The GPU works for 1 ms, and idles through 9 ms of CPU work."""
    gpu = Spinner()
    return ft.timed("offload")(lambda: (_offload(gpu, 1), cpu_work(9)))


@scene(second="backlog !")
def a_kernel_behind_an_earlier_one():
    """Of its 7 ms, the region waits 5 ms for a kernel that was launched before it."""
    gpu = Spinner()

    def step():
        gpu.launch(5)
        with ft.timed_region("second"):
            _offload(gpu, 2)

    return step


@scene(prepare=NO_FLAG, cause="kernel")
def cpu_work_hidden_behind_a_kernel():
    """5 ms of CPU work passes while an 8 ms kernel runs."""
    gpu = Spinner()

    def step():
        gpu.launch(8)
        with ft.timed_region("prepare"):
            cpu_work(5)
        gpu.synchronize()

    return step


@scene(
    solve="device-bound",
    start="async !",
    finish="backlog !",
    holds=lambda snapshot: abs(snapshot.named("start").device.p50_ms - 4) < 0.1,
)
def a_library_with_its_own_stream():
    """It blocks for 5 ms in one routine, and splits 4 ms over two others."""
    gpu = Spinner()
    stream = gpu.stream()

    def step():
        with ft.timed_region("solve"):
            _offload(gpu, 5, stream)
        with ft.timed_region("start"):
            gpu.launch(4, stream)
        with ft.timed_region("finish"):
            gpu.synchronize(stream)

    return step


@scene(solve="device-bound", holds=_kernel_ms("solve", 5))
def a_library_on_the_per_thread_stream():
    """5 ms of kernel, and its wait."""
    gpu = Spinner()
    return ft.timed("solve")(lambda: _offload(gpu, 5, PER_THREAD_STREAM))


@scene(collect="backlog !")
def polling_for_an_earlier_kernel():
    """The region asks every 0.1 ms whether a 5 ms kernel has finished."""
    gpu = Spinner()
    stream = gpu.stream()

    def step():
        gpu.launch(5, stream)
        with ft.timed_region("collect"):
            while not gpu.is_done(stream):
                time.sleep(1e-4)

    return step


@scene(
    solve="device-bound", holds=lambda snapshot: "helper-thread" in snapshot.named("solve").notes
)
def a_new_thread_for_each_call():
    """As with std::thread: the region starts a thread, which runs 8 ms of kernel, and joins it."""
    gpu = Spinner()
    stream = gpu.stream()

    @ft.timed("solve")
    def step():
        thread = threading.Thread(target=lambda: (gpu.attach(), _offload(gpu, 8, stream)))
        thread.start()
        thread.join()

    return step


@scene(solve="device-bound", holds=_kernel_ms("solve", 6))
def a_thread_pool():
    """The region waits for a pool's worker, which runs 6 ms of kernel."""
    gpu = Spinner()
    stream, pool = gpu.stream(), ThreadPoolExecutor(1, initializer=gpu.attach)
    return ft.timed("solve")(lambda: pool.submit(_offload, gpu, 6, stream).result())


@scene(assemble=NO_FLAG, holds=lambda snapshot: not snapshot.named("assemble").activity.launches)
def a_background_thread_beside_cpu_work():
    """Another thread runs a 2 ms kernel while the region takes sines on the CPU."""
    gpu = Spinner()
    stream, pool = gpu.stream(), ThreadPoolExecutor(1, initializer=gpu.attach)
    values = np.random.default_rng(0).random(1_000_000)

    def step():
        background = pool.submit(lambda: (time.sleep(1e-3), _offload(gpu, 2, stream)))
        with ft.timed_region("assemble"):
            np.sin(values)
        background.result()

    return step


@scene(
    step="device-bound",
    holds=lambda snapshot: snapshot.named("step").host.p50_ms < 5.5,
)
def four_blocking_streams():
    """Four kernels of 5 ms overlap, each from its own region, so the step takes 5 ms."""
    gpu = Spinner()
    streams, launch = [gpu.stream(blocking=True) for _ in range(4)], ft.timed("launch")(gpu.launch)

    @ft.timed("step")
    def step():
        for stream in streams:
            launch(5, stream)
        gpu.synchronize()

    return step


class _Cublas:
    def __init__(self):
        cp.ones((8, 8)) @ cp.ones((8, 8))  # loads the library
        major = cp.cuda.runtime.runtimeGetVersion() // 1000
        self._library, self.handle = ctypes.CDLL(f"libcublas.so.{major}"), ctypes.c_void_p()

    def __call__(self, function, *arguments):
        if status := getattr(self._library, function)(*arguments):
            raise RuntimeError(f"{function} failed with status {status}")


_ONE, _ZERO = (ctypes.byref(ctypes.c_double(value)) for value in (1, 0))


def _device_gemm(n):
    """A DGEMM of any size up to n, and a norm that reads its result."""
    cublas, arrays, norm = _Cublas(), [cp.ones((n, n)), cp.empty((n, n))], ctypes.c_double()
    cublas("cublasCreate_v2", ctypes.byref(cublas.handle))

    def gemm(m):
        a, c = (ctypes.c_void_p(each.data.ptr) for each in arrays)
        cublas("cublasDgemm_v2", cublas.handle, 0, 0, m, m, m, _ONE, a, n, a, n, _ZERO, c, n)

    def residual():
        c = ctypes.c_void_p(arrays[1].data.ptr)
        cublas("cublasDnrm2_v2", cublas.handle, n, c, 1, ctypes.byref(norm))

    return gemm, residual


@scene(gemm_and_norm="device-bound", overlapped="device-bound", cause="kernel")
def cublas_through_ctypes():
    """A DGEMM of 460 GFLOP takes 8 ms, and the norm waits for it. 5 ms of CPU work hides in it."""
    gemm, residual = _device_gemm(6144)

    def step():
        with ft.timed_region("gemm_and_norm"):
            gemm(6144)
            residual()
        with ft.timed_region("overlapped"):
            gemm(6144)
            cpu_work(5)
            residual()

    return step


@scene(step="device-bound", cause="gpu-wait")
def a_norm_that_is_read_before_cpu_work():
    """The norm waits 8 ms for the DGEMM, and 5 ms of CPU work that could hide in it comes after."""
    gemm, residual = _device_gemm(6144)

    @ft.timed("step")
    def step():
        gemm(6144)
        residual()
        cpu_work(5)

    return step


@scene(
    tiny="launch-bound !",
    holds=lambda snapshot: "torch" not in snapshot.named("tiny").advice,
)
def tiny_gemms_through_ctypes():
    """500 GEMMs of 8 × 8 take about 2 µs each on the GPU, and several times that to launch."""
    gemm, _ = _device_gemm(64)
    return ft.timed("tiny")(lambda: [gemm(8) for _ in range(500)])


@scene(gemm="device-bound|transfer-bound !")
def cublas_xt_on_host_matrices():
    """The library's own thread copies tiles of three 134 MB matrices, and multiplies them."""
    cublas, n = _Cublas(), ctypes.c_size_t(4096)
    matrices = [np.ones((n.value, n.value)) for _ in range(2)]
    cublas("cublasXtCreate", ctypes.byref(cublas.handle))
    cublas("cublasXtDeviceSelect", cublas.handle, 1, (ctypes.c_int * 1)(0))

    @ft.timed("gemm")
    def step():
        a, c = (ctypes.c_void_p(each.ctypes.data) for each in matrices)
        cublas("cublasXtDgemm", cublas.handle, 0, 0, n, n, n, _ONE, a, n, a, n, _ZERO, c, n)

    return step
