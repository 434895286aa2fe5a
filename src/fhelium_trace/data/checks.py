"""What both file readers require of what they read. A failure is a ValueError or a TypeError."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.thresholds import GREATEST_DEPTH
from .layout import FINEST_LEVEL, LEVEL_MASK
from .model import Label, RegionId

_NUMBER = (int, float)
_PROCESS_FIELDS: dict[str, type | tuple[type, ...]] = {
    "id": str,
    "pid": int,
    "hostname": str,
    "rank": (int, type(None)),
    "command": list,
    "started": str,
    "wall_ms": _NUMBER,
    "outside_ms": _NUMBER,
    "mode": str,
    "recorder": str,
    "ratio": _NUMBER,
    "gap_ms": _NUMBER,
    "cpu": dict,
    "cuda": dict,
    "versions": dict,
    "resources": dict,
}


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def parse_json(text: bytes) -> Any:
    return json.loads(text, parse_constant=_refuse_constant)


def require_version(version: Any, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise ValueError(
            f"it has format version {version!r}, and this fhelium_trace reads up to {newest};"
            " upgrade fhelium-trace"
        )


def checked_process(record: Mapping[str, Any]) -> Mapping[str, Any]:
    for name, kind in _PROCESS_FIELDS.items():
        if not isinstance(record.get(name), kind):
            raise ValueError(f"a process has no valid {name!r}")
    if not (record["ratio"] > 1 and record["gap_ms"] > 0 and 0 <= record["wall_ms"] < 1e15):
        raise ValueError("a process has impossible settings or times")
    datetime.fromisoformat(record["started"])
    return record


def checked_region_id(record: Mapping[str, Any]) -> RegionId:
    identity = RegionId(tuple(Label(*label) for label in record["path"]), record["key"])
    words = [word for label in identity.path for word in label]
    if not (
        0 < len(identity.path) <= GREATEST_DEPTH
        and all(isinstance(word, str) for word in words)
        and isinstance(identity.key, str | None)
    ):
        raise ValueError("a region has no valid path or key")
    return identity


def check_windows(keys: NDArray[np.int64], totals_ns: NDArray[np.float64]) -> None:
    levels = keys & LEVEL_MASK
    in_range = (keys > 0) & (keys < 2**62) & (levels >= FINEST_LEVEL) & (levels < 62)
    if not (in_range & (totals_ns >= 0) & (totals_ns < 1e250)).all():
        raise ValueError("a time window is damaged")


def checked_tables(tables: NDArray[np.float64]) -> NDArray[np.float64]:
    if not (np.abs(tables) < 1e250).all():
        raise ValueError("a region's sums are not finite")
    return tables
