"""What a recorded NVTX range costs, from Python and from C, beside a `with` block of ours.

Each figure is the median of 41 rounds. It needs a C compiler and the packages nvtx and nvidia-nvtx,
but no GPU.
"""

import ctypes
import functools
import importlib.metadata
import statistics
import subprocess
import tempfile
import timeit

from targets import print_machine, print_table

import fhelium_trace as ft

ROUNDS, CALLS = 41, 10_000
SOURCE = b"""
#include <nvtx3/nvToolsExt.h>
void pushed(int calls) { while (calls--) nvtxRangePushA("pushed"), nvtxRangePop(); }
void started(int calls) { while (calls--) nvtxRangeEnd(nvtxRangeStartA("started")); }
"""


def build(folder):
    header = next(x for x in importlib.metadata.files("nvidia-nvtx") if x.name == "nvToolsExt.h")
    command = ["cc", "-O2", "-shared", "-fPIC", f"-I{header.locate().parents[1]}", "-xc", "-"]
    subprocess.run([*command, "-o", f"{folder}/ranges.so"], input=SOURCE, check=True)
    return ctypes.CDLL(f"{folder}/ranges.so")


def enter(block, calls):
    for _ in range(calls):
        with block:
            pass


def main():
    print_machine()
    ft.configure(report=False, output=False)
    ft.instrument_nvtx()
    import nvtx

    with tempfile.TemporaryDirectory() as folder:
        library = build(folder)
    cases = {
        "a push and a pop, from C": library.pushed,
        "a start and an end, from C": library.started,
        "`with nvtx.annotate(...)`": functools.partial(enter, nvtx.annotate("annotated")),
        "`with ft.timed_region(...)`": functools.partial(enter, ft.timed_region("ours")),
    }
    rounds = [
        [timeit.timeit(functools.partial(case, CALLS), number=1) for case in cases.values()]
        for _ in range(ROUNDS)
    ]
    assert [region.calls for region in ft.snapshot().regions] == [ROUNDS * CALLS] * len(cases)
    rows = [
        [name, f"{statistics.median(seconds) / CALLS * 1e9:.0f} ns"]
        for name, *seconds in zip(cases, *rounds, strict=True)
    ]
    print_table("unedited-programs.md#nvtx-ranges", ["case", "on this host"], rows)


if __name__ == "__main__":
    main()
