"""What both file readers require of what they read. A failure is a ValueError or a TypeError."""

import functools
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.sources import UNKNOWN, Source
from ..runtime.thresholds import GREATEST_DEPTH
from . import debug_info
from .activity import ActivityData
from .buckets import GREATEST_NS
from .clips import Clip
from .histogram import PackedHistograms
from .identities import Label, RegionId
from .layout import (
    FINEST_LEVEL,
    FIRST_EVIDENCE_TABLES,
    LATER_EVIDENCE_TABLES,
    LEVEL_MASK,
    LINE_COLUMNS,
    ActivityColumn,
    Calls,
    EvidenceColumn,
    Readback,
    SpanKind,
    Table,
)
from .lines import LineSums
from .model import RunData, blank_tables, packed
from .profile import Sums
from .run_times import between_cells_ms

# Within these bounds, nothing that is worked out from the figures can overflow.
_LEAST_SUM, _GREATEST_SUM = 1e-30, 1e40  # of calls or nanoseconds, unless it is zero
_GREATEST_AMOUNT = 1e250  # of work, or of anything else that the user gives
_MOST_COUNTS = 2**58  # in one file
_LATEST_NS = 2**62  # from 1970
_DEEPEST_RECORD = 16

_EVIDENCE_TABLES = LATER_EVIDENCE_TABLES + FIRST_EVIDENCE_TABLES
_ACTIVITY_AMOUNTS = [ActivityColumn.FLOPS, ActivityColumn.BYTES]
_IS_AMOUNT = blank_tables().astype(bool)
_IS_AMOUNT[Table.CALLS, [Calls.FLOPS, Calls.BYTES]] = True
_IS_AMOUNT[Table.READBACK, [Readback.FLOPS, Readback.BYTES]] = True
_IS_AMOUNT[_EVIDENCE_TABLES, EvidenceColumn.VARIANCE] = True
_IS_UNSIGNED = blank_tables().astype(bool)
_IS_UNSIGNED[_EVIDENCE_TABLES, : EvidenceColumn.WATCHED_NS] = True
_LEAST_SUMS = np.where(_IS_AMOUNT, 0, _LEAST_SUM)
_GREATEST_SUMS = np.where(_IS_AMOUNT, _GREATEST_AMOUNT, _GREATEST_SUM)

# What reports rely on. A shape is a type, a tuple of alternatives, a list with the shape of every
# item, or a dict with those of some fields. `_ABSENT` lets a field be left out.
_ABSENT = type(...)
_NUMBER = (int, float)
_UNKNOWN = (type(None), _ABSENT)
_PROCESS_FIELDS: dict[str, Any] = {
    "id": str,
    "pid": int,
    "hostname": str,
    "rank": (int, type(None)),
    "command": list,
    "started": str,
    "wall_ms": _NUMBER,
    "outside_ms": _NUMBER,
    "mode": str,
    "mode_reason": (str, _UNKNOWN),
    "heard_late": (bool, _ABSENT),
    "profile_reason": (str, _ABSENT),
    "roots_ms": (_NUMBER, _ABSENT),
    "recorder": str,
    "ratio": _NUMBER,
    "gap_ms": _NUMBER,
    "targets": (dict, _ABSENT),
    "caveats": (dict, _ABSENT),
    "blas": (bool, _ABSENT),
    "nvtx": (str, _ABSENT),
    "launch_size": (int, _UNKNOWN),
    "count": (int, _ABSENT),
    "between_cells_ms": (_NUMBER, _ABSENT),
    "span_ms": (_NUMBER, _ABSENT),
    "folded_ids": ([str], _ABSENT),
    "lost": ([str], _ABSENT),
    "cpu": {"model": (str, _UNKNOWN), "architecture": (str, _UNKNOWN)},
    "cuda": {
        "driver": (str, _UNKNOWN),
        "devices": (
            [
                {
                    "name": str,
                    "total_memory_bytes": _NUMBER,
                    "compute_capability": ([int], _ABSENT),
                    "pcie_generation": (int, _UNKNOWN),
                    "pcie_width": (int, _UNKNOWN),
                }
            ],
            _ABSENT,
        ),
    },
    "versions": dict,
    "resources": {
        "usable_cores": (_NUMBER, _UNKNOWN),
        "memory_bytes": (_NUMBER, _UNKNOWN),
        "load_average": ([_NUMBER], _UNKNOWN),
        "environment": (dict, _ABSENT),
    },
}


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def parse_json(text: bytes | str) -> Any:
    return json.loads(text, parse_constant=_refuse_constant)


def require_version(version: Any, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise ValueError(
            f"it has format version {version!r}, and this fhelium_trace reads up to {newest};"
            " upgrade fhelium-trace"
        )


def _fits(value: Any, shape: Any) -> bool:
    if isinstance(shape, type):
        return isinstance(value, shape)
    if isinstance(shape, tuple):
        return type(value) in shape or any(_fits(value, each) for each in shape)
    if isinstance(shape, list):
        return isinstance(value, list | tuple) and all(_fits(item, shape[0]) for item in value)
    return isinstance(value, dict) and all(_fits(value.get(k, ...), shape[k]) for k in shape)


def _is_plain(value: Any, depth: int = 0) -> bool:
    """Whether it can be copied, and written as strict JSON. Python reads 1e999 as infinity."""
    if isinstance(value, (dict, list)):
        items = value.values() if isinstance(value, dict) else value
        return depth < _DEEPEST_RECORD and all(_is_plain(item, depth + 1) for item in items)
    return not isinstance(value, _NUMBER) or abs(value) < _GREATEST_AMOUNT


def checked_process(record: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in {**_PROCESS_FIELDS, **record}:
        value = record.get(name, ...)
        if not (_fits(value, _PROCESS_FIELDS.get(name, object)) and _is_plain(value)):
            raise ValueError(f"a process has no valid {name!r}")
    started_ms = datetime.fromisoformat(record["started"]).timestamp() * 1e3
    if not (
        record["ratio"] > 1
        and record["gap_ms"] > 0
        and 0 <= record["wall_ms"] < _LATEST_NS / 1e6 - abs(started_ms)
        and 0 <= record.get("span_ms", 0) < _LATEST_NS / 1e6 - abs(started_ms)
        and 0 <= between_cells_ms(record) < _LATEST_NS / 1e6 - abs(started_ms) - record["wall_ms"]
        and 0 <= record.get("roots_ms", 0) < _LATEST_NS
        and not any(0 < record.get(each, 0) < _LEAST_SUM for each in ("wall_ms", "roots_ms"))
    ):
        raise ValueError("a process has impossible settings or times")
    return record


def checked_region_id(record: Mapping[str, Any]) -> RegionId:
    return _region_id(tuple(map(tuple, record["path"])), record["key"])


@functools.lru_cache(1024)  # each rank's file names the same regions
def _region_id(path: tuple[tuple[str, ...], ...], key: str | None) -> RegionId:
    identity = RegionId(tuple(Label(*label) for label in path), key)
    words = [word for label in identity.path for word in label]
    if not (
        0 < len(identity.path) <= GREATEST_DEPTH
        and all(isinstance(word, str) for word in words)
        and isinstance(identity.key, str | None)
    ):
        raise ValueError("a region has no valid path or key")
    return identity


def checked_source(fields: Any) -> Source:
    return _source(*fields)


@functools.lru_cache(4096, typed=True)  # each rank's file names the same lines
def _source(*fields: Any) -> Source:
    source = Source(*fields)
    if list(map(type, source)) != [str, int, str, str] or not 0 <= source.line < 2**31:
        raise ValueError("a source line is damaged")
    return source


def checked_definition(region: Mapping[str, Any]) -> Source | None:
    if "frames" in region and (
        native := debug_info.line_of(debug_info.checked_frames(region["frames"]))
    ):
        return Source(native.file, native.line)
    return None if region.get("defined") is None else checked_source(region["defined"])


def checked_live_source(fields: Any) -> Source:
    """As the recorder describes a line: Python's, which may be null, and then any native frames."""
    frames = debug_info.checked_frames(fields[4] if fields[4:] else ())
    if native := debug_info.line_of(frames):
        return native
    if frames and fields[0] is None:
        return Source(f"({os.path.basename(frames[0].binary)}: needs -g and addr2line)", 0)
    return UNKNOWN if fields[0] is None else checked_source(fields[:4])


def checked_line(sums: list[float], origin: Source | None) -> LineSums:
    """A later release may have more columns."""
    if not all(value == 0 or _LEAST_SUM <= value < _GREATEST_SUM for value in sums):
        raise ValueError("a source line's sums are out of range")
    return LineSums(tuple(map(float, [*sums, *[0] * LINE_COLUMNS][:LINE_COLUMNS])), origin)


def checked_sums(sums: Sums) -> Sums:
    """Of a row of the profile."""
    parts = sums.setup_ns, sums.watched_ns, sums.idle_ns
    if not (
        _LEAST_SUM <= sums.ns < _GREATEST_SUM and 0 <= sums.launches < _GREATEST_SUM
    ) or not all(0 <= each <= 2 * sums.ns for each in parts):
        raise ValueError("a row of the profile is out of range")
    return sums


def checked_clip(clip: Clip) -> Clip:
    spans, own = clip.spans, (clip.from_ns, clip.until_ns, clip.gpu_from_ns, clip.gpu_until_ns)
    times = np.concatenate([spans["start_ns"], spans["end_ns"], spans["moment_ns"]])
    if not (
        all(-_LATEST_NS < each < _LATEST_NS for each in (*own, clip.grain_ns))
        and 0 <= clip.from_ns < clip.until_ns
        and ((times >= 0) & (times < _LATEST_NS)).all()
        and (spans["start_ns"] <= spans["end_ns"]).all()
        and ((spans["filled"] >= 0) & (spans["filled"] <= 1)).all()
        and (spans["place"] < len(clip.labels)).all()
    ):
        raise ValueError("a timeline is damaged")
    return replace(clip, spans=spans[spans["kind"] < SpanKind.COUNT])


def check_windows(keys: NDArray[np.int64], totals_ns: NDArray[np.float64]) -> None:
    levels = keys & LEVEL_MASK
    in_range = (keys > 0) & (keys < _LATEST_NS) & (levels >= FINEST_LEVEL) & (levels < 62)
    if not (in_range & (totals_ns >= 0) & (totals_ns < _GREATEST_SUM)).all():
        raise ValueError("a time window is damaged")


def checked_tables(tables: NDArray[np.float64]) -> NDArray[np.float64]:
    """Check the tables of many regions."""
    sums = tables.take(places := np.flatnonzero(tables != 0))
    own, sizes = places % _IS_AMOUNT.size, np.abs(sums)
    in_range = (sizes < _GREATEST_SUMS.take(own)) & (sizes >= _LEAST_SUMS.take(own))
    if not in_range.all() or _IS_UNSIGNED.take(own[sums < 0]).any():
        raise ValueError("a region's sums are out of range")
    return tables


def _are_sums(values: NDArray[np.float64]) -> bool:
    return bool(((values < _GREATEST_SUM) & ((values >= _LEAST_SUM) | (values == 0))).all())


def check_activities(activities: Iterable[ActivityData | None]) -> None:
    if not (seen := list(filter(None, activities))):
        return
    tables = np.array([each.tables for each in seen])
    amounts = tables[..., _ACTIVITY_AMOUNTS]
    tables[..., _ACTIVITY_AMOUNTS] = 0
    ranked = [x for each in seen for part in each.rankings for pair in part.values() for x in pair]
    sums = np.append(tables[tables != 0], np.array(ranked, np.float64))
    if not (_are_sums(sums) and ((amounts >= 0) & (amounts < _GREATEST_AMOUNT)).all()):
        raise ValueError("the activity's sums are out of range")


def checked_run(run: RunData) -> RunData:
    """What only a file can get wrong. The regions come back packed, in which form they merge."""
    regions, costs = packed(run.regions), PackedHistograms.of(list(run.costs.items()))
    if regions.identities and not run.processes:
        raise ValueError("its regions belong to no process")
    counts = [each.rows.counts for each in (costs, regions.histograms, regions.timelines)]
    bound = sum(len(each) * int(each.max(initial=0)) for each in counts)  # quicker than the sum
    if any(each.min(initial=1) <= 0 for each in counts) or (
        bound >= _MOST_COUNTS and sum(each.sum(dtype=float) for each in counts) >= _MOST_COUNTS
    ):
        raise ValueError("a histogram's counts are out of range")
    summaries = *costs.summaries, *regions.histograms.summaries
    if (
        float(max((most for _, _, most in summaries), default=0)) > GREATEST_NS
    ):  # as reports round it
        raise ValueError("a histogram is out of range")
    by_rank = [(rank, *sums) for each in regions.details for rank, sums in each[0].items()]
    if not _are_sums(np.abs(np.array(by_rank, np.float64))):
        raise ValueError("a rank's sums are out of range")
    return replace(run, regions=regions)
