"""An output directory that is slow, full or cut short changes nothing for the program."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from commands import COMMAND, calls, write
from compiling import SHARED, build
from paths import SUPPORT

from fhelium_trace.runtime import alerts
from fhelium_trace.runtime.thresholds import COPY_PERIOD_S

pytestmark = pytest.mark.usefixtures("in_tmp_path")
native_only = pytest.mark.parametrize("recorder", ["native"])


def build_shim(source, *flags):
    return build(source, *SHARED, *flags, file="shim.c", output="shim.so")


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"], ids=["exit", "kill"])
@pytest.mark.parametrize("damage", ["os.truncate(file, 0)", "os.truncate(file, 700)"])
def test_cutting_its_files_short_loses_nothing(python, damage, ending):
    source = f"""
        import glob, os
        for number in range(300):
            ft.record(f"region {{number}}", host_ms=1)
            for file in glob.glob("runs/*/*"):
                {damage}
        {ending}
    """
    python(source, FHELIUM_TRACE_OUTPUT="runs", status=-9 if ending else 0)
    assert sum(calls("runs").values()) == 300


@native_only
def test_regions_go_on_while_the_directory_does_not_answer(python):
    shim = build_shim((SUPPORT / "native" / "slow_directory.c").read_text(), "-DSLOW_S=1000")
    source = """
        import os
        for number in range(2000):
            ft.record(f"region {number}", host_ms=1)
        if os.fork() == 0:
            ft.record("child", host_ms=1)
        else:
            os.wait()
        os._exit(0)
    """
    python(source, FHELIUM_TRACE_OUTPUT="slow", LD_PRELOAD=shim)
    assert sum(calls("slow").values()) == 2001
    python("import time; ft.record('later', host_ms=1); time.sleep(0.5)")
    assert sum(as_on_another_machine("slow").values()) == 2001


def test_a_killed_run_that_is_deleted_stays_deleted(python):
    python("import os; ft.record('x', host_ms=1); os._exit(0)", FHELIUM_TRACE_OUTPUT="runs")
    shutil.rmtree("runs")
    with pytest.raises(FileNotFoundError):
        calls("runs")
    python("import time; ft.record('later', host_ms=1); time.sleep(0.5)")
    assert not os.path.exists("runs")


@native_only
def test_a_full_directory_costs_the_workers_nothing(python):
    shim = build_shim(r"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <errno.h>
        #include <stdio.h>
        #include <string.h>
        #include <unistd.h>
        ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) {
            char link[64], path[4096] = "";
            sprintf(link, "/proc/thread-self/fd/%d", file);
            if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/full/"))
                return errno = ENOSPC, -1;
            return ((typeof(pwrite) *)dlsym(RTLD_NEXT, "pwrite"))(file, bytes, size, offset);
        }
    """)
    source = """
        import os
        for _ in range(3):
            if os.fork() == 0:
                ft.record("job", host_ms=1), os._exit(0)
            os.wait()
        ft.record("root", host_ms=1)
    """
    assert "No space left" in python(source, FHELIUM_TRACE_OUTPUT="full", LD_PRELOAD=shim).stderr
    assert calls("full") == {"job": 3, "root": 1}


@native_only
def test_a_daemon_that_closes_every_descriptor_keeps_its_new_files_to_itself(python):
    if tuple(map(int, os.uname().release.split(".")[:2])) < (5, 9):
        pytest.skip("a thread cannot have descriptors of its own before Linux 5.9")
    shim = build_shim(r"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        #include <sys/prctl.h>
        #include <sys/stat.h>
        #include <unistd.h>
        ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) {
            char name[16] = "";
            prctl(PR_GET_NAME, name);
            if (!strcmp(name, "fhelium_copier") && mkdir("writing", 0700) == 0)
                while (access("reopened", F_OK) != 0)
                    usleep(1000);
            typeof(pwrite) *next = dlsym(RTLD_NEXT, "pwrite");
            ssize_t done = next(file, bytes, size, offset);
            mkdir("written", 0700);
            return done;
        }
    """)
    source = """
        import os, time
        def wait_for(name):
            while not os.path.exists(name):
                time.sleep(0.001)
        ft.record("x", host_ms=1)
        wait_for("writing")
        os.closerange(3, 100)
        files = [os.open(f"own-{number}", os.O_CREAT | os.O_RDWR) for number in range(20)]
        os.mkdir("reopened")
        wait_for("written")
        time.sleep(0.1)
        print(sum(os.fstat(file).st_size for file in files))
    """
    assert python(source, FHELIUM_TRACE_OUTPUT="runs", LD_PRELOAD=shim).stdout == "0\n"


def as_on_another_machine(output):
    """Its calls, from the copies alone."""
    shutil.rmtree("elsewhere", ignore_errors=True)
    for store in Path(output).glob("*.live/*.store"):
        copy = Path("elsewhere", "renamed.live", store.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(store, copy)
    return calls("elsewhere")


def test_the_copy_follows_a_running_program_and_is_mended():
    write("""
        import os, sys, fhelium_trace as ft
        for line in sys.stdin:
            os.waitpid(os.fork() or os._exit(0), 0)
            ft.record(line.strip(), host_ms=1)
            print(flush=True)
    """)
    variables = {**os.environ, "FHELIUM_TRACE_OUTPUT": "runs"}
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "program.py"], env=variables, text=True, **pipes
    ) as program:
        for expected in ({"a": 1}, {"a": 1, "b": 1}):
            for store in Path("runs").glob("*/*.store"):
                os.truncate(store, 0)
            print(list(expected)[-1], file=program.stdin, flush=True)
            program.stdout.readline()
            assert calls("runs") == expected
            time.sleep(COPY_PERIOD_S)
            with pytest.warns(RuntimeWarning, match="never copied"):  # the copy has no lock
                assert as_on_another_machine("runs") == expected
            alerts._given.clear()
        with subprocess.Popen([*COMMAND, "report", "--watch", "runs"], text=True, **pipes) as watch:
            assert any(line.startswith("b ") for line in watch.stdout)
            program.kill()
            assert "was killed" in watch.stdout.read()


@native_only
def test_no_thread_of_ours_is_there_when_the_program_forks(python):
    result = python("""
        import os, time
        os.register_at_fork(after_in_parent=lambda: print(len(os.listdir("/proc/self/task"))))
        for _ in range(20):
            ft.record("x", host_ms=1)
            with ft.timed_region("y"):
                time.sleep(0.002)
            os.waitpid(os.fork() or os._exit(0), 0)
    """)
    assert result.stdout.split() == ["1"] * 20


@native_only
def test_a_fork_waits_for_slow_chores(python):
    result = python("""
        import os, time
        os.register_at_fork(after_in_parent=lambda: print(len(os.listdir("/proc/self/task"))))
        from fhelium_trace.runs import pruning
        pruning.prune = lambda folder: time.sleep(0.3)
        ft.record("x", host_ms=1)
        os.waitpid(os.fork() or os._exit(0), 0)
    """)
    assert result.stdout == "1\n"


@native_only
def test_a_fork_lets_the_copier_finish_its_turn(python):
    """The turn needs the store's lock, which a fork takes too."""
    shim = build_shim(r"""
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        #include <sys/prctl.h>
        #include <unistd.h>
        int open(const char *path, int flags, int mode) {
            char name[16] = "";
            prctl(PR_GET_NAME, name);
            if (!strcmp(name, "fhelium_copier") && strstr(path, "runs/") && flags & 1)
                usleep(150000);
            return ((typeof(open) *)dlsym(RTLD_NEXT, "open"))(path, flags, mode);
        }
    """)
    source = """
        import os
        os.register_at_fork(after_in_parent=lambda: print(len(os.listdir("/proc/self/task"))))
        ft.record("x", host_ms=1)
        os.waitpid(os.fork() or os._exit(0), 0)
    """
    assert python(source, FHELIUM_TRACE_OUTPUT="runs", LD_PRELOAD=shim).stdout == "1\n"
