"""Single calls, for traces: the latest of a run, and the slowest of each region."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .layout import CALL_RECORD_FIELDS, LATEST_CALLS, SLOWEST_CALLS

MEASURED = CALL_RECORD_FIELDS[1:]  # all but the owner, which means nothing outside its store
CALL = np.dtype([("process", "<u8"), ("region", "<u8"), *MEASURED])
Journal = NDArray[np.void]


def no_calls() -> Journal:
    return np.zeros(0, CALL)


def mark_of(identity: object) -> int:
    """The number that stands for a process's id or a RegionId in a call, in every snapshot."""
    digest = hashlib.blake2b(json.dumps(identity).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def distinct(calls: Journal) -> Journal:
    """In order of ending. Of the records of one call, the one with device time is kept."""
    same = ("thread", "host_ns", "region", "process", "ended_ns")
    calls = calls.take(np.lexsort([-calls["device_ns"], *(calls[name] for name in same)]))
    differs = np.any([calls[name][1:] != calls[name][:-1] for name in same], axis=0)
    return calls.compress(np.concatenate([[True], differs])[: len(calls)])


def possible(calls: Journal) -> Journal:
    """Leave out the records that were read while they were being written."""
    is_whole = (calls["host_ns"] >= 0) & (calls["extent_ns"] >= calls["host_ns"])
    return calls.compress(is_whole & (np.minimum(calls["queued_ns"], calls["device_ns"]) >= -1))


def slowest(calls: Journal, clock: str) -> NDArray[np.bool_]:
    """Which calls are among their region's slowest on that clock. Of equals, the later wins."""
    order = np.lexsort([calls[clock], calls["region"]])
    regions = calls["region"][order]
    is_near_end = np.ones(len(calls), bool)
    is_near_end[:-SLOWEST_CALLS] = regions[:-SLOWEST_CALLS] != regions[SLOWEST_CALLS:]
    chosen = np.zeros(len(calls), bool)
    chosen[order[is_near_end]] = True
    return chosen & (calls[clock] >= 0)


def merge_journals(journals: Sequence[Journal]) -> Journal:
    filled = [calls for calls in journals if len(calls)]
    if len(filled) < 2:
        return filled[0] if filled else no_calls()
    return trimmed(distinct(np.concatenate(filled)))


def trimmed(calls: Journal) -> Journal:
    """The latest and the slowest of `calls`, which are in order of ending."""
    if len(calls) <= 2 * LATEST_CALLS:
        return calls
    kept = slowest(calls, "host_ns") | slowest(calls, "device_ns")
    kept[-2 * LATEST_CALLS :] = True
    return calls[kept]


def journal_since(later: Journal, earlier: Journal) -> Journal:
    """The calls after `earlier`, which ends at each process's latest call: journals keep that."""
    kept = np.ones(len(later), bool)
    for process in np.unique(earlier["process"]):
        end_ns = earlier["ended_ns"][earlier["process"] == process].max()
        kept &= (later["process"] != process) | (later["ended_ns"] > end_ns)
    return later[kept]
