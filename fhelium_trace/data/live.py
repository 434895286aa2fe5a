"""Reads a live store, whether its process is running, gone, or this one.

It works on all regions at once. NumPy lets go of the GIL in most calls, and beside a busy thread it
takes 5 ms to get it back, so a few calls for each region would add up to minutes.
"""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from mmap import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import checks, journal, layout
from .cells import HEADER, MAGIC, covered_ns
from .debug_info import checked_frames, look_up
from .histogram import Histogram, Integers, combine_sparse, run_starts
from .layout import Kind, Process, Table
from .live_activity import read_activity, read_kernel_names
from .live_causes import read_lines, read_slow_calls, read_sources
from .live_clips import Labeller, read_clips
from .live_profile import latest_sample_ns, read_profile, read_stacks
from .model import RegionData, RunData, by_owner, with_rank
from .slow_calls import NO_SLOW_CALLS
from .timeline import BUCKET_MASK, Timeline, timelines_of

_CELL = np.dtype([*layout.CELL_HEADER_FIELDS, ("payload", "u1", layout.PAYLOAD_BYTES)])
_WINDOW = np.dtype(layout.WINDOW_FIELDS)
_CALL = np.dtype(layout.CALL_RECORD_FIELDS)
Cells = NDArray[np.void]


def _descriptions(cells: Cells) -> dict[int, Any]:
    """Each owner's newest description that was written out in full. C may give any bytes."""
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
                descriptions[owner] = checks.parse_json(text.decode(errors="surrogateescape"))
                break
    return descriptions


def _tables(cells: Cells, owners: list[int]) -> dict[int, NDArray[np.float64]]:
    """`owners` ascend."""
    tables = np.zeros((len(owners), Table.COUNT, layout.WORDS))
    is_table = (cells["kind"] == Kind.SUMS) & (cells["series"] < Table.COUNT)
    cells = cells[is_table & np.isin(cells["owner"], owners)]
    tables[np.searchsorted(owners, cells["owner"]), cells["series"]] = _payloads(cells, "<f8")
    return dict(zip(owners, checks.checked_tables(tables), strict=True))


def _payloads(cells: Cells, kind: Any) -> NDArray[Any]:
    return np.asarray(np.ascontiguousarray(cells["payload"]).view(kind))


def _groups(cells: Cells) -> Integers:
    """The owner and the series of each cell, as one number."""
    return np.asarray(cells["owner"].astype(np.int64) << 8 | cells["series"])


def _histograms(cells: Cells) -> dict[int, Histogram]:
    places, counts = [], []
    for kind, word in ((Kind.NARROW, "<u2"), (Kind.WIDE, "<i8")):
        pages = cells[cells["kind"] == kind]
        grid = _payloads(pages, word)
        rows, columns = grid.nonzero()
        buckets = pages["part"].astype(np.int64)[rows] * grid.shape[1] + columns
        if buckets.max(initial=0) >= layout.BUCKETS or grid.min(initial=0) < 0:
            raise ValueError("a histogram is out of range")
        places.append(_groups(pages)[rows] << 16 | buckets)
        counts.append(grid[rows, columns].astype(np.int64))
    found, tallies = combine_sparse(np.concatenate(places), np.concatenate(counts))
    heads = cells[cells["kind"] == Kind.SUMMARY]
    summaries = dict(
        zip(_groups(heads).tolist(), _payloads(heads, "<u8")[:, :4].tolist(), strict=True)
    )
    histograms, own_buckets = {}, found.astype(np.uint16)
    for start, end in pairwise([*run_starts(found >> 16).tolist(), len(found)]):
        if (group := int(found[start]) >> 16) in summaries:
            low, high, inverted_min, greatest = summaries[group]
            least = min(greatest, inverted_min ^ (2**64 - 1))
            histograms[group] = Histogram(
                own_buckets[start:end], tallies[start:end], high << 64 | low, least, greatest
            )
    return histograms


def _timelines(cells: Cells) -> dict[int, Timeline]:
    cells = cells[cells["kind"] == Kind.WINDOW]
    cells = cells[_payloads(cells, _WINDOW)["key"][:, 0] != 0]
    if not len(cells):
        return {}
    cells = cells[_groups(cells).argsort(kind="stable")]
    windows = _payloads(cells, _WINDOW)[:, 0]
    checks.check_windows(windows["key"], windows["total_ns"])
    grid = windows["counts"].astype(np.int64)
    for row in np.flatnonzero(grid.max(axis=1) == 2**32 - 1):  # the window's count has the rest
        grid[row, grid[row].argmax()] += max(0, windows["count"][row] - grid[row].sum())
    rows, columns = grid.nonzero()
    buckets = cells["part"].astype(np.int64)[rows] * layout.WINDOW_COUNTS + columns
    if buckets.max(initial=0) > BUCKET_MASK:
        raise ValueError("a time window is damaged")
    keys, totals_ns = windows["key"], windows["total_ns"]
    return timelines_of(_groups(cells), keys, totals_ns, rows, buckets, grid[rows, columns])


def _journal(cells: Cells, process: str, marks_by_owner: Mapping[int, int]) -> journal.Journal:
    payloads = cells["payload"][cells["kind"] == Kind.CALLS, : layout.CALLS_A_CELL * _CALL.itemsize]
    records = np.ascontiguousarray(payloads).view(_CALL).ravel()
    owners = np.array(sorted(marks_by_owner), np.uint32)
    records = records[np.isin(records["owner"], owners)]
    marks = np.array([marks_by_owner[owner] for owner in owners.tolist()], np.uint64)
    calls = np.zeros(len(records), journal.CALL)
    calls["process"] = journal.mark_of(process)
    calls["region"] = marks[owners.searchsorted(records["owner"])]
    for name, _ in journal.MEASURED:
        calls[name] = records[name]
    return journal.trimmed(journal.distinct(journal.possible(calls)))


def _times(table: NDArray[np.float64], age_ns: int, idle_ns: int) -> dict[str, float]:
    since = float(table[Process.COVERED_SINCE_NS])
    age = max(float(table[Process.LATEST_NS]), since - 1, age_ns)
    wall, covered = age - idle_ns, covered_ns(table.tolist(), age)
    idle = {"between_cells_ms": idle_ns / 1e6} if idle_ns else {}
    return {"wall_ms": wall / 1e6, "outside_ms": max(0.0, wall - covered) / 1e6, **idle}


def read_store(
    content: bytes | mmap, *, age_ns: int | None = None, process: dict[str, Any] | None = None
) -> RunData:
    """The store's own process passes its `age_ns` and a fresher `process` record.

    To anyone else, the process's time ends where it said so, or with its last entry, exit or
    sample.
    """
    if len(content) < layout.CELL_BYTES:
        raise ValueError("it is cut short")
    checks.require_version(
        int.from_bytes(content[len(MAGIC) : len(HEADER)], "little"), layout.STORE_VERSION
    )
    cells = np.frombuffer(content, _CELL, len(content) // layout.CELL_BYTES)[1:]
    descriptions = _descriptions(cells)
    tables = _tables(cells, sorted({layout.PROCESS, *descriptions}))
    histograms = by_owner(_histograms(cells))
    timelines = by_owner(_timelines(cells))
    saved_process = descriptions.pop(layout.PROCESS, {})
    if age_ns is None:
        age_ns = max(int(saved_process.pop("age_ns", 0)), latest_sample_ns(cells))
    facts = dict(process or saved_process)
    times = _times(tables[layout.PROCESS][0], age_ns, int(facts.pop("idle_ns", 0)))
    record = checks.checked_process({**facts, **times})
    look_up(x for each in descriptions.values() for x in checked_frames(each.get("frames", ())))
    identities = {owner: checks.checked_region_id(each) for owner, each in descriptions.items()}
    names, sources = read_kernel_names(cells), read_sources(cells, Kind.SOURCE)
    activity, stacks = read_activity(cells, identities, names), read_stacks(cells)
    marks = {owner: journal.mark_of(identity) for owner, identity in identities.items()}
    calls = _journal(cells, record["id"], marks)
    lines, slow_calls = (
        read_lines(cells, sources),
        read_slow_calls(cells, record["id"], marks, calls),
    )
    regions = {
        identity: with_rank(
            RegionData(
                tables[owner],
                histograms[owner],
                {},
                timelines[owner],
                activity.get(owner),
                lines.get(owner, {}),
                slow_calls.get(owner, NO_SLOW_CALLS),
                checks.checked_definition(descriptions[owner]),
            ),
            record["rank"],
        )
        for owner, identity in identities.items()
    }
    return RunData(
        (record,),
        regions,
        histograms[layout.PROCESS],
        calls,
        activity.get(layout.PROCESS),
        lines.get(layout.PROCESS, {}),
        read_profile(cells, record, identities, stacks, names),
        read_clips(cells, record, Labeller(identities, stacks, sources, names)),
    )
