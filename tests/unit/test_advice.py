"""`advise`, with a library that computes on NumPy and takes made-up times on a virtual clock."""

import json
import re
import sys

import numpy as np
import pytest
import scipy.linalg
from commands import command

import fhelium_trace as ft
from fhelium_trace.offload import replay, routines
from fhelium_trace.offload.advice import WayTimes, predict
from fhelium_trace.offload.report import render
from fhelium_trace.offload.shapes import ShapeCalls, calls_at_once
from fhelium_trace.runtime import clocks, driver

PAGEABLE_NS, PINNED_NS = 1000, 100  # for each byte


class Library(routines.Library):
    name, version, gpu, out_of_memory = "numpy", "1", "a test", MemoryError
    linalg = np.linalg

    def __init__(self):
        self.now_ns, self.free = 0, 10**9

    def _copy(self, array, ns):
        self.now_ns += ns * array.nbytes
        return np.array(array)

    def free_bytes(self):
        return self.free

    def upload(self, host):
        return self._copy(host, PAGEABLE_NS)

    download = upload

    def pinned_like(self, host):
        return host.copy()

    def upload_pinned(self, pinned):
        return self._copy(pinned, PINNED_NS)

    def download_into(self, array, pinned):
        pinned[...] = self._copy(array, PINNED_NS)

    def wait(self):
        """Nothing is queued."""

    lu_factor = staticmethod(scipy.linalg.lu_factor)
    solve_triangular = staticmethod(scipy.linalg.solve_triangular)
    singular_values = staticmethod(scipy.linalg.svdvals)


@pytest.fixture
def library(monkeypatch):
    library = Library()
    monkeypatch.setattr(routines, "open_library", lambda name: library)
    monkeypatch.setattr(clocks, "now_ns", lambda: library.now_ns)
    monkeypatch.setattr(replay, "_BATCH_NS", 3)
    return library


@pytest.fixture
def recorder():
    return "native"


def calls_of(routine="dgemm", key="10x20x30", calls=1, cpu_ms=1, size=0, reused=0, adding=0):
    flops = np.prod([float(each) for each in re.findall(r"\d+", key)]) * calls
    return ShapeCalls(routine, key, calls, cpu_ms * 1e6, flops, size * calls, reused, adding)


@pytest.mark.parametrize(
    ("calls", "copied"),
    [
        (calls_of(), 8 * (300 + 600 + 200)),
        (calls_of(adding=1), 8 * (300 + 600 + 2 * 200)),
        (calls_of("sgemv", "10x20"), 4 * (200 + 20 + 10)),
        (calls_of("zherk", "10x10x30"), 16 * (300 + 100)),
        (calls_of("dtrsm", "30x10x10"), 8 * (100 + 2 * 300)),
        (calls_of("dtrsm", "30x10x30"), 8 * (900 + 2 * 300)),
        (calls_of("dgetrf", "10x10"), 2 * 800 + 4 * 10),
        (calls_of("dgesdd", "20x10"), 1600 + 80),
        (calls_of("dgelsd", "20x10x2"), 1600 + 320 + 160),
        (calls_of("dpotrf", "10x10"), 2 * 800),
        (calls_of("dsyevd", "10x10"), 800 + 80),
        (calls_of("dsyevd", "10x10 with vectors"), 2 * 800 + 80),
        (calls_of(key="~16x16x16", size=3 * 8 * 400), 3 * 8 * 400),
    ],
)
def test_a_replay_copies_what_the_routine_reads_and_writes(library, calls, copied):
    assert replay.replay(library, calls) == (copied * PAGEABLE_NS, copied * PINNED_NS, 0)


@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        (calls_of(key="100000x100000x100000"), "240 GB do not fit the GPU's free 1 GB"),
        (calls_of("dgeev", "3x3"), "no offload of this routine"),
        (calls_of(key="3x3"), "no offload of this routine"),
        (calls_of(key="other shapes"), "no one shape"),
        (calls_of(key="0x3x3"), "empty"),
    ],
)
def test_what_cannot_be_replayed_says_why(library, calls, reason):
    with pytest.raises(replay.LeftOut, match=reason):
        replay.replay(library, calls)


def prediction(outcomes, at_once=1):
    """For a run of 1,000 ms. The times of a call are in ms."""
    in_ns = {
        calls: each if isinstance(each, str) else WayTimes(*(1e6 * ms for ms in each))
        for calls, each in outcomes.items()
    }
    return predict(("cupy", "13", "a GPU"), 1000, 0, at_once, in_ns)


@pytest.mark.parametrize(
    ("cpu_ms", "outcome", "way", "words"),
    [
        (
            900,
            (10, 9, 9),
            "pageable",
            "Worth it: offloading the shapes that pay takes the run from 1.00 s to 200 ms",
        ),
        (900, (80, 20, 1), "pinned", "to 300 ms. With the data resident, it takes 110 ms at best"),
        (900, (200, 80, 1), "resident", "only if the data stays on the GPU"),
        (900, (200, 100, 80), None, "goes only from 1.00 s to 900 ms"),
        (900, (200, 100, 95), None, "no shape is faster"),
        (100, (0, 0, 0), None, "take only 10% of the run"),
        (900, "it does not fit", None, "Not known"),
    ],
)
def test_the_conclusion_names_the_easiest_way_that_is_worth_it(cpu_ms, outcome, way, words):
    result = prediction({calls_of(calls=10, cpu_ms=cpu_ms): outcome})
    assert result.worth_it == way and words in result.conclusion


def test_small_shapes_stay_on_the_cpu_in_the_best_case_only():
    result = prediction(
        {
            calls_of(key="900x900x900", cpu_ms=500): (100, 50, 10),
            calls_of(key="300x300x300", cpu_ms=100): (90, 50, 10),
            calls_of(key="90x90x90", cpu_ms=50): (300, 60, 10),
            calls_of(key="9x9x9", cpu_ms=40): (30, 30, 30),
            calls_of(key="other shapes", cpu_ms=7): "these have no one shape",
        }
    )
    (routine,) = result.routines
    assert (routine.cpu_ms, routine.pageable_ms, routine.pays_from) == (697, 527, "300x300x300")
    assert result.predicted_wall_ms == {"pageable": 830, "pinned": 500, "resident": 370}
    assert result.best_wall_ms == {"pageable": 580, "pinned": 490, "resident": 370}


@pytest.mark.parametrize(
    ("large_ms", "small_ms", "words"),
    [
        (500, 50, "copying at every call pays for dgemm from 90x90x90."),
        (50, 50, "For dgemm it depends on the shape: some pay, but not the largest."),
        (50, 5, "Copying at every call pays for no replayed size of dgemm."),
    ],
)
def test_the_remark_on_sizes_agrees_with_the_rows(large_ms, small_ms, words):
    result = prediction(
        {
            calls_of(key="900x900x900", cpu_ms=large_ms): (100, 50, 10),
            calls_of(key="90x90x90", cpu_ms=small_ms): (10, 5, 1),
        }
    )
    remarks = " ".join(render(result).split()).split(" - ")
    assert [words in each for each in remarks if " dgemm" in each and "in all" not in each] == [
        True
    ]


def test_threads_that_compute_at_once_share_one_gpu():
    result = prediction({calls_of(cpu_ms=3600): (1200, 600, 100)}, at_once=4)
    assert result.routines[0].shapes[0].pays is False
    assert result.predicted_wall_ms == {"pageable": 1300, "pinned": 700, "resident": 200}


PRODUCTS = """
    import numpy as np
    ft.instrument_blas()
    a = np.ones((300, 300))
    for n in (300, 300, 300, 20, 10):
        a @ np.full((300, n), np.random.random())
"""


@pytest.mark.slow
def test_a_saved_run_is_advised_on_as_text_and_as_data(python, library):
    python(PRODUCTS)
    advice = ft.advise(ft.load())
    data = json.loads(json.dumps(advice.to_dict(), allow_nan=False))
    (routine,) = data["routines"]
    assert (routine["name"], routine["calls"], routine["reused_calls"]) == ("dgemm", 5, 4)
    square = next(each for each in routine["shapes"] if each["shape"] == "300x300x300")
    assert routine["pays_from"] is None
    assert square["pinned_ms"] == pytest.approx(3 * 3 * 720_000 * PINNED_NS / 1e6)
    assert data["predicted_wall_ms"]["resident"] == pytest.approx(
        data["wall_ms"] - routine["cpu_ms"]
    )
    text = " ".join(str(advice).split())
    assert "a test with numpy 1" in text and "Resident is a best case" in text
    assert "Starting CUDA, importing numpy and the one upload of resident data are left out" in text

    library.free = 10**6
    assert "do not fit the GPU's free 1 MB: dgemm 300x300x300" in " ".join(
        str(ft.advise(ft.load())).split()
    )
    library.free = 10**9
    shapes = ft.advise(ft.load(), time_limit_s=1).to_dict()["routines"][0]["shapes"]
    assert [each["left_out"] for each in shapes] == [
        None,
        *["the time limit of 1 s had passed"] * 2,
    ]


@pytest.mark.slow
def test_bad_input_says_what_to_do(python, in_tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    python("ft.record('x', host_ms=1)")
    assert "run --blas" in command("advise", status=2).stderr
    python(PRODUCTS)
    assert "Copy the saved run" in command("advise", status=2).stderr
    assert "time limit must be" in command("advise", "--time-limit", "0", status=2).stderr
    with pytest.raises(ValueError, match="Did you mean 'cupy'"):
        ft.advise(ft.load(), library="cuppy")
    with pytest.raises(TypeError, match="expected a Snapshot"):
        ft.advise("runs")
    monkeypatch.setattr(driver, "device_count", lambda initialise: 1)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ValueError, match="cupy cannot be imported"):
        ft.advise(ft.load(), library="cupy")


@pytest.mark.slow
@pytest.mark.parametrize(
    "pool", ["multiprocessing.get_context('fork').Process", "threading.Thread"]
)
def test_workers_that_compute_at_different_moments_do_not_add_up(python, pool):
    python(
        f"""
        import multiprocessing, threading, time, numpy as np
        ft.instrument_blas()
        def work(number):
            time.sleep(0.3 * number)
            a = np.ones((100, 100))
            for _ in range(200):
                a @ a
            time.sleep(0.3 * (3 - number))
        workers = [{pool}(target=work, args=[number]) for number in range(4)]
        [each.start() for each in workers], [each.join() for each in workers]
    """,
        OPENBLAS_NUM_THREADS=1,
    )
    assert 1.5 < calls_at_once(ft.load()._run) <= 4


def test_imports_do_not_count_against_an_offload():
    outcomes = {calls_of(calls=10, cpu_ms=100): WayTimes(1e6, 1e6, 1e6)}
    ways = [predict(("cupy", "13", "a GPU"), 1000, ms, 1, outcomes).worth_it for ms in (0, 850)]
    assert ways == [None, "pageable"]


def test_a_notebook_shows_the_advice_as_a_table():
    from IPython.core.formatters import DisplayFormatter

    advice = ft.Advice(prediction({calls_of(cpu_ms=900): (10, 9, 9), calls_of("<b>"): "of <i>"}))
    shown = DisplayFormatter().format(advice)[0]
    assert shown["text/plain"] == str(advice).rstrip()
    markup = shown["text/html"]
    assert advice.to_dict()["conclusion"] in markup and ">10x20x30</td>" in markup
    assert ">&lt;b&gt;</td>" in markup and "because of &lt;i&gt;: " in markup
