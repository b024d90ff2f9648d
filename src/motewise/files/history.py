"""From one table of readings, wide or long, to a record: which columns hold what, and for whom."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array
from motewise._runtime.errors import (
    MAX_DEVICES,
    MAX_READING_CELLS,
    InputError,
    column_option,
    listed,
    require_at_most,
)
from motewise._runtime.progress import log
from motewise.files.formats.opening import STATISTIC, open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.numbers import (
    holds_numbers,
    is_no_value,
    read_values,
    unit_of,
    with_unit_column,
    written_unit,
)
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.series import SeriesKey, matching, name_series
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import INDEX, NUMBER, UNTITLED, filled
from motewise.files.parsing.times import TIME_ROLES, read_times, time_columns, without_unset
from motewise.files.source import Source
from motewise.files.vendors.exports import as_plain_table
from motewise.files.vendors.quality import quality_columns, without_bad
from motewise.readings.fields import KNOWN_FIELDS, read_field
from motewise.readings.merging import by_quantity, converted
from motewise.readings.quantities import UNNAMED, Kind, Quantity, describe, from_title
from motewise.readings.record import (
    ALL,
    Measurements,
    Quality,
    Record,
    described,
    named_devices,
    samples,
)
from motewise.readings.steps import logged_on_change, sorted_once
from motewise.readings.times import DAY, ascends, distinct, ticks
from motewise.readings.units import name_and_unit, names_and_units, symbol_of, usual_unit

_STRAY_GAP, _REMOTE_GAP, _REMOTE_SHARE = 300e6 * DAY, 15 * 365e6 * DAY, 0.4
"""In `ticks`: rows beyond such a gap are corrupt if they are few, or remote and a minority."""
_LOGGER = f"{UNTITLED}id"
_STRAY_STEPS, _STRAY_SHARE, _LEAST_TIMES = 50, 0.02, 4

READING_ROLES = (*TIME_ROLES, "id", "value", "quality", "quantity", "unit")

_ABOUT_THE_SENSOR = {
    name for role in ("x", "y", "z", "lon", "lat", "floor", "zone", "id") for name in ROLES[role]
}
_MOST_ROWS_A_TIME = 1.4
_MOST_LABELS, _FIRST_ROWS, _LEAST_COUNTED = 20, 200, 4
_BATTERY = re.compile("v?bat", re.IGNORECASE)
_COUNTER = re.compile(r"#|\b(no|nr|num|count|sample|scan|sweep|seq|line|record)", re.IGNORECASE)


class Logger(NamedTuple):
    """The one sensor whose file has no ids, and how many quantities must show that it is one."""

    id: "str | list[str] | pd.Categorical[str]"
    """Or each row's, where the rows come from several files."""
    least_quantities: int = 2


def read_history(
    source: Source | Table,
    known: Collection[str],
    read: ReadOptions,
    logger: Logger | None = None,
    rename: bool = False,
) -> Record:
    """The record in a table, whose sensors are probably those `known`.

    A table with no ids is that of one `logger` if its columns are quantities. `rename` gives
    the quantities their usual names.
    """
    title_above = None
    if isinstance(source, pd.DataFrame):
        title_above = source.columns.name
        if "time" in known and source.index.dtype.kind == "M":
            source = source.rename_axis(None)
    if not isinstance(source, Table):
        source = open_table(source, "readings", READING_ROLES, read)
    table = with_index(source)
    if not len(table.cells):
        return _blank(pd.DatetimeIndex([]), title_above)
    table = as_plain_table(table, known)
    found, marks = _find_columns(table, known), quality_columns(table, known)
    when = time_columns(table, found)
    alone = False
    if "id" not in found and not matching(table.names, known):
        quantities = _count_quantities(table, found)
        beside = _beside_value(table, found, [*when, *found.values(), *marks])
        # Among several other columns of a file, `VAL` is as likely to be a sensor's id.
        has_value = "value" in found and (len(beside) <= 1 or table.verbatim)
        if (quantities or "value" in found) and (place := _place_column(table)):
            found["id"] = place
        elif logger and (alone := quantities + has_value >= logger.least_quantities):
            found["id"] = _LOGGER
            if beside:
                del found["value"]
            table = replace(table, cells=table.cells.assign(**{_LOGGER: logger.id}))
    table = without_unset(table, when[0])
    # Row r holds the series `group[r] * len(names)` and onward. A wide table is one group.
    if "id" in found:
        names = _value_columns(table, found, used := [*when, *found.values(), *marks])
        table, bad = without_bad(table, marks, names)
        table, group, series = _long_series(table, found, names)
        times = read_times(table, when, group)
        if alone and not group.any():
            _refuse_long(table, used, times)
    else:
        group = np.zeros(len(table.cells), np.int32)
        times = read_times(table, when, group)
        names = _sensor_columns(table, [*when, *marks], known, times)
        series = [
            SeriesKey(title if title in known else name, "", unit or unit_of(table, title))
            for title, (name, unit) in zip(names, names_and_units(names), strict=True)
        ]
        if any(stated_as := from_title(title_above)):
            series = [SeriesKey(one.id, *stated_as) for one in series]
        table, bad = without_bad(table, marks, names)
    if table.joined and not _continue(times, group):
        raise InputError(f"{table.name}: the files overlap, or lie far apart")
    if not names:
        return _blank(times, title_above)
    values, codes = read_values(table, names)
    bad = np.isnan(values) if table.on_change else bad
    stated = codes * np.int8(Quality.CODE) + bad * np.int8(Quality.BAD)
    whole = Measurements(Quantity(), times, group[:, None], values, stated)
    # A logger gives a row of its own, with no readings, to events such as a pressed button.
    events = alone and (np.isnan(values) & ~bad).all(axis=1)
    if (stray := stray_rows(table.name, times, table.from_file) | events).any():
        whole = whole.part(~stray)
    return _record(table, whole, name_series(series, known), rename)


def _continue(times: pd.DatetimeIndex, group: Array) -> bool:
    """Whether each group's times go on from row to row, and none could be taken for a stray."""
    repeats = pd.Series(ticks(times)).groupby(group).diff() <= 0
    return not (repeats.any() or (np.diff(sorted_once(times)) >= _STRAY_GAP).any())


def _blank(times: pd.DatetimeIndex, title: object) -> Record:
    """The record of a frame with no rows or no sensors."""
    name, unit = from_title(title)
    none = np.empty((len(times), 0))
    own = Measurements(describe(name or UNNAMED, unit), times, np.arange(0), none, polled=True)
    return Record(named_devices([]), {own.quantity.name: own})


def _long_series(
    table: Table, found: dict[str, str], names: list[str]
) -> tuple[Table, Array, list[SeriesKey]]:
    """A long table, each of its rows' group, and the series of all groups."""
    if len(names) == 1 and "unit" not in found and written_unit(table, names[0]):
        found["unit"] = f"unit of {names[0]}"
        table = with_unit_column(table, names[0], found["unit"])
    ids = table.ids(found["id"])
    group, groups = ids.codes, [SeriesKey(name) for name in ids.categories]
    for role in ("quantity", "unit"):
        if role in found and len(names) == 1:
            codes, words = table.labels(found[role])
            words = [symbol_of(word) or word for word in words] if role == "unit" else words
            group, pairs = pd.factorize(group.astype(np.int64) * len(words) + codes)
            groups = [
                groups[at // len(words)]._replace(**{role: words[at % len(words)]}) for at in pairs
            ]
    # A title such as `value` says nothing of the quantity.
    columns = [
        (
            "" if plain_name(title) in (*ROLES["value"], "state") or title.isdigit() else name,
            unit or unit_of(table, title),
        )
        for title, (name, unit) in zip(names, map(name_and_unit, names), strict=True)
    ]
    series = [
        SeriesKey(one.id, one.quantity or quantity, one.unit or unit)
        for one in groups
        for quantity, unit in columns
    ]
    return table, group, series


def stray_rows(source: str, times: pd.DatetimeIndex, from_file: bool = True) -> Any:
    """The few rows whose year is corrupt, or whose clock had been reset; False if none is."""
    clock = ticks(times)
    if (
        len(clock) < _LEAST_TIMES
        or np.ptp(clock) < _STRAY_GAP
        or np.abs(np.diff(clock)).max() < _STRAY_GAP
        or (not from_file and ascends(clock))
    ):
        return np.False_
    position, once = distinct(times)
    gaps = np.diff(moments := ticks(once))
    stretch = np.append(0, np.cumsum(gaps >= max(_STRAY_GAP, _STRAY_STEPS * np.median(gaps))))
    sizes = np.bincount(stretch)
    main = moments[stretch == sizes.argmax()]
    remote = np.abs(moments - moments.clip(main[0], main[-1])) > _REMOTE_GAP
    stray = sizes[stretch] <= np.maximum(
        np.where(remote, _REMOTE_SHARE, _STRAY_SHARE) * len(once), 1
    )
    if len(once) < _LEAST_TIMES or not 0 < stray.sum() < len(once) / 2:
        return np.False_
    rows = stray[position]
    log.warning(
        f"{source}: left out {rows.sum():,} rows whose times lie far from all the others, "
        f"first {times[rows][0]}."
    )
    return rows


def _record(table: Table, whole: Measurements, series: list[SeriesKey], rename: bool) -> Record:
    """The record of a whole table, in which `device` still holds each row's group."""
    labels = np.array(series, object).reshape(-1, whole.values.shape[1], 3)
    codes, ids = pd.factorize(labels[..., 0].ravel())
    places, parts = codes.astype(np.int32).reshape(labels.shape[:2]), []
    for name in dict.fromkeys(one.quantity for one in series):
        own = labels[..., 1] == name
        groups, columns = own.any(axis=1), own.any(axis=0).nonzero()[0]
        if np.ptp(columns) < len(columns):  # neighbours need no copy
            columns = slice(columns[0], columns[-1] + 1)
        part = whole.part(ALL if groups.all() else groups[whole.device[:, 0]], columns)
        group = part.device[:, 0] if len(labels) > 1 else 0
        part = replace(part, device=places[:, columns][group])  # `take` would widen the groups
        unit = usual_unit(labels[own, 2])
        for other in sorted({*labels[own, 2]} - {unit, ""}):
            log.info(f"{table.name}: readings in {other} are converted to {unit}.")
            part = converted(part, (labels[:, columns, 2] == other)[group], other, unit)
        parts.append(described(part, name, unit))
    levels = [part for part in parts if part.quantity.kind == Kind.LEVEL]
    on_change = table.on_change or logged_on_change(samples(levels))
    polled = len(labels) == 1 and not table.from_file
    parts = [replace(part, on_change=on_change, polled=polled) for part in parts]
    return by_quantity(Record(named_devices(ids), {}, table.name), parts, rename)


def _find_columns(table: Table, known: Collection[str]) -> dict[str, str]:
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


def _count_quantities(table: Table, found: Mapping[str, str]) -> int:
    """How many known quantities are named in the column for that, or else in the header."""
    names = table.labels(found["quantity"])[1] if "quantity" in found else table.names
    known = [
        field for field in map(read_field, names[:_MOST_LABELS]) if field.quantity in KNOWN_FIELDS
    ]
    # `temp_1` and `hum_1` alone are more likely those of the sensor 1.
    numbered = all(field.probe.isdigit() for field in known)
    return 0 if numbered else len({field.quantity for field in known})


def _beside_value(table: Table, found: Mapping[str, str], used: Collection[str]) -> list[str]:
    """Other readings in a table with no ids, which its column of values must not displace."""
    if "value" not in found or "value" in table.read.columns or found.keys() & {"quantity", "unit"}:
        return []
    return [
        name
        for name in _number_columns(table, used)
        if not (STATISTIC.fullmatch(name) or plain_name(name) in ROLES["bookkeeping"])
    ]


def _number_columns(table: Table, used: Collection[str]) -> list[str]:
    """The titled columns of numbers that are not `used`, and do not describe the sensor."""
    return [
        name
        for name in table.names
        if name not in used
        and not name.startswith(UNTITLED)
        and plain_name(name) not in _ABOUT_THE_SENSOR
        and holds_numbers(table, name)
    ]


def _place_column(table: Table) -> str | None:
    """A column such as `room` or `topic`, if it holds several labels and no readings."""
    name = table.find(["place"]).get("place")
    is_labels = name and not table.rows_like(name, r"-?\d*[.,]\d+|").any()
    return name if name and is_labels and table.cells[name].nunique() > 1 else None


def _refuse_long(table: Table, used: Collection[str], times: pd.DatetimeIndex) -> None:
    """Refuse a table with no ids in which some column tells the rows of one time apart."""
    rows_a_time = len(times) / times.nunique()
    for name in table.names[:_MOST_LABELS] if rows_a_time > _MOST_ROWS_A_TIME else ():
        column = table.cells[name]
        if name not in used and (
            holds_numbers(table, name) is False
            or (
                column.nunique() <= min(2 * rows_a_time, len(times) / _LEAST_TIMES)
                and pd.MultiIndex.from_arrays([times, column]).is_unique
            )
        ):
            raise InputError(
                f"{table.name} seems to have a row for each reading; name the column of ids, "
                f"as in {column_option(id=name)}"
            )


def _is_no_id(table: Table, name: str, known: Collection[str]) -> bool:
    """Whether a column that is named like ids counts rows, or names the site of a wide table."""
    ids, wide = table.cells[name].iloc[: MAX_DEVICES + 1], not set(known).isdisjoint(table.names)
    unplaced = table.first(name) not in known
    if wide and unplaced:
        return True
    beside_sensors = (wide or len(table.names) > 3) and (unplaced or len(ids) > len(known))
    return bool(beside_sensors and ids.is_unique and holds_numbers(table, name))


def _better_id(table: Table, found: Mapping[str, str], known: Collection[str]) -> str | None:
    """The column that tells the sensors apart, if the one that is named like ids does not."""
    if "id" in found and _listed_share(table, found["id"], known):
        return None
    taken = {name for role, name in found.items() if role != "quantity"}
    free = [name for name in table.names[:_MOST_LABELS] if name not in taken]
    for name in free:
        if _listed_share(table, name, known) == 1:
            return name
    if "id" not in found:  # then a column such as `variable` names the sensors, or the quantities
        return (
            None
            if table.from_file and _count_quantities(table, found) > 1
            else found.get("quantity")
        )
    if not free or "time" not in found or "quantity" in found:
        return None
    if len(table.labels(found["id"])[1]) > 1 or table.cells[found["time"]].is_unique:
        return None
    parts = (name for name in free if not table.cells.duplicated([found["time"], name]).any())
    return next((name for name in parts if holds_numbers(table, name) is False), None)


def _listed_share(table: Table, name: str, known: Collection[str]) -> float:
    """The share of the labels in a column's first cells that are known ids."""
    cells = {*table.head(name, _FIRST_ROWS)}
    return len(matching(cells, known)) / len(cells)


def _value_columns(table: Table, found: Mapping[str, str], used: Collection[str]) -> list[str]:
    """A long table's column of values, or a column for each of its quantities."""
    if "value" in found:
        return [found["value"]]
    names = [
        name
        for name in _number_columns(table, used)
        if not table.from_file or filled(table.cells[name]).any()
    ]
    if not names or "value" in table.read.columns:
        raise table.lacks("value")
    # A battery's level is set apart later, where a low one can still be named.
    batteries = [
        name
        for name in names
        if _BATTERY.match(name)
        and all(NUMBER.fullmatch(word) or is_no_value(word) for word in table.labels(name)[1])
    ]
    return _without_counters(table, names, (), batteries)


def _sensor_columns(
    table: Table, used: Collection[str], known: Collection[str], times: pd.DatetimeIndex
) -> list[str]:
    """The columns of a wide table that hold readings."""
    spare = {*used, *table.find((*TIME_ROLES, "id"), besides=known).values()}
    doubtful = [name for name in table.names if name not in spare and name not in known]
    unnamed = [name for name in doubtful if name.startswith(UNTITLED)]
    if stray := [name for name in unnamed if name != table.names[0] and holds_numbers(table, name)]:
        raise InputError(
            f"{table.name}: column {table.names.index(stray[0]) + 1} has numbers but no id"
        )
    words = [name for name in doubtful if holds_numbers(table, name) is False]
    _refuse_long(table, {*spare, *known}, times)
    if known:
        words += [name for name in doubtful if not filled(table.cells[name]).any()]
    if words:
        log.warning(f"{table.name}: left out columns with no numbers: {listed(words)}.")
    spare |= {*unnamed, *words}
    ids = _without_counters(table, [name for name in table.names if name not in spare], known)
    table.refuse_repeated(ids)
    if not ids and table.from_file:
        raise InputError(f"{table.name} has no column of readings beside its times")
    require_at_most(len(times) * len(ids), MAX_READING_CELLS, f"times x sensors in {table.name}")
    return ids


def _without_counters(
    table: Table, names: list[str], known: Collection[str], kept: Collection[str] = ()
) -> list[str]:
    """Without the columns in which a logger numbers its rows or describes itself."""
    wanted = (table.read.quantity or "").casefold()
    # A sensor's readings may go up by one too, so something else must speak for a counter.
    counters = [
        name
        for at, name in enumerate(table.names[:_MOST_LABELS] if table.from_file else ())
        if (at == 0 or known or _COUNTER.search(name)) and _counts(table, name)
    ]
    spare = [
        name
        for name in names
        if name not in known
        and name not in kept
        and name.casefold() != wanted
        and (name in ("#", *counters) or plain_name(name) in ROLES["bookkeeping"])
    ]
    if len(spare) in (0, len(names)):
        return names
    log.info(f"{table.name}: left out {listed(spare)}, which is no reading.")
    return [name for name in names if name not in spare]


def _counts(table: Table, name: str) -> bool:
    """Whether a column starts with whole numbers that go up, or down, by one in each row."""
    cells = [*table.head(name, _FIRST_ROWS)]
    if len(cells) < _LEAST_COUNTED or not all(map(str.isdecimal, cells)):
        return False
    return set(np.diff(np.array(cells, float))) in ({1}, {-1})
