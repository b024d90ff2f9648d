"""Where radios stand: positions, heights and floors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats, Ints

STOREY_METRES = 3.0
_LEAST_GAP, _TALLEST_STOREY = 2.3, 12.0  # metres
_FEWEST_ON_A_FLOOR, _LEAST_SHARE = 2, 0.25


class Places(NamedTuple):
    """Some radios."""

    ids: Sequence[str]
    points: Floats  # (n, 3), metres; NaN where unknown
    levels: Ints  # (n,): each one's floor, as a key of `floor_levels`

    def take(self, chosen: Ints) -> "Places":
        return Places([self.ids[at] for at in chosen], self.points[chosen], self.levels[chosen])


def with_floors(sensors: pd.DataFrame) -> pd.DataFrame:
    """The table, with a `floor` column from 0 if it has none and its heights show storeys.

    A few sensors on a ceiling make no storey, and neither do altitudes out of doors.
    """
    if "floor" in sensors and sensors["floor"].notna().any():
        return sensors
    heights = sensors.reindex(columns=["z"])["z"].dropna().sort_values()
    gaps = heights.diff()
    storeys = (gaps >= _LEAST_GAP).cumsum()
    sizes = storeys.value_counts()
    fewest = max(_FEWEST_ON_A_FLOOR, _LEAST_SHARE * len(heights) / max(1, len(sizes)))
    if len(sizes) < 2 or sizes.min() < fewest or gaps.max() > _TALLEST_STOREY:
        return sensors.drop(columns="floor", errors="ignore")
    return sensors.assign(floor=storeys.astype("str"))


def floor_levels(sensors: pd.DataFrame, gateways: pd.DataFrame | None = None) -> dict[int, str]:
    """The floors that the tables name, by storey; empty if the sensors name none.

    Floors that are all whole numbers keep them. Others are in order of height, or else as met.
    """
    if "floor" not in sensors:
        return {}
    rows = pd.concat([sensors, gateways]).reindex(columns=["floor", "z"])
    heights = rows.groupby("floor", sort=False)["z"].mean().sort_values(kind="stable")
    names = heights.index.astype(str)
    numbers = pd.to_numeric(names.to_series(), errors="coerce").to_numpy(float)
    if (numbers == numbers.round()).all() and len(set(numbers)) == len(names):
        return dict(sorted(zip(map(int, numbers), names, strict=True)))
    return dict(enumerate(names))


def places_of(table: pd.DataFrame, floors: dict[int, str], near: Places | None = None) -> Places:
    """The rows of a table. One that names no floor is on that of its nearest neighbour.

    That neighbour is among the other rows, or among the places `near` if they are given.
    """
    points = table.reindex(columns=["x", "y", "z"]).to_numpy(float, copy=True)
    levels: Floats = np.zeros(len(table))
    if floors:
        named = table.reindex(columns=["floor"])["floor"]
        levels = np.array(named.map({name: level for level, name in floors.items()}), float)
        known = ~np.isnan(levels)
        others, their_levels = near[1:] if near else (points[known], levels[known])
        for row in np.flatnonzero(~known):
            levels[row] = their_levels[np.nansum((others - points[row]) ** 2, axis=1).argmin()]
    return Places(table["id"].tolist(), points, levels.astype(int))
