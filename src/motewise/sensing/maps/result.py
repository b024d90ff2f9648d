"""The settings and the result of `map_field`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, Field, field_validator

from motewise._runtime.limits import MAX_GRID_POINTS, require_at_most
from motewise._runtime.settings import Settings
from motewise.sensing.fusion.settings import CenterSettings
from motewise.sensing.quantities import UNNAMED, Quantity

USUAL_GRID = (100, 100)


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
    """The settings of `map_field`.

    >>> MapSettings(grid="300x150").grid
    (300, 150)
    """

    time: Annotated[datetime | None, BeforeValidator(_iso_time)] = None
    """The moment of the history to map, from readings up to it; the latest reading if unset."""
    grid: Annotated[tuple[int, int], BeforeValidator(_grid_size)] = USUAL_GRID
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
    quantities: dict[str, Quantity] = field(default_factory=lambda: {UNNAMED: Quantity()})
    walls: pd.DataFrame | None = None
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
                grid, sensors, sites = (
                    _rows(_rows(frame, "quantity", name), "floor", floor)
                    for frame in (self.grid, self.sensors, self.sites)
                )
                frames: dict[str, Any] = {"grid": grid, "sensors": sensors, "sites": sites}
                yield replace(self, quantities={name: quantity}, floor=floor, **frames)


def _rows(frame: pd.DataFrame, column: str, value: str | None) -> pd.DataFrame:
    return frame[frame[column] == value] if column in frame else frame
