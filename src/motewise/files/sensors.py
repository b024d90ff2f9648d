"""Tables of places (sensors, snapshots and hazard points), and what they say of each."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import (
    MAX_DEVICES,
    MAX_GRID_POINTS,
    InputError,
    column_option,
    listed,
    require_at_most,
)
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table, with_index
from motewise.files.limits import limit_columns, read_durations
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import (
    holds_numbers,
    other_columns,
    read_column,
    read_numbers,
    read_values,
    unit_of,
)
from motewise.files.parsing.positions import (
    FLAT_ROLES,
    POSITION_ROLES,
    locate_points,
    locate_sensors,
    read_lengths,
)
from motewise.files.parsing.roles import plain_name, split_unit
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNTITLED, as_text, matches
from motewise.files.source import Source
from motewise.readings.quantities import describe
from motewise.readings.rounds import Rounds
from motewise.readings.units import name_and_unit

_COORDINATE = r"^[+\-]?[\d.,]*(e[+\-]\d+)?$"

_YES, _NO = r"true|yes|y|x|1|1\.0|ja|wahr|oui", r"false|no|n|0|0\.0|nein|falsch|non"
_FLAG_DEFAULTS = {"pollable": True, "keep": False, "mains": False}
_PLAIN_TRAITS = {
    plain_name(name): name for name in (*_FLAG_DEFAULTS, "cost", "battery_mah", "sensor_microamps")
}
_LABELS = ("floor", "zone")
_MODEL = ("model", "devicemodel")
_FOR_QUANTITY = re.compile(r"(deadband|heartbeat)(?:[ _]+(.+))?", re.IGNORECASE)


def read_sensors(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """The column `id` (unique text), `x` and `y` in metres if there are positions, then any others.

    Sensors given in degrees keep their `lon` and `lat`. A sensor with no position has NaN.

    >>> import motewise, pandas as pd
    >>> sheet = pd.DataFrame({"Tag": ["a"], "x (cm)": 150, "y": 2, "heartbeat": "1h"})
    >>> motewise.read_sensors(sheet)
      id    x    y  heartbeat
    0  a  1.5  2.0     3600.0
    """
    table = open_network(source, "sensors", ("id", *POSITION_ROLES), read)
    return assemble(table, {"id": read_ids(table), **locate_sensors(table)}, "sensors")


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
    return read_snapshot_rounds(source, read)[0]


def read_snapshot_rounds(
    source: Source, read: ReadOptions | None = None
) -> tuple[pd.DataFrame, dict[str, Rounds]]:
    """A snapshot as `read_rounds` gives a history: its one round is at the start of 1970."""
    table = open_network(source, "snapshot", ("id", *POSITION_ROLES, "value"), read)
    columns = {"id": read_ids(table), **locate_sensors(table)}
    require_positions(pd.DataFrame(columns), f"the snapshot in {table.name}")
    title = table.roles["value"] = table.roles.get("value") or _value_column(table)
    values, codes = read_values(table, [title])
    values[codes] = np.nan
    name, unit = name_and_unit(title)
    quantity = describe(name, unit or unit_of(table, title)).fitting(values)
    rounds = Rounds(pd.DataFrame(values.T, pd.to_datetime([0]), columns["id"]), quantity)
    columns["value"] = values[:, 0]
    return assemble(table, columns, "sensors and their values"), {name: rounds}


def _value_column(table: Table) -> str:
    """The only column of numbers that has no role."""
    left = [name for name in table.spare if not name.startswith(UNTITLED)]
    numeric = [name for name in left if holds_numbers(table, name)]
    if not numeric or "value" in table.read.columns:
        raise table.lacks("value")
    if len(numeric) > 1:
        raise InputError(
            f"{table.name} has numbers in {listed(numeric, 8)}; "
            f"choose with {column_option(value='NAME')}"
        )
    log.info(f"{table.name}: the values are in column {numeric[0]!r}.")
    return numeric[0]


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
    table = _open_points(source, "points", POSITION_ROLES, read)
    points = assemble(table, locate_points(table, sensors), "points")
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
    table = _open_points(source, "hazards", (*POSITION_ROLES, "weight", "radius"), read)
    places, sizes = locate_points(table, sensors), {}
    for role, default, parse in (("weight", 1.0, read_numbers), ("radius", 0.0, read_lengths)):
        sizes[role] = np.full(len(table.cells), default)
        if name := table.roles.get(role):
            sizes[role] = np.nan_to_num(_sizes(table, name, parse), nan=default)
    if not sizes["weight"].any():
        raise InputError(f"{table.name} needs a hazard whose weight is above 0")
    return assemble(table, {"x": places["x"], "y": places["y"], **sizes, **places}, "hazards")


def open_network(
    source: Source,
    what: str,
    roles: Sequence[str],
    read: ReadOptions | None,
    most: int = MAX_DEVICES,
) -> Table:
    """A table of named places, with its roles."""
    table = open_table(source, what, (*roles, "floor", "zone"), read)
    table = (table if "id" in table.names else with_index(table)).with_roles(roles, most=most)
    if not table.headed:
        _find_by_position(table, ["x", "y", "value" if "value" in roles else "z"])
    return table


def _open_points(
    source: Source, what: str, roles: Sequence[str], read: ReadOptions | None
) -> Table:
    table = open_table(source, what, roles, read)
    require_at_most(len(table.cells), MAX_GRID_POINTS, f"{what} in {table.name}")
    found = table.find(roles)
    if not (table.headed or found):
        if len(table.names) != 2:
            raise InputError(
                f"{table.name} has no header; add one, or number the columns, "
                f"as in {column_option(x='1', y='2')}"
            )
        found = {"x": "1", "y": "2"}
    return replace(table, roles=found)


def read_ids(table: Table) -> Any:
    """The ids. If no name says which column holds them, the first takes that role."""
    found, spare = table.roles, table.spare
    if "id" not in found and table.headed and spare:
        first = table.names[0]
        if first not in spare or not table.cells[first].is_unique or "id" in table.read.columns:
            if not all(holds_numbers(table, name) for name in spare):
                raise table.lacks("id")
        elif not matches(table.text(first), r"^-?\d*[.,]\d+$").any():
            found["id"] = first
            if not first.startswith(UNTITLED):
                log.info(f"{table.name}: the ids are in column {first!r}.")
    if "id" in found:
        cells = table.text(found["id"])
    elif table.from_file:
        log.warning(f"{table.name} has no id column, so its rows are numbered from 1.")
        cells = as_text(pd.RangeIndex(1, len(table.cells) + 1))
    else:
        cells = as_text(table.cells.index)
    ids = pd.Index(cells, dtype="str")
    if "" in ids:
        raise table.error(np.argmax(ids == ""), "a sensor has no id")
    if (again := ids.duplicated()).any():
        twice = listed(ids[again].unique())
        raise table.error(again.argmax(), f"duplicate id {twice}; give each sensor one row")
    return ids.array


def assemble(table: Table, columns: dict[str, Any], what: str) -> pd.DataFrame:
    """A frame of `columns`, followed by the table's traits and its columns with no role."""
    # Beside a whole pair of coordinates, half of another is just a column.
    lone = {*FLAT_ROLES} - columns.keys() if "x" in columns else ()
    used = {name for role, name in table.roles.items() if role not in lone}
    traits = _find_traits(table, used)
    columns = columns | {clean: _read_trait(table, clean, name) for clean, name in traits.items()}
    used |= {*traits.values()}
    limits, named = limit_columns(
        table, [n for n in table.names if n not in used and "id" in columns]
    )
    columns |= limits
    columns |= other_columns(table, used.union(named), columns)
    if table.from_file:
        log.info(f"Read {len(table.cells):,} {what} from {table.name}.")
    return pd.DataFrame(columns, copy=False)


def _find_by_position(table: Table, numeric: list[str]) -> None:
    """Give roles to columns with no header: an id, then the `numeric` roles in order."""
    found, free = table.roles, table.spare
    if "id" not in found and len(table.names) > 2 and free:
        words = {name: ~matches(table.text(name), _COORDINATE) for name in free}
        wordy = [name for name in free if words[name].mean() > 0.5]
        if words[free[0]].any() or _numbers_sensors(table, free[0]):
            found["id"] = free[0]
        elif wordy:
            found["id"] = wordy[0]
        elif not found:
            raise InputError(
                f"{table.name} has no header, and its first column may be ids or coordinates; "
                f"add a header, or number the columns, as in {column_option(x='1', y='2')}"
            )
    if not found.keys() & {"x", "lon"}:
        free = [name for name in table.spare if holds_numbers(table, name)]
        found |= dict(zip(numeric, free, strict=False)) | found
    order = ", ".join(sorted(found, key=lambda role: int(found[role])))
    log.info(f"{table.name} has no header, so its columns are read as {order}.")


def _numbers_sensors(table: Table, name: str) -> bool:
    """Whether a column's whole numbers count sensors, and do not place them."""
    cells = table.text(name)
    if not matches(cells, r"^\d+$").all():
        return False
    numbers = np.asarray(cells.cast("float64"))
    dense = np.ptp(numbers) < 2 * len(numbers) and len(np.unique(numbers)) > 0.8 * len(numbers)
    unlike_others = len(np.unique(numbers)) == len(numbers) > 3 and all(
        matches(table.text(other), "[.,]").any() for other in table.names[1:3]
    )
    return bool(
        dense
        or unlike_others
        or (np.diff(numbers) > 0).all()
        or matches(cells, r"^0\d|\d{8}").any()
    )


def _find_traits(table: Table, used: Collection[str]) -> dict[str, str]:
    """The columns that say something known of each sensor besides its place, by clean name."""
    traits = table.find(_LABELS, besides=used)
    for name in (name for name in table.names if name not in used):
        if clean := _PLAIN_TRAITS.get(plain_name(name)):
            traits[clean] = name
        elif plain_name(name) in _MODEL:
            traits["model"] = name
        elif found := _FOR_QUANTITY.fullmatch(split_unit(name)[0].strip()):
            role = found[1].lower()
            traits[f"{role}_{found[2]}" if found[2] else role] = name
    return traits


def _read_trait(table: Table, clean: str, name: str) -> Any:
    if clean in _LABELS:
        # `1.0` is floor 1, and `Hall` is the `hall` of an earlier row.
        codes, labels = table.labels(name)
        first: dict[str, str] = {}
        whole = (re.sub(r"^(-?\d+)[.,]0+$", r"\1", label) for label in labels)
        alike = [first.setdefault(label.casefold(), label) or None for label in whole]
        return pd.array(alike, dtype="str").take(codes)
    if clean in _FLAG_DEFAULTS:
        yes, no, empty = (table.rows_like(name, words) for words in (_YES, _NO, ""))
        table.refuse(~(yes | no | empty), name, "must be true or false")
        return yes | (empty & _FLAG_DEFAULTS[clean])
    if clean == "model":
        return pd.Series(table.text(name), dtype=str).replace("", np.nan).array
    if clean.startswith("heartbeat"):
        table.refuse((seconds := read_durations(table, name)) <= 0, name, "must be above 0")
        return seconds
    return _sizes(table, name) if clean.startswith("deadband") else read_column(table, name)


def _sizes(table: Table, name: str, parse: Callable[..., Floats] = read_numbers) -> Floats:
    sizes = parse(table, [name])[:, 0]
    table.refuse((sizes < 0) | np.isinf(sizes), name, "must be 0 or more, and finite")
    return sizes
