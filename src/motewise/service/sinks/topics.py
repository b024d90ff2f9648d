"""Estimates, alerts, faults and events on the service's own MQTT topics."""

from json import dumps
from typing import Any

from motewise.files.gateways.gateway import Json, iso_time, level
from motewise.service.broker.outbox import Outgoing
from motewise.service.events import Event
from motewise.service.health.presence import Presence
from motewise.service.rounds.reports import FLAGS, Report
from motewise.service.sinks.sink import Sink

_PART_BYTES = 48
"""Room for a part's number, in its topic and its payload."""


class BrokerSink(Sink):
    """A sink on the service's broker. It is quiet while another service may have its topics."""

    _told: Any = None
    """The circumstances in which it last sent all its retained messages."""

    def __init__(self, presence: Presence) -> None:
        super().__init__(presence.context)
        self._presence = presence
        self._parts: dict[str, int] = {}
        """The number of messages that each retained list last took."""

    def is_open(self) -> bool:
        return not self.link.problem and self._presence.may_publish

    def is_settled(self) -> bool:
        return not self.link.outbox

    def _retain(self, texts: dict[str, str], group: str) -> None:
        """Only the first goes at QoS 1: the broker's answer to it stands for all."""
        self.link.publish(
            Outgoing(*message, int(not number), retain=True, group=group)
            for number, message in enumerate(texts.items())
        )


class Topics(BrokerSink):
    name = "topics"

    def estimates(self, report: Report) -> None:
        """Each quantity has its own topic. Only a lone quantity's need not name it."""
        network, prefix, gateway = report.network, self._presence.prefix, self.gateway
        if not (template := self.layout.estimate_topic) or ("{prefix}" in template and not prefix):
            return
        may_be_several = len(network.units) > 1 or (
            network.stated.is_open and not self.layout.fields
        )
        template += "/{field}" * (may_be_several and "{field}" not in template)
        for at, (name, unit) in enumerate(network.units.items()):
            topic = template.replace("{prefix}", prefix)
            topic, rows = topic.replace("{field}", level(name).replace("{", "%7B")), report.rows(at)
            head = {
                "time": iso_time(report.time),
                "final": report.final,
                "quantity": name,
                "unit": unit,
            }
            if "{id}" in topic:
                self._retain({gateway.topic(topic, r["id"]): dumps(head | r) for r in rows}, topic)
            else:
                self._list(gateway.topic(topic), head, "sensors", rows)

    def events(self, news: list[Event], report: Report | None) -> None:
        """Each change, and the retained lists of what is going on."""
        if not (prefix := self._presence.prefix):
            return
        self.link.publish(
            Outgoing(f"{prefix}/events", dumps(_json(e)), lasting=True, urgent=e.kind == "alert")
            for e in news
        )
        state = (prefix, self.link.connection, self.link.outbox.largest_packet)
        for name, kinds in (
            ("alerts", ["alert"]),
            ("unknown", ["unknown"]),
            ("faults", (*FLAGS, "low_battery")),
        ):
            if state != self._told or any(event.kind in kinds for event in news):
                rows = [_json(e) for e in self.journal.ongoing.values() if e.kind in kinds]
                self._list(f"{prefix}/{name}", {}, name, rows)
        self._told = state

    def _list(self, topic: str, head: Json, key: str, rows: list[Json]) -> None:
        """A list that is too long for the broker goes in parts: the second to `TOPIC/part/2`."""
        texts, room = [dumps(head | {key: rows})], self.link.outbox.room(topic)
        if len(texts[0]) > room and rows:
            room -= len(dumps(head | {key: []})) + _PART_BYTES
            size = max(1, room // max(len(dumps([row])) for row in rows))
            parts = [rows[at : at + size] for at in range(0, len(rows), size)]
            texts = [
                dumps(head | {"part": number, "parts": len(parts), key: part})
                for number, part in enumerate(parts, 1)
            ]
        before, self._parts[topic] = self._parts.get(topic, 0), len(texts)
        self.link.publish(
            Outgoing(
                topic + f"/part/{number}" * (number > 1),
                text,
                retain=True,
                group=topic,
                urgent=key == "alerts",
            )
            for number, text in enumerate(texts + [""] * (before - len(texts)), 1)
        )


def _json(event: Event) -> Json:
    ended = None if event.ended is None else iso_time(event.ended)
    return event._asdict() | {"began": iso_time(event.began), "ended": ended}
