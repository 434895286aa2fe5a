"""What tracing costs when nothing is being timed: an idle process, the import, and a snapshot."""

import statistics
import subprocess
import sys
import threading
import time

from memory import many_regions
from spin import spinner_if_any
from targets import Targets, print_machine

import fhelium_trace as ft

IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def idle_share(seconds=4):
    """The share of a core that the whole process uses, once it has been asleep for a second."""
    time.sleep(1)
    before = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - before) / seconds


def check_idle(targets, gpu):
    bare = idle_share()
    cases = [
        ("sampled", False),
        ("sampled", True),
        *([("auto", True), ("exact", True)] if gpu else []),
    ]
    for mode, inside in cases:
        ft.configure(mode=mode)
        call = ft.start("main")
        with ft.timed_region("x"):
            if gpu:
                gpu.launch(1)
        if not inside:
            call.stop()
        added = idle_share() - bare
        call.stop()
        where = "inside a region" if inside else "outside all regions"
        targets.check(added < 0.001, f"asleep {where}, {mode}: {added:+.3%} of a core (0.1%)")
    print(f"        the same process before tracing: {bare:.3%}")
    ft.configure(mode="sampled")


def check_import(targets):
    def seconds(module):
        return float(subprocess.check_output([sys.executable, "-c", IMPORT.format(module)]))

    pairs = [(seconds("fhelium_trace"), seconds("numpy")) for _ in range(9)]
    ratio, ms = (
        statistics.median(a / b for a, b in pairs),
        1e3 * statistics.median(a for a, _ in pairs),
    )
    targets.check(ratio < 0.5, f"import: {ms:.0f} ms, {ratio:.2f} of NumPy's (0.5)")


def longest_stall_ms(work):
    """The longest stall of a thread that enters regions while another does `work`."""
    other, longest = threading.Thread(target=work), 0.0
    previous = time.perf_counter()
    other.start()
    while other.is_alive():
        with ft.timed_region("recording"):
            pass
        now = time.perf_counter()
        longest, previous = max(longest, now - previous), now
    return longest * 1e3


def check_snapshot(targets):
    """The GIL's own share is the longest stall beside a thread of plain Python."""

    def plain_python():
        until = time.perf_counter() + 0.3
        while time.perf_counter() < until:
            pass

    ft.reset()
    many_regions()
    kept = [ft.snapshot(wait=True)]
    pairs = [
        (longest_stall_ms(lambda: kept.append(ft.snapshot())), longest_stall_ms(plain_python))
        for _ in range(3)
    ]
    ours, gil = map(statistics.median, zip(*pairs, strict=True))
    targets.check(
        ours - gil <= 1,
        f"longest stall in a snapshot of 1,000 regions: {ours:.1f} ms, against {gil:.1f} for the"
        " GIL alone (1 more)",
    )


def main():
    ft.configure(report=False, mode="sampled")
    gpu = spinner_if_any()
    print_machine()
    targets = Targets()
    check_idle(targets, gpu)
    check_import(targets)
    check_snapshot(targets)
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
