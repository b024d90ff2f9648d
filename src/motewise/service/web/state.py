"""What the live page draws, as JSON."""

import threading
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise.service.gateways.messages import iso_time
from motewise.service.loop import Loop, View
from motewise.service.rounds.clock import Clock
from motewise.service.rounds.reports import FLAGS, Report, nullable
from motewise.service.settings import ServeSettings

_GRID_SIDE, _MOST_ROWS = 56, 200


class PageState:
    """The map is computed only when someone looks, and once for each view."""

    def __init__(
        self, loop: Loop, sensors: pd.DataFrame, clock: Clock, settings: ServeSettings
    ) -> None:
        self._loop, self._clock, self._settings = loop, clock, settings
        self._places = sensors[["x", "y"]].to_numpy(float)
        low, high = self._places.min(axis=0), self._places.max(axis=0)
        side = (high - low).max() or 1.0
        size = np.maximum(high - low, 0.3 * side) + 0.1 * side
        self._corner, self._size = (low + high - size) / 2, size
        self._shape = np.round(_GRID_SIDE * size / size.max()).astype(int)
        self._lock = threading.Lock()
        self._drawn: tuple[View | None, dict[str, Any] | None] = (None, None)

    def __call__(self, find: str) -> dict[str, Any]:
        """`find` narrows the table to the ids that hold it."""
        view, settings = self._loop.view, self._settings
        state = {
            "problems": self._loop.problems(),
            "counts": dict(self._loop.counts),
            "emulated": settings.emulated,
            "listening": settings.listen_only,
            "field": settings.gateway.field,
            "totals": view.totals._asdict()
            | {"saved": view.totals.saved, "rmse": view.totals.rmse},
        }
        if (report := view.report) is None:
            return state
        sensors = {
            "id": report.ids,
            "place": (self._places - self._corner).round(3).tolist(),
            "estimate": nullable(report.estimates),
            "fresh": report.fresh.tolist(),
            "waiting": report.waiting.tolist(),
            "age": nullable(np.maximum(0, max(self._clock.now(), report.time) - report.heard)),
            "flags": [[f for f, on in zip(FLAGS, row, strict=True) if on] for row in report.flags],
        }
        return state | {
            "time": iso_time(report.time),
            "size": self._size.tolist(),
            "sensors": sensors,
            "map": self._map(view, report),
            **_table(view, report, find),
        }

    def _map(self, view: View, report: Report) -> dict[str, Any] | None:
        if view.center is None or np.isnan(report.estimates).all():
            return None
        with self._lock:
            if self._drawn[0] is not view:
                columns, rows = self._shape.tolist()
                across, up = np.meshgrid(np.linspace(0, 1, columns), np.linspace(1, 0, rows))
                points = self._corner + self._size * np.column_stack([across.ravel(), up.ravel()])
                mean, low, high = view.center.predict(points).to_numpy().T
                layers = {"mean": _layer(mean), "spread": _layer((high - low) / 2)}
                self._drawn = view, {"columns": columns, "rows": rows, **layers}
            return self._drawn[1]


def _layer(values: Floats) -> dict[str, Any]:
    """A grid as thousandths of its range."""
    values = np.nan_to_num(values)
    low, high = float(values.min()), float(values.max())
    levels = np.round(1000 * (values - low) / (high - low or 1)).astype(int)
    return {"low": low, "high": high, "levels": levels.tolist()}


def _table(view: View, report: Report, find: str) -> dict[str, Any]:
    """Flagged sensors come first."""
    order = np.argsort(~report.flags.any(axis=1), kind="stable").tolist()
    matches = [row for row in order if find.casefold() in report.ids[row].casefold()]
    shown = matches[:_MOST_ROWS]
    rounds = [*view.trend, (report.estimates[:, 0], report.fresh)]
    means = np.array([values[shown] for values, _ in rounds]).T
    read = np.array([fresh[shown] for _, fresh in rounds]).T
    rows = zip(shown, nullable(means), read.astype(int).tolist(), strict=True)
    table = [{"sensor": sensor, "trend": trend, "read": marks} for sensor, trend, marks in rows]
    return {"matches": len(matches), "table": table}
