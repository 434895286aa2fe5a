"""Finds the current stream of the GPU libraries that the program has imported."""

import sys
from collections.abc import Callable
from typing import Any

Getter = Callable[[int], Any]


def _torch_getter(torch: Any) -> Getter | None:
    if not torch.cuda.is_initialized():  # then no stream is in use, and asking would start CUDA
        return None
    # The private function takes 0.2 µs, the public one 10.
    return getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
        lambda device: torch.cuda.current_stream(device).cuda_stream
    )


def _cupy_getter(cupy: Any) -> Getter | None:
    getter: Getter = cupy.cuda.get_current_stream
    return getter


def _getter(library: str, find: Callable[[Any], Getter | None]) -> Getter:
    def found() -> Getter | None:
        try:
            return find(sys.modules[library])
        except (AttributeError, KeyError):  # it is still being imported
            return None

    return found() or (lambda device: None if found() else 0)


def stream_getters() -> tuple[Getter, ...]:
    """Each maps a device index to a handle, or to an object with the handle as its `ptr`.

    One whose library was not ready gives None once it is: the caller then asks here again.
    Triton launches on torch's current stream.
    """
    finders = {"torch": _torch_getter, "cupy": _cupy_getter}
    return tuple(_getter(name, find) for name, find in finders.items() if name in sys.modules)
