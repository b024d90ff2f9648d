"""Sending a reporting table to the devices through their gateway, and learning which took it."""

import re
import secrets
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError, listed
from motewise.files.gateways.gateway import UNREADABLE, Gateway, Message, iso_time
from motewise.files.gateways.zigbee2mqtt import ATTRIBUTES, rule_in_force
from motewise.files.options import ReadOptions
from motewise.files.source import Source
from motewise.files.writing import write_table
from motewise.readings.quantities import UNNAMED
from motewise.readings.times import DAY
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.reporting.budget import AIM, OVER, UNDER, retuned
from motewise.sensing.reporting.catalogue import device_model, downlinks, known_as
from motewise.sensing.reporting.zigbee import read_reporting, zigbee_requests
from motewise.service.broker.outbox import Outgoing
from motewise.service.context import Context
from motewise.service.events import Event
from motewise.service.network import ServedNetwork

_AT_A_TIME, _MOST_TRIES, _ANSWER_SECONDS = 4, 5, 60.0
_QUEUED_SECONDS, _CALM_DAYS = 7 * DAY, 4
"""How long a command may wait for its device; and the days that show a calm to be no weekend."""

_UNTAKEN = {
    ("waiting", "queued"): "; {} must wake first",
    ("refused",): "; it failed for {}",
    ("ignored",): "; it is ignored by {}",
}


@dataclass
class _Rule:
    """One request to Zigbee2MQTT, or all the commands for one LoRaWAN device."""

    id: str
    quantity: str
    request: Any
    state: str = "waiting"
    reason: str = ""
    tries: int = 0
    awaited_until: float = 0.0
    is_awake: bool = False
    is_in_force: bool = False
    label: str = ""


class Applier:
    """A table, or the folder of a schedule. A row that names no quantity is for the only field."""

    schedule: FusionCenter | None = None
    """The center that was saved with a table for predictors."""
    _counted_from, _days, _offer = inf, 0.0, ""

    def __init__(self, source: Source, read: ReadOptions | None, gateway: Gateway) -> None:
        if isinstance(source, str | PathLike) and Path(source).is_dir():
            source = Path(source, "schedule.csv")
        self._table = table = read_reporting(source, read)
        if len(fields := gateway.layout.fields or [gateway.usual_field]) == 1:
            table["quantity"] = table["quantity"].replace(UNNAMED, fields[0])
        self._devices = table["device"].where(table["device"] > "", table["id"])
        """Each row's device, which may have several probes."""
        self._messages = Counter[str | None]()
        self._rules: dict[str, _Rule] = {}
        """By the transaction that names each to its gateway."""
        if (table["reports"] == "predictor").any():
            if not (path := Path(str(source)).parent / "center.npz").is_file():
                raise InputError(f"a table for predictors needs its schedule's {path.name} too")
            self.schedule = FusionCenter.load(path)
            return
        if gateway.has_class_a:
            commands: dict[str, Any] = {name: [] for name in self._devices}
            for name, *command in downlinks(table)[["id", "port", "hex"]].to_numpy():
                commands[name].append(command)
            rules = [_Rule(name, "", own) for name, own in commands.items()]
            refusal = "the table names no model that takes commands"
        elif gateway.can_configure:
            names = {attribute.cluster: name for name, attribute in ATTRIBUTES.items()}
            requests = {(r["id"], names[r["cluster"]]): r for r in zigbee_requests(table)}
            rows = zip(table["id"], map(known_as, table["quantity"]), strict=True)
            rules = [_Rule(*row, requests.get(row)) for row in rows]
            refusal = f"Zigbee takes a deadband or a heartbeat only for {listed(ATTRIBUTES, 10)}"
        else:
            raise InputError("a reporting table needs zigbee2mqtt, chirpstack or things-stack")
        if not any(rule.request for rule in rules):
            raise InputError(f"the reporting table has no rule to send: {refusal}")
        for rule in rules:
            self._rules[secrets.token_hex(6)] = rule
            if not rule.request:
                rule.state, rule.reason = "refused", refusal

    def serve(self, context: Context, network: ServedNetwork) -> None:
        """Follow the network's names, and notice the rules that Zigbee2MQTT has undone."""
        _, self._gateway, self._clock, self._store, self._link = context
        self._network = network
        aliases = {old: new for old, new in network.aliases.items() if old not in network.rows}
        self._devices = self._devices.replace(aliases)
        labels = dict(zip(network.ids, network.labels, strict=True))
        for rule in self._rules.values():
            rule.id = aliases.get(rule.id, rule.id)
            rule.label = labels.get(rule.id, rule.id)
            if rule.quantity and rule.request and (found := self._gateway.found.get(rule.id)):
                told = found.reporting.get(rule.quantity)
                is_in_force = told == rule_in_force(rule.quantity, rule.request)
                if rule.is_in_force and not is_in_force:
                    self._tell(rule, "waiting", "Zigbee2MQTT has set another, so it is sent again")
                    rule.tries = 0
                elif is_in_force and rule.state == "waiting" and not rule.tries:
                    self._tell(rule, "took")
                rule.is_in_force = is_in_force

    def hear(self, messages: list[Message]) -> None:
        """Take the devices' answers, and note who is awake."""
        for message in messages:
            with suppress(*UNREADABLE):
                if answer := self._gateway.answer(message):
                    transaction, refusal, is_final = answer
                    rule = self._rules[transaction]
                    if is_final or rule.tries >= _MOST_TRIES:
                        self._tell(rule, "refused" if refusal else "took", refusal)
                    rule.reason, rule.awaited_until = refusal, 0
        senders = self._network.senders
        self._messages.update(senders.get(m.topic) for m in messages if not m.retained)
        speakers = {senders.get(m.topic) for m in messages if not m.is_old}
        for rule in self._rules.values():
            rule.is_awake |= rule.id in speakers
            if rule.state == "queued" and rule.id in speakers:
                self._delivered(rule)

    def tend(self) -> None:
        """Zigbee's rules are tried once, and again whenever a device has just spoken."""
        now, ongoing = self._clock.now(), self._store.journal.ongoing.values()
        faults = {(e.id, of): e for e in ongoing if e.kind == "rule" for of in ("", e.quantity)}
        for rule in self._rules.values():
            if rule.state in ("took", "ignored"):
                fault = faults.get((rule.id, rule.quantity))
                rule.state, rule.reason = ("ignored", fault.text) if fault else ("took", "")
            # Nothing confirms a LoRaWAN command, so one that seems ignored may have been lost.
            is_lost = rule.state == "ignored" and not rule.quantity
            if is_lost and rule.tries < _MOST_TRIES and now > rule.awaited_until + DAY:
                self._store.count_downlinks([rule.id], 0, "again")
                rule.state, rule.tries = "waiting", rule.tries + 1
        waiting = {t: r for t, r in self._rules.items() if r.state == "waiting"}
        room = _AT_A_TIME - sum(now < rule.awaited_until for rule in waiting.values())
        for transaction, rule in waiting.items():
            if now < rule.awaited_until:
                continue
            if not rule.quantity:
                self._queue(rule, now)
            elif (rule.is_awake or (not rule.tries and room > 0)) and (
                request := self._gateway.request(rule.request | {"id": rule.id}, transaction)
            ):
                self._link.publish([Outgoing(*request)])
                rule.awaited_until, rule.is_awake = now + _ANSWER_SECONDS, False
                rule.tries, room = rule.tries + 1, room - 1
        self._counted_from = min(self._counted_from, now)
        if (days := (now - self._counted_from) / DAY) >= self._days + 1:
            self._count(now, days)

    def table(self) -> pd.DataFrame:
        """Each rule's `id`, `quantity`, `state` and the `reason` for it."""
        return pd.DataFrame(
            map(vars, self._rules.values()), columns=["id", "quantity", "state", "reason"]
        )

    def notices(self) -> list[str]:
        rules, text = self._rules.values(), ""
        for states, words in _UNTAKEN.items():
            if names := sorted({rule.label for rule in rules if rule.state in states}):
                text += words.format(listed(names))
        count = len({rule.id for rule in rules})
        took = count - len({rule.id for rule in rules if rule.state != "took"})
        text = f"the reporting table was taken by {took:,} of {count:,} devices{text}"
        return [each for each in (text, self._offer) if each and count]

    def _tell(self, rule: _Rule, state: str, reason: str = "") -> None:
        store, now = self._store, self._clock.now()
        what = f" for {rule.quantity}" * bool(rule.quantity)
        did = {"took": "took", "refused": "did not take", "waiting": "has lost"}[state]
        text = f"{rule.label} {did} its reporting rule{what}" + f": {reason}" * bool(reason)
        if state == "took":
            store.remember(applied=sorted({*(store.fact("applied") or ()), rule.id}))
            self._gateway.found = self._gateway.found.copy()  # so the network is built anew
        store.journal.record(Event("reporting", rule.id, rule.quantity, now, now, not reason, text))
        rule.state, rule.reason = state, reason

    def _queue(self, rule: _Rule, now: float) -> None:
        """Queue the commands that a LoRaWAN device has yet to get, within its daily limit."""
        store, gateway, wanted = self._store, self._gateway, [text for _, text in rule.request]
        if rule.id not in self._network.rows or not re.fullmatch(gateway.addresses, rule.id):
            return
        key = store.keys.sensors[row := self._network.rows[rule.id]]
        query = "SELECT command FROM downlinks WHERE sensor = ? AND command NOT NULL ORDER BY rowid"
        sent = [command for (command,) in store.db.execute(query, [key])]
        done = max(n for n in range(len(wanted) + 1) if sent[len(sent) - n :] == wanted[:n])
        room = max(0, (gateway.layout.downlinks or len(wanted)) - store.downlinks(now)[row])
        for port, command in rule.request[done:][:room]:
            store.count_downlinks([rule.id], now, command)
            message = gateway.command(rule.id, port, command, now + _QUEUED_SECONDS)
            self._link.publish([Outgoing(*message, gateway.layout.qos, lasting=True)])
        rule.awaited_until = now + _ANSWER_SECONDS
        if done + room >= len(wanted):
            rule.state = "queued"

    def _delivered(self, rule: _Rule) -> None:
        """A LoRaWAN device gets what is queued when it speaks, and then its rule should hold."""
        gateway, network, reporting = self._gateway, self._network, {}
        fields = {known_as(field): field for field in network.fields}
        for row in self._table[self._devices == rule.id].to_dict("records"):
            if row["model"] and (field := fields.get(known_as(row["quantity"]))):
                held = device_model(row["model"]).held
                rules = (
                    held(n, row[n], row["quantity"], row["unit"]) for n in ("deadband", "heartbeat")
                )
                reporting[field] = [float(each) if each > 0 else 0.0 for each in rules]
        if found := gateway.found.get(name := gateway.fold(rule.id)):
            if found.reporting != reporting:
                gateway.found[name] = found._replace(reporting=reporting)
                self._tell(rule, "took")
            rule.state = "took"

    def _count(self, now: float, days: float) -> None:
        """Compare the messages with the table's promise, and offer a new table if they differ."""
        store, promises = self._store, self._table["messages_per_day"].groupby(self._devices).sum()
        counts = pd.Series(self._messages, promises.index[promises > 0]).dropna() / days
        sent, promised = counts.sum(), promises[counts.index].sum()
        is_under, self._days = sent < promised * UNDER / AIM, days
        if is_under and days < _CALM_DAYS:
            return
        if not (is_under or sent > promised * OVER / AIM):
            self._offer = ""
        elif not self._offer:
            path = store.path.with_name(f"{store.path.stem}-reporting-{iso_time(now)[:10]}.csv")
            self._offer = f"{sent:,.0f} messages come a day, and the table promised {promised:,.0f}"
            with suppress(InputError, OSError):
                write_table(retuned(self._table, sent / promised), path)
                self._offer += f"; apply {path} to bring them back"
            store.journal.record(Event("reporting", "", "", now, now, 0, self._offer))
        self._counted_from, self._days, self._messages = now, 0, Counter()
