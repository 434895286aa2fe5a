"""A region's slowest calls, their causes, and the finding `stalls`, on the virtual clock."""

import asyncio
import json
import threading

import pytest

import fhelium_trace as ft
from fhelium_trace.recording import _native

approx = pytest.approx
pytestmark = pytest.mark.parametrize("recorder", ["native"])


def sleep(machine, ms):
    with machine.asleep():
        machine.cpu(ms)


def collect(machine, ms):
    _native.follow_collector("start", {})
    machine.cpu(ms)
    _native.follow_collector("stop", {})


def loop(calls, typical, planted):
    for number in range(calls):
        with ft.timed_region("step"):
            typical()
            planted.get(number, lambda: None)()


def causes(snapshot):
    return {x.number: (x.cause, x.child) for x in snapshot.region("step").slowest if x.cause}


def stalls(snapshot):
    return [finding for finding in snapshot.findings if finding.kind == "stalls"]


def test_each_slow_call_gets_the_cause_of_its_excess(seeing):
    def typical():
        sleep(seeing, 2)
        seeing.launch(3)
        seeing.synchronize()

    def wait():
        seeing.launch(40)
        seeing.synchronize()

    planted = {
        11: lambda: collect(seeing, 30),
        20: _native.Pausing(lambda: (collect(seeing, 10), sleep(seeing, 50)), None),
        31: lambda: seeing.spend("cudaMalloc", 25),
        42: wait,
        53: lambda: sleep(seeing, 20),
        64: lambda: seeing.cpu(1.5),  # less than it always sleeps, or waits
        75: lambda: seeing.spend("cuModuleLoadData", 22),
    }
    loop(100, typical, planted)
    slowest = ft.snapshot(wait=True).region("step").slowest
    assert [(x.number, x.cause, x.cause_ms) for x in slowest[:7]] == [
        (20, "compile", approx(60, 0.02)),
        (42, "gpu-wait", approx(40, 0.02)),
        (11, "gc", approx(30, 0.02)),
        (31, "allocation", approx(25, 0.02)),
        (75, "compile", approx(22, 0.02)),
        (53, "off-cpu", approx(20, 0.02)),
        (64, "cpu", approx(1.5, 0.1)),
    ]
    assert (slowest[2].at_ms, slowest[2].host_ms) == approx((55, 35), 0.03)
    assert (slowest[1].device_ms, slowest[7].cause) == (approx(45, 0.02), None)


def test_stalls_that_wait_for_the_gpu_name_the_line(arrays):
    def wait():
        arrays.launch(40)
        arrays.item()

    loop(100, lambda: arrays.cpu(1), {30: wait, 60: wait})
    (finding,) = stalls(ft.snapshot(wait=True))
    assert [line.line for line in finding.lines] == [wait.__code__.co_firstlineno + 2]


def test_where_cuda_is_not_heard_a_spin_is_not_called_cpu_work(traced):
    def wait():
        traced.launch(40)
        traced.synchronize()

    loop(50, lambda: traced.cpu(1), {10: wait, 20: lambda: collect(traced, 30)})
    snapshot = ft.snapshot(wait=True)
    assert causes(snapshot) == {20: ("gc", None)}
    assert "an unknown cause (1 call" in stalls(snapshot)[0].reason


def test_the_child_that_took_the_excess_is_named(machine):
    def child(name, ms, times=1):
        for _ in range(times):
            with ft.timed_region(name):
                machine.cpu(ms)

    def typical():
        child("forward", 10)
        child("iterate", 0.01, 5)

    planted = {
        0: lambda: child("forward", 5000),
        10: lambda: child("checkpoint", 8),
        20: lambda: child("iterate", 0.01, 700),
        30: lambda: machine.cpu(6),
        40: lambda: child("forward", 9),
        50: lambda: child("checkpoint", 8),
    }
    loop(60, typical, planted)
    children = {number: name for number, (_, name) in causes(ft.snapshot()).items()}
    assert children == {
        0: "forward",
        10: "checkpoint",
        20: "iterate",
        30: None,
        40: "forward",
        50: "checkpoint",
    }


def test_two_stalls_in_400_calls_are_found_and_reported(machine):
    planted = {100: lambda: collect(machine, 30), 300: lambda: sleep(machine, 40)}
    loop(400, lambda: machine.cpu(1), planted)
    snapshot = ft.snapshot()
    (finding,) = snapshot.findings
    assert snapshot.region("step").host.p99_ms < 1.1
    assert (finding.kind, finding.at_stake_ms) == ("stalls", approx(70, 0.01))
    assert finding.reason == (
        "Its typical call takes 1.00 ms, but 2 of 400 stall, for 15% of its time. Their causes:"
        " time off the CPU (1 call, up to 41.0 ms); garbage collection (1 call, up to 31.0 ms)."
    )
    text = " ".join(snapshot.render().split())
    assert " ms 41.0 ms time off the CPU step 100 " in text and "defined at " in text
    events = json.loads(snapshot.render("perfetto"))["traceEvents"]
    marked = [each["args"] for each in events if "cause" in each.get("args", ())]
    assert [(each["number"], each["cause"]) for each in marked] == [(100, "gc"), (300, "off-cpu")]


def test_the_verdict_speaks_of_the_typical_call(seeing):
    def typical():
        seeing.launch(3)
        seeing.synchronize()

    def checkpoint():
        with ft.timed_region("checkpoint"):
            sleep(seeing, 300)

    planted = dict.fromkeys((50, 200, 350, 500), lambda: collect(seeing, 280))
    loop(600, typical, planted | dict.fromkeys((199, 399, 599), checkpoint))
    snapshot = ft.snapshot(wait=True)
    step = snapshot.region("step")
    assert (step.verdict, step.diverges) == ("device-bound", False)
    assert "the host takes 3.0" in step.reason
    (finding,) = stalls(snapshot)
    assert "garbage collection (4 calls" in finding.reason
    assert "time off the CPU in checkpoint (3 calls" in finding.reason


@pytest.mark.parametrize("slow", [[0], range(0, 100, 3), range(50, 100)])
def test_a_cold_start_or_a_second_kind_of_call_is_no_stall(machine, slow):
    loop(100, lambda: machine.cpu(1), dict.fromkeys(slow, lambda: machine.cpu(50)))
    assert stalls(ft.snapshot()) == []


def test_more_stalls_than_are_kept_are_all_counted(machine):
    loop(
        400, lambda: machine.cpu(1), dict.fromkeys(range(20, 400, 20), lambda: collect(machine, 30))
    )
    (finding,) = stalls(ft.snapshot())
    assert "19 of 400 stall" in finding.reason and "of the 8 slowest" in finding.reason
    assert finding.at_stake_ms == approx(19 * 30, 0.01)


def test_a_childs_stalls_are_told_once_by_its_parent(machine):
    for number in range(100):
        with ft.timed_region("outer"), ft.timed_region("inner"):
            machine.cpu(50 if number == 40 else 1)
    (finding,) = stalls(ft.snapshot())
    assert finding.path == ("outer",) and "CPU work in inner" in finding.reason


def test_what_happens_while_a_generator_is_suspended_is_not_its_cause(machine):
    @ft.timed("step")
    def items(ms):
        machine.cpu(ms)
        yield

    for number in range(20):
        for _ in items(30 if number == 9 else 1):
            collect(machine, 40)
    slowest = ft.snapshot().region("step").slowest[0]
    assert (slowest.number, slowest.cause) == (9, None)


def test_slow_calls_survive_saving_merging_and_subtracting(machine, tmp_path):
    loop(50, lambda: machine.cpu(1), {10: lambda: collect(machine, 30)})
    before = ft.snapshot()
    loop(50, lambda: machine.cpu(1), {10: lambda: sleep(machine, 20)})
    snapshot = ft.snapshot()
    snapshot.save(tmp_path / "run.ftrace")
    for copy in (ft.load(tmp_path / "run.ftrace"), ft.load()):
        assert copy.region("step").slowest == snapshot.region("step").slowest
    assert causes(snapshot.since(before)) == {60: ("off-cpu", None)}
    ft.reset()
    loop(50, lambda: machine.cpu(1), {5: lambda: machine.cpu(25)})
    merged = ft.merge(snapshot, ft.snapshot())
    assert [x.cause for x in merged.region("step").slowest[:4]] == ["gc", "cpu", "off-cpu", None]
    assert merged.to_dict()["regions"][0]["slowest"][0]["cause_ms"] == approx(30, 0.01)


def test_cold_starts_do_not_crowd_the_stalls_out_of_a_merged_run(machine):
    runs = []
    for _ in range(8):
        planted = {0: lambda: machine.cpu(500), 50: lambda: collect(machine, 100)}
        loop(100, lambda: machine.cpu(1), planted)
        runs.append(ft.snapshot())
        ft.reset()
    (finding,) = stalls(ft.merge(*runs))
    assert "8 of 800 stall" in finding.reason and "garbage collection (7 calls" in finding.reason


def test_stalls_after_a_slower_warm_up_are_found_without_their_cause(machine):
    loop(8, lambda: machine.cpu(500), {})
    before = ft.snapshot()
    loop(400, lambda: machine.cpu(1), dict.fromkeys((100, 200), lambda: collect(machine, 100)))
    (finding,) = stalls(ft.snapshot().since(before))
    assert "2 of 400 stall" in finding.reason and "not kept" in finding.reason


def test_mildly_slow_calls_do_not_hide_great_stalls(machine):
    planted = dict.fromkeys(range(5, 95, 6), lambda: machine.cpu(4))
    loop(
        100,
        lambda: machine.cpu(1),
        planted | dict.fromkeys((30, 60), lambda: collect(machine, 100)),
    )
    assert "2 of 100 stall" in stalls(ft.snapshot())[0].reason


def test_a_parents_own_stall_does_not_hide_its_childs(machine):
    for epoch in range(12):
        with ft.timed_region("epoch"):
            loop(100, lambda: machine.cpu(1), {50: lambda: collect(machine, 100)})
            sleep(machine, 1000 * (epoch == 7))
    assert [finding.path[-1] for finding in stalls(ft.snapshot())] == ["step", "epoch"]


def test_reading_the_loss_now_and_then_is_no_stall(arrays):
    def typical():
        arrays.launch(5)
        arrays.cpu(0.2)

    loop(100, typical, dict.fromkeys(range(19, 100, 20), arrays.item))
    assert [finding.kind for finding in ft.snapshot(wait=True).findings] == ["async"]


@pytest.mark.parametrize(("after_ms", "cause"), [(1, "gc"), (80, "off-cpu")])
def test_another_threads_collection_counts_only_if_the_call_ends_with_it(machine, after_ms, cause):
    def wait():
        with machine.asleep():
            thread = threading.Thread(target=collect, args=(machine, 150))
            thread.start()
            thread.join()
            machine.cpu(after_ms)

    loop(20, lambda: machine.cpu(1), {10: wait})
    assert causes(ft.snapshot()) == {10: (cause, None)}


def test_a_coroutine_is_not_blamed_for_another_tasks_work(machine):
    async def other():
        machine.cpu(50)

    @ft.timed("step")
    async def step(number):
        machine.cpu(30 if number == 5 else 1)
        if number == 10:
            await asyncio.create_task(other())

    async def main():
        for number in range(20):
            await step(number)

    asyncio.run(main())
    assert causes(ft.snapshot()) == {5: ("cpu", None)}


def test_a_wait_for_an_array_on_the_cpu_is_no_wait_for_the_gpu(auto):
    wait = _native.Pausing(lambda on_gpu: sleep(auto, 50), bool)
    loop(20, lambda: auto.cpu(1), {5: lambda: wait(True), 10: lambda: wait(False)})
    assert causes(ft.snapshot()) == {5: ("gpu-wait", None), 10: ("off-cpu", None)}
