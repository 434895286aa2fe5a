"""`compare`: the lines that changed, runs without regions, and the notebook's display."""

import dataclasses
import itertools
import json
from xml.etree import ElementTree

import pytest

import fhelium_trace as ft
from fhelium_trace.cli import main
from fhelium_trace.data.layout import Code, Doing
from fhelium_trace.data.profile import Frame, ProfileBuilder, RowId, Sums
from fhelium_trace.runtime.sources import Source


@pytest.fixture
def recorder():
    return "native"


@pytest.fixture
def run(machine):
    """Returns a function that makes a run with a given profile. The file is edited for each run,
    unless `stamp` says otherwise."""
    edits = itertools.count()

    def one(*rows, file="/a/train.py", stamp=None, regions=()):
        ft.reset()
        builder, stamp = ProfileBuilder(), stamp or f"{next(edits)}:1"
        for number, ms, function, doing, setup_ms in rows:
            frame = builder.frame(Frame(Source(file, number, function, stamp), Code.USERS))
            is_kernel = doing == Doing.KERNEL
            row = RowId(builder.stack(0, frame), doing, "root", True, None, "gemm" * is_kernel)
            builder.add(row, Sums(ms * 1e6, 100 * is_kernel, setup_ms * 1e6))
            machine.cpu(0 if is_kernel else ms)
        for name in regions:
            ft.record(name, host_ms=1)
        return ft.Snapshot(dataclasses.replace(ft.snapshot()._run, profile=builder.result()))

    return one


def line(number, ms, function="<module>", doing=Doing.RUNNING, setup_ms=0):
    return number, ms, function, doing, setup_ms


def changes(base, new):
    return [
        (*(x and x.rpartition("/")[2] for x in (each.base_place, each.place)), round(each.new_ms))
        for each in ft.compare(base, new).lines
    ]


def words(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("file", ["/a/train.py", "/other/checkout/train.py", "/a/renamed.py"])
@pytest.mark.parametrize("numbers", [(4, 5, 6), (3, 9, 20), (5, 4, 3)])
def test_lines_that_only_moved_have_not_changed(run, file, numbers):
    times = 900, 100, 400
    base, new = run(*map(line, (3, 4, 5), times)), run(*map(line, numbers, times), file=file)
    assert changes(base, new) == [] and "No line is seen" in words(ft.compare(base, new))


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ((400, 400, 900), [("train.py:3", "train.py:4", 400)]),
        ((100, 900, 900), [("train.py:4", "train.py:5", 900)]),
        ((100, 400, 200), [("train.py:5", "train.py:6", 200)]),
        ((100, 2000, 390, 900), [(None, "train.py:5", 2000)]),
        ((100, 900), [("train.py:4", None, 0)]),
    ],
)
def test_the_line_that_changed_is_named_among_shifted_ones(run, times, expected):
    base = run(*map(line, (3, 4, 5), (100, 400, 900)))
    assert changes(base, run(*map(line, itertools.count(4), times))) == expected


def test_an_unedited_file_is_paired_by_line_number(run):
    base = run(line(3, 100), line(4, 900), stamp="1:1")
    new = run(line(3, 1000), stamp="1:1")
    assert sorted(changes(base, new)) == [
        ("train.py:3", "train.py:3", 1000),
        ("train.py:4", "train.py:4", 0),
    ]


def test_a_line_that_is_in_two_functions_is_one_line(run):
    base, new = (run(line(4, 900, function), stamp="9:9") for function in ("rank", "<lambda>"))
    assert changes(base, new) == []


def test_functions_and_causes_are_kept_apart_and_set_up_comes_last(run):
    base = run(line(1, 1000, setup_ms=1000), line(5, 500, "load"), line(9, 300, "step"))
    new = run(
        line(2, 4000, setup_ms=4000),
        line(6, 500, "load", Doing.BLOCKED),
        line(7, 100, "load"),
        line(11, 600, "step"),
    )
    printed = words(ft.compare(base, new))
    assert (
        "train.py:6 load 0 500 ms +500 ms off-cpu"
        " train.py:7 load (was 5) 500 ms 100 ms -400 ms cpu"
        " train.py:11 step (was 9) 300 ms 600 ms +300 ms cpu"
        " (set-up) train.py:2 (was 1) 1.00 s 4.00 s +3.00 s cpu"
    ) in printed


def test_many_small_changes_are_told_as_their_function(run):
    base, new = (run(*(line(n, ms, "step") for n in range(1, 31))) for ms in (10, 30))
    assert changes(base, new) == [("train.py", "train.py", 900)]


def test_noise_is_no_change(run):
    def side(*times):
        return [run(line(3, ms)) for ms in times]

    assert changes(side(1000), side(1100)) == []
    assert changes(side(500, 1000, 3000), side(2000, 2500, 4500)) == []
    assert changes(side(990, 1000, 1010), side(1190, 1200, 1210)) != []


def test_kernel_time_is_compared_only_if_both_sides_measured_it(run):
    base, new = (run(line(3, 50), line(3, ms, doing=Doing.KERNEL)) for ms in (100, 700))
    assert "train.py:3 100 ms 700 ms +600 ms kernel: gemm" in words(ft.compare(base, new))
    assert changes(run(line(3, 50)), new) == []


def test_a_side_without_a_profile_gives_no_lines(run):
    result = ft.compare(run(regions=["x"]), run(line(3, 500), regions=["x"]))
    assert result.lines is None and "Lines are not compared" in words(result)


def test_scripts_without_regions_are_gated_by_their_wall_time(run, tmp_path, capsys):
    base, new = (str(tmp_path / f"{side}.ftrace") for side in ("base", "new"))
    run(line(3, 200)).save(base), run(line(3, 1000)).save(new)
    assert main(["compare", base, new, "--fail-above", "5%", "--format", "json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert result["wall"]["fails"] and result["lines"][0]["place"] == "/a/train.py:3"
    assert result["regions"] == [] and len(result["warnings"]) == 1


def test_a_run_without_regions_counts_only_among_its_like(run):
    whole, rest = run(line(3, 500), regions=["x"]), run(line(9, 5))
    assert ft.compare(whole, [whole, rest]).new_runs == 1
    assert "entered no region" in words(ft.compare(whole, rest))


def test_a_notebook_shows_tables_in_which_names_stay_text(run):
    name = "<b>[red]$x$\x1b</b>"
    base, new = (
        run(line(3, ms, name), file="/a/<i>.py", regions=[name, f"{name}{ms}"]) for ms in (100, 900)
    )
    result = ft.compare(base, new, fail_above=0.05)
    page = ElementTree.fromstring(result._repr_html_())
    cells, shown = [each.text for each in page.iter("td")], name.replace("\x1b", r"\x1b")
    assert len(page.findall("table")) == 3 and "mathjax_ignore" in page.get("class")
    assert shown in cells and f"<i>.py:3 {shown}" in cells and shown in str(result)
    assert [each.text.split()[0] for each in page.iter("b")] == ["Wall", "FAILED:"]


def test_a_notebook_says_how_to_see_the_rest_of_a_long_table(run):
    side = run(regions=[f"r{n}" for n in range(120)])
    text = ft.compare(side, side)._repr_html_()
    assert "And 60 more rows: <code>print</code>" in text and "export" not in text
