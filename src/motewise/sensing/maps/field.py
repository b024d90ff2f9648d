"""A map of the field and its uncertainty at one moment, and the best places for more sensors."""

from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_GRID_POINTS, require_at_most
from motewise._runtime.progress import Advance, log, track
from motewise.files.network import read_walls
from motewise.files.options import ReadOptions
from motewise.files.readings import read_network
from motewise.files.sensors import read_points, read_snapshot, require_positions
from motewise.files.source import Readings, Source
from motewise.network.degrees import to_degrees
from motewise.network.walls import walls_on
from motewise.sensing.alerts.limits import Limits
from motewise.sensing.center.building import Building
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.fusion.spatial.surface import lone_departures
from motewise.sensing.maps.placement import grid_points, sites_among, with_walls
from motewise.sensing.maps.result import USUAL_GRID, FieldMap, MapSettings
from motewise.sensing.quantities import UNNAMED, Bounds, Quantity

_POINTS_A_CALL = 250_000
_NO_TIME = pd.Timestamp("2000-01-01")


def map_field(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    snapshot: Source | None = None,
    time: datetime | str | None = None,
    grid: int | str | tuple[int, int] = USUAL_GRID,
    sites: int = 3,
    candidates: Source | None = None,
    walls: Source | None = None,
    limits: Limits | None = None,
    bounds: Bounds | None = None,
    read: ReadOptions | None = None,
    **settings: Any,
) -> FieldMap:
    """Map a `snapshot` (id, x, y, value), or one moment of `sensors` and `readings`.

    Each quantity and floor gets a map. New sites are chosen among `candidates` (x, y), or else
    inside the sensors' convex hull. `walls`, `limits` and `bounds` are as in `FusionCenter`, and
    the other settings are those of `MapSettings`.

    >>> table = pd.DataFrame({"id": [*"abc"], "x": [0, 9, 0], "y": [0, 0, 9], "value": [4, 5, 7]})
    >>> result = map_field(snapshot=table, grid=10)
    >>> result.span, len(result.grid)
    ((4.0, 7.0), 100)
    """
    chosen = MapSettings.parse({"time": time, "grid": grid, "sites": sites, **settings})
    moment = None
    if snapshot is not None and sensors is None and readings is None:
        if chosen.time is not None:
            raise InputError("a snapshot has no times; drop the time, or give readings")
        table = read_snapshot(snapshot, read)
        if table["value"].isna().all():
            raise InputError("the snapshot has no values to map")
        past = {table.attrs.get("quantity", UNNAMED): _as_round(table, "value")}
    elif snapshot is None and readings is not None:
        if sensors is None:
            raise InputError("a map needs the sensors' positions: give a table of id,x,y too")
        table, past = read_network(sensors, readings, read)
        past, moment = _up_to(past, chosen.time)
    else:
        raise InputError("give either a snapshot, or both sensors and readings")
    if "x" not in table:
        require_positions(table, "a map")
    walls = None if walls is None else read_walls(walls, table, read)
    offered = None if candidates is None else read_points(candidates, table, read)
    center = FusionCenter(
        table, past, walls=walls, limits=limits, bounds=bounds, **chosen.center.model_dump()
    )
    center.tell(_NO_TIME if moment is None else moment, {})
    return _map(center, past, chosen, moment, walls, offered)


def interpolate(
    sensors: pd.DataFrame, column: str, walls: pd.DataFrame | None = None
) -> pd.DataFrame:
    """One column of one floor's sensors on the usual grid: x, y, mean, low, high, any degrees."""
    placed = sensors.dropna(subset="x")
    ends, _ = walls_on(walls, placed["floor"].iloc[0] if "floor" in placed else None)
    own = pd.DataFrame(ends, columns=["x1", "y1", "x2", "y2"]) if len(ends) else None
    center = FusionCenter(placed[["id", "x", "y"]], _as_round(placed, column), walls=own)
    points = grid_points(placed[["x", "y"]].to_numpy(float), *USUAL_GRID)
    return to_degrees(_on_grid(center, points, None, UNNAMED, lambda done: None), placed)


def _map(
    center: FusionCenter,
    past: dict[str, pd.DataFrame],
    settings: MapSettings,
    time: pd.Timestamp | None,
    walls: pd.DataFrame | None,
    candidates: pd.DataFrame | None,
) -> FieldMap:
    table = center.sensors
    placed = table.dropna(subset="x")
    if len(placed) < len(table):
        log.info(f"Not drawn for lack of a position: {listed(table['id'].drop(placed.index))}.")
    floors: list[str | None] = [None]
    if len(center.floors) > 1:
        floors = [name for name in center.floors if name in set(placed["floor"])]
    cells = settings.grid[0] * settings.grid[1] * len(floors) * len(past)
    require_at_most(cells, MAX_GRID_POINTS, "points")
    points = grid_points(with_walls(placed[["x", "y"]].to_numpy(float), walls), *settings.grid)
    if candidates is None:
        candidates = _stacked([_open_ground(placed, floor) for floor in floors])
    building, results = Building(table, walls), []
    with track("Mapping", cells) as advance:
        for name, quantity in center.quantities.items():
            frames = (
                _stacked([_on_grid(center, points, floor, name, advance) for floor in floors]),
                _at_sensors(center, building, past[name], name),
                _best_sites(center, settings.sites, candidates, name),
            )
            results.append([_named(to_degrees(frame, table), quantity) for frame in frames])
    grid, sensors, sites = (_stacked(list(frames)) for frames in zip(*results, strict=True))
    return FieldMap(settings, time, grid, sensors, sites, center.quantities, walls)


def _as_round(sensors: pd.DataFrame, column: str) -> pd.DataFrame:
    frame = pd.DataFrame(sensors[[column]].to_numpy(float).T, [_NO_TIME], sensors["id"].array)
    frame.attrs["unit"] = sensors.attrs.get("unit", "")
    return frame


def _up_to(
    past: dict[str, pd.DataFrame], moment: datetime | None
) -> tuple[dict[str, pd.DataFrame], pd.Timestamp]:
    """The rounds up to a moment, ending on one with a reading, and the moment in their zone."""
    is_read = np.any([frame.notna().any(axis=1) for frame in past.values()], axis=0)
    times = pd.DatetimeIndex(next(iter(past.values())).index[is_read])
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
    return {name: frame.loc[:latest] for name, frame in past.items()}, time


def _on_grid(
    center: FusionCenter, points: Floats, floor: str | None, quantity: str, advance: Advance
) -> pd.DataFrame:
    cells = np.empty((len(points), 5))
    cells[:, :2] = points
    for start in range(0, len(points), _POINTS_A_CALL):
        block = cells[start : start + _POINTS_A_CALL]
        block[:, 2:] = center.predict(block[:, :2], floor=floor, quantity=quantity).to_numpy()
        advance(len(block))
    grid = pd.DataFrame(cells, columns=["x", "y", "mean", "low", "high"], copy=False)
    return grid if floor is None else grid.assign(floor=floor)


def _at_sensors(
    center: FusionCenter, building: Building, past: pd.DataFrame, quantity: str
) -> pd.DataFrame:
    places = center.sensors.filter(["id", "x", "y", *["floor"] * (len(center.floors) > 1)])
    flags = center.flags(quantity=quantity).drop(columns="silent")
    found = center.estimate(quantity=quantity).join(flags).set_axis(places.index)
    table = places.assign(reading=past.reindex([center.time]).to_numpy(float)[0]).join(found)
    lone, rows = np.zeros(len(table), bool), building.placed
    means = table["mean"].to_numpy()[rows]
    lone[rows] = lone_departures(building.positions[rows], means, building.rooms[rows]) != 0
    table["unlike"] = (table["wild"] | table["drift"] | lone) & ~(
        table["error_code"] | table["stuck"]
    )
    table["left_out"] = table["stuck"] | table["wild"]
    if len(unlike := places[table["unlike"]].dropna(subset="x")):
        shown = center.predict(unlike, quantity=quantity)["mean"]
        table.loc[unlike.index, "left_out"] &= ~np.isclose(shown, table["mean"][unlike.index], 1e-3)
    table["alert"] = center.alerts(quantity=quantity)["active"].to_numpy()
    of = "" if quantity == UNNAMED else f" of {quantity}"
    for fault in ("stuck", "wild"):
        if len(ids := table["id"][table[fault] & table["left_out"]]):
            log.warning(f"Left out of the map{of} as {fault}: {listed(ids)}.")
    if np.ptp(table["mean"].to_numpy()) == 0:
        log.warning(f"The values{of} are all equal, so they cannot show how uncertain the map is.")
    return table


def _open_ground(sensors: pd.DataFrame, floor: str | None) -> pd.DataFrame:
    own = sensors if floor is None else sensors[sensors["floor"] == floor]
    sites = pd.DataFrame(sites_among(own[["x", "y"]].to_numpy(float)), columns=["x", "y"])
    return sites if floor is None else sites.assign(floor=floor)


def _best_sites(
    center: FusionCenter, count: int, candidates: pd.DataFrame, quantity: str
) -> pd.DataFrame:
    sites = pd.DataFrame(columns=["x", "y", "gain"], dtype=float)
    if count and len(candidates):
        sites = center.suggest_sites(count, candidates, quantity=quantity).reset_index(drop=True)
    elif count:
        log.info("No sites are suggested, as there is no ground to choose from.")
    sites.insert(0, "rank", np.arange(1, len(sites) + 1))
    return sites


def _named(frame: pd.DataFrame, quantity: Quantity) -> pd.DataFrame:
    is_known = quantity.name != UNNAMED or quantity.unit
    return frame.assign(quantity=quantity.name, unit=quantity.unit) if is_known else frame


def _stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
