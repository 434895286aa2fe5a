"""The printed report, and the command that prints a saved one."""

import io
import subprocess
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len

import fhelium_trace as ft
from fhelium_trace.analysis.units import duration
from fhelium_trace.cli import main

ROOT = Path(__file__).parents[1]
REAL_RUN = ROOT / "tests" / "data" / "gemm_offload.ftrace"


def text(snapshot=None):
    ft.report(snapshot, file=(file := io.StringIO()))
    return file.getvalue()


def test_the_readme_shows_the_report_of_the_saved_real_run():
    *shown, _, command = text(ft.load(REAL_RUN)).splitlines()
    assert command == f"fhelium-trace report {REAL_RUN}"
    assert "\n".join(shown) in (ROOT / "README.md").read_text(encoding="utf-8")


def test_names_stay_text_and_the_table_fits_100_columns(gpu):
    names = ["[bold]x[/bold]", "a\x1b[2Jb\nc\udc80", "矩阵" * 60 + "end", ":smile:"]
    for name in names:
        with ft.timed_region(name, key="k" * 9):
            gpu.launch(1)
    gpu.synchronize()
    report = text()
    assert max(map(cell_len, report.splitlines())) <= 100 and "\x1b" not in report
    for shown in ("[bold]x[/bold]", r"a\x1b[2Jb\nc\udc80", "end [kkkkkkkkk]  ", ":smile:"):
        assert shown in report


def test_an_ascii_stream(machine):
    ft.record("größe", host_ms=0.002)
    file = io.TextIOWrapper(io.BytesIO(), "ascii")
    ft.report(file=file)
    file.seek(0)
    report = file.read()
    assert "2.00 us" in report and r"gr\xf6\xdfe" in report


def test_what_was_not_measured_is_a_dash_and_every_loss_is_named(gpu):
    with pytest.raises(KeyError), ft.timed_region("x"):
        gpu.launch(500)
        raise KeyError
    with ft.timed_region("open"):
        report = text()
    assert ["open", "0", *"-----", "undetermined"] in [line.split() for line in report.splitlines()]
    for remark in ("(pending): x (1)", "Still open: open (1)", "Calls that raised: x (1)"):
        assert remark in report


def test_an_empty_snapshot_is_a_sentence(machine):
    assert text() == text(ft.merge()) == "fhelium_trace: nothing was recorded.\n"


@pytest.mark.parametrize(
    ("ns", "shown"),
    [(0, "0 ns"), (999.6, "1.00 µs"), (9996, "10.0 µs"), (1.234e8, "123 ms"), (7.2e12, "7,200 s")],
)
def test_units_scale(ns, shown):
    assert duration(ns) == shown


def test_the_command_opens_the_newest_run_and_says_so(python, capsys):
    python("ft.record('older', host_ms=1)")
    python("ft.record('newer', host_ms=1)")
    assert main(["report"]) == 0
    report = capsys.readouterr().out
    assert "newer" in report and "older" not in report and "2 runs" in report


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ([], "no run has been saved"),
        (["missing"], "No such file"),
        (["."], "no saved run"),
        (["x"], "not a"),
    ],
)
def test_the_command_gives_one_line_for_bad_input(tmp_path, monkeypatch, capsys, paths, cause):
    monkeypatch.chdir(tmp_path)
    Path("x").write_text("hello")
    assert main(["report", *paths]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and cause in printed.err and printed.err.count("\n") == 1


def test_python_dash_m():
    command = [sys.executable, "-m", "fhelium_trace", "report", REAL_RUN]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "backlog" in result.stdout and result.stderr == ""
