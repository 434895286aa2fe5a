"""Fixtures that open the HTML report in Chromium. Name this module in `pytest_plugins`."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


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

    def open_page(snapshot, width=1280, **options):
        page.set_viewport_size({"width": width, "height": 720})
        page.goto(snapshot.export(path, force=True, **options).as_uri())
        page.locator("#provenance > ul, #provenance[hidden]").wait_for(state="attached")
        return page

    yield open_page
    page.close()
    assert trouble == []
