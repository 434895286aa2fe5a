"""What the twin's parts share."""

import struct
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..session import Session
    from .store import Store


class _PerThread(threading.local):
    in_own_work = False


# Guards the stores, the open calls and the queues of pending ones. The session's lock may be held
# when it is taken, never the other way round. A finalizer may enter a region, so it is re-entrant.
lock = threading.RLock()
on = nvtx = False
thread = _PerThread()
store: "Store | None" = None
session: "Session"
ratio: float
gap_ns: float
budget: float
now_ns: Callable[[], int] = time.perf_counter_ns


def write(shape: struct.Struct, buffer: Any, offset: int, *values: object) -> None:
    """`pack_into` would zero the place first, and another process may be reading it."""
    buffer[offset : offset + shape.size] = shape.pack(*values)
