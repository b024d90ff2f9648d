"""Home Assistant's MQTT discovery: a device for each sensor, and one for the service."""

import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from json import dumps
from pathlib import Path
from typing import Any

import numpy as np

from motewise.files.gateways.gateway import Json
from motewise.files.toml import read_toml
from motewise.readings.quantities import SUFFIXES, words_of
from motewise.readings.units import symbol_of
from motewise.service.broker.outbox import Outgoing
from motewise.service.events import Event
from motewise.service.health.presence import Presence
from motewise.service.network import ServedNetwork
from motewise.service.rounds.reports import FLAGS, Report
from motewise.service.sinks.topics import BrokerSink

BIRTH_TOPIC = "homeassistant/status"

_CLASSES = read_toml(Path(__file__).with_name("device_classes.toml"))
_FAULTS, _MOST_DIGITS, _USUAL_DECIMALS = (*FLAGS, "low_battery"), 5, 2


def slug(name: str) -> str:
    """Users' text never reaches a topic or a template. The checksum keeps ids distinct."""
    return f"{re.sub('[^A-Za-z0-9]', '_', name)[:40]}_{zlib.crc32(name.encode()):08x}"


class HomeAssistant(BrokerSink):
    name = "home_assistant"

    def __init__(self, presence: Presence) -> None:
        super().__init__(presence)
        self._slugs: dict[str, str] = {}
        self._decimals = defaultdict[str, set[int]](set)
        """How many the readings of each quantity have had."""

    def forget(self) -> None:
        """Home Assistant has started, and may know nothing."""
        self._told = None

    def events(self, news: list[Event], report: Report | None) -> None:
        """Make the entities if that is due, and remove those that have gone."""
        if not report:
            return
        if (state := (self._presence.prefix, self.link.connection, report.network)) != self._told:
            self._announce(report.network)
            self._told = state
            self.estimates(report)
        elif news:
            self.estimates(report, {event.id for event in news})

    def _announce(self, network: ServedNetwork) -> None:
        """A device keeps the slug of its first name, so its entities and their history last."""
        keys = dict(self.db.execute("SELECT id, CAST(key AS TEXT) FROM sensors"))
        slugs = self.store.fact("slugs") or {}
        taken = {*slugs.values()}
        for name, key in keys.items():
            slugs.setdefault(key, slug(name) + f"_{key}" * (slug(name) in taken))
        self._slugs = {name: slugs[key] for name, key in keys.items()}
        configs = dict(_configs(self._presence.prefix, network, self._slugs))
        # An entity that is only left out stays. One that has nothing but its platform is removed.
        before, platforms = self.store.fact("entities") or {}, {}
        for topic, config in configs.items():
            parts = config["components"] = before.get(topic, {}) | config["components"]
            platforms[topic] = {key: {"platform": part["platform"]} for key, part in parts.items()}
        gone = dict.fromkeys(self.store.fact("home_assistant") or (), "")
        self.store.remember(home_assistant=list(configs), entities=platforms, slugs=slugs)
        self.link.publish(
            Outgoing(topic, config and dumps(config), retain=True, group="homeassistant/device/#")
            for topic, config in (gone | configs).items()
        )

    def estimates(self, report: Report, only: Collection[str] = ()) -> None:
        """Each changed state is a row in Home Assistant's database, so states are rounded."""
        states: Json = {}
        for at, quantity in enumerate(map(slug, report.network.units)):
            read = report.readings[at]
            (sent := self._decimals[quantity]).update(map(_decimals, {*read[np.isfinite(read)]}))
            decimals = max(sent, default=_USUAL_DECIMALS)
            for row in report.rows(at):
                state = states.setdefault(row["id"], {"faults": []})
                state["faults"] = [flag for flag in _FAULTS if row[flag] or flag in state["faults"]]
                state[quantity] = {
                    key: row[key] and round(row[key], decimals) for key in ("mean", "low", "high")
                } | {"alert": row["alert"] or (None if row["unknown"] else False)}
        topic = f"{self._presence.prefix}/state/"
        named = states.keys() & self._slugs.keys() & {*(only or states)}
        self._retain(
            {topic + self._slugs[name]: dumps(states[name]) for name in named}, topic + "#"
        )


def _decimals(reading: float) -> int:
    """Those of a float's noise do not count."""
    text = np.format_float_positional(reading, _MOST_DIGITS, fractional=False, trim="-")
    return len(text.partition(".")[2])


def _classes(name: str, unit: str) -> Json:
    """The quantity's `device_class` and `state_class`, if Home Assistant has any for its unit."""
    names = {SUFFIXES.get(word, word) for word in (name.casefold(), *words_of(name))}
    for key, known in _CLASSES.items():
        if unit in known["units"] and names & {*known["for"]}:
            return {"device_class": key, "state_class": known.get("state_class", "measurement")}
    return {"state_class": "measurement"}


def _configs(prefix: str, network: ServedNetwork, slugs: Json) -> Iterator[tuple[str, Any]]:
    status = f"{prefix}/status"

    def config(key: str, name: str, topic: str, needs: str, parts: Json) -> tuple[str, Json]:
        key = f"{slug(prefix)}_{key}"
        return f"homeassistant/device/{key}/config", (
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
        topic = f"{prefix}/state/{slugs[sensor]}"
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
                    "value_template": f"{{{{ {value}.mean }}}}",
                    "unit_of_measurement": (unit := symbol_of(unit) or unit),
                    **_classes(name, unit),
                } | _attributes(topic, f"low={value}.low, high={value}.high")
                parts[key] = {option: text for option, text in entity.items() if text}
            if np.isfinite(network.limits[:, at, row]).any():
                parts[f"{key}_alert"] = _problem(f"{name} alert", f"{value}.alert")
        yield config(slugs[sensor], network.labels[row], topic, "current", parts)


def _problem(name: str, condition: str) -> Json:
    """It is unknown while the condition is null."""
    template = f"{{{{ none if {condition} is none else 'ON' if {condition} else 'OFF' }}}}"
    return {
        "platform": "binary_sensor",
        "name": name,
        "device_class": "problem",
        "value_template": template,
    }


def _attributes(topic: str, named: str) -> Json:
    template = f"{{{{ dict({named}) | tojson }}}}"
    return {"json_attributes_topic": topic, "json_attributes_template": template}
