import os

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families
from selenium import webdriver

from motewise._runtime.errors import InputError
from motewise.service.gateways.messages import Gateway
from motewise.service.gateways.presets import GatewaySettings

IDS = ["<img src=x onerror=alert(1)>", "</script><b>bold", 'a"}\\n{b', "+/#", "$SYS"]
SENSORS = pd.DataFrame({"id": IDS, "x": [0, 10, 0, 10, 5], "y": [0, 0, 8, 8, 4]})


@pytest.fixture
def browser(program, tmp_path, monkeypatch):
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    quiet = "disable-background-networking disable-component-update disable-sync no-first-run"
    for switch in f"headless disable-gpu disable-dev-shm-usage {quiet}".split():
        options.add_argument(f"--{switch}")
    options.add_argument(f"--user-data-dir={tmp_path / 'profile'}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((n) => n.textContent)"
    return browser.execute_script(script, selector)


def test_three_commands_reach_a_moving_map(bench, browser):
    bench.start_broker()
    port = bench.free_port()
    commands = [bench.command("emulate"), bench.command("serve", "--port", port)]
    url = f"http://127.0.0.1:{port}/"
    bench.wait_for(lambda: bench.fetch(url)[0])
    browser.get(url)
    bench.wait_for(lambda: texts(browser, "#saved") == ["80%"])
    picture = "return document.querySelector('#mean-map canvas').toDataURL()"
    before, time = browser.execute_script(picture), texts(browser, "#time")
    bench.wait_for(lambda: texts(browser, "#time") != time)
    assert browser.execute_script(picture) != before
    assert len(texts(browser, "#spread-map circle")) == len(texts(browser, "#rows .line")) == 60
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert loaded
    assert all(entry["name"].startswith(url) for entry in loaded)
    assert browser.get_log("browser") == []
    for command in commands:
        command.terminate()
    assert [command.wait(60) for command in commands] == [0, 0]
    bench.wait_for(lambda: "does not answer" in texts(browser, "#problems")[0])


def test_ids_stay_text_on_the_page_and_in_metrics(bench, browser):
    _, peer = bench.start_broker(), bench.peer()
    service = bench.service(SENSORS, interval=0.1, budget="100%")
    topics = Gateway(GatewaySettings.parse({}), IDS).reading_topics
    browser.get(service.url)

    def last_one_is_silent():
        peer.send((topics[name], str(value)) for value, name in enumerate(IDS[:-1]))
        return texts(browser, "#rows tr:first-child :is(td:first-child, .bad)") == [
            "$SYS",
            "silent",
        ]

    bench.wait_for(last_one_is_silent)
    bench.wait_for(lambda: len(texts(browser, "#mean-map title")) == 5)
    assert sorted(texts(browser, "#rows td:first-child")) == sorted(IDS)
    assert [text.rpartition(": ")[0] for text in texts(browser, "#mean-map title")] == IDS
    assert texts(browser, "#rows img, #rows b") == []
    browser.find_element("id", "find").send_keys("+/#")
    bench.wait_for(lambda: texts(browser, "#rows td:first-child") == ["+/#"])
    assert browser.get_log("browser") == []
    families = text_string_to_metric_families(bench.fetch(f"{service.url}/metrics")[1])
    estimates = next(family for family in families if family.name == "motewise_estimate")
    assert [sample.labels["sensor"] for sample in estimates.samples] == IDS


def test_the_server(bench):
    broker = bench.start_broker()
    service = bench.service(SENSORS)
    status, _, headers = bench.fetch(service.url)
    assert (status, service.url.startswith("http://127.0.0.1:")) == (200, True)
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert bench.fetch(f"{service.url}/state.json")[0] == 200  # before any reading
    for path in ("", "state.json", "healthz", "metrics"):
        assert bench.fetch(f"{service.url}/{path}", Host="site.invalid")[0] == 400
    with pytest.raises(InputError, match="--port"):
        bench.service(SENSORS, port=service.url.rpartition(":")[2], store=bench.folder / "other")
    broker.stop()
    bench.wait_for(lambda: bench.fetch(f"{service.url}/healthz")[0] == 503)
    broker.start()
    bench.wait_for(lambda: bench.fetch(f"{service.url}/healthz")[0] == 200)
