"""The HTML report, in a real browser."""

import shutil

import pytest
import scenarios
from paths import DATA
from playwright.sync_api import sync_playwright

import fhelium_trace as ft
from fhelium_trace.analysis.words import printable

REAL_RUN = DATA / "gemm_offload.ftrace"


@pytest.fixture
def recorder():
    return "native"


@pytest.fixture(scope="module")
def browser(needs):
    path = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a snapshot's page. Any console message, dialog or other request fails the test."""
    page, trouble = browser.new_page(), []
    path = tmp_path / "report.html"
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda each: trouble.append(str(each)))
    page.on("request", lambda each: each.url == path.as_uri() or trouble.append(each.url))

    def open_page(snapshot):
        page.goto(snapshot.export(path).as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def names(page):
    return page.locator("#tree .name").all_text_contents()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def test_a_real_run_sorts_folds_and_filters_by_keyboard(show):
    page = show(snapshot := ft.load(REAL_RUN))
    inside = {region.path[-1]: region for region in snapshot.regions if len(region.path) > 1}
    assert names(page) == ["step", *inside] and len(inside) == 5
    by_device = sorted(inside, key=lambda name: inside[name].device.p50_ms)
    button(page, "device p50").press("Enter")
    assert names(page) == ["step", *reversed(by_device)]
    page.keyboard.press("Space")
    assert names(page) == ["step", *by_device]
    assert page.locator("th[aria-sort=ascending]").inner_text() == "device p50"
    button(page, "GPU busy").press("Enter")
    measured = [name for name in inside if inside[name].busy_share is not None]
    assert 1 < len(measured) < len(inside)  # the unmeasured come last
    by_busy = sorted(measured, key=lambda name: -inside[name].busy_share)
    assert names(page)[1:][: len(measured)] == by_busy

    button(page, "Regions inside step").press("Enter")
    assert names(page) == ["step"]
    page.keyboard.press("Enter")
    page.get_by_label("flagged only").press("Space")
    assert sorted(names(page)) == ["corner", "invert", "step"]
    page.get_by_label("Filter by path").press_sequentially("INV")
    assert names(page) == ["step", "invert"]
    assert (
        page.locator("#clocks .dot").count() == 6 and page.locator("#clocks .diagonal").count() == 1
    )
    assert "NVIDIA H200" in page.inner_text("#provenance") and page.is_hidden("#ranks")


def test_flagged_only_keeps_the_region_in_which_the_gpu_stands_idle(show):
    page = show(ft.load(DATA / "gemm_offload_auto.ftrace"))
    page.get_by_label("flagged only").press("Space")
    assert sorted(names(page)) == ["assemble", "corner", "gram", "invert", "step"]


def test_a_finding_opens_its_region_with_curves_times_and_ranks(show, gpu):
    page = show(snapshot := scenarios.on_three_ranks(gpu))
    assert page.locator("#findings li").count() == len(snapshot.findings)
    page.locator("#findings li", has_text="straggler").get_by_role("button").press("Enter")
    details = page.locator("tr.details")
    assert page.locator(":focus").inner_text() == "load" and "step > load" in details.inner_text()
    assert details.get_by_role("img", name="Percentiles").locator("polyline").count() == 2
    assert details.get_by_role("img", name="Latency over time").locator("g.device").count() > 5
    late = details.get_by_role("img", name="Mean call by rank").locator(".flagged")
    assert late.text_content().startswith("rank 1: 3.")
    assert "rank 1, straggler" in page.inner_text("#ranks")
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
    assert page.locator("img").count() == 0 and "NaN" not in page.inner_html("main")


def test_a_long_table_grows_as_it_is_read_and_sorts_as_a_whole(show, machine):
    for index in range(700):
        ft.record(f"r{index:03}", host_ms=700 - index)
    page = show(ft.snapshot())
    assert len(names(page)) == 100
    page.locator("#tree .name").last.focus()
    page.wait_for_selector("text=r199")
    button(page, "host total").click(click_count=2)
    assert names(page)[0] == "r699"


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
    page = show(ft.snapshot())
    button(page, "request").click()
    chart = page.locator('svg[aria-label="Latency over time"]')
    assert chart.locator(".slow").text_content() == "call 600: 30.0 ms, time off the CPU"
    assert chart.locator(".point").text_content() == "30.0 ms"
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
