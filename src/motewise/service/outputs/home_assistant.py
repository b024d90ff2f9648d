"""Home Assistant's MQTT discovery: a device for each sensor, and one for the service."""

import json
import re
import zlib
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from motewise.service.broker.link import Link
from motewise.service.broker.outbox import Outgoing
from motewise.service.network import Network
from motewise.service.rounds.reports import FLAGS, Report, nullable
from motewise.service.store.store import Store

BIRTH_TOPIC = "homeassistant/status"

_CLASSES = {
    ("temperature", "°C"): "temperature",
    ("temperature", "°F"): "temperature",
    ("humidity", "%"): "humidity",
    ("co2", "ppm"): "carbon_dioxide",
    ("pressure", "hPa"): "pressure",
    ("illuminance", "lx"): "illuminance",
}


def slug(name: str) -> str:
    """Users' text never reaches a topic or a template. The checksum keeps ids distinct."""
    return f"{re.sub('[^A-Za-z0-9]', '_', name)[:40]}_{zlib.crc32(name.encode()):08x}"


class HomeAssistant:
    def __init__(self, link: Link, store: Store) -> None:
        self._link, self._store = link, store
        self._announced: Any = None

    def forget(self) -> None:
        """Home Assistant has started, and may know nothing."""
        self._announced = None

    def announce(self, prefix: str, report: Report) -> None:
        """Make the entities if that is due, and remove those of sensors that have gone."""
        state = (prefix, self._link.connection, report.network)
        if state == self._announced:
            return
        configs = dict(_configs(prefix, report.network))
        gone = dict.fromkeys(set(self._store.fact("home_assistant") or ()) - set(configs), "")
        with self._store.transaction():
            self._store.set_facts(home_assistant=list(configs))
        messages = (gone | configs).items()
        self._link.publish(
            Outgoing(*m, retain=True, group="homeassistant/device/#") for m in messages
        )
        self._announced = state
        self.states(prefix, report)

    def states(self, prefix: str, report: Report, only: Collection[str] | None = None) -> None:
        network, topic = report.network, f"{prefix}/state"
        keys, numbers = [slug(name) for name in network.units], nullable(report.estimates)
        rows = [row for row, name in enumerate(network.ids) if only is None or name in only]
        for number, row in enumerate(rows):
            flagged = np.max(report.flags[:, row], axis=0)
            state: dict[str, Any] = {
                "faults": [f for f, on in zip(FLAGS, flagged, strict=True) if on]
            }
            for at in np.flatnonzero(network.measures[:, row]).tolist():
                state[keys[at]] = dict(zip(("mean", "low", "high"), numbers[at][row], strict=True))
                state[keys[at]]["alert"] = bool(report.alerts[at, row])
            own = f"{topic}/{slug(network.ids[row])}"
            self._link.publish(
                [Outgoing(own, json.dumps(state), int(not number), True, group=f"{topic}/#")]
            )


def _configs(prefix: str, network: Network) -> Iterator[tuple[str, str]]:
    status = f"{prefix}/status"

    def config(
        key: str, name: str, topic: str, needs: str, parts: dict[str, Any]
    ) -> tuple[str, str]:
        key = f"{slug(prefix)}_{key}"
        document = {
            "device": {"identifiers": [key], "name": name},
            "origin": {"name": "Motewise"},
            "state_topic": topic,
            "availability_topic": status,
            "availability_template": _template(f"'online' if value_json.{needs} else 'offline'"),
            "components": {part: c | {"unique_id": f"{key}_{part}"} for part, c in parts.items()},
        }
        return f"homeassistant/device/{key}/config", json.dumps(document)

    trouble = _problem("Problem", "value_json.problems", status, "problems")
    yield config("service", prefix, status, "online", {"problem": trouble})
    has_limit = np.isfinite(network.limits[0]) | np.isfinite(network.limits[1])
    for row, sensor in enumerate(network.ids):
        topic = f"{prefix}/state/{slug(sensor)}"
        parts = {"fault": _problem("Fault", "value_json.faults", topic, "faults")}
        for at, (name, unit) in enumerate(network.units.items()):
            value = f"value_json['{(key := slug(name))}']"
            if network.measures[at, row]:
                parts[key] = _estimate(name, unit, value, topic)
            if has_limit[at, row]:
                parts[f"{key}_alert"] = _problem(f"{name} alert", f"{value}.alert")
        yield config(slug(sensor), sensor, topic, "current", parts)


def _estimate(name: str, unit: str, value: str, topic: str) -> dict[str, Any]:
    known = {"unit_of_measurement": unit, "device_class": _CLASSES.get((name, unit))}
    return {key: text for key, text in known.items() if text} | {
        "platform": "sensor",
        "name": f"{name} estimate",
        "state_class": "measurement",
        "suggested_display_precision": 1,
        "value_template": _template(f"{value}.mean"),
        "json_attributes_topic": topic,
        "json_attributes_template": _template(f"dict(low={value}.low, high={value}.high) | tojson"),
    }


def _problem(name: str, condition: str, topic: str = "", attribute: str = "") -> dict[str, Any]:
    template = _template(f"dict({attribute}={condition}) | tojson")
    details = {"json_attributes_topic": topic, "json_attributes_template": template}
    return (details if topic else {}) | {
        "platform": "binary_sensor",
        "name": name,
        "device_class": "problem",
        "value_template": _template(f"'ON' if {condition} else 'OFF'"),
    }


def _template(expression: str) -> str:
    return "{{ " + expression + " }}"
