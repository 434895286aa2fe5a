"""What tracing costs when nothing is being timed: an idle process, the import, and a snapshot."""

import multiprocessing
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor

from memory import many_regions
from spin import spinner_if_any
from targets import Targets, print_machine, print_table

import fhelium_trace as ft

RUNS = 3
IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def idle_share(seconds=4):
    """The share of a core that the whole process uses, once it has been asleep for a second."""
    time.sleep(1)
    before = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - before) / seconds


def idle_shares():
    """Before tracing, and what tracing adds in each mode, inside a region or outside."""
    ft.configure(report=False, output=False, mode="sampled")
    gpu, added = spinner_if_any(), {}
    bare = idle_share()
    cases = [("sampled", "outside"), ("sampled", "inside")]
    for mode, where in cases + ([("auto", "inside"), ("exact", "inside")] if gpu else []):
        ft.configure(mode=mode)
        call = ft.start("main")
        with ft.timed_region("x"):
            if gpu:
                gpu.launch(1)
        if where == "outside":
            call.stop()
        added[mode, where] = idle_share() - bare
        call.stop()
    return bare, added


def check_idle(targets):
    """The runs sleep side by side, each in a process of its own."""
    with ProcessPoolExecutor(RUNS, multiprocessing.get_context("spawn")) as pool:
        runs = [pool.submit(idle_shares) for _ in range(RUNS)]
        bare, added = zip(*(run.result() for run in runs), strict=True)
    print(f"The same process takes {statistics.median(bare):.2%} of a core before tracing starts.")
    shares = []
    for mode, where in added[0]:
        share = statistics.median(each[mode, where] for each in added)
        targets.limit(share < 0.002, f"asleep {where} regions, {mode}: {share:+.3%} (0.2%)")
        shares.append(f"{share:.2%}")
    return [
        ["asleep outside all regions, added share of a core", shares[0]],
        ["in the first seconds asleep inside a region", shares[1]],
        ["the same in modes `auto` and `exact`", " and ".join(shares[2:]) or "no GPU"],
    ]


def check_import(targets):
    def seconds(module):
        return float(subprocess.check_output([sys.executable, "-c", IMPORT.format(module)]))

    pairs = [(seconds("fhelium_trace"), seconds("numpy")) for _ in range(9)]
    ratio, ms = (
        statistics.median(a / b for a, b in pairs),
        1e3 * statistics.median(a for a, _ in pairs),
    )
    targets.limit(ratio < 0.5, f"import: {ms:.0f} ms, {ratio:.2f} of NumPy's (0.5)")
    return [
        "importing the package in mode `auto`, which loads the driver",
        f"{ms:.0f} ms, or {ratio:.2f} of NumPy's time",
    ]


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
    targets.limit(
        ours - gil <= 1,
        f"longest stall in a snapshot of 1,000 regions: {ours:.1f} ms, against {gil:.1f} for the"
        " GIL alone (1 more)",
    )
    return [
        "another thread's longest stall in a snapshot of 1,000 regions",
        f"{ours:.1f} ms, against {gil:.1f} beside plain Python",
    ]


def main():
    ft.configure(report=False, mode="sampled")
    spinner_if_any()
    print_machine()
    targets = Targets()
    rows = [*check_idle(targets), check_import(targets), check_snapshot(targets)]
    print_table("costs-and-limits.md#at-rest", ["what", "measured"], rows)
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
