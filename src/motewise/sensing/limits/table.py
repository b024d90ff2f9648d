"""Each sensor's limits, from the sensors table and from a table of zones or ids."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import read_numbers
from motewise.files.source import Source
from motewise.readings.quantities import UNNAMED, Range, as_range, column_for

Limits = Source | Mapping[str, Range] | Mapping[str, Mapping[str, Range]]
"""A table with `zone` or `id`, `alert_low`, `alert_high` and perhaps `quantity`.

Or (low, high) by zone or id, or one such mapping for each quantity.
"""

SIDES = ("alert_low", "alert_high")

_Rule = tuple[str, str, str, float]
"""`zone` or `id`, its name, a column of the sensors table, and the limit to put there."""


def with_limits(
    sensors: pd.DataFrame,
    limits: Limits | None,
    read: ReadOptions | None = None,
    *,
    strict: bool = True,
) -> pd.DataFrame:
    """The sensors table with `limits` in its `alert_low` and `alert_high` columns.

    A limit for an id wins over one for its zone. So does one that the table already has. Unless
    `strict`, the limits may name zones and ids that no sensor has.
    """
    if limits is None:
        return sensors
    is_mapping = isinstance(limits, Mapping)
    rules = _from_mapping(limits, sensors, "") if is_mapping else _from_table(limits, read)
    rows = {key: sensors.groupby(key).indices for key in ("zone", "id") if key in sensors}
    columns: dict[str, Floats] = {}
    for key, name, column, limit in sorted(rules, key=lambda rule: rule[0] == "id"):
        if name in rows.get(key, ()):
            if column not in columns:
                columns[column] = column_for(sensors, column, "")
            own = columns[column][chosen := rows[key][name]]
            columns[column][chosen] = np.where(np.isnan(own) | (key == "id"), limit, own)
        elif strict:
            known = map(str, rows.get(key, rows["id"]))
            close = "".join(f"; did you mean {n!r}?" for n in get_close_matches(name, [*known], 1))
            raise InputError(f"the limits name {name!r}, but no sensor has that id or zone{close}")
    return sensors.assign(**columns)


def limits_of(sensors: pd.DataFrame, quantity: str) -> tuple[Floats, Floats]:
    """Each sensor's low and high limit for a quantity, infinite where it has none."""
    low, high = _laid_over(np.array([[-np.inf], [np.inf]]), sensors, quantity)
    return low, high


def changed_limits(
    sensors: pd.DataFrame, before: Mapping[str, Floats], limits: Limits
) -> dict[str, Floats]:
    """Each quantity's limits, with those that `limits` gives in place of the earlier ones."""
    changes = with_limits(sensors.filter(["id", "zone"]), limits)
    require_clear_limits(changes, before)
    return {name: _laid_over(sides, changes, name) for name, sides in before.items()}


def require_clear_limits(sensors: pd.DataFrame, quantities: Collection[str]) -> None:
    """Refuse limits that do not say which of several quantities they are for."""
    for side in SIDES:
        if len(quantities) > 1 and np.isfinite(column_for(sensors, side, "")).any():
            raise InputError(
                f"{side} does not say which of {listed(quantities)} it is for; "
                f"name it as in {side}_{next(iter(quantities))}, or choose one quantity"
            )
    known = {f"{side}_{name}".casefold() for side in SIDES for name in quantities} | {*SIDES}
    given = [name for name in map(str, sensors) if name.casefold().startswith(SIDES)]
    # Limits for other quantities are in order, so long as one that is in use has some.
    if given and known.isdisjoint(map(str.casefold, given)) and list(quantities) != [UNNAMED]:
        log.warning(f"The limits {listed(given)} are not for {listed(quantities)}, so are unused.")


def _laid_over(sides: Floats, sensors: pd.DataFrame, quantity: str) -> Floats:
    given = np.array([column_for(sensors, side, quantity) for side in SIDES])
    sides = np.where(np.isnan(given), sides, given)
    if crossed := listed(sensors["id"][sides[0] >= sides[1]]):
        raise InputError(f"alert_low must be below alert_high; see sensor {crossed}")
    return sides


def _from_mapping(limits: Any, sensors: pd.DataFrame, suffix: str) -> list[_Rule]:
    ids, rules = set(sensors["id"]), []
    for name, given in zip(map(str, limits), limits.values(), strict=True):
        if isinstance(given, Mapping):
            rules += _from_mapping(given, sensors, f"_{name}")
            continue
        pair = zip(SIDES, as_range(given, f"the limit of {name!r}"), strict=True)
        key = "id" if name in ids else "zone"
        rules += [(key, name, side + suffix, limit) for side, limit in pair]
    return rules


def _from_table(source: Any, read: ReadOptions | None) -> list[_Rule]:
    table = with_index(open_table(source, "limits", ("id",), read))
    names = {name.strip().casefold(): name for name in table.names}
    sides = [name for name in names if name.startswith(SIDES)]
    if not sides or not {"id", "zone"} & set(names):
        raise InputError(f"{table.name} needs a column zone or id, and alert_low or alert_high")
    ids, zones, quantities = (
        table.text(names[name]).to_pylist() if name in names else [""] * len(table.cells)
        for name in ("id", "zone", "quantity")
    )
    values, rules = read_numbers(table, [names[side] for side in sides]), []
    for row, column in np.argwhere(~np.isnan(values)):
        if not (ids[row] or zones[row]):
            raise table.error(row, "a limit has no zone and no id")
        key, name = ("id", ids[row]) if ids[row] else ("zone", zones[row])
        suffix = f"_{quantities[row]}" if quantities[row] and sides[column] in SIDES else ""
        rules.append((key, name, sides[column] + suffix, float(values[row, column])))
    return rules
