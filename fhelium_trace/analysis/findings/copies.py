"""The faults of large copies: needless uploads, detours through the host, and pageable memory.

Each second is claimed once, in that order. A copy gains only the time in which no kernel ran.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...data.layout import LineKind
from ...runtime import thresholds
from ...runtime.sources import shown_place
from ..lines import Line
from ..units import counted, duration, percent, significant, size
from ..words import printable
from .costs import CLAIMED, Cost, Costs, total_gain_ms, total_ms
from .faults import Fault, steady_share

_COPIES = (LineKind.TO_DEVICE, LineKind.TO_HOST)


@dataclass(eq=False)
class _Copies:
    """One line's copies in one direction, as far as no fault has claimed them."""

    line: Line
    costs: list[Cost]
    ms: float  # what they add to the run
    copy_ms: float  # their time on the GPU
    bytes: float

    def take(self, share: float) -> "_Copies":
        part = _Copies(self.line, self.costs, *(share * x for x in self._amounts))
        self.ms, self.copy_ms, self.bytes = ((1 - share) * x for x in self._amounts)
        return part

    @property
    def _amounts(self) -> tuple[float, float, float]:
        return self.ms, self.copy_ms, self.bytes

    @property
    def is_upload(self) -> bool:
        return self.line.kind == LineKind.TO_DEVICE


def _link_rate(devices: Sequence[Mapping[str, Any]]) -> float:
    """Of the slowest link, since a run does not say which GPU a copy went to."""
    rates = [
        thresholds.PCIE_GBPS[each["pcie_generation"]] * each["pcie_width"] / 16
        for each in devices
        if each.get("pcie_generation") in thresholds.PCIE_GBPS and (each.get("pcie_width") or 0) > 0
    ]
    capability = max([0, *(n for each in devices for n in each.get("compute_capability", ())[:1])])
    guess = next(rate for least, rate in thresholds.PINNED_GBPS if capability >= least)
    return min(rates, default=guess)


def pinned_rate(lines: Sequence[Line], devices: Sequence[Mapping[str, Any]]) -> float:
    """Bytes a nanosecond: as the run's own large pinned copies went, or else as its link allows."""
    pinned = [
        line
        for line in lines
        if line.kind in _COPIES
        and (line.staging or not line.pageable_bytes)
        and line.bytes >= thresholds.FULL_RATE_BYTES * line.calls
    ]
    size_, ns = sum(line.bytes for line in pinned), sum(line.copy for line in pinned)
    return size_ / ns if size_ and ns else _link_rate(devices)


def _fault(kind: str, fact: str, parts: Sequence[_Copies], reason: str) -> Fault:
    """Copies that the host does not wait for are at stake, but may gain nothing."""
    costs = [*dict.fromkeys(cost for part in parts for cost in part.costs)]
    ms, copy_ms = sum(each.ms for each in parts), sum(each.copy_ms for each in parts)
    if ms >= copy_ms / 2:
        return Fault("copy", costs, ms, kind, [fact], reason)
    reason += " The host does not wait for these copies, so the run may be no shorter without them."
    return Fault("copy", costs, copy_ms, kind, [fact], reason, has_saving=False)


def _amount(parts: Sequence[_Copies], noun: str) -> str:
    calls = sum(each.line.calls * each.bytes / each.line.bytes for each in parts)
    return f"{counted(calls, noun)} ({size(sum(each.bytes for each in parts))})"


def _needless(
    uploads: Sequence[_Copies], matched: Callable[[Line], float]
) -> tuple[list[_Copies], str, str]:
    """Those parts of the uploads, how much that is in words, and what that rests on."""
    found = [x for x in uploads if x.line.matches >= thresholds.LEAST_MATCHES and matched(x.line)]
    lines = [each.line for each in found]
    total = sum(line.bytes for line in lines)
    share = percent(min(1, sum(map(matched, lines)) / max(1, total)))
    amount = f"{share} of the {size(total)} in {counted(sum(x.calls for x in lines), 'upload')}"
    parts = [each.take(each.line.share_of(matched(each.line))) for each in found]
    if all(line.hashed_bytes >= line.bytes for line in lines):
        return parts, amount, ""
    hashed = round(sum(line.calls * line.share_of(line.hashed_bytes) for line in lines))
    return parts, f"About {amount}", f" That rests on hashing {hashed:,} of them."


def _round_trip(uploads: Sequence[_Copies], downloads: Sequence[_Copies]) -> Iterator[Fault]:
    parts, amount, basis = _needless(uploads, lambda line: line.returned_bytes)
    if not parts:
        return
    origin = max(parts, key=lambda each: each.bytes).line.origin
    place = f" at {printable(shown_place(origin))}" if origin and origin.line else ""
    reason = f"{amount} were downloaded{place}, and come back unchanged.{basis}"
    fault = _fault("round-trip", "returned", parts, reason)
    for download in downloads if fault.has_saving else ():
        own = (x for x in parts if x.line.origin and x.line.origin[:2] == download.line.source[:2])
        if returned := sum(each.bytes for each in own):
            part = download.take(min(1, returned / download.bytes))
            fault.reason += (
                f" If the host reads that download, its {duration(part.ms * 1e6)} is not saved."
            )
            fault.leading = fault.leading or fault.costs
            fault.costs, fault.gain_ms = fault.costs + part.costs, fault.gain_ms + part.ms
    yield fault


def _between(costs: Costs, download: _Copies, upload: _Copies) -> list[Cost]:
    """The CPU's work after the one and before the other, if they are in one function."""
    first, last = download.line.source, upload.line.source
    if (first.file, first.function) != (last.file, last.function):
        return []
    return [
        each
        for each in costs.path
        if each.cause == "cpu"
        and any(
            (file, function) == (first.file, first.function) and first.line <= line <= last.line
            for file, line, function, _ in (frame.source for frame in costs.frames(each))
        )
    ]


def _detour(
    costs: Costs, uploads: Sequence[_Copies], downloads: Sequence[_Copies]
) -> Iterator[Fault]:
    """About as much goes up as comes down."""
    less, more = sorted(sum(each.bytes for each in side) for side in (uploads, downloads))
    if less * thresholds.DETOUR_RATIO <= more:
        return
    work = _between(costs, *(max(x, key=lambda each: each.bytes) for x in (downloads, uploads)))
    reason = f"The host makes {_amount(downloads, 'download')} and {_amount(uploads, 'upload')}"
    work_ms = total_gain_ms(work)
    reason += f", around {duration(work_ms * 1e6)} of CPU work." if work else "."
    fault = _fault("transfer-bound", "detour", [x.take(1) for x in (*downloads, *uploads)], reason)
    if fault.has_saving:
        fault.cause = "cpu" if work_ms > fault.gain_ms else "copy"
        fault.leading = work if fault.cause == "cpu" else fault.costs
        fault.costs, fault.gain_ms = fault.costs + work, fault.gain_ms + work_ms
        for each in work:
            each.cause = CLAIMED
    yield fault


def _rest(parts: Sequence[_Copies], noun: str, bytes_a_ns: float) -> Iterator[Fault]:
    """Pinning gains what lies above the link's rate. Copies at that rate can only be dropped."""
    if not (parts := [each for each in parts if each.bytes and each.ms]):
        return
    total, ms = sum(each.bytes for each in parts), sum(each.ms for each in parts)
    pinning_ms = sum(
        max(0, x.ms - x.bytes / bytes_a_ns / 1e6) * x.line.share_of(x.line.pageable_bytes)
        for x in parts
    )
    costs = [cost for part in parts for cost in part.costs]
    reason = f"The host waits {duration(ms * 1e6)} for {_amount(parts, noun)}"
    if pinning_ms < thresholds.NAMED_PART_SHARE * ms:
        yield Fault("copy", costs, ms, "transfer-bound", reason=f"{reason}.", is_bound=True)
        return
    reason += (
        f" through pageable memory, at {significant(total / ms / 1e6)} GB/s. The saving is that of"
        f" pinned buffers, at {significant(bytes_a_ns)} GB/s."
    )
    yield Fault("copy", costs, pinning_ms, "transfer-bound", ["pageable"], reason)


def _large_copies(costs: Costs, lines: Sequence[Line]) -> tuple[list[_Copies], float]:
    """Where their own calls do not wait for them, a synchronize or a small download does. Also
    returns the synchronizes' part in that."""
    found, hidden_ms = [], []
    large = {x.source[:2] for x in lines if x.bytes >= thresholds.SMALL_COPY_BYTES * x.calls > 0}
    for line in lines:
        own = [x for x in costs.path if x.place == line.source[:2] and x.cause == "copy"]
        if line.kind in _COPIES and own and line.source[:2] in large:
            neighbours = [x for x in lines if x.source[:2] == line.source[:2] and x.kind in _COPIES]
            ms = total_gain_ms(own) * line.exposed / (sum(x.exposed for x in neighbours) or 1)
            share = steady_share(line, costs.path, "copy")
            found.append(_Copies(line, own, ms, share * line.copy / 1e6, share * line.bytes))
            hidden_ms.append(share * max(0, line.copy - max(0, line.exposed - line.staging)) / 1e6)
    waits = (line for line in lines if line.kind == LineKind.WAIT)
    wait_ms = sum(x.exposed * steady_share(x, costs.path, "gpu-wait") for x in waits) / 1e6
    wait_ms = min(wait_ms, sum(hidden_ms))
    readers = {line.source[:2] for line in lines if line.kind == LineKind.TO_HOST} - large
    reads = [each for each in costs.path if each.cause == "copy" and each.place in readers]
    read_ms = min(total_gain_ms(reads), sum(hidden_ms) - wait_ms)
    kept = 1 - read_ms / (total_gain_ms(reads) or 1)
    for read in reads:
        read.gain_ms *= kept
    for copies, ms in zip(found, hidden_ms, strict=True):
        copies.ms += (wait_ms + read_ms) * ms / (sum(hidden_ms) or 1)
        for each in copies.costs:
            each.cause = CLAIMED
    return found, wait_ms


def _by_library_threads(costs: Costs, lines: Sequence[Line]) -> tuple[list[Fault], float]:
    """JAX uploads a call's host arrays on threads of its own, while the line that calls it waits.
    Also returns the copies' time on the GPU, for which the host waits later."""
    uploads = [
        line
        for line in lines
        if line.kind == LineKind.TO_DEVICE and not line.source.line
        if line.bytes >= thresholds.SMALL_COPY_BYTES * line.calls
    ]
    callers = {each.place for each in costs.kernels if each.row.line}
    own = [x for x in costs.path if x.place in callers and x.cause in ("off-cpu", "cpu")]
    copy_ms, calls = sum(x.copy for x in uploads) / 1e6, sum(x.calls for x in uploads)
    waits = [each for each in own if each.cause == "off-cpu"]
    is_cause = copy_ms >= thresholds.NAMED_PART_SHARE * total_ms(waits) > 0
    if not is_cause or calls < thresholds.FEW_CALLS:
        return [], 0
    for each in own:
        each.cause = CLAIMED
    wait_ms = min(copy_ms, total_ms(each for each in costs.path if each.cause == "gpu-wait"))
    reason = (
        f"The host waits while the library's threads upload {size(sum(x.bytes for x in uploads))},"
        f" in {calls:,.0f} copies."
    )
    gain_ms = total_gain_ms(own) + wait_ms
    return [Fault("copy", own, gain_ms, "transfer-bound", ["arguments"], reason)], wait_ms


def copy_faults(costs: Costs, lines: Sequence[Line], rate: float) -> tuple[list[Fault], float]:
    """Also returns how much of the host's waiting for the GPU they have claimed."""
    copies, wait_ms = _large_copies(costs, lines)
    uploads = [each for each in copies if each.is_upload and each.bytes]
    downloads = [each for each in copies if not each.is_upload and each.bytes]
    faults = [*_round_trip(uploads, downloads)]
    parts, amount, basis = _needless(uploads, lambda line: line.repeated_bytes)
    if parts:
        reason = f"{amount} are bytes that the same line has uploaded before.{basis}"
        faults.append(_fault("repeated-upload", "repeated", parts, reason))
    faults += _detour(costs, uploads, downloads)
    faults += (*_rest(uploads, "upload", rate), *_rest(downloads, "download", rate))
    more, more_ms = _by_library_threads(costs, lines)
    return faults + more, wait_ms + more_ms
