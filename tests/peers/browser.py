"""Drives a report in Chromium, as a person would."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By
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

IS_IN_VIEW = """
const box = arguments[0].getBoundingClientRect();
const pane = arguments[0].closest('.pane').getBoundingClientRect();
return box.top >= pane.top && box.bottom <= pane.bottom;
"""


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
        self.driver.switch_to.active_element.send_keys(key)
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
