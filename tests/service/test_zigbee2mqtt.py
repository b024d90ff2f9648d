"""The real Zigbee2MQTT, with its default settings and a fake radio."""

import json
import os
import subprocess
from pathlib import Path

import pandas as pd

from motewise.service.history import export_history

SLEEPER = {"model": "TH01", "maker": "eWeLink"}
MAINS = {"model": "air", "maker": "test", "mains": True}
DEVICES = [
    {"name": "hall/north", **SLEEPER, "values": {"temperature": 20, "humidity": 40, "battery": 90}},
    {"name": "office", **MAINS, "values": {"temperature": 22, "humidity": 45, "co2": 600}},
    {"name": "stubborn", **MAINS, "refuses": True, "values": {"temperature": 23}},
]


class Bridge:
    def __init__(self, bench):
        self.bench, self.output = bench, bench.folder / "radio.jsonl"
        devices = [device | {"address": f"0x{at + 10:016x}"} for at, device in enumerate(DEVICES)]
        settings = {
            "version": 5,
            "mqtt": {"server": bench.broker.url},
            "serial": {"port": "none"},
            "ota": {"disable_automatic_update_check": True},
            "advanced": {"log_output": ["file"]},
            "devices": {device["address"]: {"friendly_name": device["name"]} for device in devices},
        }
        (bench.folder / "devices.json").write_text(json.dumps(devices))
        (bench.folder / "configuration.yaml").write_text(json.dumps(settings))
        self.start()

    def start(self):
        bench, script = self.bench, Path(__file__).parent / "outside" / "fake_radio.js"
        paths = {
            "ZIGBEE2MQTT_DATA": bench.folder,
            "NODE_PATH": bench.tool("zigbee2mqtt/node_modules"),
        }
        with self.output.open("w") as output:
            command = [bench.tool("node/bin/node"), script]
            self.process = bench.start(
                command, env=os.environ | paths, stdin=subprocess.PIPE, stdout=output
            )
        bench.wait_for(
            lambda: "ready" in self.output.read_text() or self.process.poll() is not None
        )
        assert self.process.poll() is None

    def measure(self, name, quantity, value, report=True):
        line = {"name": name, "quantity": quantity, "value": value, "report": report}
        print(json.dumps(line), file=self.process.stdin, flush=True)

    def taken(self, name, command):
        lines = [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]
        return [
            line for line in lines if (line.get("name"), line.get("command")) == (name, command)
        ]


def stored(bench, name, quantity):
    table = export_history(bench.store)
    return (
        table.query("id == @name and quantity == @quantity")["value"].tolist()
        if "quantity" in table
        else []
    )


def test_devices_are_found_and_cached_values_are_not_readings(bench):
    _, peer = bench.start_broker(), bench.peer("zigbee2mqtt/office")
    bridge = Bridge(bench)
    bench.wait_for(lambda: "co2" in peer.last("zigbee2mqtt/office"))  # it has been set up
    service = bench.service(gateway="zigbee2mqtt", interval=0.5)
    bridge.measure("office", "temperature", 22)
    bridge.measure("hall/north", "temperature", 20.5)
    bench.wait_for(lambda: stored(bench, "hall/north", "temperature"))
    bench.wait_for(lambda: service.estimate() is not None and len(service.estimate()) == 6)
    units = service.estimate()["unit"].groupby("quantity").first().to_dict()
    assert units == {"temperature": "°C", "humidity": "%", "co2": "ppm"}
    bench.wait_for(
        lambda: bench.state(service.url, sensor="office").get("detail", {}).get("rule") == [1, 3600]
    )

    for quantity, value in [("humidity", 47), ("humidity", 47), ("co2", 700), ("temperature", 24)]:
        bridge.measure("office", quantity, value)
    bench.wait_for(lambda: stored(bench, "office", "temperature") == [22, 24])
    assert stored(bench, "office", "humidity") == [45, 47]
    assert stored(bench, "office", "co2") == [600, 700]

    bridge.process.terminate()
    assert "offline" in bench.problem(service, "gateway")
    bridge.process.wait()
    cached = service.counts["cached"]
    bridge.start()
    bench.wait_for(lambda: service.counts["cached"] >= cached + 2)  # its cache, sent on starting
    assert stored(bench, "office", "temperature") == [22, 24]

    service.stop()
    bridge.measure("office", "co2", 700, report=False)
    peer = bench.peer("zigbee2mqtt/office")
    bench.wait_for(lambda: bridge.measure("office", "temperature", 26) or peer.messages)
    service = bench.service(gateway="zigbee2mqtt", interval=0.5)
    bench.wait_for(lambda: "`qos: 1` under `device_options`" in " ".join(service.notices))
    # One poll catches up on what was missed. Each quantity's answer comes by itself.
    bench.wait_for(lambda: stored(bench, "office", "co2") == [600, 700, 700])
    assert stored(bench, "office", "temperature")[-1] == 26
    assert bridge.taken("hall/north", "read") == []


def test_an_alert_follows_a_rename_and_an_undone_rule_is_sent_again(bench):
    _, peer = bench.start_broker(), bench.peer("zigbee2mqtt/office")
    bridge, limits = Bridge(bench), pd.DataFrame({"id": ["office"], "alert_high": 25})
    bench.wait_for(lambda: "co2" in peer.last("zigbee2mqtt/office"))
    table = limits[["id"]].assign(quantity="temperature", deadband=0.25, heartbeat=1800)
    service = bench.service(gateway="zigbee2mqtt", interval=0.5, limits=limits, apply=table)

    def events(kind):
        return export_history(bench.store, what="events").query("kind == @kind")

    bench.wait_for(lambda: len(events("reporting")))
    bridge.measure("office", "temperature", 27)
    bench.wait_for(lambda: len(events("alert")))
    peer.send([("zigbee2mqtt/bridge/request/device/rename", {"from": "office", "to": "lab"})])
    bench.wait_for(lambda: events("alert")["id"].item() == "lab")
    bridge.measure("office", "temperature", 29)
    bench.wait_for(lambda: events("alert")["worst"].item() == 29)
    assert events("alert")["ended"].isna().all()
    assert stored(bench, "lab", "temperature")[-2:] == [27, 29]
    assert not [problem for problem in service.problems if "limit" in problem]
    bridge.measure("office", "temperature", 21)
    bench.wait_for(lambda: events("alert")["ended"].notna().all())

    peer.send([("zigbee2mqtt/bridge/request/device/configure", {"id": "lab"})])
    bench.wait_for(lambda: len(events("reporting")) == 3)
    assert events("reporting")["value"].tolist() == [1, 0, 1]
    assert "Zigbee2MQTT has set another" in events("reporting")["text"].iloc[1]
    rules = [line["payload"][0] for line in bridge.taken("office", "configReport")]
    assert [rule["repChange"] for rule in rules if rule["maxRepIntval"] == 1800] == [25, 25]


def test_a_reporting_table_is_applied_only_when_asked(bench):
    _, peer = bench.start_broker(), bench.peer("zigbee2mqtt/bridge/request/#")
    bridge, settings = Bridge(bench), {"gateway": "zigbee2mqtt", "interval": 0.5}
    with bench.service(**settings) as service:
        bench.wait_for(lambda: service.estimate() is not None)
    assert peer.messages == []
    table = pd.DataFrame(
        {
            "id": ["office", "office", "hall/north", "stubborn", "nobody"],
            "quantity": ["temperature", "co2", "temperature", "temperature", "temperature"],
            "deadband": [0.25, 30, 0.3, 0.5, 0.5],
            "heartbeat": 1800,
        }
    )
    service = bench.service(apply=table, **settings)

    def states():
        return service.applied()["state"].tolist()

    bench.wait_for(lambda: states() == ["took", "took", "waiting", "refused", "refused"])
    rules = [line["payload"][0] for line in bridge.taken("office", "configReport")]
    assert {r["repChange"] for r in rules if r["maxRepIntval"] == 1800} == {25, 30e-6}
    bench.wait_for(lambda: "'hall/north' must wake first" in " ".join(service.notices))
    bench.wait_for(
        lambda: bridge.measure("hall/north", "temperature", 20.5) or states()[2] == "took", 1
    )
    bench.wait_for(lambda: "taken by 2 of 4 devices" in " ".join(service.notices))
    bench.wait_for(
        lambda: (
            bench.state(service.url, sensor="office", quantity="co2")["detail"]["rule"]
            == [30, 1800]
        )
    )
    events = export_history(bench.store, what="events").query("kind == 'reporting'")
    assert events.groupby("id")["value"].min().to_dict() == {
        "office": 1,
        "hall/north": 1,
        "stubborn": 0,
        "nobody": 0,
    }
