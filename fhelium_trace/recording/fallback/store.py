"""The twin of native/store.c and native/figures.c: cells, and the figures kept in them."""

import mmap
import struct
from typing import Any

from ...data import layout
from ...data.buckets import bucket_of, bucket_range
from ...data.cells import CELL_HEADER
from ...data.layout import CELL_BYTES, CHUNK_CELLS, NARROW_COUNTS, WORDS, Kind, Series
from . import state
from .budget import CallRate
from .call_records import CallRecord, Latest, Slowest, Timeline

_CHUNK_BYTES = CHUNK_CELLS * CELL_BYTES
_SUMMARY, _DOUBLE = struct.Struct("<4Q"), struct.Struct("<d")
_NARROW, _WIDE = struct.Struct("<H"), struct.Struct("<Q")
_WORD_MASK = 2**64 - 1


def _in_file(path: str, index: int, content: bytes) -> mmap.mmap:
    """Writing the chunk first reserves its space: a full disk is an error, not SIGBUS later."""
    with open(path, "r+b") as file:
        file.seek(index * _CHUNK_BYTES)
        file.write(content)
        file.flush()
        return mmap.mmap(file.fileno(), 0)


class Store:
    """One buffer holds all the cells; growing replaces it, so cells are known by their offsets."""

    def __init__(self, header: bytes, origin_ns: int, epoch_ns: int, /) -> None:
        self.children: dict[Any, Node] = {}
        self.origin_ns, self.to_epoch_ns = origin_ns, epoch_ns - origin_ns
        self.latest = Latest(self), Latest(self)
        self.running = 0
        self.buffer: bytearray | mmap.mmap = bytearray(header.ljust(_CHUNK_BYTES, b"\0"))
        self.process = Stats(self, layout.PROCESS)
        self._used = CELL_BYTES
        self._path: str | None = None
        self._error = 0

    def new_cell(self, kind: int, owner: int, series: int, part: int) -> int:
        """The offset of a new cell's payload."""
        offset = self._used
        self._used += CELL_BYTES
        if self._used > len(self.buffer):
            self._grow()
        state.write(CELL_HEADER, self.buffer, offset, owner, part, series, kind)
        return offset + CELL_HEADER.size

    def _grow(self) -> None:
        if self._path is not None:
            try:
                index = len(self.buffer) // _CHUNK_BYTES
                self.buffer = _in_file(self._path, index, bytes(_CHUNK_BYTES))
                return
            except OSError as error:
                self._error = error.errno or 1
                self.attach(None)
        assert isinstance(self.buffer, bytearray)
        self.buffer.extend(bytes(_CHUNK_BYTES))

    def add_text(self, owner: int, text: bytes, /) -> None:
        with state.lock:
            for part, start in enumerate(range(0, len(text), layout.PAYLOAD_BYTES)):
                piece = text[start : start + layout.PAYLOAD_BYTES]
                offset = self.new_cell(Kind.TEXT, owner, 0, part)
                self.buffer[offset : offset + len(piece)] = piece

    def attach(self, path: str | None, /) -> None:
        with state.lock:
            self._path = None
            self.buffer = bytearray(self.buffer)
            if path is not None:
                self.buffer = _in_file(path, 0, bytes(self.buffer))
                self._path = path

    def read(self) -> bytes:
        with state.lock:
            return bytes(self.buffer[: self._used])

    def error(self) -> int:
        return self._error


class Stats:
    """One owner's tables and histograms. Use it with the lock held."""

    def __init__(self, store: Store, owner: int) -> None:
        self.store, self.owner = store, owner
        self._cells: dict[int, int] = {}
        self._timelines: dict[int, Timeline] = {}
        self._by_host, self._by_device = (Slowest(store), Slowest(store)), Slowest(store)

    def _cell(self, kind: int, series: int, part: int = 0) -> int:
        name = part << 16 | series << 8 | kind
        if name not in self._cells:
            self._cells[name] = self.store.new_cell(kind, self.owner, series, part)
        return self._cells[name]

    def get(self, table: int, column: int) -> float:
        offset = self._cell(Kind.SUMS, table) + column * 8
        return float(_DOUBLE.unpack_from(self.store.buffer, offset)[0])

    def put(self, table: int, column: int, value: float) -> None:
        offset = self._cell(Kind.SUMS, table) + column * 8
        state.write(_DOUBLE, self.store.buffer, offset, value)

    def add_to(self, table: int, column: int, *amounts: float) -> None:
        """Add to a column and those that follow it."""
        offset = self._cell(Kind.SUMS, table) + column * 8
        buffer = self.store.buffer
        for amount in amounts:
            state.write(_DOUBLE, buffer, offset, _DOUBLE.unpack_from(buffer, offset)[0] + amount)
            offset += 8

    def _add_run(self, series: int, low: int, high: int, count: int) -> None:
        offset = self._cell(Kind.SUMMARY, series)
        total, upper, inverted_min, greatest = _SUMMARY.unpack_from(self.store.buffer, offset)
        total += (upper << 64) + (low + high) * count // 2
        extremes = max(inverted_min, low ^ _WORD_MASK), max(greatest, high)
        state.write(_SUMMARY, self.store.buffer, offset, total & _WORD_MASK, total >> 64, *extremes)
        bucket = bucket_of(high)
        for kind, word, width in ((Kind.NARROW, _NARROW, NARROW_COUNTS), (Kind.WIDE, _WIDE, WORDS)):
            offset = self._cell(kind, series, bucket // width) + bucket % width * word.size
            tally = word.unpack_from(self.store.buffer, offset)[0] + count
            if tally < 256**word.size:
                state.write(word, self.store.buffer, offset, tally)
                return

    def add(self, series: int, value_ns: int) -> None:
        self._add_run(series, value_ns, value_ns, 1)

    def add_call(self, series: int, call: CallRecord) -> None:
        value_ns = call.host_ns if series == Series.HOST else call.device_ns
        self.add(series, value_ns)
        if series not in self._timelines:
            self._timelines[series] = Timeline(self.store, self.owner, series, call.ended_ns)
        self._timelines[series].add(call.ended_ns, value_ns)
        self.store.latest[series].add(call)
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


class Node:
    def __init__(
        self, store: Store, number: int, children: dict[Any, "Node"], place: Any, /
    ) -> None:
        self.store, self.children, self.place = store, children, place
        self.stats = Stats(store, number)
        self.rate = CallRate()
        self.entries = self.exits = 0
