"""A region's tables and histograms, as in native/store/region_stats.c."""

import struct

from ...data.buckets import bucket_of, bucket_range
from ...data.layout import NARROW_COUNTS, WORDS, Kind, Series
from .call_records import CallRecord, Latest, Slowest, Timeline
from .store import Cells, write

_SUMMARY, _DOUBLE = struct.Struct("<4Q"), struct.Struct("<d")
_NARROW, _WIDE = struct.Struct("<H"), struct.Struct("<Q")
_WORD_MASK = 2**64 - 1


class Stats:
    """The tables and histograms of one region, or of the process. Needs `state.lock`."""

    def __init__(self, cells: Cells, owner: int, latest: tuple[Latest, Latest]) -> None:
        self.cells, self.owner = cells, owner
        self.latest = latest  # the process's, for each clock
        self._offsets: dict[int, int] = {}
        self._timelines: dict[int, Timeline] = {}
        self._by_host, self._by_device = (Slowest(cells), Slowest(cells)), Slowest(cells)

    def _cell(self, kind: int, series: int, part: int = 0) -> int:
        name = part << 16 | series << 8 | kind
        if name not in self._offsets:
            self._offsets[name] = self.cells.new_cell(kind, self.owner, series, part)
        return self._offsets[name]

    def get(self, table: int, column: int) -> float:
        offset = self._cell(Kind.SUMS, table) + column * 8
        return float(_DOUBLE.unpack_from(self.cells.buffer, offset)[0])

    def put(self, table: int, column: int, value: float) -> None:
        offset = self._cell(Kind.SUMS, table) + column * 8
        write(_DOUBLE, self.cells.buffer, offset, value)

    def add_to(self, table: int, column: int, *amounts: float) -> None:
        """Add to a column and those that follow it."""
        offset = self._cell(Kind.SUMS, table) + column * 8
        buffer = self.cells.buffer
        for amount in amounts:
            write(_DOUBLE, buffer, offset, _DOUBLE.unpack_from(buffer, offset)[0] + amount)
            offset += 8

    def _add_run(self, series: int, low: int, high: int, count: int) -> None:
        offset = self._cell(Kind.SUMMARY, series)
        total, upper, inverted_min, greatest = _SUMMARY.unpack_from(self.cells.buffer, offset)
        total += (upper << 64) + (low + high) * count // 2
        extremes = max(inverted_min, low ^ _WORD_MASK), max(greatest, high)
        write(_SUMMARY, self.cells.buffer, offset, total & _WORD_MASK, total >> 64, *extremes)
        bucket = bucket_of(high)
        for kind, word, width in ((Kind.NARROW, _NARROW, NARROW_COUNTS), (Kind.WIDE, _WIDE, WORDS)):
            offset = self._cell(kind, series, bucket // width) + bucket % width * word.size
            tally = word.unpack_from(self.cells.buffer, offset)[0] + count
            if tally < 256**word.size:
                write(word, self.cells.buffer, offset, tally)
                return

    def add(self, series: int, value_ns: int) -> None:
        self._add_run(series, value_ns, value_ns, 1)

    def add_call(self, series: int, call: CallRecord) -> None:
        value_ns = call.host_ns if series == Series.HOST else call.device_ns
        self.add(series, value_ns)
        if series not in self._timelines:
            self._timelines[series] = Timeline(self.cells, self.owner, series, call.ended_ns)
        self._timelines[series].add(call.ended_ns, value_ns)
        self.latest[series].add(call)
        self._by_host[series].offer(call, call.host_ns)
        self._by_device.offer(call, call.device_ns)

    def add_corrected(self, value_ns: int, interval_ns: int) -> None:
        self.add(Series.CORRECTED, value_ns)
        high = value_ns - interval_ns
        while high >= interval_ns:
            floor = max(interval_ns, bucket_range(bucket_of(high))[0])
            steps = (high - floor) // interval_ns
            low = high - steps * interval_ns
            self._add_run(Series.CORRECTED, low, high, steps + 1)
            high = low - interval_ns
