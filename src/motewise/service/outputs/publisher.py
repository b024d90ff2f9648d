"""Estimates, alerts, faults and events on the service's own topics."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from motewise.service.broker.link import Link
from motewise.service.broker.outbox import Outgoing
from motewise.service.events import SENSOR_KINDS, Event
from motewise.service.gateways.messages import iso_time
from motewise.service.gateways.presets import GatewaySettings
from motewise.service.gateways.topics import level, topic_for
from motewise.service.network import Network
from motewise.service.rounds.reports import Report

_PART_BYTES = 48
"""Room for a part's number, in its topic and its payload."""


def estimate_topics(settings: GatewaySettings, prefix: str, network: Network) -> list[str]:
    """A template for each quantity, or none. Only a lone quantity's need not name it."""
    template = settings.estimate_topic
    if not template or ("{prefix}" in template and not prefix):
        return []
    may_be_several = len(network.units) > 1 or (network.stated.is_open and not settings.fields)
    template += "/{field}" * (may_be_several and "{field}" not in template)
    template = template.replace("{prefix}", prefix)
    return [template.replace("{field}", level(name).replace("{", "%7B")) for name in network.units]


class Publisher:
    """A list that is too long for the broker goes in parts: the second to `TOPIC/part/2`."""

    def __init__(self, link: Link, settings: GatewaySettings) -> None:
        self._link, self._settings = link, settings
        self._parts: dict[str, int] = {}
        self._listed: Any = None

    def estimates(self, prefix: str, report: Report) -> None:
        topics = estimate_topics(self._settings, prefix, report.network)
        for at, (topic, (name, unit)) in enumerate(
            zip(topics, report.network.units.items(), strict=False)
        ):
            head = {"time": iso_time(report.time), "final": report.final}
            head |= {"quantity": name, "unit": unit}
            if "{id}" in topic:
                self._link.publish(self._one_by_one(topic, head, report.rows(at)))
            else:
                rows = list(report.rows(at))
                self._link.publish(
                    self._list(topic_for(self._settings, topic), head, "sensors", rows)
                )

    def events(self, prefix: str, news: Sequence[Event], ongoing: Sequence[Event]) -> None:
        """Each change, and the retained lists of what is going on."""
        topic = f"{prefix}/events"
        self._link.publish(
            Outgoing(topic, json.dumps(event.as_json()), lasting=True, urgent=event.kind == "alert")
            for event in news
        )
        state = (prefix, self._link.connection, self._link.outbox.largest_packet)
        if self._link.problem or (state == self._listed and not news):
            return
        for name, kinds in (("alerts", SENSOR_KINDS[:1]), ("faults", SENSOR_KINDS[1:])):
            if state != self._listed or any(event.kind in kinds for event in news):
                rows = [event.as_json() for event in ongoing if event.kind in kinds]
                parts = self._list(f"{prefix}/{name}", {}, name, rows)
                self._link.publish(part._replace(urgent=name == "alerts") for part in parts)
        self._listed = state

    def _one_by_one(
        self, topic: str, head: dict[str, Any], rows: Iterable[Any]
    ) -> Iterator[Outgoing]:
        """Only the first goes at QoS 1: the broker's answer to it stands for all."""
        for number, row in enumerate(rows):
            own = topic_for(self._settings, topic, row["id"])
            yield Outgoing(own, json.dumps(head | row), int(not number), retain=True, group=topic)

    def _list(
        self, topic: str, head: dict[str, Any], key: str, rows: list[Any]
    ) -> Iterator[Outgoing]:
        texts, room = [json.dumps(head | {key: rows})], self._link.outbox.room(topic)
        if len(texts[0]) > room:
            parts = _packed(rows, room - len(json.dumps(head | {key: []})) - _PART_BYTES)
            numbered = [
                {"part": at + 1, "parts": len(parts), key: part} for at, part in enumerate(parts)
            ]
            texts = [json.dumps(head | part) for part in numbered]
        before, self._parts[topic] = self._parts.get(topic, 0), len(texts)
        for at, text in enumerate(texts + [""] * (before - len(texts))):
            yield Outgoing(
                f"{topic}/part/{at + 1}" if at else topic, text, retain=True, group=topic
            )


def _packed(rows: list[Any], room: int) -> list[list[Any]]:
    parts, used = list[list[Any]](), room
    for row in rows:
        size = len(json.dumps(row)) + len(", ")
        if used + size > room:
            parts, used = [*parts, []], 0
        parts[-1].append(row)
        used += size
    return parts
