"""Times written as numbers."""

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Array, Floats
from motewise._runtime.progress import log
from motewise.files.parsing.numbers import read_numbers
from motewise.files.parsing.roles import SECONDS, plain_name
from motewise.files.parsing.table import Table

_SERIAL_OF_1970 = 25569
_SAMPLE = 1000
_UNIX_SECONDS = (2e8, 4e9)
_DIGITS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def read_serials(table: Table, name: str) -> pd.DatetimeIndex:
    """Packed digits, a spreadsheet's days, Unix time, or time elapsed in a stated unit."""
    numbers = read_numbers(table, [name], spelt=lambda word: np.nan)[:, 0]
    if not (valid := np.abs(numbers) < 4e18).all():
        raise table.error(valid.argmin(), f"{table.quote(valid.argmin(), name)} is not a time")
    low, high, unit = numbers.min(), numbers.max(), table.unit(name)
    usual = np.median(numbers[:: len(numbers) // _SAMPLE + 1])  # a reset clock writes 0
    if unit not in SECONDS:
        if (packed := _from_digits(numbers, plain_name(name))) is not None:
            return packed
        if low > 10_000 and high < 80_000:
            log.info(f"{table.name}: column {name!r} is read as a spreadsheet's days.")
            return pd.DatetimeIndex(from_spreadsheet_days(numbers))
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


def from_spreadsheet_days(days: Floats) -> Array:
    """A spreadsheet's days, to the second if they have too few decimals to say more."""
    seconds = (days - _SERIAL_OF_1970) * 86400
    coarse = np.allclose(days, days.round(6), rtol=0, atol=2e-11, equal_nan=True)
    return (seconds.round(0 if coarse else 2) * 1e6).round().astype("M8[us]")


def _from_digits(numbers: Floats, name: str) -> pd.DatetimeIndex | None:
    """Times such as 20240131, if every number is one."""
    width = len(str(int(numbers[0])))
    if width not in _DIGITS or (width == 4 and name != "year"):
        return None
    first, last = (end // 10 ** (width - 4) for end in (numbers.min(), numbers.max()))
    if first < (1000 if width == 4 else 1900) or last > 2100 or (numbers % 1).any():
        return None
    codes, distinct = pd.factorize(numbers.astype(np.int64))
    times = pd.DatetimeIndex(
        pd.to_datetime(distinct.astype(str), format=_DIGITS[width], errors="coerce")
    )
    return None if times.hasnans else times.as_unit("us")[codes]
