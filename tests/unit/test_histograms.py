"""Distributions against exact arithmetic and against the reference HdrHistogram."""

import math
from fractions import Fraction

import pytest
from hdrh.histogram import HdrHistogram
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fhelium_trace as ft
from fhelium_trace.data import buckets

SHARES = {"p50_ms": "0.5", "p90_ms": "0.9", "p99_ms": "0.99", "p999_ms": "0.999"}
durations = st.integers(0, 44).flatmap(lambda bits: st.integers(0, 2**bits))
resetting = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture],
    deadline=None,
    max_examples=40,
    derandomize=True,
)


def assert_describes(distribution, values):
    values = sorted(values)
    assert (distribution.count, distribution.total_ms) == (len(values), sum(values) / 10**6)
    assert (distribution.min_ms, distribution.max_ms) == (values[0] / 1e6, values[-1] / 1e6)
    for name, share in SHARES.items():
        exact = values[math.ceil(Fraction(share) * len(values)) - 1] / 1e6
        assert exact <= getattr(distribution, name) <= min(exact * 1.001, distribution.max_ms)


def recorded(values):
    ft.reset()
    for value in values:
        ft.record("x", host_ms=value / 1e6)
    return ft.snapshot()


@resetting
@given(st.lists(durations, min_size=1, max_size=200), st.lists(durations, min_size=1))
def test_figures_are_exact_and_survive_merging_and_saving(machine, tmp_path, some, others):
    first, second = recorded(some), recorded(others)
    assert_describes(first.region("x").host, some)
    merged = ft.merge(first, second)
    assert_describes(merged.region("x").host, some + others)
    merged.save(tmp_path / "merged")
    assert ft.load(tmp_path / "merged").to_dict() == merged.to_dict()
    assert ft.merge(second, first).to_dict() == merged.to_dict()


@given(durations)
def test_buckets_are_hdrhistograms(value):
    bucket = buckets.bucket_of(value)
    assert REFERENCE.get_value_from_index(bucket) == buckets.bucket_range(bucket)[0]
    assert buckets.bucket_range(bucket) == (
        REFERENCE.get_lowest_equivalent_value(value),
        REFERENCE.get_highest_equivalent_value(value),
    )


REFERENCE = HdrHistogram(1, 2**45, 3)


def test_a_value_far_above_any_range_is_counted_with_its_exact_max(machine):
    two_centuries = 6_300_000_000_000 * 10**6
    values = [1000, *[two_centuries] * 4]
    assert_describes(recorded(values).region("x").host, values)


@pytest.mark.slow
def test_a_count_beyond_sixteen_bits(machine):
    values = [5000] * 70_000 + [9000] * 71
    assert_describes(recorded(values).region("x").host, values)


def test_host_corrected_adds_the_calls_that_a_stall_held_up(gpu):
    region = ft.timed_region("tick", expected_interval_ms=0.01, device="cpu")
    for duration in (0.005, 0.01, 0.025, 300):
        with region:
            gpu.jump(duration)
    stats = ft.snapshot().region("tick")
    raw = [5000, 10_000, 25_000, 300_000_000]
    assert_describes(stats.host, raw)
    missed = [value for each in raw for value in range(each - 10_000, 9_999, -10_000)]
    assert_describes(stats.host_corrected, raw + missed)


def test_correcting_an_hours_stall_takes_no_loop_over_its_calls(machine):
    with ft.timed_region("tick", expected_interval_ms=0.001, device="cpu"):
        machine.jump(3.6e6)
    corrected = ft.snapshot().region("tick").host_corrected
    assert (corrected.count, corrected.p50_ms) == (3.6e9, pytest.approx(1.8e6, rel=0.001))
