"""The profile of real programs on the CPU: shares, causes, threads, workers and set-up."""

import json
import os
import pickle
import re
import sys

import pytest
from commands import command, write
from profiles import COMPUTING, Profiled, profiled

import fhelium_trace as ft

approx = pytest.approx
pytestmark = pytest.mark.usefixtures("in_tmp_path")

SELF_TIMED = """
    import asyncio, collections, json, os, sys, threading, time, zlib
    now, spent = time.perf_counter, collections.Counter()
    big, data = 7**150_000, os.urandom(1 << 19)

    def squares():
        for number in range(300_000): yield number * number  # <- generator

    async def task():
        sum(range(1_000_000))  # <- coroutine

    async def main():
        ending = now() + 5
        while now() < ending:
            began = now()
            big * big  # <- operator
            spent["operator"] += now() - began; began = now()
            zlib.compress(data)  # <- call
            spent["call"] += now() - began; began = now()
            time.sleep(0.02)  # <- sleep
            spent["sleep"] += now() - began; began = now()
            max(squares())  # <- consumer
            spent["generator consumer"] += now() - began; began = now()
            await task()
            spent["coroutine"] += now() - began

    if sys.argv[1] == "main":
        asyncio.run(main())
    else:
        threading.Thread(target=asyncio.run, args=[main()]).start()
    import atexit; atexit.register(lambda: print(json.dumps(spent)))
"""


@pytest.mark.parametrize("thread", ["main", "other"])
def test_each_line_gets_the_share_that_it_measured_itself(thread):
    run = profiled(SELF_TIMED, "-t", "__main__:task", arguments=[thread])
    spent = json.loads(run.result.stdout)
    # On a machine that has no core to spare, the budget allows fewer samples.
    is_crowded = sum(x.host_ms for x in run.snapshot.profile if x.cause == "no-core") > 250
    for marks, seconds in spent.items():
        found_ms = sum(run.ms(mark, thread) for mark in marks.split())
        assert found_ms == approx(1000 * seconds, abs=(0.08 if is_crowded else 0.04) * 5000), marks
    assert run.ms("generator", thread) > run.ms("consumer", thread) / 4
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)
    assert run.total_ms(thread) == approx(
        run.wall_ms if thread == "main" else 1000 * sum(spent.values()), rel=0.03
    )
    assert run.cause("sleep", thread) == "off-cpu" and run.cause("call", thread) in COMPUTING


def test_generators_that_end_faster_than_they_can_be_read_keep_their_callers():
    run = profiled("""
        import json
        data, encoder = [{"a": [1, {"b": [2, 3]}]}] * 100, json.JSONEncoder()
        for _ in range(3000):
            list(encoder.iterencode(data))  # <- nested
    """)
    steady_ms = run.wall_ms - run.snapshot.setup_ms
    assert run.ms("nested") - run.ms("nested", field="setup_ms") > 0.98 * steady_ms > 0


@pytest.mark.skipif(sys.version_info < (3, 11), reason="its frames cannot be read at one stroke")
def test_lines_of_microseconds_that_call_python_through_c_get_their_shares():
    run = profiled("""
        import copy, datetime, json, time
        now, spent, record = time.perf_counter, [0, 0, 0], {"a": "b", "c": None, "d": False}
        ending = now() + 4
        while (a := now()) < ending:
            copy.deepcopy(record)  # <- copy
            b = now()
            json.loads('{"user": 7, "page": "/item/3"}')  # <- parse
            c = now()
            datetime.datetime.strptime("2024-03-01T00:00:13", "%Y-%m-%dT%H:%M:%S")  # <- date
            d = now(); spent[0] += b - a; spent[1] += c - b; spent[2] += d - c
        print(spent)
    """)
    found = [run.ms(mark) / 1000 for mark in ("copy", "parse", "date")]
    assert found == approx(json.loads(run.result.stdout), abs=0.08 * 4)


def test_a_flat_script_has_a_report_of_its_lines():
    run = profiled("""
        import time
        time.sleep(0.2)  # <- once
        for _ in range(20):
            time.sleep(0.03)  # <- loop
    """)
    assert run.most_steady() == ("loop", "off-cpu")
    assert run.ms("once", field="setup_ms") == run.ms("once") == approx(200, rel=0.25)
    assert run.snapshot.setup_ms == approx(run.wall_ms - run.ms("loop"), abs=30)
    assert re.search(rf"program\.py:{run.lines['loop']} \d+ ms \d+% off-cpu", run.report)
    assert re.search(rf"set-up: \d+ ms off-cpu at program\.py:{run.lines['once']}", run.report)
    row = run.rows("loop")[0]
    assert (row.kind, row.function, row.idle_ms, row.kernel_ms) == ("other", "<module>", None, None)
    assert f"program.py:{run.lines['loop']}" in run.snapshot.render("html")
    assert rf"program.py\:{run.lines['loop']}" in run.snapshot.render("markdown")
    assert "nothing was recorded" not in run.report and "fhelium-trace report" in run.report


def test_what_run_itself_imports_is_not_the_programs():
    run = profiled("import time; time.sleep(0.1)", "-t", "os:getcwdb")
    files = {each.file for each in run.snapshot.profile}
    assert "(fhelium_trace)" in files and not any("wrapt" in each for each in files)


def test_collections_imports_locks_and_files():
    write("import time\nVALUE = 1\n", "light.py")
    run = profiled("""
        import gc, importlib, json, os, subprocess, sys, threading
        junk, lock, (readable, _) = [[] for _ in range(1_000_000)], threading.Lock(), os.pipe()
        lock.acquire()
        import select, argparse
        for _ in range(8):
            gc.collect()  # <- gc
            for _ in range(40): importlib.reload(argparse)  # <- import
            lock.acquire(timeout=0.03)  # <- lock
            select.select([readable], [], [], 0.03)  # <- file
            subprocess.run(["sleep", "0.05"])  # <- child
            json.dumps([{"a": 1}] * 20_000, indent=1)  # <- library
    """)
    causes = [run.cause(mark) for mark in ("gc", "import", "lock", "file", "child")]
    assert causes == ["gc", "import", "off-cpu", "off-cpu", "off-cpu"]
    assert [run.rows(mark)[0].inside for mark in ("child", "library", "file")] == [
        "subprocess.run",
        "json.dumps",
        None,
    ]


@pytest.mark.skipif(not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="there is no GIL")
def test_a_thread_that_holds_the_gil_and_one_that_waits_for_it():
    run = profiled("""
        import threading, time
        done = threading.Event()
        def hog():
            while not done.is_set():
                sum(len(str(i)) for i in range(100_000))  # <- holder
        threading.Thread(target=hog).start()
        for _ in range(200):
            time.sleep(0.0002)  # <- waiter
        done.set()
    """)
    assert run.most_steady() == ("waiter", "gil")
    assert run.most_steady("other")[0] == "holder" and run.cause("holder", "other") in COMPUTING
    assert f"thread program.py:{run.lines['holder']}" in run.report


def test_a_thread_that_shares_its_core():
    run = profiled("""
        import os, subprocess, time
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
        rivals = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(2)]
        began = time.perf_counter(), time.thread_time()
        while time.perf_counter() < began[0] + 4: pass  # <- shared
        print(1 - (time.thread_time() - began[1]) / 4)
        for each in rivals:
            each.kill(), each.wait()
    """)
    assert run.most_steady() == ("shared", "no-core")
    assert run.rows("shared")[0].host_ms / 4000 == approx(float(run.result.stdout), abs=0.1)


@pytest.mark.parametrize(("work", "is_held_up"), [("zlib.crc32(data)", True), ("sum(data)", False)])
def test_native_code_waits_as_long_as_the_threads_of_its_pool(work, is_held_up):
    """Three threads that run no Python spin on one core, and the main thread has another."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two cores")
    run = profiled(f"""
        import ctypes, os, time, zlib
        libc, data = ctypes.CDLL(None), bytes(1 << 22)
        own, theirs = sorted(os.sched_getaffinity(0))[:2]
        libc.pthread_spin_init(lock := ctypes.byref(ctypes.c_int()), 0)
        libc.pthread_spin_lock(lock)
        os.sched_setaffinity(0, [theirs])
        for _ in range(3):
            libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pthread_spin_lock, lock)
        os.sched_setaffinity(0, [own])
        began = time.perf_counter(), time.thread_time()
        while time.perf_counter() < began[0] + 3:
            {work}  # <- work
        print(1 - (time.thread_time() - began[1]) / 3, flush=True)
        os._exit(0)
    """)
    share = sum(x.host_ms for x in run.rows("work") if x.cause == "no-core") / run.ms("work")
    assert share > 0.5 if is_held_up else share < float(run.result.stdout) + 0.1


def test_threads_that_only_wait_for_work_stay_out_of_the_way():
    run = profiled("""
        import concurrent.futures, queue, threading
        done, simple = threading.Event(), queue.SimpleQueue()
        def poll():
            while not done.wait(0.05): pass
        def take():
            simple.get()
        for target in [poll, take] * 20:
            threading.Thread(target=target, daemon=True).start()
        pool = concurrent.futures.ThreadPoolExecutor(20)
        list(pool.map(time.sleep, [0.001] * 20))
        for _ in range(30):
            work(0.05)
    """)
    assert run.snapshot.profile[0].function == "work"
    assert (
        sum(x.host_ms for x in run.snapshot.profile if (x.thread, x.cause) == ("other", "off-cpu"))
        < 300
    )


def test_a_thread_that_waits_for_a_busy_lock_or_a_command_is_working():
    run = profiled("""
        import subprocess, threading, time
        lock = threading.Lock()
        def job():
            for _ in range(5):
                with lock:  # <- lock
                    time.sleep(0.05)
            subprocess.run(["sleep", "0.3"], capture_output=True)  # <- command
        for _ in range(4):
            threading.Thread(target=job).start()
    """)
    assert run.ms("lock", "other") > 1200 and run.ms("command", "other") > 1000
    assert run.ms("lock", "other", "setup_ms") == 0
    assert run.total_ms("other") == approx(run.snapshot.region("job").host.total_ms, rel=0.05)


@pytest.mark.parametrize(("pool", "thread"), [("Thread", "other"), ("Process", "worker")])
def test_the_tasks_of_a_pool_are_steady_work(pool, thread):
    run = profiled(f"""
        import concurrent.futures, time
        def task(_):
            time.sleep(0.05)  # <- task
        def later(_):
            time.sleep(0.05)
        if __name__ == "__main__":
            with concurrent.futures.{pool}PoolExecutor(2) as pool:
                list(pool.map(task, range(30))), list(pool.map(later, range(30)))
    """)
    assert run.ms("task", thread) == approx(1500, rel=0.2)
    assert run.ms("task", thread, "setup_ms") == 0
    assert f"program.py:{run.lines['task']}" in run.report.partition("(set-up)")[0]


@pytest.mark.parametrize("recorder", ["native"])
def test_regions_have_their_own_lines_also_among_tasks(python):
    result = python(
        """
        import asyncio, contextvars, time
        variables = [contextvars.ContextVar(str(each)) for each in range(40)]

        async def serve(name, seconds):
            for each in variables[: 40 if name == "b" else 0]:
                each.set(0)
            with ft.timed_region(name):
                for _ in range(20):
                    time.sleep(seconds)  # <- served
                    await asyncio.sleep(0)

        async def main():
            await asyncio.gather(serve("a", 0.01), serve("b", 0.03))

        time.sleep(0.3)
        with ft.timed_region("outer"):
            asyncio.run(main())
            time.sleep(0.2)  # <- outer
        time.sleep(0.1)  # <- outside
        """,
    )
    run = Profiled(result)
    outer, a, b = (run.snapshot.region("outer", *path) for path in ([], ["a"], ["b"]))
    assert run.ms("served", of=b) == approx(3 * run.ms("served", of=a), rel=0.4)
    assert run.ms("served", of=a) + run.ms("served", of=b) == approx(run.ms("served"), rel=0.03)
    assert run.ms("outer", of=outer) == approx(run.ms("outer"), rel=0.1) and not run.ms(
        "outside", of=outer
    )
    assert run.snapshot.named("b").profile == b.profile
    before = next(each for each in run.snapshot.profile if each.file == "(not sampled)")
    assert before.cause is None and before.host_ms >= before.setup_ms >= 300
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("is_run", [True, False])
def test_workers_are_beside_the_main_process_and_dilute_nothing(method, is_run):
    write(f"""
        import multiprocessing, time
        {"" if is_run else "import fhelium_trace as ft"}
        def task(_):
            time.sleep(0.05)  # <- task
        {"" if is_run else "@ft.timed"}
        def main():
            with multiprocessing.get_context({method!r}).Pool(4) as pool:
                pool.map(task, range(120), 1)  # <- map
        if __name__ == "__main__":
            main()
    """)
    flags = ["run", "-t", "__main__:main"]
    run = Profiled(
        command(*flags, "program.py") if is_run else command("program.py", base=[sys.executable])
    )
    assert run.snapshot.region("main").run_share > 0.7
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)
    assert run.ms("task", "worker") == approx(6000, rel=0.15)
    assert run.most_steady() == ("map", "off-cpu") and run.most_steady("worker") == (
        "task",
        "off-cpu",
    )
    assert not run.rows("map", "worker")
    assert len(run.snapshot.to_dict()["processes"]) == 5


def test_another_python_below_the_program_is_a_worker():
    run = profiled("""
        import subprocess, sys, time
        if sys.argv[1:]:
            time.sleep(0.5)  # <- child
        else:
            subprocess.run([sys.executable, __file__, "child"])
    """)
    assert run.ms("child", "worker") == approx(500, rel=0.2)
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)


def test_the_first_iteration_and_a_loop_that_builds_are_set_up():
    run = profiled("""
        import time, json
        def load():
            return [json.dumps([{"a": 1}] * 200, indent=1) for _ in range(600)]  # <- load
        load()
        for step in range(40):
            if step == 0:
                time.sleep(0.3)  # <- first
            time.sleep(0.4 if step == 0 else 0.01)  # <- cold
            time.sleep(0.015)  # <- steady
            if step % 10 == 9:
                time.sleep(0.06)  # <- periodic
        time.sleep(0.2)  # <- save
    """)
    for mark in ("load", "first", "save"):
        assert run.ms(mark, field="setup_ms") > 0.9 * run.ms(mark), mark
    assert run.ms("cold", field="setup_ms") == approx(400, abs=80)
    assert run.ms("steady", field="setup_ms") == run.ms("periodic", field="setup_ms") == 0


@pytest.mark.parametrize(
    "program",
    [
        """
        for _ in range(10):
            time.sleep(0.1)  # <- main
        for _ in range(30):
            time.sleep(0.01)
            time.sleep(0.01)
        """,
        """
        results = [time.sleep(0.1) for _ in range(10)]  # <- main
        time.sleep(0.3)
        """,
    ],
    ids=["statement", "comprehension"],
)
def test_a_loop_of_one_line_is_steady(program):
    """Before the first line and after the last, Python is on no line of the program's."""
    start = "\n        import atexit, time; atexit.register(time.sleep, 0.05)"
    run = profiled(start + program, "-t", "os:getcwdb")
    assert run.most_steady() == ("main", "off-cpu") and run.ms("main", field="setup_ms") < 100


@pytest.mark.parametrize(("trials", "is_trial"), [(6, True), (30, False)])
def test_a_short_trial_of_a_later_loop_is_set_up(trials, is_trial):
    run = profiled(f"""
        import time
        def step():
            time.sleep(0.02)  # <- step
        for _ in range({trials}):
            step()
        for _ in range(40):
            step()
    """)
    steady_ms = run.ms("step") - run.ms("step", field="setup_ms")
    assert steady_ms == approx(run.ms("step") * (40 / 46 if is_trial else 1), rel=0.05)


def test_a_script_that_does_everything_once_still_lists_its_lines():
    run = profiled("import time\n" + "time.sleep(0.1)\n" * 7)
    assert run.snapshot.setup_ms == approx(run.wall_ms, rel=0.01)
    assert len(re.findall(r"program\.py:[2-8] \d+", run.report)) == 7


@pytest.mark.parametrize("recorder", ["native"])
def test_since_merge_files_and_exports(python):
    result = python(
        """
        import time
        with ft.timed_region("a"):
            time.sleep(0.3)  # <- early
            earlier = ft.snapshot()
            for _ in range(10):
                time.sleep(0.05)  # <- late
            ft.snapshot().since(earlier).save("since.ftrace")
        """,
    )
    run, since = Profiled(result), Profiled(result, ft.load("since.ftrace"))
    assert since.ms("early") < 20 and since.ms("late") == approx(run.ms("late"), abs=20)
    assert since.total_ms() == approx(since.wall_ms, rel=0.01)
    both = Profiled(result, ft.merge(run.snapshot, since.snapshot))
    assert both.ms("late") == approx(run.ms("late") + since.ms("late"))
    assert both.snapshot.setup_ms == approx(run.snapshot.setup_ms + since.snapshot.setup_ms)
    assert pickle.loads(pickle.dumps(run.snapshot)).profile == run.snapshot.profile
    plain = json.loads(run.snapshot.render("json"))
    assert plain["setup_ms"] == run.snapshot.setup_ms and plain["regions"][0]["profile"]
    assert [each["host_ms"] for each in plain["profile"]] == [
        x.host_ms for x in run.snapshot.profile
    ]

    command("report", "-o", "stacks.speedscope.json")
    with open("stacks.speedscope.json", encoding="utf-8") as file:
        exported = json.load(file)
    host, frames = exported["profiles"][0], exported["shared"]["frames"]
    assert (host["name"], host["type"]) == ("host time", "sampled")
    assert sum(host["weights"]) == host["endValue"] == approx(run.wall_ms, rel=0.01)
    late = [
        (ms, frames[stack[-1]]["name"])
        for stack, ms in zip(host["samples"], host["weights"], strict=True)
        if frames[stack[0]].get("line") == run.lines["late"]
    ]
    assert sum(ms for ms, _ in late) == approx(run.ms("late")) and max(late)[1] == "[off-cpu]"


def test_names_in_any_script_stay_as_they_are():
    write("def größe_測定():\n    import time; time.sleep(0.2)\ngröße_測定()\n", "données 🐍.py")
    command("run", "données 🐍.py")
    top = ft.load().profile[0]
    assert (os.path.basename(top.file), top.line, top.function) == (
        "données 🐍.py",
        2,
        "größe_測定",
    )


@pytest.mark.parametrize("mode", ["events", "off"])
def test_only_the_modes_that_sample_have_a_thread_for_it(mode):
    write(f"""
        import glob, time
        import fhelium_trace as ft
        def is_sampling():
            time.sleep(0.1)
            return any("sampler" in open(x).read() for x in glob.glob("/proc/self/task/*/comm"))
        print(is_sampling())
        with ft.timed_region("a"):
            print(is_sampling())
        ft.configure(mode={mode!r})
        print(is_sampling())
        ft.configure(mode="sampled")
        print(is_sampling())
    """)
    assert command("program.py", base=[sys.executable]).stdout.split() == ["False", "True"] * 2


def test_a_lambda_and_a_comprehension_belong_to_the_function_that_has_their_line():
    run = profiled("""
        def rank():
            return [x for x in sorted(range(999), key=lambda x: sum(range(9999)))]  # <- both
        for _ in range(3): rank()
    """)
    assert {each.function for each in run.rows("both")} == {"rank"}
