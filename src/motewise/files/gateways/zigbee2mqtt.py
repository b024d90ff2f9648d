"""Zigbee2MQTT: its list of devices, its reporting rules, and its habit of repeating values."""

import json
import zlib
from contextlib import suppress
from math import inf, nan
from typing import Any, ClassVar, NamedTuple

from motewise.files.gateways.gateway import (
    UNREADABLE,
    Answer,
    Found,
    Gateway,
    Json,
    Message,
    Payload,
    find,
)
from motewise.files.gateways.layout import MessageLayout

REQUEST_TOPIC = "bridge/request/device/reporting/configure"
"""Under the bridge's base topic, which is `zigbee2mqtt` by default."""

LONGEST_INTERVAL = 65_534
"""Seconds. The next number up would switch reporting off."""

_PUBLISHED, _GETTABLE = 0b001, 0b100
"""Bits of an exposed value's `access`."""

_ABOUT_THE_MESSAGE = {"linkquality", "last_seen", "elapsed", "device", "update", "emulated"}
"""What the bridge adds to a device's own values."""

_STARTUP_SECONDS, _HEARTBEAT_DUE, _OTHERS = 30.0, 0.9, ""


class Attribute(NamedTuple):
    """Where Zigbee keeps a quantity."""

    cluster: str
    attribute: str
    unit: str
    scale: float
    """The attribute's own units in one `unit`."""
    whole: bool = True


ATTRIBUTES = {
    "temperature": Attribute("msTemperatureMeasurement", "measuredValue", "°C", 100),
    "humidity": Attribute("msRelativeHumidity", "measuredValue", "%", 100),
    "soil_moisture": Attribute("msSoilMoisture", "measuredValue", "%", 100),
    "pressure": Attribute("msPressureMeasurement", "measuredValue", "hPa", 1),
    "co2": Attribute("msCO2", "measuredValue", "ppm", 1e-6, whole=False),
    "pm25": Attribute("pm25Measurement", "measuredValue", "µg/m³", 1, whole=False),
}
"""By Zigbee2MQTT's names. Illuminance is left out: its attribute is a logarithm."""


class Zigbee2MQTT(Gateway):
    """The bridge's own topics tell of its devices, its settings and its state."""

    defaults: ClassVar[Json] = {
        "application": "zigbee2mqtt",
        "reading_topic": "{application}/{id}",
        "poll_topic": "{application}/{id}/get",
        "poll_payload": '{"{field}": ""}',
        "ignored_topics": r"/bridge/|/(get|set)(/[^/]+)?$|/availability$",
        "time_path": "last_seen",
        "id_path": "",
        "ids": "path",
    }
    marks = ("last_seen", "linkquality")
    paths: ClassVar[dict[str, str]] = {
        "identity": "device.ieeeAddr|ieee_address",
        "name": "device.friendlyName|friendly_name|name|id|topic"
        "|device_name|device_id|sensor|device",
        "model": "device.model",
    }
    usual_field = "temperature"
    qos_advice = "Set `qos: 1` under `device_options` in Zigbee2MQTT"
    names_its_fields = can_configure = True

    def __init__(self, layout: MessageLayout | None = None) -> None:
        super().__init__(layout)
        self._base = f"{self.layout.application}/"
        self.listings = (self._base + "bridge/devices", self._base + "bridge/info")
        self._caches, self._started = True, -inf
        self._replays: dict[str, Message] = {}
        self._endpoints: dict[tuple[str, str], int] = {}
        """Where a device has a cluster."""

    def hear(self, messages: list[Message], adding: bool) -> None:
        """The bridge's list replaces all else, which leaves out groups and removed devices."""
        for message in messages:
            topic = message.topic.removeprefix(self._base)
            with suppress(*UNREADABLE):
                if topic == "bridge/devices":
                    self._read_devices(json.loads(message.payload))
                elif topic == "bridge/info":
                    info = json.loads(message.payload)
                    self._caches = find(info, "config.advanced.cache_state") is not False
                elif topic == "bridge/state":
                    self.problem = "Zigbee2MQTT says that it is offline" * (
                        b"offline" in message.payload
                    )
                    if not (self.problem or message.retained):
                        self._started, self._replays = message.arrival, {}
        if not (self._endpoints or any(device.listed for device in self.found.values())):
            super().hear(messages, adding)

    def decoded(self, document: Any) -> Json:
        """Without what the bridge adds, except for the link's quality."""
        added = _ABOUT_THE_MESSAGE - {"linkquality"}
        return {key: one for key, one in super().decoded(document).items() if key not in added}

    def is_replay(self, sensor: str, message: Message, payload: Payload) -> bool:
        """On starting, the bridge sends what it last knew of each device, with no link quality."""
        return (
            message.arrival <= self._started + _STARTUP_SECONDS
            and isinstance(payload.document, dict)
            and "linkquality" not in payload.document
            and self._replays.setdefault(sensor, message) is message
        )

    def without_repeats(
        self, payload: Payload, beats: dict[str, float], cache: Any, now: float, asked: float
    ) -> tuple[Payload, str | None]:
        """By default the bridge adds all that it last knew of a device to each of its reports.

        It does not say which value the device sent. A changed value is new, and so is a message's
        only value. If nothing at all has changed, the device has sent one value again. That is
        known only if one is due: it was polled a moment ago, or its heartbeat has come.
        """
        if find(payload.document, "emulated") or not self._caches:
            return payload, None
        known, own = json.loads(cache or "{}"), _ABOUT_THE_MESSAGE.union(beats)
        given = {f: value for f, value in zip(beats, payload.values, strict=True) if value == value}
        pairs = payload.document.items() if isinstance(payload.document, dict) else ()
        others = sorted(pair for pair in pairs if pair[0] not in own)
        checksum = zlib.crc32(repr(others).encode(errors="replace")) if others else 0
        new = [field for field, value in given.items() if known.get(field, [nan])[0] != value]
        if len(given) == 1 and not others:
            new = list(given)
        elif not new and known.get(_OTHERS) == checksum:
            new = [
                field
                for field in given
                if known[field][1] < asked or now - known[field][1] >= _HEARTBEAT_DUE * beats[field]
            ][:1]
        known |= {field: [given[field], now] for field in new} | {_OTHERS: checksum}
        values = tuple(given[field] if field in new else nan for field in beats)
        return payload._replace(values=values), json.dumps(known)

    def request(self, rule: Json, transaction: str) -> tuple[str, str] | None:
        if self.problem or not self._endpoints:
            return None
        endpoint = self._endpoints.get((rule["id"], rule["cluster"]), rule["endpoint"])
        text = json.dumps(rule | {"endpoint": endpoint, "transaction": transaction})
        return self._base + REQUEST_TOPIC, text

    def answer(self, message: Message) -> Answer | None:
        if message.topic != self._base + REQUEST_TOPIC.replace("request", "response"):
            return None
        response = json.loads(message.payload)
        if response["status"] == "ok":
            return Answer(response["transaction"])
        reason = str(response.get("error"))[-200:].encode(errors="replace").decode() or "no reason"
        # A device that answers with a status is awake, and has said no.
        return Answer(response["transaction"], reason, "Status '" in reason or "does not" in reason)

    def _read_devices(self, devices: list[Json]) -> None:
        found, endpoints = {}, {}
        for device in devices:
            name, rules = str(device["friendly_name"]), {}
            for number, end in reversed((device.get("endpoints") or {}).items()):
                for cluster in end["clusters"]["input"]:
                    endpoints[name, cluster] = int(number)
                for rule in end.get("configured_reportings", []):
                    rules[rule["cluster"], rule["attribute"]] = rule
            units, reporting = {}, Json()
            is_awake = str(device.get("power_source")).startswith(("Mains", "DC"))
            for each in find(device, "definition.exposes") or []:
                for value in (each, *each.get("features", [])):
                    access, field = value.get("access", _PUBLISHED), str(value.get("property"))
                    if value.get("type") == "numeric" and access & _PUBLISHED and self.wants(field):
                        units[field] = str(value.get("unit") or "")
                        is_awake &= bool(access & _GETTABLE)
                        rule = field in ATTRIBUTES and rules.get(ATTRIBUTES[field][:2])
                        if rule and rule["maximum_report_interval"] <= LONGEST_INTERVAL:
                            reporting[field] = rule_in_force(field, rule)
            if units and name == name.strip() != "" and not device.get("disabled"):
                found[name] = Found(units, is_awake, reporting, True, device.get("ieee_address"))
        # Half a letter or a NaN raises here, before the list can reach the store.
        json.dumps(found, ensure_ascii=False, allow_nan=False).encode()
        self._endpoints = endpoints
        if found != self.found:
            self.found = found


def rule_in_force(field: str, rule: Json) -> list[float]:
    """The deadband and heartbeat that a Zigbee rule gives a field. Each is 0 if there is none."""
    change, longest = rule.get("reportable_change") or 0, rule["maximum_report_interval"]
    is_timed = rule["minimum_report_interval"] >= longest > 0
    deadband = 0.0 if is_timed else float(f"{float(change) / ATTRIBUTES[field].scale:.6g}")
    return [deadband, float(longest)]
