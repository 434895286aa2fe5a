"""What NVML's answers are taken to mean, on a mock of it."""

import sys
from types import SimpleNamespace

import pynvml
import pytest

from fhelium_trace.benchmarks.gpu import Gpu


def missing(handle):
    raise pynvml.NVMLError_FunctionNotFound


def throttling(monkeypatch, uuid="GPU-1", **functions):
    errors = {name: getattr(pynvml, name) for name in ("NVMLError", "NVMLError_FunctionNotFound")}
    nvml = SimpleNamespace(
        nvmlInit=tuple,
        nvmlDeviceGetHandleByUUID=str,
        nvmlDeviceGetDeviceHandleFromMigDeviceHandle=lambda handle: "GPU-1",
        nvmlDeviceGetClockInfo=lambda handle, clock: {"GPU-1": 900}[handle],
        NVML_CLOCK_SM=1,
        **errors,
        **{f"nvmlDeviceGetCurrentClocks{name}Reasons": each for name, each in functions.items()},
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    gpu = object.__new__(Gpu)
    gpu.info = SimpleNamespace(uuid=uuid)
    return gpu.throttling()


@pytest.mark.parametrize(
    "functions",
    [
        {"Event": lambda _: 4},
        {"Throttle": lambda _: 4},
        {"Event": missing, "Throttle": lambda _: 4},
    ],
)
def test_either_name_of_the_function_will_do(monkeypatch, functions):
    assert throttling(monkeypatch, **functions) == (["power cap"], 900)


def test_every_reason_is_named_but_idling_and_a_chosen_clock(monkeypatch):
    named = [throttling(monkeypatch, Event=lambda _, bit=bit: 1 << bit)[0] for bit in range(11)]
    assert list(map(len, named)) == [0, 0] + [1] * 9


def test_a_mig_instance_has_its_cards_clocks(monkeypatch):
    assert throttling(monkeypatch, "MIG-2", Event=lambda _: 0) == ([], 900)
