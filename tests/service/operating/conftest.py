import json
import os

import pytest
from selenium import webdriver

from motewise.service.settings import NOTIFY, PAGE_PASSWORD

DESKTOP = 1280


@pytest.fixture(autouse=True)
def nobody_real(monkeypatch):
    for name in (NOTIFY, PAGE_PASSWORD):
        monkeypatch.delenv(name, raising=False)


class Ntfy:
    """A real ntfy on loopback."""

    def __init__(self, bench):
        self._bench, self._address = bench, f"127.0.0.1:{bench.free_port()}"
        self.url = f"ntfy://{self._address}/cold"
        (bench.folder / "ntfy.yml").write_text("visitor-request-limit-burst: 100000")
        command = [bench.tool("notify/bin/ntfy"), "serve", "--config", "ntfy.yml"]
        bench.start([*command, "--listen-http", self._address, "--log-level", "error"])
        bench.wait_for(lambda: bench.fetch(f"http://{self._address}/v1/health")[0])

    def messages(self, ending=""):
        status, text, _ = self._bench.fetch(f"http://{self._address}/cold{ending}/json?poll=1")
        assert status == 200
        return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def ntfy(bench):
    return Ntfy(bench)


class Browser(webdriver.Chrome):
    def open(self, url, width=DESKTOP):
        size = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.get("about:blank")
        self.get_log("browser")
        self.get(url)

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map((n) => {expression})"
        return self.execute_script(script, selector)

    def texts(self, selector):
        return self.each(selector, "n.textContent")

    def in_view(self, selector):
        boxes = self.each(selector, "n.getBoundingClientRect().toJSON()")
        width, height = self.execute_script("return [innerWidth, innerHeight]")
        return boxes and all(
            0 <= box["left"] < box["right"] <= width and 0 <= box["top"] < box["bottom"] <= height
            for box in boxes
        )

    def press(self, *keys):
        webdriver.ActionChains(self, 0).send_keys(*keys).perform()

    def focus(self):
        """What a screen reader would call the focused element."""
        return self.switch_to.active_element.accessible_name

    def tab_to(self, name):
        for _ in range(40):
            if self.focus() == name:
                return
            self.press(webdriver.Keys.TAB)
        pytest.fail(f"the keyboard never reaches {name}")

    def tap(self, selector):
        """At a place, as a finger would: the element there may be redrawn at any moment."""
        (box, *_) = self.each(
            selector, "(n.scrollIntoView({block: 'center'}), n.getBoundingClientRect().toJSON())"
        )
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.execute_cdp_cmd(
                "Input.dispatchMouseEvent",
                place | {"type": kind, "button": "left", "clickCount": 1},
            )


@pytest.fixture(scope="session")
def chromium(program, tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    quiet = "disable-background-networking disable-component-update disable-sync no-first-run"
    for switch in f"headless disable-gpu disable-dev-shm-usage {quiet}".split():
        options.add_argument(f"--{switch}")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('profile')}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        with Browser(options, webdriver.ChromeService(program("chromedriver"))) as driver:
            yield driver


@pytest.fixture
def browser(chromium):
    yield chromium
    chromium.get("about:blank")
