"""The twin of native/evidence.c: files a call's device time and the class of its behaviour."""

from typing import NamedTuple

from ...data.layout import Class, Column, Resolved, Series, Table
from . import state
from .call_records import CallRecord
from .store import Figures


class Exit(NamedTuple):
    figures: Figures
    entered_ns: int
    record: CallRecord
    flops: float
    bytes_moved: float
    stands_for: float
    first: bool
    shared: bool
    mute: bool


def _classify(host: float, device: float, queued: float) -> int:
    ratio, gap, drain_gaps, drain_share, *_ = state.limits
    ready = queued + device
    if ready >= ratio * host and device >= gap:
        return Class.ASYNC
    if queued < gap or queued * ratio < host or queued - host > gap:
        return Class.REST
    if host - queued <= drain_gaps * gap + drain_share * host:
        return Class.BACKLOG
    return Class.BEHIND if ready - host <= gap else Class.REST


def file_call(call: Exit, device: int, queued_ns: int | None) -> None:
    figures, host, queued = call.figures, call.record.host_ns, queued_ns or 0
    ready = queued + device
    placed = -1 if queued_ns is None else queued_ns
    figures.add_call(Series.DEVICE, call.record._replace(queued_ns=placed, device_ns=device))
    kind = Class.UNPLACED
    if queued_ns is not None:
        figures.add(Series.QUEUED, queued)
        figures.add(Series.READY, ready)
        kind = _classify(host, device, queued)
    for column, work in ((Resolved.FLOPS, call.flops), (Resolved.BYTES, call.bytes_moved)):
        if work >= 0:
            figures.add_to(Table.RESOLVED, column, work, max(host, ready), device)
    if call.mute:
        return
    table = Table.FIRST_EVIDENCE if call.first else Table.EVIDENCE
    table += Class.SHARED if call.shared else kind
    many, weight = call.stands_for, max(host, device)
    unreported, tracks = max(0, min(device, ready - host)), ready - host <= state.limits.gap_ns
    sums = (1, weight, host, device, queued, min(queued, host), unreported, tracks)
    figures.add_to(table, Column.CHOSEN, 1, many * (many - 1) * weight**2)
    figures.add_to(table, Column.CALLS, *(many * each for each in sums))


def file_error(call: Exit) -> None:
    call.figures.add_to(Table.RESOLVED, Resolved.DEVICE_ERROR, 1)
