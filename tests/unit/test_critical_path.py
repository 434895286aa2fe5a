"""Findings on profiles that are made to order, as a GPU's program would give them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fhelium_trace as ft
from fhelium_trace.analysis import remedies
from fhelium_trace.data.layout import Code, Doing
from fhelium_trace.data.profile import Frame, ProfileBuilder, RowId, Sums
from fhelium_trace.runtime.sources import Source

approx = pytest.approx
pytestmark = pytest.mark.parametrize("recorder", ["native"])
TORCH, QUEUE = "/venv/site-packages/torch/nn/functional.py", "/lib/python3.12/queue.py"


def row(line, doing, ms, *, idle=1.0, setup=0.0, inside=None, kernel="", count=0, role="root"):
    """`inside` is the file of a library that the line calls."""
    return line, doing, ms, idle, setup, inside, kernel, count, role


def with_profile(snapshot, rows):
    """The snapshot's run, as long as the main thread's rows."""
    builder = ProfileBuilder()
    for line, doing, ms, idle, setup, inside, kernel, count, role in rows:
        stack = builder.stack(0, builder.frame(Frame(Source("a.py", line), Code.USERS, (1,))))
        if inside:
            stack = builder.stack(stack, builder.frame(Frame(Source(inside, 1), Code.PLUMBING)))
        ns = ms * 1e6
        sums = Sums(ns, count, setup * ns, ns, idle * ns)
        builder.add(RowId(stack, doing, role, True, None, kernel), sums)
    wall_ms = sum(x[2] for x in rows if x[1] != Doing.KERNEL and x[-1] == "root")
    process = {**snapshot._run.processes[0], "wall_ms": wall_ms}
    return ft.Snapshot(replace(snapshot._run, processes=(process,), profile=builder.result()))


def findings_of(*rows):
    return with_profile(ft.snapshot(), rows).findings


def told(findings):
    return [(x.lines[0].line, x.cause, x.saving_ms and round(x.saving_ms)) for x in findings]


def kernels(line, ms, name="stencil", count=100):
    return row(line, Doing.KERNEL, ms, kernel=name, count=count)


def waits(line, ms):
    return row(line, Doing.WAITING, ms, idle=0)


def test_cpu_time_behind_the_gpus_work_gains_nothing(recorder):
    found = findings_of(row(2, Doing.RUNNING, 900, idle=0), row(3, Doing.RUNNING, 200, idle=0.5))
    assert told(found) == [(3, "cpu", 100)]


def test_set_up_and_gains_under_two_percent_are_no_findings(recorder):
    rows = row(2, Doing.RUNNING, 9000, setup=1), row(3, Doing.BLOCKED, 5000), row(4, Doing.GIL, 90)
    assert told(findings_of(*rows)) == [(3, "off-cpu", 5000)]


def test_a_gpu_bound_run_is_told_the_lines_and_kernels_that_it_waits_for(recorder):
    rows = kernels(2, 700, "indexing_backward_kernel"), kernels(3, 290), waits(4, 980)
    snapshot = with_profile(ft.snapshot(), rows)
    assert told(snapshot.findings) == [(2, "kernel", 700), (3, "kernel", 280)]
    assert "`indexing_backward_kernel`" in snapshot.findings[0].reason
    assert "index_select" in snapshot.findings[0].advice
    assert "The GPU is the limit" in snapshot.render()


@pytest.mark.parametrize(("host_ms", "order"), [(500, ["cpu", "kernel"]), (200, ["kernel", "cpu"])])
def test_a_third_of_the_run_on_the_host_comes_before_the_kernels(recorder, host_ms, order):
    found = findings_of(kernels(2, 1000), waits(3, 1000), row(4, Doing.RUNNING, host_ms))
    assert [each.cause for each in found] == order


def test_what_tuning_brings_with_it_is_one_finding(recorder):
    rows = [row(2, Doing.PLANNING, 800, inside=TORCH), row(2, Doing.ALLOCATING, 100), waits(2, 100)]
    (finding,) = findings_of(*rows, row(2, Doing.RUNNING, 100))
    assert told([finding]) == [(2, "planning", 1100)] and "cudnn.benchmark" in finding.advice


@pytest.mark.parametrize(
    ("kernel", "tool"), [("cupy_add", "cupy.fuse"), ("at::native::add", "torch.cuda.graph")]
)
def test_launches_on_several_lines_are_one_finding_for_their_library(recorder, kernel, tool):
    inside = "/opt/torch/lib/python3.12/contextlib.py"  # a folder's name says nothing
    rows = [row(2, Doing.LAUNCHING, 600, inside=inside), row(3, Doing.LAUNCHING, 200)]
    rows += [row(3, Doing.RUNNING, 300), *(kernels(x, 50, kernel, 50_000) for x in (2, 3))]
    (finding,) = findings_of(*rows)
    assert (finding.kind, finding.saving_ms) == ("launch-bound", approx(1100))
    assert [each.line for each in finding.lines] == [2, 3] and tool in finding.advice


def test_graphs_are_not_told_to_become_graphs(recorder):
    assert "torch.cuda.graph" not in remedies.remedy("launching", ["graph"], "torch")


def test_a_workers_line_gains_no_more_than_the_main_thread_waits(recorder):
    main = row(2, Doing.LOCKED, 300, inside=QUEUE), row(3, Doing.RUNNING, 700, idle=0)
    workers = row(8, Doing.RUNNING, 6000, role="worker"), row(9, Doing.RUNNING, 2000, role="worker")
    assert told(findings_of(*main, *workers)) == [(8, "cpu", 300)]


def test_a_run_with_no_heavy_line_has_nothing_to_gain(recorder):
    snapshot = with_profile(ft.snapshot(), [row(x, Doing.RUNNING, 50) for x in range(1, 61)])
    assert snapshot.findings == () and "There is nothing to gain" in snapshot.render()


def test_threads_that_lack_cores_also_spin(recorder):
    (finding,) = findings_of(row(2, Doing.NO_CORE, 400), row(2, Doing.RUNNING, 600))
    assert (finding.cause, finding.bound, finding.saving_ms) == ("no-core", "at least", approx(400))


def test_every_cause_has_a_remedy_whatever_the_library(recorder):
    for cause in (*remedies.CAUSE_WORDS, "kernel"):
        assert remedies.remedy(cause).endswith(".")


ROWS = st.builds(
    row,
    st.integers(1, 5),
    st.sampled_from([x for x in range(Doing.COUNT) if x != Doing.NOT_SAMPLED]),
    st.floats(0.001, 5000),
    idle=st.floats(0, 1),
    setup=st.sampled_from([0, 0, 0.5, 1]),
    inside=st.sampled_from([None, TORCH, QUEUE, "/lib/python3.12/selectors.py"]),
    kernel=st.sampled_from(["gemm", "ncclDevKernel_AllReduce"]),
    count=st.integers(1, 100_000),
    role=st.sampled_from(["root", "root", "worker"]),
)
CALLS = st.lists(st.sampled_from(["launch", "item", "cpu", "up", "down", "allocate"]), max_size=8)


def test_savings_never_add_up_to_more_than_the_run(arrays):
    data = np.zeros(50_000)
    calls = {
        "launch": lambda: arrays.launch(2),
        "item": lambda: arrays.item(),
        "cpu": lambda: arrays.cpu(1),
        "up": lambda: arrays.upload(data),
        "down": lambda: arrays.download(data),
        "allocate": lambda: arrays.spend("cudaMalloc", 1),
    }

    @settings(max_examples=150, deadline=None)
    @given(CALLS, st.lists(ROWS, max_size=12))
    def check(names, rows):
        ft.reset()
        for _ in range(4):
            with ft.timed_region("step"):
                for name in names:
                    with ft.timed_region(name):
                        calls[name]()
        arrays.synchronize()
        measured = ft.snapshot(wait=True)
        for snapshot in (
            measured,
            with_profile(measured, rows),
            with_profile(ft.Snapshot(replace(measured._run, lines={}, regions={})), rows),
        ):
            savings = [each.saving_ms for each in snapshot.findings]
            known = [each for each in savings if each is not None]
            assert savings[: len(known)] == sorted(known, reverse=True) and all(known)
            assert sum(known) <= snapshot._run.processes[0]["wall_ms"] * (1 + 1e-9)
            assert snapshot.render()

    check()
