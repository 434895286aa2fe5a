"""A program's own NVTX ranges as regions, through NVIDIA's headers and the package nvtx."""

import os
import shutil
import subprocess
from collections import Counter

import pytest
from commands import calls, command, report_of_same_run, write
from compiling import REGIONS, SHARED, build, nvtx_file, nvtx_flags
from paths import NATIVE, SUPPORT

import fhelium_trace as ft
from fhelium_trace.runtime.core_thresholds import MOST_PUSHED_RANGES

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SCENES = SUPPORT / "native" / "nvtx_ranges.c"
HEADER = "#include <nvtx3/nvToolsExt.h>\n"
TOO_LATE = "A binary that used NVTX before tracing began is not heard."
TAKEN = "NVTX ranges were left to the tool that NVTX_INJECTION64_PATH names"


@pytest.fixture
def recorder():
    return "native"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("nvtx") / "ranges"
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, "-g", SCENES, *nvtx_flags(), "-o", output], check=True)
    return output


def trace(*words):
    return command("run", "--nvtx", "--", *words)


def said(result):
    return " ".join(result.stderr.split())


def by_name(field="calls"):
    sums = Counter()
    for region in ft.load().regions:
        sums[region.path[-1]] += getattr(region, field)
    return dict(+sums)


def test_the_declared_interface_is_nvidias():
    source = SUPPORT / "readers" / "nvtx_layouts.c"
    subprocess.run(["cc", "-fsyntax-only", f"-I{NATIVE}", *nvtx_flags(), source], check=True)


def test_every_form_of_range_is_a_region(program, needs_programs):
    needs_programs("addr2line")
    report = said(trace(program, "forms"))
    once = ['é€𝄞 "<b>', "attributes", "registered", "registered wide"]
    inner = {**dict.fromkeys(once, 1), "started": 3, "(unnamed)": 2}
    assert calls() == {"outer": 1, **{f"outer/{name}": count for name, count in inner.items()}}
    assert TOO_LATE in report and "No NVTX range" not in report
    line = SCENES.read_text("utf-8").split("nvtxRangePushA(name) == 0")[0].count("\n") + 1
    assert ft.load().region("outer").defined_at == f"{SCENES}:{line}"


def test_ranges_overlap_and_end_on_other_threads(program):
    trace(program, "overlaps")
    paths = ["first", "first/second", "first/second/in second", "pushed", "pushed/crossing"]
    assert calls() == dict.fromkeys([*paths, "after"], 1)


def test_mistakes_lose_no_other_range(program):
    trace(program, "mistakes")
    counts = by_name()
    assert counts.pop(next(name for name in counts if name.startswith("not "))) == 1
    assert counts == {"ended twice": 1, "(unnamed)": 5, "(other regions)": 1}
    assert by_name("open_calls") == {"never ended": 1, "left by a thread": 1}


def test_ranges_that_are_never_ended_are_given_up(program):
    assert trace(program, "leaks").stderr.count("too many NVTX ranges are open") == 1
    kept = MOST_PUSHED_RANGES - 1
    assert by_name() == {"pushed": kept, "still heard": 2}
    assert by_name("open_calls") == {"pushed": 1000 - kept, "started": 5000}


@pytest.mark.skipif("fsanitize" in os.environ.get("CC", ""), reason="it keeps freed memory")
def test_a_million_numbered_names_are_a_few_regions(program):
    result = trace(program, "numbers")
    steps = {**{f"step {step}": 1 for step in range(32)}, "step #": 1_000_000 - 32}
    assert calls() == {**steps, **{f"{name}/part": count for name, count in steps.items()}}
    assert int(result.stdout) < 16 << 10 and "a # for each number" in said(result)


def test_names_past_the_cap_are_counted_together(program):
    report = said(trace(program, "words"))
    assert calls() == {"early": 2, "(other regions)": 2}
    assert "The row (other regions) has 2 calls" in report


def test_threads_count_exactly(program):
    trace(program, "threads")
    assert by_name() == {"job": 2000, **dict.fromkeys("abcdefghij", 200)}
    assert not by_name("open_calls")


def test_a_forked_child_keeps_its_levels_and_counts_only_its_own(program):
    trace(program, "forks")
    assert calls() == {"pushed": 1, "pushed/started": 1, "pushed/started/parent": 1, "child": 1}


def test_ranges_nest_with_regions_from_c():
    source = """
        #include <fhelium_trace.h>
        int main(void) {
            for (int step = 0; step < 1000; step++) {
                fhelium_begin("outer");
                fhelium_begin("inner"), fhelium_end("inner");
                nvtxRangePushA("range");
                fhelium_begin("inner"), fhelium_end("inner");
                nvtxRangePop();
                fhelium_end("outer");
            }
        }
    """
    trace(build(HEADER + source, *nvtx_flags(), *REGIONS))
    paths = ["outer", "outer/inner", "outer/range", "outer/range/inner"]
    assert calls() == dict.fromkeys(paths, 1000)


def test_a_c_programs_ranges_get_device_times(standin_library, monkeypatch):
    """The stand-in's kernel outlasts its range, however slow this machine is. A host function runs
    inside the driver, where no event may be recorded."""
    shutil.copy(standin_library, "libcuda.so.1")
    caller = "int run_host_function(void (*function)(void)) { return function(), 0; }"
    driver = build(caller, *SHARED, file="caller.c", output="libcuda.so.callbacks")
    source = """
        #include <pthread.h>
        void standin_reset(int), standin_use(int), standin_launch_at_exit(void *, long);
        int cuLaunchKernel(long, int, int, int, int, int, int, int, void *);
        int run_host_function(void (*)(void));
        nvtxRangeId_t id;
        void host_function(void) {
            nvtxRangeEnd(nvtxRangeStartA("in the driver"));
            nvtxRangeEnd(id);
        }
        void *drivers_thread(void *unused) {
            standin_use(0);
            return run_host_function(host_function), unused;
        }
        int main(void) {
            pthread_t thread;
            standin_reset(1), standin_use(0);
            id = nvtxRangeStartA("ended in the driver");
            pthread_create(&thread, 0, drivers_thread, 0), pthread_join(thread, 0);
            nvtxRangePushA("launch");
            standin_launch_at_exit(0, 100000000);
            cuLaunchKernel(1, 1, 1, 1, 1, 1, 1, 0, 0);
            nvtxRangePop();
        }
    """
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
    trace(build(HEADER + source, *nvtx_flags(), driver, "-L.", "-l:libcuda.so.1"))
    snapshot = ft.load()
    assert snapshot.region("launch").device.max_ms >= 99
    assert snapshot.region("in the driver").untimed == {"no_device": 1}
    assert snapshot.region("ended in the driver").untimed == {"no_device": 1}


def test_run_nests_the_packages_ranges_with_functions_and_follows_children():
    source = """
        import subprocess, sys, threading, nvtx
        @nvtx.annotate("decorated", domain="mine")
        def inner():
            pass
        def begin():
            nvtx.push_range("outlives")
        def main():
            with nvtx.annotate("block", payload=3):
                inner()
            begin()
            inner()
            nvtx.pop_range()
            thread = threading.Thread(target=nvtx.end_range, args=[nvtx.start_range("job")])
            thread.start(), thread.join()
            inner()
        main()
        child = "import nvtx; nvtx.end_range(nvtx.start_range('child'))"
        subprocess.run([sys.executable, "-c", child])
        print("done")
    """
    assert TOO_LATE in report_of_same_run(
        source, "--nvtx", "-t", "__main__:main", "-t", "__main__:begin"
    )
    paths = ["block", "block/decorated", "begin", "begin/outlives", "begin/outlives/decorated"]
    paths = ["main", "child", *(f"main/{path}" for path in [*paths, "job", "decorated"])]
    assert calls() == dict.fromkeys(paths, 1)
    assert ft.load().region("main", "block").defined_at.endswith("program.py:9")


@pytest.mark.parametrize("how", ["run", "instrument_nvtx"])
def test_the_package_does_not_keep_every_message(python, how):
    source = """
        import gc, nvtx
        for step in range(5000):
            nvtx.push_range(f"step {step}"), nvtx.pop_range()
        assert 0 < sum(type(x).__name__ == "RegisteredString" for x in gc.get_objects()) < 2000
    """
    if how == "run":
        write(source)
        trace("program.py")
    else:
        python("\n        ft.instrument_nvtx()" + source)
    assert calls()["step #"] == 5000 - 32


def test_without_the_flag_nothing_is_set_or_said():
    source = """
        import os, nvtx
        def main():
            with nvtx.annotate("block"):
                print([name for name in os.environ if "NVTX" in name])
        main()
    """
    assert "NVTX" not in report_of_same_run(source) and calls() == {"main": 1}


def test_instrument_nvtx_hears_binaries_until_undone_and_leaves_children_alone(python):
    """One copy of NVTX is loaded before the call, and one after it."""
    source = f"""
        import ctypes, subprocess, threading
        library = ctypes.CDLL({str(nvtx_file("libnvtx3interop.so.1"))!r})
        library.nvtxRangeStartA.restype = ctypes.c_uint64
        with ft.instrument_nvtx(warmup=1):
            import nvtx
            assert b"NVTX_" not in subprocess.check_output("env")
            for _ in range(3):
                with nvtx.annotate("python"):
                    assert library.nvtxRangePushA(b"c") == 1
                    with ft.timed_region("ours"):
                        pass
                    assert library.nvtxRangePop() == 1
            end = ctypes.c_uint64(nvtx.start_range("ended from c")[0])
            thread = threading.Thread(target=library.nvtxRangeEnd, args=[end])
            thread.start(), thread.join()
            nvtx.push_range("open at undo")
        assert library.nvtxRangePushA(b"undone") == 1 == library.nvtxRangePop()
        nvtx.pop_range()
        with ft.instrument_nvtx(), nvtx.annotate("again"):
            pass
    """
    python(source)
    thrice = dict.fromkeys(["python", "python/c", "python/c/ours"], 3)
    assert calls() == {**thrice, "ended from c": 1, "open at undo": 1, "again": 1}
    assert ft.load().region("python").warmup_calls == 1


def test_a_binary_that_was_too_early_is_not_heard_and_the_report_says_so(python):
    source = """
        import nvtx
        nvtx.mark("early")
        ft.instrument_nvtx()
        with ft.timed_region("ours"), nvtx.annotate("late"):
            pass
    """
    assert f"No NVTX range was heard. {TOO_LATE}" in said(python(source))
    assert calls() == {"ours": 1}


def test_exported_ranges_are_not_counted_again(python):
    source = """
        ft.instrument_nvtx()
        ft.configure(nvtx=True)
        import nvtx
        with ft.timed_region("ours"), nvtx.annotate("theirs"):
            pass
    """
    python(source)
    assert calls() == {"ours": 1, "ours/theirs": 1}


def test_another_tool_keeps_its_ranges(python, monkeypatch):
    tool = build((SUPPORT / "readers" / "nvtx_tool.c").read_text(), *SHARED, output="tool.so")
    monkeypatch.setenv("NVTX_INJECTION64_PATH", tool)
    ranges = "import nvtx; nvtx.end_range(nvtx.start_range('theirs', domain='d'))\n"
    write(ranges, "unedited.py")
    for result in (
        python(f"ft.instrument_nvtx()\nwith ft.timed_region('ours'):\n  {ranges}"),
        command("run", "--nvtx", "--mode", "events", "unedited.py"),
    ):
        assert result.stdout == "start d theirs\nend d theirs\n"
        assert said(result).count(TAKEN) == 1 and "No NVTX range" not in said(result)
    assert TAKEN in said(trace("true"))


def test_a_program_with_no_ranges_is_told_so():
    assert said(trace("true")).count("No NVTX range was heard.") == 1


def test_verdicts_and_streams_are_those_of_any_region(python, standin_library):
    """On the virtual clock. The package's ranges are Python's calls, and ctypes' are C's."""
    source = f"""
        import contextlib, ctypes, standin
        from fhelium_trace.recording import _native, callbacks, modes, session
        from fhelium_trace.recording.integrations.getter import Getter
        from fhelium_trace.runtime import driver
        from standin.heard import Heard
        ft.instrument_nvtx(every=1)
        import nvtx
        library = ctypes.CDLL({str(nvtx_file("libnvtx3interop.so.1"))!r})
        @contextlib.contextmanager
        def in_c(name):
            library.nvtxRangePushA(name.encode())
            yield
            library.nvtxRangePop()
        driver.LIBRARY = {standin_library!r}
        modes._DEVICE_FILES = (driver.LIBRARY,)
        machine = standin.Machine(driver.LIBRARY, _native)
        _native.simulate(machine.clock_address, machine.cpu_clock_address)
        session.current = session.Session()
        machine.use(0)
        gpu = Heard(machine)
        for language, around in (("python", nvtx.annotate), ("c", in_c)):
            for _ in range(20):
                with around(language):
                    with around("device-bound"):
                        gpu.launch(5), gpu.synchronize()
                    with around("async"):
                        gpu.launch(5)
                    with around("backlog"):
                        gpu.synchronize()
        side = machine.stream()
        callbacks.Callbacks.stream_getters = staticmethod(lambda: (Getter(lambda _: side),))
        import this as _  # the recorder looks for libraries after an import
        with nvtx.annotate("side stream"):
            machine.launch(7, side)
        gpu.synchronize(side), gpu.cpu(500)
        snapshot = ft.snapshot()
        for language in ("python", "c"):
            for name in ("device-bound", "async", "backlog"):
                assert snapshot.region(language, name).verdict == name, snapshot.render()
            assert snapshot.region(language, "async").device.count == 20
        assert 6.9 < snapshot.region("side stream").device.max_ms < 7.1
        assert "mode auto" in snapshot.render()
        _native.simulate(0)
    """
    python(source, FHELIUM_TRACE_REPORT=0, FHELIUM_TRACE_OUTPUT="false")


def test_the_profile_knows_the_range_of_each_line(python):
    source = """
        import time
        ft.instrument_nvtx()
        import nvtx
        with nvtx.annotate("asleep"):
            while not any(x.cause == "off-cpu" for x in ft.snapshot().region("asleep").profile):
                time.sleep(0.02)
    """
    python(source)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"key": 1}, TypeError, "instrument_nvtx takes no key"),
        ({"stream": 0}, TypeError, "instrument_nvtx takes no stream"),
        ({"evry": 1}, TypeError, "unknown option 'evry'"),
        ({"every": 0}, ValueError, "every"),
    ],
)
def test_wrong_options_are_refused(options, error, text):
    with pytest.raises(error, match=text):
        ft.instrument_nvtx(**options)


def test_the_fallback_recorder_says_that_it_cannot(python):
    result = python("ft.instrument_nvtx()", FHELIUM_TRACE_RECORDER="python")
    assert "NVTX ranges are not timed" in result.stderr
