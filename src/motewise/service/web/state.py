"""What the live page draws, as JSON. Readings and alerts need no model; estimates and maps do."""

import threading
from collections import Counter
from collections.abc import Mapping
from itertools import compress
from sqlite3 import Connection
from typing import Any

import numpy as np
import pandas as pd

from motewise.files.gateways.gateway import Json
from motewise.files.live_store import one, reading_from
from motewise.service.acts import mutes
from motewise.service.alarms import Alarms
from motewise.service.events import ALARMS, Event
from motewise.service.loop import Loop
from motewise.service.rounds.reports import SENSOR_KINDS, Report, nullable
from motewise.service.web.maps import floor_map
from motewise.service.web.past import latest_readings, sensor_past

_MOST_ROWS, _MOST_OF_A_KIND, _SPARK_ROUNDS, _DAY = 200, 8, 48, 86400
_PERIODS = {"hour": 3600, "week": 7 * _DAY, "month": 31 * _DAY}
_REVISION = "SELECT json_array((SELECT max(key) FROM changes), (SELECT max(key) FROM acts))"
_MAPPING = threading.Lock()
"""A center serves one thread at a time."""


def page_state(loop: Loop, choices: Mapping[str, str]) -> Json:
    """The viewer chooses a `quantity`, a `floor`, a text to `find`, a `sensor` and its `period`."""
    rounds, ongoing = loop.rounds, loop.journal.ongoing.values()
    events = [event for event in ongoing if event.kind in SENSOR_KINDS]
    with reading_from(loop.store.path) as db:
        return {
            "counts": loop.reception.counts,
            "emulated": loop.settings.emulated,
            "listening": loop.settings.listen_only,
            "budget": rounds.polling.budget,
            "totals": rounds.savings.totals(),
            "attention": _groups(events),
            "kinds": Counter(event.kind for event in events),
            "problems": [event.acknowledged_by for event in ongoing if event.kind == "problem"],
            "mutes": mutes(db),
            "revision": one(db, _REVISION),
        } | _sensors(loop, db, choices)


def _groups(events: list[Event]) -> list[Json]:
    """Each zone's alarms, and then all faults. Of a common kind, there are a few and a count."""
    groups: dict[str | None, Json] = {}
    for event in sorted(
        events, key=lambda e: (SENSOR_KINDS.index(e.kind), bool(e.acknowledged_by))
    ):
        zone = event.zone if event.kind in ALARMS else None
        group = groups.setdefault(zone, {"zone": zone, "events": [], "kinds": Counter()})
        group["kinds"][event.kind] += 1
        if group["kinds"][event.kind] <= _MOST_OF_A_KIND:
            group["events"].append(event._asdict())
    return list(groups.values())


def _series(alarms: Alarms, report: Report | None) -> pd.DataFrame:
    """A row for each quantity `at` of each sensor's `row`. Its `states` start with the gravest."""
    latest, network = alarms.latest, alarms.latest.network
    at, row = where = network.measures.nonzero()
    marks = {
        "alert": (alert := alarms.marked("alert")),
        "outside": ~alert & (latest.state == "outside"),
    }
    marks |= {kind: alarms.marked(kind) for kind in SENSOR_KINDS}
    marks["unknown"] |= latest.state == "unknown"
    marks["inside"] = latest.state == "inside"
    rank = np.select([*marks.values()], range(len(marks)), len(marks))
    if report:  # these do not rank, or rows would change places with each reading
        marks |= {"read": report.marks["fresh"], "polled": report.waiting > report.marks["fresh"]}
    numbers = {
        "estimate": report.estimates if report else np.full((*rank.shape, 3), np.nan),
        "reading": latest.value,
        "time": latest.time,
        "silence": latest.silence,
        "limits": np.dstack([*network.limits]),
        "delay": network.rules[2],
        "rule": np.dstack([network.deadbands, network.heartbeats]),
    }
    columns = {name: nullable(grid[where]) for name, grid in numbers.items()} | {
        "at": at,
        "row": row,
        "id": np.take(network.ids, row),
        "label": np.take(network.labels, row),
        "zone": np.take(network.zones, row),
        "quantity": np.take([*network.units], at),
        "field": np.take(network.fields, at),
        "state": latest.state[where],
        "states": [[*compress(marks, own)] for own in np.dstack([*marks.values()])[where]],
        "rank": rank[where],
    }
    return pd.DataFrame(columns, dtype=object)


def _sensors(loop: Loop, db: Connection, choices: Mapping[str, str]) -> Json:
    """The figures, the map and the table of one quantity. A search goes through them all."""
    alarms, report, now = loop.alarms, loop.report, loop.clock.now()
    network, names = alarms.latest.network, list(alarms.latest.network.units)
    if not (network.ids and np.isfinite(now)):
        return {}
    report = report if report and report.network is network else None
    name, floor, find, sensor = (
        choices.get(k, "") for k in ("quantity", "floor", "find", "sensor")
    )
    quantity, series = names.index(name) if name in names else 0, _series(alarms, report)
    shown = own = series[series["at"] == quantity]

    words = series["id"].str.cat(series[["label", "zone", "quantity"]], "\n")
    found = series[words.str.contains(find, case=False, regex=False)]
    exact = found[found["id"].str.casefold() == find.casefold()]
    marked = next((name for name in (sensor, find, *exact["id"]) if name in network.rows), None)
    floors = report.center.floors if report and len(report.center.floors) > 1 else []
    if report and floors:
        floor_of = report.center.sensors.set_index("id")["floor"]
        floor = floor_of[marked] if marked else floor if floor in floors else floors[0]
        shown = own[own["id"].map(floor_of) == floor]
    matches = (found if find else shown).to_dict("records")
    matches.sort(key=lambda line: (line["id"] != marked or not find, line["rank"]))
    rounds = dict(report.trend) | {report.time: report.summary} if report else {}

    def with_past(line: Any, times: list[float]) -> Json:
        """A watched sensor gets no estimates, which could pass for readings in a gap."""
        times = [] if line["state"] else times
        trend = nullable([rounds[time][line["at"], line["row"]] for time in times])
        return dict(line, times=times, trend=trend, readings=latest_readings(db, line))

    detail = None
    for line in own[own["id"] == sensor].to_dict("records"):
        period = _PERIODS.get(choices.get("period", ""))
        since = now - period if period else min([now - _DAY, *rounds])
        detail = with_past(line, [time for time in rounds if time >= since])
        detail |= sensor_past(db, detail, since, now)
    chosen = floor if floors else None
    with _MAPPING:
        drawn = report and floor_map(report, quantity, chosen, tuple(shown["row"]))
    spreads = np.ptp(report.estimates[quantity], axis=1) / 2 if report else np.zeros(0)
    return {
        "now": now,
        "quantities": list(network.units.items()),
        "quantity": quantity,
        "floors": floors,
        "floor": chosen,
        "marked": marked,
        "watched": Counter(filter(None, series["state"])),
        "read": [sum("read" in states for states in own["states"]), len(own)],
        "waiting": int(report.waiting.sum()) if report else 0,
        "spread": np.median(spreads[spreads > 0]) if any(spreads > 0) else None,
        "map": drawn,
        "dots": shown[["id", "states", "reading", "estimate"]].to_dict("list"),
        "matches": len(matches),
        "table": [
            with_past(line, [*rounds][-_SPARK_ROUNDS - 1 :]) for line in matches[:_MOST_ROWS]
        ],
        "detail": detail,
    }
