"""A floor's map as grids that the page paints."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise.sensing.maps.placement import grid_points
from motewise.service.rounds.reports import Report, nullable

_GRID_SIDE, _LEVELS = 48, 1000
_FLAT = 1e-6
"""A layer whose range is under this share of its size is one colour."""


@lru_cache(4)
def floor_map(
    report: Report, quantity: int, floor: str | None, rows: tuple[int, ...]
) -> dict[str, Any] | None:
    """The map of the sensors in `rows`; None if none of them has a position or an estimate."""
    network, shown = report.network, list(rows)
    places = network.sensors.reindex(columns=["x", "y"]).to_numpy(float)[shown]
    placed = places[np.isfinite(places).all(axis=1)]
    if not len(placed) or np.isnan(report.estimates[quantity, shown]).all():
        return None
    walls = pd.DataFrame(network.stated.walls).reindex(columns=["x1", "y1", "x2", "y2", "floor"])
    on_floor = (floors := walls.pop("floor")).isna() | (floors == floor) | (floor is None)
    ends = walls[on_floor].to_numpy(float)
    points = grid_points(placed, ends, (_GRID_SIDE, _GRID_SIDE))
    try:
        field = report.center.predict(points, quantity=list(network.units)[quantity], floor=floor)
    except InputError:
        return None  # this floor has no reading yet
    (mean, lowest, highest), corner = field.to_numpy(float).T, points[0]
    return {
        "size": (points[-1] - corner).tolist(),
        "side": _GRID_SIDE,
        "mean": _layer(mean),
        "spread": _layer((highest - lowest) / 2),
        "places": nullable((places - corner).round(3)),
        "walls": (ends - np.tile(corner, 2)).tolist(),
    }


def _layer(values: Floats) -> dict[str, Any] | None:
    """A grid as thousandths of its range. A flat one has no levels."""
    if not np.isfinite(values).all():
        return None
    low, high = float(values.min()), float(values.max())
    if high - low <= _FLAT * max(abs(low), abs(high)):
        return {"low": low, "high": low, "levels": None}
    levels = np.round(_LEVELS * (values - low) / (high - low)).astype(int)
    return {"low": low, "high": high, "levels": levels.tolist()}
