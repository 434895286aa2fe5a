"""What stack samples cost a program on the CPU, beside other samplers, and how right they are.

It needs no GPU. A peer that is not installed is left out.
"""

import argparse
import importlib.util
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from targets import Targets, print_machine, print_table

import fhelium_trace as ft

PROGRAMS = Path(__file__).with_name("sampled_programs.py")
CASES = {
    "one thread": "",
    "100 threads": "threads",
    "500 deep": "deep",
    "both": "threads deep",
    "on one core": "pinned",
}
LIMIT_S = 60
PYTHON, OURS = [sys.executable], "**`fhelium_trace`**"
# A target that is never called keeps regions out of the figure.
RUN = [*PYTHON, "-m", "fhelium_trace", "run", "-t", "os:getcwdb"]
PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])


def tools():
    """Each with its command, and its words for the program."""
    found = {"none": (PYTHON, ""), OURS: (PYTHON, "ours")}
    if shutil.which("py-spy", path=PATH):
        found |= {
            "py-spy": (PYTHON, "py-spy"),
            "py-spy `--nonblocking`": (PYTHON, "py-spy nonblocking"),
        }
    if importlib.util.find_spec("pyinstrument"):
        found["pyinstrument"] = PYTHON, "pyinstrument"
    if importlib.util.find_spec("scalene"):
        found["Scalene `--cpu-only`"] = (
            [*PYTHON, "-m", "scalene", "run", "--cpu-only", "--off"],
            "scalene",
        )
    return found


def measured(command, words):
    """What the program says of itself, or NaN if the tool has made it fail or overrun."""
    with tempfile.TemporaryDirectory() as folder:
        variables = dict(os.environ, PATH=PATH, SAMPLED_PROGRAM=words, FHELIUM_TRACE_OUTPUT=folder)
        pin = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if "pinned" in words else []
        limit = ["timeout", "--signal=KILL", str(LIMIT_S)]  # it kills the tool too
        whole = [*limit, *pin, *command, PROGRAMS]
        subprocess.run(whole, cwd=folder, env=variables, capture_output=True)
        file = Path(folder, "result.json")
        result = json.loads(file.read_text(encoding="utf-8")) if file.exists() else math.nan
        return (result, ft.load(folder)) if words == "lines" else result


def added_percent(command, words, rounds):
    shares = []
    while len(shares) < rounds:
        shares.append(measured(command, words))
        if math.isnan(shares[-1]):
            return math.nan
    return 100 * statistics.median(shares)


def check_costs(targets, rounds):
    rows = []
    for name, (command, tool) in tools().items():
        added = [added_percent(command, f"{tool} {words}", rounds) for words in CASES.values()]
        rows.append([name, *("no result" if math.isnan(x) else f"{x:.1f}" for x in added)])
        for case, each in zip(CASES, added, strict=True) if name == OURS else ():
            targets.limit(each < 1, f"{case}: {each:+.1f}% (1%)")
    print_table("profile.md#what-it-costs", ["added time, %", *CASES], rows)


def check_sleep(targets):
    for what in ("asleep", "asleep threads"):
        share = statistics.median(measured(RUN, what) for _ in range(3))
        targets.limit(share < 0.002, f"{what}: {share:.2%} of a core (0.2%)")


def show_forks():
    bare, ours = (statistics.median(measured(x, "forks") for _ in range(3)) for x in (PYTHON, RUN))
    print(f"a forked child that ends at once: {ours:.1f} ms, and {bare:.1f} ms untraced")


def check_shares(targets, rounds):
    errors = []
    for _ in range(rounds):
        spent, snapshot = measured(RUN, "lines")
        rows = [each for each in snapshot.profile if each.file == str(PROGRAMS)]
        for lines, seconds in spent.items():
            ms = sum(each.host_ms for each in rows if str(each.line) in lines.split())
            errors.append(abs(ms / 1000 - seconds) / sum(spent.values()) * 100)
    targets.check(
        max(errors) < 4,
        f"lines of 0.1 to 3 ms, for 5 s: shares are off by {statistics.mean(errors):.1f} points"
        f" on average, and by at most {max(errors):.1f} (4)",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options, targets = parser.parse_args(), Targets()
    print_machine()
    check_shares(targets, 2 * options.rounds)
    check_sleep(targets)
    show_forks()
    check_costs(targets, options.rounds)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
