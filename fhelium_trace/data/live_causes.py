"""Reads a live store's source lines and slow calls."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.sources import REST, UNKNOWN, Source
from . import checks, journal, layout
from .debug_info import checked_frames, look_up
from .histogram import run_starts
from .layout import Kind, LineKind, LineSeries, SpecialSource
from .lines import LineId, Lines, LineSums, lines_of
from .live_activity import read_names
from .slow_calls import MEASURED, SLOW_CALL, SlowCalls, is_whole

_LINE = np.dtype(layout.LINE_ENTRY_FIELDS)
_SLOW = np.dtype(layout.SLOW_RECORD_FIELDS)


def read_sources(cells: NDArray[np.void], kind: int) -> dict[int, Source]:
    described = {}
    for number, text in read_names(cells, kind).items():
        with contextlib.suppress(ValueError):  # it was still being written
            described[number] = checks.parse_json(text)
    look_up(x for fields in described.values() for each in fields[4:] for x in checked_frames(each))
    return {number: checks.checked_live_source(each) for number, each in described.items()}


def read_lines(cells: NDArray[np.void], described: Mapping[int, Source]) -> dict[int, Lines]:
    """By owner."""
    sources = {**described, SpecialSource.REST: REST}
    cells = cells[cells["kind"] == Kind.LINE]
    entries = np.ascontiguousarray(cells["payload"][:, : _LINE.itemsize]).view(_LINE).ravel()
    found: dict[int, list[tuple[LineId, LineSums]]] = defaultdict(list)
    places: Iterable[Any] = zip(
        cells["owner"].tolist(), cells["series"].tolist(), entries.tolist(), strict=True
    )
    for owner, series, (source, origin, kind, row) in places:
        sums = list(map(float, row))
        if series < LineSeries.COUNT and kind <= LineKind.OTHER and any(sums):
            identity = LineId(sources.get(source, UNKNOWN), kind, series)
            found[owner].append((identity, checks.checked_line(sums, sources.get(origin))))
    return {owner: lines_of(each) for owner, each in found.items()}


def read_slow_calls(
    cells: NDArray[np.void], process: str, marks: Mapping[int, int], latest: journal.Journal
) -> dict[int, SlowCalls]:
    """By owner. `marks` are the regions' marks, and `latest` has the calls' device times."""
    size = layout.SLOW_CALLS_A_CELL * _SLOW.itemsize
    records = np.ascontiguousarray(cells["payload"][cells["kind"] == Kind.SLOW, :size])
    records = records.view(_SLOW).ravel()
    records = records[np.isin(records["owner"], list(marks)) & is_whole(records)]
    records = records[records["owner"].argsort(kind="stable")]
    timed = latest[latest["device_ns"] >= 0][["region", "ended_ns", "device_ns"]].tolist()
    device_ns = {(region, ended_ns): ns for region, ended_ns, ns in timed}
    calls = np.zeros(len(records), SLOW_CALL)
    calls["process"] = journal.mark_of(process)
    calls["child"] = np.array([marks.get(each, 0) for each in records["child"].tolist()], np.uint64)
    calls["device_ns"] = [
        device_ns.get((marks[owner], ended_ns), -1)
        for owner, ended_ns in records[["owner", "ended_ns"]].tolist()
    ]
    for name, *_ in MEASURED:
        calls[name] = records[name]
    bounds = pairwise([*run_starts(records["owner"]).tolist(), len(records)])
    return {records["owner"].item(start): calls[start:end] for start, end in bounds}
