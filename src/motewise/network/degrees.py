"""Longitude and latitude, and the local metres that stand for them."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError

_PART = r"(\d+(?:[.,]\d+)?)"
_SEXAGESIMAL = re.compile(
    rf"([-+NSEW]?) *{_PART}(?:[°º: ]+(?:{_PART}(?:['\u2032\u2019: ]+"
    rf"(?:{_PART}[\"'\u2033\u201d]*)?)?)?)? *([NSEW]?)"
)


def parse_angle(text: str) -> float:
    """Degrees from a spelling such as `48°51'18"N`, or NaN."""
    if not (found := _SEXAGESIMAL.fullmatch(text)):
        return np.nan
    before, *parts, after = found.groups()
    degrees, minutes, seconds = (float((part or "0").replace(",", ".")) for part in parts)
    sign = -1 if {before, after} & {"-", "S", "W"} else 1
    return (
        sign * (degrees + minutes / 60 + seconds / 3600) if max(minutes, seconds) <= 60 else np.nan
    )


def look_like_degrees(places: Floats) -> bool:
    """Whether (n, 2) numbers are a small patch far from the origin, too fine for metres."""
    if len(places) < 2:
        return False
    sizes = np.abs(places).max(axis=0)
    extent = np.ptp(places, axis=0).max()
    if sizes.max() > 180 or sizes.min() > 90 or extent == 0 or sizes.max() < 5 * extent:
        return False
    finer_than_mm, finer_than_dm = (
        np.mean(np.abs(places - places.round(digits)) > 1e-9) for digits in (3, 1)
    )
    if finer_than_mm > 0.3:
        return bool(sizes.max() > 9 * extent and extent < 0.5) or len(places) >= 4
    town = extent < 1.5 and sizes.max() > 30 * extent
    country = finer_than_dm > 0.5 and extent < 15
    return bool(len(places) >= 3 and (town or country))


@dataclass(frozen=True)
class LocalMap:
    """An azimuthal equidistant map of WGS 84, with places as complex numbers, x + iy."""

    lon: float
    lat: float
    turn: complex = 1
    shift: complex = 0

    @classmethod
    def around(cls, degrees: Floats) -> Self:
        """The map centred on (n, 2) longitudes and latitudes, which may straddle 180°."""
        lon, lat = np.radians(degrees).T
        across = np.mean(np.cos(lat) * np.exp(1j * lon))
        centre = np.degrees([np.angle(across), np.arctan2(np.sin(lat).mean(), abs(across))])
        return cls(*centre.round(9).tolist())

    @classmethod
    def of(cls, sensors: pd.DataFrame | None) -> Self:
        """The map on which the sensors' `lon` and `lat` fall on their `x` and `y`."""
        if sensors is None or not has_degrees(sensors):
            raise InputError("places in degrees need sensors with lon and lat; give x,y in metres")
        both = sensors[["lon", "lat", "x", "y"]].dropna().to_numpy(float)
        centred = cls.around(both[:, :2])
        # The sensors may be a subset of those first projected, or carry a site's own grid.
        ours, theirs = centred.to_metres(both[:, :2]) @ [1, 1j], both[:, 2:] @ [1, 1j]
        spread, target = ours - ours.mean(), theirs - theirs.mean()
        turn = np.vdot(spread, target) / np.vdot(spread, spread) if spread.any() else 1
        if np.linalg.norm(turn * spread - target) > 0.1 * np.linalg.norm(target) + 1:
            raise InputError("the sensors' x,y disagree with their lon,lat; keep one pair")
        return cls(centred.lon, centred.lat, turn, theirs.mean() - turn * ours.mean())

    @property
    def _project(self) -> Any:
        from pyproj import Proj

        return Proj(proj="aeqd", lon_0=self.lon, lat_0=self.lat, ellps="WGS84")

    def to_metres(self, degrees: Floats) -> Floats:
        """(n, 2) metres east and north, from (n, 2) longitudes and latitudes."""
        places = np.dot([1, 1j], self._project(*degrees.T)) * self.turn + self.shift
        return np.column_stack([places.real, places.imag])

    def to_degrees(self, metres: Floats) -> Floats:
        """(n, 2) longitudes and latitudes, from (n, 2) metres."""
        places = (metres @ [1, 1j] - self.shift) / self.turn
        return np.column_stack(self._project(places.real, places.imag, inverse=True))


def has_degrees(sensors: pd.DataFrame) -> bool:
    """Whether a frame from `read_sensors` has longitudes and latitudes."""
    return "lon" in sensors and "lat" in sensors


def to_degrees(points: pd.DataFrame, sensors: pd.DataFrame) -> pd.DataFrame:
    """`points` with `lon` and `lat` for its `x` and `y`, if `sensors` have degrees.

    >>> import motewise, pandas as pd
    >>> sensors = motewise.read_sensors(pd.DataFrame({"id": ["a"], "lon": 8.5, "lat": 47.4}))
    >>> motewise.to_degrees(pd.DataFrame({"x": [0], "y": [1112]}), sensors).round(2)
       x     y  lon    lat
    0  0  1112  8.5  47.41
    """
    if not has_degrees(sensors):
        return points
    lon, lat = LocalMap.of(sensors).to_degrees(points[["x", "y"]].to_numpy(float)).T
    return points.assign(lon=lon, lat=lat)
