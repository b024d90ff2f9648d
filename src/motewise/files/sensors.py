"""Tables of places: sensors, snapshots and hazard points."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.advice import column_option
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_DEVICES, MAX_GRID_POINTS, require_at_most
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.headless import roles_by_position
from motewise.files.parsing.numbers import other_columns, read_numbers
from motewise.files.parsing.positions import (
    POSITION_ROLES,
    locate_points,
    locate_sensors,
    read_lengths,
)
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNNAMED, as_text, matches
from motewise.files.parsing.traits import read_traits
from motewise.files.parsing.values import holds_numbers, read_values, unit_of, value_column
from motewise.files.source import Source
from motewise.readings.quantities import Bounds, describe
from motewise.readings.rounds import Rounds
from motewise.readings.units import name_and_unit


def read_sensors(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """The column `id` (unique text), `x` and `y` in metres if there are positions, then any others.

    Sensors given in degrees keep their `lon` and `lat`. A sensor with no position has NaN.

    >>> import motewise, pandas as pd
    >>> sheet = pd.DataFrame({"Tag": ["a"], "x (cm)": 150, "y": 2, "heartbeat": "1h"})
    >>> motewise.read_sensors(sheet)
      id    x    y  heartbeat
    0  a  1.5  2.0     3600.0
    """
    table, found = open_network(source, "sensors", ("id", *POSITION_ROLES), read)
    columns = {"id": read_ids(table, found), **locate_sensors(table, found)}
    return assemble(table, found, columns, "sensors")


def require_positions(sensors: pd.DataFrame, purpose: str) -> None:
    """Refuse sensors that lack the positions which `purpose`, such as "a plan", needs."""
    if "x" not in sensors:
        raise InputError(
            f"{purpose} needs the sensors' positions, as x,y in metres or as lon,lat; "
            f"if their columns have other names, add {column_option(x='NAME', y='NAME')}"
        )
    if len(unplaced := sensors["id"][sensors["x"].isna()]):
        raise InputError(f"id {listed(unplaced)} has no position, which {purpose} needs")


def read_snapshot(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """A sensors table with a `value` column, which is NaN where there is no reading.

    >>> import motewise, pandas as pd
    >>> motewise.read_snapshot(pd.DataFrame({"id": ["a"], "x": 0, "y": 5, "zinc": 120}))
      id    x    y  value
    0  a  0.0  5.0  120.0
    """
    table, rounds = read_snapshot_rounds(source, read)
    table.attrs = {
        "quantity": next(iter(rounds)),
        "unit": next(iter(rounds.values())).quantity.unit,
    }
    return table


def read_snapshot_rounds(
    source: Source, read: ReadOptions | None = None, bounds: Bounds | None = None
) -> tuple[pd.DataFrame, dict[str, Rounds]]:
    """A snapshot as `read_rounds` gives a history: its one round is at the start of 1970."""
    table, found = open_network(source, "snapshot", ("id", *POSITION_ROLES, "value"), read)
    columns = {"id": read_ids(table, found), **locate_sensors(table, found)}
    require_positions(pd.DataFrame(columns), f"the snapshot in {table.name}")
    found["value"] = value_column(table, found, found.values())
    values, codes = read_values(table, [found["value"]])
    columns["value"] = (values if codes is None else np.where(codes, np.nan, values))[:, 0]
    snapshot = assemble(table, found, columns, "sensors and their values")
    name, unit = name_and_unit(found["value"])
    quantity = describe(name, unit or unit_of(table, found["value"])).fitting(columns["value"])
    frame = pd.DataFrame([columns["value"]], pd.to_datetime([0]), columns["id"])
    return snapshot, {name: Rounds(frame, quantity.within(bounds))}


def read_points(
    source: Source, sensors: pd.DataFrame, read: ReadOptions | None = None
) -> pd.DataFrame:
    """Columns `x` and `y`, in the metres of `sensors`, then any others. A frame keeps its index.

    >>> import motewise, pandas as pd
    >>> sensors = motewise.built_in_plant().sensors
    >>> motewise.read_points(pd.DataFrame({"x (cm)": [250], "y": [1]}), sensors)
         x    y
    0  2.5  1.0
    """
    table, found = _open_points(source, "points", POSITION_ROLES, read)
    points = assemble(table, found, locate_points(table, found, sensors), "points")
    return points if table.from_file else points.set_axis(table.cells.index)


def read_hazards(
    source: Source, sensors: pd.DataFrame | None, read: ReadOptions | None = None
) -> pd.DataFrame:
    """Columns `x`, `y`, `weight` (default 1) and `radius` (metres, default 0), then any others.

    >>> import motewise, pandas as pd
    >>> motewise.read_hazards(pd.DataFrame({"x": [9], "y": [8]}), None)
         x    y  weight  radius
    0  9.0  8.0     1.0     0.0
    """
    table, found = _open_points(source, "hazards", (*POSITION_ROLES, "weight", "radius"), read)
    places, sizes = locate_points(table, found, sensors), {}
    for role, default, parse in (("weight", 1.0, read_numbers), ("radius", 0.0, read_lengths)):
        sizes[role] = np.full(len(table.cells), default)
        if role in found:
            given = parse(table, [found[role]])[:, 0]
            if (wrong := (given < 0) | np.isinf(given)).any():
                row = wrong.argmax()
                raise table.error(
                    row, f"{table.quote(row, found[role])} must be 0 or more, and finite"
                )
            sizes[role] = np.nan_to_num(given, nan=default)
    if not sizes["weight"].any():
        raise InputError(f"{table.name} needs a hazard whose weight is above 0")
    return assemble(
        table, found, {"x": places["x"], "y": places["y"], **sizes, **places}, "hazards"
    )


def open_network(
    source: Source, what: str, roles: Sequence[str], read: ReadOptions | None
) -> tuple[Table, dict[str, str]]:
    """A table of named places, and its columns by role."""
    table = open_table(source, what, (*roles, "floor", "zone"), read)
    require_at_most(len(table.cells), MAX_DEVICES, f"sensors in {table.name}")
    if not len(table.cells):
        raise InputError(f"{table.name} has no rows")
    if "id" not in table.names:
        table = with_index(table)
    found = table.find(roles)
    if not table.headed:
        return table, roles_by_position(
            table, found, ["x", "y", "value" if "value" in roles else "z"]
        )
    return table, found


def _open_points(
    source: Source, what: str, roles: Sequence[str], read: ReadOptions | None
) -> tuple[Table, dict[str, str]]:
    table = open_table(source, what, roles, read)
    require_at_most(len(table.cells), MAX_GRID_POINTS, f"{what} in {table.name}")
    found = table.find(roles)
    if not table.headed and not found:
        if len(table.names) != 2:
            raise InputError(
                f"{table.name} has no header; add one, or number the columns, "
                f"as in {column_option(x='1', y='2')}"
            )
        found = dict(zip("xy", table.names, strict=True))
    return table, found


def read_ids(table: Table, found: dict[str, str]) -> Any:
    """The ids. If no name says which column holds them, `found` gains the first."""
    spare = [name for name in table.names if name not in found.values()]
    if "id" not in found and table.headed and spare:
        first = table.names[0]
        unclear = (
            first not in spare or not table.cells[first].is_unique or "id" in table.read.columns
        )
        if unclear and not all(holds_numbers(table, name) for name in spare):
            raise table.lacks("id")
        if not unclear and not matches(table.text(first), r"^-?\d*[.,]\d+$").any():
            found["id"] = first
            if not first.startswith(UNNAMED):
                log.info(f"{table.name}: the ids are in column {first!r}.")
    if "id" in found:
        cells = table.text(found["id"])
    elif table.from_file:
        log.warning(f"{table.name} has no id column, so its rows are numbered from 1.")
        cells = as_text(pd.RangeIndex(1, len(table.cells) + 1))
    else:
        cells = as_text(table.cells.index)
    ids = cells.to_pylist()
    if "" in ids:
        raise table.error(ids.index(""), "a sensor has no id")
    if len(set(ids)) < len(ids):
        again = pd.Index(ids).duplicated()
        twice = listed(dict.fromkeys(np.array(ids, object)[again]))
        raise table.error(again.argmax(), f"duplicate id {twice}; give each sensor one row")
    return pd.array(cells, dtype="str")


def assemble(
    table: Table, found: Mapping[str, str], columns: Mapping[str, Any], what: str
) -> pd.DataFrame:
    """A frame of `columns`, followed by those of the table that have no role in `found`."""
    flat = ("x", "y", "lon", "lat") if "x" in columns else ()
    lone = {found[role] for role in flat if role in found and role not in columns}
    used = set(found.values()) - lone
    traits = read_traits(table, used)
    columns = {**columns, **{clean: values for clean, (_, values) in traits.items()}}
    others = other_columns(table, used | {name for name, _ in traits.values()}, columns)
    if table.from_file:
        log.info(f"Read {len(table.cells):,} {what} from {table.name}.")
    return pd.DataFrame({**columns, **others}, copy=False)
