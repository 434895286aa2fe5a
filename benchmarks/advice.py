"""How close `advise` comes to real offloads. It needs a GPU, CuPy, torch and SciPy.

Each workload runs on the CPU under the hooks. `fhelium-trace advise` predicts its offload in a
process of its own, and then the offloads below, which share no code with it, run in another.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import scipy.linalg

WAYS = ("pageable", "pinned", "resident")
# The routine, its calls, its type and the shapes of its inputs.
WORKLOADS = {
    "square": ("dgemm", 10, np.float64, [(3000, 3000), (3000, 3000)]),
    "middling": ("dgemm", 50, np.float64, [(600, 600), (600, 600)]),
    "skinny": ("dgemm", 20, np.float64, [(200_000, 48), (48, 16)]),
    "tiny": ("dgemm", 2000, np.float64, [(24, 24), (24, 24)]),
    "gemv": ("dgemv", 20, np.float64, [(5000, 5000), (5000,)]),
    "float32": ("sgemm", 10, np.float32, [(4096, 4096), (4096, 4096)]),
    "LU": ("dgetrf", 8, np.float64, [(3000, 3000)]),
}


def inputs_of(name):
    _, _, dtype, shapes = WORKLOADS[name]
    return [np.random.default_rng(1).standard_normal(each).astype(dtype) for each in shapes]


def on_cpu(name):
    arrays = inputs_of(name)
    for _ in range(WORKLOADS[name][1]):
        scipy.linalg.lu_factor(arrays[0]) if name == "LU" else arrays[0] @ arrays[1]


def with_cupy(a, b=None):
    import cupy as cp
    import cupyx
    from cupyx.scipy.linalg import lu_factor

    def pin(array):
        pinned = cupyx.empty_like_pinned(array)
        pinned[...] = array
        return pinned

    wait, pa, da = cp.cuda.Device().synchronize, pin(a), cp.asarray(a)
    if b is None:
        lu, pivots = cupyx.empty_pinned(a.shape, order="F"), cupyx.empty_pinned(len(a), np.int32)

        def pageable():
            return [x.get(order="F") for x in lu_factor(cp.asarray(a), check_finite=False)]

        def pinned():
            factors = lu_factor(cp.asarray(pa), check_finite=False)
            factors[0].get(out=lu), factors[1].get(out=pivots)

        return wait, pageable, pinned, lambda: lu_factor(da, check_finite=False)
    pb, db = pin(b), cp.asarray(b)
    out = pin((da @ db).get())
    return (
        wait,
        lambda: cp.asnumpy(cp.asarray(a) @ cp.asarray(b)),
        lambda: (cp.asarray(pa) @ cp.asarray(pb)).get(out=out),
        lambda: da @ db,
    )


def with_torch(a, b=None):
    import torch

    wait, a = torch.cuda.synchronize, torch.from_numpy(a)
    pa, da = a.pin_memory(), a.to("cuda")
    if b is None:
        lu, pivots = (each.cpu().pin_memory() for each in torch.linalg.lu_factor(da))

        def pageable():
            return [each.cpu().numpy() for each in torch.linalg.lu_factor(a.to("cuda"))]

        def pinned():
            factors = torch.linalg.lu_factor(pa.to("cuda", non_blocking=True))
            lu.copy_(factors.LU), pivots.copy_(factors.pivots)

        return wait, pageable, pinned, lambda: torch.linalg.lu_factor(da)
    b = torch.from_numpy(b)
    pb, db = b.pin_memory(), b.to("cuda")
    out = (da @ db).cpu().pin_memory()
    return (
        wait,
        lambda: (a.to("cuda") @ b.to("cuda")).cpu().numpy(),
        lambda: out.copy_(pa.to("cuda", non_blocking=True) @ pb.to("cuda", non_blocking=True)),
        lambda: da @ db,
    )


def real_ms(library, name):
    """The workload's calls in each way: the median of three passes, after one to warm up."""
    wait, *ways = {"cupy": with_cupy, "torch": with_torch}[library](*inputs_of(name))

    def one_pass(call):
        began = time.perf_counter()
        for _ in range(WORKLOADS[name][1]):
            call()
        wait()
        return (time.perf_counter() - began) * 1e3

    return [statistics.median([one_pass(call) for _ in range(4)][1:]) for call in ways]


def output_of(*arguments):
    variables = {**os.environ, "FHELIUM_TRACE_REPORT": "0"}
    return subprocess.check_output([sys.executable, *arguments], env=variables)


def predictions(folder, library):
    """By workload. Each has a routine and a number of calls of its own."""
    options = ["--library", library, "--format", "json"]
    advice = json.loads(output_of("-m", "fhelium_trace", "advise", folder, *options))
    shapes = {(x["name"], each["calls"]): each for x in advice["routines"] for each in x["shapes"]}
    return advice["gpu"], {name: shapes[each[:2]] for name, each in WORKLOADS.items()}


def main():
    from targets import Targets  # the real offloads run without fhelium_trace

    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        output_of("-m", "fhelium_trace", "run", "--blas", "-o", folder, __file__, "cpu")
        for library in ("cupy", "torch"):
            gpu, predicted = predictions(folder, library)
            print(f"\n{library} on {gpu}; ms a call, predicted / real")
            for name, times in json.loads(output_of(__file__, library)).items():
                shape, cells, errors = predicted[name], [], []
                for way, real in zip(WAYS, times, strict=True):
                    errors.append(shape[f"{way}_ms"] / real - 1)
                    pair = (ms / shape["calls"] for ms in (shape[f"{way}_ms"], real))
                    cells.append("{} {:.3g} / {:.3g} ({:+.0%})".format(way, *pair, errors[-1]))
                targets.check(max(map(abs, errors)) <= 0.25, f"{name}: {', '.join(cells)}")
                gain = shape["cpu_ms"] / times[0]
                is_right = 0.8 <= gain <= 1.25 or shape["pays"] == (gain > 1)
                targets.check(is_right, f"  pays: {shape['pays']}; CPU over GPU is {gain:.2f}")
    return targets.status


if __name__ == "__main__":
    if sys.argv[1:] == ["cpu"]:
        for name in WORKLOADS:
            on_cpu(name)
    elif sys.argv[1:]:
        print(json.dumps({name: real_ms(sys.argv[1], name) for name in WORKLOADS}))
    else:
        sys.exit(main())
