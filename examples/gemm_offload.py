"""A legacy-style NumPy program whose matrix products have been moved to the GPU, one by one.

Each step fits a ridge regression by inverting a Gram matrix with Newton-Schulz iterations. The
offloads are written in four common ways, and the report at exit gives each its own verdict.
"""

import numpy as np
import torch

import fhelium_trace as ft

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
N, STEPS, ITERATIONS = (2048, 30, 10) if ON_GPU else (384, 12, 10)


@ft.timed
def assemble(width):
    """CPU code, as it always was."""
    points = np.linspace(0, 1, N)
    return np.exp(-((np.subtract.outer(points, points) / width) ** 2)) / (width * N)


@ft.timed(flops=2 * N**3)
def gram(basis):
    """NumPy in, NumPy out: the GPU is quick, and the copies are not. Transfer-bound."""
    a = torch.from_numpy(basis).to(DEVICE)
    return (a.T @ a).cpu().numpy()


@ft.timed(flops=ITERATIONS * 4 * N**3)
def invert(matrix, identity):
    """Queues its products and returns at once. Async."""
    inverse = identity / torch.linalg.matrix_norm(matrix, 1)
    for _ in range(ITERATIONS):
        inverse = inverse @ (2 * identity - matrix @ inverse)
    return inverse


@ft.timed
def corner(inverse):
    """Reads one number, and so waits for all of invert(). Backlog."""
    return inverse[0, 0].item()


def main():
    if not ON_GPU:
        print("No GPU was found: this runs on the CPU, and every region will be host-only.")
    identity = torch.eye(N, dtype=torch.float64, device=DEVICE)
    samples = torch.rand(N, 8 * N, dtype=torch.float64, device=DEVICE)
    for step in range(STEPS):
        with ft.timed_region("step"):
            normal = gram(assemble(width=0.01 * (step + 1)))
            matrix = torch.from_numpy(normal).to(DEVICE) + identity
            inverse = invert(matrix, identity)
            value = corner(inverse)
            # The data is on the GPU already, and the host waits for the product. Device-bound.
            with ft.timed_region("solve", flops=16 * N**3):
                weights = inverse @ samples
                if ON_GPU:
                    torch.cuda.synchronize()
    residual = (matrix @ weights - samples).abs().max().item()
    print(f"{STEPS} steps at n = {N}: inverse[0, 0] = {value:.6f}, residual {residual:.1e}")


if __name__ == "__main__":
    main()
