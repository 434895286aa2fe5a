"""How close `advise` comes to real offloads. It needs a GPU, CuPy, torch and SciPy.

Each workload runs on the CPU under the hooks. `fhelium-trace advise` predicts its offload in a
process of its own, and then the offloads below, which share no code with it, run in another.
The two take turns three times, and their medians are compared.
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
ROUNDS = 3
# The routine, its calls, its type and the shapes of its inputs.
WORKLOADS = {
    "square": ("dgemm", 10, np.float64, [(3000, 3000), (3000, 3000)]),
    "middling": ("dgemm", 300, np.float64, [(600, 600), (600, 600)]),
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
    """The workload's calls in each way: the second pass."""
    wait, *ways = {"cupy": with_cupy, "torch": with_torch}[library](*inputs_of(name))

    def one_pass(call):
        began = time.perf_counter()
        for _ in range(WORKLOADS[name][1]):
            call()
        wait()
        return (time.perf_counter() - began) * 1e3

    return [[one_pass(call), one_pass(call)][1] for call in ways]


def output_of(*arguments):
    variables = {**os.environ, "FHELIUM_TRACE_REPORT": "0"}
    return subprocess.check_output([sys.executable, *arguments], env=variables)


def predictions(folder, library):
    """By workload. Each has a routine and a number of calls of its own."""
    options = ["--library", library, "--format", "json"]
    advice = json.loads(output_of("-m", "fhelium_trace", "advise", folder, *options))
    shapes = {(x["name"], each["calls"]): each for x in advice["routines"] for each in x["shapes"]}
    return advice["gpu"], {name: shapes[each[:2]] for name, each in WORKLOADS.items()}


def compare(targets, name, predicted, real):
    """Each has an entry for each round."""
    shape, cells, errors = predicted[0], [], []
    real_ms = [statistics.median(times) for times in zip(*real, strict=True)]
    for way, ms in zip(WAYS, real_ms, strict=True):
        expected = statistics.median(each[f"{way}_ms"] for each in predicted)
        errors.append(expected / ms - 1)
        pair = (each / shape["calls"] for each in (expected, ms))
        cells.append("{} {:.3g} / {:.3g} ({:+.0%})".format(way, *pair, errors[-1]))
    targets.check(max(map(abs, errors)) <= 0.25, f"{name}: {', '.join(cells)}")
    gain, answers = shape["cpu_ms"] / real_ms[0], [each["pays"] for each in predicted]
    is_right = 0.8 <= gain <= 1.25 or set(answers) == {gain > 1}
    targets.check(is_right, f"  pays: {answers}; CPU over GPU is {gain:.2f}")


def main():
    from targets import Targets  # the real offloads run without fhelium_trace

    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        output_of("-m", "fhelium_trace", "run", "--blas", "-o", folder, __file__, "cpu")
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # a host's cores differ in speed
        for library in ("cupy", "torch"):
            predicted, real = [], []
            for _ in range(ROUNDS):
                gpu, shapes = predictions(folder, library)
                predicted.append(shapes)
                real.append(json.loads(output_of(__file__, library)))
            print(f"\n{library} on {gpu}; ms a call, predicted / real")
            for name in WORKLOADS:
                compare(targets, name, [x[name] for x in predicted], [x[name] for x in real])
    return targets.status


if __name__ == "__main__":
    if sys.argv[1:] == ["cpu"]:
        for name in WORKLOADS:
            on_cpu(name)
    elif sys.argv[1:]:
        print(json.dumps({name: real_ms(sys.argv[1], name) for name in WORKLOADS}))
    else:
        sys.exit(main())
