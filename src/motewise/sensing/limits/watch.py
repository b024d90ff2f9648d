"""The one rule that judges readings against limits, in files, in a center and in the service.

Each reading is judged at its own time, and nothing is averaged or estimated.

- An excursion starts at a reading outside a limit, and ends at the next reading inside. Silence
  and error codes never end it. It counts once it has lasted for the sensor's `alert_delay`.
- A sensor that crosses again within `CALM_READINGS` readings is hovering. That excursion goes on
  until the sensor has stayed inside for as many readings, or has swung well back from its worst.
  Its end is still the reading with which it came back.
- A sensor is unknown from an error code, or from the end of the silence that it may keep, until
  its next good reading.
"""

from enum import StrEnum
from math import inf, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from motewise._runtime.arrays import Bools, Floats, Ints
from motewise._runtime.compiling import kernel

CALM_READINGS = 24

_SWING_OF_RANGE, _SWING_OF_LIMIT, _SWING_AT_ZERO = 0.25, 0.15, 1.0
"""A swing is a share of the range between two limits, or of a lone limit, or one unit at zero."""

STUCK = -1
"""A quality beside those of `Quality`. The reading counts if it is outside, and is else unknown."""

SIDE, START, END, WORST, RAISED, HOVERS, CALM = range(7)
"""The columns of a sensor's standing. `SIDE` is 1 above, -1 below, and 0 with no excursion open."""

FRESH = (0, nan, nan, nan, 0, 0, CALM_READINGS)
"""The standing of a sensor that has not crossed lately."""


class State(StrEnum):
    """Where a sensor stands. One that was last read outside stays so, whatever it does then."""

    INSIDE = "inside"
    OUTSIDE = "outside"
    UNKNOWN = "unknown"


class Excursion(NamedTuple):
    """A time outside one limit. Times are in seconds."""

    start: float
    end: float
    """The reading that came back inside, or the latest good reading if it is `ongoing`."""
    worst: float
    limit: float
    ongoing: bool


class Gap(NamedTuple):
    """A time in which nobody knew the value. An `ongoing` one ends at the present."""

    start: float
    end: float
    cause: str
    """How it began: "silent", "error_code" or "stuck"."""
    ongoing: bool


class Judgement(NamedTuple):
    """What one sensor's readings show."""

    excursions: list[Excursion]
    gaps: list[Gap]
    state: State
    """It is `outside` during the `alert_delay` too, before there is an excursion."""


def judge(
    times: ArrayLike, values: ArrayLike, quality: ArrayLike = 0, low: float = -inf,
    high: float = inf, delay: float = 0.0, silence: float = inf, now: float = -inf,
    since: float = inf,
) -> Judgement:  # fmt: skip
    """Judge one sensor's readings, given in any order and with any repeats. Times are in seconds.

    Args:
        times: Each reading's own time. Of several readings at one time, the worst counts.
        values: NaN is as bad as an error code.
        quality: Each reading's `Quality`, or `STUCK`.
        low: The low limit.
        high: The high limit.
        delay: How long the sensor must stay outside for an excursion to count.
        silence: How long a reading stands for the value.
        now: The present, if it is later than the last reading.
        since: When the sensor was first expected, if that is before its first reading.

    >>> judge([0, 60, 120, 180], [4, 9, 11, 5], high=8).excursions
    [Excursion(start=60.0, end=180.0, worst=11.0, limit=8, ongoing=False)]
    """
    when, read = np.asarray(times, float), np.asarray(values, float)
    marks = np.where(np.isfinite(read), quality, 1)
    excess = np.where(marks > 0, -inf, np.fmax(read - high, low - read))
    good = (marks == 0) | (excess > 0)
    order = np.lexsort((read, excess, good, when))
    order = order[np.diff(when[order], append=inf) > 0]
    when, read, marks, good = when[order], read[order], marks[order], good[order]
    now = float(when.max(initial=now))

    standing, heard = np.array([FRESH], float), when[good]
    rules = np.array([[low], [high], [delay]], float)
    closed = follow(standing, rules, np.zeros(len(heard), np.int64), heard, read[good])
    if is_open := bool(alerting(standing, rules[2], now)[0]):
        standing[0, END] = heard[-1]
        closed = np.vstack([closed, standing])
    excursions = [
        Excursion(start, end, worst, high if side > 0 else low, is_open and at == len(closed))
        for at, (side, start, end, worst) in enumerate(closed[:, :RAISED].tolist(), 1)
    ]
    gaps = _gaps(when, marks, good, silence, now, since)
    known = len(heard) and not (gaps and gaps[-1].ongoing)
    state = State.OUTSIDE if standing[0, SIDE] else State.INSIDE if known else State.UNKNOWN
    return Judgement(excursions, gaps, state)


def alerting(standing: Floats, delay: Floats, now: float) -> Bools:
    """Whose open excursion counts by `now`. A sensor that fell silent outside is still outside."""
    waited = (standing[:, RAISED] > 0) | (now - standing[:, START] > delay)
    return np.asarray((standing[:, SIDE] != 0) & waited)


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
            near = not side and own[CALM] < CALM_READINGS and abs(own[WORST] - value) < swing
            if not (own[RAISED] and own[HOVERS] and near):
                for column in range(len(own)):
                    closed[count, column] = own[column]
                count, own[SIDE] = count + int(own[RAISED]), 0
        if side:
            if not own[SIDE]:
                own[SIDE], own[START], own[WORST], own[RAISED] = side, time, value, 0
                own[HOVERS] = own[CALM] <= CALM_READINGS
            own[END], own[WORST] = nan, side * max(side * own[WORST], side * value)
            if own[RAISED] or time - own[START] >= delay:
                own[RAISED], own[CALM] = 1, 0
    return count


def _gaps(
    when: Floats, marks: Ints, good: Bools, silence: float, now: float, since: float
) -> list[Gap]:
    """Between two good readings, the time from the first bad one or from the end of `silence`."""
    rows = np.flatnonzero(good)
    ends, after = np.append(when[rows], now), np.append(0, rows + 1)
    overdue = np.append(since, when[rows]) + silence
    bad = np.append(np.where(good, inf, when), inf)[after]
    causes = np.where(np.append(marks, 0)[after] == STUCK, "stuck", "error_code")
    return [
        Gap(
            float(min(bad[at], overdue[at])),
            float(ends[at]),
            str(causes[at]) if bad[at] <= overdue[at] else "silent",
            at == len(rows),
        )
        for at in np.flatnonzero((overdue < ends) | (bad <= ends) & (bad < inf)).tolist()
    ]
