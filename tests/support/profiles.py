"""Running programs whose lines are marked, and reading their profiles by those marks."""

import re
import textwrap
from pathlib import Path

from commands import command, write

import fhelium_trace as ft

# A busy machine can take a core from any thread that computes.
COMPUTING = {"cpu", "no-core"}
WORK = """
import time
def work(seconds):
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass
"""
# Starts mode auto on the stand-in driver, with the real clock.
ON_STAND_IN = """
    import ctypes, threading, time, pytest, standin
    from standin.arrays import Arrays, install_as_library
    from standin.heard import Heard
    from fhelium_trace.recording import backend, modes
    from fhelium_trace.runtime import driver
    install_as_library(pytest.MonkeyPatch())
    modes._DEVICE_FILES = [driver.LIBRARY]
    ft.configure(mode="sampled"), ft.configure(mode="auto")
    gpu.use(0)
    gpu = Arrays(Heard(gpu))
    with ft.timed_region("start"):
        gpu.launch(0.01)
"""


class Profiled:
    """A line that ends in `# <- name` is found by that name."""

    def __init__(self, result, snapshot=None, file="program.py"):
        self.result, self.snapshot, self.file = result, snapshot or ft.load(), file
        lines = enumerate(Path(file).read_text(encoding="utf-8").splitlines(), 1)
        self.lines = {
            x[1]: number for number, text in lines if (x := re.search(r"# <- (\S+)$", text))
        }

    def rows(self, mark, thread="main", of=None):
        rows = (of or self.snapshot).profile
        wanted = self.file, self.lines[mark], thread
        return [x for x in rows if (Path(x.file).name, x.line, x.thread) == wanted]

    def ms(self, mark, thread="main", field="host_ms", of=None):
        return sum(getattr(each, field) or 0 for each in self.rows(mark, thread, of))

    def cause(self, mark, thread="main"):
        """The one with most of the line's time."""
        return self.rows(mark, thread)[0].cause

    def total_ms(self, thread="main"):
        return sum(each.host_ms for each in self.snapshot.profile if each.thread == thread)

    def most_steady(self, thread="main"):
        """The mark and the cause of the thread's row with most steady time."""
        rows = (each for each in self.snapshot.profile if each.thread == thread)
        top = max(rows, key=lambda each: each.host_ms - each.setup_ms)
        marks = {number: mark for mark, number in self.lines.items()}
        return marks.get(top.line, top), top.cause

    @property
    def wall_ms(self):
        return self.snapshot.to_dict()["processes"][0]["wall_ms"]

    @property
    def report(self):
        return " ".join(self.result.stderr.split())


def profiled(source, *flags, status=0, arguments=()):
    """Under `run`, in the working directory."""
    write(textwrap.dedent(source) if "work(" not in source else WORK + textwrap.dedent(source))
    result = command("run", *flags, "program.py", *arguments, status=status)
    assert "Warning" not in result.stderr, result.stderr
    return Profiled(result)
