"""What the live page draws, as JSON."""

import threading
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from motewise._runtime.arrays import Bools, Floats
from motewise.service.events import SENSOR_KINDS, sensor_events
from motewise.service.loop import Loop, View
from motewise.service.rounds.reports import FLAGS, Report, nullable
from motewise.service.web.maps import floor_map

_MOST_ROWS, _MOST_OF_A_KIND, _SPARK_ROUNDS, _RECENT_EVENTS = 200, 8, 48, 12


class Choices(NamedTuple):
    """What the viewer has picked. `find` narrows the table, and `sensor` is open."""

    quantity: str = ""
    floor: str = ""
    find: str = ""
    sensor: str = ""


class PageState:
    """A map is computed only when someone looks, and once for each view."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._lock = loop, threading.Lock()
        self._maps: dict[tuple[int, str | None], Any] = {}
        self._mapped: View | None = None

    def __call__(self, choices: Choices) -> dict[str, Any]:
        loop, view = self._loop, self._loop.view
        settings, rounds = loop.settings, loop.rounds
        totals = rounds.savings.totals
        state = {
            "counts": dict(loop.reception.counts),
            "emulated": settings.emulated,
            "listening": settings.listen_only,
            "budget": rounds.polling.budget,
            "totals": totals and totals._asdict(),
            "events": [event._asdict() for event in loop.journal.recent[:_RECENT_EVENTS]],
            **self._attention(view.report),
        }
        if not (view.report and view.center):
            return state
        report, network = view.report, view.report.network
        names = network.quantities
        quantity = names.index(choices.quantity) if choices.quantity in names else 0
        sought = next(
            (network.ids.index(n) for n in (choices.sensor, choices.find) if n in network.ids), None
        )
        matches = _matches(report, quantity, choices.find)
        if (
            sought is None
            and choices.find
            and matches
            and network.ids[matches[0]].casefold() == choices.find.casefold()
        ):
            sought = matches[0]
        floors, floor_of = _floors(view)
        floor = choices.floor if choices.floor in floors else floors[0] if floors else None
        floor = floor if sought is None or not floors else floor_of[sought]
        shown = network.measures[quantity] & (floor_of == floor if floors else True)
        if not choices.find:
            matches = [row for row in matches if shown[row]]
        now = max(loop.clock.now(), report.time)
        return state | {
            "time": report.time,
            "quantities": list(network.units.items()),
            "quantity": quantity,
            "floors": floors,
            "floor": floor,
            "marked": None if sought is None else network.ids[sought],
            "read": [int(report.fresh[quantity].sum()), int(network.measures[quantity].sum())],
            "waiting": int(report.waiting.sum()),
            "spread": _typical_spread(report.estimates[quantity]),
            "map": self._map(view, quantity, floor, shown),
            "dots": _dots(report, quantity, shown),
            "matches": len(matches),
            "table": _rows(view, quantity, matches[:_MOST_ROWS], now),
            "detail": _detail(view, quantity, choices.sensor, now),
        }

    def _attention(self, report: Report | None) -> dict[str, Any]:
        """Alerts first, at their present values. Of a common kind, a few and a count."""
        ongoing = [event for event in self._loop.journal.ongoing if event.kind in SENSOR_KINDS]
        ongoing.sort(key=lambda event: (SENSOR_KINDS.index(event.kind), -event.began))
        texts = {event[:3]: event.text for event in sensor_events(report, 0)} if report else {}
        counts, listed = Counter[str](), []
        for event in ongoing:
            counts[event.kind] += 1
            if counts[event.kind] <= _MOST_OF_A_KIND:
                listed.append(event._asdict() | {"text": texts.get(event[:3], event.text)})
        more = {kind: n - _MOST_OF_A_KIND for kind, n in counts.items() if n > _MOST_OF_A_KIND}
        return {"attention": listed, "more": more, "kinds": counts}

    def _map(self, view: View, quantity: int, floor: str | None, shown: Bools) -> Any:
        assert view.center and view.report
        with self._lock:
            if self._mapped is not view:
                self._mapped, self._maps = view, {}
            if (quantity, floor) not in self._maps:
                self._maps[quantity, floor] = floor_map(
                    view.center, view.report, quantity, floor, shown
                )
            return self._maps[quantity, floor]


def _floors(view: View) -> tuple[list[str], Any]:
    """The floors' names if there are several, and each sensor's."""
    assert view.center
    floors = [str(floor) for floor in view.center.floors]
    return (
        (floors, np.array(view.center.sensors["floor"], object)) if len(floors) > 1 else ([], None)
    )


def _typical_spread(estimates: Floats) -> float | None:
    spreads = (estimates[:, 2] - estimates[:, 1]) / 2
    return float(np.median(spreads[spreads > 0])) if (spreads > 0).any() else None


def _matches(report: Report, quantity: int, find: str) -> list[int]:
    """The exact id first, then alerts, then faults."""
    ids, sought = report.network.ids, find.casefold()
    urgency = 2 * report.alerts[quantity] + report.flags[quantity].any(axis=1)
    order = np.argsort(-urgency, kind="stable")
    rows = [
        row
        for row in order[report.network.measures[quantity, order]].tolist()
        if sought in ids[row].casefold()
    ]
    return sorted(rows, key=lambda row: (ids[row] != find, ids[row].casefold() != sought))


def _states(report: Report, quantity: int, row: int) -> list[str]:
    flags = [flag for flag, on in zip(FLAGS, report.flags[quantity, row], strict=True) if on]
    flags = [flag for flag in flags if flag != "wild" or "error_code" not in flags]
    has_read = np.isfinite(report.readings[quantity, row])
    traffic = ["read"] if has_read else ["polled"] * bool(report.waiting[row])
    return ["alert"] * bool(report.alerts[quantity, row]) + (flags or traffic)


def _dots(report: Report, quantity: int, shown: Bools) -> dict[str, Any]:
    marks = [
        report.alerts[quantity],
        report.flags[quantity].any(axis=1),
        report.fresh[quantity],
        report.waiting,
    ]
    kinds = np.select(marks, ["alert", "fault", "read", "polled"], "")
    return {
        "id": np.array(report.network.ids, object)[shown].tolist(),
        "kind": kinds[shown].tolist(),
        "mean": nullable(report.estimates[quantity, shown, 0]),
    }


def _trend(view: View, quantity: int, rows: list[int], rounds: int) -> tuple[list[float], Floats]:
    """The latest rounds' times, and their (sensors, rounds, 4): mean, low, high and read."""
    report = view.report
    assert report
    latest = np.column_stack([report.estimates[quantity, rows], report.sound[quantity, rows]])
    past = [
        (time, values[quantity, rows])
        for time, values in view.trend[-rounds:]
        if time < report.time
    ]
    return [*(time for time, _ in past), report.time], np.stack(
        [*(v for _, v in past), latest], axis=1
    )


def _rows(view: View, quantity: int, rows: list[int], now: float) -> list[dict[str, Any]]:
    report = view.report
    assert report
    trends = _trend(view, quantity, rows, _SPARK_ROUNDS)[1]
    return [
        {
            "id": report.network.ids[row],
            "estimate": nullable(report.estimates[quantity, row]),
            "age": nullable(np.maximum(0, now - report.heard[row])),
            "states": _states(report, quantity, row),
            "trend": nullable(trend[:, 0]),
            "read": (trend[:, 3] == 1).tolist(),
        }
        for row, trend in zip(rows, trends, strict=True)
    ]


def _detail(view: View, quantity: int, sensor: str, now: float) -> dict[str, Any] | None:
    if not view.report or sensor not in (network := view.report.network).ids:
        return None
    row = network.ids.index(sensor)
    times, (trend,) = _trend(view, quantity, [row], len(view.trend))
    rule = [network.column(name)[quantity, row] for name in ("deadband", "heartbeat")]
    return _rows(view, quantity, [row], now)[0] | {
        "times": times,
        "rounds": nullable(trend),
        "limits": nullable(network.limits[:, quantity, row]),
        "probability": float(view.report.probability[quantity, row]),
        "rule": nullable(np.array(rule)),
    }
