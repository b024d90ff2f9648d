"""Finding things in the JSON that gateways and devices' decoders write."""

import re
from base64 import b64decode
from datetime import datetime, tzinfo
from functools import lru_cache
from math import nan
from typing import Any

from motewise.readings.units import symbol_of, unit_after

Json = dict[str, Any]

Leaf = tuple[str, Any, Any]
"""A field's name, its value, and its own time as it was written, or None."""

UNREADABLE = (
    ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, OSError,
)  # fmt: skip
"""What reading a stranger's JSON can raise."""

LARGEST_VALUE, _LARGEST_TIME = 1e100, 9e9
_TIME_KEY = re.compile(
    r"[_@]?(((sample|measure(ment)?|record|reading|sys)_?)?time_?(stamp)?|ts|tst|date_?(time)?"
    r"|epoch|(measured|received|created|recorded)_?at)",
    re.IGNORECASE,
)
_NAMING_KEYS = ("variable", "name", "label", "measurementId", "type")


def find(document: Any, path: str) -> Any:
    """What JSON holds at keys or list positions that are joined by dots; None if nothing."""
    if type(document) is dict and path and "." not in path:  # as for most fields of most messages
        return document.get(path)
    try:
        for key in path.split("."):
            document = document[int(key)] if isinstance(document, list) else document.get(key)
    except UNREADABLE:
        return None
    return document if path else None


def find_each(documents: list[Any], paths: str) -> list[Any]:
    """`find` for many documents. Of paths that `|` divides, the first that holds anything counts.

    >>> find_each([{"a": {"b": 1}}, {"c": [2]}, {}], "a.b|c.0")
    [1, 2, None]
    """
    path, _, others = paths.partition("|")
    found = documents
    for key in path.split("."):
        found = [one.get(key) if type(one) is dict else one and find(one, key) for one in found]
    if others and (lacking := [at for at, one in enumerate(found) if one is None]):
        for at, one in zip(
            lacking, find_each([documents[at] for at in lacking], others), strict=True
        ):
            found[at] = one
    return found


@lru_cache
def is_time_key(key: str) -> bool:
    """Whether a key is a usual name for a time."""
    return bool(_TIME_KEY.fullmatch(key))


def time_in(document: Json) -> Any:
    """What a JSON object holds under a usual name for a time, or None."""
    return next((document[key] for key in document if is_time_key(key)), None)


def leaves(branch: Json, path: str = "", stamp: Any = None) -> list[Leaf]:
    """Every value in a decoder's output, however it is nested.

    The entries of a list that have their own times are buffered readings, which are named as
    fresh ones are. An object with a `value` is one reading, which may state its name and unit.

    >>> leaves({"air": {"co2": 600}, "history": [{"timestamp": 60, "temp": 4}]})
    [('air.co2', 600, None), ('temp', 4, 60)]
    >>> leaves({"data": [{"variable": "level", "value": 3, "unit": "cm"}]})
    [('level (cm)', 3, None)]
    """
    if (value := branch.get("value", branch.get("measurementValue"))) is not None:
        name = next((branch[key] for key in _NAMING_KEYS if key in branch), "")
        if name := str(branch.get("displayName") or name or path[:-1]):
            unit = branch.get("unit")
            return [(f"{name} ({unit})" if unit else name, value, stamp)]
    found: list[Leaf] = []
    for key, value in branch.items():
        if type(value) is dict:
            found += leaves(value, f"{path}{key}.", stamp)
        elif type(value) is list:
            for entry in value:
                own = time_in(entry) if type(entry) is dict else None
                if own is None and not find(entry, "value") and not find(entry, "measurementId"):
                    found.append((path + key, "a list without times", stamp))
                else:
                    found += leaves(entry, path, own or stamp)
        elif stamp is None or not is_time_key(key):
            found.append((path + key, value, stamp))
    return found


def hexadecimal(eui: str) -> str:
    """An EUI or an address in lower case, though ChirpStack 3 may write it in base 64."""
    is_base64 = re.fullmatch(r"[A-Za-z0-9+/]{11}=", eui)
    return b64decode(eui).hex() if is_base64 else eui.lower().encode(errors="replace").decode()


def number_and_unit(value: Any) -> tuple[float, str]:
    """The number in a field, which may be text such as `2.8V`, and its unit. NaN if it has none."""
    unit = unit_after(value) if isinstance(value, str) else ""
    try:
        number = float(value.removesuffix(unit) if unit else value)
    except UNREADABLE:
        return nan, ""
    return number if abs(number) < LARGEST_VALUE else nan, symbol_of(unit)


def parse_time(given: Any, zone: tzinfo | None = None) -> float:
    """Seconds since 1970, from ISO 8601, or from seconds or milliseconds since 1970.

    A time with no offset is in `zone`, or else in this computer's.
    """
    if isinstance(given, str):
        try:
            time = datetime.fromisoformat(given)
            given = (time if time.tzinfo else time.replace(tzinfo=zone)).timestamp()
        except ValueError:
            given = float(given)
    seconds = float(given / 1000 if given > 1e11 else given)
    if isinstance(given, bool) or not abs(seconds) < _LARGEST_TIME:
        raise ValueError("not a time")
    return seconds
