"""Scenes in JAX, which launches on streams of its own and waits outside CUDA."""

import jax
import jax.numpy as jnp
import numpy as np

import fhelium_trace as ft

from . import scene

_N = 8192
_FLOPS = 2 * _N**3  # about 22 ms in float32


@jax.jit
def _column_sums(matrix):
    return jnp.matmul(matrix, matrix, precision="highest").sum(0)


def _has_true_rate(name):
    """No card of today does 100 TFLOP/s in float32 without its tensor cores' lower precision."""
    return lambda snapshot: 5 < snapshot.named(name).tflops.delivered < 100


@scene(dispatch="async !", fetch="backlog !", holds=_has_true_rate("dispatch"))
def jax_dispatch_and_fetch():
    """The call returns at once, and turning its result into a NumPy array waits for it."""
    matrix = jnp.ones((_N, _N))
    dispatch, fetch = (
        ft.timed("dispatch", flops=_FLOPS)(lambda: _column_sums(matrix)),
        ft.timed("fetch")(np.asarray),
    )
    return lambda: fetch(dispatch())


@scene(
    blocking="device-bound",
    to_numpy="device-bound",
    cause="kernel",
    holds=_has_true_rate("blocking"),
)
def jax_waiting_for_its_own_work():
    """Each region waits for the product that it has launched."""
    matrix = jnp.ones((_N, _N))

    def step():
        with ft.timed_region("blocking", flops=_FLOPS):
            _column_sums(matrix).block_until_ready()
        with ft.timed_region("to_numpy"):
            np.asarray(_column_sums(matrix))

    return step


@scene(eager="launch-bound !")
def jax_without_jit():
    """200 operations on 64 numbers are dispatched one by one, for 1 to 2 µs of kernel each."""
    start = jnp.ones(64)

    @ft.timed("eager")
    def step():
        values = start
        for _ in range(100):
            values = jnp.sin(values) + start
        return values.block_until_ready()

    return step


@scene(
    predict="device-bound",
    holds=lambda snapshot: [each.path for each in snapshot.regions] == [("predict",)],
)
def a_timed_function_inside_jit():
    """The inner function runs only while JAX traces it, which is no call of the program's."""
    matrix = jnp.ones((4096, 4096))

    @ft.timed("layer")
    def layer(x):
        return jnp.matmul(x, x, precision="highest")

    jitted = jax.jit(lambda x: layer(x).sum())

    def step():
        jax.eval_shape(lambda x: layer(x), matrix)
        with ft.timed_region("predict"):
            return float(jitted(matrix))

    return step
