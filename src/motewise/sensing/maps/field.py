"""A map of the field and its uncertainty at one moment, and the best places for more sensors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import MAX_GRID_POINTS, InputError, listed, require_at_most
from motewise._runtime.progress import log, track
from motewise._runtime.settings import Settings
from motewise.files.network import read_walls
from motewise.files.options import ReadOptions
from motewise.files.readings import read_rounds
from motewise.files.sensors import read_points, read_snapshot_rounds, require_positions
from motewise.files.source import Readings, Source
from motewise.network.degrees import to_degrees
from motewise.network.walls import walls_on
from motewise.readings.quantities import UNNAMED, Bounds, Quantity
from motewise.readings.rounds import Rounds
from motewise.sensing.center.center import FusionCenter
from motewise.sensing.center.floor_plan import FloorPlan
from motewise.sensing.center.series import UNMAPPED
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.fusion.spatial.surface import lone_departures
from motewise.sensing.limits.table import Limits
from motewise.sensing.maps.placement import grid_points, sites_among

_USUAL_GRID = (100, 100)


def _grid_size(value: Any) -> Any:
    sides = value if isinstance(value, list | tuple) else str(value).lower().split("x")
    if len(sides) > 2 or not all(str(side).strip().isdecimal() for side in sides) or not sides:
        raise ValueError(f"{value!r} is no size; give one like 200 or 300x150")
    columns, rows = int(sides[0]), int(sides[-1])
    if min(columns, rows) < 2:
        raise ValueError("it needs at least 2 points along each side")
    require_at_most(columns * rows, MAX_GRID_POINTS, "points")
    return columns, rows


def _iso_time(value: Any) -> Any:
    try:
        return datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"write {value!r} year first, as in '2025-03-09 14:30'") from None


class MapSettings(Settings):
    """The settings of `map_field`.

    >>> MapSettings(grid="300x150").grid
    (300, 150)
    """

    time: Annotated[datetime | None, BeforeValidator(_iso_time)] = None
    """The moment of the history to map, from readings up to it; the latest reading if unset."""
    grid: Annotated[tuple[int, int], BeforeValidator(_grid_size)] = _USUAL_GRID
    """Grid points along x and y: one number for both, or two as in 300x150."""
    sites: int = Field(3, ge=0, le=100)
    """How many places for more sensors to suggest."""
    center: CenterSettings = Field(default_factory=CenterSettings)


@dataclass(frozen=True)
class FieldMap:
    """The result of `map_field`.

    Each frame also has `lon` and `lat` if the input was in degrees, `floor` if there are several,
    and `quantity` and `unit` if those are known.

    >>> import motewise
    >>> rooms = {"id": list("ab"), "x": 0, "y": 0, "floor": ["cellar", "hall"], "value": [4, 22]}
    >>> result = motewise.map_field(snapshot=pd.DataFrame(rooms), grid=2)
    >>> [(part.floor, part.span) for part in result.parts()]
    [('cellar', (4.0, 4.0)), ('hall', (22.0, 22.0))]
    """

    settings: MapSettings
    time: pd.Timestamp | None
    """None for a snapshot."""
    grid: pd.DataFrame
    """x, y, mean, low, high (95%), row by row from the south-west."""
    sensors: pd.DataFrame
    """id, x, y, reading (NaN if it gave none at that time), mean, low, high, and the flags stuck,
    wild, error_code, drift, unlike (its neighbours), left_out (of the map) and alert."""
    sites: pd.DataFrame
    """rank, x, y, gain: the share of the variance between the sensors that each site removes."""
    quantities: dict[str, Quantity]
    walls: pd.DataFrame | None
    floor: str | None = None
    """Set in the `parts` of a map of several floors."""

    @property
    def quantity(self) -> Quantity:
        """The first of `quantities`. Each of the `parts` has only one."""
        return next(iter(self.quantities.values()))

    @property
    def faulty(self) -> "pd.Series[bool]":
        """Which of `sensors` are left out of the map, as stuck or not to be believed yet."""
        return self.sensors["left_out"]

    @property
    def span(self) -> tuple[float, float]:
        """The field's lowest and highest value at the sensors that are on the map."""
        shown = ~self.faulty & self.sensors["x"].notna()
        values = (self.sensors[shown] if shown.any() else self.grid)["mean"]
        return float(values.min()), float(values.max())

    def parts(self) -> Iterator["FieldMap"]:
        """One map for each quantity and floor."""
        floors = self.grid["floor"].unique().tolist() if "floor" in self.grid else [None]
        for name, quantity in self.quantities.items():
            for floor in floors:
                frames: dict[str, Any] = {
                    part: _rows(getattr(self, part), quantity=name, floor=floor)
                    for part in ("grid", "sensors", "sites")
                }
                yield replace(self, quantities={name: quantity}, floor=floor, **frames)


def _rows(frame: pd.DataFrame, **values: str | None) -> pd.DataFrame:
    """The rows that have these values, in those of the columns that the frame has."""
    for column in values.keys() & frame.columns:
        frame = frame[frame[column] == values[column]]
    return frame


def map_field(
    sensors: Source | None = None,
    readings: Readings | None = None,
    *,
    snapshot: Source | None = None,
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
    the other settings are those of `MapSettings`: `time`, `grid` and `sites`.

    >>> table = pd.DataFrame({"id": [*"abc"], "x": [0, 9, 0], "y": [0, 0, 9], "value": [4, 5, 7]})
    >>> result = map_field(snapshot=table, grid=10)
    >>> result.span, len(result.grid)
    ((4.0, 7.0), 100)
    """
    chosen = MapSettings.parse(settings)
    moment = None
    if snapshot is not None and sensors is None and readings is None:
        if chosen.time is not None:
            raise InputError("a snapshot has no times; drop the time, or give readings")
        table, past = read_snapshot_rounds(snapshot, read)
        if table["value"].isna().all():
            raise InputError("the snapshot has no values to map")
    elif snapshot is None and readings is not None:
        if sensors is None:
            raise InputError("a map needs the sensors' positions: give a table of id,x,y too")
        table, past = read_rounds(sensors, readings, read)
        past, moment = _up_to(past, chosen.time)
    else:
        raise InputError("give either a snapshot, or both sensors and readings")
    if unmapped := [name for name, each in past.items() if each.quantity.kind in UNMAPPED]:
        why = f"counters and states have no value between sensors: {listed(unmapped)}"
        if not (past := {name: each for name, each in past.items() if name not in unmapped}):
            raise InputError(f"there is nothing to map, as {why}")
        log.info(f"Not everything is mapped, as {why}.")
    if "x" not in table:
        require_positions(table, "a map")
    walls = None if walls is None else read_walls(walls, table, read)
    center = FusionCenter(
        table, past, walls=walls, limits=limits, bounds=bounds, **chosen.center.model_dump()
    )
    if moment is not None:
        center.tell(moment, {})
    table = center.sensors
    placed = table.dropna(subset="x")
    if len(placed) < len(table):
        log.info(f"Not drawn for lack of a position: {listed(table['id'].drop(placed.index))}.")
    # Each floor's sensors, and what names the floor where there are several.
    floors: list[tuple[pd.DataFrame, dict[str, Any]]] = [(placed, {})]
    if len(center.floors) > 1:
        floors = [(placed[placed["floor"] == name], {"floor": name}) for name in center.floors]
        floors = [each for each in floors if len(each[0])]
    points = _frame(grid_points(_places(placed), walls_on(walls, None)[0], chosen.grid))
    require_at_most(cells := len(points) * len(floors) * len(past), MAX_GRID_POINTS, "points")
    if candidates is None:
        offered = _stacked(_frame(sites_among(_places(own))).assign(**at) for own, at in floors)
    else:
        offered = read_points(candidates, table, read)
    building, results = FloorPlan(table, walls), []
    with track("Mapping", cells) as advance:
        for name, quantity in center.quantities.items():
            grid = _stacked(_predicted(center, points, name, **at) for _, at in floors)
            at_sensors = _at_sensors(center, building, past[name].frame, name)
            frames = grid, at_sensors, _best_sites(center, chosen.sites, offered, name)
            known = (
                {"quantity": name, "unit": quantity.unit}
                if name != UNNAMED or quantity.unit
                else {}
            )
            results.append([to_degrees(frame, table).assign(**known) for frame in frames])
            advance(len(grid))
    grid, at_sensors, sites = map(_stacked, zip(*results, strict=True))
    return FieldMap(chosen, moment, grid, at_sensors, sites, center.quantities, walls)


def interpolate(
    sensors: pd.DataFrame, column: str, walls: pd.DataFrame | None = None
) -> pd.DataFrame:
    """One column of one floor's sensors on the usual grid: x, y, mean, low, high, any degrees."""
    placed = sensors.dropna(subset="x")
    ends, _ = walls_on(walls, placed["floor"].iloc[0] if "floor" in placed else None)
    own = pd.DataFrame(ends, columns=["x1", "y1", "x2", "y2"]) if len(ends) else None
    values = pd.DataFrame([placed[column].to_numpy(float)], pd.to_datetime([0]), placed["id"].array)
    center = FusionCenter(placed[["id", "x", "y"]], values, walls=own)
    points = _frame(grid_points(_places(placed), ends[:0], _USUAL_GRID))
    return to_degrees(_predicted(center, points, UNNAMED), placed)


def _up_to(
    past: dict[str, Rounds], moment: datetime | None
) -> tuple[dict[str, Rounds], pd.Timestamp]:
    """The rounds up to a moment, ending on one with a reading, and the moment in their zone."""
    is_read = np.any([rounds.frame.notna().any(axis=1) for rounds in past.values()], axis=0)
    times = next(iter(past.values())).times[is_read]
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
    return {name: each.with_frame(each.frame.loc[:latest]) for name, each in past.items()}, time


def _predicted(
    center: FusionCenter, points: pd.DataFrame, quantity: str, **at: Any
) -> pd.DataFrame:
    return points.join(center.predict(_places(points), quantity=quantity, **at)).assign(**at)


def _at_sensors(
    center: FusionCenter, building: FloorPlan, past: pd.DataFrame, quantity: str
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


def _places(table: pd.DataFrame) -> Floats:
    return table[["x", "y"]].to_numpy(float)


def _frame(places: Floats) -> pd.DataFrame:
    return pd.DataFrame(places, columns=["x", "y"])


def _stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)
