"""Switches the recording of the program's NVTX ranges, which is in native/bindings/nvtx/."""

import functools
from collections.abc import Mapping
from typing import Any

from ..data.layout import NVTX_HEARD
from ..runtime.alerts import warn_once
from ..runtime.imports import when_imported
from . import backend
from .api.options import Spec, make_spec
from .switches import Switch, Use

_REFUSED = ("stream", "key", "flops", "bytes_moved")
_CACHED_MESSAGES = 1024


def _cap_cache(package: Any) -> None:
    domain: Any = getattr(package, "Domain", None)
    if register := getattr(getattr(domain, "get_registered_string", None), "__wrapped__", None):
        domain.get_registered_string = functools.lru_cache(_CACHED_MESSAGES)(register)


def cap_packages_memory() -> None:
    """Once a tool listens, the package nvtx keeps every distinct message for good. With us as the
    tool it need not, since registering a message again costs no memory."""
    if backend.core.nvtx_outcome() == NVTX_HEARD:
        when_imported("nvtx", _cap_cache)


def _apply(spec: Spec | None) -> None:
    core = backend.core
    if not (core.NAME == "native" and core.hear_nvtx(spec and core.Site(spec))):
        warn_once(
            "nvtx ranges",
            "NVTX ranges are not timed: that needs the native recorder, on x86-64 or Arm64.",
        )
    cap_packages_memory()


_switch = Switch(_apply)


def hear_nvtx(options: Mapping[str, Any]) -> Use:
    for name in (each for each in _REFUSED if each in options):
        raise TypeError(f"instrument_nvtx takes no {name}: its options are for all ranges")
    return _switch.turn_on(make_spec("NVTX", {"every": "auto", **options}))
