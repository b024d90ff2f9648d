import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from motewise._runtime.errors import InputError
from motewise.files.gateways.gateway import UnusableError, iso_time
from motewise.files.gateways.known import GATEWAYS, GatewaySettings
from motewise.files.live_store import utc_times

NOON = 1_741_003_200  # 2025-03-03 12:00 UTC


def gateway(**settings):
    return GatewaySettings.parse(settings).gateway()


def poll(network, name, *fields):
    topic, text = network.poll(name, fields, NOON)
    return topic, json.loads(text)


def outcome(network, payload):
    try:
        return network.decode(payload, ["value"])[-1].values[0]
    except UnusableError as reason:
        return str(reason)


def test_zigbee2mqtt():
    network, name = gateway(preset="zigbee2mqtt"), "hall/50% up"
    assert network.subscription() == "zigbee2mqtt/#"
    assert network.senders([name]) == {f"zigbee2mqtt/{name}": name, f"zigbee2mqtt/{name}/get": ""}
    for seen in (NOON * 1000, "2025-03-03T12:00:00.000Z", "2025-03-03T13:00:00+01:00"):
        text = json.dumps({"humidity": 40, "temperature": 21.5, "last_seen": seen}).encode()
        assert network.decode(text, ["temperature"])[-1][:2] == ((21.5,), NOON)
    assert poll(network, name, "temperature") == (f"zigbee2mqtt/{name}/get", {"temperature": ""})
    for rest in ("bridge/devices", "lamp/set", "lamp/set/state", "lamp/get", "x/availability"):
        assert network.ignores(f"zigbee2mqtt/{rest}")
        assert network.sender_of(f"zigbee2mqtt/{rest}") is None
    assert network.sender_of("zigbee2mqtt/lamp") == "lamp"


def test_one_message_and_one_poll_carry_several_fields():
    network, fields = gateway(preset="zigbee2mqtt"), ["temperature", "co2", "humidity"]
    found = network.decode(b'{"co2": 600, "humidity": "n/a", "temperature": 20}', fields)[-1]
    np.testing.assert_array_equal(found.values, [20, 600, np.nan])
    assert poll(network, "a", *fields)[1] == {"temperature": "", "co2": "", "humidity": ""}


def test_things_stack():
    network = gateway(preset="things-stack", application="app@ttn", command="ff")
    uplink = {
        "received_at": "2025-03-03T12:00:00.000000000Z",
        "uplink_message": {"decoded_payload": {"t": 0}},
    }
    assert network.sender_of("v3/app@ttn/devices/dev/up") == "dev"
    assert network.parse(uplink, network.fields_in(uplink))[:2] == ((0,), NOON)
    downlink = {"f_port": 1, "frm_payload": "/w==", "priority": "NORMAL"}
    expected = "v3/app@ttn/devices/dev/down/replace", {"downlinks": [downlink]}
    assert poll(network, "dev", "t") == expected
    assert (network.layout.protocol, network.layout.qos) == ("3.1.1", 0)


@pytest.mark.parametrize("kind", GATEWAYS.values())
def test_an_emulated_reading_is_read_back_with_no_settings(kind):
    found = kind().decode(kind().encode({"co2": 1.25}, NOON).encode(), ["co2"])[-1]
    assert found[:3] == ((1.25,), NOON, None)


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
    assert outcome(gateway(), payload) == expected


def test_a_path_may_hold_list_positions():
    assert outcome(gateway(value_path="data.1.v"), b'{"data": [0, {"v": 7}]}') == 7


LEAVES = st.none() | st.booleans() | st.floats() | st.integers() | st.text("1.eT-n")
KEYS = st.sampled_from(["value", "time", "message_id", "emulated"])


@given(
    st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6)
)
def test_any_json_is_a_finite_reading_or_is_counted(document):
    found = outcome(gateway(), json.dumps(document).encode())
    assert found in ("malformed", "null", "not_finite") or abs(found) < 1e100


@given(st.lists(st.text('+#/$%2BF"\\{}id\0é', min_size=1), min_size=1, unique=True))
def test_ids_stay_text(ids):
    network = gateway(poll_payload='{"to": "{id}"}')
    for topic, name in list(network.senders(ids).items())[: len(ids)]:
        assert not set(topic) & set("+#$\0")
        assert topic_matches_sub("motewise/sensors/+/reading", topic)
        assert network.sender_of(topic) == name
        assert poll(network, name)[1] == {"to": name}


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
        gateway(**settings).senders(ids)


def test_a_message_and_an_export_spell_one_time_alike():
    times = 1.8e9 + np.random.default_rng(0).random(1000)
    assert [pd.Timestamp(iso_time(time)) for time in times.tolist()] == list(utc_times(times))
