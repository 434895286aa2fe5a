"""Classifies and stores a call that has device time, as in native/store/device_stats.c."""

from typing import NamedTuple

from ...data.layout import (
    FIRST_EVIDENCE_TABLES,
    LATER_EVIDENCE_TABLES,
    Class,
    EvidenceColumn,
    Readback,
    Series,
    Table,
)
from ...runtime.thresholds import DRAIN_GAPS, DRAIN_SHARE
from . import state
from .call_records import CallRecord
from .region_stats import Stats


class EndedCall(NamedTuple):
    stats: Stats
    entered_ns: int
    record: CallRecord
    flops: float
    bytes_moved: float
    weight: float
    first: bool
    shared: bool
    unclassified: bool


def _classify(host: float, device: float, queued: float) -> int:
    ratio, gap = state.ratio, state.gap_ns
    ready = queued + device
    if ready >= ratio * host and device >= gap:
        return Class.ASYNC
    if queued < gap or queued * ratio < host or queued - host > gap:
        return Class.REST
    if host - queued <= DRAIN_GAPS * gap + DRAIN_SHARE * host:
        return Class.BACKLOG
    return Class.BEHIND if ready - host <= gap else Class.REST


def add_call(call: EndedCall, device: int, queued_ns: int | None) -> None:
    stats, host, queued = call.stats, call.record.host_ns, queued_ns or 0
    ready = queued + device
    placed = -1 if queued_ns is None else queued_ns
    stats.add_call(Series.DEVICE, call.record._replace(queued_ns=placed, device_ns=device))
    kind = Class.UNPLACED
    if queued_ns is not None:
        stats.add(Series.QUEUED, queued)
        stats.add(Series.READY, ready)
        kind = _classify(host, device, queued)
    for column, work in ((Readback.FLOPS, call.flops), (Readback.BYTES, call.bytes_moved)):
        if work >= 0:
            stats.add_to(Table.READBACK, column, work, max(host, ready), device)
    if call.unclassified:
        return
    table = (FIRST_EVIDENCE_TABLES if call.first else LATER_EVIDENCE_TABLES)[
        Class.SHARED if call.shared else kind
    ]
    weight, longer_ns = call.weight, max(host, device)
    unreported, tracks = max(0, min(device, ready - host)), ready - host <= state.gap_ns
    sums = (1, longer_ns, host, device, queued, min(queued, host), unreported, tracks)
    stats.add_to(table, EvidenceColumn.CHOSEN, 1, weight * (weight - 1) * longer_ns**2)
    stats.add_to(table, EvidenceColumn.CALLS, *(weight * each for each in sums))


def add_error(call: EndedCall) -> None:
    call.stats.add_to(Table.READBACK, Readback.DEVICE_ERROR, 1)
