"""Alerts, faults and outages: each is kept, logged and published as it begins and as it ends."""

import logging
from collections import deque
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.progress import log
from motewise.service.gateways.messages import iso_time
from motewise.service.rounds.reports import FLAGS, Report
from motewise.service.store.store import Store

SENSOR_KINDS = ("alert", *FLAGS)
_RECENT, _MOST_LOGGED = 50, 10
_LOGGED_AT_SOURCE = {("problem", "broker"), ("problem", "store")}
_FAULTS = {
    "silent": "{id} has gone silent",
    "stuck": "{id} repeats one {quantity} reading while the others move",
    "wild": "{id} is unlike its neighbours in {quantity}",
    "error_code": "{id} sends an error code for {quantity}",
    "drift": "{id} drifts away from its neighbours in {quantity}",
}


class Event(NamedTuple):
    """Times are seconds since 1970. `id` and `quantity` are empty where they do not apply."""

    kind: str
    id: str
    quantity: str
    began: float
    ended: float | None
    value: float | None
    text: str

    def as_json(self) -> dict[str, Any]:
        ended = None if self.ended is None else iso_time(self.ended)
        return self._asdict() | {"began": iso_time(self.began), "ended": ended}


class Journal:
    """The events that are going on, and the latest ones."""

    def __init__(self, store: Store) -> None:
        self._store = store
        select = f"SELECT key, {', '.join(Event._fields)} FROM events"
        rows = store.db.execute(f"{select} WHERE ended IS NULL")
        self._ongoing = {tuple(row[1:4]): (row[0], Event(*row[1:])) for row in rows}
        rows = store.db.execute(f"{select} ORDER BY key DESC LIMIT {_RECENT}")
        self._recent = deque((Event(*row[1:]) for row in rows), _RECENT)
        self.unpublished: list[Event] = []
        self.ongoing, self.recent = self._views()

    def record(self, *events: Event) -> None:
        """Keep events that are already over."""
        self._commit(list(events), [])

    def follow(self, kinds: Collection[str], present: list[Event], now: float) -> None:
        """Begin the `present` events that are new, and end the others of these kinds."""
        names = {event[:3] for event in present}
        gone = [name for name in self._ongoing if name[0] in kinds and name not in names]
        ended = [
            (key, e._replace(ended=max(now, e.began)))
            for key, e in map(self._ongoing.__getitem__, gone)
        ]
        self._commit([event for event in present if event[:3] not in self._ongoing], ended)

    def _commit(self, begun: list[Event], ended: list[tuple[int, Event]]) -> None:
        if not (begun or ended):
            return
        with self._store.transaction() as db:
            insert = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
            keys = [db.execute(insert, event).lastrowid or 0 for event in begun]
            endings = [(event.ended, key) for key, event in ended]
            db.executemany("UPDATE events SET ended = ? WHERE key = ?", endings)
        for _, event in ended:
            _, before = self._ongoing.pop(event[:3])
            if before in self._recent:
                self._recent.remove(before)
        self._ongoing |= {
            e[:3]: (k, e) for k, e in zip(keys, begun, strict=True) if e.ended is None
        }
        news = [event for _, event in ended] + begun
        self._recent.extendleft(news)
        self.unpublished += news
        self.ongoing, self.recent = self._views()
        _log([event for _, event in ended], logging.INFO, "over: ")
        _log([event for event in begun if event[:2] not in _LOGGED_AT_SOURCE], logging.WARNING)

    def _views(self) -> tuple[tuple[Event, ...], tuple[Event, ...]]:
        """Copies that any thread may read."""
        return tuple(event for _, event in self._ongoing.values()), tuple(self._recent)


def sensor_events(report: Report, now: float) -> list[Event]:
    """A report's alerts and faults, as if each began now."""
    network, events = report.network, []
    names, units = network.quantities, list(network.units.values())
    for at, row in np.argwhere(report.alerts).tolist():
        name, value = network.ids[row], report.estimates[at, row, 0]
        low, high = network.limits[:, at, row]
        side, limit = ("below", low) if abs(value - low) < abs(value - high) else ("above", high)
        how = "at" if report.sound[at, row] else "at an estimated"
        shown = value if report.sound[at, row] else float(f"{value:.4g}")
        amount, bound = (f"{number:.6g} {units[at]}".strip() for number in (shown, limit))
        text = f"{name} is {side} its {names[at]} limit of {bound}, {how} {amount}"
        events.append(Event("alert", name, names[at], now, None, _number(value), text))
    faults: Mapping[str, Any] = {kind: report.flag(kind) for kind in FLAGS} | {
        "silent": report.flag("silent").any(axis=0, keepdims=True),
        "wild": report.flag("wild") & ~report.flag("error_code"),
    }
    for kind, flagged in faults.items():
        for at, row in np.argwhere(flagged).tolist():
            name, quantity = network.ids[row], "" if kind == "silent" else names[at]
            text = _FAULTS[kind].format(id=name, quantity=quantity)
            value = _number(report.readings[at, row]) if quantity else None
            events.append(Event(kind, name, quantity, now, None, value, text))
    return events


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _log(events: list[Event], level: int, prefix: str = "") -> None:
    """Alerts are all logged; a flood of faults is cut short."""
    alerts = [event for event in events if event.kind == "alert"]
    others = [event for event in events if event.kind != "alert"]
    for event in alerts + others[:_MOST_LOGGED]:
        own_level = logging.INFO if event.kind == "reporting" and event.value else level
        log.log(own_level, prefix + "".join(c if c.isprintable() else "?" for c in event.text))
    if len(others) > _MOST_LOGGED:
        log.log(level, f"{prefix}{len(others) - _MOST_LOGGED:,} more such events are in the store")
