"""The findings of programs with a known fault, read as their authors would read them."""

import re
import shlex
import sys

import pytest
from commands import command, write
from profiles import COMPUTING, profiled

import fhelium_trace as ft

approx = pytest.approx
pytestmark = pytest.mark.usefixtures("in_tmp_path")


def marks(run, finding):
    names = {number: mark for mark, number in run.lines.items()}
    return [names.get(each.line, each.line) for each in finding.lines]


def of_cause(run, *causes):
    """A busy machine can add a finding `no-core` to any run."""
    return [each for each in run.snapshot.findings if each.cause in causes and each.saving_ms]


def test_two_faults_come_by_their_gain_and_set_up_gets_one_line():
    run = profiled("""
        import time
        time.sleep(1.2)  # <- once
        def poll():
            time.sleep(0.03)  # <- long
        for _ in range(20):
            poll()
            time.sleep(0.015)  # <- short
    """)
    first, second = run.snapshot.findings
    assert (marks(run, first), marks(run, second)) == (["long"], ["short"])
    assert (first.saving_ms, second.saving_ms) == approx((600, 300), rel=0.25)
    assert (first.kind, first.cause, first.bound) == ("hot-line", "off-cpu", "at most")
    assert (first.path, second.path) == (("poll",), ()) and "CPU work" not in run.report
    assert re.search(rf"set-up: 1\.\d+ s off-cpu at program\.py:{run.lines['once']}", run.report)
    screen = run.result.stderr.splitlines()[:25]
    assert any(line.endswith("time.sleep(0.03)  # <- long") for line in screen)
    parts = ("Set-up took", "1. program.py", "line host share", "region calls")
    assert sorted(parts, key=run.report.index) == list(parts)
    split, data = run.snapshot.time_split, run.snapshot.to_dict()
    assert (split.host_ms, split.both_ms, split.gpu_ms) == (approx(900, rel=0.2), 0, 0)
    assert split.setup_ms + split.host_ms + split.unsampled_ms == approx(run.wall_ms, rel=0.01)
    assert [each["saving_ms"] for each in data["findings"]] == [first.saving_ms, second.saving_ms]
    assert data["time_split"]["host_ms"] == split.host_ms
    for form in ("markdown", "html"):
        assert "wait on an event instead" in run.snapshot.render(form)


def test_collections_in_nested_regions_are_one_finding():
    run = profiled("""
        import gc, time
        junk = [[] for _ in range(500_000)]
        def tidy():
            gc.collect()  # <- collects
        def step():
            time.sleep(0.002)
            tidy()
        def main():
            for _ in range(40):
                step()
        main()
    """)
    (finding,) = of_cause(run, "gc")
    assert finding == run.snapshot.findings[0] and marks(run, finding) == ["collects"]
    assert finding.path == ("main", "step", "tidy") and "gc.freeze()" in finding.advice
    assert sum(each.saving_ms or 0 for each in run.snapshot.findings) <= run.wall_ms


def test_a_wait_for_the_gil_leads_to_the_line_that_holds_it():
    run = profiled("""
        import threading, time
        done = threading.Event()
        def hog():
            while not done.is_set():
                sum(range(100_000))  # <- holder
        threading.Thread(target=hog).start()
        for _ in range(200):
            time.sleep(0.0005)  # <- waiter
        done.set()
    """)
    (finding,) = of_cause(run, "gil")
    assert marks(run, finding)[0] == "holder" and "waiter" in marks(run, finding)
    assert "another process" in finding.advice


@pytest.mark.parametrize("pool", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
def test_a_wait_for_a_pool_leads_to_its_slow_line(pool):
    run = profiled(f"""
        import concurrent.futures, time
        def task(_):
            time.sleep(0.03)  # <- slow
            time.sleep(0.01)  # <- quick
        if __name__ == "__main__":
            with concurrent.futures.{pool}(4) as pool:
                list(pool.map(task, range(160)))  # <- waits
    """)
    first, second = run.snapshot.findings[:2]
    assert (marks(run, first), marks(run, second)) == (["slow"], ["quick"])
    assert (first.saving_ms, second.saving_ms) == approx((1200, 400), rel=0.3)
    assert f"program.py:{run.lines['waits']}." in first.reason


def test_workers_that_run_only_libraries_lead_to_the_line_that_waits_for_them():
    run = profiled("""
        import concurrent.futures, gzip, os
        data = os.urandom(1 << 20)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            for _ in range(40):
                pool.submit(gzip.compress, data).result()  # <- waits
    """)
    assert marks(run, run.snapshot.findings[0]) == ["waits"]
    assert run.snapshot.findings[0].cause in COMPUTING


@pytest.mark.parametrize("pools", [1, 8])
def test_only_workers_that_are_started_again_are_told_to_stay(pools):
    run = profiled(f"""
        import multiprocessing, time
        if __name__ == "__main__":
            for _ in range({pools}):
                with multiprocessing.get_context("spawn").Pool(1) as pool:  # <- starts
                    for _ in range({160 // pools**2}):
                        pool.apply(time.sleep, [0.02])
    """)
    found = [marks(run, each)[0] for each in of_cause(run, "process-start")]
    assert found == (["starts"] if pools > 1 else [])


def test_a_loop_of_plain_python_is_one_finding_but_its_libraries_calls_are_not():
    run = profiled("""
        import copy, datetime
        def plain(values):
            for x in values:
                a = x * x % 7 + x * x % 11 + x * x % 13  # <- a
                b = x * x % 17 + x * x % 19 + x * x % 23  # <- b
        def calling(values):
            for x in values:
                copy.deepcopy({"a": [x, {"b": x}]})  # <- copies
                datetime.datetime.strptime("2024-03-01", "%Y-%m-%d")  # <- parses
        for _ in range(10):
            plain(range(300_000)), calling(range(8000))
    """)
    found = [set(marks(run, each)) for each in of_cause(run, "cpu")]
    assert any({"a", "b"} <= each for each in found) or of_cause(run, "no-core")
    assert all(len(each) == 1 for each in found if each & {"copies", "parses"})


def test_a_service_is_told_of_its_blocking_call_and_not_of_its_idle_event_loop():
    run = profiled("""
        import asyncio, time
        async def handle():
            time.sleep(0.01)  # <- blocks
        async def serve():
            for _ in range(30):
                await asyncio.gather(handle(), asyncio.sleep(0.05))
        asyncio.run(serve())
    """)
    (finding,) = of_cause(run, "off-cpu")
    assert marks(run, finding) == ["blocks"] and "asyncio.to_thread" in finding.advice


def test_a_service_that_only_waits_has_no_line_to_change():
    run = profiled("""
        import asyncio, threading, time
        def flush():
            while True: time.sleep(0.3)
        threading.Thread(target=flush, daemon=True).start()
        async def serve():
            for _ in range(20):
                await asyncio.sleep(0.05)
        asyncio.run(serve())
    """)
    assert run.snapshot.findings == () and "it mostly waits for requests" in run.report


HEARTBEAT = """
        import queue, subprocess, threading, time
        def beat():
            while True: time.sleep(0.05)
        threading.Thread(target=beat, daemon=True).start()
"""


def test_a_wait_for_a_command_is_not_put_down_to_a_thread():
    source = """
        for _ in range(8):
            subprocess.run(["sleep", "0.1"], capture_output=True)  # <- command
    """
    run = profiled(HEARTBEAT + source)
    assert [marks(run, each) for each in of_cause(run, "off-cpu")] == [["command"]]


def test_the_consumer_of_a_slow_producer_has_nothing_to_gain():
    run = profiled("""
        import queue, threading, time
        items = queue.Queue(4)
        def produce():
            for number in range(50):
                time.sleep(0.02)  # <- produces
                items.put(number)
        threading.Thread(target=produce).start()
        for _ in range(50):
            items.get()
            time.sleep(0.012)
    """)
    (finding,) = of_cause(run, "off-cpu")
    assert (marks(run, finding), finding.saving_ms) == (["produces"], approx(400, rel=0.3))


def test_programs_side_by_side_save_no_more_than_they_take_together():
    write("import time\nfor _ in range(30):\n    time.sleep(0.03)\n")
    each = f"{shlex.quote(sys.executable)} program.py &"
    result = command("run", "--", "sh", "-c", f"{each} {each} {each} wait")
    assert ft.load().findings[0].saving_ms == approx(900, rel=0.3)
    assert "summed over the processes" in " ".join(result.stderr.split())


def test_set_up_gives_findings_where_only_trifles_repeat():
    source = """
        def log(): pass
        for _ in range(10): log()
        time.sleep(0.2)
        time.sleep(0.6)  # <- long
    """
    run = profiled(HEARTBEAT + source)
    assert "nothing was recorded" not in run.snapshot.render(flagged=True)
    assert marks(run, run.snapshot.findings[0]) == ["long"]


def test_a_saved_run_has_the_same_findings_without_its_source(tmp_path):
    run = profiled("""
        for _ in range(10):
            for x in range(300_000):
                a = x * x % 7 + x * x % 11
                b = x * x % 17 + x * x % 19
    """)
    found = run.snapshot.findings
    (tmp_path / "program.py").unlink()
    assert ft.load().findings == found != ()
