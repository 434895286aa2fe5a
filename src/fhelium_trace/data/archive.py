"""The snapshot file: a ZIP archive of a JSON manifest and two arrays. See docs/file-format.md."""

import contextlib
import json
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np

from . import checks
from .histogram import Buckets, Histogram, Integers
from .layout import BUCKETS, GREATEST_NS, WORDS, Table
from .model import Histograms, RegionData, RunData, blank_tables

FORMAT = "fhelium_trace snapshot"
VERSION = 1
MAGIC = b"PK\x03\x04"
LARGEST_MEMBER_BYTES = 1 << 30


def _members(run: RunData) -> dict[str, bytes]:
    buckets, counts = bytearray(), bytearray()

    def describe(histograms: Histograms) -> list[dict[str, int]]:
        records = []
        for series, histogram in sorted(histograms.items()):
            buckets.extend(histogram.buckets.astype("<u2").tobytes())
            counts.extend(histogram.counts.astype("<i8").tobytes())
            records.append(
                {
                    "series": series,
                    "buckets": len(histogram.buckets),
                    "total_ns": histogram.total_ns,
                    "min_ns": histogram.min_ns,
                    "max_ns": histogram.max_ns,
                }
            )
        return records

    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "processes": run.processes,
        "costs": describe(run.costs),
        "regions": [
            {
                "path": identity.path,
                "key": identity.key,
                "tables": [
                    row[: row.nonzero()[0].max(initial=-1) + 1].tolist() for row in region.tables
                ],
                "histograms": describe(region.histograms),
                "ranks": [[rank, *sums] for rank, sums in region.by_rank.items()],
            }
            for identity, region in run.regions.items()
        ],
    }
    return {
        "manifest.json": json.dumps(manifest, allow_nan=False).encode(),
        "buckets.u16": bytes(buckets),
        "counts.i64": bytes(counts),
    }


def write_archive(run: RunData, path: str) -> None:
    """Write beside `path` and rename, so that `path` is never seen half written."""
    members = _members(run)
    path = os.path.realpath(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"{path} is not a regular file")
    draft = os.path.join(os.path.dirname(path), f".{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
                for name, content in members.items():
                    archive.writestr(name, content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, path) from None
        raise


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise ValueError(f"it is a ZIP archive without {name}")
    size = archive.getinfo(name).file_size
    if size > LARGEST_MEMBER_BYTES:
        raise ValueError(f"{name} would unpack to {size:,} bytes, over the limit of 1 GiB")
    with archive.open(name) as member:
        return member.read(size)


class _Arrays:
    """Hands out the arrays' contents in the manifest's order."""

    def __init__(self, buckets: Buckets, counts: Integers) -> None:
        self._buckets, self._counts, self._position = buckets, counts, 0

    def take(self, records: list[dict[str, Any]]) -> Histograms:
        histograms = {}
        for record in records:
            size = int(record["buckets"])
            part = slice(self._position, self._position + size)
            self._position += size
            buckets, counts = self._buckets[part], self._counts[part]
            total, least, most = (int(record[name]) for name in ("total_ns", "min_ns", "max_ns"))
            if not (
                0 < size == len(buckets) == len(counts)
                and (buckets[1:] > buckets[:-1]).all()
                and buckets[-1] < BUCKETS
                and counts.min() > 0
                and 0 <= least <= most <= GREATEST_NS
                and 0 <= total < 2**128
            ):
                raise ValueError("a histogram is damaged")
            histograms[int(record["series"])] = Histogram(buckets, counts, total, least, most)
        return histograms


def _region(record: dict[str, Any], arrays: _Arrays) -> RegionData:
    tables = blank_tables()
    for table, row in enumerate(record["tables"][: Table.COUNT]):
        if row:
            tables[table, : len(row)] = row[:WORDS]
    ranks = {int(r): (+a, +b, +c, +d) for r, a, b, c, d in record.get("ranks", ())}
    return RegionData(checks.checked_tables(tables), arrays.take(record["histograms"]), ranks)


def read_archive(file: BinaryIO) -> RunData:
    with zipfile.ZipFile(file) as archive:
        manifest = checks.parse_json(_member(archive, "manifest.json"))
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise ValueError("it is some other program's archive")
        checks.require_version(manifest["version"], VERSION)
        arrays = _Arrays(
            np.frombuffer(_member(archive, "buckets.u16"), "<u2"),
            np.frombuffer(_member(archive, "counts.i64"), "<i8"),
        )
    costs = arrays.take(manifest["costs"])
    return RunData(
        tuple(checks.checked_process(process) for process in manifest["processes"]),
        {checks.checked_region_id(each): _region(each, arrays) for each in manifest["regions"]},
        costs,
    )
