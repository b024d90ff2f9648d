"""Tables that describe the radio network: gateways, measured links and walls."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import MAX_DEVICES
from motewise.files.formats.opening import open_table
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import read_column
from motewise.files.parsing.positions import POSITION_ROLES, locate_points, read_lengths
from motewise.files.parsing.table import Table
from motewise.files.sensors import assemble, open_network, read_ids
from motewise.files.source import Source

MAX_GATEWAYS, MAX_WALLS = 1_000, 100_000

_LINK, _ENDS = ("source", "target", "rssi"), ("x1", "y1", "x2", "y2")
_PERCENT = 100
RSSI_DBM = -150, 30
_RANGES = {"rssi": RSSI_DBM, "channel": (0, 26), "pdr": (0, _PERCENT), "loss_db": (0, 150)}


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
    table = open_network(source, "gateways", ("id", *POSITION_ROLES), read, MAX_GATEWAYS)
    columns = {"id": read_ids(table)}
    if table.roles.keys() - {"id"}:
        columns |= locate_points(table, sensors)
    return assemble(table, columns, "gateways")


def read_links(source: Source, read: ReadOptions | None = None) -> pd.DataFrame:
    """Columns `source`, `target` and `rssi` in dBm, then any others, such as `channel` and `pdr`.

    A row with no `rssi` is left out, since that pair does not hear each other.

    >>> import motewise, pandas as pd
    >>> motewise.read_links(pd.DataFrame({"from": ["a"], "to": "hub", "RSSI (dBm)": -71}))
      source target  rssi
    0      a    hub -71.0
    """
    roles = (*_LINK, "channel", "pdr")
    table = open_table(source, "links", roles, read).with_roles(roles, _LINK)
    table = table.keep(~np.isnan(read_column(table, table.roles["rssi"])), "they have no rssi")
    most = MAX_DEVICES + MAX_GATEWAYS
    columns = {end: table.ids(table.roles[end], most).astype("str") for end in _LINK[:2]}
    columns |= _measures(table)
    if (pdr := columns.get("pdr")) is not None:
        columns["pdr"] = pdr / _PERCENT if (pdr > 2).any() else np.minimum(pdr, 1)
    return assemble(table, columns, "links")


def read_walls(
    source: Source, sensors: pd.DataFrame | None = None, read: ReadOptions | None = None
) -> pd.DataFrame:
    """Columns `x1`, `y1`, `x2` and `y2` in metres, then any others, such as `floor` and `loss_db`.

    >>> import motewise, pandas as pd
    >>> motewise.read_walls(pd.DataFrame({"X1": [0], "Y1": 0, "X2": 0, "Y2": 8}))
        x1   y1   x2   y2
    0  0.0  0.0  0.0  8.0
    """
    roles = (*_ENDS, "loss_db")
    table = open_table(source, "walls", roles, read).with_roles(roles, _ENDS, MAX_WALLS)
    names = [table.roles[role] for role in _ENDS]
    ends = read_lengths(table, names)
    table.refuse(~np.isfinite(ends), names, "is not a coordinate")
    walls = assemble(table, dict(zip(_ENDS, ends.T, strict=True)) | _measures(table), "walls")
    # Walls on floors that are all spelt unlike the sensors' would silently do nothing.
    if sensors is not None and "floor" in walls and "floor" in sensors:
        floors = walls["floor"]
        if floors.notna().all() and not floors.isin(sensors["floor"]).any():
            raise table.error(0, f"no sensor is on the floor {floors[0]!r}, or on any other here")
    return walls


def _measures(table: Table) -> dict[str, Floats]:
    """The table's columns of numbers that must lie in a known range."""
    return {
        role: read_column(table, table.roles[role], *ends)
        for role, ends in _RANGES.items()
        if role in table.roles
    }
