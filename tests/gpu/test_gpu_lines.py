"""Source lines, savings, slow calls and `assert_no_sync` on a real GPU, with the real libraries."""

import textwrap

import pytest
from real_gpu import needs

import fhelium_trace as ft

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("recorder", ["native"])]
both_modes = pytest.mark.parametrize("mode", ["auto", "exact"])

# For each library: its set-up, some milliseconds of work to queue, and what to plant after that.
PLANTED = {
    "torch": (
        "import torch; a = torch.rand(4096, 4096, device='cuda'); host = torch.rand(1024, 1024)",
        "x = (a @ a)[0]",
        {
            "x[0].item()": "to_host",
            "1 if x[0] else 0": "to_host",
            "x[x > 1000]": "to_host",
            "x.nonzero()": "to_host",
            "print(x)": "to_host",
            "x.cpu()": "to_host",
            "x.tolist()": "to_host",
            "host.cuda()": "to_device",
            "torch.cuda.synchronize()": "wait",
            "y = torch.empty(1 << 28, device='cuda'); del y; torch.cuda.empty_cache()": "allocate",
        },
    ),
    "cupy": (
        "import cupy as cp, numpy as np; a = cp.ones((4096, 4096)); host = np.ones(1 << 20)",
        "x = (a @ a)[0]",
        {
            "x.get()": "to_host",
            "float(x[0])": "to_host",
            "cp.asnumpy(x)": "to_host",
            "x[x > 0]": "to_host",
            "cp.asarray(host)": "to_device",
            "cp.cuda.Stream.null.synchronize()": "wait",
        },
    ),
    "jax": (
        "import jax, numpy as np; a = jax.numpy.ones((8192, 8192))\n"
        "f = jax.jit(lambda a: (a @ a).sum())",
        "x = f(a)",
        {
            "np.asarray(x)": "to_host",
            "float(x)": "to_host",
            "print(x)": "to_host",
            "jax.device_get(x)": "wait",
            "x.block_until_ready()": "wait",
        },
    ),
    "ctypes": (
        "from ctypes import *; from spin import Spinner; gpu = Spinner()\n"
        "cuda, at, host = CDLL('libcuda.so.1'), c_uint64(), create_string_buffer(1 << 20)\n"
        "size = c_size_t(1 << 20); cuda.cuMemAlloc_v2(byref(at), size)",
        "gpu.launch(3)",
        {
            "cuda.cuCtxSynchronize()": "wait",
            "cuda.cuMemcpyDtoH_v2(host, at, size)": "to_host",
            "cuda.cuMemcpyHtoD_v2(at, host, size)": "to_device",
        },
    ),
}
LIBRARIES = [pytest.param(name, marks=needs(name)) for name in PLANTED]
JAX_SHARES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def program(library, around):
    set_up, work, planted = PLANTED[library]
    steps = [f"{work}\n{around.format(statement)}" for statement in planted]
    return f"{set_up}\nfor _ in range(3):\n" + textwrap.indent("\n".join(steps), "    ")


@both_modes
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_planted_call_gets_its_exact_line(python, tmp_path, library, mode):
    source = program(library, "with ft.timed_region({0!r}):\n    {0}")
    python(source, FHELIUM_TRACE_MODE=mode, **JAX_SHARES)
    snapshot, file = ft.load(), tmp_path / "program.py"
    texts = [each.strip() for each in file.read_text().splitlines()]
    for statement, kind in PLANTED[library][2].items():
        found = {(x.file, x.line, x.kind) for x in snapshot.region(statement).lines}
        assert (str(file), texts.index(statement) + 1, kind) in found, (statement, found)


@pytest.mark.parametrize("library", ["torch", pytest.param("cupy", marks=needs("cupy")), "ctypes"])
@both_modes
def test_assert_no_sync_names_each_wait_and_passes_launches(python, library, mode):
    _, work, planted = PLANTED[library]
    check = (
        "try:\n with ft.assert_no_sync():\n  {0}\nexcept AssertionError as error:\n print(error)"
    )
    source = program(library, check) + f"\nwith ft.assert_no_sync():\n    {work}"
    said = python(source, FHELIUM_TRACE_MODE=mode).stdout
    unlisted = [statement for statement in planted if f": {statement}\n" not in said]
    assert unlisted == ["cp.asarray(host)"] * (library == "cupy")  # it goes by a pinned buffer


@needs("jax")
@pytest.mark.parametrize(
    ("statement", "error"), [("float(f(a))", "AssertionError"), ("f(a)", "RuntimeError")]
)
def test_assert_no_sync_never_passes_under_jax(python, statement, error):
    source = (
        f"{PLANTED['jax'][0]}\nf(a).block_until_ready()\nwith ft.assert_no_sync():\n    {statement}"
    )
    assert f"\n{error}: " in python(source, status=1, **JAX_SHARES).stderr


@needs("cupy")
@both_modes
def test_one_changed_element_is_never_unchanged(python, mode):
    source = """
        import cupy as cp, numpy as np, torch
        data = np.zeros(1 << 20)
        for name, upload in ("cupy", cp.asarray), ("torch", lambda x: torch.from_numpy(x).cuda()):
            for changes in (0, 1):
                for number in range(50):
                    data[number * 20_001] += changes
                    with ft.timed_region(name, key=changes):
                        upload(data).sum().item()
    """
    python(source, FHELIUM_TRACE_MODE=mode)
    for region in ft.load().regions:
        (line,) = (each for each in region.lines if each.kind == "to_device")
        expected = 0 if region.key == "1" else pytest.approx(line.copied_bytes, 0.05)
        assert line.unchanged_bytes == expected, region.path


@needs("triton")
@both_modes
def test_each_slow_call_gets_its_true_cause(run, mode):
    run(
        """
        import gc, triton, triton.language as tl
        triton.knobs.compilation.always_compile = True

        @triton.jit
        def fill(pointer, VALUE: tl.constexpr):
            tl.store(pointer, VALUE)

        compiled = torch.compile(lambda x, n: x * n, dynamic=False)
        compiled(x, 1), fill[(1,)](x, 1.0)
        junk = [[] for _ in range(500_000)]
        gc.disable()
        planted = {
            40: (gc.collect, "gc"),
            80: (lambda: compiled(x, 2), "compile"),
            120: (lambda: fill[(1,)](x, 2.0), "compile"),
            160: (lambda: torch.empty(1 << 30, dtype=torch.uint8, pin_memory=True), "allocation"),
            200: (lambda: gpu.launch(60), "gpu-wait"),
            240: (lambda: time.sleep(0.05), "off-cpu"),
            280: (lambda: cpu_work(50), "cpu"),
        }
        for number in range(400):
            with ft.timed_region("step"):
                gpu.launch(2)
                planted.get(number, (int,))[0]()
                gpu.synchronize()
        step = region("step")
        found = {call.number: call.cause for call in step.slowest[:7]}
        assert found == {number: cause for number, (_, cause) in planted.items()}, step.slowest
        assert step.verdict == "device-bound"
        """,
        FHELIUM_TRACE_MODE=mode,
    )
    assert "stalls" in [each.kind for each in ft.load().findings]
