"""Replays a written log through native/attribution, with no driver, clock or threads.

Times are in milliseconds. A host call is written at the time at which it returns.
"""

import ctypes
import os
import re
import subprocess
from collections import defaultdict
from ctypes import c_char_p, c_int64, c_void_p
from pathlib import Path

import numpy as np
from paths import BUILD, NATIVE

from fhelium_trace.data import layout
from fhelium_trace.data.layout import ActivityColumn, Kind, LineColumn, LineSeries, Route

MAIN, AUTOGRAD = 1, 99  # threads
UNKNOWN_DEVICE = 255
OUTSIDE = 1
LAUNCH_MS = 0.01
_CELL = np.dtype([*layout.CELL_HEADER_FIELDS, ("payload", "u1", layout.PAYLOAD_BYTES)])


def _enumerators(*headers):
    """The members of the headers' enums that have a line each."""
    found = {}
    for header in headers:
        text = (NATIVE / "attribution" / header).read_text(encoding="utf-8")
        for body in re.findall(r"enum \{\n(.*?)\n\}", text, re.DOTALL):
            value = -1
            for name, given in re.findall(r"^ +(\w+)(?: = (\d+))?,", body, re.MULTILINE):
                found[name] = value = int(given or value + 1)
    return found


C = _enumerators("items.h", "region_log.h")


def build(directory):
    """The link fails if attribution needs any other folder."""
    library = Path(directory) / "libreplay.so"
    folders = ("attribution", "stacks", "store", "base")
    sources = [file for name in folders for file in (NATIVE / name).glob("*.c")]
    options = ["-shared", "-fPIC", "-pthread", f"-I{NATIVE}", f"-I{BUILD}", "-Wl,-Bsymbolic"]
    command = [*os.environ.get("CC", "cc").split(), *options, "-Wl,--no-undefined", "-o", library]
    subprocess.run(
        [*command, Path(__file__).with_name("replay.c"), *sources, "-ldl", "-lm"], check=True
    )
    return load(library)


def load(path):
    library = ctypes.CDLL(str(path))
    library.replay_new.restype = c_void_p
    return library


def ns(ms):
    return round(ms * 1e6)


class Replay:
    """Regions are numbers from 1 to 15, and 0 is the process. Write events in order of time.

    With `modelled`, calls go through the stream model: use `estimate` and `hear`.
    """

    def __init__(self, library, modelled=False):
        self._library = library
        self._handle = c_void_p(library.replay_new(c_int64(modelled)))
        self._open, self._calls = defaultdict(list), OUTSIDE
        self.log("RESTART", 0, call=OUTSIDE)

    def free(self):
        self._do("free")

    def _do(self, name, *numbers):
        getattr(self._library, f"replay_{name}")(self._handle, *map(c_int64, numbers))

    def log(self, kind, at, thread=MAIN, *, call=0, other=0, region=0, stream=0, host=0, off_cpu=0):
        numbers = thread, call, other, region, stream, ns(host), ns(off_cpu)
        self._do("log", C[f"LOG_{kind}"], ns(at), *numbers)

    def _place(self, thread):
        return self._open[thread][-1][0] if self._open[thread] else OUTSIDE

    def enter(self, at, region, stream, thread=MAIN):
        self._calls += 1
        call, around = self._calls, self._place(thread)
        self.log("OPEN", at, thread, call=call, other=around, region=region, stream=stream)
        self.log("MOVE", at, thread, call=call, other=around)
        self._open[thread].append((call, at))

    def leave(self, at, thread=MAIN, off_cpu=0):
        call, entered = self._open[thread].pop()
        self.log("MOVE", at, thread, call=self._place(thread), other=call)
        self.log("CLOSE", at, thread, call=call, host=at - entered, off_cpu=off_cpu)

    def call(self, role, start, end, device=0, thread=MAIN, line=0, contents="UNREAD"):
        notes = line, C[f"CONTENTS_{contents}"]
        self._do("call", C[f"ROLE_{role}"], ns(start), ns(end), thread, device, *notes)

    def kernel(self, at, start, end, stream, device=0, thread=MAIN, name="spin"):
        number = self._library.replay_name(self._handle, c_char_p(name.encode()))
        self.call("LAUNCH", at - LAUNCH_MS, at, device, thread)
        self._do("add_work", C["WORK_KERNEL"], ns(start), ns(end), stream, 0, number)

    def upload(self, start, end, copy_ms, stream, device=0, thread=MAIN, **notes):
        """From pageable memory. The copy itself is the end of the call."""
        self.call("COPY", start, end, device, thread, **notes)
        times = ns(end - copy_ms), ns(end)
        self._do("add_work", C["WORK_COPY"], *times, stream, Route.PAGEABLE_UP, 10**6)

    def estimate(self, at, ms, stream, device=0):
        """A kernel that is thought to take `ms`, or with 0 an unknown time."""
        self.call("LAUNCH", at - LAUNCH_MS, at, device)
        self._do("give_to_model", C["WORK_KERNEL"], stream, ns(ms), 0, 0, 0)

    def hear(self, what, start, end, stream=0, device=0):
        """`device` is the current one."""
        self.call("WAIT", start, end, device)
        flags = [what == each for each in ("stream wait", "context wait", "hold")]
        self._do("give_to_model", 0, stream, 0, *flags)

    def attribute(self, horizon=1e6):
        self._do("attribute", ns(horizon))
        return self

    def stored(self):
        """All figures but zeros. Kernels are by number."""
        cells = np.zeros(layout.CHUNK_CELLS, _CELL)
        count = self._library.replay_cells(self._handle, c_void_p(cells.ctypes.data))
        assert count < layout.CHUNK_CELLS
        figures = {}
        for cell in cells[1:count]:
            owner, series = int(cell["owner"]), int(cell["series"])
            payload = cell["payload"].tobytes()
            if cell["kind"] == Kind.ACTIVITY:
                first = int(cell["part"]) * layout.WORDS
                for column, value in enumerate(np.frombuffer(payload).tolist(), first):
                    figures["sum", owner, series, column] = value
            elif cell["kind"] == Kind.RANKING:
                entries = np.frombuffer(payload, layout.RANKING_ENTRY_FIELDS, layout.RANKED_A_CELL)
                for number, times, total in entries.tolist():
                    if times:
                        figures["count", owner, series, number] = times
                        figures["rank", owner, series, number] = total
            elif cell["kind"] == Kind.LINE:
                line = np.frombuffer(payload, layout.LINE_ENTRY_FIELDS, 1)[0]
                source, kind = int(line["source"]), int(line["kind"])
                for column, value in enumerate(line["sums"].tolist()):
                    figures["line", owner, series, source, kind, column] = value
            elif cell["kind"] == Kind.NAME:
                figures["name", payload[4:].rstrip(b"\0").decode()] = 1
        return {key: value for key, value in figures.items() if value}

    def _matching(self, *start):
        return {
            key[len(start) :]: x for key, x in self.stored().items() if key[: len(start)] == start
        }

    def sums(self, region, *names, table=None):
        """Columns of ActivityColumn, over all the region's tables or in one."""
        found = self._matching("sum", region)
        return [
            sum(
                value / (1e6 if name.endswith("_NS") else 1)
                for (series, column), value in found.items()
                if column == getattr(ActivityColumn, name) and table in (None, series)
            )
            for name in names
        ]

    def waited_for(self, region):
        """Milliseconds, by the region whose work it was."""
        ranking = self._matching("rank", region, layout.LATER_RANKINGS[layout.Ranked.WAITED])
        return {number: total / 1e6 for (number,), total in ranking.items()}

    def line_wait_ms(self, line):
        found = self._matching("line", layout.PROCESS, LineSeries.ALL, line)
        assert found
        return sum(x for (_, column), x in found.items() if column == LineColumn.WAIT_NS) / 1e6
