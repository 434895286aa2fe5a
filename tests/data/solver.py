"""Made the saved runs beside it: python solver.py killed|workers|ranks"""

import multiprocessing
import os
import signal
import sys
import time

import fhelium_trace as ft


def solve(steps, size=1024):
    import torch

    matrix = torch.rand(size, size)
    for step in range(steps):
        with ft.timed_region("step", expected_interval_ms=2):
            with ft.timed_region("upload", bytes_moved=matrix.nbytes):
                on_gpu = matrix.cuda()
            with ft.timed_region("gemm", key=step % 2, flops=40 * size**3):
                for _ in range(20):
                    product = on_gpu @ on_gpu
            with ft.timed_region("norm"):
                product.norm().item()
            with ft.timed_region("scale", every=3, warmup=2):
                product *= 2
            with ft.timed_region("préparer 行列", device="cpu"):
                time.sleep(0.001)
    on_gpu.sum().item()  # outside all regions
    ft.snapshot(wait=True)


def killed_worker(before, after):
    ft.record("forgotten", host_ms=1)
    before.set()
    after.wait()
    solve(10)


def killed():
    """The root resets while its worker lives, so the worker's store gets a baseline."""
    before, after = context.Event(), context.Event()
    worker = context.Process(target=killed_worker, args=(before, after))
    worker.start()
    before.wait()
    ft.reset()
    after.set()
    worker.join()
    solve(20)
    for _ in range(70_000):  # more than a 16-bit count holds
        ft.record("given", host_ms=0.25)
    with ft.timed_region("last", device="cpu"):
        try:
            with ft.timed_region("fails", sync=True):
                raise KeyError
        except KeyError:
            ft.snapshot(wait=True)
            os.kill(os.getpid(), signal.SIGKILL)


def workers():
    with ft.timed_region("map", device="cpu"), context.Pool(2) as pool:
        pool.map(solve, [10, 15])


def ranks():
    solve(12, 2048 if os.environ["RANK"] == "2" else 1024)


context = multiprocessing.get_context("fork")
globals()[sys.argv[1]]()
