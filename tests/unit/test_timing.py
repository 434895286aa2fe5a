"""`benchmarks.timing`, on a scripted clock."""

import dataclasses
import itertools
import random
import statistics
import time
from collections import Counter

import pytest
import torch

from fhelium_trace.analysis.intervals import median_interval
from fhelium_trace.benchmarks import timing


class Clock:
    def __init__(self):
        self.now, self.log = 0.0, []

    def taking(self, name, durations_ms):
        durations_ms = iter(durations_ms)

        def function():
            self.log.append(name)
            self.now += next(durations_ms) / 1e3

        return function


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return clock


@pytest.fixture
def cuda(clock, monkeypatch):
    """Two GPUs, of which the second is current."""
    replacements = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "current_device": lambda: 1,
        "synchronize": lambda device: clock.log.append(device.index),
    }
    for name, function in replacements.items():
        monkeypatch.setattr(torch.cuda, name, function)


def test_measure(clock):
    result = timing.measure(
        clock.taking("f", [99, 4, 1, 1]), warmup=1, runs=3, include_samples=True
    )
    assert result.pop("samples_ms") == pytest.approx([4, 1, 1])
    expected = {"mean_ms": 2, "median_ms": 1, "min_ms": 1, "max_ms": 4, "std_ms": 2**0.5}
    assert result == pytest.approx(expected)
    assert timing.measure(print, warmup=0, runs=1).keys() == expected.keys()


def test_synchronize_and_measure_wait_for_the_right_device(clock, cuda):
    for device in (None, "cuda", 0, "cuda:0", torch.device("cuda", 1), "cpu", torch.device("cpu")):
        timing.synchronize(device)
    timing.measure(clock.taking("f", [1]), warmup=0, runs=1, device=0)
    assert clock.log == [1, 1, 0, 0, 1, 0, "f", 0]
    with pytest.raises(ValueError, match="no cuda:2"):
        timing.synchronize(2)


def test_without_cuda_nothing_is_waited_for_and_memory_is_zero(clock):
    for device in (None, 0, "cuda:3"):
        assert timing.synchronize(device) is None
    baseline = timing.reset_peak_memory()
    assert baseline == timing.CudaMemoryBaseline(None, 0, 0)
    assert list(timing.read_peak_memory(baseline).values()) == [0] * 6
    with pytest.raises(dataclasses.FrozenInstanceError):
        baseline.device = 0


def test_peak_deltas_are_never_negative(cuda, monkeypatch):
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda device: 150)
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda device: 180)
    assert timing.read_peak_memory(timing.CudaMemoryBaseline(torch.device("cuda:0"), 100, 200)) == {
        "baseline_allocated_bytes": 100,
        "baseline_reserved_bytes": 200,
        "peak_allocated_bytes": 150,
        "peak_reserved_bytes": 180,
        "peak_allocated_delta_bytes": 50,
        "peak_reserved_delta_bytes": 0,
    }


def test_paired_order_and_keys(clock):
    first, second = clock.taking("A", [9, 9, 9, 1, 2, 3, 4, 5, 6]), clock.taking("B", [2] * 9)
    result = timing.measure_paired(
        first, second, warmup=3, runs=3, repetitions=2, include_samples=True
    )
    assert "".join(clock.log) == "ABBAAB" + "ABBAAB" + "BAABBA"
    assert result["first"]["samples_ms"] == pytest.approx([1, 2, 3, 4, 5, 6])
    ratios = [0.5, 1, 1.5, 2, 2.5, 3]
    assert result["paired_ratio"].pop("samples") == pytest.approx(ratios)
    assert result["paired_ratio"] == pytest.approx(
        {"mean": 1.75, "median": 1.75, "min": 0.5, "max": 3, "std": statistics.pstdev(ratios)}
    )
    assert [
        (each["repetition"], each["starting_order"], each["first"]["median_ms"])
        for each in result["repetitions"]
    ] == [(0, "first_then_second", pytest.approx(2)), (1, "second_then_first", pytest.approx(5))]


@pytest.mark.parametrize(
    ("first_ms", "options", "verdict"),
    [
        ([0.9], {}, "faster"),
        ([1.05], {}, "slower"),
        ([1.05] * 19 + [50], {}, "slower"),
        ([1.005], {}, "equivalent"),
        ([1.05], {"margin": 0.1}, "equivalent"),
        ([0.8, 0.8, 1.3, 1.3], {}, "undecided"),
        ([2], {"runs": 5}, "undecided"),
        ([2], {"runs": 6}, "slower"),
    ],
)
def test_paired_verdicts(clock, first_ms, options, verdict):
    sides = clock.taking("A", itertools.cycle(first_ms)), clock.taking("B", itertools.repeat(1))
    assert (
        timing.measure_paired(*sides, **{"warmup": 0, "runs": 20, **options})["verdict"] == verdict
    )


def test_whichever_goes_first_being_slower_is_no_difference(clock):
    function = clock.taking("f", itertools.cycle([1.3, 1]))
    assert timing.measure_paired(function, function, warmup=0, runs=20)["verdict"] == "equivalent"


def test_a_function_against_itself_under_heavy_noise_is_rarely_called_different(clock):
    draw = random.Random(0).lognormvariate
    function = clock.taking("f", (draw(0, 0.5) for _ in itertools.count()))
    found = Counter(
        timing.measure_paired(function, function, warmup=0, runs=30, margin=0)["verdict"]
        for _ in range(400)
    )
    assert found["faster"] + found["slower"] <= 20


@pytest.mark.parametrize(
    ("count", "expected"), [(5, None), (6, (1, 6)), (10, (2, 9)), (20, (6, 15))]
)
def test_the_interval_has_the_sign_tests_ranks(count, expected):
    assert median_interval(range(1, count + 1)) == expected


@pytest.mark.parametrize("wrong", [{"runs": 0}, {"warmup": -1}, {"repetitions": 0}, {"margin": -1}])
def test_wrong_counts(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        timing.measure_paired(print, print, **{"warmup": 0, "runs": 1, **wrong})
    if wrong.keys() <= {"runs", "warmup"}:
        with pytest.raises(ValueError, match=next(iter(wrong))):
            timing.measure(print, **{"warmup": 0, "runs": 1, **wrong})
