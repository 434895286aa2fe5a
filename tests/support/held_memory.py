"""How much memory some work leaves allocated, by Python or by the C core."""

import ctypes
import gc
import tracemalloc


class _Mallinfo(ctypes.Structure):
    _fields_ = [(f"field{number}", ctypes.c_size_t) for number in range(10)]


def _malloced_bytes():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _Mallinfo
    gc.collect()
    info = mallinfo()
    return info.field4 + info.field7  # in mapped blocks, and in use on the heaps


def held_bytes_after(work):
    """The greater of the two counts. tracemalloc does not see the core's calls."""
    before = _malloced_bytes()
    tracemalloc.start()
    try:
        work()
        gc.collect()
        by_python = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    return max(by_python, _malloced_bytes() - before)
