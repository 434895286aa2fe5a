"""The time in which a notebook waits for its next cell, on a virtual clock."""

import pytest

import fhelium_trace as ft
from fhelium_trace.data.live import read_store
from fhelium_trace.recording import session

approx = pytest.approx


def between_cells(machine, ms):
    session.current.pause()
    machine.jump(ms)
    session.current.resume()


def work(machine, ms):
    with ft.timed_region("work", device="cpu"):
        machine.jump(ms)


def times(snapshot):
    (process,) = snapshot.to_dict()["processes"]
    return [process[name] for name in ("wall_ms", "outside_ms", "between_cells_ms")]


def test_it_is_left_out_before_and_after_the_first_call(machine):
    between_cells(machine, 5000)
    work(machine, 300)
    earlier = ft.snapshot()
    between_cells(machine, 7000)
    work(machine, 100)
    machine.jump(100)
    later = ft.snapshot()
    assert times(later) == approx([500, 100, 12_000], abs=1)
    assert later.region("work").run_share == approx(0.8, abs=0.01)
    assert times(later.since(earlier)) == approx([200, 100, 7000], abs=1)
    histogram = later.histogram("work")  # its times are the calendar's
    span_ms = histogram.get_end_time_stamp() - histogram.get_start_time_stamp()
    assert span_ms == approx(12_500, abs=5)


def test_a_region_that_runs_between_cells_counts(machine):
    session.current.pause()
    machine.jump(1000)
    work(machine, 300)
    call = ft.start("across", device="cpu")
    machine.jump(200)
    assert times(ft.snapshot()) == approx([500, 0, 1000], abs=1)
    session.current.resume()
    machine.jump(100)
    call.stop()
    assert times(ft.snapshot()) == approx([600, 0, 1000], abs=1)


def test_a_killed_kernels_store_has_it_after_many_cells(machine):
    work(machine, 100)
    for _ in range(150):
        between_cells(machine, 60_000)
    work(machine, 100)
    (process,) = read_store(session.current._recording.store.read()).processes
    assert process["between_cells_ms"] == approx(150 * 60_000, rel=0.02)


@pytest.mark.parametrize("recorder", ["native"])
def test_the_gpu_is_not_idle_between_cells(auto):
    for _ in range(2):
        work(auto, 100)
        auto.launch(100)
        auto.synchronize()
        between_cells(auto, 10_000)
    snapshot = ft.snapshot(wait=True)
    assert snapshot.busy_share == approx(0.5, abs=0.02)
    assert "ms in which cells ran" in " ".join(snapshot.render().split())
