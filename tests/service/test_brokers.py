"""Mosquitto with the limits and ACLs of stricter brokers."""

import itertools
import json
from types import SimpleNamespace
from unittest.mock import Mock

import pandas as pd
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from motewise._runtime.errors import InputError
from motewise.service.broker.outbox import Outbox, Outgoing
from motewise.service.serving import serve

LONG = "365d"
pytestmark = pytest.mark.usefixtures("impatient")
PROTOCOLS = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


def with_acl(bench, *lines):
    (bench.folder / "acl").write_text("".join(f"topic {line}\n" for line in lines))
    return bench.start_broker(f"acl_file {bench.folder}/acl")


@pytest.mark.parametrize(
    ("limit", "protocol"),
    [("max_packet_size", "5"), ("message_size_limit", "5"), ("max_packet_size", "3.1.1")],
)
def test_estimates_are_split_to_fit(bench, limit, protocol):
    broker, peer = bench.start_broker(f"{limit} 8000"), bench.peer("motewise/estimates/#")
    sensors = pd.DataFrame({"id": [f"sensor-{number}" for number in range(100)]})
    bench.service(sensors, interval=0.3, gateway={"protocol": protocol})

    def a_whole_round():
        parts = [json.loads(message.payload) for message in list(peer.messages) if message.payload]
        whole = [part for part in parts if part["time"] == parts[-1]["time"]]
        return whole and len(whole) == whole[0]["parts"] and whole

    parts = bench.wait_for(a_whole_round)
    assert [row["id"] for part in parts for row in part["sensors"]] == sensors["id"].tolist()
    if (limit, protocol) == ("max_packet_size", "5"):  # the only one that the broker states
        assert broker.count(" as motewise") == 1


@PROTOCOLS
def test_a_broker_that_retains_nothing(bench, plant, protocol):
    broker, peer = bench.start_broker("retain_available false"), bench.peer("motewise/#")
    service = bench.service(plant[0], interval=0.2, gateway={"protocol": protocol})
    bench.wait_for(lambda: peer.read("motewise/estimates"))
    connections = broker.count(" as motewise")
    bench.wait_for(lambda: len(peer.read("motewise/estimates")) > 5)
    assert broker.count(" as motewise") == connections
    assert peer.last("motewise/status")["online"]
    assert "retains no messages" in " ".join(service.notices)


def test_an_acl_that_denies_polls_blames_no_sensor(bench, plant):
    with_acl(bench, "readwrite motewise/+", "readwrite motewise/sensors/+/reading")
    service = bench.service(plant[0], interval=0.1, budget="100%")
    assert "sensors/{id}/poll': not authorized" in bench.problem(service, "denied")
    peer = bench.peer("motewise/estimates")
    bench.wait_for(lambda: len(peer.messages) > 15)
    assert not service.estimate()["silent"].any()


@PROTOCOLS
def test_an_acl_that_denies_our_topics(bench, plant, protocol):
    with_acl(bench, "readwrite motewise/sensors/#")
    service = bench.service(plant[0], interval=LONG, budget=0, gateway={"protocol": protocol})
    bench.wait_for(lambda: "denied" in bench.health(service.url)["causes"])
    assert "motewise/status" in " ".join(service.problems)


def test_an_acl_that_denies_readings_is_suspected(bench, plant):
    with_acl(bench, "readwrite motewise/+", "write motewise/sensors/#")
    service = bench.service(plant[0], interval=0.2)
    assert "ACL may deny reading motewise/sensors/+/reading" in bench.problem(service, "silent")


def test_the_client_id_can_be_set(bench, plant):
    broker = bench.start_broker("clientid_prefixes plant-")
    with pytest.raises(InputError, match="client_id"):
        serve(plant[0], broker=broker.url, store=bench.store, port=0)
    bench.service(plant[0], client_id="plant-1")
    assert broker.count(" as plant-1 ")


def test_an_alert_overtakes_a_flood_within_the_brokers_window():
    outbox, client, numbers = Outbox(None), Mock(), itertools.count(1)
    client.publish.side_effect = lambda *_: SimpleNamespace(mid=next(numbers))
    outbox.obey(SimpleNamespace(ReceiveMaximum=20))
    for _ in range(1000):
        outbox.put(Outgoing("events", "fault"))
    outbox.flush(client)
    outbox.put(Outgoing("events", "alert", urgent=True))
    outbox.confirm(1, ReasonCode(PacketTypes.PUBACK))
    outbox.flush(client)
    assert [call.args[1] for call in client.publish.call_args_list] == ["fault"] * 20 + ["alert"]
