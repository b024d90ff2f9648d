"""The time of each row of a table."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from motewise._runtime.advice import option
from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.formats.header import DATE, NUMBER
from motewise.files.parsing.dates import Stamps, likely_orders, split_stamps
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.roles import plain_name
from motewise.files.parsing.serials import read_serials
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import PADDING, UNNAMED, as_text, cell_text, join, text_blocks
from motewise.files.parsing.zones import abbreviations, in_zone, with_offsets
from motewise.files.vendors import wincc

TIME_ROLES = ("time", "date", "clock")

_ISO_OFFSET = re.compile(r":\d\d[\d.]*(Z|[+-]\d\d(:?\d\d)?)$")
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def is_dated(table: Table, name: str) -> bool:
    """Whether a column starts with a date."""
    column = table.cells[name]
    typed = column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)
    return typed or bool(DATE.fullmatch(_first(table, name)))


def time_columns(table: Table, found: Mapping[str, str]) -> list[str]:
    """The column of times; or those of dates and clock times; or of years, months and so on."""
    if (
        UNNAMED + "index" in table.names
        and not found.keys() & {"time"}
        and is_dated(table, UNNAMED + "index")
    ):
        return [UNNAMED + "index"]
    named = [found[role] for role in ("date", "time", "clock") if role in found]
    clocks = [name for name in named if 0 < _first(table, name).find(":") <= 2]
    dates = [name for name in named if name not in clocks]
    parts = {part: name for part, name in table.plain.items() if part in _PARTS}
    if {"year", "month"} <= parts.keys() and set(named) <= set(parts.values()) and not clocks:
        return [parts[part] for part in _PARTS if part in parts]
    if found.get("time") in dates and not (clocks and ":" not in _first(table, found["time"])):
        return [found["time"]]
    if dates:
        hours = [] if ":" in _first(table, dates[0]) or "hour" not in parts else [parts["hour"]]
        return list(dict.fromkeys([dates[0], *(clocks or hours)[:1]]))
    dated = [name for name in table.names[:20] if is_dated(table, name)]
    if len(dated) != 1 or "time" in table.read.columns:
        if clocks:
            raise table.error(0, f"{table.quote(0, clocks[0])} has no date; add a column of dates")
        raise table.lacks("time")
    if table.from_file and not dated[0].startswith(UNNAMED):
        log.info(f"{table.name}: the times are in column {dated[0]!r}.")
    return [*dated, *clocks[:1]]


def read_times(table: Table, names: list[str], series: Array | None = None) -> pd.DatetimeIndex:
    """The time of each row, from its `time_columns`.

    `series` says whose reading each row is. When clocks go back, a series repeats an hour.
    """
    if len(names) == 1:
        times = _from_column(table, names[0])
    elif ":" in _first(table, names[1]):
        dates = pc.replace_substring_regex(as_text(table.cells[names[0]]), r"[ T]00:00(:00)?$", "")
        both = join(dates, as_text(table.cells[names[1]]), between=" ")
        times = _from_text(table, names, pa.chunked_array([both]), None)
    elif plain_name(names[1]) == "hour":
        hours = read_numbers(table, names[1:])[:, 0]
        times = _from_column(table, names[0]) + pd.to_timedelta(hours, unit="h")
    else:
        times = _from_parts(table, names)
    if times.hasnans:
        raise _not_a_time(table, np.argmax(times.isna()), names)
    if times.tz is None and "utc" in (table.unit(names[0]), plain_name(names[0])):
        times = times.tz_localize("UTC")
    return in_zone(table, times, series)


def _first(table: Table, name: str) -> str:
    return cell_text(table.cells[name].iloc[0]).strip()


def _not_a_time(table: Table, row: int | np.integer, names: list[str]) -> InputError:
    order = f" with the {_ORDER_NAMES[table.read.date_order]}" if table.read.date_order else ""
    cells = " with ".join(table.quote(row, name) for name in names)
    return table.error(row, f"{cells} is not a time{order}; write it as 2024-01-31 14:30")


def _from_column(table: Table, name: str) -> pd.DatetimeIndex:
    column = table.cells[name]
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "m":
        column = column + pd.Timestamp(0)
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if name == "Time_ms" and (exact := wincc.exact_times(table)) is not None:
        return pd.DatetimeIndex(exact).round("s")
    if NUMBER.fullmatch(first := _first(table, name)) and first.count(".") < 2:
        return read_serials(table, name)
    return _from_text(table, [name], *text_blocks(column))


def _from_parts(table: Table, names: list[str]) -> pd.DatetimeIndex:
    parts = pd.DataFrame(read_numbers(table, names), columns=list(map(plain_name, names)))
    plausible = parts["year"].between(1700, 2200) & parts.drop(columns="year").isin(range(61)).all(
        axis=1
    )
    parts = parts.assign(day=parts.get("day", 1)).where(plausible, axis=0)
    return pd.DatetimeIndex(pd.to_datetime(parts, errors="coerce"))


def _from_text(
    table: Table, names: list[str], cells: pa.ChunkedArray, codes: Array | None
) -> pd.DatetimeIndex:
    """The times of `cells`, or of `cells[codes]`."""
    if (times := _from_iso(table, cells)) is not None:
        return times if codes is None else times[codes]
    codes = np.arange(len(cells)) if codes is None else codes
    stamps = split_stamps(pc.utf8_trim(cells.combine_chunks(), PADDING), abbreviations(table))
    if stamps.unplaced.any():
        row = np.argmax(stamps.unplaced[codes])
        problem = "names a zone that is unknown or has several meanings; give a place that uses it"
        advice = option("timezone", "ZONE")
        raise table.error(row, f"{table.quote(row, names[-1])} {problem} with {advice}")
    local = stamps.times[_settle_order(table, names, stamps, codes)]
    unstated = np.isnan(stamps.offsets)
    if unstated.all():
        return pd.DatetimeIndex(local.take(codes), copy=False)
    if unstated.any():
        row = np.argmax(unstated[codes])
        problem = "has no offset from UTC, but other times do; give it one"
        raise table.error(row, f"{table.quote(row, names[-1])} {problem}")
    return with_offsets(table, (local - stamps.offsets.astype("m8[s]"))[codes], stamps.offsets)


def _from_iso(table: Table, cells: pa.ChunkedArray) -> pd.DatetimeIndex | None:
    """The times, if all are ISO 8601, which Arrow reads many times as fast as other spellings."""
    zoned = bool(_ISO_OFFSET.search(cells[0].as_py()))
    kind = pa.timestamp("us", "UTC" if zoned else None)
    try:
        cells[:1].cast(kind)  # a failing cast still visits every cell
        times = np.asarray(cells.cast(kind))
    except pa.ArrowInvalid:
        return None
    if not zoned:
        return pd.DatetimeIndex(times, copy=False)
    ending = 1 if cells[0].as_py().endswith("Z") else 5
    endings = pc.utf8_slice_codeunits(cells, -ending)
    examples = [cells[pc.index(endings, end).as_py()] for end in endings.unique()[:9]]
    return with_offsets(
        table, times, split_stamps(pa.array(examples, pa.large_string()), {}).offsets
    )


def _settle_order(table: Table, names: list[str], stamps: Stamps, codes: Array) -> str:
    """The order of day, month and year: as the user says, or as only the dates themselves allow."""
    given = table.read.date_order
    tried = [str(given)] if given in stamps.times else list(stamps.times)
    failed = min((np.isnat(stamps.times[order]) for order in tried), key=np.count_nonzero)
    if failed.any():
        raise _not_a_time(table, np.argmax(failed[codes]), names)
    if len(tried) == 1:
        return tried[0]
    orders = likely_orders(stamps)
    if len(orders) > 1 and (exact := wincc.exact_times(table)) is not None:
        errors = {order: abs(stamps.times[order][codes] - exact).max() for order in orders}
        orders = [order for order in orders if errors[order] < np.timedelta64(15, "h")] or orders
    if len(orders) > 1:
        row = np.argmax((stamps.times[orders[0]] != stamps.times[orders[1]])[codes])
        options = option("date_order", *orders)
        raise table.error(
            row,
            f"day and month cannot be told apart in {table.quote(row, names[0])}; add {options}",
        )
    log.info(f"{table.name}: the dates have the {_ORDER_NAMES[orders[0]]}.")
    return orders[0]
