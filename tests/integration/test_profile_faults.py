"""Sampling through kills, forks, refusals, churn and a million stacks."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from commands import command, write
from profiles import Profiled, profiled
from standin import DEAFENING

approx = pytest.approx
pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_a_killed_run_has_its_samples():
    write("""
        import os, time
        import fhelium_trace as ft
        with ft.timed_region("open"):
            for _ in range(10):
                time.sleep(0.05)  # <- before
            os.kill(os.getpid(), 9)
    """)
    run = Profiled(command("program.py", base=[sys.executable], status=-signal.SIGKILL))
    assert run.ms("before") == approx(500, rel=0.25) and run.most_steady() == ("before", "off-cpu")
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)


def test_a_flat_script_that_forks_in_a_loop_keeps_its_profile_and_gets_no_warning():
    run = profiled(
        """
        import logging, os, time, warnings
        warnings.simplefilter("error")
        def count_threads():
            if [len(os.listdir("/proc/self/task")) for _ in range(3)] != [1] * 3:
                os._exit(9)
        os.register_at_fork(after_in_parent=count_threads)
        slept = 0
        for _ in range(400):
            child = os.fork()  # <- fork
            if not child:
                os._exit(0)
            began = time.perf_counter()
            time.sleep(0.002)  # <- sleep
            slept += time.perf_counter() - began
            os.waitpid(child, 0)
        print(slept)
    """,
        "-t",
        "os:getcwdb",
    )
    assert run.cause("fork") == "process-start" and run.ms("fork") > 10
    assert run.ms("sleep") == approx(1000 * float(run.result.stdout), abs=0.15 * run.wall_ms)
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)
    assert not [
        each
        for each in run.snapshot.profile
        if each.file == "(not sampled)" and each.host_ms > each.setup_ms + 50
    ]


@pytest.mark.parametrize("child", ["pass", "time.sleep(0.3)", "sys.exit()"])
def test_a_child_that_a_thread_has_forked_ends_with_that_thread(child):
    run = profiled(f"""
        import os, sys, threading, time, warnings
        warnings.simplefilter("ignore")
        def fork():
            if not (pid := os.fork()):
                {child}
                return
            for _ in range(200):
                if os.waitpid(pid, os.WNOHANG)[0]:
                    return print("ended")
                time.sleep(0.1)
            os.kill(pid, 9)
        (thread := threading.Thread(target=fork)).start(), thread.join()
    """)
    assert run.result.stdout == "ended\n"


def test_threads_that_end_under_the_sampler_are_no_refusal():
    run = profiled("""
        import threading
        for _ in range(1500):
            thread = threading.Thread(target=work, args=[0.0005])
            thread.start(), thread.join()
        work(0)
    """)
    assert "did not say why" not in run.report


def test_code_with_any_file_name_and_no_lines_has_its_time():
    run = profiled(r"""
        import time
        code = compile("for _ in range(3): time.sleep(0.05)", "made", "exec")
        for name in ["a\0b", "caf\udce9\n[x].py", "", "q" * 5000]:
            exec(code.replace(co_filename=name))
        exec(code.replace(co_linetable=b""))
    """)
    assert sum(x.host_ms for x in run.snapshot.profile if x.cause == "off-cpu") > 700


def test_a_fork_under_a_tracer_returns():
    run = profiled("""
        import logging, os, sys, time
        sys.settrace(trace := lambda *details: trace)
        os.waitpid(os.fork() or os._exit(0), 0)
        time.sleep(0.3)  # <- after
    """)
    assert run.ms("after") == approx(300, rel=0.3)


def test_a_child_that_only_runs_a_command_has_one_thread():
    run = profiled(
        """
        import os, subprocess
        def check():
            assert len(os.listdir("/proc/self/task")) == 1
        subprocess.run(["true"], preexec_fn=check, check=True)
    """,
        "-t",
        "os:getcwdb",
    )
    assert len(run.snapshot.to_dict()["processes"]) == 1


def test_the_program_sees_no_descriptor_and_may_close_all():
    run = profiled("""
        import os, threading, time
        lock = threading.Lock(); lock.acquire()
        for _ in range(30):
            os.closerange(3, 100)
            for _ in range(20):
                time.sleep(0.001)  # <- sleep
                descriptor = os.open(os.devnull, os.O_RDONLY)
                assert descriptor == 3
                os.close(descriptor)
    """)
    assert run.most_steady() == ("sleep", "off-cpu") and "did not say why" not in run.report


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_after_setuid_a_wait_has_no_reason_and_the_header_says_so():
    run = profiled("""
        import os, threading, time
        if not os.fork():
            time.sleep(0.3)
            os.setuid(65534)
            thread = threading.Thread(target=lambda: time.sleep(0.4))  # <- wait
            thread.start(), thread.join()
            os._exit(0)
        os.wait()
    """)
    assert run.cause("wait", "worker") == "off-cpu"
    assert "the system did not say why threads waited" in run.report


def test_where_memory_cannot_be_read_regions_work_and_the_header_says_why(monkeypatch):
    write("#include <errno.h>\nlong process_vm_readv(void) { errno = EPERM; return -1; }", "no.c")
    subprocess.run(["cc", "-shared", "-fPIC", "no.c", "-o", "no.so"], check=True)
    monkeypatch.setenv(
        "LD_PRELOAD", f"{os.environ.get('LD_PRELOAD', '')} {Path('no.so').resolve()}"
    )
    run = profiled("for _ in range(3): work(0.01)")
    assert run.snapshot.region("work").calls == 3
    assert run.snapshot.profile == () and run.snapshot.setup_ms is None
    assert "there is no profile, because the system does not allow process_vm_readv" in run.report


def test_code_that_is_made_and_freed_keeps_its_own_name():
    run = profiled("""
        import time
        for number in range(20):
            scope = {"time": time}
            exec(compile(f"def f{number:02}(): time.sleep(0.06)", "made.py", "exec"), scope)
            scope.pop(f"f{number:02}")()
    """)
    stacks = run.snapshot.render("speedscope")
    assert sum(f'"f{number:02}"' in stacks for number in range(20)) >= 18


def test_any_word_in_place_of_a_frames_caller_crashes_nothing():
    """A frame that has been left while it is read can hold anything."""
    run = profiled(
        """
        import ctypes, sys, time
        def words(address):
            return (ctypes.c_ssize_t * 12).from_address(address)
        def record_of(frame):
            fields = words(id(frame) + object.__basicsize__)
            return fields[1] if sys.version_info >= (3, 11) else id(frame)
        def spoil(word):
            own, caller = record_of(sys._getframe()), record_of(sys._getframe(1))
            slots = words(own)
            at = list(slots).index(caller)
            slots[at] = word or own
            time.sleep(0.03)
            slots[at] = caller
        for word in [0, 1, 4095, -1, -8, -64, -72, -80, -88, -4096, 1 << 62, id(sys), id(None)]:
            spoil(word)
        """,
        "-t",
        "os:getcwdb",
    )
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)


CHURN = """
    import asyncio, contextvars, gc, random, sys, threading, time
    import fhelium_trace as ft
    ft.configure(budget=0.9)
    variable, ending = contextvars.ContextVar("x"), time.perf_counter() + float(sys.argv[1])

    def items(depth):
        yield from items(depth - 1) if depth else range(3)

    async def task(depth):
        variable.set(depth)
        with ft.timed_region("task"):
            await (task(depth - 1) if depth else asyncio.sleep(0))

    def churn(once=False):
        while time.perf_counter() < ending:
            scope = {"items": items}
            source = "\\n" * random.randrange(50)
            source += f"def f{random.randrange(10**9)}(n): return sum(items(n))"
            exec(compile(source, f"made{random.random()}.py", "exec"), scope)
            scope.popitem()[1](random.randrange(300))
            asyncio.run(task(random.randrange(20)))
            if once:
                return

    with ft.timed_region("all"):
        threads = [threading.Thread(target=churn) for _ in range(2)]
        for each in threads:
            each.start()
        while time.perf_counter() < ending:
            short = threading.Thread(target=churn, args=[True])
            short.start(), short.join()
            if random.random() < 0.02:
                ft.reset()
        for each in threads:
            each.join()
    with ft.timed_region("last"):
        time.sleep(0.1)
"""


def test_threads_frames_and_code_that_come_and_go_crash_nothing():
    write(CHURN)
    run = Profiled(command("program.py", "4", base=[sys.executable]))
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)


MANY_STACKS = """
    import itertools, os, psutil, standin, pytest
    from standin.arrays import install_as_library
    from standin.heard import Heard
    from fhelium_trace.recording import modes, session
    from fhelium_trace.runtime import driver
    install_as_library(pytest.MonkeyPatch())
    modes._DEVICE_FILES = [driver.LIBRARY]
    ft.configure(mode="sampled"), ft.configure(mode="auto", budget=0.9)
    gpu.use(0)
    gpu = Heard(gpu)

    def descend(path):
        if not path:
            return gpu.launch(0.00001)  # <- launch
        elif path[0] == 0: descend(path[1:])
        elif path[0] == 1: descend(path[1:])
        elif path[0] == 2: descend(path[1:])
        else: descend(path[1:])

    def sizes():
        store = session.current._recording.store.read()
        return psutil.Process().memory_info().rss, len(store)

    def made(number):
        scope = {"descend": descend}
        exec(compile(f"def f{number}(x): descend(x)", f"{number}.py", "exec"), scope)
        return scope[f"f{number}"]

    for number in range(0, 4**10, 16):  # some Pythons keep each name that they have compiled
        made(number)
    with ft.timed_region("all"):
        gpu.launch(0.00001), gpu.synchronize(), ft.snapshot()
        before = sizes()
        for number, path in enumerate(itertools.product(range(4), repeat=10)):
            (descend if number % 16 else made(number))(path)
        print(*(after - earlier for after, earlier in zip(sizes(), before)))
"""


@pytest.mark.parametrize("recorder", ["native"])
def test_a_million_stacks_and_code_made_in_a_loop_stay_under_the_caps(python):
    """With so great a budget, the listener reads the stack of nearly each launch."""
    run = Profiled(python(MANY_STACKS, standin=True, **{DEAFENING: ""}))
    memory, store = map(int, run.result.stdout.split())
    assert store < 10e6 and memory < 20e6
    assert "(other frames)" in run.snapshot.render("speedscope")
    assert sum(each.count for each in run.rows("launch")) > 0.9 * 4**10
    assert run.total_ms() == approx(run.wall_ms, rel=0.01)
