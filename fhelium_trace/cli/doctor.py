"""`fhelium-trace doctor`: what can be measured on this machine, and at what cost."""

import argparse
import ctypes
import os
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from .._api import configure, reset
from .._saving import collect
from ..analysis.units import duration
from ..recording import backend, session
from ..recording.api.regions import timed_region
from ..recording.modes import Unavailable
from ..reports.header import provenance
from ..runtime import driver

_CALLS = 20_000


def add_to(commands: Any) -> None:
    text = "show what can be measured here, and what a region costs"
    commands.add_parser("doctor", help=text, description=text).set_defaults(run=run)


def _start_gpu() -> tuple[str, str] | None:
    """None if regions can be device-timed; else the problem and its remedy."""
    if driver.api_version() is None:
        return (
            f"No NVIDIA driver ({driver.LIBRARY})",
            "Install it; in a container, pass the GPUs in.",
        )
    if not driver.device_count(initialise=True):
        hidden = "CUDA_VISIBLE_DEVICES" in os.environ
        return "No GPU is visible", "Check CUDA_VISIBLE_DEVICES." if hidden else "Check nvidia-smi."
    try:
        if backend.core.NAME == "native":
            context = ctypes.c_void_p()
            driver.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
            driver.call("cuCtxPushCurrent_v2", context)
        else:
            import torch

            torch.zeros(1, device="cuda")
    except (RuntimeError, ImportError, AssertionError) as error:
        return f"GPU 0 cannot be used ({error})", "Free it, or install a torch built for CUDA."
    return None


def _cost_ns(mode: str, device: str | None) -> float:
    reset()
    configure(mode=mode)
    with timed_region("doctor", device=device):
        pass
    start = time.perf_counter_ns()
    for _ in range(_CALLS):
        with timed_region("doctor", device=device):
            pass
    session.current.wait(None)
    return (time.perf_counter_ns() - start) / _CALLS


def _problems() -> Iterator[tuple[str, str]]:
    if backend.core.NAME != "native":
        yield (
            f"The Python recorder is in use, as {backend.fallback_reason or 'it was asked for'}",
            "Unset FHELIUM_TRACE_RECORDER, or reinstall with a C compiler and Python's headers.",
        )
    if os.environ.get("CUDA_DEVICE_MAX_CONNECTIONS", "").strip() == "1":
        yield "With CUDA_DEVICE_MAX_CONNECTIONS=1, timing can serialise streams", "Unset it."
    if output := session.current.settings.directory():
        existing = output
        while not os.path.exists(existing):
            existing = os.path.dirname(existing)
        try:
            tempfile.TemporaryFile(dir=existing).close()
        except OSError as error:
            yield f"{output} cannot be written ({error.strerror})", "Set FHELIUM_TRACE_OUTPUT."


def run(arguments: argparse.Namespace) -> int:
    gpu_problem = _start_gpu()
    problems = [*filter(None, [gpu_problem]), *_problems()]
    configure(output=False, report=False)
    costs = {"off": _cost_ns("off", None), "host only": _cost_ns("events", "cpu")}
    modes = ["events", "sampled"] if backend.core.NAME == "native" else ["events"]
    if gpu_problem is None:
        costs.update((mode, _cost_ns(mode, None)) for mode in modes)
        if backend.core.NAME == "native":
            cost_ns = _cost_ns("auto", None)
            if (reason := session.current.modes.outcome("auto")[1]) is None:
                costs["auto"] = cost_ns
                modes.append("auto")
            else:
                problems.append((f"Mode auto cannot run, because {reason}", "It acts as sampled."))
            configure(mode="sampled")
        try:
            with session.current.modes.borrowed():
                modes.append("exact")
        except Unavailable as reason:
            problems.append((f"Mode exact cannot run, because {reason}", "The other modes can."))
    print(*provenance(collect())[2:], sep="\n")
    reset()
    print(f"\nRecorder: {backend.core.NAME}")
    print(
        f"Modes: off, {', '.join(modes)}{'; without a GPU, host time only' if gpu_problem else ''}"
    )
    print(
        "A region costs:",
        ", ".join(f"{duration(ns)} {name}" for name, ns in costs.items()).replace("µ", "u"),
    )
    for problem, remedy in problems:
        print(f"- {problem}. {remedy}")
    return 0
