"""A floor's map as grids that the page paints."""

from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError
from motewise.sensing.center.center import FusionCenter
from motewise.service.rounds.reports import Report, nullable

_GRID_SIDE, _LEVELS = 56, 1000
_NARROWEST, _MARGIN = 0.3, 0.1
"""Shares of the longer side."""

_FLAT = 1e-6
"""A layer whose range is under this share of its size is one colour."""


def floor_map(
    center: FusionCenter, report: Report, quantity: int, floor: str | None, shown: Bools
) -> dict[str, Any] | None:
    """None if no sensor that is `shown` has a position or an estimate."""
    network = report.network
    places = network.sensors.reindex(columns=["x", "y"]).to_numpy(float)
    placed = places[shown & np.isfinite(places).all(axis=1)]
    if not len(placed) or np.isnan(report.estimates[quantity, shown]).all():
        return None
    low, high = placed.min(axis=0), placed.max(axis=0)
    side = (high - low).max() or 1.0
    size = np.maximum(high - low, _NARROWEST * side) + _MARGIN * side
    corner = (low + high - size) / 2
    columns, rows = np.round(_GRID_SIDE * size / size.max()).astype(int).tolist()
    across, up = np.meshgrid(np.linspace(0, 1, columns), np.linspace(1, 0, rows))
    points = corner + size * np.column_stack([across.ravel(), up.ravel()])
    try:
        field = center.predict(points, quantity=network.quantities[quantity], floor=floor)
    except InputError:
        return None  # this floor has no reading yet
    mean, lowest, highest = field.to_numpy(float).T
    return {
        "size": size.tolist(),
        "columns": columns,
        "rows": rows,
        "mean": _layer(mean),
        "spread": _layer((highest - lowest) / 2),
        "places": nullable((places[shown] - corner).round(3)),
        "walls": (_walls(network.stated.walls, floor) - np.tile(corner, 2)).tolist(),
    }


def _walls(walls: pd.DataFrame | None, floor: str | None) -> Floats:
    if walls is None:
        return np.empty((0, 4))
    if floor is not None and "floor" in walls:
        walls = walls[walls["floor"].isna() | (walls["floor"] == floor)]
    return walls[["x1", "y1", "x2", "y2"]].to_numpy(float)


def _layer(values: Floats) -> dict[str, Any] | None:
    """A grid as thousandths of its range. A flat one has no levels."""
    if not np.isfinite(values).all():
        return None
    low, high = float(values.min()), float(values.max())
    if high - low <= _FLAT * max(abs(low), abs(high)):
        return {"low": low, "high": low, "levels": None}
    levels = np.round(_LEVELS * (values - low) / (high - low)).astype(int)
    return {"low": low, "high": high, "levels": levels.tolist()}
