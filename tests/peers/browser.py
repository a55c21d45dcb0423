"""Drives a report in Chromium, as a person would."""

import contextlib
import dataclasses
import os
import shutil
from urllib.parse import parse_qsl

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

# The page says that it is busy only once it hears of a new URL, a task later.
WAIT_FOR_EVENTS = "setTimeout(() => requestAnimationFrame(arguments[0]))"

TEXTS = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"

ROWS = """
return [...document.querySelectorAll(arguments[0])].map(row => ({
  cells: [...row.cells].map(cell => cell.textContent),
  links: [...row.querySelectorAll('a')].map(link => link.getAttribute('href')),
  kind: row.className,
}));
"""

MARK_SECTION = """
for (const heading of document.querySelectorAll('section > h3')) {
  const isWanted = heading.textContent.startsWith(arguments[0]);
  heading.parentElement.toggleAttribute('data-wanted', isWanted);
}
"""

# Neither a pane's edge, nor the window's, nor a bar that stays at the top hides it.
IS_IN_VIEW = """
const box = arguments[0].getBoundingClientRect();
const pane = arguments[0].parentElement.closest('.pane')?.getBoundingClientRect();
const left = Math.max(box.left, pane?.left ?? 0) + 9;
return [box.top + 2, box.bottom - 2].every(top =>
  arguments[0].contains(document.elementFromPoint(left, top)));
"""


@dataclasses.dataclass
class Row:
    cells: list[str]
    links: list[str]
    kind: str


def state_of(url):
    """The parts of a view's URL."""
    return dict(parse_qsl(url.partition("?")[2]))


@contextlib.contextmanager
def open_browser():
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
        yield Page(driver)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, report, route="", width=1300, scheme="light"):
        screen = {
            "width": width,
            "height": 900,
            "deviceScaleFactor": 1,
            "mobile": False,
        }
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": features}
        )
        self.driver.get("about:blank")
        self.driver.get(f"file://{report}#{route}")
        self.settle()

    def go(self, route):
        """To another view of the report that is open."""
        self.driver.execute_script("location.hash = arguments[0]", route)
        self.settle()

    def state(self):
        return state_of(self.evaluate("location.hash"))

    def settle(self):
        self.driver.execute_async_script(WAIT_FOR_EVENTS)
        wait = WebDriverWait(self.driver, 60, poll_frequency=0.02)
        wait.until(lambda _: self.all("main[aria-busy='false']"))

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.driver.execute_script(TEXTS, selector)

    def text(self, selector="main"):
        return self.texts(selector)[0]

    def rows(self, selector="main tbody tr"):
        return [Row(**row) for row in self.driver.execute_script(ROWS, selector)]

    def rows_of_all_pages(self):
        rows = self.rows()
        while "Next" in self.texts("main .controls a"):
            self.follow("Next", within="main .controls")
            rows += self.rows()
        return rows

    def rows_under(self, heading):
        """Those of the section whose heading starts with the text."""
        self.driver.execute_script(MARK_SECTION, heading)
        return self.rows("[data-wanted] tbody tr")

    def click(self, selector):
        self.one(selector).click()
        self.settle()

    def choose(self, selector, start):
        """Picks the first option that starts with the text."""
        starts = [text.startswith(start) for text in self.texts(f"{selector} option")]
        Select(self.one(selector)).select_by_index(starts.index(True))
        self.settle()

    def drag(self, selector, start, end):
        """From one share of an element's width to another."""
        element = self.one(selector)
        first, last = (round((x - 0.5) * element.size["width"]) for x in (start, end))
        actions = webdriver.ActionChains(self.driver, duration=0)
        actions.move_to_element_with_offset(element, first, 0).click_and_hold()
        actions.move_to_element_with_offset(element, last, 0).release().perform()
        self.settle()

    def focused(self):
        return self.driver.switch_to.active_element

    def follow(self, text, within="main"):
        """Clicks the first link that starts with the text."""
        selector = f"{within} a"
        starts = [link.startswith(text) for link in self.texts(selector)]
        self.all(selector)[starts.index(True)].click()
        self.settle()

    def type(self, selector, *keys):
        self.one(selector).send_keys(*keys)
        self.settle()

    def press(self, key):
        webdriver.ActionChains(self.driver).send_keys(key).perform()
        self.settle()

    def back(self):
        self.driver.back()
        self.settle()

    def reload(self):
        self.driver.refresh()
        self.settle()

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def is_in_view(self, selector):
        return self.driver.execute_script(IS_IN_VIEW, self.one(selector))
