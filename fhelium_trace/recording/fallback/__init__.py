"""The fallback recorder, in Python. `_native.pyi` documents what it shares with the native one."""

import ctypes
import os
import threading

from ...runtime import clocks
from . import budget, calls, device_span, recording, state
from .recording import Store
from .region import Region, Site, deliver_notices
from .store_file import aim_store_file, flush_store_file, hold_file, remove_store_file

__all__ = ["Region", "Site", "Store", "aim_store_file", "flush_store_file", "hold_file"]

NAME = "python"
_inherited: list[device_span.Gpus] = []  # kept for good: freeing an event would call CUDA


def connect(callbacks: object, /) -> None:
    state.callbacks = callbacks


def configure(on: bool, nvtx: bool, ratio: float, gap_ms: float, budget: float, /) -> None:
    state.on, state.nvtx = on, nvtx
    state.ratio, state.gap_ns, state.budget = ratio, gap_ms * 1e6, budget


def has_blas_hooks() -> bool:
    return False


def nvtx_outcome() -> str | None:
    return None


def load_driver(library: str, /) -> bool:
    return False  # this recorder reaches the GPU through torch


def is_on() -> bool:
    return state.on


def now_ns() -> int:
    return state.now_ns()


def may_use_cuda() -> bool:
    return not any(gpus.devices for gpus in _inherited)


def in_own_work() -> bool:
    return state.thread.in_own_work


def set_own_work(is_own: bool, /) -> None:
    state.thread.in_own_work = is_own


def use(store: Store | None, /) -> None:
    with state.lock:
        recording.current = store
        calls.on_streams.clear()
        forget_devices()


def has_recording() -> bool:
    return recording.current is not None


def forget_devices() -> None:
    device_span.gpus.notices.extend(("device", index) for index in device_span.gpus.devices)


def read_back() -> tuple[int, int]:
    with state.lock:
        device_span.gpus.read_back()
        progress = device_span.gpus.queued, device_span.gpus.stored
    deliver_notices()
    return progress


def use_fastpath(wrapper: object, /) -> None:
    """This recorder has no decorator fast path."""


use_proxy_fastpath = use_fastpath


class _Hider:
    """This recorder hides no frame."""

    def unseen(self, target: object = None, levels: int = 0, /) -> object:
        return target

    __pos__ = __neg__ = hide_code = drop_traceback_entry = unseen


hider = _Hider()


def stop() -> None:
    """This recorder has no read-back thread to end."""


def simulate(clock_address: int, cpu_clock_address: int = 0, /) -> None:
    virtual = ctypes.PYFUNCTYPE(ctypes.c_int64)(clock_address)
    state.now_ns = virtual if clock_address else clocks.now_ns
    device_span.gpus, budget.spending = device_span.Gpus(), budget.Spending()


def poll(paused_ns: int, /) -> int:
    """This recorder has no read-back thread to poll."""
    return 10**9


def _after_fork_in_child() -> None:
    state.lock = threading.RLock()
    _inherited.append(device_span.gpus)
    device_span.gpus = device_span.Gpus()
    remove_store_file(is_parents=True)
    use(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
