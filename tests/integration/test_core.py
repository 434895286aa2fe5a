"""libfhelium_trace.so on its own, from C. `make sanitize` runs it under the sanitizers too."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from paths import NATIVE, SUPPORT
from recorder_model import assert_counts_add_up

import fhelium_trace as ft
from fhelium_trace.reports.formats import FORMATS
from fhelium_trace.runtime.settings import default_directory

CORE = Path(ft.__file__).with_name("lib") / "libfhelium_trace.so"
THREADS, STEPS, NAMES = 8, 2000, 50  # as in program.c


@pytest.fixture
def recorder():
    return "native"


@pytest.fixture(scope="module")
def program(tmp_path_factory, standin_library):
    """Builds program.c, with the stand-in driver beside it under the real driver's name."""
    folder = tmp_path_factory.mktemp("program")
    shutil.copy(standin_library, folder / "libcuda.so.1")
    command = [*os.environ.get("CC", "cc").split(), "-pthread", f"-I{NATIVE / 'include'}"]
    command += [SUPPORT / "native" / "program.c", CORE, f"-L{folder}", "-l:libcuda.so.1"]
    command += [f"-Wl,-rpath,{CORE.parent}:{folder}", "-o", folder / "program"]
    subprocess.run(command, check=True)
    return folder / "program"


@pytest.fixture
def scene(program, tmp_path):
    def run(*arguments, status=0, **variables):
        environment = {
            **os.environ,
            "LD_LIBRARY_PATH": program.parent,
            "FHELIUM_TRACE_REPORT": "0",
            **variables,
        }
        result = subprocess.run(
            [program, *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == status, result.stderr
        return result

    return run


def calls(snapshot):
    return {region.path: region.calls for region in snapshot.regions}


def output_of(*command):
    return subprocess.run([*command, CORE], capture_output=True, text=True, check=True).stdout


def test_it_has_no_symbol_or_library_of_the_interpreters(needs_programs):
    needs_programs("nm", "readelf")
    symbols = [line.split()[-1] for line in output_of("nm").splitlines()]
    assert "fhelium_begin" in symbols
    assert [name for name in symbols if re.match(r"_?Py", name)] == []
    needed = re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d"))
    assert "libc.so.6" in needed and not any("python" in name for name in needed)


def test_it_exports_only_names_with_its_prefixes(needs_programs):
    needs_programs("nm")
    symbols = [line.split()[-1] for line in output_of("nm", "-D", "--defined-only").splitlines()]
    others = {name for name in symbols if not name.startswith(("fhelium_", "fht_", "_"))}
    assert others == {"InitializeInjectionNvtx2", "InitializeInjectionNvtxExtension"}  # NVTX's


@pytest.mark.parametrize("gpu", [[], ["gpu"]], ids=["host", "stand-in"])
def test_eight_threads_count_exactly(scene, gpu):
    assert scene("threads", *gpu).stderr == ""
    snapshot = ft.load()
    assert calls(snapshot) == {
        ("step",): THREADS * STEPS,
        **{("step", f"part {part}"): THREADS * STEPS // NAMES for part in range(NAMES)},
        **{("step", f"thread {thread}"): STEPS for thread in range(THREADS)},
    }
    for region in snapshot.regions:
        assert_counts_add_up(region)
        assert region.open_calls == 0 and region.host.count == region.calls
        assert region.untimed.keys() <= ({"overflow"} if gpu else {"no_device"})
        assert (region.device is not None) == bool(gpu)


def test_a_thread_that_is_blocked_in_the_driver_holds_up_no_other(scene):
    scene("blocked", "gpu")
    assert ft.load().region("cpu").untimed == {"no_device": STEPS}


def test_exit_waits_for_pending_calls_and_every_format_shows_the_run(scene, program):
    scene("pending", "gpu")
    snapshot = ft.load()
    assert snapshot.region("launch").verdict == "async"
    assert snapshot.region("launch").device.max_ms >= 100
    (process,) = snapshot.to_dict()["processes"]
    assert (process["command"], process["mode"]) == ([str(program)], "auto")
    assert all("launch" in snapshot.render(format) for format in FORMATS if format != "speedscope")


def test_a_killed_program_leaves_its_calls_in_a_private_directory(scene):
    scene("killed", status=-signal.SIGKILL)
    assert (ft.load().region("done").calls, ft.load().region("open").open_calls) == (1, 1)
    assert os.stat(default_directory()).st_mode & 0o777 == 0o700


def test_a_forked_child_records_into_the_same_run(scene):
    scene("forked")
    assert calls(ft.load()) == {("parent",): 1, ("parent", "work"): 1, ("work",): 1}
    assert len(ft.load().to_dict()["processes"]) == 2


def test_each_kind_of_mistake_warns_once_and_loses_no_call(scene):
    warnings = scene("mistakes").stderr.splitlines()
    assert len(warnings) == 2 and 'fhelium_end("never begun") is ignored' in warnings[0]
    assert calls(ft.load()) == {("outer",): 2, ("never ended",): 0}
    assert ft.load().region("never ended").open_calls == 1


def test_any_bytes_are_a_name(scene):
    assert "is over a limit" in scene("names").stderr
    names = {'"quoted" \\ \t\n', "café", "caf\udce9", "(other regions)"}
    assert calls(ft.load()) == {(name,): 1 for name in names}


def test_a_decimal_comma_changes_neither_the_settings_nor_the_record(scene, needs, tmp_path):
    needs(os.path.exists("/usr/share/i18n/locales/de_DE"), "locales")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de"], check=True)
    result = scene("names", LOCPATH=tmp_path, LC_ALL="de", FHELIUM_TRACE_RATIO="2.5")
    assert result.stdout == "0,5\n" and ft.load().to_dict()["processes"][0]["ratio"] == 2.5


def test_settings_come_from_the_variables(scene, tmp_path):
    settings = {"MODE": " Events ", "GAP_MS": "0.5", "RATIO": "1", "OUTPUT": "runs/today"}
    variables = {f"FHELIUM_TRACE_{name}": value for name, value in settings.items()}
    (warning,) = scene("pending", "gpu", **variables).stderr.splitlines()
    assert "FHELIUM_TRACE_RATIO is ignored" in warning
    (process,) = ft.load(tmp_path / "runs" / "today").to_dict()["processes"]
    assert (process["mode"], process["gap_ms"], process["ratio"]) == ("events", 0.5, 2)


@pytest.mark.parametrize(("name", "value"), [("MODE", "off"), ("OUTPUT", "False")])
def test_nothing_is_written_when_that_is_asked_for(scene, tmp_path, name, value):
    assert scene("threads", **{f"FHELIUM_TRACE_{name}": value}).stderr == ""
    assert list(tmp_path.iterdir()) == []


def test_an_unwritable_output_is_one_warning(scene):
    (warning,) = scene("threads", FHELIUM_TRACE_OUTPUT="/dev/null/runs").stderr.splitlines()
    assert "cannot write to /dev/null/runs (Not a directory)" in warning


C_REGION = f"""
import ctypes
core = ctypes.CDLL({str(CORE)!r})
def in_c():
    core.fhelium_begin(b"in C")
    core.fhelium_end(b"in C")
"""


@pytest.mark.parametrize("before_import", ["", "in_c()\n"], ids=["imported", "not yet imported"])
@pytest.mark.parametrize("source", ["in_c()", "in_c(); ft.record('given', host_ms=1); in_c()"])
def test_c_and_the_interpreter_share_one_store(python, before_import, source):
    assert "in C" in python(source, before_import=C_REGION + before_import).stderr
    assert [path.suffix for path in Path(default_directory()).iterdir()] == [".ftrace"]
    (process,) = ft.load().to_dict()["processes"]
    assert ft.load().region("in C").calls == (before_import + source).count("in_c()")
    assert "python" in process["versions"] and 0 <= process["outside_ms"] <= process["wall_ms"]
