"""The coordinates of a table of places."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError, column_option, option
from motewise._runtime.progress import log
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.roles import METRES
from motewise.files.parsing.table import Table
from motewise.network.degrees import LocalMap, has_degrees, look_like_degrees, parse_angle

FLAT_ROLES = ("x", "y", "lon", "lat")
POSITION_ROLES = (*FLAT_ROLES, "z")

_NEGATIVE = re.compile(r"(°|deg\w*)? ?(w|west|s|south)")
_FARTHEST = 1e9
_WIDE_MAP = 3e6
_NEAR_DEGREES = 0.01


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


def locate_sensors(table: Table) -> dict[str, Floats]:
    """The columns `x`, `y`, `lon`, `lat` and `z`, as far as the table has them."""
    if {*table.roles, *table.read.columns}.isdisjoint(FLAT_ROLES):
        return _heights(table)
    metres, degrees = _read_pairs(table, optional=True)
    if not (placed := ~np.isnan((degrees if metres is None else metres)[:, 0])).any():
        return _heights(table)
    if metres is None:
        metres = np.full(degrees.shape, np.nan)
        metres[placed] = LocalMap.around(degrees[placed]).to_metres(degrees[placed])
        if table.from_file:
            log.info(f"{table.name}: longitude and latitude are projected to local metres.")
        if np.abs(metres[placed]).max() > _WIDE_MAP:
            log.warning(f"{table.name} spans a continent or more, which a flat map distorts.")
    elif degrees is None and look_like_degrees(metres[placed]):
        _doubt_units(table)
    return _columns(table, metres, degrees)


def locate_points(table: Table, sensors: Any) -> dict[str, Floats]:
    """The same columns for other places, in the metres of `sensors`, which may be None."""
    metres, degrees = _read_pairs(table, optional=False)
    mapped = sensors is not None and has_degrees(sensors)
    if metres is None and not mapped:
        raise InputError(
            f"{table.name} is in degrees, but the sensors have no lon and lat; give x,y in metres"
        )
    if mapped and degrees is not None and np.isfinite(degrees).all():
        metres = LocalMap.of(sensors).to_metres(degrees)
    elif mapped and table.from_file:
        theirs = sensors[["lon", "lat"]].astype(float)
        reach = theirs.max() - theirs.min() + _NEAR_DEGREES
        if (np.abs(metres - theirs.mean().to_numpy()) <= reach.to_numpy()).all():
            _doubt_units(table)
    return _columns(table, metres, degrees)


def _columns(table: Table, metres: Floats, degrees: Floats | None) -> dict[str, Floats]:
    angles = {} if degrees is None else {"lon": degrees[:, 0], "lat": degrees[:, 1]}
    return {"x": metres[:, 0], "y": metres[:, 1], **_heights(table), **angles}


def _heights(table: Table) -> dict[str, Floats]:
    names = _names(table, "z")
    if not names or np.isnan(heights := read_lengths(table, names)).all():
        return {}
    return {"z": _require_finite(table, heights, names, optional=True)[:, 0]}


def _names(table: Table, *roles: str) -> list[str]:
    return [table.roles[role] for role in roles if role in table.roles]


def _read_pairs(table: Table, optional: bool) -> tuple[Any, Any]:
    """The table's (n, 2) metres and its (n, 2) degrees. One of the two may be None.

    If positions are `optional`, a row may have neither coordinate.
    """
    flat, angles = _names(table, "x", "y"), _names(table, "lon", "lat")
    if len(flat) < 2 and len(angles) < 2:
        raise table.lacks(next(r for r in FLAT_ROLES[2 * bool(angles) :] if r not in table.roles))
    if len(angles) < 2 and (table.read.coordinates == "degrees" or table.unit(flat[0]) == "deg"):
        flat, angles = [], flat
    degrees = np.full(2, np.nan)
    if len(angles) == 2:
        degrees = read_numbers(table, angles, parse_angle)
        negative = [bool(_NEGATIVE.fullmatch(table.unit(name))) for name in angles]
        degrees = np.where(negative, -abs(degrees), degrees)
    if len(flat) == 2:
        metres, mapped = read_lengths(table, flat), not np.isnan(degrees).all()
        # A map program's X and Y may only repeat the degrees, or be left empty.
        if not (
            mapped and metres.any() and np.all(np.isnan(metres) | (abs(metres - degrees) < 1e-3))
        ):
            return _require_finite(table, metres, flat, optional), degrees if mapped else None
    _require_finite(table, degrees, angles, optional)
    advice = f"name the columns with {column_option(lon='NAME', lat='NAME')}, or x and y for metres"
    table.refuse(abs(degrees[:, 0]) > 360, angles[0], f"is not a longitude; {advice}")
    table.refuse(abs(degrees[:, 1]) > 90, angles[1], f"is not a latitude; {advice}")
    return None, degrees


def _require_finite(table: Table, values: Floats, names: Sequence[str], optional: bool) -> Floats:
    absent = np.isnan(values).all(axis=1, keepdims=True) & optional
    if (usable := (np.abs(values) < _FARTHEST) | absent).all():
        return values
    row, column = np.argwhere(~usable)[0]
    who = f"id {table.text(table.roles['id'])[row].as_py()!r} has " if "id" in table.roles else ""
    raise table.error(
        row, f"{who}no position: {table.quote(row, names[column])} is not a coordinate"
    )


def _doubt_units(table: Table) -> None:
    """Refuse a file whose x and y look like degrees. A frame's are taken at their word."""
    x, y = _names(table, "x", "y")
    if table.from_file and not table.read.coordinates and table.unit(x) not in METRES:
        raise InputError(
            f"{table.name}: columns {x!r} and {y!r} look like degrees, not metres; add "
            f"{option('coordinates', 'degrees', 'metres')} to say which, or "
            f"{column_option(lat=x, lon=y)} if they are latitude and longitude in that order"
        )
