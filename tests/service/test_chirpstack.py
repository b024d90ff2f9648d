"""Uplinks are built, and downlinks parsed, with ChirpStack's own message definitions."""

import time
import uuid

import pandas as pd
from chirpstack_api import common, integration
from google.protobuf import json_format

from motewise.files.gateways.chirpstack import ChirpStack
from motewise.files.live_store import read_store
from motewise.service.history import export_history

GATEWAY = {"preset": "chirpstack", "application": "app", "command": "01ff", "port": 10}
SLEEPER, MAINS = "00000000000000aa", "00000000000000cc"


def uplink(eui, skew=0, **values):
    event = integration.UplinkEvent(deduplication_id=str(uuid.uuid4()), f_port=2)
    event.device_info.dev_eui = eui
    event.device_info.device_class_enabled = common.CLASS_C if eui == MAINS else common.CLASS_A
    event.time.FromNanoseconds(time.time_ns() + skew * 10**9)
    event.object.update(values)
    return f"application/app/device/{eui}/event/up", json_format.MessageToJson(event)


def test_devices_are_found_and_only_class_c_is_polled(bench):
    _, peer = (
        bench.start_broker(),
        bench.peer("application/app/device/+/command/down", "motewise/#"),
    )
    service = bench.service(gateway=GATEWAY, interval=0.2, budget="100%")
    assert "no device has been found" in bench.problem(service, "no_devices")
    peer.send(
        [uplink(SLEEPER, temperature=4.5, battery=3.6), uplink(MAINS, temperature=21, co2=640)],
        qos=0,
    )
    (poll,) = bench.wait_for(lambda: peer.on("/down"))
    command = json_format.Parse(poll.payload, integration.DownlinkCommand())
    assert (command.dev_eui, command.f_port, command.data) == (MAINS, 10, b"\x01\xff")
    assert abs(command.expires_at.seconds - time.time()) < 3600
    seen = len(peer.read("motewise/estimates/co2"))
    bench.wait_for(lambda: len(peer.read("motewise/estimates/co2")) > seen + 6)
    assert len(peer.on("/down")) == 1  # ten a day
    assert set(service.estimate().index) == {
        ("temperature", SLEEPER),
        ("temperature", MAINS),
        ("co2", MAINS),
    }
    assert read_store(bench.store).devices["identity"].tolist() == [SLEEPER, MAINS]


def test_the_servers_time_is_preferred_to_the_radio_gateways():
    event = integration.UplinkEvent()
    event.object.update({"temperature": -3})
    event.time.FromSeconds(1_741_003_230)
    event.rx_info.add().ns_time.FromNanoseconds(1_741_003_200_250_000_001)
    (found,) = ChirpStack().decode(json_format.MessageToJson(event).encode(), ["temperature"])
    assert found[:2] == ((-3,), 1_741_003_200.25)


def test_a_gateways_clock_and_a_restart(bench):
    _, peer = bench.start_broker(), bench.peer("application/app/device/+/command/down")
    sensors, settings = (
        pd.DataFrame({"id": [SLEEPER.upper()]}),
        {"gateway": GATEWAY, "interval": "365d"},
    )
    with bench.service(sensors, **settings) as service:
        peer.send([uplink(SLEEPER, skew=30, temperature=30)], qos=0)
        bench.wait_for(lambda: service.estimate()["fresh"].all())
        assert service.estimate()["mean"].item() == 30
        assert export_history(bench.store)["time"].item() <= pd.Timestamp.now("UTC")
    service = bench.service(sensors, **settings)
    bench.wait_for(lambda: "`qos = 1` under `[integration.mqtt]`" in " ".join(service.notices))
    assert "class A" in " ".join(service.notices)
    assert peer.messages == []
