"""Each sensor's limits, from the sensors table and from a table of zones or ids."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table, with_index
from motewise.files.limits import MAY_BE_LIMIT, UNIT_OF, limit_columns
from motewise.files.options import ReadOptions
from motewise.files.parsing.roles import plain_name
from motewise.files.source import Source
from motewise.readings.fields import without_probe
from motewise.readings.quantities import SUFFIXES, UNNAMED, Quantity, Range, as_range, column_for
from motewise.readings.units import convert, measure_of, symbol_of

Limits = Source | Mapping[str, Range] | Mapping[str, Mapping[str, Range]]
"""A table with `zone` or `id`, `alert_low`, `alert_high` and perhaps `quantity`, `unit` and
`alert_delay`.

Or (low, high) by zone or id, or one such mapping for each quantity.
"""

SIDES = ("alert_low", "alert_high")

DELAY = "alert_delay"

NO_RULES = np.array([[-np.inf], [np.inf], [0.0]])
"""The low limit, high limit and delay of a sensor that is not watched."""

_LIMIT_ROLES = ("id", "zone", "quantity", "unit")
_NOT_UNDERSTOOD = "The column {!r} is unused. If it is a limit, call it alert_low or alert_high."
_AMONG_READINGS = "The column {!r} of the readings is unused. Give limits in a table of their own."


class _Rule(NamedTuple):
    """A number for the sensors whose `key`, which is `zone` or `id`, is `name`.

    The key `column` stands for a column of the limits that was not understood.
    """

    key: str
    name: str
    column: str = ""
    value: float = np.nan
    unit: str = ""


def with_limits(
    sensors: pd.DataFrame,
    limits: Limits | None,
    read: ReadOptions | None = None,
    *,
    strict: bool = True,
    aliases: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """The sensors table with `limits` in its `alert_low` and `alert_high` columns.

    A limit for an id wins over one for its zone. So does one that the table already has. Unless
    `strict`, the limits may name zones and ids that no sensor has. `aliases` gives the id for
    each other name of a sensor, such as its EUI or its former name.
    """
    rows = {key: sensors.groupby(key).indices for key in ("zone", "id") if key in sensors}
    columns: dict[str, Any] = {}
    for key, name, column, value, unit in _rules(sensors, limits, read, aliases or {}):
        if name in rows.get(key, ()):
            if column not in columns:
                columns[column] = column_for(sensors, column, "")
                columns[UNIT_OF + column] = _units(sensors, column)
            chosen = rows[key][name]
            chosen = chosen[np.isnan(columns[column][chosen]) | (key == "id")]
            columns[column][chosen], columns[UNIT_OF + column][chosen] = value, unit
        elif strict and key == "column":
            log.warning(_NOT_UNDERSTOOD.format(name))
        elif strict:
            known = map(str, rows.get(key, rows["id"]))
            close = "".join(f"; did you mean {n!r}?" for n in get_close_matches(name, [*known], 1))
            raise InputError(f"the limits name {name!r}, but no sensor has that id or zone{close}")
    stated = {n: c for n, c in columns.items() if c.dtype != object or any(c) or n in sensors}
    return sensors.assign(**stated) if stated else sensors


def limits_of(sensors: pd.DataFrame, quantity: Quantity) -> tuple[Floats, Floats]:
    """Each sensor's low and high limit in the quantity's unit, infinite where it has none."""
    low, high, _ = laid_over(NO_RULES, sensors, quantity)
    return low, high


def laid_over(rules: Floats, sensors: pd.DataFrame, quantity: Quantity) -> Floats:
    """(3, n): the table's low limits, high limits and delays, and `rules` where it has none."""
    given = np.array([_given(sensors, role, quantity) for role in (*SIDES, DELAY)])
    rules = np.where(np.isnan(given), rules, given)
    if crossed := listed(sensors["id"][rules[0] >= rules[1]]):
        raise InputError(f"alert_low must be below alert_high; see sensor {crossed}")
    return rules


def require_clear_limits(sensors: pd.DataFrame, quantities: Collection[str]) -> None:
    """Refuse limits that do not say which of several quantities they are for; name unused ones."""
    for side in SIDES:
        if len(quantities) > 1 and np.isfinite(column_for(sensors, side, "")).any():
            raise InputError(
                f"{side} does not say which of {listed(quantities)} it is for; "
                f"name it as in {side}_{next(iter(quantities))}, or choose one quantity"
            )
    for sentence in unused_limits(sensors, None, quantities):
        log.warning(sentence)


def unused_limits(
    sensors: pd.DataFrame, limits: Limits | None, quantities: Collection[str],
    read: ReadOptions | None = None, aliases: Mapping[str, str] | None = None,
) -> list[str]:  # fmt: skip
    """A sentence for each limit that nothing is judged by: it fits no sensor, or no quantity."""
    rules = _rules(sensors, limits, read, aliases or {})
    known = {key: {*sensors.get(key, ())} for key in ("zone", "id")}
    sentences = [
        _NOT_UNDERSTOOD.format(name)
        if key == "column"
        else f"The limit for {name!r} is unused, as no sensor has that {key}."
        for key, name, *_ in rules
        if name not in known.get(key, ())
    ]
    names = [*map(str, sensors.dropna(axis="columns", how="all")), *(rule.column for rule in rules)]
    roles = (*SIDES, DELAY)
    used = {c for one in quantities for role in roles for c in _columns(names, role, one)}
    for name in names:
        if name.startswith(roles) and name not in used:
            sentences += [f"The limit {name!r} is unused, as it is not for {listed(quantities)}."]
        elif MAY_BE_LIMIT.search(name) and not name.startswith((*roles, UNIT_OF)):
            has_numbers = sensors[name].astype(str).str.contains(r"\d").any()
            sentences += [_NOT_UNDERSTOOD.format(name)] * bool(has_numbers)
    sentences += [_AMONG_READINGS.format(name) for name in quantities if name.startswith(SIDES)]
    return list(dict.fromkeys(sentences))


def _columns(names: Collection[Any], role: str, quantity: str) -> list[str]:
    """The columns with a role for a quantity, the most particular last.

    A quantity's limit holds for each of its probes. Readings with no name take a limit that has
    one, unless limits name several quantities.
    """

    def key(name: str) -> str:
        return SUFFIXES.get(name.casefold(), plain_name(name))

    named = {n: key(n[len(role) + 1 :]) for n in map(str, names) if n.startswith(f"{role}_")}
    stated = (n.split("_", 2) for n in map(str, names) if n.startswith(SIDES))
    is_only = quantity == UNNAMED and len({key(n[2]) for n in stated if n[2:]}) == 1
    keys = dict.fromkeys([key(without_probe(quantity)), key(quantity)])
    return [role] * (role in names) + [n for k in keys for n in named if is_only or named[n] == k]


def _given(sensors: pd.DataFrame, role: str, quantity: Quantity) -> Floats:
    """A role's numbers in the quantity's unit, or NaN.

    Readings with no unit are taken to be in °C if the limit is a temperature, since a limit in °F
    would never be crossed by them. Any others are taken to be in the limit's unit.
    """
    values = np.full(len(sensors), np.nan)
    for column in _columns(sensors.columns, role, quantity.name):
        given = sensors[column].to_numpy(float, copy=True, na_value=np.nan)
        for unit in {*(units := _units(sensors, column))} - {"", quantity.unit}:
            if not (wanted := quantity.unit):
                wanted = "°C" if measure_of(unit) == "temperature" else unit
                log.warning(f"{quantity.name} has no unit, so {column} takes it to be in {wanted}.")
            if measure_of(unit) != measure_of(wanted):
                raise InputError(f"{column} is in {unit}, but {quantity.name} is in {wanted}")
            # Rounding keeps a reading of exactly 46.4 °F inside a limit of 8 °C.
            given[units == unit] = np.round(convert(given[units == unit], unit, wanted), 9)
        values = np.where(np.isnan(given), values, given)
    return values


def _units(sensors: pd.DataFrame, column: str) -> Any:
    units = sensors.get(UNIT_OF + column, pd.Series("", sensors.index))
    return units.astype(object).fillna("").to_numpy(copy=True)


def _rules(
    sensors: pd.DataFrame, limits: Limits | None, read: ReadOptions | None,
    aliases: Mapping[str, str],
) -> list[_Rule]:  # fmt: skip
    """Those for zones, then those for a sensor's other names or its `device`, then for its id."""
    if limits is None:
        return []
    is_mapping = isinstance(limits, Mapping)
    rules = _from_mapping(limits, sensors, "") if is_mapping else [*_from_table(limits, read)]
    known, stands_for = {*sensors["id"], *sensors.get("zone", ())}, defaultdict(list)
    for name, sensor in [
        *aliases.items(),
        *zip(sensors.get("device", ()), sensors["id"], strict=False),
    ]:
        stands_for[name].append(sensor)
    direct = [rule for rule in rules if rule.name in known or rule.name not in stands_for]
    return [
        *(rule for rule in direct if rule.key != "id"),
        *(rule._replace(key="id", name=one) for rule in rules for one in stands_for[rule.name]),
        *(rule for rule in direct if rule.key == "id"),
    ]


def _from_mapping(limits: Any, sensors: pd.DataFrame, suffix: str) -> list[_Rule]:
    ids, rules = set(sensors["id"]), []
    for name, given in zip(map(str, limits), limits.values(), strict=True):
        if isinstance(given, Mapping):
            rules += _from_mapping(given, sensors, f"_{name}")
            continue
        pair = zip(SIDES, as_range(given, f"the limit of {name!r}"), strict=True)
        key = "id" if name in ids else "zone"
        rules += [_Rule(key, name, side + suffix, limit) for side, limit in pair]
    return rules


def _from_table(source: Any, read: ReadOptions | None) -> Iterator[_Rule]:
    table = with_index(open_table(source, "limits", ("id",), read))
    columns, used = limit_columns(table, table.names)
    roles, seen = table.find(_LIMIT_ROLES, used), dict[Any, _Rule]()
    if not columns or roles.keys().isdisjoint(["id", "zone"]):
        raise InputError(f"{table.name} needs a column zone or id, and alert_low or alert_high")
    others = (name for name in table.names if name not in [*used, *roles.values()])
    yield from (_Rule("column", name) for name in others if MAY_BE_LIMIT.search(name))
    blank = [""] * len(table.cells)
    ids, zones, quantities, units = (
        table.text(roles[role]).to_pylist() if role in roles else blank for role in _LIMIT_ROLES
    )
    for column in (name for name in columns if not name.startswith(UNIT_OF)):
        for row in np.flatnonzero(~np.isnan(columns[column])).tolist():
            if not (ids[row] or zones[row]):
                raise table.error(row, "a limit has no zone and no id")
            key, name = ("id", ids[row]) if ids[row] else ("zone", zones[row])
            suffix = f"_{quantities[row]}" if quantities[row] and column in (*SIDES, DELAY) else ""
            unit = columns.get(UNIT_OF + column, blank)[row] or symbol_of(units[row]) or units[row]
            unit = "" if column.startswith(DELAY) else str(unit)
            rule = _Rule(key, name, column + suffix, columns[column][row], unit)
            if seen.setdefault(rule[:3], rule) != rule:
                raise table.error(row, f"{name!r} has another {rule.column} in an earlier row")
            yield rule
