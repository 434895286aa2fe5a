"""Calls past a limit on regions lose their names, and count under one region. No sentence may say
that something is absent, or complete, without allowing for those calls."""

from collections.abc import Iterable

from ..data.identities import Label, RegionId
from ..data.layout import Calls
from ..data.model import RegionData, RunData
from ..runtime.thresholds import OVERFLOW_NAME
from .units import counted


def overflow_of(run: RunData) -> RegionData | None:
    region = run.regions.get(RegionId((Label(OVERFLOW_NAME, ""),), None))
    return region if region and region.was_entered else None


def may_hold(overflow: RegionData, what: str) -> str:
    calls = counted(overflow.calls + overflow.tally(Calls.OPEN), "call")
    return f"The row {OVERFLOW_NAME} has {calls} past a limit on regions, and may hold {what}."


def unless_overflowed(paths: Iterable[tuple[str, ...]]) -> str:
    """The end of a sentence that begins with "no region", for a run with these paths."""
    return f", unless it is among the {OVERFLOW_NAME}" if (OVERFLOW_NAME,) in paths else ""
