"""The HTML report in windows from a phone's to a large monitor's."""

import pytest
from html_report import button, detour, headings, large_model, names
from paths import DATA
from playwright.sync_api import expect

import fhelium_trace as ft

pytest_plugins = ["chromium"]
WIDTHS = (390, 768, 1024, 1920)

# The text of whatever reaches past the window, or past its own cell.
OVERFLOWING = """() => [...document.querySelectorAll("html, td, th, p, li, figure, svg text")]
    .filter((each) => each.getBoundingClientRect().right > innerWidth
        || (each instanceof HTMLElement && each.clientWidth
            && each.scrollWidth > each.clientWidth + 1))
    .map((each) => each.textContent.slice(0, 60))"""
# The pairs of a chart's labels that cover each other.
OVERLAPPING = """() => [...document.querySelectorAll("svg")].flatMap((chart) => {
    const labels = [...chart.querySelectorAll("text")].map((x) => [x.textContent, x.getBBox()]);
    const cover = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width
        && a.y < b.y + b.height && b.y < a.y + a.height;
    return labels.flatMap(([text, box], at) =>
        labels.slice(0, at).filter((other) => cover(box, other[1])).map(([x]) => [x, text]));
})"""
# For each name, its letters that are not cut off.
VISIBLE_LETTERS = """(names) => names.map((name) => [
    ...name.querySelectorAll(".start, .end"),
].map((part) => {
    const box = part.getBoundingClientRect(), range = new Range();
    return [...part.textContent].filter((_, index) => {
        range.setStart(part.firstChild, index);
        range.setEnd(part.firstChild, index + 1);
        const { left, right } = range.getBoundingClientRect();
        return left > box.left - 1 && right < box.right + 1;
    }).join("");
}).join(""))"""


@pytest.fixture
def recorder():
    return "native"


def visible_names(page):
    return page.locator("#tree .name").evaluate_all(VISIBLE_LETTERS)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("run", ["gemm_offload_lines.ftrace", "gemm_offload_exact.ftrace", "ranks"])
def test_a_real_run_fits_with_everything_open(show, run, width):
    page = show(ft.load(DATA / run), width)
    assert visible_names(page) == names(page)
    assert {"host p99", "host max", "device p50", "verdict"} <= set(headings(page))
    page.locator("#tree .name").evaluate_all(
        "(all) => all.forEach(({ id }) => document.getElementById(id).click())"
    )
    page.locator("details").evaluate_all("(all) => all.forEach((each) => (each.open = true))")
    expect(page.locator("details:not(:has(> summary + *))")).to_have_count(0)
    assert page.locator("tr.details").count() == len(names(page))
    assert page.evaluate(OVERFLOWING) == page.evaluate(OVERLAPPING) == []
    scales = page.locator("svg").evaluate_all("(all) => all.map((each) => each.getScreenCTM().a)")
    assert min(scales) > 0.95


def test_a_profile_fits_a_phone_with_every_frame_and_a_meaning_open(show, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    page = show(detour(), 390)
    for name in ("with set-up", "library frames"):
        page.locator("#flame").get_by_label(name).check()
    page.locator(".frames button").last.press("Enter")
    button(page, "to save").click()
    assert page.is_visible("#meaning") and page.evaluate(OVERFLOWING) == []


def test_long_labels_of_an_axis_do_not_overlap_on_a_phone(show, machine):
    machine.cpu(10_000_000)
    for _ in range(22):
        with ft.timed_region("late"):
            machine.cpu(10)
    page = show(ft.snapshot(), 390)
    button(page, "late").click()
    labels = page.get_by_role("img", name="Latency over time").locator("text").all_text_contents()
    assert sum(each.endswith(" s") for each in labels) > 1
    assert page.evaluate(OVERLAPPING) == []


@pytest.mark.parametrize("width", WIDTHS)
def test_long_names_keep_their_start_and_their_end(show, machine, width):
    page = show(large_model(machine), width)
    for view in ("Tree", "Flat"):
        button(page, view).click()
        for name, seen in zip(names(page), visible_names(page), strict=True):
            assert seen.startswith(name[:10]) and seen.endswith(name[-10:])
        assert page.evaluate(OVERFLOWING) == []
    if width == 390:
        button(page, "Tree").click()
        assert len(visible_names(page)[1]) < len(names(page)[1])


def test_a_deep_path_of_long_names_fits_a_phone(show, gpu):
    def descend(depth):
        with ft.timed_region("W" * 200 + f".level_{depth}", key="k" * 200):
            gpu.launch(5) if depth == 20 else descend(depth + 1)

    for _ in range(12):
        descend(0)
        gpu.synchronize()
    page = show(ft.snapshot(wait=True), 390)
    page.locator("#tree .name").last.click()
    for view in ("Tree", "Flat"):
        button(page, view).click()
        assert any("level_20" in name for name in visible_names(page))
        assert page.evaluate(OVERFLOWING) == []


def test_a_narrowed_window_can_still_sort_by_every_column(show):
    page = show(ft.load(DATA / "gemm_offload_lines.ftrace"), 1920)
    button(page, "gram").click()
    all_headings = headings(page)
    page.set_viewport_size({"width": 390, "height": 720})
    expect(button(page, "GPU busy")).to_have_count(0)
    assert "GPU busy: ~97%" in page.inner_text("tr.details")
    for heading in all_headings:
        page.get_by_label("Sort by").select_option(label=heading)
        assert page.text_content("th[aria-sort]") == heading
        assert page.evaluate(OVERFLOWING) == []


@pytest.mark.parametrize("width", [390, 1920])
def test_the_headings_stay_and_do_not_cover_the_focus(show, machine, width):
    page = show(large_model(machine), width)
    page.locator("#tree .name").nth(70).focus()
    expect(page.locator("#tree .name").first).not_to_be_in_viewport()
    for _ in range(30):
        page.keyboard.press("Shift+Tab")
        head = page.locator("#tree > thead").bounding_box()
        assert head["y"] == 0 and page.locator(":focus").bounding_box()["y"] >= head["height"]
    button(page, "host max").click()
    expect(page.locator("#tree .name").first).to_be_in_viewport()
