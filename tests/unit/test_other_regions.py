"""Calls past a limit lose their names, so no report may say that they were not made."""

import dataclasses

import pytest

import fhelium_trace as ft
from fhelium_trace.analysis.overflow import overflow_of
from fhelium_trace.data.identities import Label, RegionId
from fhelium_trace.data.layout import BLAS_MODULE, CUBLAS_MODULE
from fhelium_trace.offload.advice import WayTimes, predict
from fhelium_trace.offload.shapes import shape_calls
from fhelium_trace.reports.formats import FOR_PEOPLE

pytestmark = [
    pytest.mark.parametrize("recorder", ["native"]),
    pytest.mark.filterwarnings("ignore:fhelium_trace.*over the limit"),
]
MODULES = {"dgemm": BLAS_MODULE, "cublasSgemm": CUBLAS_MODULE}
UNLESS = ", unless it is among the (other regions)."


@pytest.fixture
def run(machine):
    """A run with the BLAS hooks on, and one call of each name. `lost` is past the name limit."""

    def record(**times_ms):
        ft.reset()
        for name, ms in times_ms.items():
            with ft.timed_region("x" * 1001 if name == "lost" else name):
                machine.cpu(ms)
        data = ft.snapshot()._run
        regions = {
            RegionId((Label(name, MODULES.get(name, "")),), None): region
            for (((name, _),), _), region in data.regions.items()
        }
        processes = ({**data.processes[0], "blas": True},)
        return ft.Snapshot(dataclasses.replace(data, processes=processes, regions=regions))

    return record


def words(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize("format", FOR_PEOPLE)
def test_a_report_says_where_blas_calls_may_be(run, format):
    assert "No BLAS" in run(setup=1).render(format)
    for snapshot in (run(setup=1, lost=1), run(dgemm=1, lost=1)):
        report = words(snapshot.render(format))
        assert "has 1 call past a limit on regions, and may hold BLAS" in report
        assert "No BLAS" not in report
    assert "statically" not in run(setup=1, lost=1).render(format)


def test_a_region_that_is_not_found_may_be_among_them(run):
    assert f"no region matches 'gemm'{UNLESS}" in words(run(lost=1).render(filter="gemm"))
    assert f"No region matches{UNLESS}" in run(lost=1).render("html")
    ft.record("kernel", host_ms=1, device_ms=1)
    assert f"No region is flagged{UNLESS}" in ft.snapshot().render()


@pytest.mark.parametrize("name", ["setup", "cublasSgemm"])
def test_advise_does_not_deny_them(run, name):
    with pytest.raises(ValueError, match=r"no shape to advise on\. .* may hold BLAS"):
        ft.advise(run(**{name: 1}, lost=1))


@pytest.mark.parametrize(("lost_ms", "answer"), [(1, "Not worth it"), (50, "Not known")])
def test_advice_is_not_known_where_they_could_change_it(run, lost_ms, answer):
    data = run(dgemm=5, lost=lost_ms)._run
    outcomes = dict.fromkeys(shape_calls(data), WayTimes(0, 0, 0))
    conclusion = predict(("cupy", "13", "a GPU"), 100, 0, 1, outcomes, overflow_of(data)).conclusion
    assert conclusion.startswith(answer) and "that these figures leave out" in conclusion


def test_compare_calls_no_region_gone_or_added_that_may_be_among_them(run):
    whole, cut = run(a=1, b=1), run(c=1, lost=1)
    for sides, of_c in (((whole, cut), "added"), ((cut, whole), "gone")):
        result = ft.compare(*sides, fail_above=0.05)
        statuses = {each.path[0]: each.status for each in result.regions}
        assert [statuses[name] for name in "abc"] == ["unmatched", "unmatched", of_c]
        for said in ("lacks some rows", f"on both sides{UNLESS}", "were not judged"):
            assert said in words(result)
    with pytest.raises(ValueError, match="no region named 'd', unless"):
        ft.compare(whole, cut, pairs={"a": "d"})
    assert "of one program" not in words(ft.compare([whole, cut], run(a=1)))
