"""Chooses between the native recorder and the fallback recorder. No other module does."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from ..runtime import settings
from ..runtime.alerts import warn_once


def _torch_is_for_amd() -> bool:
    """Judged from the installed files, because torch must not be imported."""
    spec = importlib.util.find_spec("torch") if os.path.exists("/dev/kfd") else None
    folders = (spec and spec.submodule_search_locations) or []
    return any(os.path.exists(os.path.join(each, "lib", "libtorch_hip.so")) for each in folders)


def _choose() -> tuple[str, str | None]:
    """The recorder's module, and the reason if it is one that the user did not ask for."""
    wish = settings.variable("recorder").lower()
    if wish == "python":
        return ".fallback", None
    if wish not in ("", "native"):
        warn_once(
            "recorder",
            f"{settings.PREFIX}RECORDER is ignored: it must be native or python, not {wish!r}",
        )
    try:
        if wish != "native" and _torch_is_for_amd():
            return ".fallback", "this torch is built for AMD GPUs"
        importlib.import_module("._native", __package__)
    except (ImportError, ValueError) as error:
        reason = f"the native one is missing ({error}); it needs Linux and a C compiler"
        checkout = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        if os.path.isdir(os.path.join(checkout, "native", "core")):
            reason += (
                f". Python found the package in {checkout}, a checkout that has not been built:"
                " run from another directory, or build it with `pip install -e .`"
            )
        return ".fallback", reason
    return "._native", None


_module, fallback_reason = _choose()
if TYPE_CHECKING:
    from . import _native as core
else:
    core = importlib.import_module(_module, __package__)

__all__ = ["core", "fallback_reason"]
