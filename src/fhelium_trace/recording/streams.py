"""Finds the current stream of the GPU libraries that the program has imported."""

import sys
from collections.abc import Callable
from typing import Any

Getter = Callable[[int], Any]


def _torch_getter() -> Getter:
    """Until torch has started CUDA its streams cannot be in use, and asking would start it."""
    quick: Getter | None = None

    def current(device: int) -> Any:
        nonlocal quick
        if quick is None:
            torch = sys.modules["torch"]
            if not torch.cuda.is_initialized():
                return 0
            # The private function takes 0.2 µs, the public one 10.
            quick = getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
                lambda index: torch.cuda.current_stream(index).cuda_stream
            )
        return quick(device)

    return current


def _cupy_stream(device: int) -> Any:
    return sys.modules["cupy"].cuda.get_current_stream(device)


def stream_getters() -> tuple[Getter, ...]:
    """Each maps a device index to a handle, or to an object with the handle as its `ptr`.

    Triton launches on torch's current stream. A getter may fail while its library is still being
    imported, which reads as the default stream.
    """
    getters = {"torch": _torch_getter(), "cupy": _cupy_stream}
    return tuple(getter for library, getter in getters.items() if library in sys.modules)
