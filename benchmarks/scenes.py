"""Programs whose true verdicts are known, on a real GPU, in each mode. scene_sets/ has them.

Modes `auto` and `exact` must get each scene right. Mode `sampled` may instead say that it does not
know, or give a coarser verdict: docs/verdicts.md says what events alone cannot see.
"""

import argparse
import fnmatch
import importlib
import os
import pkgutil
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import Counter

import scene_sets
from scene_sets import NO_FLAG, SCENES, Script
from spin import Spinner
from targets import Targets, print_machine, wait_for_turn

import fhelium_trace as ft

MODES = ("auto", "sampled", "exact")  # exact is last, because its cost outlasts it
LEAST_STEPS = 6
# What events alone can make of tiny kernels, and of copies.
COARSER = {"launch-bound": ("host-bound",), "transfer-bound": ("host-bound", "device-bound")}


def play_script(script, mode):
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/scene.py", "w", encoding="utf-8") as file:
            file.write(textwrap.dedent(script.source))
        command = ["-m", "fhelium_trace", "run", "--mode", mode, "-o", "runs", "scene.py"]
        variables = {**os.environ, **dict(script.variables)}
        subprocess.run(
            [sys.executable, *command], cwd=folder, env=variables, check=True, capture_output=True
        )
        return ft.load(f"{folder}/runs")


def play(step, mode, seconds, gpu):
    """A snapshot of the step, repeated after one that warms it up."""
    if isinstance(step, Script):
        return play_script(step, mode)
    ft.configure(mode=mode)
    step()
    gpu.synchronize()
    ft.reset()
    until, steps = time.perf_counter() + seconds, 0
    while time.perf_counter() < until or steps < LEAST_STEPS:
        step()
        steps += 1
    return ft.snapshot(wait=True)


def verdict_of(region):
    return region.verdict + " !" * region.diverges


def grade(region, truth, mode):
    """One of "right", "unknown", "coarser" and "wrong"."""
    choices = truth.split("|")
    if verdict_of(region) in choices or (truth == NO_FLAG and not region.diverges):
        return "right"
    if mode != "sampled":
        return "wrong"
    if region.verdict == "undetermined" or (
        not region.diverges and "the timed stream" in region.reason
    ):
        return "unknown"
    coarser = [each for choice in choices for each in COARSER.get(choice.removesuffix(" !"), ())]
    return "coarser" if region.verdict in coarser else "wrong"


def grade_run(scene, snapshot, mode):
    if mode == "sampled":
        return "right"
    has_findings = scene.cause is None or [x.cause for x in snapshot.findings[:1]] == [scene.cause]
    is_in_mode = snapshot.to_dict()["processes"][0]["mode"] == mode
    holds = is_in_mode and has_findings and (scene.holds is None or scene.holds(snapshot))
    return "right" if holds else "wrong"


def check(name, snapshot, mode, targets):
    scene = SCENES[name]
    regions = {each: snapshot.named(each) for each in scene.truth}
    grades = [grade(regions[each], truth, mode) for each, truth in scene.truth.items()]
    worst = min(
        [*grades, grade_run(scene, snapshot, mode)],
        key=("wrong", "unknown", "coarser", "right").index,
    )
    verdicts = ", ".join(f"{each}: {verdict_of(region)}" for each, region in regions.items())
    targets.check(worst != "wrong", f"{mode:8}{worst:8}{name:44}{verdicts}")
    if worst == "wrong":
        print(
            textwrap.indent(snapshot.render(), " " * 8),
            *(each.reason for each in regions.values()),
            sep="\n",
        )
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the scenes' names")
    parser.add_argument("--modes", nargs="+", default=MODES, choices=MODES)
    parser.add_argument("--seconds", type=float, default=0.3, help="for a scene (default: 0.3)")
    arguments = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    ft.configure(report=False, output=False)
    for module in pkgutil.iter_modules(scene_sets.__path__):
        importlib.import_module(f"scene_sets.{module.name}")
    gpu, targets = Spinner(), Targets()
    print_machine()
    names = [n for n in SCENES if any(fnmatch.fnmatch(n, each) for each in arguments.patterns)]
    steps = {name: SCENES[name].build() for name in names}
    for step in steps.values():  # compiling takes longer than all else, and needs no turn
        if not isinstance(step, Script):
            step()
            gpu.synchronize()
    wait_for_turn()
    for mode in arguments.modes:
        grades = Counter(
            check(name, play(step, mode, arguments.seconds, gpu), mode, targets)
            for name, step in steps.items()
        )
        print(f"{mode}: {', '.join(f'{count} {each}' for each, count in grades.most_common())}\n")
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
