"""What the live page draws, as JSON. Readings and alerts need no model; estimates and maps do."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from sqlite3 import Connection

import numpy as np

from motewise.files.gateways.gateway import Json
from motewise.files.live_store import one, reading_from
from motewise.service.acts import mutes
from motewise.service.events import ALARMS, Event
from motewise.service.loop import Loop
from motewise.service.rounds.reports import SENSOR_KINDS, nullable
from motewise.service.web.maps import floor_map
from motewise.service.web.past import latest_readings, past_events, sensor_past

_MOST_ROWS, _MOST_ZONES, _MOST_OF_A_KIND, _SPARK_ROUNDS, _CHART_ROUNDS = 200, 30, 8, 48, 96
_PERIODS = {"hour": 3600, "day": 86400, "week": 7 * 86400, "month": 31 * 86400}
_GRAVEST_FIRST = ("alert", "outside", *SENSOR_KINDS[1:], "inside", "read", "polled", "")
_REVISION = "SELECT json_array((SELECT max(key) FROM changes), (SELECT max(key) FROM acts))"
_MAPPING = threading.Lock()
"""A center serves one thread at a time."""


def page_state(loop: Loop, choices: Mapping[str, str]) -> Json:
    """The viewer chooses a `quantity`, a `floor`, a text to `find`, a `sensor` and its `period`."""
    rounds, ongoing = loop.rounds, loop.journal.ongoing.values()
    events = [event for event in ongoing if event.kind in SENSOR_KINDS]
    groups = _groups(events)
    with reading_from(loop.store.path) as db:
        sensors = _Sensors(loop, db, events)
        return {
            "counts": loop.reception.counts,
            "emulated": loop.settings.emulated,
            "listening": loop.settings.listen_only,
            "budget": rounds.polling.budget,
            "totals": rounds.savings.totals(),
            "attention": groups[:_MOST_ZONES],
            "zones_left_out": len(groups[_MOST_ZONES:]),
            "kinds": Counter(event.kind for event in events),
            "problems": [event.acknowledged_by for event in ongoing if event.kind == "problem"],
            "mutes": mutes(db),
            "revision": one(db, _REVISION),
        } | (sensors.view(choices) if sensors.network.ids and np.isfinite(sensors.now) else {})


def _groups(events: list[Event]) -> list[Json]:
    """Each zone's alarms, and then all faults. Of a common kind, there are a few and a count."""
    groups: dict[str | None, Json] = {}
    for event in sorted(
        events, key=lambda e: (SENSOR_KINDS.index(e.kind), bool(e.acknowledged_by), e.began)
    ):
        zone = event.zone if event.kind in ALARMS else None
        group = groups.setdefault(zone, {"zone": zone, "events": [], "kinds": Counter()})
        group["kinds"][event.kind] += 1
        group["waiting"] = group.get("waiting") or not event.acknowledged_by
        if group["kinds"][event.kind] <= _MOST_OF_A_KIND:
            group["events"].append(event._asdict())
    return list(groups.values())


class _Sensors:
    """The sensors at one moment. A cell is the index of a quantity and that of a sensor."""

    def __init__(self, loop: Loop, db: Connection, events: list[Event]) -> None:
        self._loop, self._db, self._latest, report = loop, db, loop.alarms.latest, loop.report
        self.network, self.now = self._latest.network, loop.clock.now()
        self._names, self._kinds = list(self.network.units), defaultdict[object, list[str]](list)
        for event in events:
            self._kinds[event.id, event.quantity].append(event.kind)
        self._report = report = report if report and report.network is self.network else None
        self._rounds = {} if not report else dict(report.trend) | {report.time: report.summary}
        self._estimates = np.full((*self.network.measures.shape, 3), np.nan)
        self._traffic = np.full(self.network.measures.shape, "")
        if report:
            self._estimates = report.estimates
            self._traffic = np.select(
                [report.marks["fresh"], report.waiting], ["read", "polled"], ""
            )

    def view(self, choices: Mapping[str, str]) -> Json:
        """The figures, the map and the table of one quantity. A search goes through them all."""
        network, ids, names, report = self.network, self.network.ids, self._names, self._report
        name, floor, find, sensor = (
            choices.get(k, "") for k in ("quantity", "floor", "find", "sensor")
        )
        quantity, sought = names.index(name) if name in names else 0, find.casefold()
        cells = [
            (at, row)
            for at, row in np.argwhere(network.measures).tolist()
            if (find or at == quantity)
            and sought
            in "\n".join([ids[row], network.labels[row], network.zones[row], names[at]]).casefold()
        ]
        # The exact id comes first, then what is gravest.
        cells.sort(key=lambda cell: _GRAVEST_FIRST.index(self._gravest(*cell)))
        cells.sort(key=lambda cell: (ids[cell[1]] != find, ids[cell[1]].casefold() != sought))
        exact = [ids[row] for _, row in cells[:1] if ids[row].casefold() == sought]
        marked = next((name for name in (sensor, *exact) if name in network.rows), None)
        shown = measures = network.measures[quantity]
        floors = report.center.floors if report and len(report.center.floors) > 1 else []
        if report and floors:
            floor_of = report.center.sensors["floor"].to_numpy(object)
            floor = floor if floor in floors else floors[0]
            floor = floor_of[network.rows[marked]] if marked else floor
            shown = shown & (floor_of == floor)
        cells = [cell for cell in cells if find or shown[cell[1]]]
        rows, chosen = np.flatnonzero(shown).tolist(), floor if floors else None
        with _MAPPING:
            drawn = report and floor_map(report, quantity, chosen, tuple(rows))
        spreads = np.ptp(self._estimates[quantity], axis=1) / 2
        is_open = sensor in network.rows
        return {
            "now": self.now,
            "quantities": list(network.units.items()),
            "quantity": quantity,
            "floors": floors,
            "floor": chosen,
            "marked": marked,
            "watched": Counter(filter(None, self._latest.state.ravel().tolist())),
            "read": np.sum([self._traffic[quantity] == "read", measures], axis=1).tolist(),
            "waiting": int(report.waiting.sum()) if report else 0,
            "spread": np.median(spreads[spreads > 0]) if any(spreads > 0) else None,
            "map": drawn,
            "dots": {
                "id": [ids[row] for row in rows],
                "states": [self._states(quantity, row) for row in rows],
                "reading": nullable(self._latest.value[quantity, rows]),
                "mean": nullable(self._estimates[quantity, rows, 0]),
            },
            "found": bool(find),
            "matches": len(cells),
            "table": [self._line(*cell) for cell in cells[:_MOST_ROWS]],
            "detail": self._detail(quantity, network.rows[sensor], choices) if is_open else None,
        }

    def _states(self, at: int, row: int) -> list[str]:
        """Its events' kinds, where it stands to its limits, and its traffic; the gravest first."""
        name, state = self.network.ids[row], self._latest.state[at, row]
        states = {*self._kinds[name, self._names[at]], *self._kinds[name, ""]}
        states.add("alert" if state == "outside" and "alert" in states else state)
        return sorted({*states, self._traffic[at, row]} - {""}, key=_GRAVEST_FIRST.index)

    def _gravest(self, at: int, row: int) -> str:
        """Rows must not change places with each reading, so traffic does not count."""
        return next((s for s in self._states(at, row) if s not in ("read", "polled")), "")

    def _keys(self, at: int, row: int) -> Json:
        network = self.network
        return {"id": network.ids[row], "field": network.fields[at], "name": self._names[at]}

    def _line(self, at: int, row: int) -> Json:
        latest, keys = self._latest, self._keys(at, row)
        *limits, delay = nullable(self.network.rules[:, at, row])
        line = {
            "id": keys["id"],
            "label": self.network.labels[row],
            "zone": self.network.zones[row],
            "quantity": at,
            "reading": nullable(latest.value[at, row]),
            "age": nullable(np.maximum(0, self.now - latest.time[at, row])),
            "silence": nullable(latest.silence[at, row]),
            "state": latest.state[at, row],
            "states": self._states(at, row),
            "limits": limits,
            "delay": delay,
            "estimate": nullable(self._estimates[at, row]),
        }
        if line["state"]:
            return line | {"readings": latest_readings(self._db, keys)}
        trend = [summary[at, row] for summary in self._rounds.values()][-_SPARK_ROUNDS - 1 :]
        return line | {"trend": nullable(trend)}

    def _detail(self, at: int, row: int, choices: Mapping[str, str]) -> Json:
        """A watched sensor's chart has no estimates, which could pass for readings in a gap."""
        network, line, times = self.network, self._line(at, row), [*self._rounds][-_CHART_ROUNDS:]
        recent = min([self.now - _PERIODS["day"], *times])
        since = self.now - _PERIODS.get(choices.get("period", ""), self.now - recent)
        times = [time for time in self._rounds if time >= since and not line["state"]]
        return {
            **line,
            **sensor_past(self._db, self._keys(at, row), since, self.now),
            **past_events(self._loop, {"sensor": line["id"], "kind": "all"}),
            "times": times,
            "rounds": nullable([self._rounds[time][at, row, :3] for time in times]),
            "rule": nullable([network.deadbands[at, row], network.heartbeats[at, row]]),
        }
