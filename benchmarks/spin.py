"""Ground truth: a one-thread kernel that spins on the GPU's own clock, through the bare driver."""

import ctypes
import time

PTX = b"""
.version 7.0
.target sm_52
.address_size 64
.visible .entry spin(.param .u64 duration) {
    .reg .u64 until, now;
    .reg .pred early;
    ld.param.u64 until, [duration];
    mov.u64 now, %globaltimer;
    add.u64 until, until, now;
again:
    mov.u64 now, %globaltimer;
    setp.lt.u64 early, now, until;
    @early bra again;
    ret;
}
"""


class Spinner:
    """Uses GPU 0's primary context, as torch and CuPy do."""

    def __init__(self):
        self._cuda = ctypes.CDLL("libcuda.so.1")
        context, module, self._kernel = (ctypes.c_void_p() for _ in range(3))
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        self._call("cuModuleLoadData", ctypes.byref(module), PTX)
        self._call("cuModuleGetFunction", ctypes.byref(self._kernel), module, b"spin")
        self._ns = ctypes.c_uint64()
        self._arguments = (ctypes.c_void_p * 1)(ctypes.addressof(self._ns))
        self.launch(0)
        self.synchronize()

    def _call(self, function, *arguments):
        if result := getattr(self._cuda, function)(*arguments):
            raise RuntimeError(f"{function} failed with CUDA error {result}")

    def launch(self, ms, stream=0):
        self._ns.value = round(ms * 1e6)
        shape, handle = (1, 1, 1, 1, 1, 1, 0), ctypes.c_void_p(stream)
        self._call("cuLaunchKernel", self._kernel, *shape, handle, self._arguments, None)

    def stream(self):
        """The handle of a new, non-blocking one."""
        handle = ctypes.c_void_p()
        self._call("cuStreamCreate", ctypes.byref(handle), 1)
        return handle.value

    def synchronize(self):
        self._call("cuCtxSynchronize")


def spinner_if_any():
    try:
        return Spinner()
    except (OSError, RuntimeError):
        print("No GPU: the calls have host time only.")
        return None


def cpu_work(ms):
    until = time.perf_counter() + ms / 1e3
    while time.perf_counter() < until:
        pass
