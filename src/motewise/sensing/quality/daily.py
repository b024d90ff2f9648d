"""Daily departures: a sensor leaves its peers at the same hours on several days, as in the sun.

At other times the sensor must keep close to what its peers imply. The sun can hide who those are,
so the typical sensor may stand in for them. A departure counts if it is far beyond the sensor's
usual ones, and beyond the deviation of its readings. Most must fall at about one time of day.
"""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.readings.times import DAY
from motewise.sensing.quality.fault import MEDIAN_SIZE, Fault, deviation_of, quantile, runs

USUAL_DEPARTURES, SURE = 6.0, 3.0
"""A departure is so many deviations of the usual ones. It is doubtful unless it reaches the second
number of deviations of the sensor's readings."""

CLOSE = 0.5
"""Its usual departures are less than this share of the deviation of its readings."""

WITHIN, MOST = DAY / 10, 0.75
"""So near in seconds to one time of day lies the peak of this share of the departures."""

LEAST_DAYS, SHARE_OF_DAYS = 3, 0.1


def find_daily(values: Floats, expected: Floats, times: Floats) -> Iterator[Fault]:
    """A fault for each departure. `times` are in seconds."""
    apart = values - np.where(np.isnan(expected), quantile(values.T), expected)
    apart -= quantile(apart)[:, None]
    deviations = deviation_of(values)
    usual = quantile(np.abs(apart)) / MEDIAN_SIZE
    least = np.where(
        usual < CLOSE * deviations, np.fmax(USUAL_DEPARTURES * usual, deviations), np.inf
    )
    days = max(LEAST_DAYS, SHARE_OF_DAYS * np.ptp(times) / DAY)
    for sensor, row in enumerate(apart):
        at = np.flatnonzero(np.isfinite(row))
        if len(spans := runs(np.abs(row[at]) > least[sensor])) < days:
            continue
        peaks = at[[start + np.abs(row[at[start:stop]]).argmax() for start, stop in spans]]
        sizes, turns = row[peaks], np.exp(2j * np.pi * times[peaks] / DAY)
        timely = np.abs(np.angle(turns * turns.sum().conj())) < 2 * np.pi * WITHIN / DAY
        timely &= sizes * sizes.sum() > 0
        if timely.mean() >= MOST and len(np.unique(times[peaks[timely]] // DAY)) >= days:
            doubtful = np.abs(sizes[timely]).max() < SURE * deviations[sensor]
            for (start, stop), size in zip(spans[timely], sizes[timely], strict=True):
                yield Fault(sensor, "daily", at[start], at[stop - 1] + 1, size, doubtful)
