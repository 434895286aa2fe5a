"""The typed figures that users read from a snapshot. docs/api.md says what each field means."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Literal

from ..data.histogram import Histogram

Verdict = Literal[
    "host-only",
    "async",
    "backlog",
    "transfer-bound",
    "launch-bound",
    "host-bound",
    "device-bound",
    "undetermined",
]
Bound = Literal["about", "at most", "at least"]
CLOCKS = ("host", "device", "queued", "ready", "host_corrected")  # in the order of layout.Series
MAIN_CLOCKS = dict(enumerate(CLOCKS[:2]))  # those that have time windows, by their series


class Counts(dict[str, int]):
    """A dict that cannot be changed but, unlike a mapping proxy, can be pickled and dumped."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("a snapshot cannot be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Counts, (dict(self),)


@dataclass(frozen=True)
class Distribution:
    """One clock's readings. Percentiles are within 0.1%; the rest is exact."""

    count: int
    total_ms: float
    mean_ms: float
    min_ms: float
    p50_ms: float
    p90_ms: float
    p99_ms: float
    p999_ms: float
    max_ms: float


@dataclass(frozen=True)
class Rate:
    """Work per second, over the greater of host and ready time, device time and kernel time."""

    delivered: float | None
    device: float | None
    kernel: float | None = None


@dataclass(frozen=True)
class RankSpread:
    """The mean call on each rank. `stragglers` are those well above the median, slowest first."""

    count: int
    min_ms: float
    median_ms: float
    max_ms: float
    slowest: int
    stragglers: tuple[int, ...]


@dataclass(frozen=True)
class CopyStats:
    """The copies in one direction, from or to one kind of host memory."""

    direction: str
    memory: str | None
    copies: float
    copied_bytes: float
    copy_ms: float


@dataclass(frozen=True)
class KernelStats:
    """The launches of one kernel."""

    name: str
    launches: float
    kernel_ms: float


@dataclass(frozen=True)
class WaitStats:
    """Time spent waiting for another region's work. An empty path is outside all regions."""

    path: tuple[str, ...]
    key: str | None
    wait_ms: float


@dataclass(frozen=True)
class Activity:
    """What mode `auto` or `exact` saw: means over `calls` calls.

    For work in no region, the run is one call. Mode `auto` does not see inside a graph, so where
    there are `unseen_graphs`, the kernels are not known.
    """

    calls: int
    launches: float | None
    launch_calls: float
    kernel_ms: float | None
    copy_ms: float
    memset_ms: float
    busy_ms: float
    copied_bytes: float
    launching_ms: float
    blocked_ms: float
    wait_ms: float
    allocation_ms: float
    loading_ms: float
    overhead_ms: float
    copies: tuple[CopyStats, ...]
    top_kernels: tuple[KernelStats, ...]
    waited_for: tuple[WaitStats, ...]
    unseen_graphs: float = 0.0
    unseen_graph_ms: float = 0.0
    estimated: bool = False


@dataclass(frozen=True)
class RunActivity:
    """What mode `auto` or `exact` saw of a whole run, and the part of it that is no region's."""

    launches: int | None
    dropped_records: int
    overhead_ms: float
    outside: Activity
    unclaimed: Activity
    estimated: bool = False
    kernel_ms: float = 0.0  # these two add up to the GPU's busy time
    copy_ms: float = 0.0


@dataclass(frozen=True)
class LineStats:
    """The totals of one source line: of one kind of CUDA call, or in a profile of one cause.

    `line` is 0 if the row has none. Only a profile's rows have the fields from `cause` on.
    """

    file: str
    line: int
    function: str
    kind: str
    count: int
    host_ms: float
    wait_ms: float
    copied_bytes: int
    unchanged_bytes: int | None
    estimated: bool
    cause: str | None = None
    thread: str | None = None
    setup_ms: float | None = None
    idle_ms: float | None = None
    kernel_ms: float | None = None
    inside: str | None = None


@dataclass(frozen=True)
class SlowCall:
    """One of a region's slowest calls. `cause` took most of its excess over the typical one."""

    number: int
    at_ms: float
    host_ms: float
    device_ms: float | None
    cause: str | None
    cause_ms: float | None
    child: str | None
    rank: int | None = None


@dataclass(frozen=True)
class RegionStats:
    """All that is known of one region. What was not measured is None."""

    path: tuple[str, ...]
    key: str | None
    calls: int
    errors: int
    warmup_calls: int
    open_calls: int
    first_call_ms: float | None
    run_share: float | None
    self_ms: float | None
    at_stake_ms: float
    host: Distribution | None
    device: Distribution | None
    queued: Distribution | None
    ready: Distribution | None
    host_corrected: Distribution | None
    untimed: Mapping[str, int]
    busy_share: float | None
    tflops: Rate | None
    gbps: Rate | None
    ranks: RankSpread | None
    activity: Activity | None
    verdict: Verdict
    diverges: bool
    reason: str
    advice: str
    notes: tuple[str, ...]
    lines: tuple[LineStats, ...] = ()
    slowest: tuple[SlowCall, ...] = ()
    defined_at: str | None = None
    profile: tuple[LineStats, ...] = ()


@dataclass(frozen=True)
class Finding:
    """One thing worth acting on. An empty path is outside all regions."""

    kind: str
    path: tuple[str, ...]
    key: str | None
    at_stake_ms: float
    reason: str
    advice: str
    estimated: bool = False
    lines: tuple[LineStats, ...] = ()
    saving_ms: float | None = None
    cause: str | None = None
    bound: Bound | None = None  # how to read `saving_ms`


@dataclass(frozen=True)
class TimeSplit:
    """The main thread's wall time, by who was at work."""

    setup_ms: float
    host_ms: float
    both_ms: float
    gpu_ms: float
    unsampled_ms: float


def summarise(histogram: Histogram | None) -> Distribution | None:
    if histogram is None:
        return None
    count, total = histogram.count, histogram.total_ns
    readings = (histogram.min_ns, *histogram.percentiles_ns, histogram.max_ns)
    return Distribution(
        count, total / 10**6, total / (count * 10**6), *(ns / 10**6 for ns in readings)
    )


def plain(value: Any) -> Any:
    """A copy of `value` made of dicts, lists and scalars."""
    if isinstance(value, (str, int, float)) or value is None:
        return value
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    return [plain(item) for item in value]
