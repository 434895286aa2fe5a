"""Wrong options and settings fail where they are written, and right ones are taken."""

import contextlib
import enum
import inspect
import pickle
import types

import numpy as np
import pytest
import torch

import fhelium_trace as ft
from fhelium_trace.recording import session
from fhelium_trace.recording.api import options
from fhelium_trace.runtime import settings

ENTRANCES = {
    "timed": lambda **given: ft.timed("x", **given),
    "timed_region": lambda **given: ft.timed_region("x", **given),
    "start": lambda **given: ft.start("x", **given),
    "timed_iter": lambda **given: ft.timed_iter([], "x", **given),
}
SIDE = types.SimpleNamespace(cuda_stream=8192, device_index=1)


@pytest.mark.parametrize("mode", ["sampled", "off"])
@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"flop": 1}, TypeError, "Did you mean 'flops'"),
        ({"every": 0}, ValueError, "every must be at least 1"),
        ({"every": 1.0}, TypeError, "every must be an int"),
        ({"every": True}, TypeError, "every must be an int"),
        ({"warmup": -1}, ValueError, "warmup"),
        ({"sync": "yes"}, TypeError, "True or False"),
        ({"root": 1}, TypeError, "True or False"),
        ({"flops": -1}, ValueError, "flops"),
        ({"flops": float("nan")}, ValueError, "flops"),
        ({"flops": 10**400}, ValueError, "flops"),
        ({"bytes_moved": "8"}, TypeError, "bytes_moved must be a number"),
        ({"expected_interval_ms": 0}, ValueError, "above 0"),
        ({"device": "gpu"}, ValueError, "'cuda'"),
        ({"device": "cuda:x"}, ValueError, "'cuda:N'"),
        ({"device": -1}, ValueError, "device"),
        ({"device": 1.5}, TypeError, "device"),
        ({"stream": "default"}, TypeError, "stream"),
        ({"stream": torch.Stream(device="cpu")}, ValueError, "not one of device 'cpu'"),
        ({"stream": 7}, ValueError, "handle"),
        ({"stream": 0, "device": "cpu"}, ValueError, "not on device"),
        ({"stream": SIDE, "device": 0}, ValueError, "not on device"),
    ],
)
def test_wrong_options(machine, mode, given, error, message):
    ft.configure(mode=mode)
    ft.timed_region("x", every=1)  # what was accepted before must not let its equals through
    for entrance in ENTRANCES.values():
        with pytest.raises(error, match=message):
            entrance(**given)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ft.timed_region(len), TypeError, "use @timed"),
        (lambda: ft.timed_region([]), TypeError, "must be a string"),
        (lambda: ft.timed_region(" "), ValueError, "empty"),
        (lambda: ft.timed_region("x", key=len), TypeError, "only on a decorator"),
        (lambda: ft.timed(3), TypeError, "needs a function"),
        (lambda: ft.timed("a", name="b"), TypeError, "two names"),
        (lambda: ft.timed_iter(3, "x"), TypeError, "iterable"),
        (lambda: ft.record("x", host_ms=-1), ValueError, "host_ms"),
        (lambda: ft.record("x", host_ms=1, device_ms=float("inf")), ValueError, "device_ms"),
        (lambda: ft.record("x", host_ms=1e13), ValueError, "292 years"),
        (lambda: ft.configure(mode="sample"), ValueError, "Did you mean 'sampled'"),
        (lambda: ft.configure(ouput="x"), TypeError, "Did you mean 'output'"),
        (lambda: ft.configure(output=True), TypeError, "directory"),
        (lambda: ft.configure(report=False, ratio=1), ValueError, "above 1"),
        (lambda: ft.snapshot(wait="yes"), TypeError, "wait"),
        (lambda: ft.report("run.ftrace"), TypeError, "Snapshot"),
        (lambda: ft.report(file="out.txt"), TypeError, "open text file"),
        (lambda: ft.merge({}), TypeError, "Snapshot"),
    ],
)
def test_wrong_calls_change_nothing(machine, call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert ft.snapshot().regions == () and session.current.settings == settings.Settings()


@pytest.mark.parametrize(
    ("device", "ordinal"),
    [
        (None, options.CURRENT_DEVICE),
        ("cuda", options.CURRENT_DEVICE),
        (" CUDA:1 ", 1),
        (np.int64(1), 1),
        (torch.device("cuda", 1), 1),
        (types.SimpleNamespace(id=1), 1),
        (torch.device("cpu"), options.HOST_ONLY),
        ("mps", options.HOST_ONLY),
    ],
)
def test_ways_to_name_a_device(device, ordinal):
    assert options.make_spec("x", {"device": device}).device == ordinal


def test_equal_keys_that_print_differently_and_mutable_keys_stay_apart(machine):
    shape = [1]
    for key in (1, 1.0, True, 1, 0.0, -0.0, shape, shape):
        with ft.timed_region("x", key=key):
            pass
        if key is shape:
            shape.append(2)
    keys = {region.key: region.calls for region in ft.snapshot().regions}
    assert keys == {"1": 2, **dict.fromkeys(["1.0", "True", "0.0", "-0.0", "[1]", "[1, 2]"], 1)}


def test_timed_region_behaves_like_a_function_and_a_region_like_a_context_manager(machine):
    class Phase(str, enum.Enum):
        SOLVE = "solve"

    assert list(inspect.signature(ft.timed_region).parameters) == ["name", "options"]
    assert pickle.loads(pickle.dumps(ft.timed_region)) is ft.timed_region
    with contextlib.ExitStack() as stack:
        stack.enter_context(ft.timed_region(name=Phase.SOLVE, flops=np.float32(2)))
    assert ft.snapshot().region("solve").calls == 1


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("mode", " Events\r\n", "events"),
        ("mode", "", "auto"),
        ("report", " OFF ", False),
        ("report", "1", True),
        ("output", "False", False),
        ("output", " /Data/Runs ", "/Data/Runs"),
        ("ratio", " 3 ", 3),
        ("gap_ms", "1E-1", 0.1),
    ],
)
def test_variables(monkeypatch, name, text, value):
    monkeypatch.setenv(f"FHELIUM_TRACE_{name.upper()}", text)
    assert getattr(settings.from_environment(), name) == value


@pytest.mark.parametrize(
    ("name", "text"), [("MODE", "fast"), ("REPORT", "maybe"), ("RATIO", "2,5"), ("GAP_MS", "nan")]
)
def test_a_wrong_variable_warns_once_and_leaves_the_default(monkeypatch, name, text):
    monkeypatch.setenv(f"FHELIUM_TRACE_{name}", text)
    with pytest.warns(RuntimeWarning, match=f"FHELIUM_TRACE_{name}") as warnings:
        assert settings.from_environment() == settings.from_environment() == settings.Settings()
    assert len(warnings) == 1


def test_configure_wins_over_a_variable_and_changes_only_what_is_passed(fresh, monkeypatch):
    monkeypatch.setenv("FHELIUM_TRACE_MODE", "off")
    monkeypatch.setenv("FHELIUM_TRACE_RATIO", "3")
    fresh()
    ft.record("unseen", host_ms=1)
    ft.configure(mode="events")
    ft.record("seen", host_ms=1)
    data = ft.snapshot().to_dict()
    assert [region["path"] for region in data["regions"]] == [["seen"]]
    assert (data["processes"][0]["mode"], data["processes"][0]["ratio"]) == ("events", 3)
