"""Time to write the report of 2,000 regions in each format, and how quickly its page answers."""

import contextlib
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
from fhelium_trace.reports.formats import FORMATS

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
}


def record(path):
    """40 groups of 49 regions, with 100 calls each on two clocks, spread over all time windows."""
    draw = random.Random(0).lognormvariate
    sizes = [draw(0, 1.5) for _ in range(2000)]
    start = time.monotonic()
    for turn in range(100):
        for group in range(40):
            with ft.timed_region(f"group {group}"):
                for index, size in enumerate(sizes[group * 49 :][:49]):
                    host_ms, device_ms = size * draw(0, 0.3), sizes[index] * draw(0, 0.1)
                    ft.record(f"region {index}", host_ms=host_ms, device_ms=device_ms)
        time.sleep(max(0, start + 0.029 * (turn + 1) - time.monotonic()))
    assert len(ft.load(ft.dump(path)).regions) == 2000
    ft.reset()


def check_page(path, targets):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with contextlib.closing(browser):
            page = browser.new_page(bypass_csp=True)
            start = time.perf_counter()
            page.goto(f"file://{path}")
            page.wait_for_selector("#tree .name")
            seconds = time.perf_counter() - start
            targets.check(seconds < 3, f"the page opens in {seconds:.1f} s (3)")
            for name, action in ACTIONS.items():
                ms = page.evaluate(UNTIL_DRAWN, action)
                targets.check(ms < 200, f"{name} takes {ms:.0f} ms (200)")


def main():
    ft.configure(report=False, output=False)
    print_machine()
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        record(saved := os.path.join(folder, "large.ftrace"))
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
