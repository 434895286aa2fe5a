"""An array library on the stand-in driver, whose copies have real memory on the host's side."""

import ctypes
import inspect

import numpy as np

from .heard import Heard
from .traced import Traced

PAGEABLE_BYTES_A_MS, PINNED_BYTES_A_MS = 1e6, 12e6
FILE = "/installed/site-packages/cupy/core.py"


class Arrays:
    """The bus is slow, so that small arrays take long to copy. Anything else is the GPU's own."""

    def __init__(self, gpu):
        self._gpu, self._pinned = gpu, np.zeros(0)

    def __getattr__(self, name):
        return getattr(self._gpu, name)

    def pinned(self, count):
        """Only the latest such array is pinned."""
        self._pinned = np.zeros(count)
        self.driver.standin_pin(*map(ctypes.c_uint64, (self._pinned.ctypes.data, 8 * count)))
        return self._pinned

    def _copy(self, array, direction, stream):
        pinned = array is self._pinned
        ms = array.nbytes / (PINNED_BYTES_A_MS if pinned else PAGEABLE_BYTES_A_MS)
        host = array.ctypes.data
        self._gpu.copy(ms, array.nbytes, direction, pinned=pinned, stream=stream, host=host)

    def upload(self, array, stream=None):
        self._copy(array, "to_device", stream)

    def download(self, array, stream=None):
        """The array already holds what the copy will leave in it."""
        self._copy(array, "to_host", stream)

    def item(self):
        """As torch reads a number."""
        self.download(self.pinned(1))
        self._gpu.synchronize()


def install_as_library(monkeypatch):
    """Give the stand-in's own functions the file name of an installed array library."""
    for owner in (Arrays, Heard, Traced):
        for _, function in inspect.getmembers(owner, inspect.isfunction):
            inner = inspect.unwrap(function)
            monkeypatch.setattr(inner, "__code__", inner.__code__.replace(co_filename=FILE))
