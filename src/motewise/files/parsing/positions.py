"""The coordinates of a table of places."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from motewise._runtime.advice import column_option, option
from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.roles import METRES
from motewise.files.parsing.table import Table
from motewise.network.degrees import LocalMap, has_degrees, look_like_degrees, parse_angle

POSITION_ROLES = ("x", "y", "lon", "lat", "z")

_NEGATIVE = re.compile(r"(°|deg\w*)? ?(w|west|s|south)")
_FARTHEST = 1e9
_WIDE_MAP = 3e6


def read_lengths(table: Table, names: Sequence[str]) -> Floats:
    """Columns in metres, whichever unit their header states."""
    lengths = read_numbers(table, names)
    for at, name in enumerate(names):
        if (metres := METRES.get(table.unit(name), 1)) != 1:
            log.info(
                f"{table.name}: column {name!r} is converted from {table.unit(name)} to metres."
            )
            lengths[:, at] *= metres
    return lengths


def locate_sensors(table: Table, found: Mapping[str, str]) -> dict[str, Floats]:
    """The columns `x`, `y`, `lon`, `lat` and `z`, as far as the table has them."""
    roles = [role for role in ("x", "y", "lon", "lat") if role in found]
    named = not table.read.columns.keys().isdisjoint(("x", "y", "lon", "lat"))
    if not (roles or named):
        return _heights(table, found)
    metres, degrees = _read_pairs(table, found, optional=True)
    places = degrees if metres is None else metres
    assert places is not None
    if not (placed := ~np.isnan(places[:, 0])).any():
        return _heights(table, found)
    if metres is None:
        metres = np.full(places.shape, np.nan)
        metres[placed] = LocalMap.around(places[placed]).to_metres(places[placed])
        if table.from_file:
            log.info(f"{table.name}: longitude and latitude are projected to local metres.")
        if np.abs(metres[placed]).max() > _WIDE_MAP:
            log.warning(f"{table.name} spans a continent or more, which a flat map distorts.")
    elif degrees is None and look_like_degrees(metres[placed]):
        _doubt_units(table, found)
    return _columns(table, found, metres, degrees)


def locate_points(
    table: Table, found: Mapping[str, str], sensors: pd.DataFrame | None
) -> dict[str, Floats]:
    """The same columns for other places, in the metres of `sensors`."""
    metres, degrees = _read_pairs(table, found)
    mapped = sensors is not None and has_degrees(sensors)
    if degrees is not None and (metres is None or (mapped and np.isfinite(degrees).all())):
        if not mapped:
            raise InputError(
                f"{table.name} is in degrees, but the sensors have no lon and lat; "
                "give x,y in metres"
            )
        metres = LocalMap.of(sensors).to_metres(degrees)
    elif sensors is not None and mapped and table.from_file:
        theirs = sensors[["lon", "lat"]].to_numpy(float)
        if (
            np.abs(metres - np.nanmean(theirs, axis=0))
            <= np.nanmax(theirs, axis=0) - np.nanmin(theirs, axis=0) + 0.01
        ).all():
            _doubt_units(table, found)
    assert metres is not None
    return _columns(table, found, metres, degrees)


def _columns(
    table: Table, found: Mapping[str, str], metres: Floats, degrees: Floats | None
) -> dict[str, Floats]:
    columns = {"x": metres[:, 0], "y": metres[:, 1], **_heights(table, found)}
    if degrees is not None:
        columns |= {"lon": degrees[:, 0], "lat": degrees[:, 1]}
    return columns


def _heights(table: Table, found: Mapping[str, str]) -> dict[str, Floats]:
    if "z" not in found or np.isnan(heights := read_lengths(table, [found["z"]])).all():
        return {}
    return {"z": _require_finite(table, found, heights, [found["z"]], optional=True)[:, 0]}


def _read_pairs(
    table: Table, found: Mapping[str, str], optional: bool = False
) -> tuple[Floats | None, Floats | None]:
    """The table's (n, 2) metres and its (n, 2) degrees, of which it has at least one.

    If positions are `optional`, a row may have neither coordinate.
    """
    flat = [found[role] for role in ("x", "y") if role in found]
    angles = [found[role] for role in ("lon", "lat") if role in found]
    if len(flat) < 2 and len(angles) < 2:
        roles = ("lon", "lat") if angles else ("x", "y")
        raise table.lacks(next(role for role in roles if role not in found))
    if len(angles) < 2 and (table.read.coordinates == "degrees" or table.unit(flat[0]) == "deg"):
        flat, angles = [], flat
    if len(flat) < 2:
        return None, _require_on_earth(table, found, _read_angles(table, angles), angles, optional)
    degrees = _read_angles(table, angles) if len(angles) == 2 else None
    metres = read_lengths(table, flat)
    if degrees is not None and np.isnan(degrees).all():
        degrees = None
    # A map program's X and Y may only repeat the degrees, or be left empty.
    if (
        degrees is not None
        and metres.any()
        and np.all(np.isnan(metres) | (abs(metres - degrees) < 1e-3))
    ):
        return None, _require_on_earth(table, found, degrees, angles, optional)
    return _require_finite(table, found, metres, flat, optional), degrees


def _read_angles(table: Table, names: Sequence[str]) -> Floats:
    degrees = read_numbers(table, names, parse_angle)
    negative = [bool(_NEGATIVE.fullmatch(table.unit(name))) for name in names]
    return np.where(negative, -abs(degrees), degrees)


def _require_on_earth(
    table: Table, found: Mapping[str, str], degrees: Floats, angles: Sequence[str], optional: bool
) -> Floats:
    _require_finite(table, found, degrees, angles, optional)
    if (outside := np.abs(degrees) > [360, 90]).any():
        row, column = np.argwhere(outside)[0]
        what = ("longitude", "latitude")[column]
        raise table.error(
            row,
            f"{table.quote(row, angles[column])} is not a {what}; name the columns with "
            f"{column_option(lon='NAME', lat='NAME')}, or x and y for metres",
        )
    return degrees


def _require_finite(
    table: Table, found: Mapping[str, str], values: Floats, names: Sequence[str], optional: bool
) -> Floats:
    absent = np.isnan(values).all(axis=1, keepdims=True) & optional
    if (usable := (np.abs(values) < _FARTHEST) | absent).all():
        return values
    row, column = np.argwhere(~usable)[0]
    who = f"id {table.text(found['id'])[row].as_py()!r} has " if "id" in found else ""
    raise table.error(
        row, f"{who}no position: {table.quote(row, names[column])} is not a coordinate"
    )


def _doubt_units(table: Table, found: Mapping[str, str]) -> None:
    """Refuse a file whose x and y look like degrees. A frame's are taken at their word."""
    if table.read.coordinates or table.unit(found["x"]) in METRES or not table.from_file:
        return
    x, y = found["x"], found["y"]
    raise InputError(
        f"{table.name}: columns {x!r} and {y!r} look like degrees, not metres; add "
        f"{option('coordinates', 'degrees', 'metres')} to say which, or "
        f"{column_option(lat=x, lon=y)} if they are latitude and longitude in that order"
    )
