"""The pages in real Firefox, through Mozilla's own driver: Playwright needs a Firefox of its own build."""

import base64
import gc
import io
import shutil
import socket

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from pypdf import PdfReader

from tests.needs import require
from tests.reports import kinds, samples

# Firefox calls its makers' servers as it starts. Nothing listens on this proxy's port.
_NO_NETWORK = {
    "network.proxy.type": 1,
    "network.proxy.failover_direct": False,
    "network.dns.disabled": True,
    **{f"network.proxy.{scheme}": "127.0.0.1" for scheme in ("http", "ssl")},
    **{f"network.proxy.{scheme}_port": 9 for scheme in ("http", "ssl")},
}
_SEARCH = 'input[aria-label="Search tasks"]'


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    require(program, "Firefox is not on PATH")
    folder = tmp_path_factory.mktemp("firefox")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    browser = Marionette(
        bin=program, port=port, headless=True, prefs=_NO_NETWORK, workspace=str(folder), gecko_log=str(folder)
    )
    try:
        browser.start_session()
        browser.set_window_rect(width=1280, height=900)
        yield browser
    finally:
        browser.cleanup()
        # Otherwise the driver's profile is removed while Python exits, which prints a traceback.
        browser.instance = None
        gc.collect()


@pytest.fixture
def show(firefox, tmp_path):
    def show_report(report, width=None):
        """No window of Firefox is as narrow as a phone, so a page with a `width` is shown in a frame."""
        path = tmp_path / "report.html"
        path.write_text(kinds.rendered(report), encoding="utf-8")
        if width:
            path = tmp_path / "phone.html"
            path.write_text(f'<iframe src="report.html" width="{width}" height="740"></iframe>')
        firefox.switch_to_frame()
        firefox.navigate(path.as_uri())
        if width:
            firefox.switch_to_frame(0)
        return firefox

    return show_report


def find(page, selector):
    return page.find_element(By.CSS_SELECTOR, selector)


def until(page, expression):
    Wait(page, timeout=30).until(lambda _: page.execute_script(f"return {expression}"), message=expression)


def until_shown(page, selector, count):
    shown = f"[...document.querySelectorAll('{selector}')].filter(it => it.checkVisibility())"
    until(page, f"{shown}.length === {count}")


@pytest.mark.parametrize("sample", kinds.ALL)
def test_every_kind_of_page_runs_its_script_and_fits_a_phone(show, sample):
    page = show(kinds.with_markup(sample()), width=360)
    until(page, "document.documentElement.style.getPropertyValue('--nav-height') === '0px'")
    assert find(page, "nav .column").get_property("scrollWidth") <= 360
    page.execute_script("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert samples.HOSTILE_SHOWN in find(page, "#summary").get_property("textContent")
    assert not page.find_elements(By.CSS_SELECTOR, "img")
    assert find(page, "html").get_property("scrollWidth") <= 360


def test_the_first_screen_holds_each_leak(show):
    page = show(samples.contaminated())
    assert "binds-8000 fails only" in (text := find(page, ".fixes").text) and "needs-package passes" in text
    assert page.execute_script("return document.querySelector('.fixes').getBoundingClientRect().bottom") < 800


def test_a_printed_page_holds_every_row_whatever_the_filter(show):
    report = samples.large(24, separate_leaks=2, victims=4)
    page = show(report)
    find(page, _SEARCH).send_keys("0012")
    until_shown(page, ".matrix tbody tr", 1)
    pdf = base64.b64decode(page._send_message("WebDriver:Print", {}, key="value"))
    text = "".join("".join(sheet.extract_text().split()) for sheet in PdfReader(io.BytesIO(pdf)).pages)
    matrix = text.partition("Everytask,withacolumn")[2].partition("Leftbehind")[0]
    assert [task for task in report.tasks if task.rpartition("_")[2] not in matrix] == []
    assert [found.id for found in report.findings if found.replay.replace(" ", "") not in text] == []


def test_back_closes_a_dialog(show):
    page = show(samples.contaminated())
    find(page, ".matrix th button").click()
    until_shown(page, "dialog", 1)
    page.go_back()
    until_shown(page, "dialog", 0)
    assert page.get_url().endswith("report.html")


def test_a_filter_agrees_with_its_rows_after_back(show):
    page = show(samples.large(60, separate_leaks=2, victims=5))
    find(page, _SEARCH).send_keys("0042")
    page.navigate("about:blank")
    page.go_back()
    until(page, f"document.querySelector('{_SEARCH}').value === '0042'")
    until_shown(page, ".matrix tbody tr", 1)


def test_the_graph_leads_to_a_findings_evidence(show):
    page = show(samples.contaminated())
    find(page, '.box[aria-label^="carrier tcp:8000"]').send_keys(Keys.ENTER)
    until_shown(page, ".box:not(.dimmed)", 3)
    assert "after the other task 0 of 6" in find(page, ".evidence").text
