"""Acts over MQTT and HTTP, the settings file, and exports by date."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection

import pandas as pd
import pytest

from motewise._runtime.errors import InputError
from motewise.service.events import Event
from motewise.service.history import export_history
from motewise.service.settings import PAGE_PASSWORD
from motewise.service.settings_file import SettingsFile

ROOMS = pd.DataFrame({"id": ["a", "b", "c.1"], "zone": ["cold", "cold", "hall"]})
QUIET = {"interval": "365d", "budget": 0}
ACKNOWLEDGE = {"act": "acknowledge", "id": "a", "by": "Ann"}


def post(service, act, **headers):
    with closing(HTTPConnection(service.url.removeprefix("http://"))) as connection:
        connection.request(
            "POST", "/act", json.dumps(act), {"Content-Type": "application/json"} | headers
        )
        return (response := connection.getresponse()).status, json.load(response)


def highs(bench, service):
    return {row["id"]: row["limits"][1] for row in bench.state(service.url)["table"]}


def test_acts_over_mqtt_are_answered_and_stored_and_a_limit_outlasts_a_restart(bench):
    _, peer = bench.start_broker(), bench.peer("motewise/acts", "motewise/alerts")
    peer.send([("motewise/mute", {"id": "*", "by": "Eve", "for": "1h"})], retain=True)

    def act(name, **values):
        before = len(peer.read("motewise/acts"))
        peer.send([(f"motewise/{name}", {"by": "Ann"} | values)])
        return bench.wait_for(lambda: peer.read("motewise/acts")[before:])[0]

    with bench.service(ROOMS, limits={"cold": (2, 8)}, **QUIET) as service:
        assert "retained" in bench.wait_for(lambda: peer.last("motewise/acts"))["error"]
        peer.send([("motewise/sensors/a/reading", "6")])
        assert "done" in act("limit", id="cold", alert_high=5, note="=vaccines")
        assert bench.wait_for(lambda: peer.last("motewise/alerts").get("alerts"))[0]["id"] == "a"
        assert "done" in act("limit", id="b", alert_high=None)
        for name, values, words in [
            ("limit", {"id": "a", "alert_low": 7}, "must be below"),
            ("limit", {"id": "a", "alert_high": "warm"}, "alert_high"),
            ("limit", {"id": "a", "alert_high": 1, "quantity": "co2"}, "quantity"),
            ("mute", {"id": "a"}, "needs a length"),
            ("acknowledge", {"id": "colt"}, "'cold'"),
            ("acknowledge", {"id": "a", "by": " "}, "by"),
        ]:
            assert words in act(name, **values)["error"]
        peer.send([("motewise/acknowledge", text) for text in ("[", "[]", b"\xff")])
        bench.wait_for(lambda: str(peer.read("motewise/acts")).count("send a JSON object") == 3)
        assert service.problems == []
    peer.send([("motewise/mute", "")], retain=True)
    service = bench.service(ROOMS, limits={"cold": (2, 9)}, **QUIET)
    assert highs(bench, service) == {"a": 5, "b": 9, "c.1": None}
    acts = export_history(bench.store, what="acts")
    assert acts[["act", "id", "note"]].to_numpy().tolist() == [
        ["limit", "a", "=vaccines"],
        ["limit", "b", "=vaccines"],
        ["limit", "b", ""],
    ]


def test_only_the_page_itself_acts_and_beyond_loopback_only_with_the_password(bench, monkeypatch):
    bench.start_broker()
    monkeypatch.setattr("motewise.service.web.acting.WRONG_PASSWORD_SECONDS", 0)
    with bench.service(ROOMS, **QUIET) as service:
        for headers in [
            {"Origin": "http://site.invalid"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
            {"Content-Type": "text/plain"},
            {"X-Forwarded-For": "192.0.2.1"},
        ]:
            assert post(service, ACKNOWLEDGE, **headers)[0] == 403
        assert post(service, ACKNOWLEDGE | {"id": "z"})[0] == 400
        assert post(service, ACKNOWLEDGE, Origin=service.url) == (
            200,
            {"done": "Ann acknowledged a"},
        )
    proxied = QUIET | {"allowed_hosts": ["plant.invalid"]}
    with bench.service(ROOMS, **proxied) as service:
        assert PAGE_PASSWORD in post(service, ACKNOWLEDGE)[1]["error"]
    monkeypatch.setenv(PAGE_PASSWORD, "küche 1")
    service, right = bench.service(ROOMS, **proxied), {"X-Password": "k%C3%BCche%201"}
    assert post(service, ACKNOWLEDGE)[0] == 403
    assert post(service, ACKNOWLEDGE, **{"X-Password": "k"})[0] == 403
    assert post(service, ACKNOWLEDGE, **right, Origin="https://site.invalid")[0] == 403
    assert post(service, ACKNOWLEDGE, **right, Origin="https://plant.invalid")[0] == 200
    assert len(export_history(bench.store, what="acts")) == 2


def test_changed_limits_need_no_restart_and_bad_ones_change_nothing(bench, monkeypatch):
    monkeypatch.setattr("motewise.service.serving._WATCH_SECONDS", 0.05)
    bench.start_broker()
    ROOMS.to_csv(bench.folder / "rooms.csv", index=False)
    file, top = bench.folder / "all.toml", "sensors = 'rooms.csv'\nunits.value = '°C'\n"
    file.write_text(f"{top}[[limits]]\nzone = 'cold'\nalert_high = 8")
    service = bench.service(settings_file=file, **QUIET)
    assert highs(bench, service) == {"a": 8, "b": 8, "c.1": None}
    file.write_text(f"{top}[[limits]]\nid = 'b'\nalert_high = '50 °F'\nalert_delay = '1h'")
    bench.wait_for(lambda: highs(bench, service) == {"a": None, "b": 10, "c.1": None})
    bench.wait_for(lambda: "left a with no limit" in str(service.notices))
    for text, words in [
        (f"{top}[[limits]]\nid = 'b'\nalert_high = ", "not valid TOML"),
        (f"{top}[[limits]]\nid = 'b'\nalert_low = 1\nalert_hihg = 9", "'alert_hihg' is no key"),
        ("", "has lost its settings"),
    ]:
        file.write_text(text)
        bench.wait_for(lambda words=words: words in str(service.problems))
        assert highs(bench, service)["b"] == 10
    file.write_text(f"{top}retention = '9d'\nlimits = {{'c.1' = [0, 30]}}")
    bench.wait_for(lambda: "need a restart" in str(service.notices))
    assert (highs(bench, service)["c.1"], service.problems) == (30, [])
    file.write_text(f"{top}limits = 'limits.csv'")
    for high in (21, 22):
        (bench.folder / "limits.csv").write_text(f"id,alert_high\na,{high}")
        bench.wait_for(lambda high=high: highs(bench, service)["a"] == high)


def test_what_is_given_directly_wins_over_the_file(tmp_path):
    (file := tmp_path / "all.toml").write_text(
        "port = 1\nstore = 'a.sqlite'\nsensors = 'a.csv'\ngateway = 'zigbee2mqtt'"
    )
    given = ["b.csv", None, None, None, None]
    read = SettingsFile(file, given, None, {"port": 2, "gateway": {"field": "co2"}})
    assert (read.tables["sensors"], read.settings.port) == ("b.csv", 2)
    assert (read.settings.store, read.settings.gateway.preset) == (
        tmp_path / "a.sqlite",
        "zigbee2mqtt",
    )
    for text, words in [
        ("[[limits]]\nid = 'a'\nport = 1", "'port' is no key"),
        ("sensors = 1", "path"),
        ("[units]\nco2 = 'ppm'\nlimits = 'limits.csv'", "put limits at the top"),
    ]:
        file.write_text(text)
        with pytest.raises(InputError, match=words):
            SettingsFile(file, given, None, {})


@pytest.mark.parametrize(("retention", "kept"), [(None, [9, 4, 10, 5]), ("30d", [10, 5])])
def test_old_readings_and_alerts_are_deleted_only_if_asked(bench, retention, kept):
    _, peer, now = bench.start_broker(), bench.peer(), time.time()
    settings = QUIET | {"limits": {"a": (2, 8)}}
    with bench.service(ROOMS, **settings):
        days = {9: 50, 4: 40, 10: 20, 5: 10}
        topic = "motewise/sensors/a/reading"
        peer.send((topic, {"value": value, "time": now - 86400 * days[value]}) for value in days)
        bench.wait_for(lambda: len(export_history(bench.store)) == 4)
    with bench.service(ROOMS, retention=retention, **settings):
        bench.wait_for(lambda: export_history(bench.store)["value"].tolist() == kept)
    assert sorted(export_history(bench.store, what="events")["worst"].dropna()) == kept[::2]


def test_dates_bound_an_export(cli, open_store, tmp_path):
    day = pd.Timestamp("2025-03-07", tz="UTC").timestamp()
    spans = {"before": (-9, -1), "into": (-1, 1), "late": (23.9, 30), "after": (24, 25)}
    with closing(open_store(tmp_path / "live.sqlite", ROOMS)) as store, store.db as db:
        store.journal.record(
            Event("alert", "open", "", 0, None, 9, ""),
            *(
                Event("alert", n, "", day + 3600 * a, day + 3600 * b, 9, "")
                for n, (a, b) in spans.items()
            ),
        )
        db.executemany(
            "INSERT INTO readings (sensor, time, value, status, stamp) VALUES (1, ?, ?, 'late', 0)",
            [(day + 3600 * hour, hour) for hour in (-1, 0, 12, 23, 24)],
        )

    def exported(column, *options):
        assert cli("history", "live.sqlite", "--out", "out.csv", *options).status == 0
        return pd.read_csv("out.csv")[column].tolist()

    whole_day = "--from", "2025-03-07", "--to", "2025-03-07"
    assert exported("id", "--what", "events", *whole_day) == ["open", "into", "late"]
    assert exported("value", *whole_day) == [0, 12, 23]
    assert exported("value", "--to", "2025-03-07T12:30+01:00") == [-1, 0]
    for what in ("readings", "estimates", "acts"):
        assert exported("id", "--what", what, "--from", "2030-01-01") == []
    assert "no time" in cli("history", "live.sqlite", "--from", "7/3/25").err
