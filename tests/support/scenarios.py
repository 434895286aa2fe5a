"""Recordings that the tests of reports share."""

import random

import fhelium_trace as ft
from fhelium_trace._gathering import _as_rank

AWKWARD_NAMES = [
    "<img src=x onerror=alert(1)></script><!--",
    "=1+1",
    " @SUM(A1);-2",
    "a|b\\|c `d` *e* _f_ [g](h) &amp; $i$ ~~j~~",
    'a b,c\td\r\ne\u2028f\x85"g"\\n',
    "a/b",
    "a%2Fb",
    "1. 矩阵\udc80\0",
]


def awkward():
    """The names above, and regions that only their punctuation tells apart."""
    for name in AWKWARD_NAMES:
        ft.record(name, host_ms=1, device_ms=1)
    with ft.timed_region("a"):
        ft.record("b", host_ms=1)
    for key in ("", "%", "=k"):
        with ft.timed_region("a", key=key):
            pass
    return ft.snapshot()


def training(gpu, steps=300, load_ms=1):
    """A step loads on the CPU, launches 3 ms and waits. The 100th load is 40 times as long."""
    draw = random.Random(0).lognormvariate
    for step in range(steps):
        with ft.timed_region("step"):
            with ft.timed_region("load"):
                gpu.cpu(load_ms * (40 if step == 99 else draw(0, 0.2)))
            with ft.timed_region("gemm", key=4096):
                gpu.launch(3 * draw(0, 0.05))
            with ft.timed_region("item"):
                gpu.synchronize()
    gpu.cpu(5)
    return ft.snapshot()


def on_three_ranks(gpu):
    """Rank 1 loads three times as slowly."""
    runs = []
    for load_ms in (1, 3, 1):
        ft.reset()
        runs.append(training(gpu, 50, load_ms))
    return as_ranks(runs)


def as_ranks(snapshots):
    return ft.merge(*(ft.Snapshot(_as_rank(x._run, rank)) for rank, x in enumerate(snapshots)))
