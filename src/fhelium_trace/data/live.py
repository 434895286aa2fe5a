"""Reads a live store, whether its process is running, gone, or this one."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import checks, journal, layout
from .histogram import Histogram, combine
from .layout import Kind, Process, Table
from .live_activity import read_activity
from .model import RegionData, RegionId, RunData, blank_tables, with_rank
from .timeline import BUCKET_MASK, Timeline, timeline_of

_CELL = np.dtype(
    [
        ("owner", "<u4"),
        ("part", "<u2"),
        ("series", "u1"),
        ("kind", "u1"),
        ("payload", "u1", layout.PAYLOAD_BYTES),
    ]
)
_WINDOW = np.dtype(
    [("key", "<i8"), ("count", "<i8"), ("total_ns", "<f8"), ("counts", "<u4", layout.WINDOW_COUNTS)]
)
_CALL = np.dtype([("owner", "<u4"), *journal.MEASURED])
Cells = NDArray[np.void]
T = TypeVar("T")


def _descriptions(cells: Cells) -> dict[int, Any]:
    """Each owner's newest description that was written out in full."""
    versions: dict[int, list[bytearray]] = defaultdict(list)
    for cell in cells[cells["kind"] == Kind.TEXT]:
        texts = versions[int(cell["owner"])]
        if cell["part"] == 0 or not texts:
            texts.append(bytearray())
        texts[-1] += cell["payload"].tobytes().rstrip(b"\0")
    descriptions = {}
    for owner, texts in versions.items():
        for text in reversed(texts):
            with contextlib.suppress(ValueError):
                descriptions[owner] = checks.parse_json(bytes(text))
                break
    return descriptions


def _tables(cells: Cells) -> dict[int, NDArray[np.float64]]:
    tables: dict[int, NDArray[np.float64]] = defaultdict(blank_tables)
    for cell in cells[(cells["kind"] == Kind.SUMS) & (cells["series"] < Table.COUNT)]:
        tables[int(cell["owner"])][cell["series"]] = cell["payload"].view("<f8")
    return tables


def _histogram(cells: Cells) -> Histogram | None:
    """From the cells of one owner and series."""
    buckets, counts = [], []
    for kind, word in ((Kind.NARROW, "<u2"), (Kind.WIDE, "<i8")):
        pages = cells[cells["kind"] == kind]
        grid = np.ascontiguousarray(pages["payload"]).view(word)
        rows, columns = grid.nonzero()
        buckets.append(pages["part"][rows].astype(np.int64) * grid.shape[1] + columns)
        counts.append(grid[rows, columns].astype(np.int64))
    found, tallies = np.concatenate(buckets), np.concatenate(counts)
    summaries = cells[cells["kind"] == Kind.SUMMARY]
    if not len(found) or not len(summaries):
        return None
    if found.max() >= layout.BUCKETS or tallies.min() < 0:
        raise ValueError("a histogram is out of range")
    low, high, inverted_min, greatest = summaries[0]["payload"].view("<u8")[:4].tolist()
    least = min(greatest, inverted_min ^ (2**64 - 1))
    return Histogram(*combine(found.astype(np.uint16), tallies), high << 64 | low, least, greatest)


def _timeline(cells: Cells) -> Timeline | None:
    """From the cells of one owner and series."""
    windows = np.ascontiguousarray(cells["payload"]).view(_WINDOW)[:, 0]
    pages, windows = cells["part"][windows["key"] != 0], windows[windows["key"] != 0]
    if not len(windows):
        return None
    checks.check_windows(windows["key"], windows["total_ns"])
    grid = windows["counts"].astype(np.int64)
    for row in np.flatnonzero(grid.max(axis=1) == 2**32 - 1):  # the window's count has the rest
        grid[row, grid[row].argmax()] += max(0, windows["count"][row] - grid[row].sum())
    rows, columns = grid.nonzero()
    buckets = pages[rows].astype(np.int64) * layout.WINDOW_COUNTS + columns
    if buckets.max(initial=0) > BUCKET_MASK:
        raise ValueError("a time window is damaged")
    return timeline_of(windows["key"], windows["total_ns"], rows, buckets, grid[rows, columns])


def _journal(cells: Cells, process: str, identities: Mapping[int, RegionId]) -> journal.Journal:
    payloads = cells["payload"][cells["kind"] == Kind.CALLS, : layout.CALLS_A_CELL * _CALL.itemsize]
    records = np.ascontiguousarray(payloads).view(_CALL).ravel()
    owners = np.array(sorted(identities), np.uint32)
    records = records[np.isin(records["owner"], owners)]
    marks = np.array([journal.mark_of(identities[owner]) for owner in owners.tolist()], np.uint64)
    calls = np.zeros(len(records), journal.CALL)
    calls["process"] = journal.mark_of(process)
    calls["region"] = marks[owners.searchsorted(records["owner"])]
    for name, _ in journal.MEASURED:
        calls[name] = records[name]
    return journal.distinct(journal.possible(calls))


def _by_owner_and_series(
    cells: Cells, kinds: tuple[int, ...], read: Callable[[Cells], T | None]
) -> dict[int, dict[int, T]]:
    rows = np.flatnonzero(np.isin(cells["kind"], kinds))
    names = cells["owner"][rows].astype(np.int64) << 8 | cells["series"][rows]
    order = np.argsort(names, kind="stable")
    distinct, starts = np.unique(names[order], return_index=True)
    found: dict[int, dict[int, T]] = defaultdict(dict)
    for name, group in zip(distinct.tolist(), np.split(rows[order], starts[1:]), strict=False):
        if each := read(cells[group]):
            found[name >> 8][name & 0xFF] = each
    return found


def _times(table: NDArray[np.float64], age_ns: int) -> dict[str, float]:
    since = float(table[Process.COVERED_SINCE_NS])
    wall = max(float(table[Process.LATEST_NS]), since - 1, age_ns)
    covered = float(table[Process.COVERED_NS]) + (wall + 1 - since if since else 0)
    return {"wall_ms": wall / 1e6, "outside_ms": max(0.0, wall - covered) / 1e6}


def read_store(
    content: bytes, *, age_ns: int | None = None, process: dict[str, Any] | None = None
) -> RunData:
    """The store's own process passes its `age_ns` and a fresher `process` record.

    To anyone else, the process's time ends where it said so, or with its last entry or exit.
    """
    if len(content) < layout.CELL_BYTES:
        raise ValueError("it is cut short")
    checks.require_version(
        int.from_bytes(content[len(layout.MAGIC) : len(layout.HEADER)], "little"), layout.VERSION
    )
    cells = np.frombuffer(content, _CELL, len(content) // layout.CELL_BYTES)[1:]
    descriptions, tables = _descriptions(cells), _tables(cells)
    histograms = _by_owner_and_series(cells, (Kind.SUMMARY, Kind.NARROW, Kind.WIDE), _histogram)
    timelines = _by_owner_and_series(cells, (Kind.WINDOW,), _timeline)
    saved_process = descriptions.pop(layout.PROCESS, {})
    age_ns = int(saved_process.pop("age_ns", 0)) if age_ns is None else age_ns
    times = _times(checks.checked_tables(tables[layout.PROCESS])[0], age_ns)
    record = checks.checked_process({**(process or saved_process), **times})
    identities = {owner: checks.checked_region_id(each) for owner, each in descriptions.items()}
    activity = read_activity(cells, identities)
    regions = {
        identity: with_rank(
            RegionData(
                checks.checked_tables(tables[owner]),
                histograms[owner],
                {},
                timelines[owner],
                activity.get(owner),
            ),
            record["rank"],
        )
        for owner, identity in identities.items()
    }
    calls = _journal(cells, record["id"], identities)
    return RunData(
        (record,), regions, histograms[layout.PROCESS], calls, activity.get(layout.PROCESS)
    )
