"""The part of `torch.cuda` that the fallback recorder uses, on the stand-in driver."""

import ctypes
from contextlib import contextmanager
from ctypes import byref, c_void_p
from typing import NamedTuple

NOT_READY = 600


def check(result):
    if result:
        cause = "while a stream is capturing" if 900 <= result <= 908 else "from the stand-in"
        raise RuntimeError(f"CUDA error {result} {cause}")


class Stream(NamedTuple):
    cuda_stream: int
    device_index: int


class Event:
    def __init__(self, cuda):
        self._cuda, self._handle = cuda, c_void_p()

    def record(self, stream):
        with self._cuda.on_device(stream.device_index):
            if not self._handle:
                check(self._cuda.driver.cuEventCreate(byref(self._handle), 0))
            check(self._cuda.driver.cuEventRecord(self._handle, c_void_p(stream.cuda_stream)))

    def query(self):
        result = self._cuda.driver.cuEventQuery(self._handle)
        check(result != NOT_READY and result)
        return result == 0

    def elapsed_time(self, end):
        ms = ctypes.c_float()
        check(self._cuda.driver.cuEventElapsedTime(byref(ms), self._handle, end._handle))
        return ms.value


class TorchCuda:
    def __init__(self, machine):
        self._machine, self.driver, self._current = machine, machine.driver, None

    def if_started(self):
        return self if self._machine.count("initialised") else None

    def has_context(self, index):
        return bool(self._machine.count("contexts") >> index & 1)

    @contextmanager
    def on_device(self, index):
        context = c_void_p()
        check(self.driver.cuDevicePrimaryCtxRetain(byref(context), index))
        check(self.driver.cuCtxPushCurrent_v2(context))
        try:
            yield
        finally:
            self.driver.cuCtxPopCurrent_v2(byref(context))

    @contextmanager
    def stream(self, stream):
        former, self._current = self._current, stream
        try:
            yield
        finally:
            self._current = former

    def device_count(self):
        return 2

    def current_device(self):
        return self._machine.count("device")

    def default_stream(self, index):
        return Stream(0, index)

    def current_stream(self, index=None):
        return self._current or Stream(0, self.current_device() if index is None else index)

    def is_current_stream_capturing(self):
        stream, capturing = self.current_stream(), ctypes.c_int()
        with self.on_device(stream.device_index):
            check(self.driver.cuStreamIsCapturing(c_void_p(stream.cuda_stream), byref(capturing)))
        return bool(capturing.value)

    def synchronize(self, index):
        with self.on_device(index):
            check(self.driver.cuCtxSynchronize())

    def Event(self, enable_timing):
        return Event(self)

    def Stream(self, index, priority):
        with self.on_device(index):
            return Stream(self._machine.stream(), index)

    def cudart(self):
        return self

    def cudaStreamCreate(self, address):
        return self.driver.cuStreamCreate(c_void_p(address), 0)

    def check_error(self, result):
        check(result)

    def device(self, index):
        return self.on_device(index)

    def ExternalStream(self, handle, index):
        return Stream(handle, index)
