"""The native recorder, built from native/*.c. The package `twin` has the same names."""

from collections.abc import Awaitable, Callable
from mmap import mmap
from typing import Any

from typing_extensions import Self

from .api.options import Spec
from .session import Session

NAME: str

class Store:
    """The cells of one recording. It starts in plain memory."""

    children: dict[Any, Node]
    def __init__(self, header: bytes, origin_ns: int, epoch_ns: int, /) -> None:
        """It starts at `origin_ns` on the recorder's clock, which is `epoch_ns` after 1970."""
    def add_text(self, owner: int, text: bytes, /) -> None: ...
    def attach(self, path: str | None, /) -> None:
        """Move into the existing, empty file at `path`, or back into memory."""
    def read(self) -> mmap:
        """A copy of the cells in which each region is consistent. Others record meanwhile."""
    def error(self) -> int:
        """The errno that made the store go on in memory when it had to grow, or 0."""

class Node:
    """Where one region's figures go. `children` caches what the session's `find_node` returns."""

    def __init__(
        self, store: Store, number: int, children: dict[Any, Node], place: object, /
    ) -> None: ...

class Site:
    """A name with its fixed options, checked once."""

    spec: Spec
    def __init__(self, spec: Spec, /) -> None: ...
    def region(self) -> Region: ...
    def region_with(self, key: str | None, flops: float, bytes_moved: float, /) -> Region:
        """A negative amount means "not given"."""

class Region:
    """A reusable, re-entrant context manager."""

    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...
    def __aenter__(self) -> Awaitable[Self]: ...
    def __aexit__(self, kind: object, error: object, traceback: object, /) -> Awaitable[None]: ...
    def _suspend(self) -> None:
        """Stop the clock of the open call while its generator is suspended."""
    def _resume(self, as_current: bool, /) -> None:
        """Restart it. Unless `as_current`, no context variable is set now or when it is left."""
    def _cancel(self) -> None:
        """Leave as if the open call had never been entered."""
    def _record(self, host_ns: int, device_ns: int, /) -> None: ...
    def _recipe(self) -> tuple[Site, str | None, float, float]: ...

class RegionCache:
    """Calls `function`, unless `bare` or `latest` has a model for the call. The twin has none."""

    def __init__(
        self, function: object, method: object, bare: dict[str, Any], latest: dict[str, Any], /
    ) -> None: ...
    def __call__(self, name: str, **options: Any) -> Region: ...

class exact:
    """A module, for mode `exact`. The twin has none."""

    @staticmethod
    def load(path: str, /) -> str | None:
        """Load CUPTI, or say why it cannot be used."""
    @staticmethod
    def other_client() -> tuple[bool, bool]:
        """Whether somebody else has subscribed, and whether CUPTI then has a foreign clock."""
    @staticmethod
    def start(for_regions: bool, /) -> int:
        """Returns 0 or CUPTI's error. The first start waits for the GPU."""
    @staticmethod
    def stop(at_once: bool, /) -> None:
        """Unless `at_once`, CUPTI goes on until what has been launched is folded."""
    @staticmethod
    def is_running() -> bool: ...
    @staticmethod
    def poll() -> tuple[int, tuple[float, float, float]]:
        """File what has finished. Returns the time before which all has, and exact.Totals."""
    @staticmethod
    def in_backward(function: Callable[..., Any], /) -> Callable[..., Any]:
        """A stand-in, during whose calls the work of autograd's threads is the caller's."""

def connect(session: Session, /) -> None: ...
def configure(
    on: bool, sampled: bool, nvtx: bool, ratio: float, gap_ns: float, budget: float, /
) -> None: ...
def load_driver(library: str, /) -> bool: ...
def is_on() -> bool: ...
def now_ns() -> int: ...
def may_use_cuda() -> bool:
    """False in a child forked from a process that was timing a GPU."""

def in_own_work() -> bool: ...
def set_own_work(aside: bool, /) -> None:
    """Meanwhile, each call of this thread asks the session for its node."""

def use(store: Store | None, /) -> None:
    """Record into `store` from now on. Open and pending calls of the previous one are dropped."""

def forget_devices() -> None:
    """Tell the session of each device again, when a region next meets it."""

def use_fastpath(wrapper: Callable[..., Any], /) -> None:
    """Let a plain function's wrapper run without its frame, where that changes nothing else."""

def read_back() -> tuple[int, int]:
    """File the calls whose events have fired. Returns how many were ever queued, and filed."""

def stop() -> None:
    """End the background thread until it is needed again."""

def simulate(clock_address: int, /) -> None:
    """For tests: forget the driver, start the random choices over, and take the time from the C
    function at this address (0: the real clock)."""

def poll() -> int:
    """For tests: do one turn of the background thread, and return the ns to the next."""
