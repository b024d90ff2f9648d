"""The rows of a wide or long table of readings, as reports that are not yet in rounds."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Floats
from motewise._runtime.errors import InputError, listed
from motewise._runtime.limits import MAX_DEVICES, MAX_READING_CELLS, require_at_most
from motewise._runtime.progress import log
from motewise.files.options import column_option
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.rounds import ticks
from motewise.files.parsing.series import Series
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNNAMED, cell_text
from motewise.files.parsing.times import TIME_ROLES, read_times, time_columns
from motewise.files.parsing.units import name_and_unit, symbol_of
from motewise.files.parsing.values import holds_numbers, read_values, unit_of
from motewise.files.vendors.quality import bad_quality

READING_ROLES = (*TIME_ROLES, "id", "value", "quality", "quantity", "unit")

_ABOUT_THE_SENSOR = {
    name for role in ("x", "y", "z", "lon", "lat", "floor", "zone", "id") for name in ROLES[role]
}
_SAMPLED_SERIES, _SAMPLED_ROWS, _SAMPLED_ROUNDS = 15, 1_000_000, 20_000
_DISTINCT_TIMES_IF_WIDE = 0.7


@dataclass(frozen=True)
class Reports:
    """Row r holds, at `times[r]`, the readings of the series `group[r] * width` onward."""

    times: pd.DatetimeIndex
    group: Array
    values: Floats
    """(rows, width). A wide table is one group; a long one has a group for each sensor."""
    series: list[Series]

    @property
    def groups(self) -> int:
        """The number of groups."""
        return len(self.series) // max(self.values.shape[1], 1)

    def only(self, rows: Bools) -> Self:
        """These rows alone."""
        return replace(
            self, times=self.times[rows], group=self.group[rows], values=self.values[rows]
        )

    def samples(self) -> Iterator[tuple[Array, Floats]]:
        """The `ticks` and values of the readings in some series, in order of time."""
        most = min(_SAMPLED_ROWS, _SAMPLED_ROUNDS * self.groups + 100 * len(self.series))
        group, width = self.group[:most], self.values.shape[1]
        count = (int(group.max()) + 1) * width
        moments = ticks(self.times[:most])
        for index in range(0, count, count // _SAMPLED_SERIES + 1):
            rows = np.flatnonzero(group == index // width)
            rows = rows[~np.isnan(self.values[:, index % width][rows])]
            rows = rows[np.argsort(moments[rows], kind="stable")]
            yield moments[rows], self.values[rows, index % width]


def read_reports(table: Table, known: Collection[str], keep_codes: bool) -> Reports:
    """The reports in a table, whose sensors are probably those `known`."""
    found = _find_columns(table, known)
    when = time_columns(table, found)
    if "id" in found:
        return _read_long(table, when, found, keep_codes)
    group = np.zeros(len(table.cells), np.int32)
    times = read_times(table, when, group)
    names = _sensor_columns(table, when, known, times)
    series = [
        Series(name if name in known else name_and_unit(name)[0], "", unit_of(table, name))
        for name in names
    ]
    return Reports(times, group, read_values(table, names, keep_codes), series)


def _find_columns(table: Table, known: Collection[str]) -> dict[str, str]:
    """The columns by role. Only a long table has an `id`."""
    # A sensor may be called "time" only where the times are a frame's index.
    placed = set(known) - (set() if UNNAMED + "index" in table.names else {"time"})
    found = table.find(READING_ROLES, besides=placed)
    if not table.headed and not {"id", "value"} <= found.keys():
        raise InputError(
            f"{table.name} has no header; add one with the time and the sensors' ids, or number "
            f"the columns of a long table, as in {column_option(id='2', value='3')}"
        )
    if "id" in found and "id" not in table.read.columns and _counts_rows(table, found["id"], known):
        others = table.find(READING_ROLES, besides={found["id"], *placed})
        if "id" in others or "value" not in found:
            return others
    return found


def _counts_rows(table: Table, name: str, known: Collection[str]) -> bool:
    """Whether an id column is only a database's row number."""
    beside_sensors = len(table.names) > 3 or not set(known).isdisjoint(table.names)
    ids = table.cells[name].iloc[: MAX_DEVICES + 1]
    unplaced = cell_text(ids.iloc[0]) not in known or len(ids) > len(known)
    return bool(beside_sensors and unplaced and ids.is_unique and holds_numbers(table, name))


def _read_long(
    table: Table, when: list[str], found: Mapping[str, str], keep_codes: bool
) -> Reports:
    names = _value_columns(table, found, [*when, *found.values()])
    if "quality" in found and (bad := bad_quality(table, found["quality"])).any():
        log.info(f"{table.name}: {bad.sum():,} readings are marked bad in {found['quality']!r}.")
        masked = {name: table.cells[name].mask(bad) for name in names}
        table = replace(table, cells=table.cells.assign(**masked))
    group, ids = table.labels(found["id"])
    if "" in ids:
        raise table.error(np.argmax(group == ids.index("")), f"no id in column {found['id']!r}")
    require_at_most(len(ids), MAX_DEVICES, f"ids in {table.name}")
    groups = [Series(name) for name in ids]
    for role in ("quantity", "unit"):
        if role in found and len(names) == 1:
            codes, words = table.labels(found[role])
            words = [symbol_of(word) or word for word in words] if role == "unit" else words
            group, pairs = pd.factorize(group.astype(np.int64) * len(words) + codes)
            groups = [
                groups[at // len(words)]._replace(**{role: words[at % len(words)]}) for at in pairs
            ]
    columns = [(_quantity_in(name), unit_of(table, name)) for name in names]
    series = [
        Series(one.id, one.quantity or quantity, one.unit or unit)
        for one in groups
        for quantity, unit in columns
    ]
    times = read_times(table, when, group)
    return Reports(times, group, read_values(table, names, keep_codes), series)


def _quantity_in(name: str) -> str:
    usual = plain_name(name) in (*ROLES["value"], "state") or name.isdigit()
    return "" if usual else name_and_unit(name)[0]


def _value_columns(table: Table, found: Mapping[str, str], used: Collection[str]) -> list[str]:
    """A long table's column of values, or a column for each of its quantities."""
    if "value" in found:
        return [found["value"]]
    names = [
        name
        for name in table.names
        if name not in used
        and not name.startswith(UNNAMED)
        and plain_name(name) not in _ABOUT_THE_SENSOR
        and holds_numbers(table, name)
    ]
    if not names or "value" in table.read.columns:
        raise table.lacks("value")
    return _without_counters(table, names, ())


def _sensor_columns(
    table: Table, when: list[str], known: Collection[str], times: pd.DatetimeIndex
) -> list[str]:
    """The columns of a wide table that hold readings."""
    spare = {*when, *table.find((*TIME_ROLES, "id"), besides=known).values()}
    names = [name for name in table.names if name not in spare]
    doubtful = [name for name in names if name not in known]
    unnamed = [name for name in doubtful if name.startswith(UNNAMED)]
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
    if words:
        log.warning(f"{table.name}: left out columns with no numbers: {listed(words)}.")
    spare |= {*unnamed, *words}
    ids = _without_counters(table, [name for name in names if name not in spare], known)
    table.refuse_repeated(ids)
    if not ids and table.from_file:
        raise InputError(f"{table.name} has no column of readings beside its times")
    require_at_most(len(times) * len(ids), MAX_READING_CELLS, f"times x sensors in {table.name}")
    return ids


def _without_counters(table: Table, names: list[str], known: Collection[str]) -> list[str]:
    """Without the columns in which a logger numbers its rows or describes itself."""
    wanted = (table.read.quantity or "").casefold()
    spare = [
        plain_name(name) in ROLES["bookkeeping"] and name not in known and name.casefold() != wanted
        for name in names
    ]
    if all(spare):
        return names
    if any(spare):
        log.info(f"{table.name}: left out {listed(compress(names, spare))}, which is no reading.")
    return [name for name, left_out in zip(names, spare, strict=True) if not left_out]
