"""Dropouts: a false value that a sensor sends for a moment, when it could not read its probe.

The value is zero, or else one far beyond all others that several sensors send exactly. It is false
if the readings on both sides all lie many of the sensor's usual moves away. A sensor that also
rests at the value for long, as a machine does at zero, has no dropouts.
"""

from collections.abc import Iterator

import numpy as np

from motewise._runtime.arrays import Floats
from motewise.sensing.quality.fault import LEAST_READINGS, LEAST_RUN, Fault, runs

MOVES, USUAL_MOVE = 3.0, 0.95
"""A dropout is so many times this quantile of the sensor's other moves."""

APART = 0.25
"""It also lies this share of their range outside the sensor's readings nearby."""

AROUND = 24
"""The readings on each side that are nearby."""


def find_dropouts(values: Floats) -> Iterator[Fault]:
    for value in {0.0, *_shared_ends(values)}:
        for sensor in np.flatnonzero((values == value).any(axis=1)).tolist():
            at = np.flatnonzero(np.isfinite(values[sensor]))
            readings = values[sensor, at]
            spans, rest = runs(readings == value), readings[readings != value]
            if len(rest) < LEAST_READINGS or np.diff(spans).max() >= LEAST_RUN:
                continue
            least = MOVES * np.quantile(np.abs(np.diff(rest)), USUAL_MOVE)
            for start, stop in spans:
                near = readings[max(start - AROUND, 0) : stop + AROUND]
                gaps = np.abs(near[near != value] - value)
                if gaps.min() > max(least, APART * np.ptp(gaps)) and np.ptp(rest):
                    yield Fault(sensor, "dropout", at[start], at[stop - 1] + 1, value)


def _shared_ends(values: Floats) -> Iterator[float]:
    """The least and the greatest reading, if several sensors send it and no other comes near."""
    for extreme in (np.fmin, np.fmax):
        end = extreme.reduce(values, axis=None, initial=np.nan)
        if (values == end).any(axis=1).sum() > 1:
            gaps = np.abs(values[np.isfinite(values) & (values != end)] - end)
            if len(gaps) and gaps.min() > APART * np.ptp(np.quantile(gaps, [0.01, 0.99])):
                yield end
