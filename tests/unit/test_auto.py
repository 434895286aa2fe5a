"""Mode `auto` against the stand-in driver: what it measures, estimates and costs."""

import random

import pytest
from standin.heard import DEVICE

import fhelium_trace as ft

approx = pytest.approx
pytestmark = pytest.mark.parametrize("recorder", ["native"])


def finished(gpu):
    gpu.synchronize()
    return ft.snapshot(wait=True)


def run_and_poll(gpu, calls, inside):
    """The attribution thread polls ten times a second."""
    polled = gpu.now()
    for _ in range(calls):
        inside()
        if gpu.now() - polled > 1e8:
            ft.snapshot()
            polled = gpu.now()


def test_it_is_the_default_and_makes_no_activity_record(auto):
    with ft.timed_region("x"):
        auto.copy(2, 10**7, "to_device")
        auto.launch(5, name="gemm")
        auto.copy(0.5, 10**6, "memset")
        auto.copy(1, 10**7, "to_host", pinned=True)
        auto.spend("cudaMalloc", 0.3)
        auto.synchronize()
    snapshot = finished(auto)
    seen = snapshot.region("x").activity
    assert (seen.estimated, seen.launches, auto.driver.standin_kinds()) == (True, 1, 0)
    assert (seen.kernel_ms, seen.memset_ms, seen.allocation_ms) == approx((5, 0.5, 0.3), 0.01)
    assert [
        (each.direction, each.memory, each.copied_bytes, each.copy_ms) for each in seen.copies
    ] == [
        ("to_device", "pageable", 10**7, approx(2, 0.01)),
        ("to_host", "pinned", 10**7, approx(1, 0.01)),
    ]
    assert seen.top_kernels[0].name == "gemm"
    text = " ".join(snapshot.render().split())
    assert "mode auto" in text and "~" in text


@pytest.mark.parametrize("one_call", [False, True])
@pytest.mark.parametrize("pause_ms", [0, 0.2])
def test_kernel_time_is_right_although_few_launches_are_inspected(auto, pause_ms, one_call):
    draw, total_ms = random.Random(0).uniform, [0]

    def step():
        with ft.timed_region("step", device="cpu" if one_call else None):
            for name, ms in [("a", 0.05), ("b", 0.3), ("c", 0.1)] * 10:
                total_ms[0] += (ms := ms * draw(0.8, 1.2))
                auto.launch(ms, name=name)
                auto.jump(pause_ms)
            auto.synchronize()

    began, records = auto.now(), auto.count("records")
    with ft.timed_region("main"):
        run_and_poll(auto, 600, step)
    span_ms, events = (auto.now() - began) / 1e6, auto.count("records") - records
    region = finished(auto).named("main" if one_call else "step")
    assert region.activity.launches * region.calls == 18_000
    assert region.activity.kernel_ms * region.calls == approx(total_ms[0], rel=0.02)
    assert region.busy_share == approx(total_ms[0] / span_ms, abs=0.02)
    assert events < 0.3 * 2 * 18_000


def test_waiting_for_a_full_queue_is_no_cost_of_inspections(auto):
    run_and_poll(auto, 40_000, lambda: auto.launch(0.05))
    began, records = auto.now(), auto.count("records")
    run_and_poll(auto, 20_000, lambda: auto.launch(0.05))
    assert (auto.count("records") - records) / 2 / (auto.now() - began) * 1e9 > 200


def test_slow_records_raise_the_length_from_which_all_kernels_are_inspected(auto):
    auto.driver.standin_slow_records(20_000)
    run_and_poll(auto, 1000, lambda: (auto.launch(1), auto.synchronize()))
    records = auto.count("records")
    run_and_poll(auto, 1000, lambda: (auto.launch(1), auto.synchronize()))
    assert 50 < (auto.count("records") - records) / 2 < 300


@pytest.mark.parametrize(("budget", "record_ns"), [(0.01, 0), (0.1, 0), (0.01, 20_000)])
def test_inspections_keep_to_the_budget(auto, budget, record_ns):
    ft.configure(budget=budget)
    auto.driver.standin_slow_records(record_ns)
    run_and_poll(auto, 20_000, lambda: auto.launch(0.002))
    began, records = auto.now(), auto.count("records")
    run_and_poll(auto, 50_000, lambda: auto.launch(0.002))
    spent_ns = (auto.count("records") - records) * max(4000, record_ns)
    assert 0.2 * budget < spent_ns / (auto.now() - began) < budget


def test_a_kernel_is_estimated_by_region_and_size(auto):
    ft.configure(budget=1e-9)
    for _ in range(700):  # use up the saved budget
        auto.launch(0.03, name="other")
        auto.synchronize()
        ft.snapshot()

    def step():
        for name, blocks, ms in [("small", 1, 0.05), ("large", 1, 0.4), ("small", 64, 0.2)]:
            with ft.timed_region(name, key=blocks):
                auto.launch(ms, blocks=blocks)
        auto.cpu(1)

    run_and_poll(auto, 300, step)
    found = sorted(each.activity.kernel_ms for each in finished(auto).regions)
    assert found == approx([0.05, 0.2, 0.4], abs=0.004)


@pytest.mark.parametrize("true_ms", [0.01, 20])
def test_a_wait_corrects_an_estimate_that_no_longer_holds(auto, true_ms):
    ft.configure(budget=1e-9)

    def call(ms):
        with ft.timed_region("x"):
            auto.launch(ms)
            with auto.calling("cuStreamSynchronize"):
                auto.cpu(ms * 0.9)
                if ms > 1:
                    ft.snapshot()  # a poll in the middle of the wait
                auto.run_until(auto.driver.standin_free_at(None) + 3000)

    run_and_poll(auto, 3000, lambda: call(0.3))
    before, records = finished(auto), auto.count("records")
    call(true_ms)
    assert auto.count("records") - records < 4  # its launch was not inspected
    assert finished(auto).since(before).region("x").activity.kernel_ms == approx(true_ms, abs=0.01)


def test_the_kernels_inside_a_graph_are_unknown(auto):
    for _ in range(3):
        with ft.timed_region("replay", flops=1e9):
            auto.graph([(2, None, "a"), (3, None, "b")])
            auto.synchronize()
    snapshot = finished(auto)
    region = snapshot.region("replay")
    seen = region.activity
    assert (seen.launches, seen.kernel_ms, snapshot.activity.launches) == (None, None, None)
    assert (seen.unseen_graphs, seen.unseen_graph_ms, seen.busy_ms) == approx((1, 5, 5), 0.01)
    assert (region.verdict, region.tflops.kernel) == ("device-bound", None)
    for form in ("text", "html", "csv", "markdown"):
        assert "graph" in snapshot.render(form)


def test_captured_launches_are_neither_counted_nor_disturbed(auto):
    stream = auto.stream()
    for _ in range(600):
        with ft.timed_region("x"):
            auto.launch(0.02, stream)
            with auto.capturing(stream):
                auto.launch(0.02, stream)
                auto.copy(1, 10**7, "on_device", stream=stream)
    assert finished(auto).region("x").activity.launches == 1
    assert auto.count("broken_captures") == 0


def test_a_failed_launch_is_no_work(auto):
    with ft.timed_region("x"), auto.calling("cuLaunchKernel", 0x10, result=1):
        auto.cpu(1)
    assert finished(auto).region("x").activity.launches == 0


def test_a_call_with_work_of_an_unknown_kind_gets_no_activity(auto):
    with ft.timed_region("x"), auto.calling("cuMemcpyAtoA", DEVICE):
        auto.jump(0.01)
        auto.driver.standin_launch(None, 5_000_000)
    with ft.timed_region("wait"):
        auto.synchronize()
    snapshot = finished(auto)
    assert [(each.activity, each.diverges) for each in snapshot.regions] == [(None, True)] * 2
    assert "CUDA calls that could not be timed: 2." in snapshot.render()


def test_its_events_never_fill_a_queue_that_the_program_would_not(auto):
    began = auto.now()
    with ft.timed_region("x"):
        for _ in range(700):
            auto.launch(50)
    assert auto.count("waits") == 0 and auto.now() - began < 2e7
    assert finished(auto).region("x").activity.kernel_ms == approx(35_000, 0.001)


def test_four_blocking_streams_still_overlap(auto):
    streams, began = [auto.stream(blocking=True) for _ in range(4)], auto.now()
    for stream in streams:
        with ft.timed_region("launch"):
            auto.launch(5, stream)
    auto.synchronize()
    assert (auto.now() - began) / 1e6 == approx(5, abs=0.2)


def test_a_kernel_that_never_ends_does_not_hold_the_other_calls_back(auto):
    auto.launch(10**7, auto.stream(), name="server")

    def call():
        with ft.timed_region("x"):
            auto.launch(0.05)
            auto.synchronize()

    run_and_poll(auto, 40_000, call)
    auto.cpu(2)
    region = ft.snapshot().region("x")
    assert (region.activity.calls, region.untimed) == (40_000, {})


def test_blocking_launches_are_measured_whole(auto, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    for _ in range(3):
        with ft.timed_region("x"), auto.calling("cuLaunchKernel", 0x10):
            auto.driver.standin_launch(None, 5_000_000)
            auto.jump(5.005)
    region = finished(auto).region("x")
    assert (region.verdict, region.activity.kernel_ms) == ("device-bound", approx(5, 0.01))


def test_a_slow_first_launch_is_loading_and_not_the_kernels_time(auto):
    with ft.timed_region("x"):
        with auto.calling("cuLaunchKernel", 0x10):
            auto.jump(80)
            auto.driver.standin_launch(None, 1_000_000)
        auto.synchronize()
    seen = finished(auto).region("x").activity
    assert (seen.loading_ms, seen.kernel_ms) == approx((80, 1), 0.01)


def test_an_estimate_follows_a_kernel_whose_time_has_changed(auto):
    def call(ms):
        with ft.timed_region("x"):
            auto.launch(ms)
            auto.cpu(0.7)

    run_and_poll(auto, 3000, lambda: call(0.05))
    before = finished(auto)
    run_and_poll(auto, 100, lambda: call(0.3))
    assert finished(auto).since(before).region("x").activity.kernel_ms == approx(0.3, 0.03)


def test_kernels_beside_those_of_other_streams_get_a_note(auto):
    for name in ("first", "second"):
        with ft.timed_region(name):
            auto.launch(5, auto.stream())
    auto.cpu(6)
    snapshot = ft.snapshot(wait=True)
    assert ["shared-gpu" in snapshot.region(each).notes for each in ("first", "second")] == [
        False,
        True,
    ]


def test_work_that_could_not_be_timed_is_not_idleness(auto):
    def step():
        auto.launch(1000)
        for _ in range(20):
            for _ in range(1000):
                with ft.timed_region("cpu"):
                    auto.jump(0.02)
            ft.snapshot()
        auto.synchronize()
        ft.snapshot()

    for _ in range(3):
        step()
    snapshot = ft.snapshot(wait=True)
    assert snapshot.activity.dropped_records and snapshot.busy_share > 0.98
    assert snapshot.findings == () and "all its work could be seen" in snapshot.render()


def test_a_call_whose_work_elsewhere_could_not_be_timed_has_no_device_time(auto):
    side = auto.stream()
    for number in range(200):
        auto.launch(5, side, name=f"kernel{number}")
    with ft.timed_region("x", flops=1e12):
        auto.launch(500, side)
    auto.synchronize(side)
    region = ft.snapshot(wait=True).region("x")
    assert (region.untimed, region.tflops, region.verdict) == (
        {"other_stream": 1},
        None,
        "undetermined",
    )


def test_estimates_outlive_a_reset(auto):
    def step():
        ft.reset()
        with ft.timed_region("x"):
            for number in range(50):
                auto.launch(0.01, name=f"kernel{number}")
            auto.synchronize()

    ft.configure(budget=1e-9)
    run_and_poll(auto, 60, lambda: (step(), ft.snapshot()))
    records = auto.count("records")
    step()
    assert auto.count("records") - records < 20


def test_a_few_calls_behind_a_kernel_that_never_ends_get_their_device_time(auto):
    auto.launch(10**7, auto.stream(), name="server")
    side = auto.stream()
    for _ in range(40):
        with ft.timed_region("x"):
            auto.launch(5, side)
        auto.jump(1000)
    assert ft.snapshot().region("x").device.mean_ms == approx(5, 0.01)


def test_a_pause_does_not_save_budget_for_the_next_burst(auto):
    def burst():
        for _ in range(1000):
            auto.launch(0.002)
        auto.jump(500)

    run_and_poll(auto, 30, burst)
    records = auto.count("records")
    run_and_poll(auto, 10, burst)
    assert (auto.count("records") - records) / 2 * 8000 < 0.02 * 10 * 1000 * 10_000


@pytest.mark.parametrize("seed", range(4))
def test_one_streams_kernels_never_overlap_though_another_process_takes_the_gpu(auto, seed):
    draw = random.Random(seed).random
    for _ in range(60):
        with ft.timed_region("x"):
            for name, ms in [("a", 0.3), ("b", 0.03)] * 10:
                auto.launch(ms + 2.4 * (draw() < 0.05), name=name)
        auto.cpu(8 * draw())
        ft.snapshot()
        auto.synchronize()
        auto.cpu(20)
    seen = finished(auto).region("x").activity
    assert seen.kernel_ms == approx(seen.busy_ms, rel=1e-4)


def test_a_function_of_a_later_driver_makes_the_work_unknown_and_not_absent(auto):
    with ft.timed_region("x"), auto.calling("cuOfSomeLaterVersion"):
        auto.driver.standin_launch(None, 5_000_000)
    snapshot = finished(auto)
    assert snapshot.region("x").activity is None and snapshot.activity.dropped_records


def test_a_kernel_that_gets_the_handle_of_an_unloaded_one_has_its_own_name_and_time(auto):
    ft.configure(budget=1e-9)
    for name, ms in ((b"first", 1), (b"second", 0.2)):
        for _ in range(10):
            with ft.timed_region("x"), auto.calling("cuLaunchKernel", 0x10, kernel=name):
                auto.jump(0.01)
                auto.driver.standin_launch(None, round(ms * 1e6))
        with auto.calling("cuModuleUnload"):
            pass
    kernels = finished(auto).region("x").activity.top_kernels
    assert {x.name: 2 * x.kernel_ms for x in kernels} == approx({"first": 1, "second": 0.2}, 0.03)


def test_a_host_function_that_holds_the_stream_is_no_kernel_time(auto):
    ft.configure(budget=1e-9)
    for _ in range(20):
        with ft.timed_region("x"):
            auto.launch(0.1)
            with auto.calling("cuLaunchHostFunc"):
                auto.driver.standin_launch(None, 5_000_000)
            auto.synchronize()
    assert finished(auto).region("x").activity.kernel_ms == approx(0.1, 0.05)


def test_a_rare_copy_is_booked_on_its_own_stream(auto):
    side = auto.stream()
    with auto.calling("cuMemcpyAtoHAsync_v2", 1, 1, 0, 8, side):
        auto.driver.standin_launch(side, 5_000_000)
    for name, stream in (("default", None), ("side", side)):
        with ft.timed_region(name):
            auto.synchronize(stream)
    snapshot = finished(auto)
    assert snapshot.region("default").activity and not snapshot.region("side").activity


def test_cpu_time_in_the_end_record_does_not_hide_a_sleep(auto):
    for number in range(20):
        with ft.timed_region("step"):
            auto.launch(0.01)
            with auto.asleep():
                auto.cpu(20 if number == 10 else 0.3)
            auto.driver.standin_slow_records(30_000_000 if number == 10 else 0)
        auto.driver.standin_slow_records(0)
    slowest = finished(auto).region("step").slowest
    assert next(each.cause for each in slowest if each.number == 10) == "off-cpu"
