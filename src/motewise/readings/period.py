"""A period between two dates, and the part of a record that lies in it."""

from dataclasses import replace
from datetime import date, datetime, time, tzinfo
from typing import Any

import pandas as pd

from motewise._runtime.errors import InputError
from motewise.readings.record import Record
from motewise.readings.times import seconds

_FOREVER = 1e18


def period(
    start: str | date | None, end: str | date | None, zone: tzinfo | None = None
) -> tuple[float, float]:
    """The first and the last moment of a period, in seconds since 1970.

    A date as `end` includes its whole day. Times with no offset are in `zone`, or else in UTC.
    """
    first, last = _moment(start, time.min, zone, -_FOREVER), _moment(end, time.max, zone, _FOREVER)
    if first > last:
        raise InputError(f"the period would end on {end}, before it starts on {start}")
    return first, last


def _moment(given: str | date | None, clock: time, zone: tzinfo | None, otherwise: float) -> float:
    if given is None:
        return otherwise
    try:
        moment = datetime.fromisoformat(text := str(given).strip())
    except ValueError:
        raise InputError(f"{given!r} is no time; write 2025-03-07 or 2025-03-07T14:30") from None
    if len(text) <= len("2025-03-07"):
        moment = datetime.combine(moment, clock)
    return pd.Timestamp(moment.replace(tzinfo=moment.tzinfo or zone)).timestamp()


def within(record: Record, first: float, last: float) -> Record:
    """The record with all its devices, but only what they sent from `first` to `last`."""

    def inside(times: Any) -> Any:
        return (first <= seconds(times)) & (seconds(times) <= last)

    if (uplinks := record.uplinks) is not None:
        record = replace(record, uplinks=uplinks[inside(uplinks["time"].array)])
    return record.changed(lambda own: own.part(inside(own.times)))
