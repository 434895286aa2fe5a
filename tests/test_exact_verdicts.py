"""What mode `exact` concludes, and how reports show it."""

import csv
import io
import re

import pytest

import fhelium_trace as ft

pytestmark = pytest.mark.parametrize("recorder", ["native"])


def tiny_kernels(gpu, count=600):
    for _ in range(count):
        gpu.launch(0.001)


def round_trip(gpu, **options):
    gpu.copy(20, 32_000_000, "to_device", **options)
    gpu.launch(0.3)
    gpu.copy(23, 32_000_000, "to_host", **options)
    gpu.synchronize()


def small_copies(gpu):
    for _ in range(100):
        gpu.copy(0.002, 8, "to_host")


def copies_under_kernels(gpu):
    gpu.copy(6, 10**8, "to_device", pinned=True, stream=gpu.stream())
    gpu.launch(10)
    gpu.synchronize()


def own_work_beside_earlier(gpu):
    gpu.launch(6, side := gpu.stream())
    gpu.synchronize(side)


def steps(*parts):
    return lambda gpu: [getattr(gpu, name)(*arguments) for name, *arguments in parts]


WAIT = ("synchronize",)
# Each with the ms of earlier work, its verdict (! if flagged), and words that must be said.
SCENES = {
    "return": (steps(("launch", 1)), 5, "async!", "its GPU work takes 1.00 ms"),
    "side stream": (lambda gpu: gpu.launch(0.5, gpu.stream()), 0, "async!", "pass that as stream="),
    "wait": (steps(("launch", 5), WAIT), 0, "device-bound", "start with spin (5.00 ms)"),
    "CPU": (steps(("cpu", 5)), 0, "host-bound", "launches no GPU work"),
    "hidden CPU": (steps(("cpu", 5)), 8, "host-bound", "while the GPU runs earlier work"),
    "CPU ends with the queue": (steps(("cpu", 5)), 5, "host-bound", "runs earlier work"),
    "wait, CPU": (steps(("launch", 2), WAIT, ("cpu", 3)), 0, "host-bound!", "CPU work takes 3.0"),
    "allocating": (
        steps(("spend", "cudaMalloc", 4), ("launch", 1), WAIT),
        0,
        "host-bound!",
        "reuse",
    ),
    "tiny kernels": (tiny_kernels, 0, "launch-bound!", "Batch these 600 launches"),
    "a layer": (
        lambda gpu: (gpu.cpu(0.06), tiny_kernels(gpu, 3)),
        0,
        "host-bound",
        "busy for 3.00 µs",
    ),
    "launches, CPU": (
        lambda gpu: (tiny_kernels(gpu), gpu.cpu(20)),
        0,
        "host-bound!",
        "Speed up the",
    ),
    "item": (steps(("copy", 0.001, 4, "to_host")), 5, "backlog!", "work launched by earlier"),
    "free": (lambda gpu: gpu.spend("cudaFree", 5), 5, "backlog!", "Drop this sync"),
    "behind": (steps(("launch", 2), WAIT), 5, "backlog!", "speed up earlier"),
    "beside": (own_work_beside_earlier, 5, "device-bound", "fair measure"),
    "pageable": (
        round_trip,
        0,
        "transfer-bound!",
        "64 MB goes through pageable memory, at 1.49 GB/s",
    ),
    "pinned": (
        lambda gpu: round_trip(gpu, pinned=True),
        0,
        "transfer-bound!",
        "overlap the copies",
    ),
    "small copies": (small_copies, 0, "transfer-bound!", "at 8 bytes each"),
    "copy waits": (steps(("launch", 20), ("copy", 1, 10**6, "to_host")), 0, "device-bound", "spin"),
    "on the device": (steps(("copy", 5, 10**9, "on_device"), WAIT), 0, "device-bound", "fair"),
    "overlapped": (copies_under_kernels, 0, "device-bound", "fair measure"),
    "nothing": (steps(), 0, "undetermined", "least gap"),
}


def play(gpu, inside, earlier_ms=0, calls=4):
    for _ in range(calls):
        with ft.timed_region("step"):
            if earlier_ms:
                with ft.timed_region("earlier"), ft.timed_region("layer"):
                    gpu.launch(earlier_ms)
            with ft.timed_region("scene"):
                inside(gpu)
        gpu.cpu(10)
    return ft.snapshot(wait=True)


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_gets_its_verdict(exact, name):
    inside, earlier_ms, verdict, words = SCENES[name]
    region = play(exact, inside, earlier_ms).named("scene")
    assert region.verdict + "!" * region.diverges == verdict, region.reason
    assert words in f"{region.reason} {region.advice}".replace("step > ", "")
    assert ("Upper bound: " in region.advice) == region.diverges == (region.at_stake_ms > 0)


def test_the_bound_is_the_time_of_the_copies_and_the_parent_is_not_blamed_again(exact):
    snapshot = play(exact, round_trip)
    (finding,) = snapshot.findings
    assert (finding.path, finding.at_stake_ms) == (("step", "scene"), pytest.approx(3 * 43, 0.01))
    assert "43.0 ms in 2 copies of 64 MB in all, and 300 µs in 1 kernel" in finding.reason
    assert finding.advice.endswith("could save at most 43.0 ms a call.")


def test_a_cpu_routine_around_an_offload_is_not_flagged(exact):
    for _ in range(3):
        with ft.timed_region("step"):
            exact.cpu(20)
            with ft.timed_region("gemm"):
                steps(("launch", 5), WAIT)(exact)
    snapshot = ft.snapshot(wait=True)
    assert not snapshot.findings and "its children's" in snapshot.region("step").reason


def test_a_saturated_step_is_one_finding(exact):
    snapshot = play(exact, steps(WAIT), 5)
    assert [finding.kind for finding in snapshot.findings] == ["gpu-limited"]


def test_the_first_call_is_in_the_means_but_not_in_the_verdict(exact):
    play(exact, steps(("spend", "cuModuleLoadData", 400), ("launch", 1), WAIT), calls=1)
    assert "Loading kernels takes 400 ms" in ft.snapshot(wait=True).named("scene").advice
    region = play(exact, steps(("launch", 1), WAIT), calls=3).named("scene")
    assert (region.verdict, region.activity.loading_ms) == (
        "device-bound",
        pytest.approx(100, 0.01),
    )


def test_reports_show_the_activity_and_the_modes_own_cost(exact):
    play(exact, tiny_kernels)
    exact.launch(2, name="\x1b[31m<b>")
    exact.synchronize()
    snapshot = ft.snapshot(wait=True)
    text = " ".join(snapshot.render().split())
    assert "mode exact" in text and "~" not in text and "\x1b" not in text
    assert "step > scene 600 600 µs 0 0 0 spin" in text
    assert "GPU work outside all regions: 2.00 ms, in 1 kernel" in text
    assert re.search(r"Mode exact added an estimated [\d.]+ ms of host time .* 2,401 kernels", text)
    assert max(map(len, snapshot.render().splitlines())) <= 100
    rows = list(csv.DictReader(io.StringIO(snapshot.render("csv"))))
    assert (rows[1]["activity_launches"], rows[1]["activity_calls"]) == ("600.0", "4")
    assert snapshot.to_dict()["regions"][1]["activity"]["top_kernels"][0]["name"] == "spin"
