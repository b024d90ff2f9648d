"""Checks on what a caller hands to the fusion center."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.errors import InputError, listed, unknown
from motewise.readings.quantities import UNNAMED

Budget = int | float | str
Time = pd.Timestamp | date | np.datetime64 | str
Told: TypeAlias = "Mapping[Any, Any] | pd.Series[Any] | pd.DataFrame"

USUAL_BUDGET = "20%"
_NESTED = tuple, Mapping, pd.Series
_LARGEST = 1e100


def polls_in(budget: Budget, sensors: int) -> int:
    """The polls a round that a count, or a share such as "20%" or 0.2, allows among `sensors`."""
    if type(budget) is int and budget >= 0:
        return min(budget, sensors)
    with suppress(TypeError, ValueError):
        percent = isinstance(budget, str) and budget.strip().endswith("%")
        amount = float(str(budget).strip()[:-1]) / 100 if percent else float(budget)
        if (percent and 0 < amount <= 1) or 0 < amount < 1:
            return max(1, round(amount * sensors))
        if amount == 0 or (amount > 0 and amount.is_integer() and not percent):
            return min(int(amount), sensors)
    raise InputError(f"budget is {budget!r}; give a number of polls, or a share such as '20%'")


def by_quantity(given: Any, what: str, names: Collection[str]) -> Mapping[str, Any]:
    """An argument by its quantities' names, which it may leave out if there is only one."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return given
    if len(names) > 1:
        raise InputError(f"{what} does not say which of {listed(names)} it is for; give it by name")
    return dict.fromkeys(names, given)


def errors_by_quantity(error: Any, names: Collection[str]) -> Mapping[str, float]:
    """The stated error of each quantity that has one."""
    require_quantities(errors := by_quantity(error, "error", names), names)
    if error == {} or not all(isinstance(one, Real) and float(one) >= 0 for one in errors.values()):
        raise InputError(f"error should be a number, 0 or more, not {listed(errors.values())}")
    return errors


def timestamp(time: Time, reached: pd.Timestamp | None) -> pd.Timestamp:
    """A caller's time, which may not be before the one that the center has `reached`."""
    stamp: Any = time
    if not isinstance(time, pd.Timestamp | Real):  # a bare number has no unit
        with suppress(TypeError, ValueError):
            stamp = pd.Timestamp(time)
    if not isinstance(stamp, pd.Timestamp):
        raise InputError(f"{time!r} is not a time; give a pandas.Timestamp")
    if reached and (stamp.tz is None) != (reached.tz is None):
        raise InputError(
            f"{stamp} and the center's time, {reached}, cannot be compared; "
            "give every time a time zone, or none"
        )
    if reached and stamp < reached:
        raise InputError(f"{stamp} is in the past: the center has reached {reached}")
    return stamp


def places_of(ids: Iterable[Any], places: Mapping[str, int]) -> Ints:
    """Each id's row in the sensors table."""
    names = [ids] if isinstance(ids, str) else ids.tolist() if hasattr(ids, "tolist") else [*ids]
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
    try:
        values = np.fromiter(items, float, len(items))
    except (TypeError, ValueError, OverflowError):
        pairs = zip(given.keys(), items, strict=True)
        values = np.array([_number(item, f"the {what} of {str(name)!r}") for name, item in pairs])
    return rows, usable(values)


def _number(item: Any, what: str) -> float:
    try:
        return np.nan if item is None or item is pd.NA else float(item)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} is {item!r}, which is no number") from None


def readings_by_quantity(
    given: Told, names: Sequence[str], places: Mapping[str, int]
) -> dict[str, tuple[Ints, Floats]]:
    """The rows and numbers of each quantity that `given` holds, in any of its forms."""
    parts: dict[Any, Any]
    if isinstance(given, pd.DataFrame):
        parts = dict((given.set_index("id") if "id" in given else given).items())
    elif not isinstance(given, Mapping | pd.Series) or (len(names) == 1 and _is_flat(given)):
        parts = {names[0]: given}
    else:
        parts = {name: {} for name in names}
        for name, sensor, value in _cells(given, names, places):
            parts.setdefault(name, {})[sensor] = value
    require_quantities(parts, names)
    return {name: numbers_by_sensor(part, places, "reading") for name, part in parts.items()}


def _is_flat(given: "Mapping[Any, Any] | pd.Series[Any]") -> bool:
    if isinstance(given, pd.Series):
        return given.index.nlevels == 1
    kinds = {*map(type, given), *map(type, given.values())}
    return not any(issubclass(kind, _NESTED) for kind in kinds)


def _cells(
    given: Any, names: Sequence[str], places: Mapping[str, int]
) -> Iterator[tuple[Any, Any, Any]]:
    """Quantity, id and value. Keys may be pairs or nested, with the id first or second."""
    for key, item in given.items():
        if isinstance(item, Mapping | pd.Series):
            pairs = [(key, inner, value) for inner, value in item.items()]
        elif isinstance(key, tuple) and len(key) == 2:
            pairs = [(key[0], key[1], item)]
        elif len(names) == 1 or pd.isna(item) is True:
            pairs = [(key, name, item) for name in names]
        else:
            raise InputError(
                f"the reading of {key!r} does not say which of {listed(names)} it is; "
                "give {id: {quantity: value}}"
            )
        for first, second, value in pairs:
            id_first = second in names or (str(first) in places and first not in names)
            yield (second, first, value) if id_first else (first, second, value)


def require_quantities(given: Iterable[Any], names: Collection[str]) -> None:
    """Refuse a name that is none of a center's quantities."""
    for name in given:
        if name not in names:
            advice = "; name them in `quantities`" if list(names) == [UNNAMED] else ""
            raise InputError(unknown("quantity", str(name), names) + advice)


def usable(values: Floats) -> Floats:
    """NaN in place of what is infinite, or so large that its square would be."""
    return np.where(np.abs(values) < _LARGEST, values, np.nan)


def pollable_column(sensors: pd.DataFrame, usual: bool = True) -> Bools:
    """The `pollable` column as `read_sensors` gives it, or else `usual` for all."""
    return np.full(len(sensors), sensors.get("pollable", usual), bool)
