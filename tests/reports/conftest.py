import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.needs import require
from tests.reports.kinds import rendered


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, no other test can start an event loop."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium, "Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def complaints():
    heard = []
    yield heard
    assert heard == []


@pytest.fixture
def open_file(browser, complaints):
    """Fails the test on any console message, script error or request."""

    def open_page(path, **options):
        page = browser.new_page(**options)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in browser.contexts:
        context.close()


@pytest.fixture
def visit(open_file, tmp_path):
    def open_report(report, **options):
        path = tmp_path / "report.html"
        path.write_text(rendered(report), encoding="utf-8")
        return open_file(path, **options)

    return open_report
