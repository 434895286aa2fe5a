"""Switches the recording of the program's NVTX ranges, which is in native/bindings/nvtx/."""

from collections.abc import Mapping
from typing import Any

from ..runtime.alerts import warn_once
from . import backend
from .api.options import make_spec

_REFUSED = ("stream", "key", "flops", "bytes_moved")
_in_use: list["NvtxRanges"] = []  # the last one's options hold


def _switch() -> None:
    core = backend.core
    spec = _in_use[-1].spec if _in_use else None
    if not (core.NAME == "native" and core.hear_nvtx(spec and core.Site(spec))):
        warn_once(
            "nvtx ranges",
            "NVTX ranges are not timed: that needs the native recorder, on x86-64 or Arm64.",
        )


class NvtxRanges:
    def __init__(self, options: Mapping[str, Any]) -> None:
        for name in (each for each in _REFUSED if each in options):
            raise TypeError(f"instrument_nvtx takes no {name}: its options are for all ranges")
        self.spec = make_spec("NVTX", {"every": "auto", **options})
        _in_use.append(self)
        _switch()

    def undo(self) -> None:
        if self in _in_use:
            _in_use.remove(self)
            _switch()
