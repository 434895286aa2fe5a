"""Runs the checks that need a GPU, and prints the manual's cost tables, in under ten minutes.

First the tests and the soak share the GPU, while the later parts set themselves up. A test that
fails then is run again alone, because some compare times. Then the timed parts take turns.
The exit status is 1 if a part failed or did not finish. Missed speed limits are only listed.
"""

import argparse
import importlib.util
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from jobs import Schedule
from targets import FAILED, MISSED, TAKES_TURNS

ROOT = Path(__file__).resolve().parents[1]
SHARDS, SHARD_LIMIT_S, ALONE_LIMIT_S, SET_UP_LIMIT_S, SOAK_S = 8, 240, 150, 120, 45
NEVER_SHARED = "test_gpu_benchmarks.py"  # its tests all read one series of timings
PYTEST = ["-m", "pytest", "-q", "--tb=short", "-W", "ignore::pytest.PytestConfigWarning"]
PROBE = """
from fhelium_trace.recording import _native
from fhelium_trace.runtime import driver
raise SystemExit(0 if driver.device_count(initialise=True) else "There is no NVIDIA GPU.")
"""


class Part(NamedTuple):
    command: str
    limit_s: float
    shorter: str = ""  # the arguments that --long leaves out
    waits: bool = False  # whether the script calls wait_for_turn
    variables: tuple = ()


ONE_THREAD, SAMPLED = (("OPENBLAS_NUM_THREADS", "1"),), (("FHELIUM_TRACE_MODE", "sampled"),)
# These two run side by side: one mostly sleeps, and the other times nothing.
QUIET = {
    "at-rest": Part("benchmarks/at_rest.py", 90),
    "memory": Part("benchmarks/memory.py", 90, "--millions 4 2"),
}
TIMED = {
    "modes": Part("benchmarks/programs.py --only modes", 150, "--seconds 2.5", True, ONE_THREAD),
    "timers": Part("benchmarks/programs.py --only timers", 80, "--seconds 4", True, ONE_THREAD),
    "overhead": Part("benchmarks/overhead.py", 80, waits=True),
    "busy-thread": Part("benchmarks/busy_thread.py", 30, "--seconds 0.028"),
    "exact-costs": Part("benchmarks/exact_costs.py", 60, "--rounds 50", waits=True),
    "native-costs": Part("benchmarks/native_costs.py", 40),
    "estimates": Part("benchmarks/estimates.py", 70, waits=True),
    "exact-kernels": Part("benchmarks/exact_kernels.py", 50, waits=True),
    "savings": Part("examples/before_and_after.py", 70),
    "scenes": Part("benchmarks/scenes.py", 400, waits=True),
}
# Ten minutes have no room for these, so they run only if they are named.
EXTRA = {
    "paired": Part("benchmarks/paired.py", 90),
    "accuracy": Part("benchmarks/accuracy.py", 240, variables=SAMPLED),
    "advice": Part("benchmarks/advice.py", 500),
}
USUAL = ["tests", "soak", *QUIET, *TIMED]


def childrens_variables(folder):
    variables = dict(os.environ, PYTHONUNBUFFERED="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the GPU's memory
    variables["KINETO_LOG_LEVEL"] = "6"  # or torch's profiler writes a line each time it starts
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    if path := variables.get("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, path.split(os.pathsep)))
    torch = importlib.util.find_spec("torch")
    if torch and not os.path.exists(torch.cached):
        variables["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        compile_libraries(variables)
    return variables


def compile_libraries(variables):
    """Or, from a read-only install with no bytecode, each of hundreds of processes would."""
    specs = filter(None, map(importlib.util.find_spec, ("numpy", "sympy", "torch")))
    folders = [os.path.dirname(each.origin) for each in specs]
    subprocess.run([sys.executable, "-m", "compileall", "-qq", "-j0", *folders], env=variables)


def failed_tests(job):
    file = job.folder / "cache" / "v" / "cache" / "lastfailed"
    return list(json.loads(file.read_text(encoding="utf-8"))) if file.exists() else []


class Checks:
    def __init__(self, schedule, options):
        self.schedule, self.options, self.only_alone = schedule, options, []

    def start(self, name, arguments, limit_s, **variables):
        limit_s = math.inf if self.options.long else limit_s
        return self.schedule.start(name, arguments, limit_s, **variables)

    def start_part(self, name, part):
        script, *arguments = f"{part.command} {'' if self.options.long else part.shorter}".split()
        variables = dict(part.variables) | ({TAKES_TURNS: "1"} if part.waits else {})
        return self.start(name, [ROOT / script, *arguments], part.limit_s, **variables)

    def start_tests(self, name, tests, limit_s):
        cache = f"cache_dir={self.schedule.folder / name / 'cache'}"
        return self.start(name, [*PYTEST, "-o", cache, *(f"{ROOT}/{x}" for x in tests)], limit_s)

    def chosen(self, parts):
        return {name: part for name, part in parts.items() if name in self.options.parts}

    def collect_tests(self):
        """Those outside tests/gpu compare few times, so they come first, beside the soak."""
        files = sorted(ROOT.glob("tests/*/test_*.py"), key=lambda x: (x.parent.name == "gpu", x))
        files = [each for each in files if "mark.gpu" in each.read_text(encoding="utf-8")]
        choice = ["--collect-only", "-p", "no:cacheprovider", "-m", "gpu", "-k", self.options.k]
        found = self.ask([*PYTEST, *choice, *files])
        return re.findall(r"^\S+\.py::.*", found, re.MULTILINE)

    def ask(self, arguments):
        """A program's output. Nothing else is worth running if it fails."""
        where = {"cwd": self.schedule.folder, "env": self.schedule.variables}
        command = [sys.executable, *arguments]
        result = subprocess.run(command, **where, capture_output=True, text=True, timeout=120)
        if result.returncode:
            raise SystemExit(result.stdout + result.stderr)
        return result.stdout

    def run_sharing(self):
        """Returns the tests that are to run alone."""
        tests = self.collect_tests() if "tests" in self.options.parts else []
        shared = [each for each in tests if NEVER_SHARED not in each]
        count = min(SHARDS, len(shared))
        shards = [
            self.start_tests(f"tests-{1 + number}", shared[number::count], SHARD_LIMIT_S)
            for number in range(count)
        ]
        beside, seconds = shards, self.options.soak
        if "soak" in self.options.parts:
            if seconds > SOAK_S:  # it would disturb every test
                self.schedule.run(*shards)
                beside = []
            soak = Part(f"benchmarks/soak.py --seconds {seconds}", seconds + 45)
            beside = [*beside, self.start_part("soak", soak)]
        self.schedule.run(*beside)
        for job in shards:
            if job.result == "failed" and job.process.returncode == 1 and failed_tests(job):
                job.result = "retried"
        again = [test for job in shards if job.result == "retried" for test in failed_tests(job)]
        return again + [each for each in tests if NEVER_SHARED in each]

    def run_alone(self, tests):
        self.schedule.run(job := self.start_tests("tests-alone", tests, ALONE_LIMIT_S))
        if job.result in ("passed", "failed"):
            failed = failed_tests(job)
            self.only_alone = [x for x in tests if NEVER_SHARED not in x and x not in failed]

    def run(self):
        self.ask(["-c", PROBE])
        timed = self.chosen(TIMED | EXTRA)
        waiting = {name: self.start_part(name, part) for name, part in timed.items() if part.waits}
        alone = self.run_sharing()
        self.schedule.await_set_ups(SET_UP_LIMIT_S)
        self.schedule.run(*(self.start_part(*each) for each in self.chosen(QUIET).items()))
        if alone:
            self.run_alone(alone)
        for name, part in timed.items():
            self.schedule.run(waiting.get(name) or self.start_part(name, part))

    def print_summary(self):
        jobs = self.schedule.jobs
        for job in jobs:
            print(f"{job.name:14}{job.result:8}{job.seconds:4.0f} s")
        failed = [f"{job.name}: {line}" for job in jobs for line in job.lines(FAILED)]
        failed += [x for job in jobs if job.result != "retried" for x in failed_tests(job)]
        for title, lines in {
            "Tests that passed only when they had the GPU alone": self.only_alone,
            "Missed speed limits": [f"{job.name}: {x}" for job in jobs for x in job.lines(MISSED)],
            "Failed checks": failed,
            "Parts that failed or did not finish": self.bad_parts(),
        }.items():
            print(f"\n{title}:", *(lines or ["none"]), sep="\n  ")

    def bad_parts(self):
        return [job.name for job in self.schedule.jobs if job.result not in ("passed", "retried")]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    names = f"of {', '.join(USUAL)} (default: all those), and {', '.join(EXTRA)}"
    parser.add_argument("parts", nargs="*", default=USUAL, help=names)
    parser.add_argument("-k", default="", metavar="WORDS", help="chooses tests, as in pytest")
    parser.add_argument("--soak", type=int, default=SOAK_S, metavar="SECONDS", help="its length")
    parser.add_argument("--minutes", type=float, default=9.4, help="then all stops (default: 9.4)")
    parser.add_argument("--long", action="store_true", help="full rounds, and no time limits")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*USUAL, *EXTRA}:
        parser.error(f"{', '.join(unknown)}: the parts are {', '.join([*USUAL, *EXTRA])}")
    return options


def main():
    options, began = parse_options(), time.monotonic()
    deadline = math.inf if options.long else began + 60 * options.minutes
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs end too
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Schedule(Path(folder), childrens_variables(Path(folder)), deadline) as schedule,
    ):
        checks = Checks(schedule, options)
        checks.run()
        print(f"\n======== in all, {time.monotonic() - began:.0f} s")
        checks.print_summary()
        return int(bool(checks.bad_parts()))


if __name__ == "__main__":
    sys.exit(main())
