"""Drives the Fortran solver from Python. Run `make` in this folder first."""

import argparse
import ctypes
import os
from pathlib import Path

# NumPy has an OpenBLAS of its own. Idle threads of each would spin, and hold up the other's.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

import numpy as np

START, MULTIPLY, CONVERGED = 0, 1, 2
WIDTH, WANTED = 32, 8

solver = ctypes.CDLL(str(Path(__file__).with_name("libsubspace.so")))
array = np.ctypeslib.ndpointer(np.float64, flags="F_CONTIGUOUS")
solver.subspace_step.argtypes = [
    ctypes.c_void_p,
    *[ctypes.c_int] * 3,
    ctypes.c_double,
    *[array] * 3,
]


def make_matrix(n):
    row = 1 / (1 + (np.arange(1 - n, n) * 80 / n) ** 2)
    return np.lib.stride_tricks.sliding_window_view(row, n)[::-1].copy()


def multiply(a, x):
    if isinstance(a, np.ndarray):
        return a @ x
    return (a @ cupy.asarray(x)).get()


def solve(a):
    n, request, values = len(a), ctypes.c_int(START), np.zeros(WIDTH)
    x = np.asfortranarray(np.cos(np.outer(np.arange(1, n + 1), np.arange(1, WIDTH + 1) ** 2)))
    y = np.zeros_like(x)
    while True:
        solver.subspace_step(ctypes.byref(request), n, WIDTH, WANTED, 1e-10, x, y, values)
        if request.value != MULTIPLY:
            break
        y[:] = multiply(a, x)
    if request.value != CONVERGED:
        raise RuntimeError("the solver failed")
    return values[-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("n", nargs="?", type=int, default=6000)
    parser.add_argument("--gpu", action="store_true", help="keep the matrix on the GPU, with CuPy")
    arguments = parser.parse_args()
    matrix = make_matrix(arguments.n)
    if arguments.gpu:
        import cupy

        matrix = cupy.asarray(matrix)
    print(f"largest eigenvalue: {solve(matrix):.4f}")
