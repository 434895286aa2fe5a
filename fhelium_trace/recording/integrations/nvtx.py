"""NVTX ranges, so that regions show in Nsight.

They are start/end ranges: calls in tasks and generators do not end in the order of a stack.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from ...runtime.alerts import pass_on_if_the_programs, warn_once
from ...runtime.environment import OWN_NVTX_DOMAIN

_library: Any = None
_is_import_due = True


def begin(name: str) -> Callable[[], object]:
    """Returns the function that ends the range."""
    global _library, _is_import_due
    try:
        if _is_import_due:
            _is_import_due = False  # first, because the import may itself be timed
            _library = importlib.import_module("nvtx")
        if _library is not None:
            message = name.replace("\0", " ").encode("utf-8", "replace").decode()
            started = _library.start_range(message, domain=OWN_NVTX_DOMAIN)
            return functools.partial(_library.end_range, started)
    except ImportError:
        warn_once("nvtx", "the nvtx setting needs the package nvtx. Run: pip install nvtx")
    except Exception as error:
        pass_on_if_the_programs(error)
        warn_once("nvtx", f"an NVTX range could not be started: {error!r}")
    return lambda: None
