"""Zigbee2MQTT's bridge: its devices, its state, and its habit of repeating cached values."""

import json
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from typing import Any

from motewise.sensing.reporting.zigbee import ATTRIBUTES, LONGEST_INTERVAL
from motewise.service.broker.link import Message
from motewise.service.gateways.discovery import Discovery, Found
from motewise.service.gateways.messages import UNREADABLE, Payload

_PUBLISHED, _GETTABLE = 0b001, 0b100
"""Bits of an exposed value's `access`."""

_STARTUP_SECONDS = 30.0


class Bridge:
    """What the bridge's own topics have said."""

    def __init__(self, base: str, discovery: Discovery) -> None:
        self.base, self.is_offline, self.caches = base, False, True
        self.endpoints: dict[tuple[str, str], int] = {}
        """Where a device has a cluster."""
        self.listings = (f"{base}/bridge/devices", f"{base}/bridge/info")
        self._discovery, self._started = discovery, -inf
        self._replays: dict[str, Message] = {}
        readers = (self._read_devices, self._read_info, self._read_state)
        self._readers = dict(zip((*self.listings, f"{base}/bridge/state"), readers, strict=True))

    def hear(self, messages: list[Message]) -> None:
        for message in messages:
            if reader := self._readers.get(message.topic):
                with suppress(*UNREADABLE, AttributeError):
                    reader(message)

    def is_replay(self, message: Message, payload: Payload) -> bool:
        """On starting, the bridge sends what it last knew of each device, dead or alive."""
        if payload.over_the_air or message.arrival > self._started + _STARTUP_SECONDS:
            return False
        return self._replays.setdefault(payload.sensor, message) is message

    def _read_state(self, message: Message) -> None:
        self.is_offline = b"offline" in message.payload
        if not (self.is_offline or message.retained):
            self._started, self._replays = message.arrival, {}

    def _read_info(self, message: Message) -> None:
        self.caches = json.loads(message.payload)["config"]["advanced"]["cache_state"] is not False

    def _read_devices(self, message: Message) -> None:
        found, endpoints = dict[str, Found](), dict[tuple[str, str], int]()
        for device in json.loads(message.payload):
            name, ends = str(device["friendly_name"]), device.get("endpoints") or {}
            for number, end in reversed(ends.items()):
                endpoints |= {(name, cluster): int(number) for cluster in end["clusters"]["input"]}
            values = list(self._measured(device))
            if values and name == name.strip() != "" and not device.get("disabled"):
                units = {value["property"]: str(value.get("unit") or "") for value in values}
                is_mains = str(device.get("power_source")).startswith(("Mains", "DC"))
                on_demand = is_mains and all(v.get("access", 0) & _GETTABLE for v in values)
                found[name] = Found(units, on_demand, _reporting(ends, units), True)
        # Half a letter or a NaN raises here, before the list can reach the store.
        json.dumps(found, ensure_ascii=False, allow_nan=False).encode()
        self.endpoints = endpoints
        self._discovery.take_list(found)

    def _measured(self, device: dict[str, Any]) -> Iterator[dict[str, Any]]:
        exposes = (device.get("definition") or {}).get("exposes", [])
        for value in (part for each in exposes for part in (each, *each.get("features", []))):
            is_number = value.get("type") == "numeric" and value.get("access", 1) & _PUBLISHED
            if is_number and self._discovery.wanted(str(value["property"])):
                yield value


def _reporting(endpoints: dict[str, Any], units: dict[str, str]) -> dict[str, list[float]]:
    rules = {
        (rule["cluster"], rule["attribute"]): rule
        for endpoint in reversed(endpoints.values())
        for rule in endpoint.get("configured_reportings", [])
    }
    found = {}
    for field in units:
        if (attribute := ATTRIBUTES.get(field)) and (rule := rules.get(attribute[:2])):
            change, longest = rule.get("reportable_change") or 0, rule["maximum_report_interval"]
            is_timed = rule["minimum_report_interval"] >= longest > 0
            if longest <= LONGEST_INTERVAL:
                deadband = 0.0 if is_timed else float(f"{float(change) / attribute.scale:.6g}")
                found[field] = [deadband, float(longest)]
    return found
