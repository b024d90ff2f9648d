"""The file of a saved fusion center.

Each quantity is a flat set of named entries, which `format.csv` lists with their meanings. The
names are the format, and never change. The table's other columns say where an entry is held in
today's objects, and where earlier versions had it, so those objects may be rearranged freely.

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
from motewise.readings.error_codes import UNBOUNDED, find_error_codes
from motewise.readings.quantities import UNNAMED, Kind
from motewise.sensing.center.series import Series
from motewise.sensing.fusion.coupling import patch_correlation
from motewise.sensing.fusion.fitting.fit import HORIZON_MARGIN
from motewise.sensing.fusion.ranges import Ranges
from motewise.sensing.quality.stuck import Repeats
from motewise.sensing.series import Group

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
    facts, _ = load_archive(path, _KIND, _VERSION, {1: _from_version_1, 2: _from_version_2})
    try:
        series = {}
        for entries in facts["quantities"]:
            rows = (row for row in _FORMAT if row["version_2"] or row["entry"] in entries)
            one = _built(Series, {row["attribute"]: entries[row["entry"]] for row in rows})
            if not len(one.standing):
                _recall_rounds(one)
            series[one.quantity.name] = one
        time = facts["time"] and pd.Timestamp(facts["time"][0], tz=facts["time"][1])
        sensors, walls = _frame(facts["sensors"]), facts["walls"] and _frame(facts["walls"])
        return sensors, walls, facts["costs"], facts["pollable"], time, series
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is a damaged {_KIND}") from None


def _recall_rounds(series: Series) -> None:
    """Earlier versions kept no standing against the limits, so it is found from their rounds."""
    engine = series.engine
    past = np.vstack([engine.history, *engine.recent, np.append(engine.time or 0, engine.readings)])
    rounds, sensors = np.isfinite(past[:, 1:]).nonzero()
    delays = np.zeros(len(engine.received))
    series.recall(delays, sensors.copy(), past[rounds, 0], past[rounds, sensors + 1])


def _from_version_1(facts: Facts, arrays: Any) -> tuple[Facts, Any]:
    """Straight to today's entries. What it lacked is found from its rounds, or starts afresh."""

    def unpacked(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(unpacked, node))
        if not isinstance(node, dict):
            return node
        if "parts" in node:
            return {name: unpacked(part) for name, part in node["parts"].items()}
        return arrays[node.get("rows", node)["array"]]

    engine, count = unpacked(facts["engine"]), len(facts["ids"])
    old, nobody = _entries(engine, "version_1"), np.zeros(count, bool)
    rounds = np.vstack([engine["history"], *engine["recent"]])[:, 1:]
    rounds[errors := find_error_codes(rounds)] = np.nan
    runs, _ = Repeats.none(count).after(rounds, old["settings.stuck_after"])
    least, ties, moments = Ranges.none(count).after(rounds)
    patches = tuple(Group(**one) for one in engine["patches"])
    zeros = [0 * mean for mean in old["filter.readings_mean"]]
    wild, fits = (
        old["wild.offset"],
        zip(old["model.decay_rates"], old["model.mean_variance"], strict=True),
    )
    new = {
        "quantity.name": UNNAMED, "quantity.unit": "", "quantity.low": -np.inf,
        "quantity.high": np.inf, "rounds.bounds": UNBOUNDED, "rounds.measured": True,
        "limits.sides": np.outer(UNBOUNDED, ~nobody), "layout.rooms": 0 * nobody,
        "alerts.active": nobody, "alerts.calm_rounds": 0 * nobody,
        "polls.sent_code": nobody, "polls.recheck": nobody,
        "stuck.repeats": runs.repeats, "stuck.changes": runs.changes,
        "extremes.values": least, "extremes.ties": ties, "extremes.moments": moments,
        # A model that may have learnt error codes is soon refitted.
        "fit.next_round": engine["rounds" if errors.any() else "next_fit"],
        "patch.correlation": patch_correlation(patches, rounds),
        "model.rooms": [one.astype(int) for one in zeros],
        "model.horizon_factors": [np.array([HORIZON_MARGIN])] * len(zeros),
        # A full fit made the slow layer last for 0.75 of its rounds, and a sketch knew its means.
        "model.fitted_rounds": [round(doubt.any() / (0.75 * rates[0])) for rates, doubt in fits],
        "filter.idle_steps": [0.0] * len(zeros), "filter.slow_mean": zeros,
        "filter.slow_variance": zeros, "noise.residual_runs": zeros, "noise.bias": zeros,
        "wild.age": [None if one is None else 0 * one for one in wild],
        "wild.reading": [None if one is None else np.nan * one for one in wild],
    }  # fmt: skip
    places = zip(("x", "y", "lon", "lat"), arrays["places"].T, strict=False)
    return {
        "sensors": {"id": ["str", facts["ids"]]} | {name: ["float64", c] for name, c in places},
        "walls": None, "costs": engine["costs"], "pollable": engine["pollable"],
        "time": facts["time"] and [facts["time"], facts["zone"]],
        "quantities": [{row["entry"]: None for row in _FORMAT if row["version_2"]} | old | new],
    }, {}  # fmt: skip


def _from_version_2(facts: Facts, arrays: Any) -> tuple[Facts, Any]:
    """What came from version 1 has no "engine", and passes through."""
    flat = [_entries(one, "version_2") if "engine" in one else one for one in facts["quantities"]]
    return facts | {"quantities": flat}, arrays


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
