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
    for _ in range(200):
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
for seed in range(30):
    solve(np.random.default_rng(seed).random((120, 120)))
print(time.process_time() - start, flush=True)
sys.stdin.read()
