import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from motewise._runtime.errors import InputError
from motewise.service.gateways.messages import Gateway, UnusableError
from motewise.service.gateways.presets import PRESETS, GatewaySettings
from motewise.service.gateways.topics import sender_of, subscription

NOON = 1_741_003_200  # 2025-03-03 12:00 UTC
TOPIC = "motewise/sensors/a/reading"


def gateway(*ids, **settings):
    chosen = GatewaySettings.parse(settings)
    return Gateway(chosen, ids or ["a"], chosen.fields or [chosen.usual_field])


def poll(network, name):
    return json.loads(network.poll_payload(name, network.fields, NOON))


def outcome(network, topic, payload):
    try:
        return network.decode(topic, payload).values[0]
    except UnusableError as reason:
        return str(reason)


def test_zigbee2mqtt():
    network = gateway("hall/50% up", preset="zigbee2mqtt")
    assert subscription(network.settings, network.settings.reading_topic) == "zigbee2mqtt/#"
    for seen in (NOON * 1000, "2025-03-03T12:00:00.000Z", "2025-03-03T13:00:00+01:00"):
        text = json.dumps({"humidity": 40, "temperature": 21.5, "last_seen": seen}).encode()
        assert network.decode("zigbee2mqtt/hall/50% up", text)[:3] == ("hall/50% up", (21.5,), NOON)
    assert network.poll_topics == {"hall/50% up": "zigbee2mqtt/hall/50% up/get"}
    assert poll(network, "hall/50% up") == {"temperature": ""}
    for rest in ("bridge/devices", "lamp/set", "lamp/set/state", "lamp/get", "x/availability"):
        assert outcome(network, f"zigbee2mqtt/{rest}", b"online") == "ignored"
    assert outcome(network, "zigbee2mqtt/lamp", b"{}") == "unknown_device"


def test_one_message_and_one_poll_carry_several_fields():
    network = gateway(preset="zigbee2mqtt", field=["temperature", "co2", "humidity"])
    found = network.decode("zigbee2mqtt/a", b'{"co2": 600, "humidity": "n/a", "temperature": 20}')
    np.testing.assert_array_equal(found.values, [20, 600, np.nan])
    assert poll(network, "a") == {"temperature": "", "co2": "", "humidity": ""}


def test_things_stack():
    network = gateway("dev", preset="things-stack", application="app@ttn", command="ff", field="t")
    uplink = {
        "received_at": "2025-03-03T12:00:00.000000000Z",
        "uplink_message": {"decoded_payload": {"t": 0}},
    }
    found = network.decode("v3/app@ttn/devices/dev/up", json.dumps(uplink).encode())
    assert found[:3] == ("dev", (0,), NOON)
    assert network.poll_topics["dev"] == "v3/app@ttn/devices/dev/down/replace"
    downlink = {"f_port": 1, "frm_payload": "/w==", "priority": "NORMAL"}
    assert poll(network, "dev") == {"downlinks": [downlink]}
    assert (network.settings.protocol, network.settings.qos) == ("3.1.1", 0)


@pytest.mark.parametrize("preset", PRESETS)
def test_an_emulated_reading_is_read_back(preset):
    network = gateway(preset=preset, application="app")
    found = network.decode(network.reading_topics["a"], network.encode([1.25], NOON).encode())
    assert found[:5] == ("a", (1.25,), NOON, None, True)


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (b'{"value": 2}', 2),
        (b"2.5", 2.5),
        (b'{"value": "2.5", "time": null}', 2.5),
        (b"", "malformed"),
        (b"\xff\x00\xfe", "malformed"),
        (b"[" * 50_000, "malformed"),
        (b'{"value": true}', "malformed"),
        (b'{"value": [1]}', "malformed"),
        (b'{"value": 1' + b"0" * 400 + b"}", "malformed"),
        (b'{"value": 1, "time": "soon"}', "malformed"),
        (b'{"value": 1, "time": NaN}', "malformed"),
        (b'{"value": 1, "time": 1e300}', "malformed"),
        (b'{"value": null}', "null"),
        (b'{"other": 1}', "null"),
        (b'{"value": NaN}', "not_finite"),
        (b'{"value": "-inf"}', "not_finite"),
        (b'{"value": 1e200}', "not_finite"),
        (b" " * 70_000 + b"1", "oversized"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_payloads(payload, expected):
    assert outcome(gateway(), TOPIC, payload) == expected


def test_a_path_may_hold_list_positions():
    assert outcome(gateway(value_path="data.1.v"), TOPIC, b'{"data": [0, {"v": 7}]}') == 7


LEAVES = st.none() | st.booleans() | st.floats() | st.integers() | st.text("1.eT-n")
KEYS = st.sampled_from(["value", "time", "message_id", "emulated"])


@given(
    st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6)
)
def test_any_json_is_a_finite_reading_or_is_counted(document):
    found = outcome(gateway(), TOPIC, json.dumps(document).encode())
    assert found in ("malformed", "null", "not_finite") or abs(found) < 1e100


@given(st.lists(st.text('+#/$%2BF"\\{}id\0é', min_size=1), min_size=1, unique=True))
def test_ids_stay_text(ids):
    network = gateway(*ids, poll_payload='{"to": "{id}"}')
    for name, topic in network.reading_topics.items():
        assert not set(topic) & set("+#$\0")
        assert topic_matches_sub("motewise/sensors/+/reading", topic)
        assert network.decode(topic, b"1").sensor == sender_of(network.settings, topic) == name
        assert poll(network, name) == {"to": name}


@pytest.mark.parametrize(
    ("ids", "settings", "message"),
    [
        (["a", "a/get"], {"preset": "zigbee2mqtt"}, "two meanings"),
        (["a"], {"preset": "chirpstak"}, "did you mean 'chirpstack'"),
        (["a"], {"preset": "chirpstack"}, "application"),
        (["a"], {"reading_topic": "plant/+/{id}"}, "no wildcard"),
        (["a"], {"poll_topic": "polls"}, "must hold {id}"),
    ],
)
def test_unusable_topics_are_refused(ids, settings, message):
    with pytest.raises(InputError, match=message):
        gateway(*ids, **settings)
