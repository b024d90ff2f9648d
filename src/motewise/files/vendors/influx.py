"""InfluxDB's CSV: Flux's annotated tables, and InfluxQL's rows with their tags in one cell."""

from dataclasses import replace

import pandas as pd

from motewise._runtime.arrays import Bools
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNNAMED

_FLUX_OWN = ("result", "table", "_start", "_stop", "_measurement")
_FLUX_ROLES = {"_time": "time", "_value": "value", "_field": "quantity"}


def plain(table: Table) -> Table:
    """The rows of data, with the tags that tell the series apart as their id."""
    if {"result", "table", "_time"} <= set(table.names):
        return _from_flux(table)
    if table.names[:3] == ["name", "tags", "time"]:
        return _from_influxql(table)
    return table


def _from_flux(table: Table) -> Table:
    table = table.keep(table.rows_like("table", r"\d+") & ~_annotations(table), "they annotate")
    own = [name for name in table.names if name in _FLUX_OWN or name.startswith(UNNAMED)]
    cells = table.cells.drop(columns=own).rename(columns=_FLUX_ROLES)
    if "value" not in cells:
        return replace(table, cells=cells)
    tags = [name for name in cells if name not in _FLUX_ROLES.values()]
    if not tags and "quantity" in cells:
        return replace(table, cells=cells.rename(columns={"quantity": "id"}))
    return _with_id(table, cells.drop(columns=tags), cells[tags])


def _annotations(table: Table) -> Bools:
    return table.rows_like(table.names[0], "#.*")


def _from_influxql(table: Table) -> Table:
    codes, tags = table.labels("tags")
    pairs = (dict(pair.partition("=")[::2] for pair in cell.split(",") if pair) for cell in tags)
    named = pd.DataFrame(pairs).take(codes).set_axis(table.cells.index)
    return _with_id(table, table.cells.drop(columns=["name", "tags"]), named)


def _with_id(table: Table, cells: pd.DataFrame, tags: pd.DataFrame) -> Table:
    """With the tag that names a sensor, if one does, or else those that vary, joined."""
    if tags.columns.empty:
        return replace(table, cells=cells)
    named = replace(table, cells=tags).find(["id"])
    varying = [name for name in tags if tags[name].nunique() > 1]
    first, *others = [*named.values()] or varying or list(tags)
    ids = tags[first].astype(str)
    for name in others:
        ids = ids + "/" + tags[name].astype(str)
    return replace(table, cells=cells.assign(id=ids))
