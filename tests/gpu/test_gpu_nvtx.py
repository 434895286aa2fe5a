"""Unedited programs that have only NVTX ranges, on a real GPU: CUDA C, torch and CuPy."""

import shutil
import subprocess

import pytest
from commands import command, write
from paths import SUPPORT
from real_gpu import needs

import fhelium_trace as ft

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("in_tmp_path")]
VERDICTS = ["device-bound", "async", "backlog", "host-bound"]
# It stands in for our header, so the program of test_gpu_native.py is not linked with our library.
AS_RANGES = """
    #include <nvtx3/nvToolsExt.h>
    #define fhelium_begin(name) nvtxRangePushA(name)
    #define fhelium_end(name) nvtxRangePop()
"""
LIBRARIES = {
    "torch": """
        import torch
        from torch.cuda.nvtx import range as around, range_end as end, range_start as start
        a, side = torch.ones(8192, 8192, device="cuda"), torch.cuda.Stream()
        wait, on_side = torch.cuda.synchronize, lambda: torch.cuda.stream(side)
    """,
    "cupy": """
        import cupy
        from cupy.cuda.nvtx import RangeEnd as end, RangeStart
        from cupyx.profiler import time_range as around
        a, side = cupy.ones((8192, 8192), "f"), cupy.cuda.Stream(non_blocking=True)
        wait, on_side = cupy.cuda.Device().synchronize, lambda: side
        start = lambda name: RangeStart(name, None)
    """,
}
LOOP = """
        import time
        a @ a, wait()
        with on_side():
            a @ a, wait()
        for _ in range(15):
            with around("device-bound"):
                a @ a, wait()
            with around("async"):
                a @ a
            with around("backlog"):
                wait()
            with around("host-bound"):
                until = time.perf_counter() + 0.01
                while time.perf_counter() < until:
                    pass
            with on_side():
                started = start("side")
                a @ a
                end(started)
            wait()
"""


def trace(*words):
    result = command("run", "--nvtx", "--every", "1", *words)
    assert "device timing is off" not in result.stderr
    print((snapshot := ft.load()).render())
    return snapshot


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_cuda_c_programs_ranges_get_true_verdicts():
    write(AS_RANGES, "fhelium_trace.h")
    flags = ["-g", "-O2", "-I.", "-lcublas", "-ldl", "-arch=native", "-o", "offloads"]
    subprocess.run(["nvcc", SUPPORT / "native" / "offloads.cu", *flags], check=True)
    snapshot = trace("--", "./offloads")
    assert [snapshot.region(name).verdict for name in VERDICTS] == VERDICTS
    assert snapshot.region("async").device.p50_ms == pytest.approx(5, rel=0.05)


@pytest.mark.parametrize("library", ["torch", pytest.param("cupy", marks=needs("cupy"))])
def test_a_librarys_ranges_get_true_verdicts(library):
    write(LIBRARIES[library] + LOOP)
    snapshot = trace("program.py")
    assert [snapshot.region(name).verdict for name in VERDICTS] == VERDICTS
    assert snapshot.region("device-bound").lines[0].file.endswith("program.py")


@pytest.mark.parametrize("library", ["torch", pytest.param("cupy", marks=needs("cupy"))])
def test_a_range_follows_the_librarys_stream_with_no_listener(library, python):
    python(
        "ft.instrument_nvtx(every=1)\nif True:" + LIBRARIES[library] + LOOP,
        FHELIUM_TRACE_MODE="events",
    )
    product_ms = ft.load().region("async").device.p50_ms
    assert ft.load().region("side").device.p50_ms == pytest.approx(product_ms, rel=0.2)


def test_ranges_in_a_streams_host_functions_are_host_only():
    source = """
        from torch.cuda import nvtx
        for _ in range(5):
            with around("outside"):
                handle = nvtx._device_range_start("on the stream")
                a @ a
                nvtx._device_range_end(handle)
                wait()
    """
    write(LIBRARIES["torch"] + source)
    snapshot = trace("program.py")
    assert snapshot.region("on the stream").untimed == {"no_device": 5}
    assert snapshot.region("outside").device.count == 5


@pytest.fixture
def recorder():
    return "native"
