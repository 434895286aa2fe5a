"""The HTML report's opening, heaviest lines and flame graph, in a real browser."""

import json
import os
import signal
from pathlib import Path

import large_report
import pytest
from html_report import button, detour, frames, heaviest_lines, names
from paths import DATA
from playwright.sync_api import expect
from profiles import profiled

import fhelium_trace as ft
from fhelium_trace.analysis.units import duration_ms

pytest_plugins = ["chromium"]
CLIP = "clipped = np.clip(state.cpu().numpy(), -0.5, 0.5)"


@pytest.fixture
def recorder():
    return "native"


@pytest.fixture(autouse=True)
def in_own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_a_flat_gpu_script_opens_with_its_time_and_leads_from_a_finding_to_its_line(show):
    page = show(snapshot := detour())
    titles = page.locator("h2:visible").all_inner_texts()
    assert titles[:2] == ["Where the time went", "Findings"] and "Regions" not in titles
    parts = page.locator(".split").last.locator("li").all_inner_texts()
    assert parts == ["the host alone 810 ms 38%", "both 36.9 ms 2%", "the GPU alone 1.26 s 60%"]
    widths = [
        x.bounding_box()["width"] for x in page.locator(".split .stack").last.locator("*").all()
    ]
    assert [round(100 * each / sum(widths)) for each in widths] == [38, 2, 60]

    line = heaviest_lines(page)["detour.py:10"]
    assert (line["host time"], line["copied"]) == ("1.64 s", "3.36 GB") and CLIP in line["line"]
    rows = [x for x in snapshot.profile if x.line == 10 and x.host_ms > 50]
    assert len(rows) == 3 and "detour.py:10: 1.64 s" in frames(page)
    for row in rows:  # as the text report has them
        assert f"{duration_ms(row.host_ms - row.setup_ms)} {row.cause}" in line["cause"]

    finding = page.locator("#findings li").first
    assert finding.locator(".title").inner_text().startswith("1. detour.py:10")
    finding.get_by_role("button", name="its time").last.press("Enter")
    assert page.locator("#profile .chosen :focus").inner_text() == "detour.py:11"
    page.go_back()
    expect(page.locator("#profile .chosen")).to_have_count(0)
    finding.get_by_role("button", name="its stack").first.press("Enter")
    expect(page.locator(".frames :focus")).to_be_in_viewport()
    assert CLIP in page.inner_text(".about") and "866" in page.inner_text(".about")


def test_the_flame_graph_zooms_unfolds_and_changes_its_measure_by_keyboard(show):
    page = show(detour())
    folded, flame = frames(page), page.locator("#flame")
    (library,) = (each for each in folded if each.startswith("numpy clip: "))
    assert not any("fromnumeric" in each for each in folded)
    page.locator(".frames [tabindex='0']").focus()
    for key in ("ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    assert "torch.from_numpy" in page.inner_text(".about") and frames(page) == folded
    for key in ("ArrowLeft", "Enter"):
        page.keyboard.press(key)
    assert "detour.py:11: 382 ms" in set(folded) - set(frames(page))
    assert page.locator(":focus").bounding_box()["width"] == flame.bounding_box()["width"]
    page.keyboard.press("Escape")
    assert frames(page) == folded

    button(page, library).click()
    button(page, "Show the library's frames").press("Enter")
    assert any(each.startswith("clip fromnumeric.py:") for each in frames(page))
    assert page.locator(":focus").get_attribute("aria-label") == "detour.py:10: 1.64 s"
    page.keyboard.press("Escape")
    flame.get_by_role("button", name="kernel time").press("Enter")
    assert "cutlass_80_simt_sgemm_256x128_8x4_nn_align1: 68.0 ms" in frames(page)
    assert next(iter(heaviest_lines(page))) == "detour.py:9"
    flame.get_by_role("button", name="GPU idle time").press("Enter")
    assert frames(page)[0] == "main thread: 810 ms"
    flame.get_by_role("button", name="host time").press("Enter")
    flame.get_by_label("with set-up").press("Space")
    assert frames(page)[0] == "main thread: 3.79 s"


def test_speedscopes_stacks_add_up_to_the_rows_of_each_line():
    snapshot = ft.load(DATA / "detour.ftrace")
    exported = json.loads(snapshot.render("speedscope"))
    shared = exported["shared"]["frames"]
    for profile, field in zip(
        exported["profiles"], ["host_ms", "idle_ms", "kernel_ms"], strict=True
    ):
        for line in (6, 9, 10, 11, 12):
            stacks = zip(profile["samples"], profile["weights"], strict=True)
            own = (ms for stack, ms in stacks if shared[stack[0]].get("line") == line)
            rows = (x for x in snapshot.profile if (x.file, x.line) == ("detour.py", line))
            assert sum(own) == pytest.approx(sum(getattr(x, field) or 0 for x in rows))


def test_a_killed_cpu_program_has_its_threads_and_only_the_source_that_ran(show):
    run = profiled(
        """
        import os, threading, time
        def never_called():
            return "a secret"
        @(lambda function: function)
        def nap():
            time.sleep(0.3)  # </script><img src=x>
        def helper():
            time.sleep(60)
        threading.Thread(target=helper).start()
        nap()
        os.kill(os.getpid(), 9)
        """,
        status=-signal.SIGKILL,
    )
    page = show(run.snapshot)
    assert page.inner_text("#notices").startswith("The program was killed")
    assert page.is_visible("#holds") and "a secret" not in run.snapshot.render("html")
    assert page.locator("#flame .switch:visible button:visible").all_inner_texts() == [
        "main thread",
        "other threads",
    ]
    if (box := page.locator("#profile").get_by_label("with set-up")).is_visible():
        box.check()  # on a busy machine, some of the start can seem to repeat
    line = heaviest_lines(page)["program.py:7"]
    assert line.keys() == {"line", "host time", "share", "cause"} and "off-cpu" in line["cause"]
    assert line["line"].endswith("# </script><img src=x>") and page.locator("img").count() == 0
    button(page, "other threads").click()
    assert any(each.startswith("helper program.py:9: ") for each in frames(page))
    button(page, "nap").click()
    assert page.inner_text("tr.details .place code") == "def nap():"


@pytest.mark.parametrize(
    ("later_s", "added", "is_shown"),
    [(0, "", True), (0.7, "", True), (-0.2, "", True), (0.7, "#", False), (3.7, "", False)],
)
def test_a_copy_that_rounds_a_files_time_keeps_its_text(later_s, added, is_shown):
    snapshot, file = detour(), Path("detour.py")
    written = file.stat().st_mtime
    file.write_text(file.read_text("utf-8") + added, "utf-8")
    os.utime(file, (written + later_s,) * 2)
    assert (CLIP in snapshot.render("html")) == (CLIP in snapshot.render()) == is_shown


def test_a_page_of_2000_regions_and_10000_stacks_is_small_and_opens(show, machine, tmp_path):
    page = show(large_report.large_run(tmp_path, lambda seconds: machine.cpu(29)))
    assert (tmp_path / "report.html").stat().st_size < 4.3e6
    assert len(names(page)) == 100 and len(heaviest_lines(page)) == 9 and len(frames(page)) > 10
