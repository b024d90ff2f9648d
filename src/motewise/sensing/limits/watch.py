"""The one rule that judges readings against limits, in files, in a center and in the service.

Each reading is judged at its own time, and nothing is averaged or estimated.

- An excursion starts at a reading outside a limit, and ends at the next reading inside. Silence
  and error codes never end it. It counts once it has lasted for the sensor's `alert_delay`.
- A sensor that crosses again within `CALM_READINGS` readings is hovering. That excursion goes on
  until the sensor has stayed inside for as many readings, or has swung well back from its worst.
  Its end is still the reading with which it came back. The swing doubles each time that it is
  followed at once by another crossing, since noise alone was then enough for it.
- A sensor is unknown from an error code, or from the end of the silence that it may keep, until
  its next good reading.
"""

from enum import StrEnum
from math import inf, nan

import numpy as np

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.compiling import kernel

CALM_READINGS = 24

_AT_ONCE = 6
"""In readings."""

_SWING_OF_RANGE, _SWING_OF_LIMIT, _SWING_AT_ZERO = 0.25, 0.15, 1.0
"""A swing is a share of the range between two limits, or of a lone limit, or one unit at zero."""

SIDE, START, END, WORST, RAISED, HOVERS, CALM = range(7)
"""The columns of a sensor's standing. `SIDE` is 1 above, -1 below, and 0 with no excursion open.
`HOVERS` is the number of swings that end the excursion, and 0 if any reading inside does."""

FRESH = (0, nan, nan, nan, 0, 0, CALM_READINGS)
"""The standing of a sensor that has not crossed lately."""


class State(StrEnum):
    """Where a sensor stands. One that was last read outside stays so, whatever it does then."""

    INSIDE = "inside"
    OUTSIDE = "outside"
    UNKNOWN = "unknown"


def alerting(standing: Floats, delay: Floats, now: float) -> Bools:
    """Whose open excursion counts by `now`. A sensor that fell silent outside is still outside."""
    waited = (standing[:, RAISED] > 0) | (now - standing[:, START] > delay)
    return np.asarray((standing[:, SIDE] != 0) & waited)


def worst_at_each_time(rules: Floats, sensors: Ints, times: Floats, values: Floats) -> Ints:
    """The readings that count, by sensor and time. Of several at one time, the worst does."""
    excess = np.fmax(values - rules[1, sensors], rules[0, sensors] - values)
    order = np.lexsort((values, excess, times, sensors))
    return order[np.diff([sensors[order], times[order]], append=-inf).any(axis=0)]


def follow(standing: Floats, rules: Floats, sensors: Ints, times: Floats, values: Floats) -> Floats:
    """Move each sensor's `standing` on, in place, by good readings in order of time.

    `rules` is (3, n): the low limits, the high limits and the delays. The result is the standings
    of the excursions that ended.
    """
    closed = np.empty((len(values), len(FRESH)))
    return closed[: _follow(standing, rules, sensors, times, values, closed)]


@kernel(allocates=False)
def _follow(
    standing: Floats, rules: Floats, sensors: Ints, times: Floats, values: Floats, closed: Floats
) -> int:
    count = 0
    for at in range(len(values)):
        own, time, value = standing[sensors[at]], times[at], values[at]
        low, high, delay = rules[0, sensors[at]], rules[1, sensors[at]], rules[2, sensors[at]]
        side = 1 if value > high else -1 if value < low else 0
        if own[SIDE] and not own[RAISED] and time - own[START] > delay:
            own[RAISED], own[CALM] = 1, 0
        own[CALM] += 1
        if own[SIDE] and side != own[SIDE]:
            if np.isnan(own[END]):
                own[END] = time
            swing = _SWING_OF_RANGE * (high - low)
            if swing == inf:
                swing = _SWING_OF_LIMIT * abs(high if own[SIDE] > 0 else low) or _SWING_AT_ZERO
            near = not side and abs(own[WORST] - value) < own[HOVERS] * swing
            if not (own[RAISED] and near and own[CALM] < CALM_READINGS):
                for column in range(len(own)):
                    closed[count, column] = own[column]
                count, own[SIDE] = count + int(own[RAISED]), 0
        if side:
            if not own[SIDE]:
                own[SIDE], own[START], own[WORST], own[RAISED] = side, time, value, 0
                lately, at_once = own[CALM] <= CALM_READINGS, own[CALM] <= _AT_ONCE
                own[HOVERS] = max(lately, 2 * own[HOVERS] * at_once)
            own[END], own[WORST] = nan, side * max(side * own[WORST], side * value)
            if own[RAISED] or time - own[START] >= delay:
                own[RAISED], own[CALM] = 1, 0
    return count
