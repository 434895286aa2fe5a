"""Each export is read back by the tool that it is for."""

import asyncio
import csv
import html.parser
import io
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

import pytest
import scenarios
from hdrh.histogram import HdrHistogram
from markdown_it import MarkdownIt
from paths import DATA, SUPPORT
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import fhelium_trace as ft
from fhelium_trace.analysis.words import printable
from fhelium_trace.cli import main
from fhelium_trace.reports.formats import FORMATS

READERS = SUPPORT / "readers"
REAL_RUN = str(DATA / "gemm_offload_auto.ftrace")
JAR = "/usr/share/java/hdrhistogram.jar"
SHOWN_NAMES = [printable(name) for name in scenarios.AWKWARD_NAMES]
native_only = pytest.mark.parametrize("recorder", ["native"])


@native_only
@pytest.mark.parametrize("source", ["recorded", "real"])
def test_the_java_reference_reads_our_counts_and_percentiles(gpu, needs, tmp_path, source):
    needs(shutil.which("javac"), "default-jdk-headless")
    needs(os.path.exists(JAR), "libhdrhistogram-java")
    scenarios.training(gpu, 3001)
    for ms in [0, 1e-6, 1e11, *[5] * 70_000]:
        ft.record("extremes", host_ms=ms)
    snapshot = scenarios.awkward() if source == "recorded" else ft.load(REAL_RUN)
    command = ["java", "-cp", JAR, READERS / "ReadLog.java", snapshot.export(tmp_path / "a.hlog")]
    found = {}
    for line in subprocess.check_output(command, text=True).splitlines():
        tag, *figures = line.split(" ")
        clock, _, name = tag.partition(":")
        path, bracket, key = name.removesuffix("]" * ("[" in name)).partition("[")
        steps = tuple(unquote(step, errors="surrogatepass") for step in path.split("/"))
        found[clock, steps, unquote(key) if bracket else None] = list(map(int, figures))
    if source == "recorded":
        assert found["host", ("step",), None][0] >= 12 <= found["device", ("step",), None][0]
    for region in snapshot.regions:
        for clock in ("host", "device"):
            if ours := getattr(region, clock):
                _, count, least, *others = found.pop((clock, region.path, region.key))
                wanted = [ours.p50_ms, ours.p90_ms, ours.p99_ms, ours.p999_ms, ours.max_ms]
                assert count == ours.count and least / 1e6 == pytest.approx(ours.min_ms, rel=1e-3)
                assert [ns / 1e6 for ns in others] == pytest.approx(wanted, rel=1e-3)
    assert found == {}


def intervals(snapshot):
    lines = [line.split(",") for line in snapshot.render("hlog").splitlines()[4:]]
    return [(float(at), float(span), HdrHistogram.decode(code)) for _, at, span, _, code in lines]


def test_an_interval_holds_the_calls_of_its_time_with_no_invented_trend(machine):
    for call in range(8000):
        machine.jump(1)
        ft.record("x", host_ms=(1.05 + call * 37 % 100 / 1000) * (10 if call >= 6000 else 1))
    found = intervals(ft.snapshot())
    assert [at for at, _, _ in found] == sorted(at for at, _, _ in found) and len(found) >= 12
    for at, span, histogram in found[1:-1]:
        assert histogram.get_total_count() == pytest.approx(span * 1000, abs=3)
        if not at <= 6.01 <= at + span + 0.02:
            mean_ms = histogram.get_mean_value() / 1e6
            assert mean_ms == pytest.approx(11 if at > 6 else 1.1, rel=0.015)


def test_windows_that_a_kill_left_short_give_one_exact_interval(machine):
    for _ in range(100):
        machine.jump(10)
        ft.record("x", host_ms=1)
    snapshot = ft.snapshot()
    next(iter(snapshot._run.regions.values())).timelines[0].counts[3] -= 1
    assert [histogram.get_total_count() for _, _, histogram in intervals(snapshot)] == [100]


def slices_by_track(snapshot):
    events = json.loads(snapshot.render("perfetto"))["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X" and event["cat"] != "step":
            tracks[names[event["tid"]]].append(event)
    return tracks, events


def test_a_trace_has_both_clocks_joined_and_an_old_outlier(gpu):
    tracks, events = slices_by_track(scenarios.training(gpu, 1500))
    assert set(tracks) <= {"GPU 0, default stream", *(t for t in tracks if "host thread" in t)}
    device = tracks.pop("GPU 0, default stream")
    (host,) = tracks.values()
    assert 2048 <= len(host) <= 2048 + 4 * 24
    outlier = max((each for each in host if each["name"] == "load"), key=lambda each: each["dur"])
    assert (outlier["dur"], outlier["cat"]) == (40_000, "slowest")
    assert outlier["ts"] == pytest.approx(99 * 4030, rel=0.02)

    starts, ends = ({e["id"]: e for e in events if e["ph"] == phase} for phase in "sf")
    assert starts.keys() == ends.keys() and len(starts) == len(device)
    launch, wait = ([e for e in host if e["name"] == name][-1] for name in ("gemm [4096]", "item"))
    (arrow,) = (each for each in starts.values() if each["ts"] == launch["ts"])
    (kernel,) = (each for each in device if each["ts"] == ends[arrow["id"]]["ts"])
    assert kernel["name"] == "gemm [4096]" and launch["dur"] < 20 and kernel["dur"] > 2000
    assert kernel["ts"] + kernel["dur"] == pytest.approx(wait["ts"] + wait["dur"], abs=20)


def test_tasks_that_overlap_get_tracks_of_their_own(machine):
    async def task(name):
        async with ft.timed_region(name):
            machine.cpu(1)
            await asyncio.sleep(0)
            machine.cpu(1)

    async def both():
        await asyncio.gather(task("a"), task("b"))

    asyncio.run(both())
    tracks, _ = slices_by_track(ft.snapshot())
    assert [[each["name"] for each in track] for track in tracks.values()] == [["a"], ["b"]]


def samples(text):
    found = [each for family in text_string_to_metric_families(text) for each in family.samples]
    by_name = {
        (each.name.removeprefix("fhelium_trace_"), *sorted(each.labels.items())): each.value
        for each in found
    }
    assert len(by_name) == len(found), "two series have the same labels"
    return by_name


def test_prometheus_buckets_are_cumulative_and_follow_the_process(machine):
    (registry := CollectorRegistry()).register(ft.PrometheusCollector())
    for ms in (0.5, 1, 1.01, 2e6):
        ft.record("x", host_ms=ms, device_ms=2)
    found = samples(generate_latest(registry).decode())
    region = ("region", "x")
    bounds = {"0.0003": 0, "0.001": 2, "0.003": 3, "300.0": 3, "+Inf": 4}
    assert {le: found["host_seconds_bucket", ("le", le), region] for le in bounds} == bounds
    assert found["host_seconds_sum", region] == pytest.approx(2000.00251)
    assert found["device_seconds_count", region] == found["calls_total", region] == 4
    ft.record("x", host_ms=1)
    found = samples(generate_latest(registry).decode())
    assert found["untimed_calls", ("reason", "no_device"), region] == 1
    with pytest.raises(TypeError, match="Snapshot or a function"):
        ft.PrometheusCollector("runs")


def test_names_stay_text_in_labels(machine):
    snapshot = scenarios.awkward()
    found = [
        dict(name[1:]) for name in samples(snapshot.render("prometheus")) if "calls_total" in name
    ]
    paths = [
        tuple(unquote(s, errors="surrogatepass") for s in e["region"].split("/")) for e in found
    ]
    assert paths == [region.path for region in snapshot.regions]


def test_csv_has_the_figures_and_no_formula(machine):
    rows = list(csv.DictReader(io.StringIO(scenarios.awkward().render("csv"))))
    by_path = {row["path"].removeprefix("'"): row for row in rows}
    assert by_path.keys() == {*SHOWN_NAMES, "a", "a > b"}
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert (by_path["a > b"]["host_p99_ms"], by_path["a > b"]["device_p99_ms"]) == ("1.0", "")


class Parsed(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.rows, self._in_cell = set(), [], False
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.rows += [[]] * (tag == "tr")
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self._in_cell:
            self.rows[-1][-1] += data


@pytest.mark.parametrize("shown_in", ["markdown", "jupyter"])
def test_names_stay_text_in_tables(machine, shown_in):
    snapshot = scenarios.awkward()
    reader = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    is_markdown = shown_in == "markdown"
    page = Parsed(
        reader.render(snapshot.render("markdown")) if is_markdown else snapshot._repr_html_()
    )
    assert page.tags <= {"div", "h2", "p", "ul", "li", "table", "thead", "tbody", "tr", "th", "td"}
    assert {len(row) for row in page.rows} == {9} and len(page.rows) == len(snapshot.regions) + 3
    by_name = {row[0].strip(): row for row in page.rows}
    assert all(by_name[name.strip()][4] == "1.00 ms" for name in SHOWN_NAMES)


def test_json_is_to_dict(machine):
    snapshot = scenarios.awkward()
    assert json.loads(snapshot.render("json").encode()) == snapshot.to_dict()


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.txt", "fhelium_trace:"),
        ("new/A.HTML", "<!doctype html>"),
        ("a.md", "## "),
        ("a.json", '{"processes"'),
        ("a.trace.json", '{"displayTimeUnit"'),
        ("a.csv", "path,key"),
        ("a.hlog", "#[Histogram log"),
        ("a.hgrm", "#[Values are milliseconds]"),
        ("a.prom", "# HELP"),
    ],
)
def test_the_suffix_picks_the_format(tmp_path, name, start):
    assert main(["report", REAL_RUN, "-o", str(tmp_path / name)]) == 0
    assert (tmp_path / name).read_text(encoding="utf-8").startswith(start)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "old.csv"], "Pass --force"),
        (["-o", "report.xlsx"], "no suffix that names a format"),
        (["-o", "run.ftrace", "--format", "json", "--force"], "is a saved run"),
        (["-o", "old.csv/a.csv"], "cannot write"),
        (["-o", ".", "--format", "csv"], "cannot write"),
        (["--format", "csv", "--by-rank"], "only in the formats"),
        (["--format", "csv", "--percentiles"], "only for the formats"),
        (["--watch"], "needs an output directory"),
        (["--watch", "-o", "a.txt"], "as text on stdout"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(REAL_RUN, "run.ftrace")
    Path("old.csv").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["report", "run.ftrace", *arguments]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and cause in printed.err and printed.err.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_force_replaces_a_file(tmp_path):
    (path := tmp_path / "old.csv").write_text("old")
    with pytest.raises(FileExistsError, match="force=True"):
        ft.load(REAL_RUN).export(path)
    assert main(["report", REAL_RUN, "-o", str(path), "--force", "--flagged"]) == 0
    assert len(path.read_text().splitlines()) == 1 + 5


@pytest.mark.parametrize("format", FORMATS)
def test_an_empty_snapshot_gives_a_sentence_in_every_format(tmp_path, capsys, format):
    ft.merge().save(path := str(tmp_path / "empty.ftrace"))
    assert main(["report", path, "--format", format]) == 0
    assert "nothing was recorded." in "".join(capsys.readouterr()).lower()


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "prometheus_client.core", None)
    assert main(["report", REAL_RUN, "--format", "prometheus"]) == 2
    assert "pip install prometheus-client" in capsys.readouterr().err


def test_a_profiler_sees_nvtx_ranges_only_when_they_are_asked_for(python, tmp_path):
    tool = tmp_path / "tool.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tool, READERS / "nvtx_tool.c"], check=True)
    source = """
        with ft.timed_region("before"):
            ft.configure(nvtx=True)
        outer = ft.start("outer")
        with ft.timed_region("inner\\0"):
            outer.stop()
            ft.configure(nvtx=False)
        with ft.timed_region("after"):
            pass
    """
    seen = python(source, NVTX_INJECTION64_PATH=tool).stdout.replace(" fhelium_trace", "")
    assert seen.splitlines() == ["start outer", "start inner ", "end outer", "end inner "]


def test_nvtx_without_its_package_is_one_warning(python):
    source = "for _ in range(3): ft.start('x').stop()"
    hide = "import sys; sys.modules['nvtx'] = None\n"
    printed = python(source, before_import=hide, FHELIUM_TRACE_NVTX=" On ").stderr
    assert (
        printed.count("fhelium_trace: the nvtx setting needs") == 1
        and ft.load().region("x").calls == 3
    )


def test_a_given_duration_has_its_own_track_and_no_negative_time(machine):
    with ft.timed_region("outer"):
        ft.record("given", host_ms=5000)
    tracks, _ = slices_by_track(ft.snapshot())
    assert [each["ts"] for each in tracks["given to record()"]] == [0] and len(tracks) == 2


def test_prometheus_text_is_what_the_client_would_write(machine):
    ft.record("long", host_ms=1e11)
    snapshot, registry = scenarios.awkward(), CollectorRegistry()
    registry.register(ft.PrometheusCollector(snapshot))
    assert snapshot.render("prometheus") == generate_latest(registry).decode()
