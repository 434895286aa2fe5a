"""The lock, the settings and the clock that the fallback recorder's parts share."""

import threading
from collections.abc import Callable
from typing import Any

from ...runtime import clocks


class _PerThread(threading.local):
    in_own_work = False


# Guards the stores, the open calls and the queues of pending ones. The session's lock may be held
# when it is taken, never the other way round. A finalizer may enter a region, so it is re-entrant.
lock = threading.RLock()
on = nvtx = False
thread = _PerThread()
callbacks: Any  # the Callbacks of recording/callbacks.py, which imports the recorder
ratio: float
gap_ns: float
budget: float
now_ns: Callable[[], int] = clocks.now_ns
