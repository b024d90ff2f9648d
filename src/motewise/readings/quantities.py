"""What sensors measure. One table knows each quantity's names, its range and its kind.

Its units are those of one measure in `units.py`, and `error_codes.py` judges values by its range.
"""

import re
import unicodedata
from collections.abc import Mapping
from enum import StrEnum
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from motewise._runtime.arrays import Floats
from motewise._runtime.errors import InputError
from motewise.readings.error_codes import OVERSHOOT
from motewise.readings.units import FACTS, convert, measure_of

UNNAMED = "value"
"""The name of a lone quantity that was given none."""

Range = tuple[float | None, float | None]
"""The least and the most; None leaves that side open."""

Bounds = Range | Mapping[str, Range]
"""One range, or one for each quantity's name."""


class Kind(StrEnum):
    """How a quantity's readings combine over time.

    >>> describe("rainfall").kind == Kind.TOTAL
    True
    """

    LEVEL = "level"
    """It has a value at every moment, as a temperature has."""
    COUNTER = "counter"
    """It only grows until it is reset, as a meter does."""
    TOTAL = "total"
    """Each reading is the amount since the one before, as with rain."""
    ANGLE = "angle"
    """It wraps at 360 degrees."""
    STATE = "state"
    """It is one of a few values, such as open and shut."""


_ANY, _POSITIVE, _PERCENT = (-inf, inf), (0.0, inf), (0.0, 100.0)


class _Known(NamedTuple):
    """A row of the table of quantities, which `facts.toml` explains."""

    range: tuple[float, float] = _ANY
    suffixes: str = ""
    words: str = ""
    kind: str = Kind.LEVEL


_QUANTITIES: dict[str, _Known] = {name: _Known(**row) for name, row in FACTS["quantities"].items()}

SUFFIXES = {word: name for name, known in _QUANTITIES.items() for word in known.suffixes.split()}
"""The quantity that each ending of a column's name stands for."""

_ABOUT_THE_DEVICE = re.compile(
    r"\b(v?bat(t|tery)?v?|vdd|vcc|rssi|snr|lqi|linkquality|link quality|signal|tx|uptime|tamper"
    r"|seq|sequence|f ?cnt|f ?port|messages?|msg|(movement|frame|packet|accumulation) count(er)?"
    r"|firmware|hardware|version|protocol|sub ?band|downlink|ptemp|(device|cpu|mcu) temp\w*"
    r"|supervisory|comm error|interval|calibration|sensitivity|timeout|threshold|outage count"
    r"|spreading factor|boot count|(device|event|sensor|node) (type|model)|rsr[pq]|sinr|heap"
    r"|uplinks?|packets?|pkt|crc|checksum|fw|vsupply|solar volt\w*|(sys)?timestamp|flags?)\b"
    r"|^(counter|(acceleration|accel) [xyz]|sf|dr|freq[12]?|noise floor|channel|port|status|mode"
    r"|ok|err|(gps )?(lat|lon|lng|latitude|longitude|altitude|hdop|sats|satellites))$"
)
_CELL_VOLTS = (0.8, 6.5)

_DIFFERENCE = re.compile(r"delta|diff\w*|change|anomaly|offset|error|flux|rate|trend|log\d*")
_NEVER_NEGATIVE = ("concentration", "mass concentration", "light", "g/m3", "mg/l", "mg/kg", "ntu")
"""Measures, and units that have none."""

_NO_UNIT = "no unit"
_SAMPLE = 200_000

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
    kind: Kind = Kind.LEVEL

    @property
    def label(self) -> str:
        """The name and unit, for an axis or a heading."""
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def range(self) -> tuple[float, float]:
        """`low` and `high`."""
        return self.low, self.high

    def within(self, bounds: Bounds | None) -> Self:
        """With the range that a user's `bounds` state for it, if they do."""
        given = bounds.get(self.name) if isinstance(bounds, Mapping) else bounds
        low, high = self.range if given is None else as_range(given, "bounds")
        return self._replace(low=low, high=high)

    def fitting(self, readings: Floats) -> Self:
        """Without a bound that the readings plainly contradict.

        A name can mislead, as with humidity in tenths of a percent.
        """
        values = readings[:: readings.size // _SAMPLE + 1]
        slack = OVERSHOOT * (self.high - self.low) if self.high < inf else 0.0
        few = _CONTRARY_SHARE * np.isfinite(values).sum()
        below, above = (
            len(outside) > few and len(np.unique(outside)) > _CONTRARY_VALUES
            for outside in (values[values < self.low - slack], values[values > self.high + slack])
        )
        return self._replace(low=-inf if below else self.low, high=inf if above else self.high)


def describe(name: str, unit: str = "", bounds: Bounds | None = None) -> Quantity:
    """A quantity with its kind, and its stated `bounds` or else those known from its name or unit.

    >>> describe("RelativeHumidity").range, describe("level", "m", bounds=(0, None)).range
    ((0.0, 100.0), (0.0, inf))
    """
    words = words_of(name)
    words += ["windspeed"] * ({"wind", "speed"} <= {*words})
    rows = (row for row in _QUANTITIES.values() if any(re.fullmatch(row.words, w) for w in words))
    (low, high), _, _, kind = next(rows, _Known())
    ends = low, high
    measure = measure_of(unit)
    if any(map(_DIFFERENCE.fullmatch, words)):
        ends, kind = _ANY, Kind.LEVEL
    elif measure == "temperature":
        ends = round(convert(0, "K", unit), 2), inf
    elif measure == "percentage":
        ends = _PERCENT
    elif measure == "energy":
        kind = Kind.COUNTER
    # Humidity in a unit other than percent has no ceiling.
    elif _plain(measure).replace("^", "") in _NEVER_NEGATIVE or (ends == _PERCENT and unit):
        ends = _POSITIVE
    return Quantity(name, unit, *ends, Kind(kind)).within(bounds)


def words_of(name: str) -> list[str]:
    """The plain words of a name such as `lastDownlinkRssi` or `Hum_SHT`."""
    return re.findall(r"[a-z0-9]+", _plain(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)))


def describes_device(name: str, values: Floats) -> bool:
    """Whether a quantity tells of the device, as its battery and signal do, and not of the field.

    A plain `voltage` is the battery's if it is that of a cell or two, in volts or millivolts.

    >>> [describes_device("voltage", np.array([usual])) for usual in (3.1, 2950, 230)]
    [True, True, False]
    """
    words = " ".join(words_of(name))
    if not re.fullmatch("(supply )?volt(age|s)?( m?v)?", words):
        return bool(_ABOUT_THE_DEVICE.search(words))
    usual = pd.Series(values.flat[:: values.size // _SAMPLE + 1]).median()
    return any(_CELL_VOLTS[0] < usual / scale < _CELL_VOLTS[1] for scale in (1, 1000))


def title_of(quantity: Quantity) -> str | None:
    """What a frame's columns are called, so that `from_title` knows their quantity again.

    >>> title_of(describe("co2", "ppm")), title_of(describe("co2")), title_of(describe("zinc"))
    ('co2 (ppm)', 'co2', 'zinc (no unit)')
    """
    if quantity.unit or quantity.name in SUFFIXES:
        return quantity.label
    return None if quantity.name == UNNAMED else f"{quantity.name} ({_NO_UNIT})"


def from_title(title: object) -> tuple[str, str]:
    """The name and unit in a `title_of`. Both are empty for a title such as `id` or `room`."""
    if found := re.fullmatch(r"(.+) \((.+)\)", str(title)):
        return found[1], found[2].removeprefix(_NO_UNIT)
    return str(title) if title in SUFFIXES else "", ""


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


def _plain(text: str) -> str:
    """Lower case, without accents, raised or lowered digits, or the micro sign."""
    letters = unicodedata.normalize("NFKD", text).lower().replace("\u03bc", "u").replace("_", " ")
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
