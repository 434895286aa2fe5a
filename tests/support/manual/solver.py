import numpy as np
from scipy.linalg.blas import dgemm


def solve(size):
    return dgemm(1.0, np.eye(size), np.eye(size))


def main():
    for _ in range(3):
        solve(8)
