"""The HTML report in Chromium."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from support import FIXTURES, FLOW, ROUNDS, dynoscope, run

# This name has `:` where HTML has `=`, because objcopy splits its argument at `=`.
MARKUP = "<img src:x onerror:alert(1)></script><!--"

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    # Chromium does not start as root with its sandbox.
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")

    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.fixture
def report(tmp_path):
    """The report of `flow`, with its hottest function renamed to MARKUP."""
    binary = tmp_path / "flow"
    folder = tmp_path / "out"
    run("objcopy", f"--redefine-sym=run_switch={MARKUP}", FLOW, binary)
    dynoscope("analyze", binary, "-p", FIXTURES / "flow.preagg", "-o", folder)
    dynoscope("report", folder)
    return folder / "report.html"


def listed_names(browser):
    cells = browser.find_elements(By.CSS_SELECTOR, "#functions td:nth-last-child(2)")
    return [cell.text for cell in cells]


def test_the_report_lists_sorts_searches_and_shows_functions(report, browser):
    browser.get(f"file://{report}")
    assert listed_names(browser)[0] == MARKUP
    assert browser.find_elements(By.TAG_NAME, "img") == []

    browser.find_element(By.XPATH, "//table[@id='functions']//th[.='hits']").click()
    assert listed_names(browser)[0] == "leaf"

    browser.find_element(By.ID, "search").send_keys("nested")
    assert listed_names(browser) == ["nested_loops"]

    browser.find_element(By.CSS_SELECTOR, "#functions tbody tr").click()
    inner_loop_iterations = ROUNDS * 3 * 7
    assert str(inner_loop_iterations) in browser.find_element(By.ID, "code").text
    assert len(browser.find_elements(By.CSS_SELECTOR, "#graph rect")) >= 4

    assert browser.get_log("browser") == []


def test_samples_are_shown_as_time_and_not_as_counts(browser, tmp_path):
    program = tmp_path / "program"
    run("gcc", "-O2", FIXTURES / "awkward/phases.c", "-o", program)
    recording = tmp_path / "perf.data"
    run("perf", "record", "-qN", "-e", "cpu-clock:u", "-o", recording, program)
    dynoscope("analyze", "-p", recording, "-o", tmp_path / "out")
    dynoscope("report", tmp_path / "out")

    browser.get(f"file://{tmp_path}/out/report.html")
    browser.find_element(By.CSS_SELECTOR, "#functions tbody tr").click()

    assert listed_names(browser)[0].endswith("long_phase")
    headings = {cell.text for cell in browser.find_elements(By.TAG_NAME, "th")}
    assert {"time", "samples"} <= headings
    assert not {"hits", "instructions", "calls", "mispredicts"} & headings
    assert browser.get_log("browser") == []
