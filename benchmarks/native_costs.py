"""What a region from C and a hooked BLAS call cost, beside two reads of the clock.

Each figure is the median of 41 rounds, in which the cases take turns. With fewer than four cores,
the threads are judged by their CPU time. It needs a C compiler and a shared BLAS, but no GPU.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from targets import Targets, print_machine

COMMAND = [sys.executable, "-m", "fhelium_trace"]


def medians(command, folder):
    variables = {"FHELIUM_TRACE_OUTPUT": folder, "FHELIUM_TRACE_REPORT": "0"}
    text = subprocess.check_output(command, env={**os.environ, **variables}, text=True)
    samples = defaultdict(list)
    for case, ns in map(str.split, text.splitlines()):
        samples[case].append(float(ns))
    return {case: statistics.median(each) for case, each in samples.items()}


def main():
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        flags = subprocess.check_output([*COMMAND, "config", "--cflags", "--libs"], text=True)
        source, program = Path(__file__).with_suffix(".c"), f"{folder}/costs"
        build = ["cc", "-O2", "-pthread", source, *flags.split(), "-l:libblas.so.3", "-o", program]
        subprocess.run(build, check=True)
        program = [program, str(len(os.sched_getaffinity(0)))]
        plain = medians(program, folder)
        hooked = medians([*COMMAND, "run", "--blas", "--", *program], folder)
    targets = Targets()
    print(f"two clock reads: {plain['clocks']:.0f} ns; a 2x2 dgemm: {plain['dgemm']:.0f} ns")
    for text, ns, clocks, limit in (
        ("a region, by name", plain["name"], plain["clocks"], 3),
        ("a region, by handle", plain["handle"], plain["clocks"], 3),
        ("on each of four threads", plain["threads"], plain["clocks"], 6),
        ("a hook adds", hooked["dgemm"] - plain["dgemm"], hooked["clocks"], 6),
    ):
        ratio = ns / clocks
        targets.check(ratio <= limit, f"{text}: {ns:.0f} ns, {ratio:.2f} times (at most {limit})")
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
