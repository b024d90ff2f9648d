"""From one table of readings, wide or long, to a record."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Bools
from motewise._runtime.progress import log
from motewise.files.formats.opening import open_table, with_index
from motewise.files.options import ReadOptions
from motewise.files.parsing.columns import (
    READING_ROLES,
    Logger,
    find_columns,
    sensor_columns,
    value_columns,
)
from motewise.files.parsing.numbers import read_values, unit_of, with_unit_column, written_unit
from motewise.files.parsing.roles import ROLES, plain_name
from motewise.files.parsing.series import SeriesKey, name_series
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import UNTITLED
from motewise.files.parsing.times import read_times, time_columns, without_unset
from motewise.files.source import Source
from motewise.files.vendors.exports import as_plain_table
from motewise.files.vendors.quality import quality_columns, without_bad
from motewise.readings.merging import by_quantity, converted
from motewise.readings.quantities import UNNAMED, Kind, Quantity, describe, from_title
from motewise.readings.record import (
    Measurements,
    Quality,
    Record,
    described,
    named_devices,
    samples,
)
from motewise.readings.steps import logged_on_change
from motewise.readings.times import DAY, ascends, distinct, ticks
from motewise.readings.units import name_and_unit, names_and_units, symbol_of, usual_unit

_STRAY_GAP, _REMOTE_GAP, _REMOTE_SHARE = 300e6 * DAY, 15 * 365e6 * DAY, 0.4
"""In `ticks`: rows beyond such a gap are corrupt if they are few, or remote and a minority."""
_STRAY_STEPS, _STRAY_SHARE, _LEAST_TIMES = 50, 0.02, 4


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
    found, marks = find_columns(table, known), quality_columns(table, known)
    when = time_columns(table, found)
    alone = logger and "id" not in found and logger.wrote(table, found, known)
    if logger and alone:
        found["id"] = f"{UNTITLED}id"
        table = replace(table, cells=table.cells.assign(**{found["id"]: logger.id}))
    table = without_unset(table, when[0])
    # Row r holds the series `group[r] * len(names)` and onward. A wide table is one group.
    if "id" in found:
        names = value_columns(table, found, [*when, *found.values(), *marks])
        table, bad = without_bad(table, marks, names)
        table, group, series = _long_series(table, found, names)
        times = read_times(table, when, group)
    else:
        group = np.zeros(len(table.cells), np.int32)
        times = read_times(table, when, group)
        names = sensor_columns(table, [*when, *marks], known, times)
        series = [
            SeriesKey(title if title in known else name, "", unit or unit_of(table, title))
            for title, (name, unit) in zip(names, names_and_units(names), strict=True)
        ]
        if any(stated_as := from_title(title_above)):
            series = [SeriesKey(one.id, *stated_as) for one in series]
        table, bad = without_bad(table, marks, names)
    if not names:
        return _blank(times, title_above)
    values, codes = read_values(table, names)
    bad = np.isnan(values) if table.on_change else bad
    stated = None if bad is None else bad * np.int8(Quality.BAD)
    if codes is not None:
        stated = np.where(codes, np.int8(Quality.CODE), 0 if stated is None else stated)
    whole = Measurements(Quantity(), times, group[:, None], values, stated)
    # A logger gives a row of its own, with no readings, to events such as a pressed button.
    events = np.isnan(values).all(axis=1) if alone and stated is None else False
    if (stray := stray_rows(table.name, times, table.from_file) | events).any():
        whole = _part(whole, ~stray, slice(None))
    record = _record(table, whole, name_series(series, known))
    return by_quantity(record, record.readings.values(), rename)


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


def stray_rows(source: str, times: pd.DatetimeIndex, from_file: bool = True) -> Bools:
    """The few rows whose year is corrupt, or whose clock had been reset."""
    none, clock = np.zeros(1, bool), ticks(times)
    if (
        len(clock) < _LEAST_TIMES
        or np.ptp(clock) < _STRAY_GAP
        or np.abs(np.diff(clock)).max() < _STRAY_GAP
        or (not from_file and ascends(clock))
    ):
        return none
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
        return none
    rows: Bools = stray[position]
    log.warning(
        f"{source}: left out {rows.sum():,} rows whose times lie far from all the others, "
        f"first {times[int(rows.argmax())]}."
    )
    return rows


def _part(whole: Measurements, rows: Bools | slice, columns: Any) -> Measurements:
    """Some rows and columns. What is taken whole is not copied."""
    return replace(
        whole,
        times=whole.times if isinstance(rows, slice) else whole.times[rows],
        device=whole.device[rows],
        values=whole.values[rows][:, columns],
        stated=None if whole.stated is None else whole.stated[rows][:, columns],
    )


def _record(table: Table, whole: Measurements, series: list[SeriesKey]) -> Record:
    """The record of a whole table, in which `device` still holds each row's group."""
    labels = np.array(series, object).reshape(-1, whole.values.shape[1], 3)
    codes, ids = pd.factorize(labels[..., 0].ravel())
    places, parts = codes.astype(np.int32).reshape(labels.shape[:2]), {}
    for name in dict.fromkeys(one.quantity for one in series):
        own = labels[..., 1] == name
        groups, columns = own.any(axis=1), own.any(axis=0).nonzero()[0]
        if np.ptp(columns) < len(columns):  # neighbours need no copy
            columns = slice(columns[0], columns[-1] + 1)
        part = _part(whole, slice(None) if groups.all() else groups[whole.device[:, 0]], columns)
        group = part.device[:, 0] if len(labels) > 1 else 0
        part = replace(part, device=places[:, columns][group])
        unit = usual_unit(labels[own, 2])
        for other in sorted({*labels[own, 2]} - {unit, ""}):
            log.info(f"{table.name}: readings in {other} are converted to {unit}.")
            part = converted(part, (labels[:, columns, 2] == other)[group], other, unit)
        parts[name] = described(part, name, unit)
    levels = [part for part in parts.values() if part.quantity.kind == Kind.LEVEL]
    on_change = table.on_change or logged_on_change(samples(levels))
    polled = len(labels) == 1 and not table.from_file
    parts = {name: replace(p, on_change=on_change, polled=polled) for name, p in parts.items()}
    return Record(named_devices(ids), parts, table.name)
