"""Home Assistant's MQTT discovery: a device for each sensor, and one for the service."""

import re
import zlib
from collections.abc import Collection, Iterator
from json import dumps

import numpy as np

from motewise.files.gateways.gateway import Json
from motewise.service.broker.queues import Outgoing
from motewise.service.events import Event
from motewise.service.network import ServedNetwork
from motewise.service.rounds.reports import FLAGS, Report
from motewise.service.sinks.topics import BrokerSink

BIRTH_TOPIC = "homeassistant/status"

_CLASSES = {
    "temperature °C": "temperature",
    "temperature °F": "temperature",
    "humidity %": "humidity",
    "co2 ppm": "carbon_dioxide",
    "pressure hPa": "pressure",
    "illuminance lx": "illuminance",
}


def slug(name: str) -> str:
    """Users' text never reaches a topic or a template. The checksum keeps ids distinct."""
    return f"{re.sub('[^A-Za-z0-9]', '_', name)[:40]}_{zlib.crc32(name.encode()):08x}"


class HomeAssistant(BrokerSink):
    name = "home_assistant"

    def forget(self) -> None:
        """Home Assistant has started, and may know nothing."""
        self._told = None

    def events(self, news: list[Event], report: Report | None) -> None:
        """Make the entities if that is due, and remove those of sensors that have gone."""
        if not report:
            return
        if (state := (self._presence.prefix, self.link.connection, report.network)) != self._told:
            configs = dict(_configs(self._presence.prefix, report.network))
            gone = dict.fromkeys(self.store.fact("home_assistant") or (), "")
            self.store.remember(home_assistant=list(configs))
            self.link.publish(
                Outgoing(*message, retain=True, group="homeassistant/device/#")
                for message in (gone | configs).items()
            )
            self._told = state
            self.estimates(report)
        elif news:
            self.estimates(report, {event.id for event in news})

    def estimates(self, report: Report, only: Collection[str] = ()) -> None:
        states: Json = {}
        for at, quantity in enumerate(map(slug, report.network.units)):
            for row in report.rows(at):
                state = states.setdefault(row["id"], {"faults": []})
                state["faults"] = [flag for flag in FLAGS if row[flag] or flag in state["faults"]]
                state[quantity] = {key: row[key] for key in ("mean", "low", "high", "alert")}
        topic = f"{self._presence.prefix}/state/"
        texts = {
            topic + slug(name): dumps(states[name]) for name in only or states if name in states
        }
        self._retain(texts, topic + "#")


def _configs(prefix: str, network: ServedNetwork) -> Iterator[tuple[str, str]]:
    status = f"{prefix}/status"

    def config(key: str, name: str, topic: str, needs: str, parts: Json) -> tuple[str, str]:
        key = f"{slug(prefix)}_{key}"
        return f"homeassistant/device/{key}/config", dumps(
            {
                "device": {"identifiers": [key], "name": name},
                "origin": {"name": "Motewise"},
                "state_topic": topic,
                "availability_topic": status,
                "availability_template": f"{{{{ 'online' if value_json.{needs} else 'offline' }}}}",
                "components": {
                    part: c | {"unique_id": f"{key}_{part}"} for part, c in parts.items()
                },
            }
        )

    trouble = _problem("Problem", "value_json.problems") | _attributes(
        status, "problems=value_json.problems"
    )
    yield config("service", prefix, status, "online", {"problem": trouble})
    for row, sensor in enumerate(network.ids):
        topic = f"{prefix}/state/{slug(sensor)}"
        parts = {
            "fault": _problem("Fault", "value_json.faults")
            | _attributes(topic, "faults=value_json.faults")
        }
        for at, (name, unit) in enumerate(network.units.items()):
            value = f"value_json['{(key := slug(name))}']"
            if network.measures[at, row]:
                entity = {
                    "platform": "sensor",
                    "name": f"{name} estimate",
                    "state_class": "measurement",
                    "suggested_display_precision": 1,
                    "value_template": f"{{{{ {value}.mean }}}}",
                    "unit_of_measurement": unit,
                    "device_class": _CLASSES.get(f"{name} {unit}"),
                } | _attributes(topic, f"low={value}.low, high={value}.high")
                parts[key] = {option: text for option, text in entity.items() if text}
            if np.isfinite(network.limits[:, at, row]).any():
                parts[f"{key}_alert"] = _problem(f"{name} alert", f"{value}.alert")
        yield config(slug(sensor), sensor, topic, "current", parts)


def _problem(name: str, condition: str) -> Json:
    template = f"{{{{ 'ON' if {condition} else 'OFF' }}}}"
    return {
        "platform": "binary_sensor",
        "name": name,
        "device_class": "problem",
        "value_template": template,
    }


def _attributes(topic: str, named: str) -> Json:
    template = f"{{{{ dict({named}) | tojson }}}}"
    return {"json_attributes_topic": topic, "json_attributes_template": template}
