"""What a gateway tells of its devices: that they exist, what they measure, and how they report."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from motewise._runtime.limits import MAX_FUSED_SENSORS
from motewise.service.broker.link import Message
from motewise.service.gateways.messages import EMULATED, UNREADABLE, fields_in
from motewise.service.gateways.presets import GatewaySettings
from motewise.service.gateways.topics import sender_of

USUAL_FIELDS = (
    *("value", "temperature", "humidity", "co2", "pressure", "pm25", "pm10", "voc", "tvoc"),
    *("voc_index", "illuminance", "soil_moisture"),
)
"""What is served unless fields are named: quantities that vary smoothly over a site."""

_MOST_OTHERS = 30


class Found(NamedTuple):
    """One device. It is kept in the store as JSON."""

    units: dict[str, str]
    """By field; empty text if unknown."""
    on_demand: bool | None = None
    """Whether it is awake to answer a poll."""
    reporting: dict[str, list[float]] = {}  # noqa: RUF012
    """By field: the deadband, and the heartbeat in seconds."""
    listed: bool = False
    """It is in Zigbee2MQTT's list of devices."""


class Discovery:
    """`found` is replaced whenever it changes."""

    def __init__(self, settings: GatewaySettings, found: dict[str, Any], adding: bool) -> None:
        self.found = {name: Found(*facts) for name, facts in found.items()}
        self.other_fields: set[str] = set()
        """Some that were seen and are not served, to help with a misspelt one."""
        self._settings, self._adding = settings, adding
        self._has_list = any(device.listed for device in self.found.values())

    def wanted(self, field: str) -> bool:
        named = self._settings.fields
        is_wanted = field in named if named else field.lower() in USUAL_FIELDS
        if not is_wanted and len(self.other_fields) < _MOST_OTHERS:
            self.other_fields.add(field[:40])
        return is_wanted

    def take_list(self, devices: dict[str, Found]) -> None:
        """Zigbee2MQTT's list replaces all else, which leaves out groups and removed devices."""
        self._has_list = True
        if devices != self.found:
            self.found = devices

    def hear(self, messages: list[Message]) -> None:
        """Learn from devices' own messages."""
        is_chirpstack = self._settings.preset == "chirpstack"
        if self._has_list or not (self._adding or is_chirpstack):
            return
        changes: dict[str, Found] = {}
        for message in messages:
            if (name := sender_of(self._settings, message.topic)) is None:
                continue
            before = changes.get(name) or self.found.get(name)
            if not before and len(self.found) + len(changes) >= MAX_FUSED_SENSORS:
                continue
            fields = filter(self.wanted, fields_in(self._settings, message.payload))
            units = dict.fromkeys(fields, "") | (before.units if before else {})
            awake = _is_awake(message.payload) if is_chirpstack else None
            if units and EMULATED not in message.payload and Found(units, awake) != before:
                changes[name] = Found(units, awake)
        if changes:
            self.found = self.found | changes


def _is_awake(uplink: bytes) -> bool | None:
    """Class A is the default, which Protocol Buffers may leave out."""
    with suppress(*UNREADABLE, AttributeError):
        return json.loads(uplink)["deviceInfo"].get("deviceClassEnabled") in ("CLASS_B", "CLASS_C")
    return None
