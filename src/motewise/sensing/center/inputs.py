"""Checks on what a caller hands to the fusion center."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError, listed

Budget = int | float | str
Time = pd.Timestamp | date | np.datetime64 | str

USUAL_BUDGET = "20%"
_LARGEST = 1e100
_TRUTHS = {"true": True, "yes": True, "1": True, "1.0": True, "": True}
_TRUTHS |= {"false": False, "no": False, "0": False, "0.0": False}


def polls_in(budget: Budget, sensors: int) -> int:
    """The polls a round that a count, or a share such as "20%" or 0.2, allows among `sensors`."""
    with suppress(TypeError, ValueError):
        percent = isinstance(budget, str) and budget.strip().endswith("%")
        amount = float(str(budget).strip()[:-1]) / 100 if percent else float(budget)
        if (percent and 0 < amount <= 1) or 0 < amount < 1:
            return max(1, round(amount * sensors))
        if amount == 0 or (amount > 0 and amount.is_integer() and not percent):
            return min(int(amount), sensors)
    raise InputError(f"budget is {budget!r}; give a number of polls, or a share such as '20%'")


def timestamp(time: Time) -> pd.Timestamp:
    """A caller's time. A bare number is refused, since it has no unit."""
    if isinstance(time, pd.Timestamp):
        return time
    with suppress(TypeError, ValueError):
        if not isinstance(time, Real) and isinstance(stamp := pd.Timestamp(time), pd.Timestamp):
            return stamp
    raise InputError(f"{time!r} is not a time; give a pandas.Timestamp")


def seconds(times: Any) -> Any:
    """Seconds since 1970 of numpy times, to the microsecond."""
    return times.astype("datetime64[us]").astype(np.int64) / 1e6


def places_of(ids: Iterable[Any], places: Mapping[str, int]) -> Ints:
    """Each id's row in the sensors table."""
    if isinstance(ids, str):
        ids = [ids]
    names = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    try:
        return np.array([places[str(name)] for name in names], np.int64)
    except KeyError:
        strangers = listed(name for name in names if str(name) not in places)
        raise InputError(f"no sensor has the id {strangers}; check the sensors table") from None


def numbers_by_sensor(
    given: "Mapping[Any, Any] | pd.Series[Any]", places: Mapping[str, int], what: str
) -> tuple[Ints, Floats]:
    """The rows and numbers of a mapping from ids. What is missing or infinite becomes NaN."""
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"give each {what} by sensor id, as a dict or a pandas Series")
    rows = places_of(given.keys(), places)
    items = given.tolist() if isinstance(given, pd.Series) else list(given.values())
    values = np.empty(len(rows))
    for index, item in enumerate(items):
        try:
            values[index] = np.nan if item is None or item is pd.NA else float(item)
        except (TypeError, ValueError, OverflowError):
            name = str(list(given.keys())[index])
            raise InputError(f"the {what} of {name!r} is {item!r}, which is no number") from None
    return rows, usable(values)


def usable(values: Floats) -> Floats:
    """NaN in place of what is infinite, or so large that its square would be."""
    return np.where(np.abs(values) < _LARGEST, values, np.nan)


def pollable_column(sensors: pd.DataFrame, usual: bool = True) -> Bools:
    """The table's `pollable` column, where an empty cell means yes, or else `usual` for all."""
    if "pollable" not in sensors:
        return np.full(len(sensors), usual)
    words = sensors["pollable"].astype("string").fillna("").str.strip().str.lower()
    if len(unclear := sensors["id"][~words.isin(list(_TRUTHS))]):
        raise InputError(f"column 'pollable' must be true or false; see sensor {listed(unclear)}")
    return np.array([_TRUTHS[word] for word in words])
