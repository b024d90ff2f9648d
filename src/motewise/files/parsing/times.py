"""The time of each row of a table: from text or from numbers, and in its zone."""

import re
from collections.abc import Mapping
from datetime import UTC, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.errors import InputError, option
from motewise._runtime.progress import log
from motewise.files.options import ReadOptions
from motewise.files.parsing.dates import Stamps, likely_orders, split_stamps
from motewise.files.parsing.numbers import read_column, read_numbers
from motewise.files.parsing.roles import SECONDS, ZONE_HOURS, plain_name
from motewise.files.parsing.table import Table
from motewise.files.parsing.text import (
    CLOCK,
    DATE,
    INDEX,
    NUMBER,
    PADDING,
    UNTITLED,
    as_text,
    cells_like,
    factorized,
    join,
)
from motewise.files.vendors import wincc

TIME_ROLES = ("time", "date", "clock")

_ISO_OFFSET = re.compile(r":\d\d[\d.]*(Z|[+-]\d\d(:?\d\d)?)$")
_UNSET = r"^\s*(\d{4}[-/.](00[-/.]\d\d|\d\d[-/.]00)|(00[-/.]\d\d|\d\d[-/.]00)[-/.]\d{4})"
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_SERIAL_OF_1970 = 25569
_SAMPLE = 1000
_UNIX_SECONDS = (2e8, 4e9)
_PACKED = "%Y%m%d%H%M%S"

_HOUR = timedelta(hours=1)
_SEASONS = ["2024-01-01", "2024-07-01"]


def is_dated(table: Table, name: str) -> bool:
    """Whether a column starts with a date."""
    typed = isinstance(table.cells[name].iloc[0], pd.Timestamp | pd.Period)
    return typed or bool(DATE.fullmatch(table.first(name)))


def time_columns(table: Table, found: Mapping[str, str]) -> list[str]:
    """The column of times; or those of dates and clock times; or of years, months and so on."""
    if INDEX in table.names and "time" not in found and is_dated(table, INDEX):
        return [INDEX]
    named = [found[role] for role in ("date", "time", "clock") if role in found]
    clocks = [name for name in named if 0 < table.first(name).find(":") <= 2]
    # A column of clock times is known by its cells, in any language.
    unnamed = [name for name in table.names[:20] if CLOCK.fullmatch(table.first(name))]
    dates = [name for name in named if name not in clocks]
    parts = {part: name for part, name in table.plain.items() if part in _PARTS}
    if {"year", "month"} <= parts.keys() and set(named) <= set(parts.values()) and not clocks:
        return [parts[part] for part in _PARTS if part in parts]
    if found.get("time") in dates and not (clocks and ":" not in table.first(found["time"])):
        dates, clocks = [found["time"]], []
    elif not dates:
        dates = [name for name in table.names[:20] if is_dated(table, name)]
        if len(dates) != 1 or "time" in table.read.columns:
            if clocks:
                raise table.error(
                    0, f"{table.quote(0, clocks[0])} has no date; add a column of dates"
                )
            raise table.lacks("time")
        if table.from_file and not dates[0].startswith(UNTITLED):
            log.info(f"{table.name}: the times are in column {dates[0]!r}.")
    # A date with no time of day. A number in the column `time` is a whole time.
    if ":" not in table.first(dates[0]) and (
        dates[0] != found.get("time") or is_dated(table, dates[0])
    ):
        clocks += [parts["hour"]] if "hour" in parts else unnamed
    return list(dict.fromkeys([dates[0], *clocks[:1]]))


def without_unset(table: Table, name: str) -> Table:
    """Without the rows that are dated on month 0 or day 0, as by a clock that was never set."""
    if (column := table.cells[name]).dtype.kind != "O":
        return table
    return table.keep(~cells_like(column, _UNSET), "their date has a month or day of 0")


def read_times(table: Table, names: list[str], series: Array | None = None) -> pd.DatetimeIndex:
    """The time of each row, from its `time_columns`.

    `series` says whose reading each row is. When clocks go back, a series repeats an hour.
    """
    if len(names) == 1:
        times = _from_column(table, names[0])
    elif ":" in table.first(names[1]):
        dates = pc.replace_substring_regex(as_text(table.cells[names[0]]), r"[ T]00:00(:00)?$", "")
        both = join(dates, as_text(table.cells[names[1]]), between=" ")
        times = _from_text(table, names, both)
    elif plain_name(names[1]) == "hour":
        times = _from_column(table, names[0]) + pd.to_timedelta(read_column(table, names[1]), "h")
    else:
        times = _from_parts(table, names)
    _require_times(table, names, times.isna())
    for title in (*map(table.unit, names), plain_name(names[0])):
        if times.tz is None and (hours := _abbreviations(table).get(title)) is not None:
            times = times.tz_localize(timezone(hours * _HOUR))
    if (zone := named_zone(table.read)) is None:
        return times
    return times.tz_convert(zone) if times.tz else _localise(table, times, zone, series)


def _require_times(table: Table, names: list[str], failed: Any) -> None:
    order = f" with the {_ORDER_NAMES[table.read.date_order]}" if table.read.date_order else ""
    others = "".join(f"with {table.quote(failed.argmax(), name)} " for name in names[1:])
    table.refuse(failed, names, f"{others}is not a time{order}; write it as 2024-01-31 14:30")


def _from_column(table: Table, name: str) -> pd.DatetimeIndex:
    column = table.cells[name]
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "m":
        column = column + pd.Timestamp(0)
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column)
    if name == "Time_ms" and wincc.is_log(table):
        return pd.DatetimeIndex(_wincc_times(table)).round("s")
    if NUMBER.fullmatch(first := table.first(name)) and first.count(".") < 2:
        return _read_serials(table, name)
    codes, distinct = factorized(column) if column.dtype == "category" else (slice(None), column)
    return _from_text(table, [name], as_text(distinct), codes)


def _from_parts(table: Table, names: list[str]) -> pd.DatetimeIndex:
    parts = pd.DataFrame(read_numbers(table, names), columns=list(map(plain_name, names)))
    plausible = parts["year"].between(1700, 2200) & parts.iloc[:, 1:].isin(range(61)).all(axis=1)
    parts = parts.assign(day=parts.get("day", 1)).where(plausible, axis=0)
    return pd.DatetimeIndex(pd.to_datetime(parts, errors="coerce"))


def _from_text(
    table: Table, names: list[str], cells: pa.Array, codes: Array | slice = slice(None)
) -> pd.DatetimeIndex:
    """The times of `cells[codes]`."""
    if (times := _from_iso(table, cells)) is not None:
        return times[codes]
    stamps = split_stamps(pc.utf8_trim(cells, PADDING), _abbreviations(table))
    problem = "names a zone that is unknown or has several meanings; give a place that uses it"
    table.refuse(stamps.unplaced[codes], names[-1], f"{problem} with {option('timezone', 'ZONE')}")
    local = stamps.times[_settle_order(table, names, stamps, codes)]
    if (unstated := np.isnan(stamps.offsets)).all():
        return pd.DatetimeIndex(local)[codes]
    problem = "has no offset from UTC, but other times do; give it one"
    table.refuse(unstated[codes], names[-1], problem)
    return _with_offsets(table, (local - stamps.offsets.astype("m8[s]"))[codes], stamps.offsets)


def _from_iso(table: Table, cells: pa.Array) -> pd.DatetimeIndex | None:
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
    endings = pc.utf8_slice_codeunits(cells, -1 if cells[0].as_py().endswith("Z") else -5)
    examples = [cells[pc.index(endings, end).as_py()] for end in endings.unique()[:9]]
    return _with_offsets(table, times, split_stamps(pa.array(examples), ZONE_HOURS).offsets)


def _settle_order(table: Table, names: list[str], stamps: Stamps, codes: Array | slice) -> str:
    """The order of day, month and year: as the user says, or as only the dates themselves allow."""
    given = table.read.date_order
    tried = [str(given)] if given in stamps.times else list(stamps.times)
    failed = min((np.isnat(stamps.times[order]) for order in tried), key=np.count_nonzero)
    _require_times(table, names, failed[codes])
    if len(tried) == 1:
        return tried[0]
    orders = likely_orders(stamps)
    if len(orders) > 1 and "Time_ms" in table.names and wincc.is_log(table):
        exact = _wincc_times(table)
        errors = {order: abs(stamps.times[order][codes] - exact).max() for order in orders}
        orders = [order for order in orders if errors[order] < np.timedelta64(15, "h")] or orders
    if len(orders) > 1:
        problem = f"does not tell day from month; add {option('date_order', *orders)}"
        table.refuse((stamps.times[orders[0]] != stamps.times[orders[1]])[codes], names, problem)
    log.info(f"{table.name}: the dates have the {_ORDER_NAMES[orders[0]]}.")
    return orders[0]


def _read_serials(table: Table, name: str) -> pd.DatetimeIndex:
    """Packed digits, a spreadsheet's days, Unix time, or time elapsed in a stated unit."""
    numbers = read_numbers(table, [name], spelt=lambda word: np.nan)[:, 0]
    table.refuse(~(np.abs(numbers) < 4e18), name, "is not a time")
    low, high, unit = numbers.min(), numbers.max(), table.unit(name)
    usual = np.median(numbers[:: len(numbers) // _SAMPLE + 1])  # a reset clock writes 0
    if unit not in SECONDS:
        if (packed := _from_digits(numbers, plain_name(name))) is not None:
            return packed
        if low > 10_000 and high < 80_000:
            log.info(f"{table.name}: column {name!r} is read as a spreadsheet's days.")
            return pd.DatetimeIndex(_from_spreadsheet_days(numbers))
        earliest, latest = _UNIX_SECONDS
        fitting = (u for u in ("s", "ms", "us", "ns") if earliest < usual * SECONDS[u] < latest)
        unit = next(fitting, "")
    if not unit or max(-low, high) * SECONDS[unit] > _UNIX_SECONDS[1]:
        advice = "for elapsed time, put its unit in the column's name, as in 'time (s)'"
        raise table.error(0, f"{table.quote(0, name)} is not a date; {advice}")
    times = pd.DatetimeIndex((numbers * (SECONDS[unit] * 1e6)).round().astype("M8[us]"))
    if usual * SECONDS[unit] <= _UNIX_SECONDS[0]:
        return times
    log.info(f"{table.name}: column {name!r} is read as Unix time ({unit}).")
    return times.tz_localize("UTC")


def _from_spreadsheet_days(days: Floats) -> Array:
    """A spreadsheet's days, to the second if they have too few decimals to say more."""
    seconds = (days - _SERIAL_OF_1970) * 86400
    coarse = np.allclose(days, days.round(6), rtol=0, atol=2e-11, equal_nan=True)
    return (seconds.round(0 if coarse else 2) * 1e6).round().astype("M8[us]")


def _from_digits(numbers: Floats, name: str) -> pd.DatetimeIndex | None:
    """Times such as 20240131, if every number is one."""
    width = len(str(int(numbers[0])))
    if width not in range(4, 15, 2) or (width == 4 and name != "year"):
        return None
    first, last = (end // 10 ** (width - 4) for end in (numbers.min(), numbers.max()))
    if first < (1000 if width == 4 else 1900) or last > 2100 or (numbers % 1).any():
        return None
    codes, distinct = pd.factorize(numbers.astype(np.int64))
    times = pd.to_datetime(distinct.astype(str), format=_PACKED[: width - 2], errors="coerce")
    return None if times.hasnans else times[codes]


def _wincc_times(table: Table) -> Array:
    """The times in WinCC's `Time_ms`, which counts millionths of a spreadsheet's days."""
    return _from_spreadsheet_days(read_column(table, "Time_ms") / 1e6)


def _with_offsets(table: Table, utc: Array, offsets: Array) -> pd.DatetimeIndex:
    """Times that were written with `offsets` (seconds): at their one offset, or else in UTC."""
    if (changes := np.ptp(offsets)) and not table.read.timezone:
        advice = option("timezone", "ZONE")
        log.info(f"{table.name}: the offset changes, so times are in UTC; choose with {advice}.")
    zone = UTC if changes else timezone(timedelta(seconds=float(offsets[0])))
    return pd.DatetimeIndex(utc, tz=UTC).tz_convert(zone)


def _abbreviations(table: Table) -> dict[str, float]:
    """Hours east of UTC, by abbreviation. The zone that was named adds its winter and summer."""
    zone = named_zone(table.read)
    seasons: Any = pd.DatetimeIndex(_SEASONS, tz=zone) if zone else ()
    return ZONE_HOURS | {day.tzname().lower(): day.utcoffset() / _HOUR for day in seasons}


def named_zone(read: ReadOptions) -> ZoneInfo | None:
    """The zone that the user named, if any."""
    try:
        return None if read.timezone is None else ZoneInfo(read.timezone)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"unknown timezone {read.timezone!r}; give a name such as Europe/Berlin or UTC"
        ) from None


def _localise(
    table: Table, times: pd.DatetimeIndex, zone: ZoneInfo, series: Array | None
) -> pd.DatetimeIndex:
    """Clock times in a zone. The order of rows tells a repeated hour's two passes apart."""
    summer = np.ones(len(times), bool)
    unclear = np.flatnonzero(times.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").isna())
    if not len(unclear):
        return times.tz_localize(zone)
    unclear = unclear[::-1] if times[0] - times[-1] > _HOUR else unclear
    rows = pd.DataFrame(
        {"time": times[unclear], "series": 0 if series is None else series[unclear]}
    )
    nights = [rows["series"], rows["time"].dt.date]
    second_pass = (rows["time"] < rows["time"].groupby(nights).cummax()).groupby(nights).cummax()
    summer[unclear] = ~(second_pass if series is None else second_pass | rows.duplicated())
    local = times.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
    if local.hasnans:
        row = int(np.argmax(local.isna()))
        raise table.error(row, f"clocks skipped {times[row]} in {zone}; check the timezone")
    return local
