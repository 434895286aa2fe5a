"""The profile's GPU side on the stand-in driver, with no sampler: kernels by line, and the caps."""

import sys

import numpy as np
import pytest

import fhelium_trace as ft
from fhelium_trace.data import causes
from fhelium_trace.data.layout import Code, Doing
from fhelium_trace.data.model import RunData, merge_runs
from fhelium_trace.data.profile import Frame, ProfileBuilder, RowId, Sums
from fhelium_trace.runtime.sources import Source

approx = pytest.approx
pytestmark = pytest.mark.parametrize("recorder", ["native"])


def line():
    return sys._getframe(1).f_lineno


def rows_of(gpu, *path):
    gpu.synchronize()
    snapshot = ft.snapshot(wait=True)
    return (snapshot.region(*path) if path else snapshot).profile


def test_kernel_time_and_launches_go_to_the_line_that_launched(arrays):
    with ft.timed_region("step"):
        for _ in range(300):
            first = arrays.launch(0.2, name="gemm") or line()
            second = [arrays.launch(0.01, name="add") for _ in range(5)] and line()
            arrays.synchronize()
    for rows in (rows_of(arrays), rows_of(arrays, "step")):
        found = {x.line: (x.count, x.kernel_ms, x.inside) for x in rows if x.kernel_ms}
        assert found[first] == (300, approx(60, rel=0.05), "gemm")
        assert found[second] == (1500, approx(15, rel=0.2), "add")


def test_lines_that_share_a_kernel_get_their_parts(arrays):
    with ft.timed_region("step"):
        for _ in range(200):
            warm_up = arrays.launch(0.05) or line()
        for _ in range(3000):
            once = arrays.launch(0.05) or line()
            thrice = [arrays.launch(0.05) for _ in range(3)] and line()
            arrays.synchronize()
            arrays.cpu(0.1)
    counts = {each.line: each.count for each in rows_of(arrays) if each.kernel_ms}
    assert sum(counts.values()) == 12_200
    assert [counts[x] for x in (warm_up, once, thrice)] == approx([200, 3000, 9000], abs=500)


def test_a_copy_behind_a_kernel_is_part_wait_and_part_copy(arrays):
    data = np.zeros(125_000)
    with ft.timed_region("step"):
        for _ in range(20):
            arrays.launch(3)
            copying = arrays.download(data) or line()
    rows = {each.cause: each for each in rows_of(arrays) if each.line == copying}
    assert {x: each.host_ms for x, each in rows.items()} == approx(
        {"gpu-wait": 60, "copy": 20}, rel=0.05
    )
    assert (rows["copy"].kind, rows["copy"].count, rows["copy"].copied_bytes) == (
        "to_host",
        20,
        20_000_000,
    )


def test_merging_any_number_of_stacks_keeps_their_lines_and_causes(monkeypatch, recorder):
    monkeypatch.setattr(causes, "MOST_MERGED_STACKS", 1000)

    def run(number):
        builder, stack = ProfileBuilder(), 0
        frames = [Frame(Source("a.py", 1 + number + depth), Code.USERS) for depth in range(30)]
        frames += [
            Frame(Source(x, 7), owner)
            for x, owner in (("a.py", 0), ("<frozen importlib._bootstrap>", 3))
        ]
        for frame in frames:
            stack = builder.stack(stack, builder.frame(frame))
        builder.add(RowId(stack, Doing.RUNNING, "worker", True, None, ""), Sums(1e6))
        return RunData(profile=builder.result())

    merged = merge_runs(map(run, range(500)))
    assert len(merged.profile.stacks) <= 1000
    rows = ft.Snapshot(merged).profile
    assert [(each.line, each.cause, each.host_ms) for each in rows] == [(7, "import", approx(500))]
