"""Runs other projects' own tests with and without `run -t 'package:*'`: the same must pass.

It needs Python 3.12 or later with its `test` package, toolz, SciPy, pytest and Hypothesis.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import unittest
from xml.etree import ElementTree

from targets import Targets

import fhelium_trace as ft

STANDARD_LIBRARY = """
    argparse ast base64 calendar collections configparser contextlib copy csv dataclasses difflib
    enum fnmatch fractions functools gzip heapq inspect ipaddress itertools math pathlib pprint
    random re shlex statistics string struct tempfile textwrap typing
"""
PACKAGES = ["toolz", "scipy.linalg", "scipy.optimize", "scipy.special"]
# Tests of the machinery that tracing uses, each with what it looks at.
MACHINERY = {}


class Outcomes(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.started = []

    def startTest(self, test):
        self.started.append(test.id())


def run_unittest(module, file):
    """In the child. A failed subtest fails its test."""
    result = Outcomes()
    unittest.defaultTestLoader.loadTestsFromName(f"test.test_{module}").run(result)
    outcomes = dict.fromkeys(result.started, "passed")
    for outcome, tests in ("skipped", result.skipped), ("failed", result.failures + result.errors):
        outcomes.update((getattr(test, "test_case", test).id(), outcome) for test, _ in tests)
    with open(file, "w", encoding="utf-8") as out:
        json.dump(outcomes, out)


def outcomes_of(name, prefix, folder):
    file = f"{folder}/{len(prefix)}.out"
    if name in PACKAGES:
        arguments = ["-m", "pytest", "--pyargs", name, "-m", "not slow", f"--junitxml={file}"]
    else:
        arguments = [os.path.abspath(__file__), "--child", file, name]
    subprocess.run([sys.executable, *prefix, *arguments], cwd=folder, capture_output=True)
    if not os.path.exists(file):
        return {}
    if name not in PACKAGES:
        with open(file, encoding="utf-8") as results:
            return json.load(results)
    return {
        f"{case.get('classname')}.{case.get('name')}": next((x.tag for x in case), "passed")
        for case in ElementTree.parse(file).iter("testcase")
    }


def check(name, targets):
    with tempfile.TemporaryDirectory() as folder:
        tracing = ["-m", "fhelium_trace", "run", "-o", "runs", "-t", f"{name}:*"]
        plain, traced = (outcomes_of(name, prefix, folder) for prefix in ([], tracing))
        has_run = os.path.isdir(f"{folder}/runs") and os.listdir(f"{folder}/runs")
        calls = sum(each.calls for each in ft.load(f"{folder}/runs").regions) if has_run else 0
    different = sorted(test for test in plain | traced if plain.get(test) != traced.get(test))
    reasons = {
        test: next((why for each, why in MACHINERY.items() if fnmatch.fnmatch(test, each)), None)
        for test in different
    }
    passed = sum(each == "passed" for each in plain.values())
    targets.check(
        passed > 0 and calls > 0 and all(reasons.values()),
        f"{name:16}{len(plain):7,} tests, {passed:7,} pass untraced, {len(different):3} differ;"
        f" {calls:,} calls timed",
    )
    for test, why in list(reasons.items())[:40]:
        print(f"{'':10}{test}: {why or f'{plain.get(test)}, and traced {traced.get(test)}'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[*STANDARD_LIBRARY.split(), *PACKAGES])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments, targets = parser.parse_args(), Targets()
    if arguments.child:
        return run_unittest(arguments.names[0], arguments.child)
    for name in arguments.names:
        check(name, targets)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
