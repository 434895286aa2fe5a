"""The timelines, on scenes whose times are known. The clock is virtual, so nothing is sampled."""

import json
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import fhelium_trace as ft
from fhelium_trace.analysis.steps.choice import Pass
from fhelium_trace.analysis.steps.timelines import Timelines
from fhelium_trace.data import layout
from fhelium_trace.data.clips import SPAN, SpanLabel
from fhelium_trace.data.live import read_store
from fhelium_trace.recording import session
from fhelium_trace.runtime.sources import Source

approx = pytest.approx
pytestmark = pytest.mark.parametrize("recorder", ["native"])
DATA = np.zeros(125_000)  # its copy takes 1 ms


def line():
    return sys._getframe(1).f_lineno


def settled(gpu):
    gpu.synchronize()
    return ft.snapshot(wait=True)


def timelines_of(snapshot):
    """By the region's last name, or None: each step with its picture."""
    found = Timelines(snapshot._run, snapshot._analysis)
    return {
        each.region and each.region.path[-1]: [
            (x, found.picture(x.of, x.of.work_end_ns())) for x in each.steps
        ]
        for each in found.all
    }


def in_ms(step, bars):
    """Starts and ends, from the step's start."""
    return [round((ns - step.of.start_ns) / 1e6, 1) for bar in bars for ns in bar[:2]]


def train(gpu, steps, slow=(), slow_on_gpu=()):
    """2 ms of loading, a copy of 1 ms, kernels of 3 and 1 ms, and a wait for them."""
    for number in range(steps):
        with ft.timed_region("step"):
            with ft.timed_region("load"):
                gpu.cpu(dict(slow).get(number, 2))
                lines = [gpu.upload(DATA) or line()]
            with ft.timed_region("forward"):
                lines += [gpu.launch(9 if number in slow_on_gpu else 3, name="gemm") or line()]
                gpu.launch(1, name="relu")
            lines += [gpu.synchronize() or line()]
    return lines


def test_a_typical_step_has_the_scenes_times_and_lines(arrays, request):
    upload, launch, wait = train(arrays, 60)
    ((step, picture),) = timelines_of(settled(arrays))["step"]
    assert step.kind == "typical" and step.of.host_ns == approx(7.03e6, rel=0.01)
    assert [x.region.path[-1].name for x in picture.calls] == ["step", "load", "forward"]
    assert in_ms(step, picture.calls[1:]) == [0, 3, 3, 3]
    kernels, copies = picture.gpu
    assert (kernels.name, copies.name) == ("GPU 0 kernels", "GPU 0 copies")
    assert [x.name for x in kernels.bars] == ["gemm", "relu"]
    assert in_ms(step, kernels.bars) == [3, 6, 6, 7] and in_ms(step, copies.bars) == [2, 3]
    assert kernels.bars[0].label.source.line == launch
    assert (copies.bars[0].name, copies.bars[0].copied_bytes) == (
        "upload from pageable memory",
        1_000_000,
    )
    host = [x for x in picture.host if x.end_ns - x.start_ns > 1e5]
    assert [(x.label.cause, x.label.source.line) for x in host] == [
        ("copy", upload),
        ("gpu-wait", wait),
    ]
    assert in_ms(step, host) == [2, 3, 3, 7]
    gap = picture.gaps[0]
    assert in_ms(step, [gap]) == [0, 2] and gap.next_work == copies.bars[0]
    assert picture.idle_ns == approx(2.03e6, rel=0.02) and not picture.unknown
    assert step.of.clip.is_estimate == (request.node.callspec.params["seeing"] == "auto")


def test_the_slowest_steps_are_kept_however_long_ago(arrays):
    train(arrays, 400, slow={7: 30, 20: 10, 33: 50})
    for _ in range(8):  # enough to overwrite all the latest spans
        settled(arrays)
        for _ in range(5000):
            arrays.launch(0.001, name="tiny"), arrays.synchronize()
    steps = timelines_of(settled(arrays))["step"]
    assert [(x.kind, x.of.number) for x, _ in steps[1:3]] == [("slow", 33), ("slow", 7)]
    assert in_ms(steps[1][0], steps[1][1].gaps[:1]) == [0, 50]
    assert steps[0][0].kind == "typical"


def test_a_call_that_is_slow_only_on_the_gpu_is_shown_until_its_work_ends(arrays):
    train(arrays, 100, slow_on_gpu={41})
    (typical, picture), (slow, _) = timelines_of(settled(arrays))["forward"]
    assert typical.of.host_ns < 1e5 and in_ms(typical, picture.gpu[0].bars) == [0, 3, 3, 4]
    assert (slow.kind, slow.of.number) == ("slow on the GPU", 41)
    assert slow.slow_ns == approx(10e6, rel=0.01) == slow.of.work_end_ns() - slow.of.start_ns


def test_work_of_earlier_steps_is_not_the_steps_own(arrays):
    for _ in range(30):
        arrays.launch(5, name="earlier")
        with ft.timed_region("step"):
            arrays.launch(1, name="own")
        arrays.synchronize()
    (_, picture), *_ = timelines_of(settled(arrays))["step"]
    assert [(x.name, x.is_own) for x in picture.gpu[0].bars] == [("earlier", False), ("own", True)]
    assert picture.idle_ns < 1e4


def test_the_part_of_a_copy_behind_a_kernel_is_a_wait(arrays):
    for _ in range(30):
        with ft.timed_region("step"):
            arrays.launch(3)
            arrays.download(DATA)
    (step, picture), *_ = timelines_of(settled(arrays))["step"]
    host = [x for x in picture.host if x.end_ns - x.start_ns > 5e5]
    assert [x.label.cause for x in host] == ["gpu-wait", "copy"]
    assert in_ms(step, host) == [0, 3, 3, 4]


def test_a_gap_with_no_sample_borrows_the_line_of_the_same_gap_in_other_steps(arrays):
    train(arrays, 60)
    run = (snapshot := settled(arrays))._run
    clip = max(run.clips, key=lambda each: len(each.spans))
    *_, (copy_ns,) = clip.spans[clip.spans["kind"] == layout.SpanKind.COPY][["start_ns"]].tolist()
    sample = np.zeros(1, SPAN)
    sample[["kind", "place", "count"]] = layout.SpanKind.SAMPLE, len(clip.labels), 1
    sample[["start_ns", "moment_ns", "end_ns"]] = tuple(copy_ns + x * 10**6 for x in (-2, -1, 1))
    label = SpanLabel(Source("train.py", 7), "cpu")
    sampled = replace(clip, spans=np.append(clip.spans, sample), labels=[*clip.labels, label])
    whole = Pass(sampled, clip.from_ns, clip.until_ns)
    picture = Timelines(replace(run, clips=[sampled]), snapshot._analysis).picture(
        whole, clip.until_ns
    )
    told = [x.meanwhile for x in picture.gaps if x.next_work and x.end_ns - x.start_ns > 1.9e6][1:]
    assert len(told) > 5 and {each[0][0] for each in told} == {label}
    assert Counter(each[0][1] for each in told) == {"sampled": 1, "borrowed": len(told) - 1}
    assert [each[0][2] for each in told] == approx([2e6] * len(told), rel=0.02)


def test_a_flat_loop_is_cut_into_its_passes(arrays):
    """Neither its inner loop nor a line in every tenth pass is taken for the loop."""
    with ft.timed_region("main"):
        for number in range(500):
            arrays.cpu(40 if number == 350 else 2)
            arrays.upload(DATA)
            for _ in range(6):
                arrays.launch(0.5, name="layer")
            if number % 10 == 0:
                arrays.download(DATA[:1])
            arrays.synchronize()
    (typical, picture), (slow, slow_picture), *_ = timelines_of(settled(arrays))[None]
    assert typical.kind == "typical" and typical.of.host_ns == approx(6.03e6, rel=0.01)
    assert len(picture.gpu[0].bars) == 6
    assert in_ms(typical, picture.gaps[:1]) == [0, 2]
    assert slow.kind == "slow" and in_ms(slow, slow_picture.gaps[:1]) == [0, 40]


def test_a_loop_whose_body_is_a_region_is_shown_once(arrays):
    train(arrays, 100)
    assert list(timelines_of(settled(arrays))) == ["step", "forward", "load"]


@pytest.mark.parametrize("reads_every", [1, 10])
def test_a_pass_ends_with_the_loops_last_line_though_it_seldom_waits(arrays, reads_every):
    with ft.timed_region("main"):
        for number in range(400):
            arrays.cpu(2)
            arrays.launch(5)
            if number % reads_every == 0:
                arrays.item()
    (step, picture), *_ = timelines_of(settled(arrays))[None]
    assert step.of.host_ns == approx(7.03e6 if reads_every == 1 else 2.01e6, rel=0.01)
    assert reads_every > 1 or in_ms(step, picture.gaps[:1]) == [0, 2]


def test_a_generators_call_is_judged_by_the_time_that_it_ran(arrays):
    @ft.timed
    def batches(ms):
        for _ in range(5):
            yield arrays.cpu(ms)

    for number in range(20):
        for _ in batches(4 if number == 7 else 2):
            arrays.cpu(30 if number == 12 else 10)
    (steps,) = (own for name, own in timelines_of(settled(arrays)).items() if name)
    assert [(x.kind, round(x.of.host_ns / 1e6)) for x, _ in steps] == [
        ("typical", 10),
        ("slow", 20),
    ]


def test_steps_are_chosen_anew_when_sampling_starts_again(arrays):
    """As it does with each cell of a notebook."""
    train(arrays, 100, slow={10: 90, 20: 80})
    earlier = settled(arrays)
    session.current.pause(), arrays.cpu(1000), session.current.resume()
    train(arrays, 4, slow={1: 20})
    arrays.cpu(5)
    clips = settled(arrays).since(earlier)._run.clips
    own = [x for x in clips if x.region and x.region.path[-1].name == "step"]
    assert {round(x.length_ns / 1e6) for x in own if x.is_slow} >= {25}
    assert not all(x.is_slow for x in own)


def test_too_many_kernels_are_joined_and_keep_their_time(arrays):
    side = arrays.stream()
    for _ in range(4):
        with ft.timed_region("step"):
            arrays.launch(0.003, side)
            for _ in range(6000):
                arrays.launch(0.005)
            arrays.cpu(10)
    (step, picture), *_ = timelines_of(settled(arrays))["step"]
    lane, _ = picture.gpu
    assert len(lane.bars) <= layout.REGION_CLIP_SPANS and sum(x.pieces for x in lane.bars) == 6000
    busy_ms = ft.snapshot().region("step").activity.kernel_ms
    assert picture.idle_ns / 1e6 == approx(step.of.host_ns / 1e6 - busy_ms, rel=0.02)
    drawn_ns = sum(x.filled * (x.end_ns - x.start_ns) for x in picture.gaps)
    assert drawn_ns == approx(picture.idle_ns, rel=0.02) and len(picture.gaps) < 1000


def test_time_in_which_the_gpu_was_not_heard_is_not_idle(auto):
    for _ in range(30):
        with ft.timed_region("step"):
            auto.launch(1)
            auto.spend("cuOfSomeLaterVersion", 0.01)
            auto.cpu(5)
    (_, picture), *_ = timelines_of(settled(auto))["step"]
    assert picture.unknown and not picture.gaps and picture.idle_ns == 0


def test_the_clips_have_a_cap(arrays):
    for round_ in range(1, 6):
        for name in range(40):
            with ft.timed_region(f"part {name}"):
                arrays.cpu(round_ * 1.2**name)
    snapshot = settled(arrays)
    kept = {x.region.path[-1].name for x in snapshot._run.clips if x.region}
    assert len(kept) <= layout.CLIPPED_REGIONS and {"part 39", "part 38", "part 37"} <= kept


def test_steps_survive_saving_merging_and_since(arrays, tmp_path):
    def summary(snapshot):
        return [(x.kind, x.of[1:], picture) for x, picture in timelines_of(snapshot)["step"]]

    train(arrays, 40, slow={9: 30})
    earlier = settled(arrays)
    earlier.save(tmp_path / "run.ftrace")
    assert summary(ft.load(tmp_path / "run.ftrace")) == summary(earlier)
    arrays.cpu(5)
    train(arrays, 200, slow={9: 20})
    later = settled(arrays)
    assert [x[1][2] for x in summary(later)[1:]] == [9, 49]
    assert [x[1][2] for x in summary(later.since(earlier))[1:]] == [49]
    ft.reset()
    train(arrays, 40, slow={5: 60})
    assert [x[1][2] for x in summary(ft.merge(later, settled(arrays)))[1:]] == [5, 9, 49]


def test_a_clip_that_was_being_replaced_is_left_out(arrays):
    train(arrays, 40)
    whole = len(settled(arrays)._run.clips)
    cells = np.frombuffer(bytearray(session.current._recording.store.read()), np.uint8)
    cells = cells.reshape(-1, layout.CELL_BYTES)
    cells[np.flatnonzero(cells[:, 7] == layout.Kind.SPANS)[0], 9] += 1  # its serial
    assert len(read_store(cells.tobytes()).clips) == whole - 1 > 0


def test_the_perfetto_trace_has_the_lanes_and_no_work_twice(arrays):
    upload, _, _ = train(arrays, 60)
    events = json.loads(settled(arrays).render("perfetto"))["traceEvents"]
    names = {x["tid"]: x["args"]["name"] for x in events if x["name"] == "thread_name"}
    lanes = {}
    for each in (x for x in events if x.get("cat") == "step"):
        lanes.setdefault(names[each["tid"]].rpartition(", ")[2], []).append(each)
    gpu_lanes = ["steps: GPU 0 copies", "steps: GPU 0 kernels", "steps: GPU idle"]
    assert sorted(lanes) == ["host", "regions", *gpu_lanes]
    gemms = [x for x in lanes["steps: GPU 0 kernels"] if x["name"] == "gemm"]
    assert np.median([x["dur"] for x in gemms]) == approx(3000, rel=0.01)
    assert sum(x["dur"] for x in gemms) <= 60 * 3010
    copy = next(x for x in lanes["host"] if x["name"].startswith("copy at"))
    assert copy["args"]["line"].endswith(f"test_steps.py:{upload}")
    (same,) = (
        x
        for x in events
        if x.get("cat") in ("latest", "slowest")
        and x["name"] == "load"
        and x["ts"] < copy["ts"] < x["ts"] + x["dur"]
        and "host" in names[x["tid"]]
    )
    assert same["ts"] + same["dur"] == approx(copy["ts"] + copy["dur"], abs=20)
