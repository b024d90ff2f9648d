"""Where a center's sensors stand: positions, floors, walls, and the rooms that those make."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints
from motewise._runtime.errors import MAX_GRID_POINTS, InputError, listed, require_at_most, unknown
from motewise.files.sensors import read_points
from motewise.network.places import floor_levels, places_of, with_floors
from motewise.network.walls import walls_on
from motewise.sensing.fusion.layout import extent
from motewise.sensing.fusion.spatial.rooms import find_rooms


class Points(NamedTuple):
    """Places to predict at."""

    metres: Floats
    """(points, 2)"""
    heights: Floats | None
    floors: Ints
    """Indices into `FloorPlan.floors`; -1 where there are several, and a point names none."""
    labels: "pd.Index[Any]"


class FloorPlan:
    """It never changes, so the copies of a center share one."""

    def __init__(self, sensors: pd.DataFrame, walls: pd.DataFrame | None) -> None:
        self.sensors, self.walls = with_floors(sensors), walls
        levels = floor_levels(self.sensors)
        self.floors = list(levels.values())
        """Their names, from the lowest; empty if the sensors name none."""
        places = places_of(self.sensors, levels)
        self.floor_of = np.searchsorted(list(levels), places.levels)
        metres, self.heights = places.points[:, :2], places.points[:, 2]
        self.placed = np.isfinite(metres).all(axis=1)
        known = metres[self.placed] if self.placed.any() else np.zeros((1, 2))
        self._origin, self._extent = known.mean(axis=0), extent(known)
        self.positions = self.scaled(metres)
        self.rooms = self._rooms()
        """A number for each group of sensors that share a floor and see each other."""

    def scaled(self, metres: Floats) -> Floats:
        """Places (..., 2) as the engine has them: centred, and of unit extent."""
        return np.ascontiguousarray((metres - self._origin) / self._extent)

    def in_space(self) -> Floats:
        """`positions`, with heights as a third column if they differ."""
        if not (known := self.heights[np.isfinite(self.heights)]).size or not np.ptp(known):
            return self.positions
        heights = np.nan_to_num(self.heights - np.median(known)) / self._extent
        return np.column_stack([self.positions, np.where(self.placed, heights, np.nan)])

    def on_floor(self, floor: int) -> Ints:
        """The sensors with a position on a floor."""
        return np.flatnonzero(self.placed & (self.floor_of == floor))

    def walls_of(self, floor: int) -> Floats:
        """A floor's walls (w, 4), scaled like `positions`."""
        ends, _ = walls_on(self.walls, self.floors[floor] if self.floors else None)
        return self.scaled(ends.reshape(-1, 2)).reshape(-1, 4)

    def locate(self, points: Any, floor: object) -> Points:
        """A caller's table or array of points, on `floor` unless they say otherwise."""
        if not self.placed.any():
            raise InputError("a map needs positions; give the sensors x and y, or lon and lat")
        has_heights = bool(np.isfinite(self.heights[self.placed]).any())
        table = self._as_table(points, has_heights)
        require_at_most(len(table), MAX_GRID_POINTS, "points")
        heights = table["z"].to_numpy(float) if has_heights and "z" in table else None
        floors = self._floors_of(table, heights, floor)
        named = np.unique(floors[floors >= 0])
        if bare := [self.floors[at] for at in named if not len(self.on_floor(at))]:
            raise InputError(f"no sensor on floor {listed(bare)} has a position")
        return Points(table[["x", "y"]].to_numpy(float), heights, floors, table.index)

    def _as_table(self, points: Any, has_heights: bool) -> pd.DataFrame:
        if isinstance(points, pd.DataFrame | str) or hasattr(points, "__fspath__"):
            return read_points(points, self.sensors)
        try:
            places = np.atleast_2d(np.asarray(points, float))
        except (TypeError, ValueError):
            places = np.empty(0)
        widths = (2, 3) if has_heights else (2,)
        if places.ndim != 2 or places.shape[1] not in widths or not np.isfinite(places).all():
            raise InputError("points must be a table of x and y, or pairs of finite numbers")
        return pd.DataFrame(places, columns=["x", "y", "z"][: places.shape[1]], copy=False)

    def _floors_of(self, table: pd.DataFrame, heights: Floats | None, floor: object) -> Ints:
        floors = np.zeros(len(table), np.int64)
        if not self.floors:
            return floors
        floors -= len(self.floors) > 1
        if floor is not None:
            floors[:] = self._floor_named(floor)
        elif heights is not None:
            floors = np.where(np.isfinite(heights), self._floor_at(heights), floors)
        if "floor" in table:
            codes, names = pd.factorize(table["floor"])
            named = np.array([*map(self._floor_named, names), -1])[codes]
            floors = np.where(named < 0, floors, named)
        return floors

    def _floor_named(self, floor: object) -> int:
        whole = isinstance(floor, float) and floor.is_integer()
        name = f"{floor:.0f}" if whole else str(floor)
        if name not in self.floors:
            raise InputError(unknown("floor", name, self.floors))
        return self.floors.index(name)

    def _floor_at(self, heights: Floats) -> Ints:
        """The floor of the sensor that is nearest in height."""
        order = np.argsort(self.heights)[: np.count_nonzero(np.isfinite(self.heights))]
        between = (self.heights[order[1:]] + self.heights[order[:-1]]) / 2
        return np.asarray(self.floor_of[order[np.searchsorted(between, heights)]])

    def _rooms(self) -> Ints:
        if self.walls is None:
            return self.floor_of
        rooms = self.floor_of.copy()
        for floor in np.unique(self.floor_of[self.placed]):
            rows = self.on_floor(floor)
            rooms[rows] = rooms.max() + 1 + find_rooms(self.positions[rows], self.walls_of(floor))
        return np.unique(rooms, return_inverse=True)[1]
