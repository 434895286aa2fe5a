"""`Snapshot.histogram`, the format hgrm, and the setting `export`."""

import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import command, write
from hdrh.histogram import HdrHistogram
from paths import DATA, SUPPORT

import fhelium_trace as ft
from fhelium_trace.analysis.stats import CLOCKS
from fhelium_trace.reports.formats import FORMATS
from fhelium_trace.runtime import settings

JAR = "/usr/share/java/hdrhistogram.jar"
WORK = "ft.record('work', host_ms=2)\n"
native_only = pytest.mark.parametrize("recorder", ["native"])


@pytest.fixture
def spread(machine):
    """With a multiple of 1,000 calls, hdrh's rounding of a rank is ours too."""
    draw = random.Random(0).lognormvariate
    for _ in range(5000):
        ft.record("wide", host_ms=draw(0, 2), device_ms=draw(-7, 0.3))
    for ms in [0, 1e-6, 1e11, *[5] * 997]:
        ft.record("extremes", host_ms=ms)
    ft.record("once", host_ms=3)
    return ft.snapshot()


def clocks_of(snapshot):
    return [
        (region, clock)
        for region in snapshot.regions
        for clock in ("host", "device")
        if getattr(region, clock)
    ]


def blocks(text):
    """Of each block: its rows as value, percentile and count, and the figures of its footer."""
    return [
        (
            [[*map(float, x.split()[:3])] for x in block.splitlines() if re.match(r" *\d", x)],
            [float(each) for each in re.findall(r"= +([\d.]+)", block)],
        )
        for block in text.split("#[Tag=")[1:]
    ]


def test_a_histogram_has_our_percentiles(spread):
    for region, clock in clocks_of(spread):
        ours, theirs = getattr(region, clock), spread.histogram(*region.path, clock=clock)
        assert type(theirs) is HdrHistogram and theirs.get_total_count() == ours.count
        found = [theirs.get_value_at_percentile(x) for x in (0, 50, 90, 99, 99.9, 100)]
        wanted = [ours.min_ms, ours.p50_ms, ours.p90_ms, ours.p99_ms, ours.p999_ms, ours.max_ms]
        assert [ns / 1e6 for ns in found] == pytest.approx(wanted, rel=1e-3)
        assert theirs.get_mean_value() / 1e6 == pytest.approx(ours.mean_ms, rel=1e-3)


def test_histograms_of_every_clock_and_key_are_copies_that_can_be_added():
    snapshot = ft.load(DATA / "workers.ftrace")
    region = snapshot.region("step", "gemm", key=1)
    for clock in CLOCKS[:4]:
        histogram = snapshot.histogram("step", "gemm", key=1, clock=clock)
        assert histogram.get_max_value() / 1e6 == pytest.approx(getattr(region, clock).max_ms, 1e-3)
    histogram.add(snapshot.histogram("step", "gemm", key=0))
    assert histogram.get_total_count() == 25
    assert snapshot.histogram("step", "gemm", key=1, clock="ready").get_total_count() == 12


@pytest.mark.parametrize(
    ("path", "options", "error", "words"),
    [
        ((), {}, TypeError, "histogram takes the names"),
        (("wid",), {}, KeyError, "Did you mean 'wide'"),
        (("wide",), {"key": 1}, KeyError, "has no key '1'"),
        (("wide",), {"clock": "devise"}, ValueError, "Did you mean 'device'"),
        (("once",), {"clock": "device"}, ValueError, "no device time. Its clocks are 'host'"),
    ],
)
@native_only
def test_a_histogram_that_is_not_there(spread, path, options, error, words):
    with pytest.raises(error, match=words):
        spread.histogram(*path, **options)


@native_only
def test_hdrh_agrees_with_each_line_of_hgrm(spread):
    found = blocks(spread.render("hgrm"))
    for (region, clock), (rows, _) in zip(clocks_of(spread), found, strict=True):
        histogram = spread.histogram(*region.path, clock=clock)
        total = histogram.get_total_count()
        theirs = histogram.get_percentile_to_value_dict([100 * row[2] / total for row in rows])
        for ms, share, count in rows:
            assert ms * 1e6 == pytest.approx(theirs[100 * count / total], rel=1e-3)
            assert count >= share * total - 1e-6
        assert rows[-1][1:] == [1, total]


@native_only
def test_hgrm_is_what_the_java_reference_writes(spread, needs):
    needs(shutil.which("javac"), "default-jdk-headless")
    needs(os.path.exists(JAR), "libhdrhistogram-java")
    codes = [spread.histogram(*x.path, clock=clock).encode() for x, clock in clocks_of(spread)]
    program = ["java", "-cp", JAR, SUPPORT / "readers" / "PrintPercentiles.java"]
    ours = blocks(spread.render("hgrm"))
    theirs = blocks(subprocess.check_output([*program, *codes], text=True))
    assert len(ours) == 4 and max(len(rows) for rows, _ in ours) > 60
    for (rows, footer), (their_rows, their_footer) in zip(ours, theirs, strict=True):
        for (ms, *rest), (ns, *their_rest) in zip(rows, their_rows, strict=True):
            assert ms * 1e6 == pytest.approx(ns, rel=1e-3) and rest == pytest.approx(their_rest)
        assert [ms * 1e6 for ms in footer[:3]] == pytest.approx(their_footer[:3], 1e-3, 1)
        assert (footer[3], footer[5]) == (their_footer[3], their_footer[5])


@native_only
def test_hgrm_has_the_regions_that_the_filter_selects(spread):
    text = spread.render("hgrm", filter="wi*")
    assert re.findall(r"Tag=(.*)\]", text) == ["host:wide", "device:wide"]
    by_share = {share: ms for ms, share, _ in blocks(text)[0][0]}
    host = spread.region("wide").host
    assert [by_share[x] for x in (0.5, 0.9, 1)] == [host.p50_ms, host.p90_ms, host.max_ms]


@native_only
def test_nothing_but_histogram_needs_the_package(python):
    source = f"""
        {WORK}
        ft.report(percentiles=True)
        try:
            ft.snapshot().histogram("work")
        except ImportError as error:
            print(error)
    """
    block = "import sys; sys.modules['hdrh'] = None\n"
    result = python(source, before_import=block, FHELIUM_TRACE_EXPORT=",".join(FORMATS))
    assert "pip install hdrhistogram" in result.stdout and "Warning" not in result.stderr
    assert len(exported(result.stderr)) == len(FORMATS)


def exported(report):
    return [Path(each) for each in re.findall(r"^- Exported: (\S+)", report, re.MULTILINE)]


def suffixes(folder):
    """Those of each run's files."""
    runs = sorted(Path(folder).glob("*.ftrace"))
    return [sorted(each.suffix for each in run.parent.glob(f"{run.stem}.*")) for run in runs]


@pytest.mark.parametrize(
    ("source", "variable"), [("", " HLOG, hgrm,hlog"), ("ft.configure(export='hlog,hgrm')", "csv")]
)
def test_exports_lie_beside_the_run(python, tmp_path, source, variable):
    result = python(WORK + source, FHELIUM_TRACE_EXPORT=variable, FHELIUM_TRACE_OUTPUT="out")
    assert suffixes(tmp_path / "out") == [[".ftrace", ".hgrm", ".hlog"]]
    files, saved = exported(result.stderr), ft.load(tmp_path / "out")
    assert [each.read_text() for each in files] == [saved.render("hlog"), saved.render("hgrm")]


@pytest.mark.usefixtures("in_tmp_path")
def test_exports_under_run_follow_the_variable_and_the_program(monkeypatch):
    monkeypatch.setenv("FHELIUM_TRACE_EXPORT", "html")
    write(f"import fhelium_trace as ft\n{WORK}ft.configure(export=['hgrm'])")
    assert len(exported(command("run", "-o", "out", "program.py").stderr)) == 2
    assert suffixes("out") == [[".ftrace", ".hgrm", ".html"]]
    write(f"import fhelium_trace as ft\nft.configure(output='own')\n{WORK}")
    command("run", "program.py")
    assert suffixes("own") == [[".ftrace", ".html"]]


@pytest.mark.usefixtures("in_tmp_path")
def test_each_rank_exports_its_own_run_and_run_says_where(monkeypatch):
    monkeypatch.setenv("FHELIUM_TRACE_EXPORT", "hgrm")
    write(f"import fhelium_trace as ft\n{WORK}")
    launch = 'for r in 0 1; do RANK=$r WORLD_SIZE=2 "$0" program.py; done'
    report = command("run", "-o", "out", "--", "sh", "-c", launch, sys.executable).stderr
    assert suffixes("out") == [[".ftrace", ".hgrm"]] * 2
    assert exported(report)[0].exists() and "and 1 more, one for each rank" in report


@native_only
def test_a_failed_export_costs_nothing_else(python, tmp_path):
    block = "import sys; sys.modules['prometheus_client.core'] = None\n"
    source = f"{WORK}ft.configure(export='prometheus,csv', output='out')\nsys.exit(3)"
    report = python(source, before_import=block, status=3).stderr
    assert report.count("fhelium_trace: could not export") == 1 and "prometheus-client" in report
    assert suffixes(tmp_path / "out") == [[".csv", ".ftrace"]] and "\nwork " in report


@native_only
@pytest.mark.parametrize(
    ("output", "cause"), [("0", "there is no output directory"), ("/dev/null/x", "was not saved")]
)
def test_with_no_saved_run_it_says_so(python, output, cause):
    report = python(WORK, FHELIUM_TRACE_EXPORT="hlog", FHELIUM_TRACE_OUTPUT=output).stderr
    assert report.count("fhelium_trace: nothing was exported as hlog") == 1
    assert cause in report and "\nwork " in report


@native_only
def test_wrong_formats(machine, monkeypatch):
    with pytest.raises(ValueError, match="Did you mean 'hgrm'"):
        ft.configure(export="hlog,hgram")
    with pytest.raises(TypeError, match="such as 'hlog,hgrm'"):
        ft.configure(export=True)
    monkeypatch.setenv("FHELIUM_TRACE_EXPORT", "hlog,pdf")
    with pytest.warns(RuntimeWarning, match="FHELIUM_TRACE_EXPORT is ignored.*'pdf'") as warnings:
        assert settings.from_environment() == settings.from_environment() == settings.Settings()
    monkeypatch.setenv("FHELIUM_TRACE_EXPORT", "none")
    assert len(warnings) == 1 and settings.from_environment().export == ()
