"""SciPy's conjugate gradients, with the matrix product in CuPy. It knows nothing of tracing."""

import sys

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

if sys.argv[1] == "cuda":
    import cupy as xp
else:
    xp = np


def assemble(n):
    factor = np.random.default_rng(0).standard_normal((n, n))
    return xp.asarray(factor @ factor.T / n + np.eye(n))


def matvec(x):
    product = xp.matmul(matrix, xp.asarray(x))
    return product if xp is np else product.get()


matrix = assemble(2000)
operator = LinearOperator(matrix.shape, matvec, dtype=float)
solution, _ = cg(operator, np.ones(len(matrix)), rtol=0, maxiter=20)
print(solution.sum().hex())
