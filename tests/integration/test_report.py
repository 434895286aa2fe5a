"""The printed report, and the command that prints a saved one."""

import contextlib
import fcntl
import io
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest
import scenarios
from paths import DATA
from rich.cells import cell_len

import fhelium_trace as ft
from fhelium_trace.analysis.units import duration
from fhelium_trace.cli import main

REAL_RUN = DATA / "gemm_offload_auto.ftrace"


def text(snapshot=None):
    ft.report(snapshot, file=(file := io.StringIO()))
    return file.getvalue()


def test_a_real_run_from_before_the_profile_keeps_its_findings_and_gets_no_new_lines():
    snapshot = ft.load(REAL_RUN)
    found = {(each.path[-1], each.kind): each for each in snapshot.findings}
    assert {("assemble", "gpu-idle"), ("step", "round-trip"), ("invert", "async")} <= found.keys()
    assert found["assemble", "gpu-idle"].lines == () and snapshot.time_split is None
    assert {x.line for each in found.values() for x in each.lines} <= {
        x.line for x in snapshot.lines
    }


def test_names_stay_text_and_the_table_fits_100_columns(gpu):
    names = ["[bold]x[/bold]", "a\x1b[2Jb\nc\udc80", "矩阵" * 60 + "end", ":smile:"]
    for name in names:
        with ft.timed_region(name, key="k" * 9):
            gpu.launch(1)
    gpu.synchronize()
    report = text()
    assert max(map(cell_len, report.splitlines())) <= 100 and "\x1b" not in report
    for shown in ("[bold]x[/bold]", r"a\x1b[2Jb\nc\udc80", "end [kkkkkkkkk]\n", ":smile:"):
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
    assert ["open", "0", *"------", "undetermined"] in [
        line.split() for line in report.splitlines()
    ]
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


def table_names(report):
    lines = report.partition("\nregion ")[2].partition("\n\n")[0].splitlines()[1:]
    return [re.split(r"(?<=\S)  ", line)[0] for line in lines]


FLAGGED = ["step", "assemble", "corner", "gram", "invert"]  # two have a finding, and no flag


@pytest.mark.parametrize(
    ("flags", "names", "order", "findings"),
    [
        (["--flagged"], FLAGGED, lambda region: 0, 5),
        (["--filter", "INV"], ["invert"], lambda region: 0, 1),
        (["--filter", "step/*e?t"], ["invert"], lambda region: 0, 1),
        (["--flagged", "--sort", "device"], FLAGGED, lambda region: -region.device.p50_ms, 5),
        (["--flagged", "--sort", "host"], FLAGGED, lambda region: -region.host.p50_ms, 5),
        (["--flagged", "--sort", "busy"], FLAGGED, lambda region: -(region.busy_share or -1), 5),
        (["--flagged", "--sort", "name"], FLAGGED, lambda region: region.path, 5),
    ],
)
def test_choosing_and_ordering_regions(capsys, flags, names, order, findings):
    assert main(["report", str(REAL_RUN), *flags]) == 0
    report = capsys.readouterr().out
    chosen = sorted((r for r in ft.load(REAL_RUN).regions if r.path[-1] in names), key=order)
    is_tree = flags == ["--flagged"]  # no parent is left out, and nothing is moved
    assert table_names(report) == [
        "  " * (len(x.path) - 1) + x.path[-1] if is_tree else " > ".join(x.path) for x in chosen
    ]
    assert len(chosen) == len(names)
    assert len(re.findall(r"^\d\. (\S+ in )?step", report, re.MULTILINE)) == findings


def test_a_view_that_leaves_nothing_or_is_wrong_says_so():
    snapshot = ft.load(REAL_RUN)
    assert snapshot.render(filter="[").startswith("fhelium_trace: no region matches '['.\n")
    assert "This run has no ranks." in snapshot.render(by_rank=True)
    with pytest.raises(ValueError, match="Did you mean 'device'"):
        snapshot.render(sort="devices")
    with pytest.raises(TypeError, match="Did you mean 'flagged'"):
        ft.report(snapshot, flaged=True)


def test_by_rank(gpu):
    report = scenarios.on_three_ranks(gpu).render(by_rank=True, filter="load")
    rows = [line.split() for line in report.splitlines() if line.startswith("  rank ")]
    assert [(row[1], row[2], *row[7:]) for row in rows] == [
        ("0", "50", "1.00x"),
        ("1", "50", "3.00x", "straggler"),
        ("2", "50", "1.00x"),
    ]


def on_a_terminal(columns, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    command = [sys.executable, "-m", "fhelium_trace", "report", REAL_RUN.name]
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    with subprocess.Popen(command, stdout=theirs, env=environment, cwd=REAL_RUN.parent):
        os.close(theirs)
        printed = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while chunk := screen.read(4096):
                printed += chunk
    return printed.decode().replace("\r", "")


def test_80_columns_with_and_without_colour_and_in_ascii():
    coloured, plain = on_a_terminal(80), on_a_terminal(80, NO_COLOR="1")
    assert "\x1b[33m" in coloured and re.sub("\x1b.*?m", "", coloured) == plain
    assert max(map(len, plain.splitlines())) <= 80 and "\n  assemble " in plain
    bare = on_a_terminal(80, NO_COLOR="1", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert bare == plain.replace("µ", "u") != plain


def test_watch_waits_for_a_program_follows_it_and_ends_with_it(tmp_path):
    source = "import fhelium_trace as ft, sys\nfor _ in sys.stdin: ft.record('x', host_ms=1)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    variables = {**os.environ, "FHELIUM_TRACE_OUTPUT": str(tmp_path / "out")}
    command = [sys.executable, "-m", "fhelium_trace", "report", "--watch", tmp_path / "out"]
    with (
        subprocess.Popen(command, text=True, **pipes) as watcher,
        subprocess.Popen([sys.executable, "-c", source], env=variables, **pipes) as program,
    ):
        try:
            assert watcher.stdout.readline().startswith("Waiting for a run")
            for calls in ("1", "2"):
                os.write(program.stdin.fileno(), b"\n")
                assert any(line.split()[:2] == ["x", calls] for line in watcher.stdout)
            program.communicate(b"\n")
            last = watcher.stdout.read().rpartition("fhelium_trace: ")[2]
            assert watcher.wait() == 0 and "Still running" not in last
            assert ["x", "3"] in [line.split()[:2] for line in last.splitlines()]
        finally:
            watcher.kill()


def cells(report):
    """The region table's rows by their names, with the heading's as `region`."""
    lines = ("region " + report.partition("\nregion ")[2]).partition("\n\n")[0].splitlines()
    return {name: rest for name, *rest in (re.split(r"(?<=\S)  +", line) for line in lines)}


def test_keys_and_children_hang_under_one_row_and_their_shares_add_up(machine):
    for key, own_ms in ((1, 10), (2, 30)):
        with ft.timed_region("solve", key=key):
            machine.cpu(own_ms)
            with ft.timed_region("gemm"):
                machine.cpu(25)
    machine.cpu(10)
    rows = {name: row[:3] for name, row in cells(text()).items()}
    assert list(rows.items())[1:] == [
        ("solve", ["2", "90%", "40%"]),
        ("  [2]", ["1", "(55%)", "(30%)"]),
        ("  [1]", ["1", "(35%)", "(10%)"]),
        ("  gemm", ["2", "50%", "50%"]),
        ("(outside all regions)", ["10%", "10%"]),
    ]
    assert table_names(ft.snapshot().render(filter="[1]")) == ["solve [1]"]


def test_names_sort_by_their_numbers(machine):
    for name in ("op_10", "Op_9", "op_2", "op", "op_002x", "10", "9"):
        ft.record(name, host_ms=1)
    names = table_names(ft.snapshot().render(sort="name"))
    assert names[:-1] == ["9", "10", "op", "op_2", "op_002x", "Op_9", "op_10"]


@pytest.mark.parametrize(
    ("counts", "heading", "tails"),
    [
        ([200], "host p99", ["198 ms"]),
        ([99], "host max", ["99.0 ms"]),
        ([200, 99], "host p99/max*", ["198 ms", "99.0 ms*"]),
    ],
)
def test_the_tail_says_what_it_is_and_no_gpu_has_no_columns(machine, counts, heading, tails):
    for name, count in zip("ab", counts, strict=False):
        for ms in range(1, count + 1):
            ft.record(name, host_ms=ms)
    rows = cells(text())
    assert rows["region"] == ["calls", "share", "self", "host p50", heading, "verdict"]
    assert [rows[name][4] for name in "ab"[: len(counts)]] == tails


def test_two_stragglers_and_a_collective(machine):
    def rank(load_ms, own_ms):
        ft.reset()
        for _ in range(20):
            with ft.timed_region("step"):
                machine.cpu(own_ms)
                with ft.timed_region("load"):
                    machine.cpu(load_ms)
            ft.record("all_reduce", host_ms=12 - load_ms - own_ms)
            for letter in "abcdefghijklmnopqrstuvwxyzAB":
                ft.record(letter, host_ms=1)
        return ft.snapshot()

    times = [(2, 1), (6, 1), (2, 1), (9, 1), (2, 1), (2, 5), (2, 1), (2, 1)]
    snapshot = scenarios.as_ranks([rank(*each) for each in times])
    reasons = {each.path[-1]: each.reason for each in snapshot.findings}
    assert reasons.keys() == {"load", "step"} and "7.00 ms on rank 5" in reasons["step"]
    assert reasons["load"] == (
        "The mean call takes 9.00 ms on rank 3, 6.00 ms on rank 1, against 2.00 ms on the median"
        " of 8 ranks."
    )
    spreads = snapshot.render().partition("across ranks")[2].partition("\n\n")[0].splitlines()
    slowest = {line.split("  ")[0]: line.split("  ")[-1] for line in spreads}
    assert slowest["step > load"] == "ranks 3, 1" and slowest["all_reduce"] == "rank 3 waits least"
    assert spreads[-1] == "(10 of 31 shown)"
    whole = snapshot.render(full=True).partition("across ranks")[2].partition("\n\n")[0]
    assert len(whole.splitlines()) == 1 + 31


SHAPES = [f"{m}x4096x2048" for m in range(8192, 8192 - 130, -1)]


@pytest.mark.parametrize("columns", [80, 100])
@pytest.mark.parametrize("device_ms", [None, 8])
def test_shapes_stay_whole_and_each_has_its_rate(machine, monkeypatch, columns, device_ms):
    monkeypatch.setenv("COLUMNS", str(columns))
    with ft.timed_region("main"), ft.timed_region("solve"):
        for number, shape in enumerate(SHAPES):
            with ft.timed_region("cublasSgemm", key=shape, flops=(number + 1) * 1e9):
                machine.cpu(10 - number / 1000 if number else 20)
        with ft.timed_region("cublasGemmStridedBatchedEx", key=SHAPES[0]):
            pass
    if device_ms:
        ft.record("elsewhere", host_ms=1, device_ms=device_ms)
    report = text()
    assert max(map(len, report.splitlines())) <= columns and ".." not in report.partition("\n")[2]
    assert all(f" [{shape}]" in report for shape in SHAPES) and "delivered:" not in report
    assert f"cublasGemmStridedBatchedEx [{SHAPES[0]}]" in report
    assert re.search(rf"\[{SHAPES[1]}\] .* 0\.2$", report, re.MULTILINE)
    if not device_ms:  # 8,515 GFLOP in 1,302 ms
        assert re.search(r"cublasSgemm +130 .* 6\.54$", report, re.MULTILINE)


def test_percentiles_show_the_ladder_and_both_clocks_in_ascii(machine, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for call in range(1, 10_001):
        ft.record("x", host_ms=call / 1000 if call < 10_000 else 900, device_ms=0.002)
    ft.record("once", host_ms=0)
    machine.jump(60_000)
    ft.report(file=(file := io.TextIOWrapper(io.BytesIO(), "ascii")), percentiles=True)
    file.seek(0)
    report = file.read()
    assert max(map(len, report.splitlines())) <= 80 and "\\" not in report
    sections = ("x" + report.rpartition("\n\nx")[2]).split("\n\n")[:2]
    ladder, bars = ([re.split("  +", x.strip()) for x in each.splitlines()] for each in sections)
    assert {row[0]: row[1] for row in ladder[1:]} == {
        "calls": "10,000",
        "min": "1.00 us",
        "p50": "5.00 ms",
        "p75": "7.50 ms",
        "p90": "9.00 ms",
        "p99": "9.90 ms",
        "p99.9": "9.99 ms",
        "p99.99": "10.0 ms",
        "max": "900 ms",
    }
    counts = [[int(x.replace(",", "")) for x in row[1:] if "#" not in x] for row in bars[1:]]
    assert list(map(sum, zip(*counts, strict=True))) == [10_000, 10_000]
    assert bars[1][-2:] == ["10,000", "#" * 16] and bars[-1][1:] == ["1", "#", "0"]
