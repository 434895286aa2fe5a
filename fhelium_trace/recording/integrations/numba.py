"""Numba's streams. Numba has no current stream: each launch names its own."""

import sys
from typing import Any


def stream_handle(value: Any) -> tuple[Any, int | None] | None:
    """As in array_libraries.py."""
    stream_type = getattr(sys.modules.get("numba.cuda.cudadrv.driver"), "Stream", ())
    return (int(value), None) if isinstance(value, stream_type) else None
