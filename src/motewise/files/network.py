"""Tables that describe the radio network: gateways, measured links and walls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise._runtime.limits import MAX_DEVICES, require_at_most
from motewise.files.formats.opening import open_table
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.positions import POSITION_ROLES, locate_points, read_lengths
from motewise.files.parsing.table import Table
from motewise.files.sensors import assemble, open_network, read_ids
from motewise.files.source import Source

MAX_GATEWAYS, MAX_WALLS = 1_000, 100_000

_ENDS = ("x1", "y1", "x2", "y2")
_RSSI_DBM, _CHANNELS, _PERCENT = (-150, 30), (0, 26), 100


def read_gateways(
    source: Source, sensors: pd.DataFrame | None = None, read: ReadOptions | None = None
) -> pd.DataFrame:
    """Columns `id`, `x` and `y` in the metres of `sensors`, then any others, such as `floor`.

    Where links are measured, the ids alone will do.

    >>> import motewise, pandas as pd
    >>> motewise.read_gateways(pd.DataFrame({"name": ["hub"], "x": 10, "y": 5}))
        id     x    y
    0  hub  10.0  5.0
    """
    table, found = open_network(source, "gateways", ("id", *POSITION_ROLES), read)
    require_at_most(len(table.cells), MAX_GATEWAYS, f"gateways in {table.name}")
    columns = {"id": read_ids(table, found)}
    if found.keys() - {"id"}:
        columns |= locate_points(table, found, sensors)
    return assemble(table, found, columns, "gateways")


def read_links(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """Columns `source`, `target` and `rssi` in dBm, then any others, such as `channel` and `pdr`.

    A row with no `rssi` is left out, since that pair does not hear each other.

    >>> import motewise, pandas as pd
    >>> motewise.read_links(pd.DataFrame({"from": ["a"], "to": "hub", "RSSI (dBm)": -71}))
      source target  rssi
    0      a    hub -71.0
    """
    table, found = _open(source, "links", ("source", "target", "rssi"), ("channel", "pdr"), read)
    heard = ~np.isnan(read_numbers(table, [found["rssi"]])[:, 0])
    table = table.keep(heard, "they have no rssi")
    columns: dict[str, Any] = {}
    for end in ("source", "target"):
        codes, ids = table.labels(found[end])
        if "" in ids:
            raise table.error(np.argmax(codes == ids.index("")), f"a link has no {end}")
        require_at_most(len(ids), MAX_DEVICES + MAX_GATEWAYS, f"ids in {table.name}")
        columns[end] = pd.array(ids, dtype="str").take(codes)
    columns["rssi"] = _within(table, found["rssi"], *_RSSI_DBM)
    if "channel" in found:
        columns["channel"] = _within(table, found["channel"], *_CHANNELS)
    if "pdr" in found:
        pdr = _within(table, found["pdr"], 0, _PERCENT)
        columns["pdr"] = pdr / _PERCENT if (pdr > 2).any() else np.minimum(pdr, 1)
    return assemble(table, found, columns, "links")


def read_walls(
    source: Source, sensors: pd.DataFrame | None = None, read: ReadOptions | None = None
) -> pd.DataFrame:
    """Columns `x1`, `y1`, `x2` and `y2` in metres, then any others, such as `floor` and `loss_db`.

    >>> import motewise, pandas as pd
    >>> motewise.read_walls(pd.DataFrame({"X1": [0], "Y1": 0, "X2": 0, "Y2": 8}))
        x1   y1   x2   y2
    0  0.0  0.0  0.0  8.0
    """
    table, found = _open(source, "walls", _ENDS, ("loss_db",), read)
    require_at_most(len(table.cells), MAX_WALLS, f"walls in {table.name}")
    names = [found[role] for role in _ENDS]
    ends = read_lengths(table, names)
    if not (finite := np.isfinite(ends)).all():
        row, column = np.argwhere(~finite)[0]
        raise table.error(row, f"{table.quote(row, names[column])} is not a coordinate")
    columns = dict(zip(_ENDS, ends.T, strict=True))
    if "loss_db" in found:
        columns["loss_db"] = _within(table, found["loss_db"], 0, -_RSSI_DBM[0])
    walls = assemble(table, found, columns, "walls")
    if sensors is not None and "floor" in walls and "floor" in sensors:
        _require_floors(table, walls["floor"], sensors["floor"])
    return walls


def _open(
    source: Source,
    what: str,
    needed: Sequence[str],
    optional: Sequence[str],
    read: ReadOptions | None,
) -> tuple[Table, dict[str, str]]:
    table = open_table(source, what, (*needed, *optional), read)
    found = table.find((*needed, *optional))
    if absent := [role for role in needed if role not in found]:
        raise table.lacks(absent[0])
    if not len(table.cells):
        raise InputError(f"{table.name} has no rows")
    return table, found


def _within(table: Table, name: str, low: float, high: float) -> Floats:
    numbers = read_numbers(table, [name])[:, 0]
    if (wrong := (numbers < low) | (numbers > high)).any():
        row = wrong.argmax()
        raise table.error(row, f"{table.quote(row, name)} must be from {low} to {high}")
    return numbers


def _require_floors(table: Table, floors: "pd.Series[Any]", known: "pd.Series[Any]") -> None:
    """Walls on floors that are all spelt unlike the sensors' would silently do nothing."""
    if floors.notna().all() and not floors.isin(known).any():
        raise table.error(0, f"no sensor is on the floor {floors.iloc[0]!r}, or on any other here")
