"""Time zones and daylight saving."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from motewise._runtime.advice import option
from motewise._runtime.arrays import Array
from motewise._runtime.errors import InputError
from motewise._runtime.progress import log
from motewise.files.parsing.table import Table

_RECENT_YEAR = 2024


def with_offsets(table: Table, utc: Array, offsets: Array) -> pd.DatetimeIndex:
    """Times that were written with `offsets` (seconds): at their one offset, or else in UTC."""
    changes = offsets.min() != offsets.max()
    if changes and not table.read.timezone:
        advice = option("timezone", "ZONE")
        log.info(f"{table.name}: the offset changes, so times are in UTC; choose with {advice}.")
    zone = UTC if changes else timezone(timedelta(seconds=float(offsets[0])))
    return pd.DatetimeIndex(utc, tz=UTC).tz_convert(zone)


def in_zone(table: Table, times: pd.DatetimeIndex, series: Array | None) -> pd.DatetimeIndex:
    """The times in the zone that the user named, if any."""
    if (zone := _named_zone(table)) is None:
        return times
    return times.tz_convert(zone) if times.tz else _localise(table, times, zone, series)


def abbreviations(table: Table) -> dict[str, float]:
    """The hours east of UTC of the winter and summer abbreviations of the zone that was named."""
    if (zone := _named_zone(table)) is None:
        return {}
    seasons = [datetime(_RECENT_YEAR, month, 1, tzinfo=zone) for month in (1, 7)]
    hour = timedelta(hours=1)
    return {str(day.tzname()).lower(): (day.utcoffset() or hour * 0) / hour for day in seasons}


def _named_zone(table: Table) -> ZoneInfo | None:
    name = table.read.timezone
    try:
        return None if name is None else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"unknown timezone {name!r}; give a name such as Europe/Berlin or UTC"
        ) from None


def _localise(
    table: Table, times: pd.DatetimeIndex, zone: tzinfo, series: Array | None
) -> pd.DatetimeIndex:
    """Clock times in a zone. The order of rows tells a repeated hour's two passes apart."""
    summer = np.ones(len(times), bool)
    unclear = np.flatnonzero(times.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").isna())
    if not len(unclear):
        return times.tz_localize(zone)
    unclear = unclear[::-1] if times[0] - times[-1] > timedelta(hours=1) else unclear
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
