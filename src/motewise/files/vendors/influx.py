"""InfluxDB's CSV: Flux's annotated tables, and InfluxQL's rows with their tags in one cell."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce

import pandas as pd

from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNTITLED

_FLUX_OWN = ("result", "table", "_start", "_stop")
_FLUX_ROLES = {"_time": "time", "_value": "value", "_field": "quantity", "_measurement": "name"}


def plain(table: Table, known: Collection[str]) -> Table:
    """The rows of data, with the tags that tell the series apart as their id."""
    if {"result", "table", "_time"} <= set(table.names):
        data = table.rows_like("table", r"\d+") & ~table.rows_like(table.names[0], "#.*")
        table = table.keep(data, "they annotate")
        own = [name for name in table.names if name in _FLUX_OWN or name.startswith(UNTITLED)]
        cells = table.cells.drop(columns=own)
        if "_value" not in cells:
            return replace(table, cells=cells.drop(columns="_measurement", errors="ignore"))
        tags = cells.drop(columns=cells.columns.intersection([*_FLUX_ROLES]))
        cells = cells.drop(columns=tags.columns).rename(columns=_FLUX_ROLES)
    elif {"name", "tags", "time"} <= table.plain.keys():
        titles = {table.plain[title]: title for title in ("name", "tags")}
        table = replace(table, cells=table.cells.rename(columns=titles))
        codes, texts = table.labels("tags")
        pairs = (dict(one.partition("=")[::2] for one in text.split(",") if one) for text in texts)
        tags = pd.DataFrame(pairs, range(len(texts))).take(codes).set_axis(table.cells.index)
        cells = table.cells.drop(columns="tags")
    else:
        return table
    if len(tags.columns):
        cells = cells.assign(id=_ids(replace(table, cells=tags), known))
    # `name` is the measurement. It is the quantity beside an id, and otherwise it may be the id.
    if "name" in cells and cells["name"].nunique() == 1:
        del cells["name"]
    elif "name" in cells and "id" in cells:
        name, fields = cells.pop("name"), cells.get("quantity", pd.Series())
        cells["quantity"] = _joined([name, fields] if fields.nunique() > 1 else [name])
    return replace(table, cells=cells)


def _ids(tags: Table, known: Collection[str]) -> "pd.Series[str]":
    """One tag that tells all series apart, if there is one, or else those that vary, joined."""
    cells, series = tags.cells, tags.cells.drop_duplicates()
    ids = tags.find(["id"]).values()
    named = [name for name in ids if series[name].nunique() > 1]
    listed = [name for name in tags.names if series[name].isin(list(known)).all()]
    enough = [name for name in tags.names if series[name].is_unique]
    enough.sort(key=lambda name: (name not in ids, str(series[name].iloc[0]).isdigit()))
    varying = [name for name in tags.names if series[name].nunique() > 1]
    return _joined([cells[name] for name in (listed or named or enough)[:1] or varying])


def _joined(parts: "list[pd.Series[str]]") -> "pd.Series[str]":
    return reduce(lambda left, right: left + "/" + right, (part.astype(str) for part in parts))
