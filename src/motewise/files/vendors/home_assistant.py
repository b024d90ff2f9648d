"""Home Assistant's history: a row each time that an entity's state changes."""

from dataclasses import replace

import numpy as np

from motewise.files.parsing.table import Table
from motewise.files.parsing.text import matches

_NUMBER = r"^-?\d+([.,]\d+)?$"


def plain(table: Table) -> Table:
    """The entities whose states are numbers, marked as logged on change."""
    names = table.plain
    time = names.get("lastchanged") or names.get("lastupdated")
    if not (time and {"entityid", "state"} <= names.keys()):
        return table
    entity, entities = table.labels(names["entityid"])
    numeric = np.bincount(entity, matches(table.text(names["state"]), _NUMBER), len(entities)) > 0
    table = table.keep(numeric[entity], "their entities' states are not numbers")
    cells = table.cells.rename(columns={names["state"]: "value", time: "time"})
    return replace(table, cells=cells, on_change=True)
