"""Switches the hooks on BLAS, LAPACK and cuBLAS, which are in native/bindings/blas/."""

import os
from collections.abc import Mapping
from typing import Any

from ..runtime.alerts import warn_once
from ..runtime.environment import RUN_BLAS_VARIABLE
from . import backend
from .api.options import AUTOMATIC, Spec, make_spec
from .switches import Switch, Use

_SET_BY_HOOKS = ("device", "stream", "key", "flops", "bytes_moved")
_was_used = False


def has_hooked_blas() -> bool:
    return _was_used or backend.core.has_blas_hooks()


def _apply(spec: Spec | None) -> None:
    global _was_used
    core = backend.core
    default = Spec("", "", every=AUTOMATIC) if RUN_BLAS_VARIABLE in os.environ else None
    spec = spec or default
    if core.NAME == "native" and core.hook_blas(spec and core.Site(spec)):
        _was_used = True
    else:
        warn_once(
            "blas", "BLAS calls are not timed: that needs the native recorder, on x86-64 or Arm64."
        )


_switch = Switch(_apply)


def hook_blas(options: Mapping[str, Any]) -> Use:
    for name in (each for each in _SET_BY_HOOKS if each in options):
        raise TypeError(f"instrument_blas takes no {name}: it reads that from each call")
    return _switch.turn_on(make_spec("BLAS", {"every": "auto", **options}))
