"""NVTX ranges, so that regions show in Nsight.

They are start/end ranges: calls in tasks and generators do not end in the order of a stack.
"""

import functools
from collections.abc import Callable
from typing import Any

from ...runtime.alerts import pass_on_if_the_programs, warn_once

DOMAIN = "fhelium_trace"
_importing = False


@functools.cache
def _library() -> Any:
    global _importing
    _importing = True
    try:
        import nvtx
    except ImportError:
        warn_once("nvtx", "the nvtx setting needs the package nvtx. Run: pip install nvtx")
        return None
    finally:
        _importing = False
    return nvtx


def _nothing() -> None:
    pass


def begin(name: str) -> Callable[[], object]:
    """Returns the function that ends the range."""
    try:
        if not _importing and (nvtx := _library()) is not None:  # the import may itself be timed
            message = name.replace("\0", " ").encode("utf-8", "replace").decode()
            return functools.partial(nvtx.end_range, nvtx.start_range(message, domain=DOMAIN))
    except Exception as error:
        pass_on_if_the_programs(error)
        warn_once("nvtx", f"an NVTX range could not be started: {error!r}")
    return _nothing
