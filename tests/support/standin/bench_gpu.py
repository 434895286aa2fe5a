"""What `bench_cuda` asks of a GPU, on the stand-in driver."""

import contextlib
import types

from .torch_cuda import Event, Stream, TorchCuda


class TimingEvent(Event):
    def __init__(self, cuda, machine):
        super().__init__(cuda)
        self._machine = machine

    def synchronize(self):
        self._machine.synchronize()


class BenchGpu:
    """A card with a peak of 1,000 GB/s, whose best GEMM does 100 TFLOP/s."""

    stream = Stream(0, 0)
    info = types.SimpleNamespace(
        device="cuda:0", uuid="stand-in", memory_clock_khz=4_000_000, memory_bus_width_bits=1000
    )
    current = contextlib.nullcontext

    def __init__(self, machine):
        self._machine, self._cuda = machine, TorchCuda(machine)
        self.side = machine.stream()
        self.allocated = self.graphs = self.flushes = 0
        self.throttles = []

    def now_s(self):
        return self._machine.now() / 1e9

    def event(self):
        return TimingEvent(self._cuda, self._machine)

    def synchronize(self):
        self._machine.synchronize()
        self._machine.synchronize(self.side)

    def hold(self, seconds):
        self._machine.launch(seconds * 1e3)

    def flush_cache(self):
        self.flushes += 1
        self._machine.launch(0.3)

    def requested_bytes(self):
        return self.allocated

    def describe_result(self, result):
        return result or 0, None

    def compilations(self):
        return self.graphs

    def throttling(self):
        return self.throttles, 1200

    def gemm(self, dtype):
        return lambda: self._machine.launch(1), 1e11

    def gemm_name(self, dtype):
        return "stand-in GEMM"
