"""C++ names as their authors wrote them, by the system's C++ library."""

import contextlib
import ctypes
import functools
from typing import Any

from .thresholds import LONGEST_NAME


@functools.cache
def _library() -> Any:
    with contextlib.suppress(OSError, AttributeError):
        library = ctypes.CDLL("libstdc++.so.6")
        library["__cxa_demangle"]
        return library
    return None


@functools.lru_cache(8192)
def demangled(symbol: bytes) -> str:
    """Any other name stays as it is."""
    if symbol.startswith(b"_Z") and (library := _library()) is not None:
        demangle = library["__cxa_demangle"]
        demangle.restype = ctypes.c_void_p
        if address := demangle(symbol, None, None, ctypes.byref(ctypes.c_int())):
            symbol = ctypes.string_at(address)
            ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return symbol.decode(errors="replace")[:LONGEST_NAME]
