"""The HTML report's table of regions: its views, order, filter and history."""

import json

import pytest
import scenarios
from html_report import button, column, headings, large_model, names
from paths import DATA
from playwright.sync_api import expect

import fhelium_trace as ft
from fhelium_trace.reports.columns import REGION_COLUMNS

pytest_plugins = ["chromium"]
REAL_RUN = DATA / "gemm_offload.ftrace"


@pytest.fixture
def recorder():
    return "native"


def keyed_solver(machine):
    """Of 100 ms, solve takes 60 and 20 under its two keys, and its children take 40 and 20."""
    for key, scale in (("large", 3), ("small", 1)):
        with ft.timed_region("solve", key=key):
            machine.cpu(5 * scale)
            with ft.timed_region("dgemm", key=f"{500 * scale}x32x1500"):
                machine.cpu(10 * scale)
            with ft.timed_region("norm"):
                machine.cpu(5 * scale)
    machine.cpu(20)
    return ft.snapshot()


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
    page = show(ft.load(DATA / "gemm_offload_lines.ftrace"))
    page.get_by_label("flagged only").press("Space")
    assert sorted(names(page)) == ["assemble", "corner", "gram", "invert", "step"]


def test_a_long_table_grows_as_it_is_read_and_sorts_as_a_whole(show, machine):
    for index in range(700):
        ft.record(f"r{index:03}", host_ms=700 - index)
    page = show(ft.snapshot())
    assert len(names(page)) == 100
    page.locator("#tree .name").last.focus()
    page.wait_for_selector("text=r199")
    button(page, "host total").click(click_count=2)
    assert names(page)[0] == "r699"


def test_the_flat_view_puts_the_slow_region_among_500_first(show, machine):
    page = show(snapshot := large_model(machine))
    assert len(snapshot.regions) == 501

    def is_first():
        row = page.locator("tr.region").first.text_content()
        return all(part in row for part in ("seq=1024", "blocks.7", "projection_4"))

    button(page, "Flat").press("Enter")
    assert is_first()
    button(page, "host max").click()
    assert names(page)[0] == "train"
    page.get_by_label("innermost only").press("Space")
    assert is_first() and column(page, "host max")[:2] == ["60.0 ms", "4.00 ms"]
    assert page.inner_text("#shown") == "420 of 501"
    button(page, "host p99").click()
    assert is_first() and column(page, "host p99")[0] == "60.0 ms"
    button(page, "host p50").click()
    assert not is_first()


def test_numbers_in_names_sort_by_value(show, machine):
    for number in (10, 2, 1):
        ft.record(f"op_{number}", host_ms=1)
    page = show(ft.snapshot())
    assert names(page) == ["op_1", "op_2", "op_10"]  # the times are equal
    button(page, "region").click(click_count=2)
    assert names(page) == ["op_10", "op_2", "op_1"]


def test_the_filter_selects_what_the_command_line_selects(show, machine):
    keyed_solver(machine)
    for name in ("Straße", "ΟΔΟΣ", "f(x)+1", "😀x"):
        ft.record(name, host_ms=1)
    page = show(snapshot := scenarios.awkward())
    button(page, "Flat").click()
    texts = ["solve/dgemm", "SOLVE > n", "s*m", "n?rm", "[large]", "dgemm [1500x*]", "m*solve", " "]
    texts += ["a/b", "(x)+", ".", "\\", "[", "[]", "STRASSE", "οδοσ", "?x", "c?d", "*", "^a", "|"]
    spellings = ["solve/dgemm [500x", "solve>dgemm[500x", "solve / dgemm  [500x"]
    texts += spellings
    counts = {}
    for text in texts:
        page.get_by_label("Filter by path").fill(text)
        counts[text] = len(names(page))
    selected = {x: json.loads(snapshot.render("json", filter=x))["regions"] for x in texts}
    assert counts == {text: len(regions) for text, regions in selected.items()}
    assert (counts["solve/dgemm"], counts["m*solve"], counts["STRASSE"]) == (2, 0, 1)
    assert [counts[text] for text in spellings] == [1, 1, 1]


def test_a_filter_shows_matches_under_a_collapsed_parent_and_leaves_it_collapsed(show, machine):
    page = show(keyed_solver(machine))
    everything = names(page)
    button(page, "Collapse all").press("Enter")
    assert names(page) == ["solve"]
    page.get_by_label("Filter by path").fill("dgemm [5")
    assert names(page) == ["solve", "dgemm", "[500x32x1500]"]
    button(page, "Regions inside dgemm").click()
    assert names(page) == ["solve", "dgemm"]
    page.get_by_label("Filter by path").fill("no such")
    assert "No region matches." in page.inner_text("#regions")
    page.get_by_label("Filter by path").fill("")
    button(page, "Regions inside solve").click()
    assert names(page) == ["solve", "[large]", "[small]", "dgemm", "norm"]
    button(page, "Expand all").press("Enter")
    assert names(page) == everything and len(everything) == 7


def test_a_region_with_keys_and_children_has_one_row_above_them(show, machine):
    page = show(keyed_solver(machine))
    assert [*zip(names(page), column(page, "share"), column(page, "self"), strict=True)] == [
        ("solve", "80%", "20%"),
        ("[large]", "(60%)", "(15%)"),
        ("[small]", "(20%)", "(5%)"),
        ("dgemm", "40%", "40%"),
        ("[1500x32x1500]", "30%", "30%"),
        ("[500x32x1500]", "10%", "10%"),
        ("norm", "20%", "20%"),
    ]
    assert column(page, "calls")[:3] == ["2", "1", "1"]
    assert column(page, "host max")[:3] == ["60.0 ms", "60.0 ms", "20.0 ms"]
    assert "20%" in page.inner_text("tr.outside") and "parentheses" in page.inner_text("#legend")
    button(page, "Flat").click()
    assert names(page)[0] == "dgemm [1500x32x1500]" and len(names(page)) == 5


def test_a_filtered_or_sorted_export_starts_as_it_was_asked_for(show, machine):
    snapshot = keyed_solver(machine)
    assert names(show(snapshot, filter="norm")) == ["solve > norm"]
    page = show(snapshot, sort="share")
    assert names(page)[:2] == ["solve [large]", "dgemm [1500x32x1500]"]
    button(page, "Tree").click()
    assert names(page)[:4] == ["solve", "[large]", "[small]", "dgemm"]


def test_the_gpu_columns_are_there_only_with_a_gpu(show, machine):
    on_host = ["region", "calls", "share", "self", "host total", "host p50", "host p99", "host max"]
    assert headings(show(keyed_solver(machine), 1920)) == on_host
    on_device = ["device total", "device p50", "device p99", "device max", "GPU busy", "verdict"]
    assert headings(show(ft.load(REAL_RUN), 1920)) == on_host + on_device


def test_back_and_forward_go_through_the_states_of_the_page(show, machine):
    page = show(keyed_solver(machine))

    def state():
        opened = page.locator("tr.details").count()
        return names(page), opened, page.input_value("#filter"), page.input_value("#sort")

    states = [state()]
    for name in ("norm", "Regions inside dgemm", "Flat", "region"):
        button(page, name).click()
        states.append(state())
        assert states[-1] != states[-2]
    page.get_by_label("Filter by path").press_sequentially("dgemm")
    filtered = state()
    page.reload()
    assert state() == filtered
    for earlier in reversed(states):
        page.go_back()
        assert state() == earlier
    page.go_forward()
    assert state() == states[1]


def test_back_returns_from_a_region_to_its_finding(show):
    page = show(ft.load(DATA / "ranks"), 390)
    button(page, "Collapse all").click()
    finding = page.locator("#findings").get_by_role("button", name="step > gemm [1]")
    finding.click()
    assert page.locator(":focus").text_content() == "[1]"
    expect(page.locator(":focus")).to_be_in_viewport()
    expect(finding).not_to_be_in_viewport()
    page.go_back()
    expect(finding).to_be_in_viewport()
    assert names(page) == ["step"]


def test_the_page_and_the_text_read_one_description_of_a_column(show, machine, monkeypatch):
    for field, value in {
        "label": "made",
        "meaning": "How many.",
        "unit": "{} times".format,
    }.items():
        monkeypatch.setitem(vars(REGION_COLUMNS["calls"]), field, value)
    page = show(snapshot := keyed_solver(machine))
    assert column(page, "made")[:2] == ["2 times", "1 times"]
    page.locator("#regions").get_by_text("What the columns mean").press("Enter")
    page.get_by_text("made: How many.").wait_for()
    assert " made " in snapshot.render() and " 2 times " in snapshot.render()
    assert "# HELP fhelium_trace_calls_total How many.\n" in snapshot.render("prometheus")
