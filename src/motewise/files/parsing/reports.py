"""The rows of a wide or long table of readings, as reports that are not yet in rounds."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools, Floats
from motewise._runtime.limits import MAX_DEVICES, require_at_most
from motewise.files.parsing.columns import find_columns, sensor_columns, value_columns
from motewise.files.parsing.numbers import written_unit
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.rounds import ticks
from motewise.files.parsing.series import Series
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNNAMED
from motewise.files.parsing.times import read_times, time_columns
from motewise.files.parsing.units import name_and_unit, names_and_units, symbol_of
from motewise.files.parsing.values import read_values, unit_of, with_unit_column
from motewise.files.vendors.quality import quality_columns, without_bad

_SAMPLED_SERIES, _SAMPLED_ROWS, _SAMPLED_ROUNDS = 15, 1_000_000, 20_000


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
    found, marks = find_columns(table, known), quality_columns(table, known)
    when = time_columns(table, found)
    if "id" in found:
        names = value_columns(table, found, [*when, *found.values(), *marks])
        return _read_long(without_bad(table, marks, names), when, found, names, keep_codes)
    group = np.zeros(len(table.cells), np.int32)
    times = read_times(table, when, group)
    names = sensor_columns(table, [*when, *marks], known, times)
    series = [
        Series(title if title in known else name, "", unit or unit_of(table, title))
        for title, (name, unit) in zip(names, names_and_units(names), strict=True)
    ]
    values = read_values(without_bad(table, marks, names), names, keep_codes)
    return Reports(times, group, values, series)


def _read_long(
    table: Table, when: list[str], found: dict[str, str], names: list[str], keep_codes: bool
) -> Reports:
    if len(names) == 1 and "unit" not in found and written_unit(table, names[0]):
        found["unit"] = UNNAMED + "unit"
        table = with_unit_column(table, names[0], found["unit"])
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
    columns = [
        ("" if _is_usual(title) else name, unit or unit_of(table, title))
        for title, (name, unit) in zip(names, map(name_and_unit, names), strict=True)
    ]
    series = [
        Series(one.id, one.quantity or quantity, one.unit or unit)
        for one in groups
        for quantity, unit in columns
    ]
    times = read_times(table, when, group)
    return Reports(times, group, read_values(table, names, keep_codes), series)


def _is_usual(title: str) -> bool:
    """Whether a column of values has a name that says nothing of its quantity."""
    return plain_name(title) in (*ROLES["value"], "state") or title.isdigit()
