"""Several quantities, alerts and faults on a real Mosquitto."""

import json
import re

import pandas as pd
import pytest

from motewise.files.readings import read_quantities
from motewise.plant.built_in import built_in_building
from motewise.readings.quantities import describe
from motewise.readings.rounds import Rounds
from motewise.service.emulator import emulate
from motewise.service.history import export_history

LONG = "365d"


def test_one_poll_brings_every_quantity_to_its_own_topic(bench):
    _, peer = bench.start_broker(), bench.peer("motewise/estimates/#")
    sensors, readings, _ = built_in_building()
    sensors, readings = sensors.iloc[::6], read_quantities(readings)
    readings = {name: readings[name][sensors["id"]].iloc[:50] for name in ("temperature", "co2")}
    units = {"temperature": "°C", "co2": "ppm"}
    history = {name: Rounds(readings[name], describe(name, unit)) for name, unit in units.items()}
    service = bench.service(sensors, history, emulated=True, ready=False, budget=2)
    done = emulate(sensors, readings, broker=bench.broker.url, speedup=1e9, rounds=5)
    assert (done.polls, done.readings, service.counts["fresh"]) == (10, 10, 10)
    stored = export_history(bench.store).set_index(["quantity", "time", "id"]).sort_index()
    for name, unit in units.items():
        topic, truth = f"motewise/estimates/{name}", readings[name].tz_localize("UTC")
        bench.wait_for(lambda topic=topic: sum(each["final"] for each in peer.read(topic)) == 5)
        report = peer.last(topic)
        assert (report["quantity"], report["unit"], set(stored.loc[name, "unit"])) == (
            name,
            unit,
            {unit},
        )
        read = {row["id"]: row["mean"] for row in report["sensors"] if row["fresh"]}
        assert read == pytest.approx(truth.loc[report["time"], list(read)].to_dict())
        assert stored.loc[name, "value"].tolist() == truth.stack()[stored.loc[name].index].tolist()
        assert len(read) == 2


def test_alerts_and_faults_are_published_logged_and_kept(bench, plant, caplog):
    _, peer = bench.start_broker(), bench.peer("motewise/+")
    history = plant[1].shift(freq=pd.Timestamp.now().floor("15min") - plant[1].index[-1])
    service = bench.service(plant[0], history, budget=0, limits={"T01": (None, 30), "T06": (0, 40)})

    def send(name, value, events):
        peer.send([(f"motewise/sensors/{name}/reading", json.dumps(value))])

        def about_it():
            found = peer.read("motewise/events")
            return [e for e in found if e["id"] == name and e["kind"] not in ("wild", "unknown")]

        return bench.wait_for(lambda: about_it()[events - 1 :])[-1]

    began = send("T01", 34.5, 1)
    assert (began["kind"], began["value"], began["ended"]) == ("alert", 34.5, None)
    assert began["text"] == "T01 is above its value limit of 30, at 34.5"
    assert began["text"] in caplog.text
    bench.wait_for(lambda: peer.last("motewise/alerts").get("alerts") == [began])
    assert send("T06", -127, 1)["kind"] == "error_code"
    bench.wait_for(lambda: service.estimate().query("alert").index.tolist() == ["T01"])
    ended = send("T01", history["T01"].iloc[-1], 2)
    assert ended["began"] == began["began"] < ended["ended"]
    bench.wait_for(lambda: peer.last("motewise/alerts")["alerts"] == [])
    kept = export_history(bench.store, what="events").set_index("kind")
    assert kept.loc["alert", "ended"] == pd.Timestamp(ended["ended"])
    assert pd.isna(kept.loc["error_code", "ended"])


def test_a_history_alone_names_the_sensors(bench, plant):
    bench.start_broker()
    service = bench.service(None, plant[1], budget=0)
    assert service.estimate().index.tolist() == list(plant[1])
    assert bench.state(service.url)["map"] is None


def test_home_assistants_topics_hold_no_users_text(bench):
    _, peer = bench.start_broker(), bench.peer("homeassistant/#", "motewise/state/+")
    ids = ["a/b", "a+b", "{{ x }}"]
    with bench.service(pd.DataFrame({"id": ids}), interval=LONG, home_assistant=True):
        bench.wait_for(lambda: len(peer.messages) == 7)
        peer.send([("homeassistant/status", "online")])
        bench.wait_for(lambda: len(peer.on("/config")) == 8)
    configs = {m.topic: json.loads(m.payload) for m in peer.on("/config")}
    assert all(re.fullmatch(r"homeassistant/device/[\w-]+/config", t, re.ASCII) for t in configs)
    assert [config["device"]["name"] for config in configs.values()] == ["motewise", *ids]
    assert all(peer.read(config["state_topic"]) for config in list(configs.values())[1:])
    bench.service(pd.DataFrame({"id": ids[:2]}), interval=LONG, home_assistant=True)
    (removal,) = bench.wait_for(lambda: [m for m in peer.on("/config") if not m.payload])
    assert configs[removal.topic]["device"]["name"] == ids[2]


def test_any_name_can_be_found(bench):
    _, peer = bench.start_broker(), bench.peer()
    names = [
        "NA",
        "time",
        "001",
        "1",
        "Hall",
        "hall",
        "co2",
        "hall co2",
        "a (°C)",
        "=1",
        "x/y",
        "nan",
    ]
    service = bench.service(gateway="zigbee2mqtt", interval=0.1, budget=0, limits={"later": (0, 1)})
    half_a_letter = {
        "friendly_name": "\ud800",
        "definition": {"exposes": [{"type": "numeric", "property": "co2"}]},
    }
    for junk in (b"\xff", "7", "[1]", json.dumps([half_a_letter]), "{"):
        peer.send((f"zigbee2mqtt/bridge/{topic}", junk) for topic in ("devices", "info", "state"))

    def has_refitted():
        count = service.counts["fresh"]
        values = [{"co2": 500 + at + count % 7} for at in range(len(names))]
        peer.send(zip([f"zigbee2mqtt/{name}" for name in names], values, strict=True))
        return re.search(r"fits_total [2-9]", bench.fetch(f"{service.url}/metrics")[1])

    bench.wait_for(has_refitted)
    assert service.estimate().index.tolist() == names
    assert service.estimate()["mean"].between(500, 520).all()
