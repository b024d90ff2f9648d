"""Low batteries: a device's own figure says that it will soon fall silent.

A percentage is low near its end. A voltage is low once it has sunk well below the device's usual
one, or lies where a 3 V cell is nearly spent. Zero is no figure: devices on the mains send it, and
so do those that cannot measure their battery.
"""

LOW_PERCENT = 15

SPENT_VOLTS = 1.8, 2.5
"""A healthy single cell of 1.5 V reads less, and a healthy lithium cell more."""

SUNK = 0.8
"""The share of a device's usual voltage that is low, whatever its cell."""

_MOST_VOLTS, _MOST_PERCENT = 5, 100


def is_low(value: float, unit: str = "", usual: float = 0.0) -> bool:
    """Whether one figure is low. Without a unit, its size tells volts, percent and millivolts.

    >>> is_low(9, "%"), is_low(2400, "mV"), is_low(3.0), is_low(2.8, "V", usual=3.6), is_low(0)
    (True, True, False, True, False)
    """
    if unit == "%" or (not unit and _MOST_VOLTS < max(value, usual) <= _MOST_PERCENT):
        return 0 < value <= LOW_PERCENT
    volts = value / 1000 if value > _MOST_PERCENT else value
    return SPENT_VOLTS[0] < volts < SPENT_VOLTS[1] or 0 < value < SUNK * usual
