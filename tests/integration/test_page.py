"""What the HTML report says, in a real browser."""

import re
import typing

import pytest
import scenarios
from html_report import button, column, names
from paths import DATA, ROOT

import fhelium_trace as ft
from fhelium_trace._gathering import _as_rank
from fhelium_trace.analysis.stats import Verdict
from fhelium_trace.analysis.words import printable
from fhelium_trace.reports.page.terms import TERMS

pytest_plugins = ["chromium"]
REAL_RUN = DATA / "gemm_offload.ftrace"


@pytest.fixture
def recorder():
    return "native"


def label_of(stall):
    return f"30.0 ms at {stall.at_ms:.0f} ms"


def test_a_finding_opens_its_region_with_curves_times_and_ranks(show, gpu):
    page = show(snapshot := scenarios.on_three_ranks(gpu))
    assert page.locator("#findings li").count() == len(snapshot.findings)
    page.locator("#findings li", has_text="straggler").locator(".title .link").press("Enter")
    details = page.locator("tr.details")
    assert page.locator(":focus").inner_text() == "load" and "step > load" in details.inner_text()
    assert details.get_by_role("img", name="Percentiles").locator("polyline").count() == 2
    assert details.get_by_role("img", name="Latency over time").locator("g.device").count() > 5
    late = details.get_by_role("img", name="Mean call by rank").locator(".flagged")
    assert late.text_content().startswith("rank 1: 3.")
    assert (
        page.locator("#ranks tr", has_text="step > load").locator(".flag").inner_text() == "rank 1"
    )
    page.keyboard.press("Enter")
    assert details.count() == 0


def test_the_theme_is_the_systems_until_another_is_chosen_and_that_is_remembered(show):
    page = show(ft.load(REAL_RUN))

    def is_dark():
        return (
            page.evaluate("() => getComputedStyle(document.body).backgroundColor")
            != "rgb(255, 255, 255)"
        )

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("html.dark")
    assert is_dark()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert not is_dark()
    page.reload()
    assert not is_dark()
    button(page, "Dark").click()  # the system's theme, which is followed again
    page.emulate_media(color_scheme="light")
    page.wait_for_selector("html:not(.dark)")


def test_names_stay_text_and_every_kind_of_region_opens(show, machine):
    ft.record("zero", host_ms=0, device_ms=0)
    with ft.timed_region("warming", warmup=5):
        pass
    with ft.timed_region("open", root=True):
        scenarios.awkward()
        page = show(ft.snapshot())
    assert {printable(name) for name in scenarios.AWKWARD_NAMES} <= set(names(page))
    for each in page.locator("#tree .name").all():
        each.click()
    assert page.locator("tr.details").count() == len(names(page))
    button(page, "Flat").click()
    assert {printable(name) for name in scenarios.AWKWARD_NAMES} <= set(names(page))
    assert page.locator("img").count() == 0 and "NaN" not in page.inner_html("main")


def test_an_empty_snapshot_is_a_sentence(show):
    page = show(ft.merge())
    assert "Nothing was recorded." in page.inner_text("header") and page.inner_text("main") == ""


def test_an_exact_region_opens_with_its_breakdown(show):
    page = show(ft.load(REAL_RUN.with_stem("gemm_offload_exact")))
    page.locator("#tree").get_by_role("button", name="gram", exact=True).click()
    parts = page.locator(".breakdown .part").all_inner_texts()
    assert ["copies to device, pageable", "1 × 33.6 MB"] in [
        each.splitlines()[:2] for each in parts
    ]
    assert "~" not in page.locator("#tree").inner_text()


def test_a_stall_is_marked_on_the_time_chart_with_its_time_and_cause(show, machine):
    for number in range(2000):
        with ft.timed_region("request"), machine.asleep():
            machine.cpu(30 if number == 600 else 0.2)
    page = show(snapshot := ft.snapshot())
    button(page, "request").click()
    chart = page.locator('svg[aria-label="Latency over time"]')
    assert chart.locator(".slow").text_content() == "call 600: 30.0 ms, time off the CPU"
    assert chart.locator(".point").text_content() == label_of(snapshot.region("request").slowest[0])
    box, mark = chart.bounding_box(), chart.locator(".slow").bounding_box()
    assert 0.25 < (mark["x"] - box["x"]) / box["width"] < 0.45 and mark["y"] > box["y"]


def test_findings_show_their_lines_as_text_and_their_savings(show, arrays):
    for _ in range(10):
        with ft.timed_region("step"):
            arrays.launch(5)
            arrays.item()  # <script>alert(1)</script>
            arrays.cpu(5)
    page = show(ft.snapshot(wait=True))
    finding = page.locator("#findings li", has_text="lost-overlap")
    assert "ms to save" in finding.text_content() and "test_page.py:" in finding.text_content()
    for place in (finding, page.locator("#lines")):
        assert place.locator("code").text_content() == "arrays.item()  # <script>alert(1)</script>"


def test_a_slower_first_call_does_not_take_the_label_of_a_stall(show, machine):
    for number in range(2000):
        with ft.timed_region("request", key=number % 2), machine.asleep():
            machine.cpu({0: 100, 1000: 30}.get(number, 0.2))
    page = show(snapshot := ft.snapshot(), 390)
    (stall,) = (x for each in snapshot.regions for x in each.slowest if round(x.host_ms) == 30)
    button(page, "request").click()
    button(page, "[0]").click()
    of_all_keys, of_key = page.get_by_role("img", name="Latency over time").all()
    assert of_all_keys.locator(".point").all_text_contents() == [label_of(stall)]
    assert label_of(stall) in of_key.locator(".point").all_text_contents()


def test_the_time_chart_closes_in_on_a_region_of_a_short_phase(show, machine):
    machine.cpu(100_000)
    for _ in range(100):
        with ft.timed_region("late"):
            machine.cpu(5)
    page = show(ft.snapshot())
    button(page, "late").click()
    chart = page.get_by_role("img", name="Latency over time")
    assert {"100.2 s", "100.4 s"} <= set(chart.locator("text").all_text_contents())


def test_kernel_names_and_time_windows_need_no_hover(show):
    page = show(snapshot := ft.load(DATA / "gemm_offload_lines.ftrace"))
    button(page, "gram").click()
    kernel = snapshot.region("step", "gram").activity.top_kernels[0].name
    assert kernel not in page.inner_text("#tree")
    page.get_by_text("Full kernel names").press("Enter")
    page.get_by_text(kernel).wait_for()
    page.get_by_text("The time windows as a table").press("Enter")
    rows = page.locator("#tree details tbody tr")
    rows.first.wait_for()
    windows = page.get_by_role("img", name="Latency over time").locator("g")
    assert rows.count() == windows.count() and page.locator("[title]").count() == 0


def test_all_ranks_stragglers_and_regions_can_be_read(show, machine):
    runs = []
    for rank in range(5):
        ft.reset()
        for number in [*range(31)] * 3:
            with ft.timed_region(f"part_{number}"):
                machine.cpu({(0, 1): 50, (0, 3): 40}.get((number, rank), 10))
        runs.append(ft.Snapshot(_as_rank(ft.snapshot()._run, rank)))
    page = show(ft.merge(*runs))
    assert page.locator("#ranks .flag").inner_text() == "rank 1, rank 3"
    page.get_by_text("11 more, whose ranks differ less").press("Enter")
    page.locator("#ranks details tbody").wait_for()
    assert page.locator("#ranks tbody tr").count() == 31
    page.locator("#ranks").get_by_role("button", name="part_0").click()
    assert page.locator(".means li").all_inner_texts() == [
        "rank 0: 10.0 ms",
        "rank 1: 50.0 ms !",
        "rank 2: 10.0 ms",
        "rank 3: 40.0 ms !",
        "rank 4: 10.0 ms",
    ]


@pytest.mark.parametrize("calls_from", ["callbacks"])
def test_kernels_add_up_and_slow_gpu_work_is_a_slow_call(show, exact):
    kernels = [f"void scale<{kind}, 4>(int)" for kind in ("float", "double")]
    kernels += [f"kernel_{number}" for number in range(12)]
    for number in range(40):
        with ft.timed_region("many"):
            for name in kernels:
                exact.launch(1 if "scale" in name else 0.5, name=name)
        with ft.timed_region("gemm"):
            exact.launch(50 if number == 25 else 2)
        exact.synchronize()
        with ft.timed_region("prepare"):
            exact.cpu(3)
    page = show(ft.snapshot(wait=True), 1920)
    totals = dict(zip(names(page), column(page, "device total"), strict=True))
    assert totals["prepare"] == "idle" and page.locator("td.bar.device").count() == 2
    assert page.locator("#clocks .dot").count() == 2

    button(page, "many").click()
    bars = [each.splitlines() for each in page.locator(".kernels .part").all_inner_texts()]
    assert sorted(name for name, *_ in bars[:2]) == ["scale (double)", "scale (float)"]
    assert len(bars) == 11 and bars[-1] == ["other kernels", "4 ×", "2.00 ms"]

    button(page, "gemm").click()
    slow = page.locator(".slow-calls tr", has_text="its work on the GPU")
    assert slow.locator("[data-heading='device span']").all_text_contents() == ["50.0 ms"]
    assert page.locator(".point", has_text="50.0 ms on the GPU").count() == 1


def test_a_stall_has_its_rank_and_flags_its_region(show, gpu):
    runs = []
    for rank in range(2):
        ft.reset()
        for number in range(30):
            with ft.timed_region("step"):
                gpu.launch(3)
                gpu.synchronize()
                gpu.cpu(50 if (rank, number) == (1, 20) else 0)
        runs.append(ft.snapshot(wait=True))
    page = show(snapshot := scenarios.as_ranks(runs))
    step = snapshot.region("step")
    assert step.slowest[0].rank == 1 and ", on rank 1" in snapshot.render() and not step.diverges
    assert "finding 1" in page.inner_text("tr.region")
    assert page.locator("#clocks .dot.flagged").count() == 1
    page.locator("#tree .name").click()
    assert page.locator(".slow-calls [data-heading=rank]").first.text_content() == "1"


def test_terms_explain_themselves_where_they_stand(show):
    page = show(ft.load(DATA / "gemm_offload_lines.ftrace"))
    for word in ("gpu-idle", "for kernels"):
        (term := button(page, word)).press("Enter")
        box, meaning = term.bounding_box(), page.locator("#meaning").bounding_box()
        assert 0 < meaning["y"] - box["y"] - box["height"] < 10
    assert page.inner_text("#meaning") == "The part of that time in which kernels ran."
    page.keyboard.press("Escape")
    assert page.is_hidden("#meaning")


def test_every_verdict_kind_and_cause_in_the_manual_has_a_meaning_on_the_page():
    def first_cells(file, heading):
        table = (ROOT / "docs" / file).read_text("utf-8").split(heading)[1].split("\n\n")[0]
        cells = "".join(re.findall(r"(?m)^\|[^|]*", table))
        words = set(re.findall(r"`([\w-]+)`", cells))
        assert len(words) > 5
        return words

    words = first_cells("findings.md", "| `kind` | what is going on |\n") - {"hot-line"}
    words |= first_cells("profile.md", "| the thread was |") | set(typing.get_args(Verdict))
    assert words - TERMS.keys() == set()


def test_a_killed_run_says_so_before_any_figure(show):
    page = show(ft.load(DATA / "uncopied" / "output"), 390)
    assert "was killed" in page.locator("main > section:visible").first.inner_text()
    assert "killed" not in page.inner_text("#remarks") and page.is_hidden("#holds")
