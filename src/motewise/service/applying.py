"""Sending a reporting table to the devices through their gateway, and learning which took it."""

import secrets
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic, time

import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.gateways.gateway import UNREADABLE, Gateway, Json, Message
from motewise.files.gateways.zigbee2mqtt import ATTRIBUTES
from motewise.files.options import ReadOptions
from motewise.files.source import Source
from motewise.readings.quantities import UNNAMED
from motewise.sensing.reporting.zigbee import read_reporting, zigbee_requests
from motewise.service.broker.link import Link
from motewise.service.broker.queues import Outgoing
from motewise.service.events import Event
from motewise.service.store import Store

_AT_A_TIME, _MOST_TRIES, _ANSWER_SECONDS = 4, 5, 60.0


@dataclass
class _Rule:
    id: str
    quantity: str
    request: Json
    state: str = "waiting"
    reason: str = ""
    tries: int = 0
    awaited_until: float = 0.0
    is_awake: bool = False


class Applier:
    """Each rule is tried once, and again whenever its device has just spoken and so is awake."""

    def __init__(self, source: Source, read: ReadOptions | None, gateway: Gateway) -> None:
        """A row of the table that names no quantity is for the service's only field."""
        table = read_reporting(source, read)
        if len(fields := gateway.layout.fields or [gateway.usual_field]) == 1:
            table["quantity"] = table["quantity"].replace(UNNAMED, fields[0])
        if not (requests := zigbee_requests(table)):
            raise InputError(f"the reporting table has no rule for any of {listed(ATTRIBUTES, 10)}")
        if left := len(table) - len(requests):
            log.warning(f"{left:,} rows of the reporting table are not rules that Zigbee can take")
        names = {attribute.cluster: name for name, attribute in ATTRIBUTES.items()}
        self._rules = [_Rule(each["id"], names[each["cluster"]], each) for each in requests]
        self._gateway, self._waiting = gateway, {secrets.token_hex(6): r for r in self._rules}

    def hear(self, messages: list[Message], store: Store) -> bool:
        """Take the devices' answers, and note who is awake. True if a device has taken a rule."""
        took = False
        for message in messages:
            with suppress(*UNREADABLE):
                if answer := self._gateway.answer(message):
                    transaction, refusal, is_final = answer
                    rule, now = self._waiting[transaction], time()
                    text = (
                        f"{rule.id} did not take its reporting rule for {rule.quantity}: {refusal}"
                    )
                    if not refusal:
                        store.remember(applied=sorted({*(store.fact("applied") or ()), rule.id}))
                        took, text = True, f"{rule.id} took its reporting rule for {rule.quantity}"
                    if is_final or rule.tries >= _MOST_TRIES:
                        store.journal.record(
                            Event("reporting", rule.id, rule.quantity, now, now, not refusal, text)
                        )
                        self._waiting.pop(transaction).state = "refused" if refusal else "took"
                    rule.reason, rule.awaited_until = refusal, 0
        speakers = {
            self._gateway.sender_of(m.topic) for m in messages if self._waiting and not m.is_old
        }
        for rule in self._waiting.values():
            rule.is_awake |= rule.id in speakers
        return took

    def tend(self, link: Link) -> None:
        now = monotonic()
        room = _AT_A_TIME - sum(now < rule.awaited_until for rule in self._waiting.values())
        for transaction, rule in self._waiting.items():
            is_due = now >= rule.awaited_until and (rule.is_awake or (not rule.tries and room > 0))
            if is_due and (request := self._gateway.request(rule.request, transaction)):
                link.publish([Outgoing(*request)])
                rule.awaited_until, rule.is_awake = now + _ANSWER_SECONDS, False
                rule.tries, room = rule.tries + 1, room - 1

    def table(self) -> pd.DataFrame:
        """Each rule's `id`, `quantity`, `state` and the `reason` for it."""
        return pd.DataFrame(self._rules)[["id", "quantity", "state", "reason"]]

    def notice(self) -> str:
        everyone = {rule.id for rule in self._rules}
        waiting, refused = (
            sorted({rule.id for rule in self._rules if rule.state == state})
            for state in ("waiting", "refused")
        )
        took = len(everyone.difference(waiting, refused))
        text = f"the reporting table was taken by {took:,} of {len(everyone):,} devices"
        text += f"; {listed(waiting)} must wake first" * bool(waiting)
        return text + f"; it failed for {listed(refused)}" * bool(refused)
