"""Which regions get every="auto" by default, and that a run reads the same with such a sample."""

import random
import sys
import types

import pytest

import fhelium_trace as ft
from fhelium_trace.data.layout import Series

# The fallback recorder times only what is named in full.
pytestmark = pytest.mark.parametrize("recorder", ["native"])

CALLS, SAMPLE = 30, 10  # with next to no budget, only the first calls are device-timed
SOURCE = """
def first(): gpu.launch(0.1)
def second(): gpu.launch(0.1)
class Solver:
    def step(self): gpu.launch(0.1)
def call(work): work()
"""


@pytest.fixture
def legacy(machine, monkeypatch):
    module = types.ModuleType("legacy")
    module.gpu = machine
    exec(SOURCE, vars(module))
    monkeypatch.setitem(sys.modules, "legacy", module)
    return module


def device_timed(step):
    ft.configure(budget=1e-9)
    for _ in range(CALLS):
        step()
    regions = ft.snapshot(wait=True).regions
    assert {region.calls for region in regions} == {CALLS}
    return {region.path[-1]: region.device.count for region in regions}


@pytest.mark.parametrize(
    ("targets", "options", "expected"),
    [
        ("first Solver.step", {}, {"first": CALLS, "Solver.step": CALLS}),
        ("Solver", {}, {"Solver.step": SAMPLE}),
        ("Solver.*", {}, {"Solver.step": SAMPLE}),
        ("*", {}, {"first": SAMPLE, "second": SAMPLE, "Solver.step": SAMPLE}),
        ("*", {"every": 1}, {"first": CALLS, "second": CALLS, "Solver.step": CALLS}),
        ("first", {"every": "auto"}, {"first": SAMPLE}),
        ("first *", {}, {"first": CALLS, "second": SAMPLE, "Solver.step": SAMPLE}),
        ("* first", {}, {"first": CALLS, "second": SAMPLE, "Solver.step": SAMPLE}),
        ("Solver Solver.step", {"key": "k"}, {"Solver.step": CALLS}),
    ],
)
def test_only_what_is_named_in_full_has_all_its_calls_timed(
    gpu, legacy, targets, options, expected
):
    with ft.instrument(*(f"legacy:{each}" for each in targets.split()), **options):
        found = device_timed(lambda: (legacy.first(), legacy.second(), legacy.Solver().step()))
    assert found == expected


@pytest.mark.parametrize(("options", "expected"), [({}, SAMPLE), ({"every": 1}, CALLS)])
def test_a_models_layers_are_sampled_and_a_model_that_is_named_is_not(
    gpu, legacy, options, expected
):
    import torch

    model = legacy.model = torch.nn.Sequential(torch.nn.ReLU())
    with ft.instrument(model, "legacy:model", **options):
        assert device_timed(lambda: model(torch.ones(1))) == {"model": CALLS, "0": expected}


def test_without_a_gpu_no_call_is_sampled_out(machine, legacy):
    ft.configure(budget=1e-9)
    with ft.instrument("legacy:*"):
        for _ in range(CALLS):
            legacy.call(lambda: machine.cpu(1))
    region = (snapshot := ft.snapshot()).region("call")
    assert (region.verdict, region.untimed) == ("host-only", {"no_device": CALLS})
    assert "a sample" not in snapshot.render()


def test_the_report_has_one_sentence_on_all_samples(gpu, legacy):
    with ft.instrument("legacy:*"):
        device_timed(lambda: (legacy.first(), legacy.second()))
    text = " ".join(ft.snapshot().render(full=True).split())
    assert "No device time" not in text
    assert text.count("Device spans are a sample of the calls in 2 regions.") == 1


def waits(gpu, ms, call):
    gpu.launch(ms)
    gpu.synchronize()


def returns(gpu, ms, call):
    gpu.launch(ms)


def starts_cold(gpu, ms, call):
    gpu.cpu(0 if call else 50)
    waits(gpu, ms * (3 if call < SAMPLE else 1), call)


def stalls(gpu, ms, call):
    with gpu.asleep():
        gpu.cpu(10 if call % 100 == 99 else 0)
    waits(gpu, ms, call)


def recurses(gpu, ms, call, depth=2):
    gpu.launch(ms)
    if depth:
        sys.modules["legacy"].call(lambda: recurses(gpu, ms, call, depth - 1))


SCENES = [waits, returns, starts_cold, stalls, recurses]


def play(gpu, legacy, scene, ms=0.2, seed=0, **options):
    draw = random.Random(seed).uniform
    ft.configure(budget=0.002)
    ft.reset()
    with ft.instrument("legacy:*", **options):
        for call in range(600):
            legacy.call(lambda call=call: scene(gpu, ms * draw(0.9, 1.1), call))
            gpu.synchronize()
    return ft.snapshot(wait=True)


def device_total_ms(snapshot):
    group = snapshot._analysis.group(snapshot.regions)
    return group.total_ns(Series.DEVICE) / 1e6


@pytest.mark.parametrize("scene", SCENES)
def test_a_sample_gives_the_same_report_where_all_work_is_seen(seeing, legacy, scene):
    whole, sample = play(seeing, legacy, scene, every=1), play(seeing, legacy, scene)
    (expected,), (region,) = whole.regions, sample.regions
    assert region.device.count < region.calls / 3 and region.activity.calls == region.calls
    assert (region.verdict, region.diverges) == (expected.verdict, expected.diverges)
    assert "estimated" not in region.notes
    for figure in ("run_share", "busy_share", "at_stake_ms"):
        assert getattr(region, figure) == pytest.approx(getattr(expected, figure), 0.05, 0.01)
    assert device_total_ms(sample) == pytest.approx(device_total_ms(whole), rel=0.05)
    assert [x.kind for x in sample.findings] == [x.kind for x in whole.findings]


@pytest.mark.parametrize("scene", SCENES)
def test_a_baseline_with_every_call_timed_holds_against_samples(gpu, legacy, scene):
    ft.configure(mode="events")
    base = [play(gpu, legacy, scene, seed=seed, every=1) for seed in range(3)]
    same, slower = ([play(gpu, legacy, scene, ms, seed) for seed in range(3)] for ms in (0.2, 0.3))
    result = ft.compare(base, same, fail_above=0.05)
    (region,) = result.regions
    assert all(run.regions[0].device.count < region.new_calls / 3 for run in same)
    assert region.new_total_ms == pytest.approx(region.base_total_ms, rel=0.05)
    assert region.device.ratio == pytest.approx(1, abs=0.05) and not result.failed
    assert ft.compare(base, slower, fail_above=0.05).regions[0].device.fails
