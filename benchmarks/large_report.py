"""Time to write the report of 2,000 regions and 10,000 stacks in each format, and how quickly its
page answers."""

import contextlib
import dataclasses
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time

from playwright.sync_api import sync_playwright
from targets import Targets, print_machine

import fhelium_trace as ft
from fhelium_trace.data.layout import Code, Doing
from fhelium_trace.data.profile import Frame, ProfileBuilder, RowId, Sums
from fhelium_trace.data.run_times import main_role
from fhelium_trace.reports.formats import FORMATS
from fhelium_trace.runtime.sources import Source, stamp_of

# From the action to the frame after it, in ms.
UNTIL_DRAWN = """async (action) => {
    const start = performance.now();
    eval(action);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""
ACTIONS = {
    "sorting": "document.querySelectorAll('#tree th button')[4].click()",
    "opening a region": "document.querySelector('#tree .name').click()",
    "filtering": "const box = document.getElementById('filter'); box.value = '7'; box.oninput()",
    "unfolding the flame graph": "[...document.querySelectorAll('#flame input')].at(-1).click()",
    "zooming it": "document.querySelectorAll('.frames button')[2].click()",
}


def made_up_profile(role, folder):
    """10,000 sampled stacks of 12 frames: 4 of a program of 2,000 lines, and 8 of a library."""
    draw, builder, frames = random.Random(0), ProfileBuilder(), {}
    for name, owner in (("program", Code.USERS), ("library", Code.ARRAY_LIBRARY)):
        texts = (f"x_{n} = {name}_{draw.getrandbits(40):x}(x_{n - 1})\n" for n in range(2000))
        with open(file := os.path.join(folder, f"{name}.py"), "w", encoding="utf-8") as output:
            output.writelines(texts)
        sources = (Source(file, n + 1, f"function_{n // 10}", stamp_of(file)) for n in range(2000))
        frames[name] = [builder.frame(Frame(source, owner)) for source in sources]
    program, library = frames.values()
    for _ in range(10_000):
        path = [draw.choice(program[:choices]) for choices in (2, 5, 20, 2000)]
        first, stack = path[-1] % 1000, 0
        path += [*library[first : first + 6], *draw.choices(library, k=2)]
        for frame in path:
            stack = builder.stack(stack, frame)
        ns, doing = draw.lognormvariate(12, 1), draw.choice([Doing.RUNNING, Doing.LAUNCHING])
        builder.add(RowId(stack, doing, role, True, None, ""), Sums(ns, 0, 0, ns, ns / 3))
    return builder.result()


def large_run(folder, wait_until):
    """40 groups of 49 regions, with 100 calls each on two clocks, spread over all time windows.
    `wait_until` is given the seconds from the start."""
    draw = random.Random(0).lognormvariate
    sizes = [draw(0, 1.5) for _ in range(2000)]
    for turn in range(100):
        for group in range(40):
            with ft.timed_region(f"group {group}"):
                for index, size in enumerate(sizes[group * 49 :][:49]):
                    host_ms, device_ms = size * draw(0, 0.3), sizes[index] * draw(0, 0.1)
                    ft.record(f"region {index}", host_ms=host_ms, device_ms=device_ms)
        wait_until(0.029 * (turn + 1))
    run = ft.snapshot()._run
    ft.reset()
    assert len(run.regions) == 2000
    profile = made_up_profile(main_role(run.processes), folder)
    return ft.Snapshot(dataclasses.replace(run, profile=profile))


def check_page(path, targets):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with contextlib.closing(browser):
            page = browser.new_page(bypass_csp=True)
            start = time.perf_counter()
            page.goto(f"file://{path}")
            page.wait_for_selector("#tree .name")
            page.evaluate(UNTIL_DRAWN, "")
            seconds = time.perf_counter() - start
            targets.check(seconds < 2, f"the page opens in {seconds:.1f} s (2)")
            for name, action in ACTIONS.items():
                ms = page.evaluate(UNTIL_DRAWN, action)
                targets.check(ms < 200, f"{name} takes {ms:.0f} ms (200)")


def main():
    ft.configure(report=False, output=False)
    print_machine()
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        run = large_run(
            folder, lambda seconds: time.sleep(max(0, began + seconds - time.monotonic()))
        )
        run.save(saved := os.path.join(folder, "large.ftrace"))
        for name in FORMATS:
            output = os.path.join(folder, f"report.{name}")
            start = time.perf_counter()
            command = ["report", saved, "--format", name, "-o", output]
            subprocess.run([sys.executable, "-m", "fhelium_trace", *command], check=True)
            seconds, megabytes = time.perf_counter() - start, os.path.getsize(output) / 1e6
            targets.check(seconds < 3, f"{name}: {seconds:.1f} s (3), {megabytes:.1f} MB")
        check_page(os.path.join(folder, "report.html"), targets)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
