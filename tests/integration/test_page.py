"""What the HTML report says, in a real browser."""

import pytest
import scenarios
from html_report import button, names
from paths import DATA

import fhelium_trace as ft
from fhelium_trace._gathering import _as_rank
from fhelium_trace.analysis.words import printable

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
    page.locator("#findings li", has_text="straggler").locator(".link").press("Enter")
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


def test_light_and_dark(show):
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
