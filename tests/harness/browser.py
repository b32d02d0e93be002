"""A real, headless Chromium."""

import contextlib
import os
import time

import pytest

from harness.machine import program, wait_for

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars"
)


class Page:
    def __init__(self, driver):
        self.driver = driver

    @staticmethod
    def until(condition, what="the page"):
        """Asking a browser is costly, so this asks less often than wait_for does."""
        return wait_for(lambda: condition() or time.sleep(0.1), what)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].filter(node => node.checkVisibility())"
        return self.driver.execute_script(script + ".map(node => node.innerText ?? '')", selector)

    def wait(self, selector, text=""):
        """Waits until something visible matches and holds `text`, and gives all of its text."""
        found = self.until(lambda: [t for t in self.texts(selector) if text in t], f"{text!r} in {selector}")
        return found[0]

    def find(self, selector):
        self.wait(selector)
        return self.driver.find_element("css selector", selector)

    def expect(self, selector, texts):
        """Waits until the visible matches have just these texts, each with its white space folded."""

        def found():
            return [" ".join(text.split()) for text in self.texts(selector)]

        with contextlib.suppress(AssertionError):
            self.until(lambda: found() == texts)
        assert found() == texts

    def script(self, code, *arguments):
        return self.driver.execute_script(code, *arguments)

    def click(self, selector, text=""):
        self.wait(selector, text)
        script = "return [...document.querySelectorAll(arguments[0])].find(node => node.checkVisibility()"
        self.script(script + " && node.innerText.includes(arguments[1]))", selector, text).click()

    def press(self, keys):
        self.driver.switch_to.active_element.send_keys(keys)

    def focused(self, attribute):
        return self.driver.switch_to.active_element.get_attribute(attribute)

    def choose(self, selector, value):
        self.find(selector).find_element("css selector", f"option[value='{value}']").click()

    def filter(self, words):
        box = self.find("#filter")
        box.send_keys("\b" * len(box.get_attribute("value")) + words)

    def open_job(self, job_id):
        self.click(f'a[title^="{job_id}:"]')
        self.wait("#job h2", job_id)
        self.wait("#job .tabs")

    @contextlib.contextmanager
    def emulating(self, width, height, scheme="light"):
        """Gives the page a screen of that size, and a light or dark colour scheme."""
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
            self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})

    def image_sizes(self):
        """Of the job's images, once all are decoded."""
        script = "return [...document.images].map(image => [image.naturalWidth, image.naturalHeight])"
        self.until(lambda: all(width for width, _ in self.driver.execute_script(script)), "the images")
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
    options.add_argument(
        "--host-resolver-rules=MAP paddock.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    )
    options.accept_insecure_certs = True  # A test's own authority signs its proxy's certificate.
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(service=Service(program("chromedriver")), options=options) as driver:
        yield Page(driver)
