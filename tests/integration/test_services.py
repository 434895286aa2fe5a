"""Servers whose workers come and go, and programs that never end normally."""

import json
import os
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from commands import calls, command, write
from compiling import REGIONS, build
from run_files import apart

import fhelium_trace as ft
from fhelium_trace.reports.formats import FORMATS
from fhelium_trace.runs import catalog, folding, live_run
from fhelium_trace.runtime.settings import default_directory
from fhelium_trace.runtime.thresholds import KEPT_WORKERS

pytestmark = pytest.mark.usefixtures("in_tmp_path")
native_only = pytest.mark.parametrize("recorder", ["native"])
WORKERS = """
    import os
    def work(count, name="job"):
        for _ in range(count):
            if os.fork() == 0:
                with ft.timed_region(name):
                    pass
                os._exit(0)
            os.wait()
"""


def processes(*paths):
    return ft.load(*paths).to_dict()["processes"]


@pytest.mark.parametrize("flags", [[], ["--preload"]], ids=["plain", "preload"])
def test_gunicorn_counts_every_request_of_its_recycled_workers(flags):
    write("""
        import fhelium_trace as ft
        @ft.timed
        def app(environ, start_response):
            start_response("200 OK", [])
            return [b"served"]
    """)
    with socket.create_server(("127.0.0.1", 0)) as listener, open("log", "w") as log:
        options = ["-b", f"fd://{listener.fileno()}", "-w", "2", "--max-requests", "20", *flags]
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "program:app"],
            pass_fds=[listener.fileno()],
            stderr=log,
            env={**os.environ, "HOME": os.getcwd(), "XDG_RUNTIME_DIR": os.getcwd()},
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            for _ in range(600):
                assert (
                    opener.open("http://{}:{}".format(*listener.getsockname())).read() == b"served"
                )
            assert calls() == {"app": 600}
        finally:
            server.terminate()
            server.wait()
    assert calls() == {"app": 600} and len(catalog.runs_in(default_directory())) == 1
    report = command("report").stdout
    assert "processes" in report and "still going" not in report


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_of_a_parent_that_never_imports_the_package_are_one_run(
    recorder, monkeypatch, method
):
    monkeypatch.setenv("FHELIUM_TRACE_RECORDER", recorder)
    write(f"""
        import multiprocessing
        def work():
            import fhelium_trace as ft
            ft.record("job", host_ms=1)
            assert ft.snapshot().region("job").calls == 1
        if __name__ == "__main__":
            for _ in range(3):
                worker = multiprocessing.get_context("{method}").Process(target=work)
                worker.start(), worker.join()
                assert worker.exitcode == 0
    """)
    for _ in range(2):
        command("program.py", base=[sys.executable])
    assert calls() == {"job": 3} and len(catalog.runs_in(default_directory())) == 2


def test_such_workers_export_their_whole_run(monkeypatch):
    monkeypatch.setenv("FHELIUM_TRACE_EXPORT", "json")
    write("""
        import os, sys
        for _ in range(3):
            if os.fork() == 0:
                import fhelium_trace as ft
                sys.exit(ft.record("job", host_ms=1))
            os.wait()
    """)
    assert command("program.py", base=[sys.executable]).stderr.count("one worker of process") == 3
    (exported,) = Path(default_directory()).glob("*.json")
    assert json.loads(exported.read_text())["regions"][0]["calls"] == 3


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_such_workers_of_multiprocessing_end_their_run_and_export_it(monkeypatch, method):
    monkeypatch.setenv("FHELIUM_TRACE_EXPORT", "json")
    write(f"""
        import multiprocessing, threading
        def work():
            import fhelium_trace as ft
            ft.record("job", host_ms=1)
            def outlast_the_target():
                threading.main_thread().join()
                ft.record("late", host_ms=1)
            threading.Thread(target=outlast_the_target).start()
        if __name__ == "__main__":
            for _ in range(3):
                worker = multiprocessing.get_context("{method}").Process(target=work)
                worker.start(), worker.join()
                assert worker.exitcode == 0
    """)
    assert command("program.py", base=[sys.executable]).stderr.count("one worker of process") == 3
    (exported,) = Path(default_directory()).glob("*.json")
    regions = json.loads(exported.read_text())["regions"]
    assert [each["calls"] for each in regions if each["path"] == ["job"]] == [3]
    assert calls() == {"job": 3, "late": 3} and "still going" not in command("report").stdout


@pytest.mark.parametrize("has_root", [False, True])
def test_the_header_covers_workers_that_ran_one_after_another(has_root):
    write(f"""
        import os, time
        if {has_root}:
            import fhelium_trace
        for pause_s in (2, 0):
            if os.fork() == 0:
                import fhelium_trace as ft
                ft.record("job", host_ms=1), os._exit(0)
            os.wait(), time.sleep(pause_s)
    """)
    command("program.py", base=[sys.executable])
    header = command("report").stdout.partition("UTC, ")[2]
    length, unit = header.split()[:2]
    assert unit == "s" and float(length) >= 2
    assert ("(the longest process " in header) != has_root


def test_a_daemon_saves_a_run_of_its_own():
    write("""
        import os
        if os.fork() == 0:
            os.setsid()
            import fhelium_trace as ft
            ft.record("job", host_ms=1)
        else:
            os.wait()
    """)
    command("program.py", base=[sys.executable])
    assert [each.suffix for each in Path(default_directory()).iterdir()] == [".ftrace"]


@native_only
def test_a_thousand_workers_leave_little_on_disk_while_the_root_lives(python):
    result = python(
        WORKERS
        + """
    import glob, sys
    from fhelium_trace.recording.session import current
    def used(file):
        try:
            return os.lstat(file).st_blocks * 512
        except FileNotFoundError:
            return 0
    ft.record("root", host_ms=1)
    most = 0
    for _ in range(20):
        work(50)
        folders = current.member.copies, *current.member.live.local()
        files = [file for folder in folders for file in glob.glob(folder + "/*")]
        most = max(most, sum(map(used, files)))
    print(most, len(files), "numpy" in sys.modules, ft.load().region("job").calls)
    """
    )
    most, files, has_numpy, live_calls = result.stdout.split()
    assert int(most) < 5e6 and int(files) < 600 and (has_numpy, live_calls) == ("False", "1000")
    assert calls() == {"job": 1000, "root": 1} and "1,001 processes" in result.stderr
    root, folded = processes()
    assert folded["count"] == 1000 and folded["span_ms"] < root["wall_ms"] + 10
    assert all("job" in ft.load().render(format) for format in FORMATS if format != "speedscope")


def test_few_workers_stay_apart_and_more_are_folded_with_exact_figures(python):
    python(WORKERS + f"\n    work({KEPT_WORKERS})")
    assert len(processes()) == 1 + KEPT_WORKERS
    python(
        WORKERS
        + f"""
    work(5, "forgotten"), ft.reset(), work(5), ft.dump()
    work({KEPT_WORKERS}), ft.dump("late.ftrace")
    work(3)
    os.kill(os.getpid(), 9)
    """,
        status=-9,
    )
    assert calls() == {"job": 8 + KEPT_WORKERS} and calls("late.ftrace") == {
        "job": 5 + KEPT_WORKERS
    }
    assert len(processes("late.ftrace")) == 2


def test_dumps_of_one_process_load_as_the_latest_though_workers_were_folded(python):
    python(
        WORKERS
        + f"""
    ft.record("root", host_ms=1)
    for name, count in ("a", 3), ("b", {KEPT_WORKERS}), ("c", {KEPT_WORKERS + 1}):
        work(count), ft.dump(name + ".ftrace")
    """
    )
    jobs = {"b": 3 + KEPT_WORKERS, "c": 4 + 2 * KEPT_WORKERS}
    for names in ("ab", "ba", "bc", "cb", "abc", "cab"):
        run = ft.load(*(f"{name}.ftrace" for name in names))
        assert (run.region("root").calls, run.region("job").calls) == (1, jobs[max(names)])


@pytest.mark.parametrize("saving", ["ft.dump()", "ft.snapshot().save('runs/own.ftrace')"])
def test_a_folded_worker_that_has_saved_its_own_calls_counts_once(python, saving):
    python(
        WORKERS
        + f"""
    if os.fork() == 0:
        ft.record("saving", host_ms=1), {saving}, ft.record("later", host_ms=1), os._exit(0)
    os.wait()
    work({KEPT_WORKERS + 1})
    """,
        FHELIUM_TRACE_OUTPUT="runs",
    )
    expected = {"saving": 1, "later": 1, "job": KEPT_WORKERS + 1}
    everything = json.loads(command("report", "--all", "--format", "json", "runs").stdout)
    assert {each["path"][-1]: each["calls"] for each in everything["regions"]} == expected
    assert len(everything["processes"]) == 2 and "folded_ids" not in everything["processes"][1]
    files = sorted(Path("runs").iterdir())
    assert len(files) == 2 and calls(*files) == calls(*files[::-1]) == expected
    assert ft.compare("runs", "runs").base_runs == 1


def test_a_servers_worker_that_dumps_hides_none_of_the_others():
    write("""
        import os
        for last in (False, False, True):
            if os.fork() == 0:
                import fhelium_trace as ft
                ft.record("job", host_ms=1), last and ft.dump(), os._exit(0)
            os.wait()
    """)
    command("program.py", base=[sys.executable])
    assert calls() == {"job": 3} and ft.load(all_runs=True).region("job").calls == 3


@pytest.mark.parametrize("adopter", ["process 1", "subreaper"])
def test_a_root_that_adopts_orphans_gets_no_child_of_ours(adopter):
    write(f"""
    import ctypes, fhelium_trace as ft
    ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
    {WORKERS}
    work({2 * KEPT_WORKERS + 20})
    assert len(ft.load().to_dict()["processes"]) < {2 * KEPT_WORKERS}
    try:
        print(os.wait())
    except ChildProcessError:
        print("no child")
    """)
    before = apart(flags="-pf --mount-proc") if adopter == "process 1" else []
    assert command("program.py", base=[*before, sys.executable]).stdout == "no child\n"


def test_run_folds_the_programs_below_it_while_they_go_on():
    program = build(
        '#include <fhelium_trace.h>\nint main() { fhelium_begin("a"); fhelium_end("a"); }', *REGIONS
    )
    loop = f"for n in $(seq {KEPT_WORKERS + 9}); do {program}; done"
    until_folded = "until ls runs/*.live | grep -q ^0-; do sleep 0.1; done"
    command("run", "-o", "runs", "--", "sh", "-c", f"{loop}; {until_folded}")
    assert calls("runs") == {"a": KEPT_WORKERS + 9} and len(os.listdir("runs")) == 1


def test_dumps_that_share_only_some_processes_are_refused(python):
    for name in ("first", "second", "third"):
        python(f"ft.record('job', host_ms=1), ft.dump('{name}.ftrace')")
    ft.load("first.ftrace", "second.ftrace").save("left.ftrace")
    ft.load("second.ftrace", "third.ftrace").save("right.ftrace")
    with pytest.raises(ValueError, match=r"part of it is in left\.ftrace too"):
        ft.load("left.ftrace", "right.ftrace")


def test_a_worker_from_before_many_resets_is_still_read(python):
    python("""
        import os
        waiting, going = os.pipe()
        if os.fork() == 0:
            os.read(waiting, 1), ft.record("job", host_ms=1), os._exit(0)
        for _ in range(100):
            ft.record("forgotten", host_ms=1), ft.reset()
        os.write(going, b"."), os.wait()
    """)
    assert calls() == {"job": 1} and len(os.listdir(default_directory())) == 1


@native_only
def test_a_fold_that_was_cut_off_counts_nothing_twice(python, monkeypatch):
    python(WORKERS + f"\n    work({KEPT_WORKERS + 1}); os._exit(0)")
    ((entry,),) = catalog.runs_in(default_directory())
    with monkeypatch.context() as patch:
        patch.setattr(live_run.Store, "remove", lambda store: None)
        for _ in range(2):
            folding.fold(entry.live)
    assert len(entry.live.stores()) == KEPT_WORKERS + 2
    assert calls() == {"job": KEPT_WORKERS + 1} and "folded_ids" not in processes()[0]


def test_an_unwritable_home_costs_only_the_saved_file(python, monkeypatch):
    Path("home").touch()
    monkeypatch.delenv("XDG_CACHE_HOME")
    count = 2 * KEPT_WORKERS + 9
    result = python(WORKERS + f"\n    work({count})", HOME=os.path.abspath("home"))
    assert ["job", str(count)] in (line.split()[:2] for line in result.stderr.splitlines())
    assert result.stderr.count("cannot write to") == 1
