"""What the live page draws, as JSON."""

import threading
from collections import Counter
from collections.abc import Mapping

import numpy as np

from motewise.files.gateways.gateway import Json
from motewise.service.loop import Loop
from motewise.service.rounds.reports import SENSOR_KINDS, Report, nullable
from motewise.service.web.maps import floor_map

_MOST_ROWS, _MOST_OF_A_KIND, _SPARK_ROUNDS = 200, 8, 48
_MAPPING = threading.Lock()
"""A center serves one thread at a time."""


def page_state(loop: Loop, choices: Mapping[str, str]) -> Json:
    """The viewer chooses a `quantity` and a `floor`, a text to `find`, and a `sensor` to open."""
    report, rounds = loop.report, loop.rounds
    # Alerts come first, at their present values. Of a common kind, there are a few and a count.
    ongoing = [event for event in loop.journal.ongoing.values() if event.kind in SENSOR_KINDS]
    counts, listed = Counter[str](), []
    for event in sorted(ongoing, key=lambda event: (SENSOR_KINDS.index(event.kind), -event.began)):
        counts[event.kind] += 1
        if counts[event.kind] <= _MOST_OF_A_KIND:
            listed.append(event._asdict())
    return {
        "counts": loop.reception.counts,
        "emulated": loop.settings.emulated,
        "listening": loop.settings.listen_only,
        "budget": rounds.polling.budget,
        "totals": rounds.savings.totals(),
        "events": [event._asdict() for event in loop.journal.recent],
        "attention": listed,
        "more": counts - Counter(dict.fromkeys(counts, _MOST_OF_A_KIND)),
        "kinds": counts,
    } | (_sensors(report, choices, max(rounds.clock.now(), report.time)) if report else {})


def _sensors(report: Report, choices: Mapping[str, str], now: float) -> Json:
    """The figures, the map and the table of one quantity."""
    network, ids, names = report.network, report.network.ids, list(report.network.units)
    name, floor, find, sensor = (
        choices.get(k, "") for k in ("quantity", "floor", "find", "sensor")
    )
    quantity, sought = names.index(name) if name in names else 0, find.casefold()
    estimates, measures = report.estimates[quantity], network.measures[quantity]
    troubles = {kind: report.shown(kind)[quantity] for kind in SENSOR_KINDS}
    alert, *flags = troubles.values()
    fault, fresh = np.any(flags, axis=0), report.marks["fresh"][quantity]
    traffic = np.select([fresh, report.waiting], ["read", "polled"], "")

    # The exact id comes first, then alerts, then faults.
    matches = [row for row, name in enumerate(ids) if measures[row] and sought in name.casefold()]
    matches.sort(
        key=lambda r: (ids[r] != find, ids[r].casefold() != sought, not alert[r], not fault[r])
    )
    exact = [ids[row] for row in matches[:1] if ids[row].casefold() == sought]
    marked = next((name for name in (sensor, find, *exact) if name in network.rows), None)
    floors, shown = report.center.floors * (len(report.center.floors) > 1), measures
    if floors:
        floor_of = report.center.sensors["floor"].to_numpy(object)
        floor = (
            floor_of[network.rows[marked]] if marked else floor if floor in floors else floors[0]
        )
        shown = shown & (floor_of == floor)
    matches = [row for row in matches if find or shown[row]]

    past = {time: summary[quantity] for time, summary in report.trend if time < report.time}
    past[report.time] = report.summary[quantity]
    trends = np.stack([*past.values()], axis=1)

    def line(row: int) -> Json:
        states = [kind for kind in troubles if troubles[kind][row]]
        return {
            "id": ids[row],
            "estimate": nullable(estimates[row]),
            "age": nullable(np.maximum(0, now - report.heard[row])),
            "states": states + [traffic[row]] * bool(traffic[row] and not fault[row]),
            "trend": nullable(trends[row, -_SPARK_ROUNDS - 1 :, 0]),
            "read": (trends[row, -_SPARK_ROUNDS - 1 :, 3] == 1).tolist(),
        }

    detail, spreads = None, (estimates[:, 2] - estimates[:, 1]) / 2
    if (at := network.rows.get(sensor)) is not None:
        detail = line(at) | {
            "times": list(past),
            "rounds": nullable(trends[at]),
            "limits": nullable(network.limits[:, quantity, at]),
            "probability": report.probability[quantity, at],
            "rule": nullable([network.deadbands[quantity, at], network.heartbeats[quantity, at]]),
        }
    rows, chosen = np.flatnonzero(shown).tolist(), floor if floors else None
    with _MAPPING:
        drawn = floor_map(report, quantity, chosen, tuple(rows))
    return {
        "time": report.time,
        "quantities": list(network.units.items()),
        "quantity": quantity,
        "floors": floors,
        "floor": chosen,
        "marked": marked,
        "read": np.sum([fresh, measures], axis=1).tolist(),
        "waiting": int(report.waiting.sum()),
        "spread": np.median(spreads[spreads > 0]) if any(spreads > 0) else None,
        "map": drawn,
        "dots": {
            "id": [ids[row] for row in rows],
            "kind": np.select([alert, fault], ["alert", "fault"], traffic)[rows].tolist(),
            "mean": nullable(estimates[rows, 0]),
        },
        "matches": len(matches),
        "table": list(map(line, matches[:_MOST_ROWS])),
        "detail": detail,
    }
