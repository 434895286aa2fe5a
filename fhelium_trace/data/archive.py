"""The snapshot file: a ZIP archive of a JSON manifest and some arrays. See docs/file-format.md."""

import json
import zipfile
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..runtime.thresholds import LONGEST_NAME
from . import checks, journal
from .activity import ActivityData, Ranking, blank_activity_tables, ranking_of, ranks_kernels
from .archive_clips import CLIP_MEMBERS, read_clips, write_clips
from .archive_profile import read_profile, write_profile
from .buckets import GREATEST_NS
from .histogram import Histogram, Integers, PackedHistograms, Rows, end_to_end
from .identities import RegionId
from .layout import BUCKETS, RANKINGS, WORDS, LineKind, LineSeries, Table
from .lines import LineId, Lines, lines_of
from .model import SERIES_BITS, Details, Histograms, PackedRegions, RunData
from .slow_calls import SLOW_CALL, SlowCalls, is_whole
from .timeline import BUCKET_BITS, PackedTimelines, Timeline, rows_of_windows

FORMAT = "fhelium_trace snapshot"
VERSION = 1
MAGIC = b"PK\x03\x04"
LARGEST_MEMBER_BYTES = 1 << 30
# The counts are in the first of these members that can hold them all.
_COUNTS = {"counts.u8": "u1", "counts.u16": "<u2", "counts.u32": "<u4", "counts.i64": "<i8"}
_WINDOW = np.dtype([("key", "<i8"), ("total_ns", "<f8")])


def _rows(tables: NDArray[np.float64]) -> list[list[float]]:
    return [row[: row.nonzero()[0].max(initial=-1) + 1].tolist() for row in tables]


def _region_tables(records: list[dict[str, Any]], content: bytes) -> NDArray[np.float64]:
    """The tables of all regions. As JSON, they would be a fifth of the cost of loading."""
    lengths = np.zeros((len(records), Table.COUNT), np.int64)
    saved = np.array([record["tables"] for record in records], np.int64, ndmin=2)
    if saved.ndim != 2 or saved.shape[1] > Table.COUNT or ((saved < 0) | (saved > WORDS)).any():
        raise ValueError("a region's sums are damaged")
    lengths[:, : saved.shape[1]] = saved  # an earlier release may have had fewer tables
    tables, sums = np.zeros((*lengths.shape, WORDS)), np.frombuffer(content, "<f8")
    if len(sums) != lengths.sum():
        raise ValueError("a region's sums are damaged")
    left_out = WORDS - lengths.ravel()
    tables.put(np.arange(len(sums)) + (left_out.cumsum() - left_out).repeat(lengths.ravel()), sums)
    return checks.checked_tables(tables)


def _activity_record(activity: ActivityData | None) -> dict[str, Any]:
    if activity is None:
        return {}
    rankings = [[[name, *sums] for name, sums in each.items()] for each in activity.rankings]
    return {"activity": {"tables": _rows(activity.tables), "rankings": rankings}}


def _ranked(series: int, name: Any) -> str | RegionId:
    if ranks_kernels(series):
        return str(name)[:LONGEST_NAME]
    path, key = name
    return checks.checked_region_id({"path": path, "key": key}) if path else RegionId((), None)


def _activity(owner: Mapping[str, Any]) -> ActivityData | None:
    if (record := owner.get("activity")) is None:
        return None
    tables = blank_activity_tables()
    rankings: list[Ranking] = [{}] * RANKINGS  # an earlier release may have had fewer of both
    for table, row in enumerate(record["tables"][: len(tables)]):
        if row:
            tables[table, : len(row)] = row[: tables.shape[1]]
    for series, entries in enumerate(record["rankings"][:RANKINGS]):
        if entries:
            rankings[series] = ranking_of(
                (_ranked(series, name), count, ns) for name, count, ns in entries
            )
    return ActivityData(tables, tuple(rankings))


def _lines_record(lines: Lines) -> dict[str, Any]:
    rows = [[*identity, line.sums, line.origin] for identity, line in lines.items()]
    return {"lines": rows} if rows else {}


def _lines(owner: Mapping[str, Any]) -> Lines:
    if "lines" not in owner:
        return {}
    return lines_of(
        (
            LineId(checks.checked_source(source), int(kind), int(series)),
            checks.checked_line(sums, None if origin is None else checks.checked_source(origin)),
        )
        for source, kind, series, sums, origin in owner["lines"]
        if kind in range(LineKind.OTHER + 1) and series in range(LineSeries.COUNT)
    )


def _slow_calls(records: list[dict[str, Any]], content: bytes) -> list[SlowCalls]:
    calls = np.frombuffer(content, SLOW_CALL)
    counts = [int(record.get("slow_calls", 0)) for record in records]
    if min(counts, default=0) < 0 or sum(counts) != len(calls) or not is_whole(calls).all():
        raise ValueError("a region's slow calls are damaged")
    return [calls[start:end] for start, end in pairwise(accumulate(counts, initial=0))]


def _members(run: RunData) -> dict[str, bytes]:
    buckets, counts, windows, sums = [], [], [], list[float]()

    def describe_tables(tables: NDArray[np.float64]) -> list[int]:
        rows = _rows(tables)
        sums.extend(value for row in rows for value in row)
        return [len(row) for row in rows]

    def describe_timeline(series: int, timeline: Timeline) -> list[int]:
        buckets.append(timeline.cells)
        counts.append(timeline.counts)
        windows.append(heads := np.empty(len(timeline.keys), _WINDOW))
        heads["key"], heads["total_ns"] = timeline.keys, timeline.totals_ns
        return [series, len(heads), len(timeline.cells)]

    def describe(series: int, histogram: Histogram) -> dict[str, int]:
        buckets.append(histogram.buckets)
        counts.append(histogram.counts)
        summary = {name: getattr(histogram, name) for name in ("total_ns", "min_ns", "max_ns")}
        return {"series": series, "buckets": len(histogram.buckets), **summary}

    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "processes": run.processes,
        "costs": [describe(*each) for each in sorted(run.costs.items())],
        **_activity_record(run.activity),
        **_lines_record(run.lines),
        "regions": [
            {
                "path": identity.path,
                "key": identity.key,
                "tables": describe_tables(region.tables),
                "histograms": [describe(*each) for each in sorted(region.histograms.items())],
                "timelines": [describe_timeline(*x) for x in sorted(region.timelines.items())],
                "ranks": [[rank, *own] for rank, own in region.by_rank.items()],
                "slow_calls": len(region.slow_calls),
                "defined": region.defined_at and region.defined_at[:2],
                **_activity_record(region.activity),
                **_lines_record(region.lines),
            }
            for identity, region in run.regions.items()
        ],
    }
    wide = end_to_end(counts, np.int64)
    name = next(n for n, kind in _COUNTS.items() if wide.max(initial=0) <= np.iinfo(kind).max)
    return {
        "manifest.json": json.dumps(manifest, allow_nan=False).encode(),
        "tables.f64": np.array(sums, "<f8").tobytes(),
        "buckets.u16": end_to_end(buckets, np.uint16).astype("<u2").tobytes(),
        name: wide.astype(_COUNTS[name]).tobytes(),
        "windows.bin": b"".join(each.tobytes() for each in windows),
        "calls.bin": run.journal.tobytes(),
        "slow.bin": b"".join(region.slow_calls.tobytes() for region in run.regions.values()),
        **(
            {"profile.json": write_profile(run.profile, list(run.regions))}
            if run.profile.rows
            else {}
        ),
        **write_clips(run.clips, list(run.regions)),
    }


def write_archive(run: RunData, file: BinaryIO) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        for name, content in _members(run).items():
            archive.writestr(name, content)


def _member(archive: zipfile.ZipFile, name: str, *, optional: bool = False) -> bytes:
    if name not in archive.namelist():
        if optional:
            return b""
        raise ValueError(f"it is a ZIP archive without {name}")
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile unpacks the others whole, whatever size they claim
        raise ValueError(f"{name} is compressed in a way that snapshots never are")
    size = archive.getinfo(name).file_size
    size *= 8 // np.dtype(_COUNTS.get(name, "<i8")).itemsize  # counts are widened to 64 bits
    if size > LARGEST_MEMBER_BYTES:
        raise ValueError(f"{name} would unpack to {size:,} bytes, over the limit of 1 GiB")
    with archive.open(name) as member:
        return member.read(size)


def _are_parts(values: NDArray[Any], sizes: Integers) -> bool:
    """Whether the values hold parts of these sizes, end to end, and ascend within each."""
    if not ((sizes > 0) & (sizes <= len(values))).all() or sizes.sum() > len(values):
        return False
    falls = np.append(values[1:] <= values[:-1], False)
    falls[sizes.cumsum() - 1] = False
    return not falls.any()


def _timelines(
    archive: zipfile.ZipFile, labels: Integers, lengths: Integers, cells: Rows
) -> PackedTimelines:
    windows = np.frombuffer(_member(archive, "windows.bin", optional=True), _WINDOW)
    keys, totals_ns = windows["key"].copy(), windows["total_ns"].copy()
    checks.check_windows(keys, totals_ns)
    last_windows = cells.buckets[cells.sizes.cumsum() - 1] >> BUCKET_BITS
    if not _are_parts(keys, lengths) or (last_windows != lengths - 1).any():
        raise ValueError("a time window is damaged")
    rows = rows_of_windows(*cells)
    if (count := len(rows.sizes)) != lengths.sum():
        raise ValueError("a time window is empty")
    return PackedTimelines(labels, lengths, keys[:count], totals_ns[:count], rows)


def _series(
    archive: zipfile.ZipFile, manifest: dict[str, Any]
) -> tuple[Histograms, PackedHistograms, PackedTimelines]:
    """The costs, and the regions' histograms and timelines. They all share two arrays."""
    buckets = np.frombuffer(_member(archive, "buckets.u16"), "<u2")
    name = next((each for each in _COUNTS if each in archive.namelist()), "counts.i64")
    counts = np.frombuffer(_member(archive, name), _COUNTS[name])
    heads: list[Any] = []  # five numbers for each part of the arrays
    summaries = []
    for owner, record in enumerate([{"histograms": manifest["costs"]}, *manifest["regions"]], -1):
        for each in record["histograms"]:
            heads += False, owner, each["series"], 0, each["buckets"]
            summaries.append((int(each["total_ns"]), int(each["min_ns"]), int(each["max_ns"])))
        for series, windows, cells in record.get("timelines", ()):
            heads += True, owner, series, windows, cells
    kinds, owners, series, lengths, sizes = np.fromiter(heads, np.int64).reshape(-1, 5).T
    if not (
        len(buckets) == len(counts)
        and buckets.max(initial=0) < BUCKETS
        and _are_parts(buckets, sizes)
        and not (series >> SERIES_BITS).any()
        and all(
            0 <= low <= high <= GREATEST_NS and 0 <= total < 2**128
            for total, low, high in summaries
        )
    ):
        raise ValueError("a histogram is damaged")

    def rows(chosen: NDArray[np.bool_]) -> Rows:
        """Of the first parts, as far as `chosen` goes."""
        own = sizes[: len(chosen)]
        end = len(taken := chosen.repeat(own))
        return Rows(own[chosen], buckets[:end][taken], counts[:end][taken])

    labels, is_timeline, costs = owners << SERIES_BITS | series, kinds > 0, len(manifest["costs"])
    is_histogram = ~is_timeline & (owners >= 0)
    return (
        PackedHistograms(series[:costs], summaries[:costs], rows(owners[:costs] < 0)).unpacked(),
        PackedHistograms(labels[is_histogram], summaries[costs:], rows(is_histogram)),
        _timelines(archive, labels[is_timeline], lengths[is_timeline], rows(is_timeline)),
    )


def _details(record: dict[str, Any], slow_calls: SlowCalls) -> Details:
    by_rank = {int(r): (+a, +b, +c, +d) for r, a, b, c, d in record.get("ranks", ())}
    return by_rank, _activity(record), _lines(record), slow_calls, checks.checked_definition(record)


def read_archive(file: BinaryIO) -> RunData:
    """The result still needs `checks.checked_run`."""
    with zipfile.ZipFile(file) as archive:
        manifest = checks.parse_json(_member(archive, "manifest.json"))
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise ValueError("it is some other program's archive")
        checks.require_version(manifest["version"], VERSION)
        records = manifest["regions"]
        tables = _region_tables(records, _member(archive, "tables.f64"))
        costs, histograms, timelines = _series(archive, manifest)
        calls = np.frombuffer(_member(archive, "calls.bin", optional=True), journal.CALL)
        slow_calls = _slow_calls(records, _member(archive, "slow.bin", optional=True))
        identities = list(map(checks.checked_region_id, records))
        profile = read_profile(_member(archive, "profile.json", optional=True), identities)
        described, spans = (_member(archive, x, optional=True) for x in CLIP_MEMBERS)
    clips = read_clips(described, spans, identities)
    details = list(map(_details, records, slow_calls))
    regions = PackedRegions(identities, tables, histograms, timelines, details)
    processes = tuple(checks.checked_process(process) for process in manifest["processes"])
    checks.check_activities([activity := _activity(manifest), *(each[1] for each in details)])
    calls = journal.possible(calls)
    return RunData(processes, regions, costs, calls, activity, _lines(manifest), profile, clips)
