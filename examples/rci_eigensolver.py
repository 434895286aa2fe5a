"""Did it pay to offload the matrix product of a reverse-communication solver?

ARPACK, behind SciPy's eigsh, runs on the CPU and hands control back whenever it needs A @ x. This
solves one problem with that product on the CPU and again on the GPU, and compares the two.
"""

import argparse
import math

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

import fhelium_trace as ft


@ft.timed
def assemble(n):
    matrix = np.random.default_rng(0).standard_normal((n, n))
    return (matrix + matrix.T) / math.sqrt(2 * n)


def largest_eigenvalues(matvec, n):
    operator = LinearOperator((n, n), matvec=matvec, dtype=np.float64)
    return eigsh(operator, k=6, which="LA", v0=np.ones(n), return_eigenvectors=False)


def solve_on_cpu(matrix):
    @ft.timed("matvec", device="cpu", bytes_moved=matrix.nbytes)
    def matvec(x):
        return matrix @ x

    with ft.timed_region("cpu"):
        return largest_eigenvalues(matvec, len(matrix))


def solve_on_gpu(matrix):
    """None if there is no GPU. Loading torch and starting CUDA are part of the price."""
    with ft.timed_region("set-up", sync=True):
        import torch

        if not torch.cuda.is_available():
            return None
        resident = torch.from_numpy(matrix).cuda()
        resident @ resident[0]  # loads cuBLAS

    @ft.timed("matvec", bytes_moved=matrix.nbytes)
    def matvec(x):
        product = resident @ torch.from_numpy(x).cuda()
        torch.cuda.synchronize()  # the copy would wait anyway, but would hide the kernel from us
        return product.cpu().numpy()

    with ft.timed_region("gpu"):
        return largest_eigenvalues(matvec, len(matrix))


def conclusion(snapshot):
    cpu, gpu, set_up = (snapshot.region(name).host.total_ms for name in ("cpu", "gpu", "set-up"))
    figures = (
        f"{cpu:,.0f} ms on the CPU against {gpu + set_up:,.0f} ms with the GPU"
        f" ({set_up:,.0f} ms of set-up, then {gpu:,.0f} ms with all copies)."
    )
    if gpu + set_up < cpu:
        return f"The offload paid: {figures}"
    if gpu < cpu:
        solves = math.floor(set_up / (cpu - gpu)) + 1
        return f"The offload did not pay: {figures} It would from {solves} solves on."
    return f"The offload did not pay, and more solves would not change that: {figures}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=8000, help="the matrix's order (default: 8000)")
    matrix = assemble(parser.parse_args().n)
    expected = solve_on_cpu(matrix)
    found = solve_on_gpu(matrix)
    ft.configure(report=False)  # it is printed here, so that the answer comes last
    snapshot = ft.snapshot(wait=True)
    ft.report(snapshot)
    print(f"\nLargest eigenvalue: {expected.max():.9f}")
    if found is None:
        print("No GPU was found: this ran on the CPU only, so there is no offload to judge.")
        return
    np.testing.assert_allclose(np.sort(found), np.sort(expected), rtol=1e-9)
    print(f"The GPU's eigenvalues agree to {abs(np.sort(found) - np.sort(expected)).max():.0e}.")
    print(conclusion(snapshot))


if __name__ == "__main__":
    main()
