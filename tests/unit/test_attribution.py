"""What modes `auto` and `exact` share: any stream, any thread, and the run as a whole."""

import json
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from standin.heard import Heard
from standin.traced import Traced

import fhelium_trace as ft

approx = pytest.approx
pytestmark = pytest.mark.parametrize("recorder", ["native"])


def verdict(region):
    return region.verdict + "!" * region.diverges


def finished(gpu):
    gpu.cpu(200)
    return ft.snapshot(wait=True)


def text_of(snapshot):
    return " ".join(snapshot.render().split())


@pytest.fixture
def helper(seeing):
    """Runs a function to its end on a thread that has no region."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(seeing.use, 0).result()
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def offload(gpu, ms=5, stream=None):
    gpu.launch(ms, stream)
    gpu.synchronize(stream)


def test_the_device_span_follows_work_to_a_stream_that_nobody_named(seeing):
    side = seeing.stream()
    for _ in range(4):
        seeing.launch(3, side)
        seeing.launch(50)
        with ft.timed_region("dispatch", flops=1e12):
            seeing.launch(20, side)
        seeing.cpu(60)
    region = finished(seeing).region("dispatch")
    assert (verdict(region), region.untimed) == (
        "async!",
        {},
    ) and "other-stream" not in region.notes
    assert (region.device.mean_ms, region.queued.mean_ms) == (approx(20, 0.01), approx(3, 0.02))
    assert region.tflops.device == approx(50, 0.01) and region.busy_share > 0.99


def test_the_span_covers_work_on_both_its_own_stream_and_another(seeing):
    side = seeing.stream()
    with ft.timed_region("both"):
        seeing.launch(2)
        seeing.cpu(1)
        seeing.launch(7, side)
    assert finished(seeing).region("both").device.mean_ms == approx(8, 0.01)


def test_a_stream_that_was_named_is_kept_to(seeing):
    named, side = seeing.stream(), seeing.stream()
    with ft.timed_region("x", stream=named):
        seeing.launch(7, side)
    region = finished(seeing).region("x")
    assert region.device.mean_ms < 0.1 and "other-stream" in region.notes
    assert "leave stream= out" in region.advice


def test_a_call_without_gpu_work_keeps_the_span_of_its_events(seeing):
    seeing.launch(1, seeing.stream())
    with ft.timed_region("cpu"):
        seeing.cpu(4)
    assert finished(seeing).region("cpu").device.mean_ms == approx(4, 0.01)


def test_compare_does_not_gate_on_spans_that_watched_different_streams(seeing, tmp_path):
    side, runs = seeing.stream(), {}
    for mode in (ft.snapshot().to_dict()["processes"][0]["mode"], "sampled"):
        ft.configure(mode=mode)
        for _ in range(3):
            ft.reset()
            for _ in range(5):
                with ft.timed_region("dispatch"):
                    seeing.launch(20, side)
                    seeing.cpu(1)
                seeing.synchronize(side)
            runs.setdefault(mode, []).append(finished(seeing))
    following, sampled = runs.values()
    result = ft.compare(sampled, following, fail_above=0.1).to_dict()
    assert result["regions"][0]["device"]["ratio"] > 10 and not result["failed"]
    assert any("watched different streams" in each for each in result["warnings"])


@pytest.mark.parametrize(("mode", "kind"), [("auto", Heard), ("exact", Traced)])
def test_the_call_in_which_cuda_starts_is_seen(with_cupti, mode, kind):
    ft.configure(mode=mode)
    with ft.timed_region("main"):
        with ft.timed_region("parse"):
            with_cupti.cpu(1)
        with ft.timed_region("solve"):
            with_cupti.driver.cuInit(0)
            for _ in range(3):  # polls, while there is no context yet
                ft.snapshot()
            with_cupti.use(0)
            offload(kind(with_cupti), 90)
    snapshot = finished(with_cupti)
    for region in (snapshot.region("main"), snapshot.region("main", "solve")):
        assert (region.verdict, region.untimed) == ("device-bound", {})
        assert region.device.mean_ms == approx(region.activity.kernel_ms) == approx(90, 0.001)
    assert snapshot.region("main", "parse").verdict == "host-only"
    assert snapshot.to_dict()["processes"][0]["mode"] == mode


@pytest.mark.parametrize(("mode", "kind"), [("auto", Heard), ("exact", Traced)])
def test_the_busy_share_of_that_call_is_of_its_device_span(with_cupti, mode, kind):
    ft.configure(mode=mode)
    with ft.timed_region("load"):
        with_cupti.cpu(900)
        with_cupti.use(0)
        offload(kind(with_cupti), 30)
        with_cupti.cpu(40)
        offload(kind(with_cupti), 30)
    region = finished(with_cupti).region("load")
    assert (region.device.mean_ms, region.busy_share) == approx((100, 0.6), 0.01)


def test_a_helpers_work_belongs_to_the_call_that_waits_for_it(seeing, helper):
    side = seeing.stream()
    for _ in range(3):
        with ft.timed_region("outer"), ft.timed_region("wait"), seeing.asleep():
            helper(offload, seeing, 5, side)
    snapshot = finished(seeing)
    for region in snapshot.regions:
        assert (region.verdict, region.activity.kernel_ms) == ("device-bound", approx(5, 0.01))
        assert "helper-thread" in region.notes and region.device.mean_ms == approx(5, 0.01)
    assert snapshot.activity.outside.launches == 0


def test_a_call_that_is_busy_on_the_cpu_gets_none_of_it(seeing, helper):
    with ft.timed_region("cpu"):
        helper(offload, seeing, 5, seeing.stream())
    snapshot = finished(seeing)
    assert (verdict(region := snapshot.region("cpu")), region.activity.launches) == (
        "host-bound",
        0,
    )
    assert snapshot.activity.outside.kernel_ms == approx(5, 0.01)


def test_work_that_outlasts_the_submitting_call_goes_to_the_call_around_it(seeing, helper):
    side = seeing.stream()
    with ft.timed_region("step"):
        with ft.timed_region("submit"):
            helper(seeing.launch, 5, side)
        with seeing.asleep():
            helper(seeing.synchronize, side)
    snapshot = finished(seeing)
    assert [each.activity.launches for each in snapshot.regions] == [1, 0]


def test_where_several_calls_fit_none_is_called_cpu_only(seeing, helper):
    has_entered, may_leave = threading.Event(), threading.Event()

    def also_waiting():
        with ft.timed_region("other"), seeing.asleep():
            has_entered.set()
            may_leave.wait()

    (thread := threading.Thread(target=also_waiting)).start()
    has_entered.wait()
    with ft.timed_region("one"), seeing.asleep():
        helper(offload, seeing, 5, seeing.stream())
    may_leave.set()
    thread.join()
    snapshot = finished(seeing)
    assert [each.verdict for each in snapshot.regions] == ["undetermined"] * 2
    assert snapshot.activity.outside.launches == 1 and "On the CPU" not in text_of(snapshot)


def test_the_main_thread_helps_nobody(seeing):
    has_entered, may_leave = threading.Event(), threading.Event()

    def monitor():
        with ft.timed_region("monitor"), seeing.asleep():
            has_entered.set()
            may_leave.wait()

    (thread := threading.Thread(target=monitor)).start()
    has_entered.wait()
    offload(seeing)
    may_leave.set()
    thread.join()
    assert finished(seeing).activity.outside.launches == 1


@pytest.mark.parametrize(
    ("asleep_ms", "cpu_ms", "expected"),
    [(10, 0, "backlog!"), (10, 3, "backlog!"), (0, 10, "host-bound"), (30, 0, "host-bound")],
)
def test_a_wait_outside_cuda_is_a_backlog_if_it_fits_the_work(seeing, asleep_ms, cpu_ms, expected):
    side = seeing.stream()
    for _ in range(3):
        with ft.timed_region("dispatch"):
            seeing.launch(10, side)
        with ft.timed_region("fetch"):
            with seeing.asleep():
                seeing.cpu(asleep_ms)
            seeing.cpu(cpu_ms)
    region = finished(seeing).region("fetch")
    assert verdict(region) == expected
    assert ("launched by dispatch" in region.reason) == region.diverges


def test_polling_is_a_wait(seeing):
    for _ in range(3):
        seeing.launch(10)
        with ft.timed_region("poll"):
            seeing.poll()
    assert verdict(finished(seeing).region("poll")) == "backlog!"


def test_threads_on_their_own_streams_share_the_gpu_and_are_no_backlog(seeing, helper):
    own, theirs = seeing.stream(), seeing.stream()

    def their_work():
        with ft.timed_region("theirs"):
            seeing.launch(8, theirs)

    for _ in range(3):
        helper(their_work)
        with ft.timed_region("ours"):
            seeing.driver.standin_launch(own, 8_000_000)  # its kernel waits for a free core
            offload(seeing, 2, own)
    region = finished(seeing).region("ours")
    assert (verdict(region), region.busy_share) == ("device-bound", approx(1, 0.01))
    assert "of other threads' work" in region.reason


@pytest.mark.parametrize("options", [{}, {"device": "cpu"}])
def test_a_loader_that_starves_the_gpu_is_the_first_finding(seeing, options):
    with ft.timed_region("train"):
        for _ in range(20):
            with ft.timed_region("data", **options), seeing.asleep():
                seeing.cpu(27)
            with ft.timed_region("step"):
                offload(seeing, 3)
    snapshot = finished(seeing)
    finding, second = snapshot.findings
    assert (finding.kind, finding.path) == ("gpu-idle", ("train", "data"))
    assert (second.kind, second.at_stake_ms) == ("lost-overlap", approx(19 * 3, 0.01))
    assert finding.at_stake_ms == approx(19 * 27, 0.01)
    assert not snapshot.region("train", "data").diverges
    assert snapshot.busy_share == snapshot.to_dict()["busy_share"] == approx(60 / 573, 0.01)
    for form in ("text", "markdown", "html"):
        text = " ".join(snapshot.render(form).split())
        assert "The GPU was busy for 10% of the 573 ms" in text and "60.0 ms in kernels" in text
    assert "nothing at stake" not in text_of(snapshot)


def test_every_key_of_a_starving_loader_is_flagged(seeing):
    for batch in range(20):
        with ft.timed_region("data", key=batch % 2):
            seeing.cpu(27)
        with ft.timed_region("step"):
            offload(seeing, 3)
    shown = json.loads(finished(seeing).render("json", flagged=True))["regions"]
    assert sorted(each["key"] for each in shown if each["path"] == ["data"]) == ["0", "1"]


def test_a_loader_that_the_gpus_work_hides_is_no_finding(seeing):
    for _ in range(20):
        seeing.launch(30)
        with ft.timed_region("data"):
            seeing.cpu(27)
        seeing.synchronize()
    snapshot = finished(seeing)
    assert snapshot.findings == () and snapshot.busy_share > 0.99
    assert "stood idle" not in text_of(snapshot)


def test_the_busy_share_adds_and_subtracts_and_starts_again_at_a_reset(seeing):
    offload(seeing, 10)
    seeing.cpu(500)
    ft.reset()
    assert ft.snapshot().busy_share is None
    with ft.timed_region("x"):
        offload(seeing, 10)
    first = ft.snapshot(wait=True)
    seeing.cpu(30)
    offload(seeing, 10)
    second = ft.snapshot(wait=True)
    shares = first.busy_share, second.busy_share, second.since(first).busy_share
    assert shares == approx((1, 0.4, 0.25), 0.01)


def test_a_prefetcher_that_the_gpu_waits_for_is_limited_by_its_copy(seeing):
    side = seeing.stream()
    with ft.timed_region("epoch"):
        for _ in range(20):
            with ft.timed_region("prefetch"):
                seeing.copy(11, 5 * 10**8, "to_device", pinned=True, stream=side)
            with ft.timed_region("compute"):
                seeing.launch(1.4)
            with ft.timed_region("next"):
                seeing.synchronize(side)
    snapshot = finished(seeing)
    assert [each.kind for each in snapshot.findings] == ["transfer-bound"]
    assert "its copies take 11.0 ms" in snapshot.named("prefetch").reason


@pytest.mark.parametrize(
    ("asks", "size", "expected"),
    [(True, 25e6, "transfer-bound!"), (True, 1e5, "host-bound!"), (False, 25e6, "host-bound!")],
)
def test_filling_a_pinned_buffer_is_a_part_of_its_upload(seeing, asks, size, expected):
    for _ in range(3):
        with ft.timed_region("asarray"):
            if asks:
                seeing.poll()
            seeing.cpu(4)
            seeing.copy(0.5, int(size), "to_device", pinned=True)
            offload(seeing, 0.1)
    region = finished(seeing).region("asarray")
    assert verdict(region) == expected
    assert ("4.00 ms, likely to fill pinned" in region.reason) == (expected == "transfer-bound!")


def test_a_thread_that_never_feeds_the_gpu_is_not_blamed_for_its_idling(seeing, helper):
    def heartbeat():
        with ft.timed_region("heartbeat"), seeing.asleep():
            seeing.cpu(100)

    offload(seeing)
    helper(heartbeat)
    offload(seeing)
    assert finished(seeing).findings == ()


def test_io_and_cpu_work_that_end_soon_after_the_gpus_are_no_wait(seeing):
    seeing.launch(100)
    with ft.timed_region("load"):
        with seeing.asleep():
            seeing.cpu(40)
        seeing.cpu(65)
    assert verdict(finished(seeing).region("load")) == "host-bound"


def test_a_helpers_work_under_a_call_that_never_ends_counts_as_outside(seeing, helper):
    with ft.timed_region("serve"):
        helper(offload, seeing, 5, seeing.stream())
        ft.configure(mode="sampled")
        assert finished(seeing).activity.outside.launches == 1


def test_idle_time_of_a_first_call_is_no_finding(seeing):
    offload(seeing, 1)
    for number in range(10):
        with ft.timed_region("warms"):
            seeing.cpu(0 if number else 70)
            offload(seeing, 5)
        with ft.timed_region("loads"):
            seeing.cpu(5)
    assert [x.path for x in finished(seeing).findings if x.kind == "gpu-idle"] == [("loads",)]


def test_a_parents_even_idle_time_is_not_put_down_to_its_first_call(seeing):
    offload(seeing, 1)
    for _ in range(5):
        with ft.timed_region("solve"):
            for _ in range(20):
                seeing.cpu(1)
                with ft.timed_region("matvec"):
                    seeing.cpu(3)
                    offload(seeing, 1)
    assert finished(seeing)._analysis.gpu_use.idle["solve",].start_ns == 0


def test_the_device_span_of_a_childs_work_is_within_its_parents(seeing):
    side, choices = seeing.stream(), random.Random(1)
    steps = [
        lambda: seeing.launch(2),
        lambda: seeing.launch(3, side),
        lambda: seeing.cpu(1),
        seeing.synchronize,
        lambda: seeing.synchronize(side),
        lambda: seeing.copy(1, 10**6, "to_device", pinned=True, stream=side),
    ]

    def work():
        for step in choices.choices(steps, k=choices.randrange(3)):
            step()

    for number in range(300):
        work()
        with ft.timed_region(f"parent {number}"):
            work()
            with ft.timed_region("child"):
                work()
            work()
    snapshot = finished(seeing)
    for child in (each for each in snapshot.regions if each.path[1:] and each.activity.busy_ms):
        assert child.device.max_ms <= snapshot.region(child.path[0]).device.max_ms + 0.01, (
            child.path
        )


def test_a_child_without_work_shows_no_span_above_its_parents(seeing):
    side = seeing.stream()
    for _ in range(3):
        with ft.timed_region("parent"):
            with ft.timed_region("child"):
                seeing.cpu(9)
            seeing.launch(1, side)
            seeing.synchronize(side)
    assert re.search(r" child 3 .*? ms idle ~?0% ", text_of(finished(seeing)))
