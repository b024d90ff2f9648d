"""Sending a reporting table to Zigbee2MQTT's devices, and learning which took it."""

import json
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.options import ReadOptions
from motewise.files.source import Source
from motewise.sensing.quantities import UNNAMED
from motewise.sensing.reporting.zigbee import (
    ATTRIBUTES,
    REQUEST_TOPIC,
    read_reporting,
    zigbee_requests,
)
from motewise.service.broker.link import Link, Message
from motewise.service.broker.outbox import Outgoing
from motewise.service.events import Event, Journal
from motewise.service.gateways.messages import UNREADABLE
from motewise.service.gateways.presets import GatewaySettings
from motewise.service.gateways.zigbee2mqtt import Bridge
from motewise.service.store.store import Store

_AT_A_TIME, _MOST_TRIES, _ANSWER_SECONDS = 4, 5, 60.0
_QUANTITIES = {attribute.cluster: name for name, attribute in ATTRIBUTES.items()}


def read_requests(
    source: Source, settings: GatewaySettings, read: ReadOptions | None
) -> list[dict[str, Any]]:
    """A table's requests. A row that names no quantity is for the service's only field."""
    table = read_reporting(source, read)
    if len(fields := settings.fields or (settings.usual_field,)) == 1:
        table["quantity"] = table["quantity"].replace(UNNAMED, fields[0])
    if not (requests := zigbee_requests(table)):
        raise InputError(f"the reporting table has no rule for any of {listed(ATTRIBUTES, 10)}")
    if left := len(table) - len(requests):
        log.warning(f"{left:,} rows of the reporting table are not rules that Zigbee can take")
    return requests


@dataclass
class _Rule:
    request: dict[str, Any]
    state: str = "waiting"
    reason: str = ""
    tries: int = 0
    sent_at: float = -inf
    is_awake: bool = False

    @property
    def is_in_flight(self) -> bool:
        return time.monotonic() < self.sent_at + _ANSWER_SECONDS


class Applier:
    """Each rule is tried once, and again whenever its device has just spoken and so is awake."""

    def __init__(
        self,
        requests: list[dict[str, Any]],
        bridge: Bridge,
        link: Link,
        store: Store,
        journal: Journal,
    ) -> None:
        self._bridge, self._link, self._store, self._journal = bridge, link, store, journal
        self._topic, run = f"{bridge.base}/{REQUEST_TOPIC}", secrets.token_hex(4)
        self._rules = {f"{run}-{at}": _Rule(request) for at, request in enumerate(requests)}

    def hear(self, messages: list[Message]) -> bool:
        """True if a device has taken a rule."""
        took, responses = False, self._topic.replace("bridge/request/", "bridge/response/")
        for message in messages:
            if message.topic == responses:
                with suppress(*UNREADABLE):
                    took |= self._answer(json.loads(message.payload))
        speakers = {
            message.topic for message in messages if not (message.retained or message.backlog)
        }
        for rule in self._waiting().values():
            rule.is_awake |= f"{self._bridge.base}/{rule.request['id']}" in speakers
        return took

    def tend(self) -> None:
        if self._bridge.is_offline or not self._bridge.endpoints:
            return
        waiting = self._waiting()
        room = _AT_A_TIME - sum(rule.is_in_flight for rule in waiting.values())
        for transaction, rule in waiting.items():
            if not rule.is_in_flight and (rule.is_awake or (not rule.tries and room > 0)):
                request, room = rule.request | {"transaction": transaction}, room - 1
                place = (request["id"], request["cluster"])
                request["endpoint"] = self._bridge.endpoints.get(place, request["endpoint"])
                self._link.publish([Outgoing(self._topic, json.dumps(request))])
                rule.tries, rule.sent_at, rule.is_awake = rule.tries + 1, time.monotonic(), False

    def table(self) -> pd.DataFrame:
        """Each rule's `id`, `quantity`, `state` and the `reason` for it."""
        rules = list(self._rules.values())
        rows = [
            (r.request["id"], _QUANTITIES[r.request["cluster"]], r.state, r.reason) for r in rules
        ]
        return pd.DataFrame(rows, columns=["id", "quantity", "state", "reason"])

    def notices(self) -> list[str]:
        everyone = {rule.request["id"] for rule in self._rules.values()}
        waiting, refused = (
            sorted({rule.request["id"] for rule in self._rules.values() if rule.state == state})
            for state in ("waiting", "refused")
        )
        took = len(everyone.difference(waiting, refused))
        text = f"the reporting table was taken by {took:,} of {len(everyone):,} devices"
        text += f"; {listed(waiting)} must wake first" * bool(waiting)
        return [text + f"; it failed for {listed(refused)}" * bool(refused)]

    def _waiting(self) -> dict[str, _Rule]:
        return {key: rule for key, rule in self._rules.items() if rule.state == "waiting"}

    def _answer(self, response: dict[str, Any]) -> bool:
        rule, took = self._waiting()[response["transaction"]], bool(response["status"] == "ok")
        name, quantity = rule.request["id"], _QUANTITIES[rule.request["cluster"]]
        reason = "" if took else str(response.get("error"))[-200:].encode(errors="replace").decode()
        # A device that answers with a status is awake, and has said no.
        is_final = "Status '" in reason or "does not" in reason or rule.tries >= _MOST_TRIES
        if took:
            with self._store.transaction():
                self._store.set_facts(applied=sorted({*(self._store.fact("applied") or ()), name}))
        if took or is_final:
            verb, now = "took" if took else "did not take", time.time()
            text = f"{name} {verb} its reporting rule for {quantity}" + f": {reason}" * (not took)
            self._journal.record(Event("reporting", name, quantity, now, now, float(took), text))
            rule.state = "took" if took else "refused"
        rule.reason, rule.sent_at = reason, -inf
        return took
