"""What the sensors measure: a quantity's name, its unit, and the range that physics allows it."""

import re
import unicodedata
from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError

UNNAMED = "value"
"""The name of a lone quantity that was given none."""

Range = tuple[float | None, float | None]
"""The least and the most; None leaves that side open."""

Bounds = Range | Mapping[str, Range]
"""One range, or one for each quantity's name."""

_ANY, _POSITIVE, _PERCENT = (-inf, inf), (0.0, inf), (0.0, 100.0)
_BY_UNIT = {
    **dict.fromkeys(["%", "%rh", "rh%", "%rf", "percent"], _PERCENT),
    **dict.fromkeys(["ppm", "ppb", "ug/m3", "mg/m3", "g/m3", "mg/l", "mg/kg"], _POSITIVE),
    **dict.fromkeys(["lx", "lux", "ntu", "kelvin"], _POSITIVE),
    **dict.fromkeys(["°c", "degc", "celsius"], (-273.15, inf)),
    **dict.fromkeys(["°f", "degf", "fahrenheit"], (-459.67, inf)),
}
# The first pattern that matches a word of the name decides.
_DIFFERENCE = re.compile(r"delta|diff\w*|change|anomaly|offset|error|flux|rate|trend|log\d*")
_BY_WORD = (
    (re.compile(r"temp\w*|dew\w*"), _ANY),
    (re.compile(r"abs|absolute|specific"), _POSITIVE),
    (re.compile(r"(rel|relative)?(hum|humid|humidity)\d*|rh\d*|luftfeuchte|humidite"), _PERCENT),
    (re.compile(r"e?co2?|pm\d*|no[2x]|so2|o3|ozone|nh3|ch4|h2s|t?voc|hcho|radon"), _POSITIVE),
    (re.compile(r"dust|aqi|concentration|turbidity|occupancy|count"), _POSITIVE),
    (re.compile(r"light|lux|illuminance|rain|rainfall|precipitation|windspeed"), _POSITIVE),
    (re.compile(r"ph"), (0.0, 14.0)),
)

_OVERSHOOT = 0.1
"""How far a real sensor may read past a closed range, as a share of the range."""

_CONTRARY_SHARE, _CONTRARY_VALUES = 0.05, 10
"""A bound is dropped if this share of the readings pass it, with more values than codes have."""


class Quantity(NamedTuple):
    """Something that sensors measure. No estimate of it leaves `low`..`high`.

    >>> Quantity("humidity", "%", 0, 100).label
    'humidity (%)'
    """

    name: str = UNNAMED
    unit: str = ""
    """Empty if it is not known."""
    low: float = -inf
    high: float = inf

    @property
    def label(self) -> str:
        """The name and unit, for an axis or a heading."""
        return f"{self.name} ({self.unit})" if self.unit else self.name


def describe(name: str, unit: str = "", bounds: Bounds | None = None) -> Quantity:
    """A quantity with its stated `bounds`, or else those known from its name or unit.

    >>> describe("RelativeHumidity")
    Quantity(name='RelativeHumidity', unit='', low=0.0, high=100.0)
    >>> describe("level", "m", bounds=(0, None))
    Quantity(name='level', unit='m', low=0.0, high=inf)
    """
    return Quantity(name, unit, *(_stated(name, bounds) or _known_range(name, unit)))


def quantity_of(readings: pd.DataFrame, bounds: Bounds | None = None) -> Quantity:
    """The quantity of a frame from `read_quantities`.

    A name can mislead, as with humidity in tenths of a percent. So a bound that was not stated is
    dropped if the readings plainly contradict it.
    """
    name = str(readings.attrs.get("quantity", UNNAMED))
    quantity = describe(name, readings.attrs.get("unit", ""), bounds)
    low, high = quantity.low, quantity.high
    if _stated(name, bounds) or (low, high) == _ANY:
        return quantity
    values = readings.to_numpy(float)
    values = values[np.isfinite(values)]
    slack = _OVERSHOOT * (high - low) if high < inf else 0.0

    def contradict(outside: Floats) -> bool:
        many = len(outside) > _CONTRARY_SHARE * len(values)
        return many and len(np.unique(outside)) > _CONTRARY_VALUES

    return quantity._replace(
        low=-inf if contradict(values[values < low - slack]) else low,
        high=inf if contradict(values[values > high + slack]) else high,
    )


def column_for(sensors: pd.DataFrame, column: str, quantity: str) -> Floats:
    """A sensors table's numbers for one quantity: `deadband_co2`, or else `deadband`, or NaN."""
    values = np.full(len(sensors), np.nan)
    spelt = {str(name).casefold(): name for name in sensors}
    for name in (column, f"{column}_{quantity}".casefold()):
        if name in spelt:
            given = sensors[spelt[name]].to_numpy(float, na_value=np.nan)
            values = np.where(np.isnan(given), values, given)
    return values


def as_range(given: Any, what: str) -> tuple[float, float]:
    """A caller's pair of low and high, with infinities for its open sides."""
    try:
        low, high = (np.inf, 0) if isinstance(given, str) else given
        low, high = -inf if pd.isna(low) else float(low), inf if pd.isna(high) else float(high)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise InputError(f"{what} is {given!r}; give (low, high), with None for an open side")
    return low, high


def _stated(name: str, bounds: Bounds | None) -> tuple[float, float] | None:
    given = bounds.get(name) if isinstance(bounds, Mapping) else bounds
    return None if given is None else as_range(given, "bounds")


def _known_range(name: str, unit: str) -> tuple[float, float]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    words = re.findall(r"[a-z0-9]+", _plain(spaced).replace("wind speed", "windspeed"))
    if any(map(_DIFFERENCE.fullmatch, words)):
        return _ANY
    unit = re.sub(r"[ ^]", "", _plain(unit))
    if unit in _BY_UNIT:
        return _BY_UNIT[unit]
    known = next((ends for word, ends in _BY_WORD if any(map(word.fullmatch, words))), _ANY)
    # Humidity in a unit other than percent has no ceiling.
    return _POSITIVE if known == _PERCENT and unit else known


def _plain(text: str) -> str:
    """Lower case, without accents, raised or lowered digits, or the micro sign."""
    letters = unicodedata.normalize("NFKD", text).lower().replace("\u03bc", "u").replace("_", " ")
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
