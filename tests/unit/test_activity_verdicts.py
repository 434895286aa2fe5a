"""What modes `auto` and `exact` conclude, and how reports show it."""

import csv
import io
import re

import pytest
from standin.bench_gpu import BenchGpu

import fhelium_trace as ft
from fhelium_trace.analysis.words import kernel_name, kernel_names

pytestmark = pytest.mark.parametrize("recorder", ["native"])


def tiny_kernels(gpu, count=600, name="spin"):
    for _ in range(count):
        gpu.launch(0.001, name=name)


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
element = steps(("launch", 0.002), ("copy", 0.001, 1, "to_host"), WAIT, ("cpu", 0.03))
# Each with the ms of earlier work, its verdict (! if flagged), and words that must be said.
SCENES = {
    "return": (steps(("launch", 1)), 20, "async!", "is ready after 21.0 ms"),
    "side stream": (lambda gpu: gpu.launch(0.5, gpu.stream()), 0, "async!", "Read its device span"),
    "wait": (steps(("launch", 5), WAIT), 0, "device-bound", "start with spin (5.00 ms)"),
    "CPU": (steps(("cpu", 5)), 0, "host-bound", "launches no GPU work"),
    "hidden CPU": (steps(("cpu", 5)), 8, "host-bound", "while the GPU runs earlier work"),
    "CPU ends with the queue": (steps(("cpu", 5)), 5, "host-bound", "runs earlier work"),
    "wait, CPU": (steps(("launch", 2), WAIT, ("cpu", 3)), 0, "host-bound!", "host takes 3.0"),
    "allocating": (
        steps(("spend", "cudaMalloc", 4), ("launch", 1), WAIT),
        0,
        "host-bound!",
        "reuse",
    ),
    "tiny kernels": (tiny_kernels, 0, "launch-bound!", "Batch the launches"),
    "a layer": (
        lambda gpu: (gpu.cpu(0.06), tiny_kernels(gpu, 3)),
        0,
        "host-bound",
        "keeps the GPU busy for",
    ),
    "launches, CPU": (
        lambda gpu: (tiny_kernels(gpu), gpu.cpu(20)),
        0,
        "host-bound!",
        "host takes 20.0 ms",
    ),
    "item": (steps(("copy", 0.001, 4, "to_host")), 5, "backlog!", "work launched by earlier"),
    "free": (lambda gpu: gpu.spend("cudaFree", 5), 5, "backlog!", "Drop this sync"),
    "behind": (steps(("launch", 2), WAIT), 5, "backlog!", "speed up earlier"),
    "beside": (own_work_beside_earlier, 5, "device-bound", "fair measure"),
    "pageable": (
        round_trip,
        0,
        "transfer-bound!",
        "use pinned buffers",
    ),
    "pinned": (
        lambda gpu: round_trip(gpu, pinned=True),
        0,
        "transfer-bound!",
        "overlap the copies",
    ),
    "small copies": (small_copies, 0, "transfer-bound!", "Their number is the cost"),
    "copy waits": (steps(("launch", 20), ("copy", 1, 10**6, "to_host")), 0, "device-bound", "spin"),
    "on the device": (steps(("copy", 5, 10**9, "on_device"), WAIT), 0, "device-bound", "fair"),
    "copies, kernel, CPU": (
        steps(("copy", 4, 10**7, "to_device"), ("launch", 2), WAIT, ("cpu", 4)),
        0,
        "device-bound",
        "keep the data on the device",
    ),
    "overlapped": (copies_under_kernels, 0, "device-bound", "fair measure"),
    "item, then CPU": (
        steps(("copy", 0.001, 4, "to_host"), ("cpu", 8)),
        2.6,
        "backlog!",
        "work launched by earlier",
    ),
    "many waits": (
        lambda gpu: [element(gpu) for _ in range(1000)],
        0,
        "host-bound!",
        "1,000 waits for the GPU.",
    ),
    "a tiny offload": (
        steps(("cpu", 12), ("launch", 0.03), ("copy", 0.001, 8, "to_host")),
        0,
        "host-bound!",
        "host takes 12.0 ms",
    ),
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
        gpu.cpu(10 + earlier_ms)
    return ft.snapshot(wait=True)


@pytest.mark.parametrize("name", SCENES)
def test_a_scene_gets_its_verdict(seeing, name):
    inside, earlier_ms, verdict, words = SCENES[name]
    region = play(seeing, inside, earlier_ms).named("scene")
    assert region.verdict + "!" * region.diverges == verdict, region.reason
    assert words in f"{region.reason} {region.advice}".replace("step > ", "")
    assert "That rests on" not in region.reason
    assert region.diverges == (region.at_stake_ms > 0)


@pytest.mark.parametrize(
    ("kernel", "tools"),
    [
        ("_ZN2at6native12fill_kernelXIfEEvi", ["torch.compile", "torch.cuda.graph"]),
        ("cupy_X__float64_float64", ["cupy.fuse"]),
        ("loop_X_fusion_1", ["jax.jit", "jax.lax.scan"]),
        ("wrapped_X", ["jax.jit", "jax.lax.scan"]),
        ("_Z5XaxpyifPfS_", []),
    ],
)
def test_advice_on_launches_names_only_the_library_that_made_most_of_them(exact, kernel, tools):
    def inside(gpu):
        for suffix in "abcd":
            tiny_kernels(gpu, 150, kernel.replace("X", suffix))
        gpu.launch(0.2, name="cupy_the_longest_kernel")

    region = play(exact, inside).named("scene")
    assert region.verdict == "launch-bound"
    assert re.findall(r"\b(?:torch|cupy|jax)(?:\.\w+)+", region.advice) == tools


def test_the_saving_is_the_time_of_the_copies_and_the_parent_is_not_blamed_again(exact):
    (finding,) = play(exact, round_trip).findings
    assert (finding.path, finding.saving_ms) == (("step", "scene"), pytest.approx(4 * 43, 0.01))
    assert finding.advice.startswith("Keep this on the GPU")


def test_a_cpu_routine_around_an_offload_is_not_flagged(exact):
    for _ in range(3):
        with ft.timed_region("step"):
            exact.cpu(20)
            with ft.timed_region("gemm"):
                steps(("launch", 5), WAIT)(exact)
    snapshot = ft.snapshot(wait=True)
    assert [(each.kind, each.path[-1]) for each in snapshot.findings] == [("lost-overlap", "gemm")]
    assert "its children's" in snapshot.region("step").reason


def test_a_saturated_step_is_one_finding(exact):
    for _ in range(4):
        with ft.timed_region("step"):
            with ft.timed_region("earlier"):
                exact.launch(5)
            with ft.timed_region("scene"):
                exact.synchronize()
    snapshot = ft.snapshot(wait=True)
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
    text = " ".join(snapshot.render(full=True).split())
    assert "mode exact" in text and "~" not in text and "\x1b" not in text
    assert "scene 600 600 µs 0 0 0 spin" in text
    assert "GPU work outside all regions: 2.00 ms, in 1 kernel" in text
    assert re.search(r"Mode exact added an estimated [\d.]+ ms of host time .* 2,401 kernels", text)
    assert max(map(len, snapshot.render().splitlines())) <= 100
    rows = list(csv.DictReader(io.StringIO(snapshot.render("csv"))))
    assert (rows[1]["activity_launches"], rows[1]["activity_calls"]) == ("600.0", "4")
    assert snapshot.to_dict()["regions"][1]["activity"]["top_kernels"][0]["name"] == "spin"


def test_at_80_columns_the_names_keep_their_room(exact, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    ft.report(
        play(exact, lambda gpu: gpu.launch(1, name="x" * 99), 1), file=(file := io.StringIO())
    )
    assert "\n    layer   " in file.getvalue().partition("mean later call")[2]
    wrapped = (x for x in file.getvalue().splitlines() if "defined at " not in x)
    assert max(map(len, wrapped)) <= 80


def test_advice_and_the_table_leave_out_what_only_the_first_call_did(exact):
    play(exact, lambda gpu: (gpu.launch(500, name="trial"), gpu.synchronize()), calls=1)
    snapshot = play(exact, steps(("launch", 2), WAIT))
    assert snapshot.named("scene").activity.top_kernels[0].name == "trial"
    assert "start with spin" in snapshot.named("scene").advice and "trial" not in snapshot.render()


def test_a_few_untypical_calls_do_not_speak_for_those_that_it_did_not_see(traced):
    play(traced, steps(("launch", 2), WAIT), calls=200)
    ft.configure(mode="exact")
    region = play(traced, round_trip, calls=2).named("scene")
    assert (region.verdict, region.at_stake_ms, region.activity.calls) == ("undetermined", 0, 2)
    assert "Keep the mode on" in region.advice


def test_gaps_inside_a_graph_are_not_blamed_on_launching(exact):
    def replay(gpu):
        with gpu.calling("cudaGraphLaunch") as correlation:
            for start in range(gpu.now(), gpu.now() + 1_800_000, 3000):
                gpu.driver.standin_kernel(b"tiny", None, start, start + 1000, correlation)
            gpu.jump(0.01)
        gpu.spend("cudaStreamSynchronize", 1.8)

    region = play(exact, replay).named("scene")
    assert (region.verdict, region.diverges) == ("device-bound", False)
    assert (region.activity.launches, region.activity.launch_calls) == (600, 1)


def test_exact_owns_up_to_the_time_that_it_adds_to_a_graphs_launch(exact):
    def replay(gpu):
        with gpu.calling("cudaGraphLaunch") as correlation:
            gpu.jump(3)
            gpu.driver.standin_kernel(b"k", None, gpu.now(), gpu.now() + 2_000_000, correlation)
        gpu.spend("cudaStreamSynchronize", 2)

    snapshot = play(exact, replay)
    region = snapshot.named("scene")
    assert snapshot.activity.overhead_ms == pytest.approx(4 * 3, rel=0.01)
    assert region.verdict == "device-bound" and "itself adds about 2.99 ms" in region.reason


def test_its_own_overhead_does_not_make_a_region_launch_bound(exact):
    region = play(exact, lambda gpu: [gpu.launch(0.004) for _ in range(100)]).named("scene")
    assert region.verdict == "undetermined" and "mode 'events'" in region.advice


def test_a_copy_that_hides_behind_kernels_is_no_finding(exact):
    side = exact.stream()

    def upload(gpu):
        gpu.copy(4, 10**8, "to_device", pinned=True, stream=side)
        gpu.synchronize(side)

    assert "transfer-bound" not in [each.kind for each in play(exact, upload, 10).findings]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("sm90_xmma_gemm_f64f64", "sm90_xmma_gemm_f64f64"),
        ("void (anonymous namespace)::softmax_warp<float, 7>(float*, int)", "softmax_warp"),
        ("std::enable_if<!(false), void>::type internal::gemvx::kernel<int>(int)", "gemvx::kernel"),
        (
            "void cutlass::Kernel2<cutlass_80_sgemm_nn>(cutlass_80_sgemm_nn::Params)",
            "cutlass_80_sgemm_nn",
        ),
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float,"
            " at::native::binary_internal::MulFunctor<float> > >(int)",
            "MulFunctor",
        ),
        ("<", "<"),
    ],
)
def test_a_kernels_short_name(recorder, name, short):
    assert kernel_name(name) == short


def test_kernels_with_one_short_name_are_told_apart(recorder):
    long = "sm90_xmma_" + "x" * 60
    names = ["f<int, 1>(int)", "f<int, 2>(int)", "f<char, 1>(int)", "g<int>(int)", "g<int*>(int)"]
    short = kernel_names([*names, f"{long}_tile64_a", f"{long}_tile128_a", "h"])
    assert [short[x] for x in names] == ["f (int, 1)", "f (int, 2)", "f (char)", "g (#2)", "g (#1)"]
    assert short[f"{long}_tile64_a"].endswith("... (tile64)") and short["h"] == "h"


@pytest.mark.filterwarnings("ignore::fhelium_trace.BenchmarkWarning")
def test_bench_cuda_gives_kernel_time_and_names_what_that_leaves_out(traced, monkeypatch):
    card = BenchGpu(traced)
    monkeypatch.setattr("fhelium_trace.benchmarks.cuda.Gpu", lambda device: card)

    def bench(function):
        result = ft.bench_cuda(function, method="exact", cache="cold", repeat=9)
        return result["median_ms"], [each["id"] for each in result["warnings"]]

    assert bench(lambda: traced.launch(0.002, card.side)) == (0.002, [])
    assert bench(lambda: round_trip(traced)) == (0.3, ["not-kernels"])
    assert bench(lambda: None) == (0, ["not-kernels"]) and not traced.is_recording
    with pytest.raises(RuntimeError, match="lost some of its records"):
        bench(lambda: traced.driver.standin_drop(1))
