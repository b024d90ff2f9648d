import signal
import time

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from motewise._runtime.errors import InputError
from motewise.files.gateways.gateway import Gateway
from motewise.service.history import export_history
from motewise.service.settings import PAGE_PASSWORD

IDS = ["<img src=x onerror=alert(1)>", "</script><b>bold", 'a"}\\n{b', "+/#", "$SYS"]
SENSORS = pd.DataFrame({"id": IDS, "x": [0, 10, 0, 10, 5], "y": [0, 0, 8, 8, 4]})
LONG, DESKTOP, PHONE = "365d", 1280, 360


def reading(name, payload):
    usual = Gateway()
    return usual.topic(usual.layout.reading_topic, name), payload


def test_three_commands_reach_a_moving_map(bench, browser):
    bench.start_broker()
    port = bench.free_port()
    commands = [bench.command("emulate"), bench.command("serve", "--port", port)]
    url = f"http://127.0.0.1:{port}/"
    bench.wait_for(lambda: bench.fetch(url)[0])
    browser.open(url)
    bench.wait_for(lambda: browser.texts("#saved") == ["80%"])
    before, time = browser.each("#mean-map .plan canvas", "n.toDataURL()"), browser.texts("#time")
    bench.wait_for(lambda: browser.texts("#time") != time)
    assert browser.each("#mean-map .plan canvas", "n.toDataURL()") != before
    assert len(browser.texts("#spread-map circle")) == len(browser.texts("#rows .estimate")) == 60
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert loaded
    assert all(entry["name"].startswith(url) for entry in loaded)
    assert [line for line in browser.get_log("browser") if "503" not in line["message"]] == []
    for command in commands:
        command.terminate()
    assert [command.wait(60) for command in commands] == [0, 0]


def test_a_hung_service_and_a_dead_one_look_old_everywhere(bench, browser, plant):
    _, peer = bench.start_broker(), bench.peer("motewise/status")
    service = bench.serve(plant[0], "--interval", LONG, "--budget", 0)
    peer.send(reading(name, str(20 + at)) for at, name in enumerate(plant[0]["id"]))
    browser.open(service.url, PHONE)

    def looks_live():
        return browser.texts("#status")[0].startswith("Live") and "read" in browser.texts(
            "#rows .pill"
        )

    def check_that_it_looks_old():
        bench.wait_for(lambda: "No answer" in browser.texts("#status")[0])
        browser.each("#rows tr:last-child", "n.scrollIntoView()")
        assert browser.in_view("#status")
        assert browser.texts("#rows .pill:first-child") == ["old"] * 12
        assert not {"now", "read"} & set(browser.texts("#rows td, #rows .pill"))
        assert set(browser.each(".data", "getComputedStyle(n).filter")) == {"grayscale(1)"}
        bench.wait_for(lambda: not peer.last("motewise/status")["online"])
        assert "died, hung" in peer.last("motewise/status")["problems"][0]

    bench.wait_for(looks_live)
    with bench.frozen(service):
        check_that_it_looks_old()
    bench.wait_for(lambda: looks_live() and peer.last("motewise/status")["online"])
    service.send_signal(signal.SIGKILL)
    check_that_it_looks_old()


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_building(bench, browser, width):
    _, peer = bench.start_broker(), bench.peer()
    ids = ["r10", "r11", "r12", "r1", "cold store beside the loading bay"]
    sensors = SENSORS.assign(id=ids, floor=list("00110"), alert_high_co2=1000)
    gateway, units = {"field": "temperature,co2"}, {"temperature": "°C", "co2": "ppm"}
    service = bench.service(sensors, interval=0.5, budget=0, gateway=gateway, units=units)
    browser.open(service.url, width)

    def wait_for(condition):
        def reporting():
            values = [{"temperature": 20 + at, "co2": 700 + 100 * at} for at in range(5)]
            peer.send(map(reading, ids, values))
            return condition()

        bench.wait_for(reporting, 0.2)

    text = f"{ids[4]} is above its co2 limit of 1000 ppm, at 1100 ppm"
    wait_for(lambda: text in browser.texts("#troubles button") and browser.texts("#rows tr"))
    assert browser.in_view("#troubles li:first-child")
    wait_for(lambda: text in browser.texts("#events button"))
    wait_for(lambda: browser.texts("#rows td:nth-child(3) span")[0] == "20 °C")
    Select(browser.find_element("id", "quantity")).select_by_visible_text("co2 (ppm)")
    wait_for(lambda: browser.texts("#rows button") == [ids[4], "r10", "r11"])
    browser.each("#rows tr:first-child", "n.scrollIntoView({block: 'center'})")
    assert browser.in_view("#rows tr:first-child :is(td:first-child, .pill, td:nth-child(3))")
    assert browser.each("html", "n.scrollWidth - n.clientWidth") == [0]

    browser.tap("#rows tr:first-child button")
    wait_for(lambda: len(browser.texts("#chart circle")) > 2)
    assert browser.in_view("#chart")
    assert browser.texts("#chart .unit") == ["co2 (ppm)"]
    assert "1000" in browser.texts("#chart .value")
    assert browser.texts("#chart .time")
    assert len(browser.texts("#chart .limit")) == 1
    browser.tap("#detail form button")
    wait_for(lambda: browser.each("#detail", "n.open") == [False])

    Select(browser.find_element("id", "floor")).select_by_value("1")
    wait_for(lambda: browser.each("#mean-map circle", "n.dataset.id") == ["r12", "r1"])
    Select(browser.find_element("id", "floor")).select_by_value("0")
    browser.find_element("id", "find").send_keys("r1")
    wait_for(lambda: len(browser.texts("#rows tr")) == 8)  # on every floor, in both quantities
    assert browser.in_view("#find, #rows tr:first-child")
    wait_for(lambda: browser.texts("#mean-map text") == ["r1"])
    assert browser.texts("#rows button")[0] == "r1"
    assert browser.texts("#mean-map h2") == ["Estimated co2, floor 1"]


def test_one_reading_is_one_colour_and_no_positions_no_map(bench, browser):
    _, peer = bench.start_broker(), bench.peer()
    for sensors in (SENSORS, SENSORS[["id"]]):
        with bench.service(sensors, interval=LONG, budget=0) as service:
            peer.send([reading("+/#", "21.5")])
            browser.open(service.url)
            bench.wait_for(lambda: "21.5" in browser.texts("#rows td"))
            bench.wait_for(lambda: "read" in browser.texts("#rows .pill"))
            assert browser.each("#maps", "n.hidden") == ["x" not in sensors]
            if "x" in sensors:
                assert browser.texts("#mean-map .scale span") == ["", "21.50 everywhere"]
                pixels = "n.getContext('2d').getImageData(0, 0, n.width, n.height).data.buffer"
                assert browser.each(
                    "#mean-map canvas", f"new Set(new Uint32Array({pixels})).size"
                ) == [1, 1]


def test_ids_stay_text_on_the_page_and_in_metrics(bench, browser):
    _, peer = bench.start_broker(), bench.peer()
    service = bench.service(SENSORS, interval=0.2, budget="100%")
    browser.open(service.url)

    def last_one_is_silent():
        peer.send(reading(name, str(value)) for value, name in enumerate(IDS[:-1]))
        return browser.texts("#troubles button") == ["$SYS has gone silent"]

    bench.wait_for(last_one_is_silent)
    bench.wait_for(lambda: len(browser.texts("#mean-map title")) == 5)
    assert sorted(browser.texts("#rows td:first-child")) == sorted(IDS)
    assert [text.rpartition(": ")[0] for text in browser.texts("#mean-map title")] == IDS
    bench.wait_for(lambda: len(browser.texts("#troubles button")) == 5)
    assert browser.texts("main img, main .lists b, #rows b") == []
    browser.find_element("id", "find").send_keys("+/#")
    bench.wait_for(lambda: browser.texts("#rows button") == ["+/#"])
    assert [line for line in browser.get_log("browser") if "503" not in line["message"]] == []
    families = text_string_to_metric_families(bench.fetch(f"{service.url}/metrics")[1])
    estimates = next(family for family in families if family.name == "motewise_estimate")
    assert [sample.labels["sensor"] for sample in estimates.samples] == IDS


def test_an_operator_acts_by_keyboard_alone_while_the_page_refreshes(bench, browser, monkeypatch):
    monkeypatch.setenv(PAGE_PASSWORD, "küche")
    _, peer = bench.start_broker(), bench.peer()
    sensors = pd.DataFrame({"id": ["a", "b", "c"], "zone": ["cold", "cold", "hall"]})
    service = bench.service(sensors, limits={"cold": (2, 8), "c": (0, 30)}, interval=LONG, budget=0)
    peer.send([reading("a", "4"), reading("b", "9"), reading("c", "20")])
    browser.open(service.url)
    bench.wait_for(lambda: browser.texts("#troubles h3") == ["cold: 1 alert"])
    browser.tab_to("c")
    peer.send([reading("c", "31")])  # which moves its row up
    bench.wait_for(lambda: browser.texts("#rows button") == ["b", "c", "a"])
    assert browser.focus() == "c"
    browser.tab_to("Acknowledge b")
    peer.send([reading("b", "12.5"), reading("a", "10")])
    bench.wait_for(lambda: "cold: 2 alerts" in browser.texts("#troubles h3"))
    assert browser.focus() == "Acknowledge b"

    browser.press(Keys.ENTER, "Ann", Keys.TAB, "<i>door", Keys.TAB, "wrong", Keys.ENTER)
    bench.wait_for(lambda: browser.texts("#act-error") == ["The password is wrong"])
    browser.press(Keys.BACKSPACE * 5, "küche", Keys.ENTER)
    bench.wait_for(lambda: "acknowledged by Ann: <i>door" in str(browser.texts("#events small")))
    assert browser.focus() == "Needs attention"
    events = export_history(bench.store, what="events").set_index("id")
    assert events["acknowledged_by"].dropna().to_dict() == {"b": "Ann"}

    browser.tab_to("Mute cold")
    browser.press(Keys.ENTER, Keys.TAB, Keys.ENTER)
    bench.wait_for(lambda: browser.texts("#rows .pill").count("muted") == 2)
    browser.tab_to("c")
    browser.press(Keys.ENTER)
    bench.wait_for(lambda: browser.each("#detail", "n.open") == [True])
    browser.tab_to("Set limits")
    browser.press(Keys.ENTER, Keys.TAB, "35", Keys.ENTER)
    bench.wait_for(lambda: "Ann set its value limits: high 35" in str(browser.texts("#detail-log")))
    assert "0 to 35" in browser.texts("#detail-note")[0]
    browser.press(Keys.ESCAPE)
    browser.tab_to("Filter by sensor or zone")
    browser.press("HALL")
    bench.wait_for(lambda: browser.each("#events [data-id]", "n.dataset.id") == ["c"])


def test_another_sites_page_cannot_make_a_browser_act(bench, browser):
    bench.start_broker()
    service = bench.service(SENSORS, interval=LONG, budget=0)
    (other := bench.folder / "other.html").write_text("<title>Another site</title>")
    script = """
        const [url, mode, done] = arguments, headers = {"Content-Type": "application/json"};
        const body = JSON.stringify({act: "mute", id: "$SYS", by: location.protocol, for: "1h"});
        fetch(url, {method: "POST", mode, headers, body}).then(() => done(), () => done());
    """
    for page in (other.as_uri(), service.url):
        browser.open(page)
        for mode in ("no-cors", "cors"):
            browser.execute_async_script(script, f"{service.url}/act", mode)
    assert export_history(bench.store, what="acts")["by"].tolist() == ["http:"]


def test_nothing_unseen_looks_safe(bench, browser):
    """One fridge dies warm, one dies cold, and one was not heard for an hour."""
    _, peer = bench.start_broker(), bench.peer()
    ids = ["warm", "dead", "back", "new"]
    sensors, now = pd.DataFrame({"id": ids, "zone": "cold"}), time.time()
    limits = {"cold": (2, 8), "nobody": (0, 1)}
    service = bench.service(sensors, limits=limits, discover=True, interval=1, budget=0)
    past = [
        (name, minute, 4 + minute % 3 / 10) for minute in range(120, 70, -1) for name in ids[:3]
    ]
    past += [
        ("warm", 70, 11.9),
        *(("back", minute, 4.5 + minute / 10) for minute in range(9, -1, -1)),
    ]
    peer.send(reading(n, {"value": value, "time": now - 60 * minute}) for n, minute, value in past)
    browser.open(service.url)

    def rows():
        cells = "[n.dataset.id, [n.querySelector('.pill').textContent, n.cells[2].textContent]]"
        return dict(browser.each("#rows tr", cells))

    expected = {"warm": ["alert", "11.9"], "dead": ["unknown", "4.2"], "back": ["inside", "4.5"]}
    bench.wait_for(lambda: rows() == expected | {"new": ["unknown", "–"]})  # noqa: RUF001
    assert browser.each("#calm", "n.hidden") == [True]
    bench.wait_for(lambda: "'nobody' is unused" in browser.texts("#attention")[0])
    browser.each("#rows [data-id=back] button", "n.click()")
    bench.wait_for(lambda: len(browser.texts("#chart circle")) == 60)
    assert max(browser.each("#chart .gap", "n.getBBox().width")) > 300
    assert browser.each("#chart .line", "n.getAttribute('d').split('M').length - 1") == [2]
    assert browser.each("#chart .estimate", "n.getAttribute('d')") == [""]


def test_the_server(bench):
    broker = bench.start_broker()
    service = bench.service(SENSORS, budget=0)
    status, _, headers = bench.fetch(service.url)
    assert (status, service.url.startswith("http://127.0.0.1:")) == (200, True)
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert bench.state(service.url, sensor="+/#", floor="none")["table"]  # before any reading
    for path in ("", "state.json", "events.json", "act", "healthz", "metrics"):
        assert bench.fetch(f"{service.url}/{path}", Host="site.invalid")[0] == 400
    with pytest.raises(InputError, match="another port"):
        bench.service(SENSORS, port=service.url.rpartition(":")[2], store=bench.folder / "other")
    broker.stop()
    bench.wait_for(lambda: bench.fetch(f"{service.url}/healthz")[0] == 503)
    broker.start()
    bench.wait_for(lambda: bench.fetch(f"{service.url}/healthz")[0] == 200)
