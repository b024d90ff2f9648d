"""The file of a saved fusion center.

Each quantity is a flat set of named entries, which `format.csv` lists with their meanings. The
names are the format, and never change. The table's other columns say where an entry is held in
today's objects, and where version 2 had it, so those objects may be rearranged freely.

A new entry needs no new version. Give its field a default and leave its `version_2` empty: a file
without the entry then opens with that default, and an entry that is not listed is ignored.
"""

import csv
from collections import defaultdict
from importlib.resources import files
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats
from motewise._runtime.errors import InputError
from motewise.files.archive import Facts, load_archive, save_archive
from motewise.files.writing import PathLike
from motewise.readings.quantities import Kind
from motewise.sensing.center.series import Series
from motewise.sensing.center.version_1 import upgrade

_KIND, _VERSION = "fusion center", 3
_WALLS = ("x1", "y1", "x2", "y2", "floor")
_FORMAT = list(
    csv.DictReader(files(__package__).joinpath("format.csv").read_text("utf-8").splitlines())
)


def save_center(
    path: PathLike, sensors: pd.DataFrame, walls: pd.DataFrame | None, costs: Floats,
    pollable: Bools, time: pd.Timestamp | None, series: dict[str, Series],
) -> None:  # fmt: skip
    quantities = [_entries(one, "attribute") for one in series.values()]
    for entries in quantities:  # one array, where each round would be a member of its own
        entries["rounds.recent"] = np.array(entries["rounds.recent"])
    facts = {
        "sensors": _columns(sensors),
        "walls": None if walls is None else _columns(walls.filter(_WALLS)),
        "costs": costs,
        "pollable": pollable,
        "time": time and [time.isoformat(), getattr(time.tz, "key", None)],
        "quantities": quantities,
    }
    save_archive(path, _KIND, _VERSION, facts, {})


def load_center(path: PathLike) -> tuple[Any, ...]:
    """The arguments of `save_center` after the path, from this version or an earlier one."""
    facts, _ = load_archive(path, _KIND, _VERSION, {1: upgrade, 2: _from_version_2})
    try:
        series = {}
        for entries in facts["quantities"]:
            rows = (row for row in _FORMAT if row["version_2"] or row["entry"] in entries)
            one = _built(Series, {row["attribute"]: entries[row["entry"]] for row in rows})
            series[one.quantity.name] = one
        time = facts["time"] and pd.Timestamp(facts["time"][0], tz=facts["time"][1])
        sensors, walls = _frame(facts["sensors"]), facts["walls"] and _frame(facts["walls"])
        return sensors, walls, facts["costs"], facts["pollable"], time, series
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is a damaged {_KIND}") from None


def _from_version_2(facts: Facts, arrays: Any) -> tuple[Facts, Any]:
    return facts | {
        "quantities": [_entries(one, "version_2") for one in facts["quantities"]]
    }, arrays


def _columns(table: pd.DataFrame) -> dict[Any, Any]:
    cells = table.astype(object).where(table.notna(), None)
    return {name: [str(table[name].dtype), cells[name].tolist()] for name in table}


def _frame(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(c, dtype=kind) for name, (kind, c) in columns.items()})


def _entries(quantity: Any, column: str) -> Facts:
    """One quantity's entries, from the dotted paths in a column of the format."""
    return {row["entry"]: _found(quantity, row[column]) for row in _FORMAT if row[column]}


def _found(node: Any, path: str) -> Any:
    """What lies at a dotted `path`. A star stands for each patch, and gives a list."""
    if node is None or not path:
        return node
    step, _, rest = path.partition(".")
    if step == "*":
        return [_found(item, rest) for item in node]
    return _found(node[step] if isinstance(node, dict) else getattr(node, step), rest)


def _built(kind: Any, values: Facts) -> Any:
    """The object of type `kind` that holds these values by their paths; None if all are None."""
    if "" in values:
        return kind(values[""]) if kind is Kind or get_origin(kind) is tuple else values[""]
    if all(value is None for value in values.values()):
        return None
    # The type of an optional part, or of a tuple's items, is its first argument.
    kind, parts = (*get_args(kind), kind)[0], defaultdict[str, Facts](dict)
    for path, value in values.items():
        step, _, rest = path.partition(".")
        parts[step][rest] = value
    if each := parts.get("*"):
        patches = zip(*each.values(), strict=True)
        return tuple(_built(kind, dict(zip(each, one, strict=True))) for one in patches)
    hints = get_type_hints(kind)
    return kind(**{name: _built(hints[name], part) for name, part in parts.items()})
