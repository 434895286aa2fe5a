"""Source lines of waits, copies and allocations, in modes `auto` and `exact`."""

import inspect
import os
import pickle
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fhelium_trace as ft
from fhelium_trace.recording import _native
from fhelium_trace.runtime.sources import Source, stamp_of, text_of_line
from fhelium_trace.runtime.thresholds import MOST_LINES

approx = pytest.approx
pytestmark = pytest.mark.parametrize("recorder", ["native"])


def finished(gpu):
    gpu.cpu(200)
    return ft.snapshot(wait=True)


def next_line():
    return inspect.currentframe().f_back.f_lineno + 1


def run_as(file, source, **names):
    exec(compile(source, file, "exec"), names)
    return names


def test_each_wait_copy_and_allocation_gets_its_line(arrays):
    data = np.arange(250_000.0)
    for _ in range(5):
        with ft.timed_region("x"):
            first = next_line()
            arrays.spend("cudaMalloc", 0.5)
            arrays.upload(data)
            arrays.launch(3)
            arrays.item()
            arrays.launch(4)
            arrays.synchronize()
            arrays.launch(7)
            arrays.download(data)
    snapshot = finished(arrays)
    lines = snapshot.region("x").lines
    assert [(x.line - first, x.kind, x.count, x.copied_bytes) for x in lines] == [
        (7, "to_host", 5, 10**7),
        (5, "wait", 5, 0),
        (3, "to_host", 5, 40),
        (1, "to_device", 5, 10**7),
        (0, "allocate", 5, 0),
    ]
    assert [x.host_ms for x in lines] == approx([45, 20, 15, 10, 2.5], 0.03)
    assert [x.wait_ms for x in lines] == approx([35, 20, 15, 0, 0], abs=0.3)
    assert {(x.file, x.function) for x in lines} == {(__file__, inspect.stack()[0].function)}
    assert {x.estimated for x in lines if x.kind == "wait"} == {snapshot.activity.estimated}
    assert snapshot.lines == lines


def test_a_line_is_its_innermost_regions_and_the_runs(arrays):
    outside = next_line()
    arrays.spend("cudaMalloc", 3)
    with ft.timed_region("outer"):
        arrays.launch(2)
        with ft.timed_region("inner"):
            inner = next_line()
            arrays.synchronize()
    snapshot = finished(arrays)
    assert snapshot.region("outer").lines == ()
    assert [x.line for x in snapshot.region("outer", "inner").lines] == [inner]
    assert [x.line for x in snapshot.lines] == [outside, inner]


def test_a_loop_of_questions_is_a_wait_on_its_line(arrays):
    with ft.timed_region("x"):
        arrays.launch(5)
        line = next_line()
        arrays.poll()
    (found,) = finished(arrays).lines
    assert (found.line, found.kind, found.wait_ms) == (line, "wait", approx(5, 0.05))


def in_new_thread(gpu, source, file):
    """So that none of the test's own frames are around it."""
    work = run_as(file, f"def work():\n gpu.use(0)\n gpu.launch(1)\n {source}", gpu=gpu)["work"]
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def test_installed_code_is_blamed_only_if_the_user_has_none(arrays):
    file = "/env/lib/site-packages/trainer/loop.py"
    fit = run_as(file, "def fit():\n gpu.synchronize()", gpu=arrays)["fit"]
    ft.record("opens the store", host_ms=1)
    line = next_line()
    fit()
    in_new_thread(arrays, "gpu.synchronize()", file)
    in_new_thread(arrays, "gpu.synchronize()", "/env/lib/site-packages/torch/optim.py")
    assert {(x.file, x.line) for x in finished(arrays).lines} == {
        (__file__, line),
        (file, 4),
        ("(no source line)", 0),
    }


@pytest.mark.parametrize("name", ["größe", "数据", "🚀", 'a "b"\\c', "\udcff", "\x1b[2J"])
def test_a_file_of_any_name_keeps_it(arrays, name, tmp_path):
    with ft.timed_region("x"):
        arrays.launch(1)
        run_as(f"/{name}/x.py", "def größe():\n gpu.synchronize()\ngröße()", gpu=arrays)
    finished(arrays).save(tmp_path / "run.ftrace")
    snapshot = ft.load(tmp_path / "run.ftrace")
    assert [(x.file, x.line, x.function) for x in snapshot.lines] == [(f"/{name}/x.py", 2, "größe")]
    for format in ("text", "markdown", "html", "json"):
        assert b"\x1b" not in snapshot.render(format).encode()


def test_lines_beyond_the_cap_are_one_row_and_a_late_heavy_one_is_kept(arrays):
    light = "gpu.spend('cudaMalloc', 0.1)\n" * (3 * MOST_LINES)
    for _ in range(2):
        with ft.timed_region("x"):
            run_as("/many.py", light + "gpu.spend('cudaMalloc', 50)", gpu=arrays)
    snapshot = finished(arrays)
    for heaviest, *_, rest in (lines := snapshot.lines, snapshot.region("x").lines):
        assert (heaviest.line, heaviest.count) == (3 * MOST_LINES + 1, 2)
        assert (rest.file, rest.line, rest.kind) == ("(other lines)", 0, "other")
    assert len(lines) == len(snapshot.region("x").lines) == MOST_LINES + 1
    assert sum(x.count for x in lines) == 2 * (3 * MOST_LINES + 1)
    with ft.timed_region("x"):
        run_as("/more.py", light, gpu=arrays)
    assert sum(x.count for x in finished(arrays).since(snapshot).lines) == 3 * MOST_LINES


def backlog(gpu, calls=5):
    for _ in range(calls):
        gpu.launch(5)
        with ft.timed_region("read"):
            gpu.item()  # <b>*the* line</b>


def test_lines_survive_saving_merging_pickling_and_subtracting(arrays, tmp_path):
    backlog(arrays)
    before = finished(arrays)
    backlog(arrays, 3)
    snapshot = finished(arrays)
    snapshot.save(tmp_path / "run.ftrace")
    for copy in (ft.load(tmp_path / "run.ftrace"), ft.load(), pickle.loads(pickle.dumps(snapshot))):
        assert (copy.lines, copy.findings) == (snapshot.lines, snapshot.findings)
    runs = snapshot, ft.merge(snapshot, before), snapshot.since(before)
    assert [(x.lines[0].count, x.region("read").lines[0].count) for x in runs] == [
        (8, 8),
        (13, 13),
        (3, 3),
    ]
    data = snapshot.to_dict()
    assert data["lines"] == data["regions"][0]["lines"] == data["findings"][0]["lines"]


def test_a_finding_shows_its_line_and_the_text_as_text(arrays, monkeypatch):
    backlog(arrays)
    snapshot = finished(arrays)
    (line,) = snapshot.findings[0].lines
    monkeypatch.chdir(os.path.dirname(__file__))
    assert f"\n   test_lines.py:{line.line}  gpu.item()  # <b>*the* line</b>\n" in snapshot.render()
    assert r"\# \<b\>\*the\* line\</b\>" in snapshot.render("markdown")
    assert "# &lt;b&gt;*the* line&lt;/b&gt;" in snapshot._repr_html_()


@pytest.mark.parametrize("edited", ["never", "before the first call", "after the run"])
def test_the_text_of_a_changed_file_is_not_shown(arrays, tmp_path, edited):
    file = tmp_path / "solver.py"
    file.write_bytes(b"\xef\xbb\xbfdef read(gpu):\r\n\tgpu.item()  # as it ran\r\n")
    os.utime(file, (1e9, 1e9))
    read = ft.timed(runpy.run_path(str(file))["read"])
    if edited == "before the first call":
        file.write_text("def read(gpu):\n\tgpu.item()  # as edited\n")
    for _ in range(5):
        arrays.launch(5)
        read(arrays)
    snapshot = finished(arrays)
    if edited == "after the run":
        file.write_text("def read(gpu):\n\tgpu.item()  # as edited\n")
    text = snapshot.render()
    assert f"{file}:2" in text and "as edited" not in text
    assert ("as it ran" in text) == (edited == "never")


def test_a_helpers_lines_go_to_the_call_that_waited_for_it(arrays):
    def offload():
        arrays.launch(5)
        arrays.synchronize()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(arrays.use, 0).result()
        for _ in range(3):
            with ft.timed_region("waits"), arrays.asleep():
                pool.submit(offload).result()
            with ft.timed_region("works"):
                pool.submit(offload).result()
    snapshot = finished(arrays)
    assert [(x.function, x.count) for x in snapshot.region("waits").lines] == [("offload", 3)]
    assert (snapshot.region("works").lines, snapshot.lines[0].count) == ((), 6)


def test_a_library_that_waits_outside_cuda_lends_its_line_to_its_own_threads_download(arrays):
    source = """
def copy():
    gpu.use(0)
    gpu.upload(data)
    gpu.download(data)

def value():
    thread = threading.Thread(target=copy)
    thread.start()
    thread.join()
"""
    library = run_as(
        "/env/site-packages/jax/array.py", source, gpu=arrays, data=np.ones(8), threading=threading
    )
    value = _native.Pausing(library["value"], lambda: True)
    with ft.timed_region("x"):
        arrays.launch(5)
        line = next_line()
        value()
    found = {x.kind: x for x in finished(arrays).lines}
    assert {kind: x.line for kind, x in found.items()} == {
        "wait": line,
        "to_host": line,
        "to_device": 0,
    }
    assert found["wait"].wait_ms == approx(5, 0.02)


def test_a_region_knows_where_it_was_defined(machine):
    defined = next_line()

    @ft.timed
    def function():
        pass

    function()
    entered = next_line()
    with ft.timed_region("block"):
        list(ft.timed_iter([1], "items"))
    snapshot = ft.snapshot()
    assert {
        region.path[-1].rpartition(".")[2]: region.defined_at for region in snapshot.regions
    } == {
        "function": f"{__file__}:{defined + 1}",
        "block": f"{__file__}:{entered}",
        "items": f"{__file__}:{entered + 1}",
    }


@pytest.mark.parametrize("starter", ["<string>", "/home/user/.local/bin/app", "/usr/local/bin/app"])
def test_what_starts_an_installed_program_is_not_blamed(arrays, starter):
    file = "/env/lib/site-packages/trainer/loop.py"
    arrays.fit = run_as(file, "def fit():\n gpu.synchronize()", gpu=arrays)["fit"]
    ft.record("opens the store", host_ms=1)
    in_new_thread(arrays, "gpu.fit()", starter)
    assert [(x.file, x.line) for x in finished(arrays).lines] == [(file, 2)]


@pytest.mark.parametrize(("started_s", "text"), [(1005, "x = 1"), (1001.5, None)])
def test_a_rounded_time_that_could_hide_an_edit_gives_no_text(recorder, tmp_path, started_s, text):
    (file := tmp_path / "swept.py").write_text("x = 1\n")
    os.utime(file, (1001.25, 1001.25))
    source = Source(str(file), 1, stamp=stamp_of(str(file)))
    os.utime(file, (1001, 1001))  # as scp leaves it, also after an edit at 1001.75
    assert text_of_line(source, int(started_s * 1e9)) == text
