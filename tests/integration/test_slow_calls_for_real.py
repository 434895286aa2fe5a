"""Slow calls with the real collector, scheduler and compilers, each program in its own process."""

import re

import pytest

import fhelium_trace as ft

pytestmark = pytest.mark.parametrize("recorder", ["native"])
LOOP = """
        def work(seconds):
            until = time.thread_time() + seconds
            while time.thread_time() < until:
                pass

        for number in range(400):
            with ft.timed_region("step"):
                work(0.001)
                planted.get(number, int)()
"""


def causes(*numbers):
    slowest = {each.number: each for each in ft.load().region("step").slowest}
    return [(slowest[number].cause, slowest[number].child) for number in numbers]


def test_collections_checkpoints_and_sleeps(python):
    """A busy machine can take the CPU for as long as a call runs, so that is no cause to test."""
    source = """
        import gc, time
        junk = [[] for _ in range(3_000_000)]

        @ft.timed
        def checkpoint():
            time.sleep(0.15)

        planted = {50: gc.collect, 150: checkpoint, 250: lambda: time.sleep(0.2), 350: gc.collect}
    """
    python(source + LOOP)
    report = " ".join(ft.load().render(full=True).split())
    assert causes(50, 150, 250, 350) == [
        ("gc", None),
        ("off-cpu", "checkpoint"),
        ("off-cpu", None),
        ("gc", None),
    ]
    assert "garbage collection" in report and "time off the CPU" in report
    rows = ft.load().profile
    lost_ms = sum(x.host_ms for x in rows if x.cause == "no-core" and x.function == "work")
    if lost_ms < 200:  # or calls that lost their core are stalls too
        assert re.search(r"in step: stalls \(", report) and "garbage collection (2 calls" in report


def test_torch_recompiling(python):
    source = """
        import time, torch
        f = torch.compile(lambda x: x.sin() + 1, backend="aot_eager", dynamic=False)
        planted = {n: lambda n=n: f(torch.ones(n)) for n in (100, 200, 300)}
    """
    python(source + LOOP)
    assert causes(100, 200, 300) == [("compile", None)] * 3


def test_jax_recompiling_and_its_arrays_stay_as_they_are(python):
    source = """
        import copy, pickle, time, jax, numpy as np
        f = jax.jit(lambda x: jax.numpy.linalg.inv(jax.numpy.sin(x) + np.eye(len(x))))
        f(np.ones((2, 2)))
        planted = {n: lambda n=n: f(np.ones((n // 50 + 1,) * 2)) for n in (100, 200, 300)}
    """
    after = """
        x = jax.numpy.arange(3.0)
        assert type(type(x)._value.fget).__name__ == "Pausing"
        assert ft.recording.integrations.jax.is_on_gpu(x) is False
        assert x.block_until_ready() is x and float(x[2]) == 2
        assert pickle.loads(pickle.dumps(x)).tolist() == copy.deepcopy(x).tolist() == [0, 1, 2]
    """
    python(source + LOOP + after, JAX_PLATFORMS="cpu")
    assert causes(100, 200, 300) == [("compile", None)] * 3
    assert ft.load().lines == ()


def test_a_workers_slow_call_reaches_the_run(python):
    source = """
        import multiprocessing, time

        def work(number):
            with ft.timed_region("step"):
                time.sleep(0.3 if number == 30 else 0.001)

        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(100))
    """
    python(source)
    step = ft.load().region("step")
    assert step.slowest[0].host_ms > 300 and step.slowest[0].cause == "off-cpu"
    assert step.defined_at.endswith("program.py:6")
