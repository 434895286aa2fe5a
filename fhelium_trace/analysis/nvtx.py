"""What a report says of the program's NVTX ranges."""

import re
from collections.abc import Iterator

from ..data.layout import NVTX_HEARD, NVTX_MODULE_START, NVTX_TAKEN
from ..data.model import RunData
from ..runtime.core_thresholds import MOST_NUMBERED_NAMES
from ..runtime.environment import NVTX_TOOL_VARIABLE
from .overflow import overflow_of

_TOO_LATE = "A binary that used NVTX before tracing began is not heard."
WHY_NO_RANGES = {
    NVTX_HEARD: f"No NVTX range was heard. {_TOO_LATE}",
    NVTX_TAKEN: f"NVTX ranges were left to the tool that {NVTX_TOOL_VARIABLE} names,"
    " such as Nsight: NVTX serves only one.",
}
_JOINED = re.compile(r"[^0-9]*#[^0-9]*")


def nvtx_remarks(run: RunData) -> Iterator[str]:
    """Nothing, unless ranges were asked for."""
    outcomes = {process.get("nvtx") for process in run.processes}
    labels = {identity.path[-1] for identity in run.regions}
    names = {label.name for label in labels if label.module.startswith(NVTX_MODULE_START)}
    if NVTX_TAKEN in outcomes:
        yield WHY_NO_RANGES[NVTX_TAKEN]
    if NVTX_HEARD in outcomes:
        yield _TOO_LATE if names or overflow_of(run) else WHY_NO_RANGES[NVTX_HEARD]
    if any(map(_JOINED.fullmatch, names)):
        yield (
            f"After {MOST_NUMBERED_NAMES} NVTX names that differ only in their numbers, the rest"
            " are counted under one name, with a # for each number."
        )
