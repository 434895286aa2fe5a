"""The native recorder's Python binding, built from native/bindings/python/.

The package `fallback` offers the part of this that mode `events` needs.
"""

from collections.abc import Awaitable, Callable
from mmap import mmap
from types import CodeType, FrameType, FunctionType
from typing import Any

from typing_extensions import Self

from .api.options import Spec

NAME: str

class Store:
    """The core's current recording. It is made, in plain memory, if there is none."""

    def __init__(self, origin_ns: int, epoch_ns: int, most_regions: int, /) -> None:
        """The recording starts at `origin_ns` on the recorder's clock, or `epoch_ns` after 1970."""
    def describe(self, text: bytes, /) -> None:
        """Add a newer version of the process's JSON record."""
    def open_file(self) -> int:
        """Give the store the process's file. Returns 0, or the errno of the output directory."""
    def open_file_later(self) -> None:
        """The same, at the next call or when the sampler has run for a while."""
    def sample(self, usable_cores: float, /) -> str | None:
        """Sample the threads into this store. Returns None, or why the system does not allow it."""
    def read(self) -> mmap:
        """A copy of the cells in which each region is consistent. Other threads go on recording."""

class Site:
    """A name with its fixed options, checked once."""

    spec: Spec
    def __init__(self, spec: Spec, /) -> None: ...
    def region(self) -> Region: ...
    def region_with(self, key: str | None, flops: float, bytes_moved: float, /) -> Region:
        """A negative amount means "not given"."""
    def replace_auto(self, every: int, /) -> None:
        """If the site has every="auto", its later calls use this `every`."""

class Region:
    """A reusable, re-entrant context manager."""

    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    def __aenter__(self) -> Awaitable[Self]: ...
    def __aexit__(self, kind: object, error: object, traceback: object, /) -> Awaitable[None]: ...
    def _suspend(self) -> None:
        """Stop the clock of the open call while its generator is suspended."""
    def _resume(self, as_current: bool, /) -> None:
        """Restart the clock. Without `as_current`, no context variable is set here or at exit."""
    def _cancel(self) -> None:
        """Leave as if the open call had never been entered."""
    def _mark_partial(self) -> None:
        """Note that the open call's region misses some of its calls."""
    def _record(self, host_ns: int, device_ns: int, /) -> None: ...
    def _recipe(self) -> tuple[Site, str | None, float, float]: ...

class RegionCache:
    """Calls `function`, unless `bare` or `latest` has a cached region to copy for the call."""

    def __init__(
        self, function: object, method: object, bare: dict[str, Any], latest: dict[str, Any], /
    ) -> None: ...
    def __call__(self, name: str, **options: Any) -> Region: ...

class _Hider:
    """Hides the frame that uses it, before Python 3.12. Later it only keeps tracebacks clean, and
    gives a plain function its level of recursion back."""

    def __pos__(self) -> None:
        """A plain function's body starts. After an operator, unlike a call, no handler can run."""
    def __neg__(self) -> None:
        """That body has ended, and nothing follows but the function's own end."""
    def hide_code(self, code: CodeType, /) -> None:
        """Hide that function's frames from their start, even under a tracer. Only 3.11 can."""
    def unseen(self, target: Any, levels: int, /) -> Any:
        """`target`, to be called, awaited or iterated with `levels` more levels of recursion."""
    def drop_traceback_entry(self) -> None:
        """Take the frame out of the traceback of the exception that it is handling."""

hider: _Hider

class Timer:
    """How to time a function in place. Fields that are not needed must be left unset."""

    region: Region  # the model for each call's
    make_region: Callable[[FunctionType, FrameType], Region]  # if there is no model
    instances: dict[int, Timer]  # the call goes to the timer under the id of its first argument
    owner: type  # only calls on this class and its instances are timed
    ignored: type[BaseException]  # a call that raises it is not counted
    left: int  # the returns and yields until `self.review()` is called; 0 for never
    spent_ns: int  # their time is added here
    is_partial: bool  # and they mark their regions as partial

class Watch:
    """The timers of one code object, which owns this. Once it has neither timers nor open frames,
    `self.update_events()` is called."""

    timers: dict[int | None, tuple[Timer, ...]]  # by a function's id; None is for all the others
    open_frames: int
    def __init__(self, code: CodeType, /) -> None: ...
    @staticmethod
    def of(code: CodeType, /) -> Any: ...

# For sys.monitoring's events.
on_start: Callable[..., None]
on_return: Callable[..., None]
on_unwind: Callable[..., None]
on_yield: Callable[..., None]
on_resume: Callable[..., None]
on_throw: Callable[..., None]

def read_variables(frame: FrameType, names: tuple[str, ...], /) -> dict[str, Any]: ...
def cancel_calls(timer: Timer, /) -> None:
    """Leave the timer's open calls as if they had never been entered."""

class Pausing:
    """Calls `function`. Without `is_on_gpu` the time counts as compiling. With it, the time
    counts as a wait for the GPU, if that is true of the arguments."""

    def __init__(
        self, function: Callable[..., Any], is_on_gpu: Callable[..., bool] | None, /
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class _Modes:
    """A module, for modes `auto` and `exact`. See native/core/mode_switch.h and cuda_start.h."""

    def install(self, library: str, /) -> str | None:
        """Load the driver and hook it, or say why its calls cannot be heard."""
    def redirect(self, address: int, /) -> None:
        """If the pointer at `address` is to a hooked function, point it at the hook."""
    def hook_planners(self, binaries: str, /) -> None:
        """Hook the calls of cuDNN's and cuFFT's planning from the binaries that match."""
    def load_cupti(self, path: str, /) -> str | None:
        """Or say why it cannot be used."""
    def other_client(self) -> tuple[bool, bool]:
        """Whether somebody else has subscribed, and whether CUPTI then has a foreign clock."""
    def await_cuda(self, mode: str, candidates: bytes, /) -> None:
        """Start as CUDA starts. Mode exact uses one of these CUPTI libraries."""
    def cancel_awaiting(self) -> None: ...
    def pause_inspections(self, pauses: bool, /) -> None:
        """Pauses nest."""
    def remind(self, ns: int, /) -> None:
        """Give the notice "reminder" at the first call with a device that comes after this long."""
    def start(self, mode: str, for_regions: bool, /) -> int:
        """Returns 0 or CUPTI's error. The first start of mode exact waits for the GPU."""
    def stop(self, at_once: bool, /) -> None:
        """Unless `at_once`, the mode goes on until the work launched so far has been attributed."""
    def status(self) -> tuple[str, bool, bool, bool, bool, bool, str | None]: ...
    def has_subscribed(self) -> bool:
        """Whether this process has ever had CUPTI's subscription."""
    def poll(self) -> tuple[int, tuple[float, float, float]]:
        """Attribute finished work. Returns the time up to which that is done, and the Totals."""
    def load_hash(self, path: bytes, /) -> bool:
        """Hash copies with the xxHash in this library. False if it has none."""
    def epoch(self) -> int:
        """Rises when the listener starts or stops. It is odd while it hears the program's calls."""
    def waits(self) -> list[tuple[str | None, int]]:
        """How often each line has made the host wait. A line is JSON, or None if it is unknown."""
    def in_backward(self, function: Callable[..., Any], /) -> Callable[..., Any]:
        """Wrap `function`, so that the work of autograd's threads is attributed to its caller."""

modes: _Modes

def connect(callbacks: object, /) -> None:
    """Takes the Callbacks of callbacks.py."""

def aim_store_file(
    folder: bytes,
    copies: bytes,
    is_private: bool,
    tail: bytes,
    id: int,
    mode: str,
    is_worker: bool,
    /,
) -> int:
    """As a StoreAim in native/core/store_file.h. The last two are for the record of a store that
    native code opens before Python does. Returns 0, or the errno of the output directory."""

def flush_store_file(has_ended: bool, /) -> int:
    """Bring the copy in the output directory up to date. Returns 0 or an errno."""

def remove_store_file() -> None: ...
def hold_file(path: bytes, /) -> int:
    """Make the file, and lock it until this process and its forks end. Returns 0 or an errno."""

def hook_blas(model: Site | None, /) -> bool:
    """Record BLAS calls with that site's options, or stop. False if this processor has no hooks."""

def has_blas_hooks() -> bool: ...
def hear_nvtx(model: Site | None, /) -> bool:
    """As `hook_blas`, for NVTX ranges. With None, they are recorded only under `run --nvtx`."""

def nvtx_outcome() -> str | None:
    """NVTX_HEARD or NVTX_TAKEN, once ranges have been asked for."""

def configure(on: bool, nvtx: bool, ratio: float, gap_ms: float, budget: float, /) -> None: ...
def load_driver(library: str, /) -> bool: ...
def is_on() -> bool: ...
def now_ns() -> int: ...
def may_use_cuda() -> bool:
    """False in a child forked from a process that was timing a GPU."""

def in_own_work() -> bool: ...
def set_own_work(is_own: bool, /) -> None:
    """While this is set, each call of this thread asks `Callbacks.admit`."""

def use(store: Store | None, /) -> None:
    """Record into `store` from now on. None drops the recording, and its open and pending calls."""

def has_recording() -> bool:
    """Whether there is a recording, even one that C code opened and Python has yet to use."""

def forget_devices() -> None:
    """Give the notice "device" again for each device, when a region next uses it."""

def use_fastpath(wrapper: Callable[..., Any], /) -> None:
    """Let a plain function's wrapper run without its frame, where that changes nothing else."""

def use_proxy_fastpath(method: Callable[..., Any], /) -> None:
    """Let a proxy's `__call__` call the proxy's `_self_call` without a frame."""

def set_code_rules(*rules: tuple[bytes, int]) -> None:
    """Takes the rules of code_owners.py, once. No source line is found before that."""

def follow_collector(phase: str, info: object, /) -> None:
    """For `gc.callbacks`."""

def add_compile_time(ns: int, /) -> None:
    """This thread has just spent that long compiling."""

def stop_sampling() -> None: ...
def flush_samples() -> None:
    """Book the threads' time since their latest samples."""

def read_back() -> tuple[int, int]:
    """Store the calls whose events have fired. Returns how many were ever queued, and stored."""

def stop() -> None:
    """End the read-back thread until it is needed again."""

def simulate(clock_address: int, cpu_clock_address: int = 0, /) -> None:
    """For tests: forget the driver, start the random choices over, and take the time from the C
    functions at these addresses (0: the real clock)."""

def poll(paused_ns: int, /) -> int:
    """For tests: do one poll of the read-back thread, and return the ns to the next."""
