"""Conjugate gradients for Poisson's equation, in small NumPy functions."""

import sys
import time

import numpy as np


def laplacian(grid):
    result = 4 * grid
    result[1:] -= grid[:-1]
    result[:-1] -= grid[1:]
    result[:, 1:] -= grid[:, :-1]
    result[:, :-1] -= grid[:, 1:]
    return result


def dot(left, right):
    return np.vdot(left, right)


def add_scaled(base, factor, other):
    return base + factor * other


def solve(source):
    solution, residual, direction = np.zeros_like(source), source, source
    square = dot(residual, residual)
    for _ in range(80):
        image = laplacian(direction)
        length = square / dot(direction, image)
        solution = add_scaled(solution, length, direction)
        residual = add_scaled(residual, -length, image)
        former, square = square, dot(residual, residual)
        direction = add_scaled(residual, square / former, direction)
    return solution


print(flush=True)
sys.stdin.readline()
start = time.process_time()
for size in range(61, 161):  # at one size, the arrays' chance alignment moves the time by 10%
    solve(np.random.default_rng(size).random((size, size + 2)))
print(time.process_time() - start, flush=True)
sys.stdin.read()
