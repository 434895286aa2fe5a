"""Finds the current stream of the GPU libraries that the program has imported."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Getter(NamedTuple):
    # From a device index to a handle, or to an object with the handle as its `ptr`. If the library
    # was not ready, it gives None once it is, and the caller then asks for the getters again.
    function: Callable[[int], Any]
    # The same in C, if there is one: the address of torch's, or the capsule of CuPy's.
    c_function: object = None


@functools.cache
def _torch_c_function(extension: str) -> int | None:
    """From torch's stable C interface."""
    import ctypes

    try:
        function = ctypes.CDLL(extension, os.RTLD_NOLOAD).aoti_torch_get_current_cuda_stream
    except (OSError, AttributeError):
        return None
    return ctypes.cast(function, ctypes.c_void_p).value


def _torch_getter(torch: Any) -> Getter | None:
    if not torch.cuda.is_initialized():  # then no stream is in use, and asking would start CUDA
        return None
    if hasattr(torch._C, "_cuda_getCurrentRawStream"):  # private, and fifty times as quick
        return Getter(torch._C._cuda_getCurrentRawStream, _torch_c_function(torch._C.__file__))
    return Getter(lambda device: torch.cuda.current_stream(device).cuda_stream)


def _cupy_getter(cupy: Any) -> Getter | None:
    exports = getattr(sys.modules.get("cupy_backends.cuda.stream"), "__pyx_capi__", {})
    return Getter(cupy.cuda.get_current_stream, exports.get("get_stream_ptr"))


def _getter(library: str, find: Callable[[Any], Getter | None]) -> Getter:
    def found() -> Getter | None:
        try:
            return find(sys.modules[library])
        except (AttributeError, KeyError):  # it is still being imported
            return None

    return found() or Getter(lambda device: None if found() else 0)


def is_capturing() -> bool:
    """Whether this thread is capturing a graph, as far as those libraries know."""
    with contextlib.suppress(AttributeError, KeyError, RuntimeError):
        cuda = sys.modules["torch"].cuda
        if cuda.is_initialized() and cuda.is_current_stream_capturing():
            return True
    with contextlib.suppress(AttributeError, KeyError, RuntimeError):
        stream = sys.modules["cupy"].cuda.get_current_stream()
        return bool(stream.ptr > 2 and stream.is_capturing())
    return False


def stream_getters() -> tuple[Getter, ...]:
    """Triton needs none: it launches on torch's current stream."""
    finders = {"torch": _torch_getter, "cupy": _cupy_getter}
    return tuple(_getter(name, find) for name, find in finders.items() if name in sys.modules)
