"""Whole programs: what is saved and printed when they end, and that nothing else changes."""

import os
import signal
from pathlib import Path

import pytest

import fhelium_trace as ft
from fhelium_trace.runtime.settings import default_directory

native_only = pytest.mark.parametrize("recorder", ["native"])
WORK = "with ft.timed_region('work'): print('result')\n"


def saved():
    return sorted(path.suffix for path in Path(default_directory()).glob("*"))


def test_the_table_is_printed_and_the_run_is_saved(python, recorder):
    result = python(WORK)
    assert result.stdout == "result\n" and f"{recorder} recorder" in result.stderr
    assert saved() == [".ftrace"]
    command, path = result.stderr.splitlines()[-1].rsplit(" ", 1)
    assert command == "fhelium-trace report" and ft.load(path).region("work").calls == 1


@pytest.mark.parametrize(
    ("source", "variables"),
    [("ft.snapshot()", {}), (WORK + "ft.reset()", {}), (WORK, {"FHELIUM_TRACE_MODE": "off"})],
)
def test_nothing_recorded_nothing_printed(python, source, variables):
    assert python(source, **variables).stderr == "" and saved() == []


def test_the_report_and_the_file_can_be_turned_off_apart(python):
    assert "work" in python(WORK, FHELIUM_TRACE_OUTPUT="false").stderr and saved() == []
    assert python(WORK, FHELIUM_TRACE_REPORT="0").stderr == "" and saved() == [".ftrace"]


@pytest.mark.parametrize(
    ("ending", "status"),
    [("raise SystemExit(7)", 7), ("1 / 0", 1), ("raise KeyboardInterrupt", -signal.SIGINT)],
)
def test_the_exit_status_is_the_programs_own(python, ending, status):
    assert "work" in python(f"with ft.timed_region('work'): {ending}", status=status).stderr
    assert ft.load().region("work").errors == 1


@pytest.mark.parametrize("filters", ["default", "error"])
def test_an_unwritable_output_gives_one_warning_and_the_table(python, tmp_path, filters):
    (tmp_path / "file").touch()
    result = python(
        WORK + "raise SystemExit(3)",
        status=3,
        FHELIUM_TRACE_OUTPUT=tmp_path / "file" / "runs",
        PYTHONWARNINGS=filters,
    )
    assert result.stderr.count("cannot write to") == 1 and "host-only" in result.stderr
    assert "fhelium-trace report" not in result.stderr and "Traceback" not in result.stderr


def test_a_root_whose_store_cannot_grow_saves_all_its_calls(python):
    result = python("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        for region in range(600):
            ft.record(f"region {region}", host_ms=1)
    """)
    assert "lost" not in result.stderr and len(ft.load().regions) == 600


@pytest.mark.parametrize(
    "trouble",
    [
        "import sys; sys.stderr.close()",
        "import sys; sys.stderr = None",
        "import os; os.close(2)",
        "import os, shutil; shutil.rmtree(os.environ['XDG_CACHE_HOME']); os.chdir('/')",
        "import threading, time\n"
        "threading.Thread(target=ft.timed(time.sleep), args=[99], daemon=True).start()",
        "def pieces(): yield\nleft_suspended = ft.timed(pieces)(); next(left_suspended)",
    ],
)
def test_trouble_at_exit_changes_nothing(python, trouble):
    result = python(WORK + trouble)
    assert "Traceback" not in result.stderr and "Exception ignored" not in result.stderr
    assert ft.load().region("work").calls == 1


def test_a_killed_process_leaves_its_finished_and_open_calls(python):
    source = WORK + "import os\nwith ft.timed_region('last'): os.kill(os.getpid(), 9)"
    python(source, status=-9)
    assert saved() == [".live"]
    assert (ft.load().region("work").calls, ft.load().region("last").open_calls) == (1, 1)


def test_importing_and_tracing_load_nothing_and_leave_no_thread(python):
    python("""
        import os, signal, sys, time
        heavy = {"torch", "rich", "numpy"}
        assert not heavy & sys.modules.keys() and len(os.listdir("/proc/self/task")) == 1
        with ft.timed_region("x"):
            pass
        assert not heavy & sys.modules.keys()
        ft.configure(mode="events")
        while len(os.listdir("/proc/self/task")) > 1:  # the one that copies the store ends
            time.sleep(0.1)
        ft.report()
        assert "torch" not in sys.modules
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    """)


def test_forked_children_are_counted_once_in_the_roots_table(python):
    result = python("""
        import multiprocessing, os, sys

        @ft.timed
        def work(item):
            return item

        with ft.timed_region("main"):
            work(0)
            with multiprocessing.get_context("fork").Pool(2) as pool:
                pool.map(work, range(10))
            if not os.fork():
                work(0)
                sys.exit()
            os.wait()
    """)
    assert result.stderr.count("(outside all regions)") == 1 and saved() == [".ftrace"]
    counts = {region.path: (region.calls, region.open_calls) for region in ft.load().regions}
    assert counts == {("main",): (1, 0), ("main", "work"): (1, 0), ("work",): (11, 0)}


@native_only
def test_a_forked_child_does_not_touch_cuda(python):
    python(
        """
        import os
        with ft.timed_region("parent"):
            gpu.launch(20)
            if not (child := os.fork()):
                with ft.timed_region("child", sync=True):
                    pass
        if not child:
            ft.snapshot(wait=True)
            os._exit(gpu.count("calls_after_fork"))
        assert os.wait()[1] == 0
        """,
        standin=True,
    )
    assert ft.load().region("child").untimed == {"no_device": 1}
    assert ft.load().region("parent").device.count == 1


@native_only
def test_exit_waits_briefly_for_pending_work_and_no_longer(python):
    result = python(
        """
        with ft.timed_region("brief"):
            gpu.launch(200)
        with ft.timed_region("endless"):
            gpu.launch(3.6e6)
        """,
        standin=True,
    )
    assert ft.load().region("brief").device.max_ms >= 200
    assert ft.load().region("endless").untimed == {"pending": 1} and "pending" in result.stderr


@native_only
def test_the_background_thread_resolves_without_the_gil_while_threads_record(python):
    python(
        """
        import ctypes, threading

        def work():
            gpu.use(0)
            stream = gpu.stream()
            for _ in range(200):
                with ft.timed_region("x", stream=stream):
                    gpu.launch(0.01, stream)

        threads = [threading.Thread(target=work) for _ in range(8)]
        [thread.start() for thread in threads]
        while any(thread.is_alive() for thread in threads):
            for region in ft.snapshot().regions:
                assert min(region.untimed.values(), default=1) > 0
        with ft.timed_region("last"):
            gpu.launch(100)
        ctypes.PyDLL(None).sleep(2)  # holds the GIL
        ctypes.PyDLL(None).kill(__import__("os").getpid(), 9)
        """,
        standin=True,
        status=-9,
    )
    assert (ft.load().region("x").device.count, ft.load().region("last").device.count) == (1600, 1)


@pytest.mark.parametrize("recorder", [""])
def test_the_fallback_is_never_silent(python, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        "import sys; sys.modules['fhelium_trace.recording._native'] = None"
    )
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    result = python(WORK * 2, PYTHONPATH=path)
    assert result.stderr.count("using the Python recorder") == 1
    assert "python recorder, mode events" in result.stderr


@pytest.mark.parametrize("stderr", ["os.open('/dev/full', os.O_WRONLY)", "os.pipe()[0]"])
def test_a_broken_stderr_does_not_change_the_exit_status(python, stderr):
    source = f"import os; os.dup2({stderr}, 2)\n{WORK}"
    python(source, PYTHONUNBUFFERED="", FHELIUM_TRACE_OUTPUT="/dev/null/unwritable")


@pytest.mark.parametrize("error", ["TimeoutError", "SystemExit"])
def test_what_a_signal_handler_raises_in_our_code_reaches_the_program(python, error):
    python(f"""
        import os, signal, pytest

        def handler(*arguments):
            raise {error}

        signal.signal(signal.SIGALRM, handler)
        alarm = lambda *arguments: signal.raise_signal(signal.SIGALRM)
        os.getloadavg, original = alarm, os.getloadavg
        with pytest.raises({error}), ft.timed_region("set-up"):
            pass
        os.getloadavg = original
        with pytest.raises({error}):
            ft.timed(len, key=alarm)("")
    """)


def test_the_collector_may_close_timed_generators_inside_a_task(python):
    python("""
        import contextvars, gc

        @ft.timed
        def pieces():
            with ft.timed_region("inside"):
                yield

        def task():
            for step in range(5000):
                gc.set_threshold(3 + step % 17)
                cycle = [pieces()]
                next(cycle[0])
                cycle.append(cycle)
                del cycle
                with ft.timed_region("x"):
                    mine.set(step)
                    assert mine.get() == step

        mine = contextvars.ContextVar("mine")
        contextvars.copy_context().run(task)
    """)


@pytest.mark.parametrize("recorder", ["native"])
def test_a_region_after_the_report_warns_but_one_at_teardown_does_not(python):
    source = WORK + "class Held:\n    __del__ = ft.timed(lambda self: None)\nheld = Held()"
    assert "Warning" not in python(source).stderr
    late = "import atexit\natexit.register(lambda: ft.record('late', host_ms=1))\n"
    assert "ran after the report" in python(WORK, before_import=late).stderr
