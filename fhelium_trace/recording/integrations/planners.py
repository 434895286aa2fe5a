"""The libraries that call cuDNN and cuFFT. Their planning has no Python frame, so it is hooked."""

import functools

from ...runtime.imports import when_imported
from .. import backend

# A module, and the binary that it loads.
_CALLERS = {"torch": "*/libtorch_cuda.so", "cupy.cuda.cufft": "*/cupy/cuda/cufft.*"}


def _hook(binaries: str, module: object) -> None:
    backend.core.modes.hook_planners(binaries)


@functools.cache
def follow_planners() -> None:
    for module, binaries in _CALLERS.items():
        when_imported(module, functools.partial(_hook, binaries))
