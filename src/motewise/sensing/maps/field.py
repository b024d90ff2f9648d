"""A map of the field and its uncertainty at one moment, and the best places for more sensors."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, field_validator

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_GRID_POINTS, require_at_most
from motewise._runtime.progress import log, track
from motewise._runtime.settings import Settings
from motewise.files.options import ReadOptions
from motewise.files.readings import read_readings
from motewise.files.sensors import read_points, read_sensors, read_snapshot
from motewise.files.source import Source
from motewise.network.degrees import to_degrees
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.maps.placement import grid_points, sites_among

_USUAL_GRID = (100, 100)
_POINTS_A_CALL = 250_000


def _grid_size(value: Any) -> Any:
    sides = value if isinstance(value, list | tuple) else str(value).lower().split("x")
    if len(sides) > 2 or not all(str(side).strip().isdecimal() for side in sides) or not sides:
        raise ValueError(f"{value!r} is no size; give one like 200 or 300x150")
    return int(sides[0]), int(sides[-1])


def _iso_time(value: Any) -> Any:
    try:
        return datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"write {value!r} year first, as in '2025-03-09 14:30'") from None


class MapSettings(Settings):
    """The settings of `map_field`."""

    time: Annotated[datetime | None, BeforeValidator(_iso_time)] = None
    """The moment of the history to map, from readings up to it; the latest reading if unset."""
    grid: Annotated[tuple[int, int], BeforeValidator(_grid_size)] = _USUAL_GRID
    """Grid points along x and y: one number for both, or two as in 300x150."""
    sites: int = Field(3, ge=0, le=100)
    """How many places for more sensors to suggest."""
    center: CenterSettings = Field(default_factory=CenterSettings)

    @field_validator("grid")
    @classmethod
    def _within_limits(cls, grid: tuple[int, int]) -> tuple[int, int]:
        if min(grid) < 2:
            raise ValueError("it needs at least 2 points along each side")
        require_at_most(grid[0] * grid[1], MAX_GRID_POINTS, "points")
        return grid


@dataclass(frozen=True)
class FieldMap:
    """The result of `map_field`. Each frame also has lon and lat if the input was in degrees."""

    settings: MapSettings
    time: pd.Timestamp | None
    """None for a snapshot."""
    grid: pd.DataFrame
    """x, y, mean, low, high (95%), row by row from the south-west."""
    sensors: pd.DataFrame
    """id, x, y, reading (NaN if it gave none at that time), mean, low, high, stuck, wild."""
    sites: pd.DataFrame
    """rank, x, y, gain: the share of the variance between the sensors that each site removes."""

    @property
    def faulty(self) -> "pd.Series[bool]":
        """Which of `sensors` are stuck or wild, and so left out of the map."""
        return self.sensors["stuck"] | self.sensors["wild"]

    @property
    def span(self) -> tuple[float, float]:
        """The field's lowest and highest value at the sensors that are not faulty."""
        values = (self.grid if self.faulty.all() else self.sensors[~self.faulty])["mean"]
        return float(values.min()), float(values.max())


def map_field(
    sensors: Source | None = None,
    readings: Source | None = None,
    *,
    snapshot: Source | None = None,
    candidates: Source | None = None,
    read: ReadOptions | None = None,
    **settings: Any,
) -> FieldMap:
    """Map a `snapshot` (id, x, y, value), or one moment of `sensors` and `readings`.

    New sites are chosen among `candidates` (x, y), or else inside the sensors' convex hull.
    `settings` are those of `MapSettings`, such as `time` and `grid`.
    """
    chosen = MapSettings.parse(settings)
    if snapshot is not None and sensors is None and readings is None:
        if chosen.time is not None:
            raise InputError("a snapshot has no times; drop --time, or give --readings")
        table, history, time = read_snapshot(snapshot, read), None, None
        values = table["value"].to_numpy(float)
        if not np.isfinite(values).any():
            raise InputError("the snapshot has no values to map")
    elif snapshot is None and sensors is not None and readings is not None:
        table = read_sensors(sensors, read)
        history, time = _up_to(read_readings(readings, table, read), chosen.time)
        values = history.reindex([time]).to_numpy(float)[0]
    else:
        raise InputError("give either --snapshot, or both --sensors and --readings")
    places = sites_among(table[["x", "y"]].to_numpy(float))
    if candidates is not None:
        places = read_points(candidates, table, read)[["x", "y"]].to_numpy(float)
    if time is None:
        center = _told(table, "value", chosen.center)
    else:
        center = FusionCenter(table, history, **chosen.center.model_dump())
        center.tell(time, {})
    estimates = center.estimate().join(center.flags()[["stuck", "wild"]]).set_axis(table.index)
    for fault in ("stuck", "wild"):
        if estimates[fault].any():
            log.warning(f"Left out of the map as {fault}: {listed(table['id'][estimates[fault]])}.")
    if np.ptp(estimates["mean"].to_numpy()) == 0:
        log.warning("The values are all equal, so they cannot show how uncertain the map is.")
    frames = (
        _on_grid(center, chosen.grid),
        table[["id", "x", "y"]].assign(reading=values).join(estimates),
        _best_sites(center, chosen.sites, places),
    )
    return FieldMap(chosen, time, *(to_degrees(frame, table) for frame in frames))


def interpolate(sensors: pd.DataFrame, column: str) -> pd.DataFrame:
    """One column of a sensors table on the usual grid: x, y, mean, low, high."""
    return _on_grid(_told(sensors, column, CenterSettings()), _USUAL_GRID)


def _told(sensors: pd.DataFrame, column: str, settings: CenterSettings) -> FusionCenter:
    center = FusionCenter(sensors[["id", "x", "y"]], **settings.model_dump())
    center.tell(pd.Timestamp(0), sensors[column].set_axis(sensors["id"]))
    return center


def _best_sites(center: FusionCenter, count: int, places: Floats) -> pd.DataFrame:
    sites = pd.DataFrame(columns=["x", "y", "gain"], dtype=float)
    if count and len(places):
        sites = center.suggest_sites(count, places).reset_index(drop=True)
    elif count:
        log.info("No sites are suggested, as there is no ground to choose from.")
    sites.insert(0, "rank", np.arange(1, len(sites) + 1))
    return sites


def _up_to(history: pd.DataFrame, moment: datetime | None) -> tuple[pd.DataFrame, pd.Timestamp]:
    """The rounds up to a moment, ending on one with a reading, and the moment in their zone."""
    times = pd.DatetimeIndex(history.index[history.notna().any(axis=1)])
    if times.empty:
        raise InputError("there are no readings to map")
    time = times[-1] if moment is None else pd.Timestamp(moment)
    if time.tz is not None and times.tz is None:
        raise InputError(f"the readings have no time zone, so give the time {time} without one")
    if time.tz is None and times.tz is not None:
        time = time.tz_localize(times.tz, ambiguous=True, nonexistent="shift_forward")
        log.info(f"The time has no zone, so it is taken as {time}, like the readings.")
    if time < times[0]:
        raise InputError(f"the time {time} is before the first reading, at {times[0]}")
    latest = times[times <= time][-1]
    if latest < time:
        log.info(f"There is no reading at {time}; the map is a forecast from {latest}.")
    return history.loc[:latest], time


def _on_grid(center: FusionCenter, size: tuple[int, int]) -> pd.DataFrame:
    points = grid_points(center.sensors[["x", "y"]].to_numpy(float), *size)
    cells = np.empty((len(points), 5))
    cells[:, :2] = points
    with track("Mapping", len(points)) as advance:
        for start in range(0, len(points), _POINTS_A_CALL):
            block = cells[start : start + _POINTS_A_CALL]
            block[:, 2:] = center.predict(block[:, :2]).to_numpy()
            advance(len(block))
    return pd.DataFrame(cells, columns=["x", "y", "mean", "low", "high"], copy=False)
