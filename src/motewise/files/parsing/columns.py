"""Which columns of a table of readings hold the ids and the values, and which hold neither."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.errors import (
    MAX_DEVICES,
    MAX_READING_CELLS,
    InputError,
    column_option,
    listed,
    require_at_most,
)
from motewise._runtime.progress import log
from motewise.files.parsing.numbers import holds_numbers, is_no_value
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.series import matching
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import INDEX, NUMBER, UNTITLED, cell_text, filled
from motewise.files.parsing.times import TIME_ROLES
from motewise.readings.fields import KNOWN_FIELDS, read_field

READING_ROLES = (*TIME_ROLES, "id", "value", "quality", "quantity", "unit")

_ABOUT_THE_SENSOR = {
    name for role in ("x", "y", "z", "lon", "lat", "floor", "zone", "id") for name in ROLES[role]
}
_DISTINCT_TIMES_IF_WIDE = 0.7
_MOST_LABELS, _FIRST_ROWS, _LEAST_COUNTED = 20, 200, 4
_BATTERY = re.compile("v?bat", re.IGNORECASE)
_COUNTER = re.compile(r"#|\b(no|nr|num|count|sample|scan|sweep|seq|line|record)", re.IGNORECASE)


class Logger(NamedTuple):
    """The one sensor whose file has no ids, and how many quantities must show that it is one."""

    id: str | list[str]
    """Or each row's, where the rows come from several files."""
    least_quantities: int = 2

    def wrote(self, table: Table, found: Mapping[str, str], known: Collection[str]) -> bool:
        """Whether a table's columns are named after quantities, and not after sensors."""
        # `temp_1` and `hum_1` are more likely those of the sensor 1.
        named = map(read_field, table.names[:_MOST_LABELS])
        fields = {one.quantity for one in named if not one.probe.isdigit()}
        shown = len(fields & KNOWN_FIELDS.keys()) + ("value" in found)
        return shown >= self.least_quantities and not matching(table.names, known)


def find_columns(table: Table, known: Collection[str]) -> dict[str, str]:
    """The columns by role. Only a long table has an `id`."""
    # A sensor may be called "time" only where the times are a frame's index.
    placed = set(known) - (set() if INDEX in table.names else {"time"})
    found = table.find(READING_ROLES, besides=placed)
    if not table.headed and not {"id", "value"} <= found.keys():
        raise InputError(
            f"{table.name} has no header; add one with the time and the sensors' ids, or number "
            f"the columns of a long table, as in {column_option(id='2', value='3')}"
        )
    if "id" in table.read.columns:
        return found
    if "id" in found and _is_no_id(table, found["id"], known):
        others = table.find(READING_ROLES, besides={found["id"], *placed})
        found = others if "id" in others or "value" not in found else found
    if "value" in found and (better := _better_id(table, found, known)):
        found = {role: name for role, name in found.items() if name != better} | {"id": better}
    return found


def _is_no_id(table: Table, name: str, known: Collection[str]) -> bool:
    """Whether a column that is named like ids counts rows, or names the site of a wide table."""
    ids, wide = table.cells[name].iloc[: MAX_DEVICES + 1], not set(known).isdisjoint(table.names)
    unplaced = cell_text(ids.iloc[0]) not in known
    if wide and unplaced:
        return True
    beside_sensors = (wide or len(table.names) > 3) and (unplaced or len(ids) > len(known))
    return bool(beside_sensors and ids.is_unique and holds_numbers(table, name))


def _better_id(table: Table, found: Mapping[str, str], known: Collection[str]) -> str | None:
    """The column that tells the sensors apart, if the one that is named like ids does not."""
    if "id" in found and _lists(table, found["id"], known, any):
        return None
    taken = {name for role, name in found.items() if role != "quantity"}
    free = [name for name in table.names[:_MOST_LABELS] if name not in taken]
    if better := next((name for name in free if _lists(table, name, known, all)), None):
        return better
    if "id" not in found:
        return found.get("quantity")
    words = [name for name in free if name not in found.values()]
    if not words or "time" not in found or "quantity" in found:
        return None
    if len(table.labels(found["id"])[1]) > 1 or table.cells[found["time"]].is_unique:
        return None
    parts = (name for name in words if not table.cells.duplicated([found["time"], name]).any())
    return next((name for name in parts if holds_numbers(table, name) is False), None)


def _lists(table: Table, name: str, known: Collection[str], some: Callable[..., bool]) -> bool:
    """Whether `any` or `all` of the first cells of a column are known ids."""
    if not known:
        return False
    cells = {cell_text(cell).strip() for cell in table.cells[name].iloc[:_FIRST_ROWS]}
    return some(map(matching(cells, known).__contains__, cells))


def value_columns(table: Table, found: Mapping[str, str], used: Collection[str]) -> list[str]:
    """A long table's column of values, or a column for each of its quantities."""
    if "value" in found:
        return [found["value"]]
    names = [
        name
        for name in table.names
        if name not in used
        and not name.startswith(UNTITLED)
        and plain_name(name) not in _ABOUT_THE_SENSOR
        and holds_numbers(table, name)
        and (not table.from_file or filled(table.cells[name]).any())
    ]
    if not names or "value" in table.read.columns:
        raise table.lacks("value")
    # A battery's level is set apart later, where a low one can still be named.
    batteries = [name for name in names if _BATTERY.match(name) and _is_numeric(table, name)]
    return _without_counters(table, names, (), batteries)


def sensor_columns(
    table: Table, used: Collection[str], known: Collection[str], times: pd.DatetimeIndex
) -> list[str]:
    """The columns of a wide table that hold readings."""
    spare = {*used, *table.find((*TIME_ROLES, "id"), besides=known).values()}
    names = [name for name in table.names if name not in spare]
    doubtful = [name for name in names if name not in known]
    unnamed = [name for name in doubtful if name.startswith(UNTITLED)]
    if stray := [name for name in unnamed if name != table.names[0] and holds_numbers(table, name)]:
        raise InputError(
            f"{table.name}: column {table.names.index(stray[0]) + 1} has numbers but no id"
        )
    words = [name for name in doubtful if holds_numbers(table, name) is False]
    if words and times.nunique() < _DISTINCT_TIMES_IF_WIDE * len(times):
        raise InputError(
            f"{table.name} seems to have a row for each reading; name its columns, as in "
            f"{column_option(id=words[0], value='NAME')}"
        )
    if known:
        words += [name for name in doubtful if not filled(table.cells[name]).any()]
    if words:
        log.warning(f"{table.name}: left out columns with no numbers: {listed(words)}.")
    spare |= {*unnamed, *words}
    ids = _without_counters(table, [name for name in names if name not in spare], known)
    table.refuse_repeated(ids)
    if not ids and table.from_file:
        raise InputError(f"{table.name} has no column of readings beside its times")
    require_at_most(len(times) * len(ids), MAX_READING_CELLS, f"times x sensors in {table.name}")
    return ids


def _without_counters(
    table: Table, names: list[str], known: Collection[str], kept: Collection[str] = ()
) -> list[str]:
    """Without the columns in which a logger numbers its rows or describes itself."""
    wanted, usual = (table.read.quantity or "").casefold(), set(ROLES["bookkeeping"])
    # A sensor's readings may go up by one too, so something else must speak for a counter.
    early = [
        name
        for at, name in enumerate(table.names[:_MOST_LABELS] if table.from_file else ())
        if at == 0 or known or _COUNTER.search(name)
    ]
    spare = [
        name
        for name in names
        if name not in known
        and name not in kept
        and name.casefold() != wanted
        and (
            name == "#"
            or plain_name(name) in usual
            or (name in early and _counts(table.cells[name]))
        )
    ]
    if len(spare) in (0, len(names)):
        return names
    log.info(f"{table.name}: left out {listed(spare)}, which is no reading.")
    return [name for name in names if name not in spare]


def _is_numeric(table: Table, name: str) -> bool:
    """Whether no cell of a column could make its file be refused."""
    return all(NUMBER.fullmatch(word) or is_no_value(word) for word in table.labels(name)[1])


def _counts(column: pd.Series) -> bool:
    """Whether a column starts with whole numbers that go up, or down, by one in each row."""
    cells = [cell_text(cell).strip() for cell in column.iloc[:_FIRST_ROWS]]
    if len(cells) < _LEAST_COUNTED or not all(map(str.isdecimal, cells)):
        return False
    return set(np.diff(np.array(cells, float))) in ({1}, {-1})
