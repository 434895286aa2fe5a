"""cuBLAS's hooks, `advise`, and a CUDA C program with no Python, on a real GPU."""

import json
import shutil
import subprocess

import pytest
from commands import COMMAND, command, write
from compiling import execute
from paths import NATIVE, SUPPORT
from real_gpu import needs

import fhelium_trace as ft

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("in_tmp_path")]
SOURCE = SUPPORT / "native" / "offloads.cu"
VERDICTS = ["device-bound", "async", "backlog", "transfer-bound", "launch-bound", "host-bound"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    output = tmp_path_factory.mktemp("cuda") / "offloads"
    flags = subprocess.check_output([*COMMAND, "config", "--libs"], text=True).split()
    flags += [f"-I{NATIVE / 'include'}", "-lcublas", "-arch=native"]
    subprocess.run(["nvcc", "-g", "-O2", SOURCE, *flags, "-o", output], check=True)
    return output


@pytest.mark.parametrize("how", ["alone", "reset", "exact", "run --blas"])
def test_a_cuda_c_program_gets_true_verdicts_and_lines(program, how):
    before = [*COMMAND, *how.split(), "--"] if how == "run --blas" else []
    mode = "exact" if how == "exact" else "auto"
    result = execute(*before, program, *["reset"] * (how == "reset"), FHELIUM_TRACE_MODE=mode)
    snapshot = ft.load()
    print(report := snapshot.render())
    assert f"mode {mode}\n" in report and "device timing is off" not in result.stderr
    assert [snapshot.region(name).verdict for name in VERDICTS] == VERDICTS
    assert snapshot.region("gemm").verdict == "device-bound"
    assert snapshot.region("device-bound").device.count == 15
    assert snapshot.region("device-bound").device.p50_ms == pytest.approx(5, rel=0.05)
    lines = SOURCE.read_text().splitlines()
    for name, text in (("device-bound", "the wait"), ("transfer-bound", "the upload")):
        line = snapshot.region(name).lines[0]
        assert line.file == str(SOURCE) and text in lines[line.line - 1]
    if before:
        gemm = snapshot.region("gemm", "cublasDgemm", key="4096x4096x4096")
        assert gemm.device.p50_ms == pytest.approx(snapshot.region("gemm").host.p50_ms, rel=0.1)


PRODUCTS = {
    "torch": (
        "import torch; ones = lambda *s: torch.ones(s).cuda(); wait = torch.cuda.synchronize",
        "torch.cuda.Stream()",
    ),
    "cupy": (
        "import cupy; ones = lambda *s: cupy.ones(s, 'f'); wait = cupy.cuda.Device().synchronize",
        "cupy.cuda.Stream(non_blocking=True)",
    ),
}


@pytest.mark.parametrize("library", ["torch", pytest.param("cupy", marks=needs("cupy"))])
def test_a_librarys_products_are_cublas_regions_with_their_rate(library):
    start, stream = PRODUCTS[library]
    write(f"""
        {start}
        a, b, many = ones(4096, 2048), ones(2048, 8192), ones(8, 512, 512)
        def plain():
            a @ b, wait()
        def beside(stream={stream}):
            with stream:
                a @ b
            wait()
        def batched():
            many @ many, wait()
        for _ in range(20):
            plain(), beside(), batched()
    """)
    print(command("run", "--blas", "program.py").stderr)
    snapshot = ft.load()
    hooks = {each.path[0]: each for each in snapshot.regions if each.path[-1].startswith("cublas")}
    assert hooks["batched"].key == "512x512x512*8"
    for name in ("plain", "beside"):
        hook, outer = hooks[name], snapshot.region(name)
        assert (hook.key, hook.calls, outer.verdict) == ("8192x4096x2048", 20, "device-bound")
        assert hook.device.p50_ms == pytest.approx(outer.host.p50_ms, rel=0.1)
        rate = 2 * 8192 * 4096 * 2048 / outer.host.p50_ms / 1e9
        assert hook.tflops.kernel == pytest.approx(rate, rel=0.25) and hook.tflops.delivered


def test_hooks_take_no_work_from_backward_or_from_a_helper_thread():
    write("""
        import concurrent.futures, torch
        layer = torch.nn.Linear(2048, 4096, device="cuda", dtype=torch.half)
        x = torch.ones(16384, 2048, device="cuda", dtype=torch.half, requires_grad=True)
        a, pool = torch.ones(4096, 4096, device="cuda"), concurrent.futures.ThreadPoolExecutor(1)
        def step():
            layer(x).sum().backward(), torch.cuda.synchronize()
        def helped():
            pool.submit(lambda: (a @ a, torch.cuda.synchronize())).result()
        for _ in range(30):
            step(), helped()
    """)
    launches = []
    for flags in ([], ["--blas"]):
        command("run", *flags, "program.py")
        regions = [ft.load().region(name) for name in ("step", "helped")]
        assert [each.verdict for each in regions] == ["device-bound"] * 2
        launches.append([each.activity.launches for each in regions])
    assert launches[1] == pytest.approx(launches[0], rel=0.1)
    hooks = [each for each in ft.load().regions if each.path[-1].startswith("cublas")]
    assert sum(each.calls for each in hooks if each.path[0] == "step") >= 2 * 30
    assert sum(each.calls for each in hooks if len(each.path) == 1) == 30  # the helper's
    assert "shared-stream" not in regions[0].notes
    assert ft.load().region("step", "cublasLtMatmul", key="4096x16384x2048").calls == 30


@pytest.mark.parametrize("library", ["torch", pytest.param("cupy", marks=needs("cupy"))])
def test_advise_replays_every_kind_of_offload(library):
    write("""
        import numpy as np, scipy.linalg as sl
        for kind in "fD":
            a = (np.random.random((200, 200)) + 200 * np.eye(200)).astype(kind)
            b, s = a[:, :30].copy(), a @ a.T.conj()
            a @ b, b.T @ b, a @ a[0], np.linalg.solve(a, b), np.linalg.qr(b), sl.eigh(s)
            sl.lu_solve(sl.lu_factor(a), b), sl.cho_solve(sl.cho_factor(s), b), sl.eigvalsh(s)
            sl.solve_triangular(a, b), sl.get_blas_funcs("trsm", [a])(1, a, b.T, side=1)
            sl.get_blas_funcs("gemm", [a])(1, a, b, 1, b), sl.get_blas_funcs("syr2k", [a])(1, b, b)
            np.linalg.svd(b), sl.svdvals(b), np.linalg.lstsq(b, a[:, :2])
            sl.get_lapack_funcs("getri", [a])(*sl.lu_factor(a))
    """)
    command("run", "--blas", "program.py")
    advice = json.loads(command("advise", "--library", library, "--format", "json").stdout)
    shapes = [(x["name"], shape) for x in advice["routines"] for shape in x["shapes"]]
    assert {name[1:] for name, shape in shapes if shape["left_out"]} == {"orgqr", "ungqr"}
    assert len(shapes) > 25 and advice["library"] == library
