"""Low batteries: a device's own figure says that it will soon fall silent.

A percentage is low near its end. A voltage is low once it has sunk well below the device's usual
one, or lies where a 3 V cell is nearly spent. Zero is no figure: devices on the mains send it, and
so do those that cannot measure their battery.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from motewise.readings.quantities import words_of
from motewise.readings.record import Record
from motewise.sensing.quality.fault import NTH_WORST, Fault, by_sensor

LOW_PERCENT = 15

SPENT_VOLTS = 1.8, 2.5
"""A healthy single cell of 1.5 V reads less, and a healthy lithium cell more."""

SUNK = 0.8
"""The share of a device's usual voltage that is low, whatever its cell."""

_MOST_VOLTS, _MOST_PERCENT = 5, 100
_BATTERY = re.compile(r"(v?bat(t|tery)?v?|vdd|vcc|supply|volt(age|s)?|level|percent(age)?|m?v| )+")


def is_low(value: float, unit: str = "", usual: float = 0.0) -> bool:
    """Whether one figure is low. Without a unit, its size tells volts, percent and millivolts.

    >>> is_low(9, "%"), is_low(2400, "mV"), is_low(3.0), is_low(2.8, "V", usual=3.6), is_low(0)
    (True, True, False, True, False)
    """
    if unit == "%" or (not unit and _MOST_VOLTS < max(value, usual) <= _MOST_PERCENT):
        return 0 < value <= LOW_PERCENT
    volts = value / 1000 if value > _MOST_PERCENT else value
    return SPENT_VOLTS[0] < volts < SPENT_VOLTS[1] or 0 < value < SUNK * usual


def find_low_batteries(record: Record, times: pd.DatetimeIndex) -> Iterator[tuple[Fault, str]]:
    """Each device whose last few figures were all low, with their unit. `times` are the rounds'."""
    for name, figure in record.figures.items():
        if not _BATTERY.fullmatch(" ".join(words_of(name))):
            continue
        rows, unit = record.of(name).query("value > 0"), figure.quantity.unit
        for sensor, own in by_sensor(rows):
            values, low = own["value"].to_numpy(), 0
            usual = np.median(values[: len(values) // 2 + 1])
            while low < len(values) and is_low(values[-1 - low], unit, usual):
                low += 1
            if low >= min(NTH_WORST, len(values)):
                start = times[1:].searchsorted(own["time"].iloc[-low], "right")
                yield Fault(sensor, "low_battery", start, len(times), values[-1]), unit
