"""Why a region's slowest calls were slow, and the finding `stalls`."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ...data.journal import Journal
from ...data.layout import PAUSE_KINDS, Calls, Known, Pause, Series, Table
from ...data.model import RegionData
from ...runtime import thresholds
from ..remedies import CAUSE_WORDS, remedy
from ..siblings import Path
from ..stats import Finding, SlowCall
from ..units import counted, duration, percent
from ..words import printable

# Time on or off the CPU may be a wait for the GPU, and the thread's work may be another task's.
_DOUBTFUL = {Known.WITHOUT_CUDA: ("cpu", "off-cpu"), Known.FOR_THREAD: ("cpu",)}

# The profile's causes that each measured cause can stand for.
_FINER = {
    "cpu": ("import", "compile", "planning", "process-start", "launching"),
    "off-cpu": ("gil", "no-core", "import", "compile", "process-start"),
    "gpu-wait": ("copy",),
}


class Explained(NamedTuple):
    call: SlowCall
    process: int  # these two name it in the journal
    ended_ns: int
    is_stall: bool  # a first call is not, nor one that the hashing of its copies has made slow


class SlowOnDevice(NamedTuple):
    """A call whose device span stands out, though its host time does not explain that."""

    process: int
    ended_ns: int
    at_ms: float
    host_ms: float
    device_ms: float
    rank: int | None
    is_stall: bool


def _least_excess_ns(typical_ns: float) -> float:
    return max(thresholds.EXPLAINED_CALL_NS, thresholds.JITTER_SHARE * typical_ns)


def _start_ms(ended_ns: int, extent_ns: int, origin_ns: int) -> float:
    return max(0, ended_ns - extent_ns - origin_ns) / 1e6


def _least_stall_ns(typical_ns: float) -> float:
    return max(thresholds.STALL_RATIO * typical_ns, typical_ns + thresholds.STALL_NS)


def _usual_pauses(
    region: RegionData, kept: Sequence[Sequence[int]], typical_ns: int
) -> list[float]:
    """Those of a typical call: the mean of the calls that were not kept, if there are enough."""
    others = region.count(Series.HOST) - len(kept)
    totals = region.tables[Table.CALLS, Calls.PAUSED_NS :][:PAUSE_KINDS].tolist()
    means = (
        (total - sum(own)) / others if others >= len(kept) else statistics.median_low(own)
        for total, *own in zip(totals, *kept, strict=True)
    )
    return [min(typical_ns, max(0, mean)) for mean in means]


def _cause(excess_ns: float, paused: Sequence[float]) -> tuple[str, float]:
    """`paused` is beyond the usual too. A launch is also long if its thread loses the CPU in it."""
    is_queue_full = paused[Pause.OFF_CPU] < paused[Pause.LAUNCH] / 2
    parts = {
        "compile": paused[Pause.COMPILE],
        "gc": paused[Pause.GC],
        "allocation": paused[Pause.ALLOCATION],
        "gpu-wait": paused[Pause.GPU_WAIT] + is_queue_full * paused[Pause.LAUNCH],
        "hashing": paused[Pause.HASHING],
        "unknown": paused[Pause.UNKNOWN],
    }
    rest_ns = max(0, excess_ns - sum(parts.values()))
    parts["off-cpu"] = min(rest_ns, paused[Pause.OFF_CPU])
    parts["cpu"] = rest_ns - parts["off-cpu"]
    cause = max(parts, key=lambda each: parts[each])
    return cause, min(excess_ns, parts[cause])


def _refined(cause: str, ns: float, sampled: Mapping[str | None, float]) -> str:
    """If all of the region's samples of this cause cannot account for half of that time, a finer
    cause must. The measured cause stands if no samples show which."""
    finer = max(_FINER.get(cause, [cause]), key=lambda each: sampled.get(each, 0))
    return finer if sampled.get(cause, 0) < ns / 2 <= sampled.get(finer, 0) else cause


def explain(
    region: RegionData,
    origin_ns: int,
    name_of: Callable[[int], str | None],
    sampled: Mapping[str | None, float],
    ranks: Mapping[int, int | None],
) -> list[Explained]:
    """Slowest first. With too few calls to have a typical one, the whole of each is explained.

    `sampled` is the region's time in the profile, by cause. `ranks` are by the processes' marks.
    """
    host = region.histograms.get(Series.HOST)
    if host is None or not len(region.slow_calls):
        return []
    typical_ns = host.median_ns if host.count > 2 else 0
    pauses = region.slow_calls["paused_ns"].tolist()
    usual = _usual_pauses(region, pauses, typical_ns)
    least_ns = _least_excess_ns(typical_ns)
    explained = []
    for record, paused in zip(region.slow_calls.tolist(), pauses, strict=True):
        process, child, device_ns, number, ended_ns, extent_ns, host_ns, child_ns, known, _ = record
        excess_ns, cause, cause_ns = host_ns - typical_ns, "unknown", 0.0
        if excess_ns >= least_ns and known != Known.NOTHING:
            beyond = [max(0, ns - base) for ns, base in zip(paused, usual, strict=True)]
            cause, cause_ns = _cause(excess_ns, beyond)
            cause = _refined(cause, cause_ns, sampled)
        is_named = cause in CAUSE_WORDS and cause not in _DOUBTFUL.get(known, ())
        is_in_child = excess_ns >= least_ns and child_ns >= thresholds.EXPLAINED_SHARE * excess_ns
        call = SlowCall(
            number=number,
            at_ms=_start_ms(ended_ns, extent_ns, origin_ns),
            host_ms=host_ns / 1e6,
            device_ms=None if device_ns < 0 else device_ns / 1e6,
            cause=cause if is_named else None,
            cause_ms=cause_ns / 1e6 if is_named else None,
            child=name_of(child) if is_in_child else None,
            rank=ranks.get(process),
        )
        is_stall = number > 0 and typical_ns > 0 and host_ns > _least_stall_ns(typical_ns)
        explained.append(Explained(call, process, ended_ns, is_stall and cause != "hashing"))
    return sorted(explained, key=lambda each: (-each.call.host_ms, each.call.at_ms))


def slow_on_device(
    region: RegionData, calls: Journal, origin_ns: int, ranks: Mapping[int, int | None]
) -> list[SlowOnDevice]:
    """Slowest first. `calls` are the region's slowest by device span."""
    host, device = map(region.histograms.get, (Series.HOST, Series.DEVICE))
    if host is None or device is None or device.count <= 2:
        return []
    found = []
    fields = ["process", "ended_ns", "extent_ns", "host_ns", "device_ns"]
    for process, ended_ns, extent_ns, host_ns, device_ns in calls[fields].tolist():
        excess_ns = device_ns - device.median_ns
        is_hosts = host_ns - host.median_ns >= thresholds.EXPLAINED_SHARE * excess_ns
        if excess_ns >= _least_excess_ns(device.median_ns) and not is_hosts:
            times_ms = _start_ms(ended_ns, extent_ns, origin_ns), host_ns / 1e6, device_ns / 1e6
            is_stall = device_ns > _least_stall_ns(device.median_ns)
            found.append(SlowOnDevice(process, ended_ns, *times_ms, ranks.get(process), is_stall))
    return sorted(found, key=lambda each: (-each.device_ms, each.at_ms))


def cause_in_words(call: SlowCall) -> str:
    return CAUSE_WORDS[call.cause] + (f" in {printable(call.child)}" if call.child else "")


def stalled_children(slowest: Sequence[Explained]) -> set[str]:
    return {each.call.child for each in slowest if each.is_stall and each.call.child}


def _chief_cause(slowest: Sequence[Explained]) -> str | None:
    """That of the slowest stall."""
    return next((each.call.cause for each in slowest if each.is_stall), None)


def _above(
    least_ns: float, region: RegionData, slowest: Sequence[Explained]
) -> tuple[list[SlowCall], float, float]:
    """The kept stalls that took longer, how many there are in all, and their excess time."""
    host = region.histograms[Series.HOST]
    stalls = [x.call for x in slowest if x.is_stall and x.call.host_ms * 1e6 > least_ns]
    if len(stalls) < sum(each.call.number > 0 for each in slowest):  # so all were kept
        return stalls, len(stalls), sum(call.host_ms * 1e6 - host.median_ns for call in stalls)
    lows, highs = host.ranges_ns()
    counts = host.counts * (highs > least_ns)
    count, ns = float(counts.sum()), float(counts @ (lows / 2 + highs / 2 - host.median_ns))
    firsts, firsts_ns = region.first_calls(Series.HOST)
    if firsts_ns > firsts * least_ns:
        count, ns = count - firsts, ns - firsts_ns + firsts * host.median_ns
    return stalls, count, ns - region.tally(Calls.PAUSED_NS + Pause.HASHING)


def _causes(stalls: Sequence[SlowCall], count: float) -> tuple[str, str]:
    """A sentence on them, and advice."""
    if not stalls:
        return (
            "Their causes were not kept, as earlier calls were slower.",
            "Call reset() after those.",
        )
    groups = defaultdict(list)
    for call in stalls:
        groups[cause_in_words(call)].append(call)
    ranked = sorted(groups.items(), key=lambda each: -sum(call.host_ms for call in each[1]))
    causes = "; ".join(
        f"{words} ({counted(len(calls), 'call')}, up to {duration(calls[0].host_ms * 1e6)})"
        for words, calls in ranked
    )
    if count > len(stalls):
        whose = (
            f"The causes of the {len(stalls)} slowest" if stalls[1:] else "The cause of the slowest"
        )
    else:
        whose = "Their causes" if stalls[1:] else "The cause"
    advice = dict.fromkeys(remedy(calls[0].cause, ["stalls"]) for _, calls in ranked[:2])
    return f"{whose}: {causes}.", " ".join(advice)


def stalls_finding(
    path: Path, key: str | None, region: RegionData, slowest: Sequence[Explained]
) -> Finding | None:
    """If many calls are slow, the stalls are those that stand out even from them."""
    host = region.histograms.get(Series.HOST)
    if host is None or host.count < thresholds.FEW_CALLS or region.tally(Calls.EXPLAINED) < 1:
        return None
    later_ns = max(1, host.total_ns - region.first_calls(Series.HOST)[1])
    for usual_ns in (host.median_ns, host.percentiles_ns.p90):
        stalls, count, excess_ns = _above(_least_stall_ns(usual_ns), region, slowest)
        if count <= max(2, thresholds.STALL_SHARE * host.count):
            break
    least_ns = max(thresholds.STALLED_SHARE * later_ns, thresholds.LEAST_STALLED_NS)
    if count < 1 or excess_ns < least_ns:
        return None
    causes, advice = _causes(stalls, count)
    return Finding(
        "stalls",
        path,
        key,
        excess_ns / 1e6,
        f"Its typical call takes {duration(host.median_ns)}, but {count:,.0f} of {host.count:,}"
        f" {'stalls' if count == 1 else 'stall'}, for {percent(min(1, excess_ns / later_ns))} of"
        f" its time. {causes}",
        advice,
        cause=_chief_cause(slowest),
    )
