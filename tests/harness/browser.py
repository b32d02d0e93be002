"""A real, headless Chromium."""

import contextlib
import os

import pytest

from harness.machine import program, wait_for

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars"
)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].filter(node => node.checkVisibility())"
        return self.driver.execute_script(script + ".map(node => node.innerText ?? '')", selector)

    def wait(self, selector, text=""):
        """Waits until something visible matches and holds `text`, and gives all of its text."""
        found = wait_for(lambda: [t for t in self.texts(selector) if text in t], f"{text!r} in {selector}")
        return found[0]

    def find(self, selector):
        self.wait(selector)
        return self.driver.find_element("css selector", selector)

    def choose_period(self, seconds):
        self.find("#period").find_element("css selector", f"option[value='{seconds}']").click()

    def open_job(self, job_id):
        self.find(f'.square[title^="{job_id}:"]').click()
        self.wait("#job h2", job_id)

    def image_sizes(self):
        """Of the job's images, once all are decoded."""
        script = "return [...document.images].map(image => [image.naturalWidth, image.naturalHeight])"
        wait_for(lambda: all(width for width, _ in self.driver.execute_script(script)), "the images")
        return self.driver.execute_script(script)

    def complaints(self):
        """Script errors and breaches of the page's policy since the last call."""
        return [entry for entry in self.driver.get_log("browser") if entry["source"] != "network"]


@contextlib.contextmanager
def chromium(width=1400, height=1000):
    """Skips the test where Selenium or Chromium is absent."""
    webdriver = pytest.importorskip(
        "selenium.webdriver", reason="the browser tests run on Debian's toolchain"
    )
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in (*FLAGS.split(), f"--window-size={width},{height}"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(service=Service(program("chromedriver")), options=options) as driver:
        yield Page(driver)
